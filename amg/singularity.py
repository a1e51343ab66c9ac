"""The inverse of the coarsest level, in which some singular values stand for zero.

A stiff part that floats in a soft one has a singular value as small as their contrast, which must
be kept. But its rounding is as large as its entries, and inverting that would spoil x.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from amg.coarsen.census import census
from amg.defaults import GENTLE
from amg.level import Level
from amg.smooth.coarsest import SINGULAR, Floor, Inversion
from amg.sparse.cancellation import magnitudes
from amg.sparse.matrix import Matrix
from amg.sparse.moving import Move
from amg.warp import Array, current, zeros

_EPS = float(np.finfo(float).eps)
_SUMMED_ROUNDING = _EPS / 8
"""The share of many terms that their roundings come to, since most of those cancel."""
_LEAST = {32: 1e-13, 64: 64 * _EPS}
"""The lowest floor, by the bits of the vectors. LAPACK's SVD reports zero as up to 16 epsilons."""
_MEMBRANE = 1e-9
"""A coupling with a smaller share of its row may cut off a part of ordinary stiffness."""


def _terms(levels: list[Level]) -> Array:
    """For each coarsest row, the size of the finest level's entries that were added into it."""
    terms = abs(levels[0].norms.d)
    for level, below in pairwise(levels):
        assert level.P and level.R
        rows, points = level.P.rows.owned, level.R.rows.owned
        shares = magnitudes(level.P, current().xp.ones(points), zeros(rows, float))
        terms = magnitudes(level.R, terms * shares, zeros(points, float))
        terms = Move.between(level.R.rows, below.A.rows)(terms)
    return terms


def begin_inverse(levels: list[Level], A: Matrix, scale: Array, dtype: Any) -> Callable[[], Matrix]:
    """As `Inversion`, for the last level or its transpose, and a cycle with vectors of `dtype`."""
    fine = levels[0]

    def floor_below(smallest: float) -> Floor:
        value = min(max(smallest, _LEAST[np.finfo(dtype).bits]), SINGULAR)
        weights = _terms(levels) * abs(levels[-1].norms.scale) * (_SUMMED_ROUNDING / value)
        return Floor(value, weights.clip(1))

    # A part that spans many coarse points and hangs by few lies some decades below its contrast.
    floor = floor_below(1e-4 / fine.steepness) if fine.steepness > GENTLE else Floor()
    inversion = Inversion(A, scale, floor)

    def result() -> Matrix:
        inverse = inversion.result()
        if fine.free_symmetry == "general" or not A.comm.max(int(inversion.is_deficient)):
            return inverse
        # Counted anew, since an update keeps the census of the setup.
        weakest = census(fine.A, fine.norms.diagonal, fine.traits.get("funcs")).weakest
        if 0 < weakest < _MEMBRANE and weakest / 100 < floor.value:
            return Inversion(A, scale, floor_below(weakest / 100)).result()
        return inverse

    return result
