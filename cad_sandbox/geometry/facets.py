"""Telling whether an STL file is a coarse mesh of a given part.

However coarse the mesh, its corners lie on that surface. Between them, the surface bulges by an amount that the bend
from one facet to the next reveals.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from cad_sandbox.geometry.mesh import Floats
from cad_sandbox.geometry.solid import corner_numbers
from cad_sandbox.geometry.volume import TOLERANCE

Indices = NDArray[np.intp]

# Two facets are taken for an arc if they bend gently, or are about equally wide and bend no more than an octagon's.
# So a hexagon and a chamfer are what they seem.
_GENTLE, _SHARP, _UNEVEN = math.radians(25), math.radians(46), 1.5
_FLAT = 1e-6  # A smaller bulge, as a share of the longest side, is only the rounding of corners.
# CadQuery's exporter stops dividing at a fixed length, so on a part of about unit size a small hole becomes a square.
_LEAST_ERROR, _UNIT_SIZE = 0.005, 1.5
_ALIKE = 0.25  # The least cosine between a facet and the surface at its corners.
_CORNERS, _ROUNDS = 400, 8
_PAIRS_AT_ONCE = 1_000_000


class Facets:
    """The triangles of an STL file, centred on the origin."""

    def __init__(self, triangles: Floats, size: Floats) -> None:
        self._triangles, self._normals = _with_normals(triangles)
        self._size = size
        self._tolerances = TOLERANCE * np.linalg.norm(self._normals * size, axis=1)
        self._bulges = _bulges(self._triangles, self._normals)
        self._least_error = _LEAST_ERROR * min(float(size.max()), _UNIT_SIZE)
        # How far the true surface may be from the mesh, once both are centred by their bounding boxes.
        self._reach = 2 * max(float(self._bulges.max()), self._least_error, TOLERANCE * float(size.max()))
        corners = self._triangles.reshape(-1, 3)
        chosen = np.random.RandomState(0).permutation(len(corners))[:_CORNERS]
        self._corners, self._owners = corners[chosen], chosen // 3

    def laid_on_corners(self, part: Floats, *, rescale: bool) -> Floats | None:
        """The part, moved until its surface passes through the mesh's corners. None if it cannot be.

        Centring is not enough, because the facets cut something off the bounding box.
        """
        if (abs(np.ptp(part, axis=(0, 1)) - self._size) > self._reach).any():
            return None
        part, normals = _with_normals(part)
        # Corners are exact but for rounding, so they tell a small hole's radius more finely than rays do.
        allowed = np.minimum(self._tolerances[self._owners], TOLERANCE * max(self._size.min(), self._size.max() / 4))
        for _ in range(_ROUNDS):
            corners, faces = self._nearest_faces(part, normals)
            if not len(corners):
                return None
            places, directions = self._corners[corners], normals[faces]
            gaps = _dot(places - part[faces, 0], directions)
            if (abs(gaps) <= allowed[corners] / 4).all():
                return part
            growths = _dot(places, directions) / self._size.max() if rescale else np.zeros(len(places))
            step = np.linalg.lstsq(np.column_stack([directions, growths]), gaps, rcond=1e-3)[0]
            part = part * (1 + step[3] / self._size.max()) + step[:3]
            if abs(step).max() <= allowed.min() / 10:
                break
        return part if (abs(gaps) <= allowed[corners]).all() else None

    def explain(self, places: Floats, part: Floats) -> bool:
        """Whether all these places, at which the mesh and the part differ, are within the mesh's own error."""
        is_curved = self._bulges > _FLAT * self._size.max()
        facets, margins = self._triangles[is_curved], (self._bulges + self._tolerances)[is_curved]
        found = _widest_margins(places, facets, margins)
        if not len(rest := places[found == 0]):
            return True
        # A small arc may have so few facets that they look like flat faces. Where the part is curved, they may be as
        # far off as the mesh has proved to be elsewhere.
        error = max(found.max(), self._least_error)
        part, normals = _with_normals(part)
        curved = part[_bulges(part, normals) > _FLAT * self._size.max()]
        chords = np.concatenate([facets, self._clear_of(part, self._triangles[~is_curved])])
        return all(_widest_margins(rest, near, np.full(len(near), error)).all() for near in (curved, chords))

    def _clear_of(self, part: Floats, facets: Floats) -> Floats:
        """The facets that do not lie in the part's surface, as those of a flat face do."""
        probes = (facets + facets.mean(axis=1, keepdims=True)).reshape(-1, 3) / 2
        margins = np.full(len(part), TOLERANCE * self._size.min())
        clear: Floats = facets[~_widest_margins(probes, part, margins).reshape(-1, 3).any(axis=1)]
        return clear

    def _nearest_faces(self, part: Floats, normals: Floats) -> tuple[Indices, Indices]:
        """The corners that have a triangle of the part nearby that faces their way, and the nearest one for each."""
        nearest = np.full(len(self._corners), -1)
        for corner, face in _pairs_within(self._corners, part, np.full(len(part), self._reach)):
            alike = _dot(self._normals[self._owners[corner]], normals[face]) > _ALIKE
            corner, face = corner[alike], face[alike]
            distances = _distances(self._corners[corner], part[face])
            order = np.argsort(distances)
            best = order[np.unique(corner[order], return_index=True)[1]]
            corner, face = corner[best], face[best]
            # A corner that lies beside its triangle, and not over it, belongs to another face.
            heights = abs(_dot(self._corners[corner] - part[face, 0], normals[face]))
            is_over = distances[best] <= 1.2 * heights + self._tolerances[self._owners[corner]]
            nearest[corner[is_over]] = face[is_over]
        return np.flatnonzero(nearest >= 0), nearest[nearest >= 0]


def _with_normals(triangles: Floats) -> tuple[Floats, Floats]:
    """The triangles that have an area, and their unit normals."""
    a, b, c = triangles.swapaxes(0, 1)
    crossed = np.cross(b - a, c - a)
    lengths = np.linalg.norm(crossed, axis=1)
    return triangles[lengths > 0], crossed[lengths > 0] / lengths[lengths > 0, None]


def _bulges(triangles: Floats, normals: Floats) -> Floats:
    """For each facet, the farthest that the true surface can be from it. It is 0 for a flat face with sharp edges."""
    numbers = corner_numbers(triangles)
    ends = np.sort(np.stack([numbers, np.roll(numbers, -1, axis=1)], axis=2).reshape(-1, 2))
    order = np.lexsort(ends.T)
    is_shared = (ends[order[1:]] == ends[order[:-1]]).all(axis=1)
    one, other = order[1:][is_shared], order[:-1][is_shared]  # Sides, three to a facet.

    sides = np.roll(triangles, -1, axis=1) - triangles
    twice_areas = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1)
    widths = (twice_areas[:, None] / np.linalg.norm(sides, axis=2)).ravel()
    bends = np.arccos(_dot(normals[one // 3], normals[other // 3]).clip(-1, 1))
    narrower, wider = np.sort([widths[one], widths[other]], axis=0)
    is_arc = bends < np.where(wider < _UNEVEN * narrower, _SHARP, _GENTLE)
    # An arc rises above its chord by width * bend / 8. Twice that allows for uneven facets. A mesher that leaves
    # octagons leaves squares of smaller circles, so great bends count for more.
    rises = (narrower * bends / 4 * (1 + bends**2))[is_arc]
    one, other = one // 3, other // 3
    bulges = np.zeros(len(triangles))
    np.add.at(bulges, np.r_[one[is_arc], other[is_arc]], np.r_[rises, rises])
    # The last triangle of an arc has no bend of its own to tell by.
    one, other = one[bends < _SHARP], other[bends < _SHARP]
    np.maximum.at(bulges, np.r_[one, other], bulges[np.r_[other, one]])
    return bulges


def _widest_margins(places: Floats, triangles: Floats, margins: Floats) -> Floats:
    """For each place, the widest of the triangles' margins that it lies within, or 0."""
    widest = np.zeros(len(places))
    for place, triangle in _pairs_within(places, triangles, margins):
        is_within = _distances(places[place], triangles[triangle]) <= margins[triangle]
        np.maximum.at(widest, place[is_within], margins[triangle[is_within]])
    return widest


def _pairs_within(places: Floats, triangles: Floats, margins: Floats) -> Iterator[tuple[Indices, Indices]]:
    """Each place with each triangle whose widened bounding box holds it. A place's pairs come in one batch."""
    low, high = (triangles.min(axis=1).T - margins).copy(), (triangles.max(axis=1).T + margins).copy()
    count = max(_PAIRS_AT_ONCE // max(len(triangles), 1), 1)
    for start in range(0, len(places), count):
        batch = places[start : start + count, :, None]
        place, triangle = np.nonzero(((low <= batch) & (batch <= high)).all(axis=1))
        yield start + place, triangle


def _distances(places: Floats, triangles: Floats) -> Floats:
    """The distance from each place to its triangle."""
    sides, offsets = np.roll(triangles, -1, axis=1) - triangles, places[:, None] - triangles
    along = (_dot(offsets, sides) / _dot(sides, sides)).clip(0, 1)
    to_sides = np.linalg.norm(offsets - along[..., None] * sides, axis=2).min(axis=1)
    normals = np.cross(sides[:, 0], sides[:, 1])
    is_above = (_dot(np.cross(sides, offsets), normals[:, None]) >= 0).all(axis=1)
    heights = abs(_dot(offsets[:, 0], normals)) / np.linalg.norm(normals, axis=1)
    distances: Floats = np.where(is_above, heights, to_sides)
    return distances


def _dot(one: Floats, other: Floats) -> Floats:
    products: Floats = np.einsum("...i,...i", one, other)
    return products
