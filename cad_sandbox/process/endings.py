"""Turning what a child left behind into a `Result`. Nothing that it wrote is trusted."""

import json
import re
import signal
from typing import Any

from cad_sandbox.errors import MeshError
from cad_sandbox.geometry.mesh import MAX_TRIANGLES, Mesh
from cad_sandbox.geometry.solid import Bodies
from cad_sandbox.limits import (
    MAX_FILE_BYTES,
    MAX_MESSAGE_CHARACTERS,
    MAX_PRINTED_BYTES,
    MAX_SCRATCH_BYTES,
    MAX_SCRATCH_FILES,
    Limits,
)
from cad_sandbox.process.protocol import PROGRAM_FILENAME, Files, file_size, read_file
from cad_sandbox.result import Result, Status

_MAX_REPORT_BYTES = 16 * MAX_MESSAGE_CHARACTERS
_FRAME = re.compile(r'^  File "(.*)", line (\d{1,9}) in (\S{1,99})$', re.MULTILINE)  # As `faulthandler` writes one.


def read_ending(ending: dict[str, Any], files: Files, limits: Limits) -> Result:
    """Say how a job ended: by the worker's account first, and otherwise by the child's own."""
    exit_code, breach = ending["exit_code"], ending["breach"]
    if breach == "time":
        return Result(Status.TIMEOUT, f"TimeoutError: Still running at the time limit of {limits.timeout:g} s.")
    if breach == "printed":
        return Result(Status.OUTPUT, f"OutputError: Printed more than the limit of {MAX_PRINTED_BYTES >> 20} MB.")
    if breach == "scratch":
        limit = f"{MAX_SCRATCH_FILES} files or {MAX_SCRATCH_BYTES >> 20} MB"
        return Result(Status.OUTPUT, f"OutputError: Wrote more than the limit of {limit}.")
    report = read_file(files.report, _MAX_REPORT_BYTES)
    if exit_code < 0:
        return _crash(-exit_code, report.decode(errors="replace"))
    result = _parse_report(report)
    if result is None:
        return Result(Status.ERROR, f"SystemExit: The process exited with status {exit_code} before its end.")
    if result.status is Status.MEMORY:
        return Result(Status.MEMORY, f"MemoryError: Needed more than the limit of {limits.memory_mb} MB.", result.line)
    return result


def read_inspection(inspection: Result, files: Files) -> Result:
    """Collect the mesh and the drawing. The mesh is written first, so it outlasts a failure to draw."""
    finished = inspection.status is Status.OK
    drawing = (read_file(files.drawing) or None) if finished else None
    try:
        mesh = Mesh.from_stl(read_file(files.product))
    except MeshError as error:
        if file_size(files.product) >= MAX_FILE_BYTES:
            reason = f"The mesh has more triangles than the limit of {MAX_TRIANGLES:,}."
        elif file_size(files.product) and finished:
            reason = str(error)
        else:
            reason = inspection.message or "It has no faces: it is empty, or holds only wires or points."
        return Result(Status.NO_GEOMETRY, f"The result could not be meshed. {reason}", drawing=drawing)
    if not finished:
        return Result(Status.NOT_DRAWN, f"The result could not be drawn. {inspection.message}", mesh=mesh)
    return Result(Status.OK, mesh=mesh, drawing=drawing, bodies=inspection.bodies)


def _crash(signal_number: int, stack: str) -> Result:
    """The result for a process that a signal ended, with the program's line. `stack` has the innermost call first."""
    message, line, call = f"Crash: The process died ({signal.strsignal(signal_number)})", None, None
    for file, number, function in _FRAME.findall(stack):
        if file.endswith("/process/jobs.py"):  # Beyond it is the server's command line, which has a program's name.
            break
        if file == PROGRAM_FILENAME:
            line = int(number)
            message += f" at line {line}"
            break
        if "/cadquery/" in file:
            call = function
    if call:
        message += (
            f", in CadQuery's `{call}`. The geometry kernel can crash on tiny or touching features: "
            "try other sizes or another construction"
        )
    return Result(Status.CRASH, f"{message}.", line)


def _parse_report(data: bytes) -> Result | None:
    try:
        report = json.loads(data)
        status, line = Status(report["status"]), report["line"]
        # Lone surrogates would break whoever saves or sends the message.
        message = report["message"].encode(errors="replace").decode()[:MAX_MESSAGE_CHARACTERS]
        bodies = Bodies(*report["bodies"]) if report.get("bodies") else None
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return None
    if status is Status.NOT_DRAWN:  # That would promise a mesh.
        return None
    return Result(status, message, line if type(line) is int else None, bodies=bodies)
