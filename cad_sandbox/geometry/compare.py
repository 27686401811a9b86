"""Comparing a predicted mesh with the ground truth."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cad_sandbox.errors import require
from cad_sandbox.geometry.mesh import Floats, Mesh
from cad_sandbox.geometry.poses import QUARTER_TURNS, centred, turned
from cad_sandbox.geometry.volume import volume_iou

_SHARES = 32  # A cloud is compared in this many parts. Its points are in random order, so each part spans it.


@dataclass(frozen=True)
class Comparison:
    """How close a prediction is. No figure depends on where either shape lies."""

    chamfer: float
    """IterCAD's Chamfer distance, raw (the paper shows it x 1000). Blind to size."""
    iou: float
    """Shared volume over combined volume, from 0 to 1. NaN if the ground truth encloses no volume."""
    size_error: float
    """The distance between the bounding boxes' sizes, as a fraction of the ground truth's diagonal."""


class GroundTruth:
    """A mesh prepared for any number of comparisons, from any thread."""

    def __init__(self, mesh: Mesh) -> None:
        self._mesh = mesh
        self._cloud = Cloud(mesh.sample())

    def chamfer(self, prediction: Mesh) -> float:
        """Return the Chamfer distance alone."""
        return chamfer_distance(self._cloud, Cloud(prediction.sample()))

    def compare(self, prediction: Mesh, *, rescale: bool = False) -> Comparison:
        """Return all figures, each for the better of the two poses.

        With `rescale`, the prediction is first scaled to the ground truth's diagonal.
        That is for ground truth that was normalised, and so has lost its true size.
        """
        truth, truth_size = centred(self._mesh.triangles.astype(np.float64))
        predicted, size = centred(prediction.triangles.astype(np.float64))
        diagonal = math.hypot(*truth_size)
        scale = diagonal / math.hypot(*size) if rescale else 1.0
        ious = [volume_iou(truth, turned(scale * predicted, turns)) for turns in QUARTER_TURNS]
        size_errors = [math.dist(truth_size, abs(turned(scale * size, turns))) for turns in QUARTER_TURNS]
        return Comparison(self.chamfer(prediction), max(ious), min(size_errors) / diagonal)


class Cloud:
    """Points centred on their bounding box, scaled to a unit diagonal, and indexed."""

    def __init__(self, points: Floats) -> None:
        require("scipy")
        from scipy.spatial import cKDTree

        points, size = centred(points)
        self.points: Floats = points / (math.hypot(*size) + 1e-12)
        # Sliding-midpoint cells suit points on flat faces, and take a sixth off a turn.
        self._tree: Any = cKDTree(self.points, 32, balanced_tree=False, compact_nodes=False)

    def distances(self, points: Floats) -> Floats:
        """From each of `points` to the nearest point of this cloud."""
        found: Floats = self._tree.query(points)[0]
        return found

    def distances_to(self, other: "Cloud", turns: int) -> Floats:
        """From each point of this cloud, turned, to the nearest point of `other`."""
        order, found = self._tree.indices, np.empty(len(self.points))  # Neighbours are quicker to look up in a row.
        found[order] = other.distances(turned(self.points[order], turns))
        return found


def chamfer_distance(truth: Cloud, prediction: Cloud) -> float:
    """Return the mean squared distance both ways, added, in the better pose."""

    def part_of_the_sum(forth: Floats, back: Floats) -> float:
        return float(np.square(forth).sum() / len(truth.points) + np.square(back).sum() / len(prediction.points))

    def partial_distance(turns: int, share: int) -> float:
        forth = prediction.distances(turned(truth.points[share::_SHARES], -turns))
        return part_of_the_sum(forth, truth.distances(turned(prediction.points[share::_SHARES], turns)))

    (best, likelier), (total, other) = sorted((partial_distance(turns, 0), turns) for turns in QUARTER_TURNS)
    forth, back = truth.distances_to(prediction, -likelier), prediction.distances_to(truth, likelier)
    for share in range(1, _SHARES):  # Added up like the other pose, so that both are rounded alike.
        best += part_of_the_sum(forth[share::_SHARES], back[share::_SHARES])
    # The sum only grows, so the other pose is mostly given up early. That takes a fifth off a turn.
    for share in range(1, _SHARES):
        if total >= best:
            break
        total += partial_distance(other, share)
    return min(best, total)
