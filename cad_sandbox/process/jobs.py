"""The work done in a confined child.

A program and the inspection of its shape never share a process. Only a B-rep passes from one to the other,
so a program cannot reach the code that meshes and draws.
"""

import ast
import contextlib
import errno
import faulthandler
import json
import random
import sys
import traceback
from collections.abc import Iterable
from types import CodeType
from typing import Any

import cadquery as cq
import numpy as np
from OCP.BinTools import BinTools, BinTools_FormatVersion
from OCP.BRepTools import BRepTools

from cad_sandbox.drawing.blueprint import draw_blueprint
from cad_sandbox.drawing.edges import bounds, reaches, wireframe
from cad_sandbox.drawing.sheet import draw
from cad_sandbox.limits import MAX_MESSAGE_CHARACTERS
from cad_sandbox.process import fixed_heap
from cad_sandbox.process.bodies import filled, fused, shapes_in
from cad_sandbox.process.protocol import PROGRAM_FILENAME, Files, job_files, read_file, write_file
from cad_sandbox.result import Result, Status

# Landlock refuses a path outside the working folder. In a namespace, it is missing or read-only.
_REFUSALS = (errno.EPERM, errno.EACCES, errno.ENOENT, errno.EROFS)
_FINE = 5e-4  # How far a fine mesh may stray from a surface, as a share of the part's shortest side.
_VIEWER_CALLS = ("show_object", "debug", "log")  # CQ-editor defines them for every script.
_WARM_UP_PROGRAM = """
import cadquery as cq
r = cq.Workplane("XY").box(9, 8, 3).edges("|Z").fillet(1).faces(">Z").workplane().hole(2)
r = r.union(cq.Workplane("XZ").moveTo(0, 0).lineTo(2, 0).threePointArc((3, 1), (2, 2)).close().extrude(6))
r = r.cut(cq.Workplane(cq.Plane(cq.Vector(0, 0, 0), cq.Vector(1, 0, 0), cq.Vector(0, 0, 1))).circle(2).extrude(1))
"""


def warm_up() -> None:
    """Do a job in the server itself, so that children inherit fonts and caches. It takes a third off a turn."""
    with job_files() as files:
        _execute(_WARM_UP_PROGRAM, _compile(_WARM_UP_PROGRAM), files, "r", solid=False)
        _inspect(files._replace(source=files.product, product=files.source), drawing=True, fine=False, solid=False)


def perform(job: dict[str, Any], files: Files) -> None:
    faulthandler.enable(files.report, all_threads=False)
    try:
        result = _perform(job, files)
    except BaseException as error:
        result = _describe(error)
    with contextlib.suppress(Exception):
        sys.stdout.flush()
    report = {"status": result.status.value, "message": result.message[:MAX_MESSAGE_CHARACTERS], "line": result.line}
    write_file(files.report, json.dumps({**report, "bodies": result.bodies}).encode())


def _perform(job: dict[str, Any], files: Files) -> Result:
    if job["kind"] == "program":
        source = read_file(files.source).decode(errors="surrogatepass")
        program = _compile(source)
        fixed_heap.enter()  # Only now, so that comments and layout move no address.
        return _execute(source, program, files, job["variable"], solid=job["solid"])
    fixed_heap.enter()
    if job["kind"] == "step":
        shapes = cq.importers.importStep(_path(files.source))
        return _export(filled(shapes) if job["solid"] else shapes, files, "The STEP file")
    return _inspect(files, drawing=job["draw"], fine=job["fine"], solid=job["solid"])


def _compile(source: str) -> CodeType:
    return compile(source, PROGRAM_FILENAME, "exec", dont_inherit=True)


def _execute(source: str, program: CodeType, files: Files, variable: str, *, solid: bool) -> Result:
    random.seed(0)
    np.random.seed(0)
    namespace: dict[str, Any] = dict.fromkeys(_VIEWER_CALLS, lambda *_, **__: None) if solid else {}
    exec(program, namespace)
    if variable not in namespace:
        return Result(Status.ERROR, f"The variable `{variable}` is not defined. {_why_undefined(source, variable)}")
    value = namespace[variable]
    if solid:
        value = list(shapes_in(value)) or value
    return _export(value, files, f"`{variable}`")


def _why_undefined(source: str, variable: str) -> str:
    nodes = list(ast.walk(ast.parse(source)))
    assigned = any(
        isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == variable for node in nodes
    )
    if assigned and any(isinstance(node, ast.If) and "'__main__'" in ast.unparse(node.test) for node in nodes):
        return f'Code under `if __name__ == "__main__":` does not run here. Assign `{variable}` at the top level.'
    if assigned:
        return "It is assigned only inside a function, or in code that did not run. Assign it at the top level."
    return f'Assign the result to it: {variable} = cq.Workplane("XY").box(10, 10, 10)'


def _export(value: object, files: Files, name: str) -> Result:
    """Save what CadQuery's own exporter would: a shape, or everything that a Workplane, Sketch or list holds."""
    shapes = [value] if isinstance(value, cq.Shape) or not isinstance(value, Iterable) else list(value)
    if not shapes or not all(isinstance(shape, cq.Shape) for shape in shapes):
        kind = type(value).__name__
        return Result(Status.NO_GEOMETRY, f"{name} holds no shape (its type is {kind}). It should hold a solid.")
    compound = cq.Compound.makeCompound(shapes).wrapped
    version = BinTools_FormatVersion.BinTools_FormatVersion_CURRENT
    if not BinTools.Write_s(compound, _path(files.product), False, False, version):
        return Result(Status.NO_GEOMETRY, f"{name} holds a shape that is too large or too broken to save.")
    return Result(Status.OK)


def _inspect(files: Files, *, drawing: bool | str, fine: bool, solid: bool) -> Result:
    shape = cq.Shape.importBin(_path(files.source))
    # A B-rep can carry triangles of its own, which need not agree with its surfaces.
    BRepTools.Clean_s(shape.wrapped, True)
    shape, bodies = fused(shape) if solid else (shape, None)
    write_stl(shape, _path(files.product), fine=fine)
    if drawing == "blueprint":
        write_file(files.drawing, draw_blueprint(wireframe(shape), bounds(shape), reaches(shape)))
    elif drawing:
        write_file(files.drawing, draw(wireframe(shape)))
    return Result(Status.OK, bodies=bodies)


def write_stl(shape: cq.Shape, path: str, *, fine: bool) -> None:
    # The defaults of `cadquery.exporters.export`, on which published scores rest, give a shallow arc few segments.
    tolerance, relative = 0.1, True
    if fine and shape.Faces():
        box = shape.BoundingBox()
        tolerance, relative = _FINE * max(min(box.xlen, box.ylen, box.zlen), box.DiagonalLength / 50), False
    shape.exportStl(path, tolerance, angularTolerance=0.1, relative=relative, parallel=False)


def _describe(error: BaseException) -> Result:
    frames = [
        line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == PROGRAM_FILENAME
    ]
    line = frames[-1] if frames else getattr(error, "lineno", None)
    message = f"{type(error).__name__}: {error}"
    if isinstance(error, MemoryError) or type(error).__name__ == "Standard_OutOfMemory":
        return Result(Status.MEMORY, line=line)
    if isinstance(error, OSError) and error.errno == errno.EFBIG:
        return Result(Status.OUTPUT, f"{message}. The program wrote too much.", line)
    if isinstance(error, SystemExit):
        message += ". The program must run to its end, without calling exit()."
    elif isinstance(error, EOFError):
        message += ". The program gets no input."
    elif (isinstance(error, OSError) and error.errno in _REFUSALS) or message == "RuntimeError: can't start new thread":
        message += ". The program can use only files in its working folder, and no network, processes or threads."
    return Result(Status.ERROR, message, line)


def _path(descriptor: int) -> str:
    """Name an open file for the kernel's readers and writers, which take only paths."""
    return f"/dev/fd/{descriptor}"
