"""The row scales of a restriction between two row-scaled levels."""

from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.warp import Array, cast, empty, kernel, leader, team_sum, teams

_NOISE = 1e-13


@kernel
def _mask_noise(n: int, R: Csr, d: Array, coarse_scale: Array, scales: Array) -> None:
    for row in teams(n):
        mass = 0.0
        for j, weight in R.entries(row):
            mass += abs(weight * d[j])
        mass = team_sum(mass)
        if leader():
            scale = coarse_scale[row]
            scales[row] = scale if abs(scale) * mass * _NOISE < 1 else cast(scales, 0)


def restriction_scales(R: Matrix, d: Array, coarse_scale: Array) -> Array:
    """The coarse level's scale, but zero on rows that are mere rounding.

    Such a row is what remains of a singular component that has shrunk to one point.
    """
    scales = empty(coarse_scale.size, coarse_scale.dtype)
    _mask_noise(scales.size, R.local, R.halo.extend(d), coarse_scale, scales, length=R.local.length)
    return scales
