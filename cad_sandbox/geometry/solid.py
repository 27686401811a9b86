"""A mesh as a solid: which way is out, how many pieces it has, and how its bodies were put together."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cad_sandbox.geometry.mesh import Floats, Mesh
from cad_sandbox.geometry.poses import centred


class Bodies(NamedTuple):
    """What fusing a shape's bodies has hidden."""

    area_ratio: float = 1.0
    """The bodies' areas added up, over the area of their union."""
    strays: int = 0
    """Faces that belong to no body, and bodies that are copies of another in its place. Neither is in the mesh."""


class Solid:
    """A mesh as a solid. Its `triangles` face outward, and are moved from `middle` to be centred on the origin."""

    def __init__(self, mesh: Mesh, bodies: Bodies | None = None) -> None:
        self.bodies = bodies or Bodies()
        corners = mesh.triangles.astype(np.float64)
        triangles, self.size = centred(corners)
        self.middle: Floats = corners[0, 0] - triangles[0, 0]
        volumes = _enclosed_volumes(triangles)
        if volumes.sum() < 0:  # Some programs write STL inside out.
            triangles, volumes = triangles[:, ::-1], -volumes
        self.triangles = triangles
        self.pieces = max(int((volumes > 0).sum()), 1) + self.bodies.strays


def block(size: Floats) -> Floats:
    """The triangles of a box around the origin."""
    top = np.array([[[-1, -1, 1], [1, -1, 1], [1, 1, 1]], [[-1, -1, 1], [1, 1, 1], [-1, 1, 1]]])
    faces = [np.roll(face, shift, axis=2) for face in (top, -top[:, ::-1]) for shift in range(3)]
    triangles: Floats = np.concatenate(faces) * size / 2
    return triangles


def corner_numbers(triangles: Floats) -> NDArray[np.intp]:
    """A number for each corner of each triangle. Corners in the same place have the same number."""
    as_bytes = np.ascontiguousarray(triangles.reshape(-1, 3) + 0.0).view("V24")  # Adding turns -0.0 into 0.0.
    return np.unique(as_bytes, return_inverse=True)[1].reshape(-1, 3)


def _enclosed_volumes(triangles: Floats) -> Floats:
    """The volume that each connected surface encloses. That of a cavity is negative."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    corners = corner_numbers(triangles)
    sides = (corners[:, :2].ravel(), corners[:, 1:].ravel())
    links = coo_array((np.ones(len(sides[0])), sides), (corners.max() + 1,) * 2)
    _, labels = connected_components(links, directed=False)
    a, b, c = triangles.swapaxes(0, 1)
    return np.bincount(labels[corners[:, 0]], (a * np.cross(b, c)).sum(axis=1) / 6).astype(np.float64)
