"""Taking a shape as the solid that it fills, however its bodies were put together."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import cadquery as cq
import numpy as np
from OCP.BRep import BRep_Tool
from OCP.BRepBuilderAPI import BRepBuilderAPI_MakeSolid

from cad_sandbox.geometry.solid import Bodies

_ALIKE = 0.01  # Copies differ by less than this share of their size.


def shapes_in(value: object) -> Iterator[Any]:
    """The shapes in a Shape, an Assembly, a Workplane or a list, however these are nested."""
    if isinstance(value, cq.Assembly):
        yield value.toCompound()
    elif isinstance(value, cq.Workplane):
        yield from shapes_in(value.vals())  # Iterating over it would give the result of `shell` as bare shells.
    elif isinstance(value, cq.Shape):
        yield value
    elif isinstance(value, Iterable) and not isinstance(value, str):
        for member in value:
            yield from shapes_in(member)


def filled(shapes: Any) -> Any:
    """The shapes or, if they are only shells, the solid that those enclose.

    A STEP file may hold a part as its shells alone, as CadQuery exports the result of `shell`.
    """
    if shapes.solids().size() or not shapes.shells().size():
        return shapes
    builder = BRepBuilderAPI_MakeSolid()
    for shell in shapes.shells():
        builder.Add(shell.wrapped)
    return cq.Solid(builder.Solid())


def fused(shape: Any) -> tuple[Any, Bodies]:
    """The union of the shape's solids."""
    solids, strays = [], 0
    for member in _members(shape):
        if isinstance(member, cq.Solid) and _is_closed(member) and (volume := member.Volume()):
            solids.append(member if volume > 0 else cq.Solid(member.wrapped.Reversed()))
        else:
            strays += len(member.Faces())
    if not solids:
        raise ValueError("It holds no solid, only faces, wires or points.")
    if len(solids) == 1:
        return solids[0], Bodies(strays=strays)
    originals = _without_copies(solids)
    strays += len(solids) - len(originals)
    union = _union(originals)
    return union, Bodies(sum(solid.Area() for solid in originals) / union.Area(), strays)


def _members(shape: Any) -> Iterator[Any]:
    """The members of a compound, however nested. Unlike `Solids`, this lists a body as often as it occurs."""
    if shape.ShapeType() in ("Compound", "CompSolid"):
        for member in shape:
            yield from _members(member)
    else:
        yield shape


def _is_closed(solid: Any) -> bool:
    return all(BRep_Tool.IsClosed_s(shell.wrapped) for shell in solid.Shells())


def _without_copies(solids: list[Any]) -> list[Any]:
    marks = np.array([(*solid.Center().toTuple(), solid.Volume() ** (1 / 3)) for solid in solids])

    def is_copy(number: int) -> bool:
        solid, is_near = solids[number], abs(marks[:number] - marks[number]).max(axis=1) < _ALIKE * marks[number, 3]
        shared = (solid.intersect(solids[earlier]).Volume() for earlier in np.flatnonzero(is_near))
        return any(volume > (1 - _ALIKE) * solid.Volume() for volume in shared)

    return [solid for number, solid in enumerate(solids) if not is_copy(number)]


def _union(solids: list[Any]) -> Any:
    """The union of the solids. If the kernel fails to fuse them, even silently, a compound of them as they are."""
    volumes = [solid.Volume() for solid in solids]
    with contextlib.suppress(Exception):
        union = solids[0].fuse(*solids[1:]) if len(solids) > 1 else solids[0]
        if 0.999 * max(volumes) <= union.Volume() <= 1.001 * sum(volumes):
            return union
    return cq.Compound.makeCompound(solids)
