"""Comparing a predicted mesh with the ground truth."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cad_sandbox._errors import require
from cad_sandbox._mesh import Floats, Mesh
from cad_sandbox._volume import volume_iou

# A prediction is tried as it is and turned by -90 degrees about X, (x, y, z) -> (x, z, -y), for parts that are Y-up.
_POSES = (np.eye(3), np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]))
_PROBE_POINTS = 64
_CHUNK_POINTS = 1024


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
        truth, truth_size = _centred(self._mesh.triangles.astype(np.float64))
        predicted, size = _centred(prediction.triangles.astype(np.float64))
        diagonal = math.hypot(*truth_size)
        scale = diagonal / math.hypot(*size) if rescale else 1.0
        return Comparison(
            chamfer=self.chamfer(prediction),
            iou=float(np.fmax(*(volume_iou(truth, scale * predicted @ pose) for pose in _POSES))),
            size_error=min(math.dist(truth_size, scale * abs(size @ pose)) for pose in _POSES) / diagonal,
        )


class Cloud:
    """Points centred on their bounding box, scaled to a unit diagonal, and indexed."""

    def __init__(self, points: Floats) -> None:
        require("scipy")
        from scipy.spatial import KDTree

        centred, size = _centred(points)
        self.points: Floats = centred / (np.linalg.norm(size) + 1e-12)
        # Sliding-midpoint cells suit points on flat faces: queries from afar are many times quicker.
        self._tree: Any = KDTree(self.points, leafsize=32, balanced_tree=False, compact_nodes=False)

    def squared_distances(self, points: Floats) -> float:
        """Sum the squared distance from each of `points` to the nearest point of this cloud."""
        return float(np.square(self._tree.query(points)[0]).sum())


def chamfer_distance(truth: Cloud, prediction: Cloud) -> float:
    """Return the mean squared distance both ways, added, in the better pose."""

    def partial_distance(pose: Floats, points: slice) -> float:
        forth = prediction.squared_distances(truth.points[points] @ pose.T) / len(truth.points)
        back = truth.squared_distances(prediction.points[points] @ pose) / len(prediction.points)
        return forth + back

    # The sum only grows, so with the likelier pose first the other can usually be given up early.
    best = math.inf
    count = max(len(truth.points), len(prediction.points))
    probes = [partial_distance(pose, slice(_PROBE_POINTS)) for pose in _POSES]
    for index in np.argsort(probes):
        total = probes[index]
        for start in range(_PROBE_POINTS, count, _CHUNK_POINTS):
            if total >= best:
                break
            total += partial_distance(_POSES[index], slice(start, start + _CHUNK_POINTS))
        best = min(best, total)
    return best


def _centred(points: Floats) -> tuple[Floats, Floats]:
    """Move the middle of the bounding box to the origin. Also return the box's size."""
    by_axis = np.ascontiguousarray(points.reshape(-1, 3).T)
    low, high = by_axis.min(axis=1), by_axis.max(axis=1)
    return points - (low + high) / 2, high - low
