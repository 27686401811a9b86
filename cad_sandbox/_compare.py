"""Comparing a predicted mesh with the ground truth."""

import math
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from cad_sandbox._errors import require
from cad_sandbox._mesh import Floats, Mesh
from cad_sandbox._volume import volume_iou

# A prediction is tried as it is and turned by -90 degrees about X, (x, y, z) -> (x, z, -y), for parts that are Y-up.
_QUARTER_TURNS = (0, -1)
# Disjoint shares of a cloud, each spread over all of it: 1/128 of the points, 1/128, 1/64, ... 1/2.
_SHARES = (slice(0, None, 128), *(slice(step // 2, None, step) for step in (128, 64, 32, 16, 8, 4, 2)))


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
        self._distances: WeakKeyDictionary[Mesh, float] = WeakKeyDictionary()  # So `compare` need not repeat one.

    def chamfer(self, prediction: Mesh) -> float:
        """Return the Chamfer distance alone."""
        if prediction not in self._distances:
            self._distances[prediction] = chamfer_distance(self._cloud, Cloud(prediction.sample()))
        return self._distances[prediction]

    def compare(self, prediction: Mesh, *, rescale: bool = False) -> Comparison:
        """Return all figures, each for the better of the two poses.

        With `rescale`, the prediction is first scaled to the ground truth's diagonal.
        That is for ground truth that was normalised, and so has lost its true size.
        """
        truth, truth_size = _centred(self._mesh.triangles.astype(np.float64))
        predicted, size = _centred(prediction.triangles.astype(np.float64))
        diagonal = math.hypot(*truth_size)
        scale = diagonal / math.hypot(*size) if rescale else 1.0
        ious = [volume_iou(truth, _turned(scale * predicted, turns)) for turns in _QUARTER_TURNS]
        size_errors = [math.dist(truth_size, abs(_turned(scale * size, turns))) for turns in _QUARTER_TURNS]
        return Comparison(self.chamfer(prediction), max(ious), min(size_errors) / diagonal)


class Cloud:
    """Points centred on their bounding box, scaled to a unit diagonal, and indexed."""

    def __init__(self, points: Floats) -> None:
        require("scipy")
        from scipy.spatial import KDTree

        centred, size = _centred(points)
        # Sliding-midpoint cells suit points on flat faces: queries from afar are many times quicker.
        self._tree: Any = KDTree(centred / (math.hypot(*size) + 1e-12), 32, balanced_tree=False, compact_nodes=False)

    def __len__(self) -> int:
        return len(self._tree.data)

    def share(self, which: slice) -> Floats:
        """Some of the points, in the tree's order: neighbours in a row make for quicker queries."""
        points: Floats = self._tree.data[self._tree.indices[which]]
        return points

    def squared_distances(self, points: Floats) -> float:
        """Sum the squared distance from each of `points` to the nearest point of this cloud."""
        return float(np.square(self._tree.query(points)[0]).sum())


def chamfer_distance(truth: Cloud, prediction: Cloud) -> float:
    """Return the mean squared distance both ways, added, in the better pose."""

    def partial_distance(turns: int, share: slice) -> float:
        forth = prediction.squared_distances(_turned(truth.share(share), -turns)) / len(truth)
        back = truth.squared_distances(_turned(prediction.share(share), turns)) / len(prediction)
        return forth + back

    # The sum only grows, so with the likelier pose first the other can usually be given up early.
    best = math.inf
    for total, turns in sorted((partial_distance(turns, _SHARES[0]), turns) for turns in _QUARTER_TURNS):
        for share in _SHARES[1:]:
            if total >= best:
                break
            total += partial_distance(turns, share)
        best = min(best, total)
    return best


def _turned(points: Floats, quarter_turns: int) -> Floats:
    """Turn about X by -1, 0 or 1 right angles."""
    return points[..., [0, 2, 1]] * np.array([1, -quarter_turns, quarter_turns]) if quarter_turns else points


def _centred(points: Floats) -> tuple[Floats, Floats]:
    """Move the middle of the bounding box to the origin. Also return the box's size."""
    by_axis = np.ascontiguousarray(points.reshape(-1, 3).T)
    low, high = by_axis.min(axis=1), by_axis.max(axis=1)
    return points - (low + high) / 2, high - low
