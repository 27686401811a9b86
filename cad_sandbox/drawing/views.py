"""Projecting a wireframe into views, and placing their dimensions. All lengths are in model units."""

import cmath
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cad_sandbox.geometry.mesh import Floats

# Each view's "right" and "up".
TOP = np.array([[1.0, 0, 0], [0, 0, 1]])
ISO = np.array([[1, 0, -1], [-1, 2, -1]]) / np.sqrt([[2], [6]])
FRONT = np.array([[1.0, 0, 0], [0, 1, 0]])
RIGHT = np.array([[0.0, 0, -1], [0, 1, 0]])

_SMALLEST = 1e-4
_EDGE_ON_COSINE = 0.05
_FIRST_TRACK = 0.15
_TRACK_STEP = (0.15, 0.20)  # For horizontal and for vertical dimensions.
_CLEARANCE = 0.025
_LEADER_LENGTH, _LABEL_DISTANCE, _LEADER_TRIES = 0.3, 0.2, 12


class Circle(NamedTuple):
    centre: Floats
    axis: Floats
    radius: float
    points: Floats
    """Points along as much of the circle as is an edge."""


class Cylinder(NamedTuple):
    ends: Floats
    axis: Floats
    radius: float
    facing: Floats
    """The direction from the axis to the middle of the face."""
    angle: float
    """How far around the axis the face reaches."""


@dataclass(frozen=True)
class Wireframe:
    segments: list[Floats] = field(default_factory=list)
    curves: list[Floats] = field(default_factory=list)
    circles: list[Circle] = field(default_factory=list)
    cylinders: list[Cylinder] = field(default_factory=list)


class Dimension(NamedTuple):
    """A length from `start` to `end` along `axis`, measured at `base` on the other axis and shown at `track`."""

    axis: int
    start: float
    end: float
    base: float
    track: float

    @property
    def label(self) -> str:
        """The length as text. As officially, both ends are rounded first, which can change the last digit."""
        return f"{np.round(self.end, 4) - np.round(self.start, 4):.4f}"

    def point(self, along: float, across: float) -> complex:
        return complex(across, along) if self.axis else complex(along, across)


class Radius(NamedTuple):
    centre: complex
    rim: complex
    label_position: complex
    label: str


class View:
    """A parallel projection with every edge visible. Without `phantoms`, outlines show only where there is a face."""

    def __init__(self, frame: Wireframe, axes: Floats, *, annotated: bool, phantoms: bool = True) -> None:
        direction = np.cross(*axes)
        segments = _project(_outlines(frame.cylinders, direction, phantoms) + frame.segments, axes)
        self.lines = segments + _project(frame.curves, axes)
        points = np.concatenate(self.lines or [np.zeros((1, 2))])
        self.low, self.high = points.min(axis=0), points.max(axis=0)
        extent = self.high - self.low
        # A face seen edge-on still needs room for its dimensions.
        self.size: Floats = np.where(extent > _SMALLEST, extent, max(extent.max() / 2, _SMALLEST))
        self.annotated = annotated
        self.dimensions = self._dimensions(segments, 0) + self._dimensions(segments, 1) if annotated else []
        self.radii = self._radii(frame.circles, axes) if annotated else []

    def _dimensions(self, segments: list[Floats], axis: int) -> list[Dimension]:
        other = 1 - axis
        bases: dict[tuple[float, float], tuple[float, float, float]] = {}
        for (one, two), rounded in zip(np.array(segments).tolist(), np.round(segments, 4).tolist(), strict=True):
            start, end = sorted((one[axis], two[axis]))
            if abs(one[other] - two[other]) < 1e-5 and end - start > _SMALLEST:
                low, high = sorted(point[axis] for point in rounded)
                key, found = (low, high), (one[other], start, end)
                bases[key] = max(found, bases.get(key, found))

        tracks: list[list[tuple[float, float]]] = []
        dimensions = []
        for key in sorted(bases, key=lambda interval: (round(interval[1] - interval[0], 4), interval)):
            base, start, end = bases[key]
            free = (index for index, taken in enumerate(tracks) if all(_clears(key, rival) for rival in taken))
            index = next(free, len(tracks))
            if index == len(tracks):
                tracks.append([])
            tracks[index].append(key)
            track = self.high[other] + self.size[other] * (_FIRST_TRACK + index * _TRACK_STEP[axis])
            dimensions.append(Dimension(axis, start, end, base, float(track)))
        return dimensions

    def _radii(self, circles: list[Circle], axes: Floats) -> list[Radius]:
        middle, span = complex(*(self.low + self.high) / 2), float(self.size.max())
        distinct: dict[tuple[complex, float], float] = {}
        arcs = {_identity(circle.points[[0, 60, -1]] @ axes.T): circle for circle in reversed(circles)}
        for circle in reversed(arcs.values()):
            if faces_the_viewer(circle, axes):
                distinct.setdefault((complex(*(axes @ circle.centre).round(6)), round(circle.radius, 6)), circle.radius)
        radii: list[Radius] = []
        for (centre, _), radius in distinct.items():
            outward = cmath.phase(centre - middle) if abs(centre - middle) > 1e-3 * span else math.pi / 4
            angle = round(outward / (math.pi / 4)) * math.pi / 4
            for turn in range(_LEADER_TRIES):
                heading = cmath.rect(1, angle + turn * math.pi / 6)
                position = centre + (radius + _LEADER_LENGTH * span) * heading
                if all(abs(position - earlier.label_position) >= _LABEL_DISTANCE * span for earlier in radii):
                    break
            radii.append(Radius(centre, centre + radius * heading, position, f"R{radius:.3f}"))
        return radii


def faces_the_viewer(circle: Circle, axes: Floats) -> bool:
    """Whether a circle is not seen edge-on, which officially means as a horizontal or vertical line."""
    return bool(np.ptp(circle.points @ axes.T, axis=0).min() >= 1e-5)


def _outlines(cylinders: list[Cylinder], direction: Floats, phantoms: bool) -> list[Floats]:
    """The two lines that bound each cylinder seen from its side."""
    outlines = []
    for ends, axis, radius, facing, angle in cylinders:
        if abs(axis @ direction) < _EDGE_ON_COSINE:
            sideways = np.cross(axis, direction)
            sideways /= np.linalg.norm(sideways)
            sides = [side for side in (sideways, -sideways) if phantoms or side @ facing > math.cos(angle / 2) - 1e-6]
            outlines += [ends + radius * side for side in sides]
    return outlines


def _project(lines: list[Floats], axes: Floats) -> list[Floats]:
    """Project lines of equally many points, without repeats and without those that shrink to a dot."""
    if not lines:
        return []
    flat = np.array(lines) @ axes.T
    flat = flat[np.ptp(flat, axis=1).max(axis=1) >= _SMALLEST]
    distinct: dict[bytes, Floats] = {}
    for line in flat:
        distinct.setdefault(_identity(line), line)
    return list(distinct.values())


def _identity(line: Floats) -> bytes:
    rounded = line.round(5) + 0.0  # Adding turns -0.0 into 0.0.
    return min(rounded.tobytes(), rounded[::-1].tobytes())


def _clears(one: tuple[float, float], other: tuple[float, float]) -> bool:
    gap = max(one[0] - other[1], other[0] - one[1])
    return gap >= _CLEARANCE * (one[1] - one[0] + other[1] - other[0])
