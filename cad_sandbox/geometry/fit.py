"""How well a part fits a target, by what sets the target apart from its bounding box.

The same solid gets 1. Any other gets `exp(-2 * error)`, where the error is about 1 for the bare box.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cad_sandbox.errors import MeshError
from cad_sandbox.geometry.facets import Facets
from cad_sandbox.geometry.mesh import Floats
from cad_sandbox.geometry.poses import ALL_POSES, USUAL_POSES
from cad_sandbox.geometry.solid import Solid, block
from cad_sandbox.geometry.surface import Points, Surface, scatter
from cad_sandbox.geometry.volume import TOLERANCE, Segments, cast_rays

_STEEPNESS = 2.0
# What counts towards the error beside the surface's, which is 1 if all features are missing.
_STRETCH_COST = 0.8  # For each side, times the logarithm of the factor.
_VOLUME_COST = 0.3
_GONE_COST, _SMALL_FEATURE = 0.1, 0.15  # For leaving any feature out, from the weight of a small hole upward.
_SMALLEST_FEATURES = 0.001  # Of the surface's weight. Below that, the scatter of the points would decide.
_PROBES = 300
_CUT_OFF = 0.2  # The share of a ball's volume that the coarsest facets leave out.
# Bodies may touch and overlap, but not be copies or slices of each other.
_FREE_LAYERS, _FREE_AREA_RATIO = 1.7, 3.0


class Fit(NamedTuple):
    reward: float = 0.0
    size: float = 0.0
    volume: float = 0.0
    surface: float = 0.0
    integrity: float = 0.0


class _Placing(NamedTuple):
    """A way to lay a part on the target: turn it, stretch each axis, then shift it."""

    pose: Floats
    stretch: Floats
    shift: Floats

    def move(self, points: Floats) -> Floats:
        moved: Floats = points @ self.pose * self.stretch + self.shift
        return moved


class _Match(NamedTuple):
    error: float
    size: Floats
    surface_error: float
    rays: Segments | None


class Target:
    """A solid, prepared for any number of predictions.

    Args:
        before: In an edit, the solid that was given. Errors are then measured against the change that it needs.
        rescale: Scale each prediction to the target's diagonal first.
        quarter_turns: Try all 24 ways to lay a box down, not only Z-up and Y-up.
        coarse: The solid is an STL file's, whose facets may lie well off the surface that they stand for.
    """

    def __init__(
        self,
        solid: Solid,
        before: Solid | None = None,
        *,
        rescale: bool = False,
        quarter_turns: bool = False,
        coarse: bool = False,
    ) -> None:
        if (rays := cast_rays(solid.triangles, solid.triangles)) is None:
            raise MeshError("It encloses no volume.")
        self._solid, self._layers = solid, rays.layers
        self._fewest_rays = rays.across // 2  # A needlessly fine mesh must not thin out the rays that check it.
        self._facets = Facets(solid.triangles, solid.size) if coarse else None
        self._rescale, self._poses = rescale, ALL_POSES if quarter_turns else USUAL_POSES
        # Halfway to a cube, so that a pocket's depth counts in a thin plate too.
        self._units: Floats = np.sqrt(solid.size * solid.size.max())
        self._surface = Surface(solid.triangles / self._units)

        box, whole = block(solid.size), float(self._surface.points.weights.sum())
        missing, extra, _ = self._surface.differences(Surface(box / self._units))
        is_box = _is_same(cast_rays(solid.triangles, box))
        self._features = whole if is_box else max(missing, _SMALLEST_FEATURES * whole)
        self._excess = max(extra, self._features)

        self._in_place = False
        self._change = self._match(before).error if before else 1.0
        if before and not self._change:  # The edit only moves or turns the part, so that is what must count.
            self._in_place = True
            self._change = self._match(before).error
        if not self._change:  # It changes nothing.
            self._in_place, self._change = False, 1.0

    def fit(self, part: Solid) -> Fit:
        """How well the part fits the target, in the placing in which it fits best."""
        if not part.size.all():
            return Fit()
        error, size, surface_error, rays = self._match(part)
        integrity = self._integrity(part, rays.layers if rays else 1.0)
        return Fit(
            reward=integrity * math.exp(-_STEEPNESS * error / min(self._change, 1)),
            size=float((np.minimum(size, self._solid.size) / np.maximum(size, self._solid.size)).mean()),
            volume=(rays.iou if rays else 0.0) if error else 1.0,
            surface=max(1 - surface_error, 0),
            integrity=integrity,
        )

    def _integrity(self, part: Solid, layers: float) -> float:
        """A factor that is 1 unless the part has more pieces than the target, or much more that is hidden inside it."""
        copies = layers / max(_FREE_LAYERS, 1.05 * self._layers)  # Those that fusing has not removed.
        slices = part.bodies.area_ratio / max(_FREE_AREA_RATIO, 1.05 * self._solid.bodies.area_ratio)
        return math.pow(min(self._solid.pieces / part.pieces, 1), 1.5) * math.pow(max(copies, slices, 1), -10)

    def _match(self, part: Solid) -> _Match:
        if not self._in_place:
            return self._match_anywhere(part, self._poses)
        match = self._match_anywhere(part, [np.eye(3)])
        away = 0 if self._rescale else math.dist(part.middle, self._solid.middle) / math.hypot(*self._solid.size)
        return match._replace(error=match.error + away) if away > TOLERANCE else match

    def _match_anywhere(self, part: Solid, poses: Sequence[Floats]) -> _Match:
        scale = math.hypot(*self._solid.size) / math.hypot(*part.size) if self._rescale else 1.0
        triangles, sizes = scale * part.triangles, [abs(scale * part.size @ pose) for pose in poses]
        same_size = [np.allclose(size, self._solid.size, rtol=3 * TOLERANCE, atol=0) for size in sizes]
        for pose in itertools.compress(poses, same_size):
            rays = cast_rays(self._solid.triangles, triangles @ pose)
            if rays and rays.across >= self._fewest_rays and _is_same(rays):
                return _Match(0.0, self._solid.size, 0.0, rays)
        for pose in poses:
            if rays := self._same_but_for_facets(triangles, pose):
                return _Match(0.0, self._solid.size, 0.0, rays)

        # A part that is slightly off fits best when stretched to the target's box. One that lacks a boss fits as it is.
        stretched, shifted = [], []
        probes = self._probes(triangles, scale * part.size)
        for pose, size in zip(poses, sizes, strict=True):
            stretched.append(_Placing(pose, self._solid.size / size, np.zeros(3)))
            shifted.append(self._shifted(probes, pose, size, scale * part.middle @ pose - self._solid.middle))
        kinds = [stretched] if any(same_size) else [stretched, shifted]
        best = (self._likeliest(probes, placings) for placings in kinds)
        return min((self._measure(triangles, scale * part.size, placing) for placing in best), key=lambda m: m.error)

    def _same_but_for_facets(self, triangles: Floats, pose: Floats) -> Segments | None:
        """The rays through the target and the part, if the target is a coarse mesh of this very part. Else None."""
        if not self._facets or (laid := self._facets.laid_on_corners(triangles @ pose, rescale=self._rescale)) is None:
            return None
        rays = cast_rays(self._solid.triangles, laid)
        if rays is None or rays.across < self._fewest_rays or not _is_as_much(rays):
            return None
        wrong = rays.wrong(TOLERANCE)
        starts, stops = rays.ends[:-1][wrong], rays.ends[1:][wrong]
        return rays if self._facets.explain(np.vstack([starts, (starts + stops) / 2, stops]), laid) else None

    def _probes(self, triangles: Floats, size: Floats) -> Points:
        """A few points of the part, to choose a placing by."""
        units = np.sqrt(size * size.max())
        places, normals, weights = scatter(triangles / units, _PROBES)
        return Points(places * units, normals / units, weights)

    def _shifted(self, probes: Points, pose: Floats, size: Floats, as_built: Floats) -> _Placing:
        """The best placing without stretch. Each axis in turn is centred, flush with a side, or left as built."""
        placing, slack = _Placing(pose, np.ones(3), np.zeros(3)), (self._solid.size - size) / 2

        def alternatives(axis: int) -> Iterator[_Placing]:
            for shift in (0, slack[axis], -slack[axis], as_built[axis]):
                yield placing._replace(shift=np.where(np.arange(3) == axis, shift, placing.shift))

        for axis in np.argsort(-abs(slack) / self._units):
            if abs(slack[axis]) > TOLERANCE * size[axis]:
                placing = self._likeliest(probes, list(alternatives(axis)))
        return placing

    def _likeliest(self, probes: Points, placings: Sequence[_Placing]) -> _Placing:
        def rough_error(placing: _Placing) -> float:
            normals = probes.normals @ placing.pose / placing.stretch * self._units
            normals /= np.linalg.norm(normals, axis=1, keepdims=True)
            excess = self._surface.excess(Points(placing.move(probes.places) / self._units, normals, probes.weights))
            return math.sqrt(excess / self._excess) + _stretch_error(placing)

        return min(placings, key=rough_error)

    def _measure(self, triangles: Floats, size: Floats, placing: _Placing) -> _Match:
        placed = placing.move(triangles)
        missing, extra, gone = self._surface.differences(Surface(placed / self._units))
        # The worse side leads, so that neither leaving all out nor putting all in can beat the box.
        less, more = sorted((missing / self._features, extra / self._excess))
        surface_error = math.sqrt(more + less / 5) + _GONE_COST * min(gone / _SMALL_FEATURE, 1)
        rays = cast_rays(self._solid.triangles, placed)
        error = surface_error + _stretch_error(placing) + _VOLUME_COST * (1 - rays.iou if rays else 1)
        return _Match(error, abs(size @ placing.pose), surface_error, rays)


def _stretch_error(placing: _Placing) -> float:
    return _STRETCH_COST * float(abs(np.log(placing.stretch)).sum())


def _is_same(rays: Segments | None) -> bool:
    """Whether two meshes are the same solid: all differences come from meshing, and add up to next to nothing."""
    if rays is None or rays.wrong(TOLERANCE).any():
        return False
    return rays.iou > 0.95 and _surface_ratio(rays) <= 1.01


def _is_as_much(rays: Segments) -> bool:
    """Whether volume and surface differ by no more than facets can cut off.

    Amounts are compared, not overlap, since two meshes of a thin, curved wall may share little.
    """
    volume_ratio = rays.lengths[rays.in_prediction].sum() / rays.lengths[rays.in_truth].sum()
    # Facets add no surface, so a part with less of it lacks a slit.
    return abs(volume_ratio - 1) <= _CUT_OFF and 0.98 <= _surface_ratio(rays) <= 1 + _CUT_OFF


def _surface_ratio(rays: Segments) -> float:
    true_faces, faces = (np.diff(inside, prepend=False).sum() for inside in (rays.in_truth, rays.in_prediction))
    return float(faces / true_faces)
