"""Near-null vectors that follow from a mesh."""

from typing import Any

import numpy as np

from amg.columns import as_array

_PLANES = {2: [(0, 1)], 3: [(1, 2), (2, 0), (0, 1)]}


def rigid_body_modes(coordinates: Any) -> Any:
    """The translations, then the rotations, of nodes at `coordinates`, shaped (nodes, 2 or 3).

    The result is `near_nullspace` for elasticity whose unknowns are interleaved node by node:
    (2 nodes, 3) in the plane and (3 nodes, 6) in space, a NumPy or a CuPy array like the argument.
    Rotations are about the origin, so each MPI rank may pass just its own nodes.
    """
    points = as_array(coordinates, "coordinates")
    if points.dtype.kind not in "iuf":
        raise TypeError(f"coordinates must be real numbers, not {points.dtype}")
    if points.ndim != 2 or points.shape[1] not in _PLANES:
        raise ValueError(
            f"coordinates must have the shape (nodes, 2) or (nodes, 3), not {points.shape}"
        )
    points, (n, dim) = points.astype(np.float64), points.shape
    if (bad := np.flatnonzero(~np.isfinite(points).all(1))).size:
        raise ValueError(f"coordinates has a NaN or an infinity in row {int(bad[0])}")
    k = dim + len(_PLANES[dim])
    modes = np.zeros_like(points, shape=(n, dim, k), order="C")
    for axis in range(dim):
        modes[:, axis, axis] = 1
    for column, (a, b) in enumerate(_PLANES[dim], dim):
        modes[:, a, column], modes[:, b, column] = -points[:, b], points[:, a]
    return modes.reshape(n * dim, k)
