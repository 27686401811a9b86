"""How two solids overlap, found by casting one fixed grid of rays through both.

Lengths along a ray are exact and nothing is random, so the same solid gives 1 however it was triangulated.
Unlike a boolean operation, this cannot fail on the overlapping or non-manifold solids that programs produce.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cad_sandbox.geometry.mesh import Floats

Integers = NDArray[np.int64]

TOLERANCE = 0.001  # Two meshes of one curved face can lie this far apart, as a share of the part's size.
_RAYS_ACROSS = 128
_MAX_WORK = 2_000_000  # Rows and hits for one mesh. A mesh that needs more gets a coarser grid.
# The rays (the last column) run askew to every axis, so no wall of a typical part can hide between two of them.
_RAY_FRAME = np.linalg.qr(np.array([[0.83, 0.21, 0.47], [-0.37, 0.79, 0.59], [-0.19, -0.71, 0.66]]))[0]


class Segments(NamedTuple):
    """The pieces into which the surfaces of both meshes cut the rays, in order along each ray."""

    lengths: Floats
    in_truth: NDArray[np.bool_]
    in_prediction: NDArray[np.bool_]
    widths: Floats
    """How far apart the surfaces at a piece's ends are, as a share of the parts' size in that direction."""
    layers: float
    """How many times over the prediction fills its volume: more than 1 where its bodies overlap."""
    across: int
    """The side of the grid of rays."""
    ends: Floats
    """The places where the rays meet a surface. Piece n runs from end n to end n + 1."""

    def wrong(self, tolerance: float) -> NDArray[np.bool_]:
        """The pieces that only one of the two fills, and that are too wide to come from meshing."""
        wrong: NDArray[np.bool_] = (self.in_truth != self.in_prediction) & (self.widths > tolerance)
        return wrong

    @property
    def iou(self) -> float:
        shared, combined = self.in_truth & self.in_prediction, self.in_truth | self.in_prediction
        return float(self.lengths[shared].sum() / self.lengths[combined].sum())


def volume_iou(truth: Floats, prediction: Floats) -> float:
    """The intersection over union of two arrays of triangles, centred on the origin. NaN if `truth` is empty inside."""
    if (segments := cast_rays(truth, prediction)) is None:
        # A solid is also missed when the prediction dwarfs it.
        return 0.0 if cast_rays(truth, truth) else math.nan
    return round(segments.iou, 6)  # Further digits are only the rounding of STL coordinates.


def cast_rays(truth: Floats, prediction: Floats) -> Segments | None:
    """Cast rays through two arrays of triangles, centred on the origin. None if no ray passes through `truth`."""
    # Stretching changes no ratio of volumes, and lets a long, thin part fill the grid.
    half_size = abs(truth).max(axis=(0, 1))
    if not half_size.all():
        return None
    frame = _RAY_FRAME / np.maximum(half_size, abs(prediction).max(axis=(0, 1)))[:, None]
    meshes = [_transformed(mesh, frame) for mesh in (truth, prediction)]
    reach = max(abs(mesh[..., :2]).max() for mesh in meshes)
    meshes = [(mesh / reach + 1) / 2 for mesh in meshes]
    across = min(_affordable_grid(mesh) for mesh in meshes)

    hits = [_cast(mesh * across, across) for mesh in meshes]
    rays, depths, steps, cosines = (np.concatenate(column) for column in zip(*hits, strict=True))
    of_truth = np.arange(len(rays)) < len(hits[0][0])
    order = np.argsort(rays * (2 * np.ptp(depths) + 1) + depths) if len(rays) else rays
    # Every ray's steps add up to nothing, so one running sum serves for all rays.
    in_truth = np.cumsum((steps * of_truth)[order])[:-1] != 0
    windings = abs(np.cumsum((steps * ~of_truth)[order])[:-1])
    in_prediction = windings != 0
    lengths = np.diff(depths[order])
    if not lengths[in_truth].sum() > 0:
        return None
    widths = lengths * np.minimum(cosines[order][:-1], cosines[order][1:]) * reach / across
    filled = lengths[in_prediction].sum()
    layers = float((lengths * windings).sum() / filled) if filled else 1.0
    rows, columns = np.divmod(rays[order], across + 1)
    ends = (2 * np.column_stack([columns, rows, depths[order]]) / across - 1) * reach
    return Segments(lengths, in_truth, in_prediction, widths, layers, across, _transformed(ends, np.linalg.inv(frame)))


def _transformed(triangles: Floats, frame: Floats) -> Floats:
    """A matrix product without BLAS, whose rounding can differ between copies of a corner and so open a crack."""
    return triangles[..., :1] * frame[0:1] + triangles[..., 1:2] * frame[1:2] + triangles[..., 2:] * frame[2:]


def _affordable_grid(triangles: Floats) -> int:
    a, b, c = triangles.swapaxes(0, 1)
    area = abs(np.cross(b - a, c - a)[:, 2]).sum() / 2
    height = abs(triangles[:, :, 1] - triangles[:, (1, 2, 0), 1]).sum() / 2
    across = _RAYS_ACROSS
    while across > 2 and area * across**2 + height * across > _MAX_WORK:
        across //= 2
    return across


def _cast(triangles: Floats, across: int) -> tuple[Integers, Floats, Integers, Floats]:
    """Find where rays along Z through whole X and Y meet the triangles.

    For each hit: the ray, the depth, 1 or -1 by side, and the cosine between the ray and the triangle's normal.
    """
    a, b, c = triangles.swapaxes(0, 1)
    normals = np.cross(b - a, c - a)
    facing = np.sign(normals[:, 2]).astype(np.int64)
    cosines = abs(normals[:, 2]) / np.maximum(np.linalg.norm(normals, axis=1), np.finfo(float).tiny)
    by_height = np.argsort(triangles[:, :, 1], axis=1)
    low, middle, high = triangles[np.arange(len(triangles))[:, None], by_height].swapaxes(0, 1)

    # Scan conversion. Half-open ranges give a ray on a shared edge to exactly one triangle.
    triangle, row = _integers_between(low[:, 1], high[:, 1])
    low, middle, high = low[triangle], middle[triangle], high[triangle]
    below = (row < middle[:, 1])[:, None]
    one = _at_height(low, high, row)
    other = _at_height(np.where(below, low, middle), np.where(below, middle, high), row)
    span, column = _integers_between(np.minimum(one[:, 0], other[:, 0]), np.maximum(one[:, 0], other[:, 0]))
    x, z, width, rise = one[span, 0], one[span, 2], (other - one)[span, 0], (other - one)[span, 2]
    depths = z + (column - x) / width * rise
    rays = row[span] * (across + 1) + column
    steps = facing[triangle][span]

    # A ray that goes in and never comes out has met an open surface, which holds no volume.
    closed = np.bincount(rays, steps)[rays] == 0
    return rays[closed], depths[closed], steps[closed], cosines[triangle[span[closed]]]


def _integers_between(starts: Floats, stops: Floats) -> tuple[Integers, Integers]:
    """List the integers in each range [start, stop), each with the index of its range."""
    first = np.ceil(starts).astype(np.int64)
    counts = np.ceil(stops).astype(np.int64) - first
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (first + counts - np.cumsum(counts))[owners]


def _at_height(start: Floats, end: Floats, y: Integers) -> Floats:
    points: Floats = start + (end - start) * ((y - start[:, 1]) / (end[:, 1] - start[:, 1]))[:, None]
    return points
