"""Which singular values of the coarsest level stand for zero.

A stiff part that floats in a soft one has a singular value as small as their contrast, which must
be kept. But its rounding is as large as its entries, and inverting that would spoil x.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from amg.defaults import census_of
from amg.equilibration import Balance
from amg.level import Level
from amg.smooth.coarsest import SINGULAR, Floor
from amg.sparse.cancellation import magnitudes
from amg.sparse.moving import Move
from amg.warp import Array, current, zeros

GENTLE = 1e4
"""The steepness up to which `SINGULAR` tells the two apart."""
_MEMBRANE = 1e-9
"""A coupling with a smaller share of its row may cut off a part of ordinary stiffness."""
_EPS = float(np.finfo(float).eps)
_KEPT_ROUNDING = _EPS / 8
"""The share of many terms that their roundings come to, since most of those cancel."""


def steepness(fine: Level, balance: Balance, updated: bool) -> float:
    """The factor by which stiff parts may outweigh the couplings they hang by; 1 if it is harmless.

    Penalty rows alone do not count, nor do tiny entries among rows of one size.
    """
    if balance.largest <= GENTLE * balance.smallest:
        return 1.0
    if updated:
        fine.census = None  # otherwise an update keeps that of the setup, and saves the pass
    found = census_of(fine)
    return found.contrast / max(1, found.contrast * found.weakest)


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


def floor_of(levels: list[Level], dtype: Any) -> Floor:
    """For a cycle whose vectors are of `dtype`."""
    weakest = census_of(levels[0]).weakest  # zero beside a missing diagonal
    contrast = 1 / weakest if 0 < weakest < _MEMBRANE else levels[0].steepness
    if contrast <= GENTLE:
        return Floor()
    least = 1e-13 if np.finfo(dtype).bits == 32 else 16 * _EPS
    value = min(max(1e-6 / contrast, least), SINGULAR)
    weights = _terms(levels) * abs(levels[-1].norms.scale) * (_KEPT_ROUNDING / value)
    return Floor(value, weights.clip(1))
