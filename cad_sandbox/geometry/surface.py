"""A solid's surface as weighted points, and how much of one surface another lacks. Lengths are shares of the part."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cad_sandbox.geometry.mesh import Floats

_CANDIDATES, _POINTS = 24_000, 5_000
_CELL = 1 / 8
_FAR = 0.15  # A face that is this far from its place is missing.
_TURN = 0.2  # Turning a face by one radian is like moving it this far.
_NEIGHBOURS, _WIDEST_GAP = 10, 0.08
_TAKEN = 2.0  # How much farther a face counts if it is better matched with another.


class Points(NamedTuple):
    places: Floats
    normals: Floats
    weights: Floats

    @property
    def coordinates(self) -> Floats:
        """Six coordinates for each point, its place and its normal, so that near points also face the same way."""
        return np.hstack([self.places, _TURN * self.normals])


class Differences(NamedTuple):
    """Weights of surface, each point counted by how far it is from the other surface."""

    missing: float
    extra: float
    gone: float
    """The part of `missing` that has no counterpart at all."""


def scatter(triangles: Floats, count: int = _POINTS) -> Points:
    """Spread about `count` points over a surface, most densely on small and sharply curved features.

    The area that faces one way in one cell of a grid weighs as its square root. By plain area, a hole would weigh
    next to nothing beside a wall.
    """
    a, b, c = triangles.swapaxes(0, 1)
    crossed = np.cross(b - a, c - a)
    areas = np.linalg.norm(crossed, axis=1) / 2
    chances = areas / areas.sum() + 0.2 * np.sqrt(areas) / np.sqrt(areas).sum()
    chosen = _evenly(chances, _CANDIDATES)
    shares = np.random.RandomState(0).random_sample((_CANDIDATES, 2))
    u, v = np.where(shares.sum(axis=1, keepdims=True) > 1, 1 - shares, shares).T[..., None]
    places = a[chosen] + u * (b - a)[chosen] + v * (c - a)[chosen]
    normals = crossed[chosen] / (2 * areas[chosen, None])
    stands_for = areas[chosen] / chances[chosen] * chances.sum() / _CANDIDATES

    indices = np.hstack([places / _CELL, 1.3 * normals]).round().clip(-500, 500)
    cells = np.unique(indices.astype(np.int64) @ 1001 ** np.arange(6), return_inverse=True)[1]
    weights = stands_for / np.sqrt(np.bincount(cells, stands_for))[cells]
    by_cell = np.argsort(cells, kind="stable")
    kept, repeats = np.unique(by_cell[_evenly(weights[by_cell], count)], return_counts=True)
    return Points(places[kept], normals[kept], repeats * weights.sum() / count)


class Surface:
    """A surface as indexed points, prepared for any number of comparisons, from any thread."""

    def __init__(self, triangles: Floats) -> None:
        from scipy.spatial import KDTree

        self.points = scatter(triangles)
        self._tree: Any = KDTree(self.points.coordinates, balanced_tree=False, compact_nodes=False)
        self._reach = np.minimum(self._tree.query(self._tree.data, [_NEIGHBOURS])[0][:, 0], _WIDEST_GAP)

    def excess(self, points: Points) -> float:
        """The weight of the `points` that are not on this surface."""
        return _weigh(points, self._distances(points)[0])

    def differences(self, other: Surface) -> Differences:
        (forth, theirs), (back, ours) = other._distances(self.points), self._distances(other.points)
        # Otherwise one hole would pass for its missing neighbour too.
        pairs = (forth, back[theirs]), (back, forth[ours])
        forth, back = (near + _TAKEN * np.maximum(near - rival, 0) for near, rival in pairs)
        gone = float(self.points.weights[forth >= _FAR].sum())
        return Differences(_weigh(self.points, forth), _weigh(other.points, back), gone)

    def _distances(self, points: Points) -> tuple[Floats, NDArray[np.intp]]:
        """How far each point is from this surface, and its nearest point here."""
        apart, nearest = self._tree.query(points.coordinates, distance_upper_bound=_FAR + _WIDEST_GAP)
        nearest = np.where(np.isfinite(apart), nearest, 0)
        # Along the mean of both normals, two points of one cylinder or sphere are no distance apart.
        normals = (points.normals + self.points.normals[nearest]) / 2
        across = ((points.places - self.points.places[nearest]) * normals).sum(axis=1)
        along = np.maximum(apart - self._reach[nearest], 0)
        return np.minimum(np.hypot(across, along), _FAR), nearest


def _weigh(points: Points, distances: Floats) -> float:
    """The points' weights times their squared distances, summed, so that a missing feature outweighs small errors."""
    return float((points.weights * np.minimum(distances / _FAR, 1) ** 2).sum())


def _evenly(weights: Floats, count: int) -> NDArray[np.intp]:
    """Pick `count` indices, each as often as its weight says."""
    total = np.cumsum(weights)
    picked: NDArray[np.intp] = np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])
    return picked
