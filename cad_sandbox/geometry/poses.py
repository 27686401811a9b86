"""Where two shapes are put in order to be compared."""

import itertools

import numpy as np

from cad_sandbox.geometry.mesh import Floats

# A prediction is tried as it is and turned by -90 degrees about X, (x, y, z) -> (x, z, -y), for parts that are Y-up.
QUARTER_TURNS = (0, -1)


def turned(points: Floats, quarter_turns: int) -> Floats:
    """Turn about X by -1, 0 or 1 right angles."""
    return points[..., [0, 2, 1]] * np.array([1, -quarter_turns, quarter_turns]) if quarter_turns else points


# Matrices that multiply points from the right. Of the ways to swap and flip axes, half are mirror images.
USUAL_POSES = [turned(np.eye(3), turns) for turns in QUARTER_TURNS]
ALL_POSES = [
    pose
    for axes in itertools.permutations(np.eye(3))
    for signs in itertools.product((1, -1), repeat=3)
    if np.linalg.det(pose := np.array(axes) * signs) > 0
]


def centred(points: Floats) -> tuple[Floats, Floats]:
    """Move the middle of the bounding box to the origin. Also return the box's size."""
    by_axis = points.reshape(-1, 3).T.copy()  # NumPy reduces three long rows much faster than many short ones.
    low, high = by_axis.min(axis=1), by_axis.max(axis=1)
    return points - (low + high) / 2, high - low
