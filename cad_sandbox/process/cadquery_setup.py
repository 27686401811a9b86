"""Loading CadQuery so that it forks safely and quickly, and gives the same shape every time."""

import sys
from pathlib import Path
from types import ModuleType
from typing import Any


def load() -> None:
    """Import and adjust CadQuery. Call this before anything else imports it."""
    # OCP imports all of VTK without using it, which costs a quarter of the start and an eighth of each turn.
    sys.modules["vtk"] = ModuleType("vtk")
    try:
        import cadquery as cq
        from cadquery import hull
        from OCP.OSD import OSD_Parallel, OSD_ThreadPool
        from OCP.TopTools import TopTools_IndexedMapOfShape
    finally:
        del sys.modules["vtk"]
    # The kernel's threads do not survive a fork: a child would wait for them for ever.
    OSD_Parallel.SetUseOcctThreads_s(True)
    OSD_ThreadPool.DefaultPool_s(1).Init(1)
    _build_named_planes_singly(cq.Plane)
    # Selectors such as `or` and `not` pass shapes through sets, and CadQuery hashes a shape by its address. Numbering
    # the shapes instead gives a selection the same order on every machine, whatever else the program has built.
    numbers = TopTools_IndexedMapOfShape()
    cq.Shape.hashCode = lambda shape: numbers.Add(shape.wrapped)
    hull.Arc.__hash__ = lambda arc: hash((arc.c, arc.r))
    cq.__path__.insert(0, str(Path(__file__).with_name("no_display")))


def _build_named_planes_singly(plane: Any) -> None:
    """Make `Plane.named` build only the plane that is asked for.

    CadQuery builds all twelve named planes for each step of a chain, in a seventh of an Edit turn's time.
    """
    original = plane.named
    names = ("XY", "YZ", "ZX", "XZ", "YX", "ZY", "front", "back", "left", "right", "top", "bottom")
    directions = {name: (original(name).xDir.toTuple(), original(name).zDir.toTuple()) for name in names}

    def named(stdName: str, origin: Any = (0, 0, 0)) -> Any:
        return plane(origin, *directions[stdName]) if stdName in directions else original(stdName, origin)

    plane.named = staticmethod(named)
