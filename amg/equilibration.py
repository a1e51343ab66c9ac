"""The units of a matrix's rows and columns: how far they lie apart, and how to even them out."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float64, int64

from amg.sparse.algebra import transpose
from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.storage import Scaling, scaled
from amg.sparse.survey import RowNorms, sign
from amg.sparse.vectors import extremes
from amg.warp import (
    Array,
    cast,
    counters,
    empty,
    float_bits,
    kernel,
    leader,
    read,
    real,
    sqrt,
    tally_max,
    team_sum,
    teams,
)

FAINT = 1e-2
"""An unknown with a smaller share of its equations is in other units than its neighbours."""
_SWEEPS = 100
_ALL_BITS = int64(2**63 - 1)


class Balance(NamedTuple):
    """What the row norms d tell of the scaling, over all ranks."""

    smallest: float
    largest: float
    dominance: float
    """The least |a_ii| / d_i that is not zero. Only a scaling of the columns lowers it."""
    zero_diagonal: bool
    """Whether a row that may hold entries has none on the diagonal."""
    mixed_signs: bool
    pinned: float
    """The largest d_i of a row that is all but diagonal, as that of a fixed value is."""

    @property
    def uneven_rows(self) -> bool:
        """Whether a plain norm of the residual overlooks some rows."""
        return self.largest > 1e4 * self.smallest

    @property
    def extreme(self) -> bool:
        return self.largest > 1e10 * self.smallest

    @property
    def slack(self) -> int:
        """How much looser the tolerance on the row-scaled residual is. Fixed values in large rows
        hide the others, and the smooth error that they leave has little residual."""
        return 10 if self.pinned > 10 * self.smallest and not self.hides_errors else 100

    @property
    def loosest(self) -> float:
        """The most that a row-scaled residual may keep, if a few rows make up the plain one."""
        return math.inf if not self.extreme else 1e-7 if self.pinned == self.largest else 1e-6

    @property
    def dominant(self) -> bool:
        """Whether no row's couplings outweigh the diagonal that it has, rounding aside."""
        return self.dominance > 0.4999

    @property
    def uneven_columns(self) -> bool:
        return self.dominance < FAINT

    @property
    def hides_errors(self) -> bool:
        """Whether a small residual, even scaled by rows, says little about the error."""
        # A gradual scaling of the columns would leave some row short of diagonal dominance.
        # So does a slender body, whose bending the residual of large fixed rows would hide.
        doubtful = (self.extreme or self.pinned > 100 * self.smallest) and not self.dominant
        return self.uneven_columns or self.zero_diagonal or doubtful


@kernel
def _find_balance(n: int, A: Csr, norms: RowNorms, found: Array) -> None:
    low: Any = int64(0)
    high, weak, pinned, zero, positive, negative = low, low, low, 0, 0, 0
    for i in teams(n):
        diagonal, d = norms.diagonal[i], float64(abs(norms.d[i]))
        if diagonal != 0 or A.stop[i] > A.start[i]:
            bits = float_bits(d) & _ALL_BITS
            low, high = max(low, _ALL_BITS - bits), max(high, bits)
            if diagonal != 0:
                weak = max(weak, _ALL_BITS - float_bits(float64(abs(diagonal)) / d))
            else:
                zero = 1
            pinned = max(pinned, bits) if abs(diagonal) > 0.9 * d else pinned
            positive = 1 if real(diagonal) > 0 else positive
            negative = 1 if real(diagonal) < 0 else negative
    tally_max(found, 0, low)
    tally_max(found, 1, weak)
    tally_max(found, 2, high)
    tally_max(found, 3, zero)
    tally_max(found, 4, positive)
    tally_max(found, 5, negative)
    tally_max(found, 6, pinned)


def balance_of(A: Matrix, norms: RowNorms) -> Balance:
    """One pass over the norms; empty rows do not count."""
    found = counters(7)
    _find_balance(norms.d.size, A.local, norms, found)
    low, weak, high, zero, positive, negative, pinned = A.comm.max(read(found))
    sizes = np.array([_ALL_BITS - low, high, _ALL_BITS - weak]).view(np.float64)
    smallest, largest, dominance = np.where([low, high, weak], sizes, 1.0).tolist()
    flags = bool(zero), bool(positive and negative)
    return Balance(smallest, largest, dominance, *flags, pinned.view(np.float64).item())


def least_trace(A: Matrix, norms: RowNorms) -> float:
    """The least share of the row-scaled equations that an unknown has, if it has any."""
    T, weights = transpose(A), abs(norms.scale)
    return 1 / extremes(_swept(T, weights), A.comm)[1]


def check_range(balance: Balance, precision: str) -> None:
    """Refuse rows whose squares, or in single precision the rows themselves, cannot be held."""
    low, high = (1e-25, 1e35) if precision == "single" else (1e-120, 1e120)
    if not low <= balance.smallest <= balance.largest <= high:
        raise ValueError(
            f"the rows of A have norms from {balance.smallest:.1e} to {balance.largest:.1e}, but "
            f"with precision={precision!r} they must lie from {low:g} to {high:g}; "
            "change the units of A and b"
        )


@kernel
def _inverse_roots(n: int, norms: RowNorms, scales: Array) -> None:
    for i in teams(n):
        size = abs(norms.diagonal[i])
        scales[i] = 1 / sqrt(size if size > 0 else abs(norms.d[i]))


def diagonal_scales(norms: RowNorms) -> Array:
    """The symmetric scaling to a unit diagonal. A row's norm stands in for a missing entry."""
    scales = empty(norms.d.size, np.float64)
    _inverse_roots(scales.size, norms, scales)
    return scales


@kernel
def _sweep(n: int, A: Csr, other: Array, scales: Array, HALFWAY: bool) -> None:
    """The scales that give |A| diag(other) row sums of one, or the geometric mean with `other`."""
    for row in teams(n):
        total = float64(0)
        for j, a in A.entries(row):
            total += abs(a) * other[j]
        total = team_sum(total)
        if leader():
            scale = 1 / total if total > 0 else other[row]
            scales[row] = sqrt(scale) * sqrt(other[row]) if HALFWAY else scale


@kernel
def _turn(n: int, scales: Array, diagonal: Array, turned: Array) -> None:
    for i in teams(n):
        turned[i] = cast(turned, scales[i]) / sign(diagonal[i], diagonal)


def _swept(A: Matrix, other: Array, halfway: bool = False) -> Array:
    scales = empty(other.size, np.float64)
    _sweep(scales.size, A.local, A.halo.extend(other), scales, halfway, length=A.local.length)
    return scales


def between(left: Array, M: Matrix, right: Array) -> Matrix:
    """diag(left) M diag(right), where None stands for ones."""
    scaling = Scaling(left, None if right is None else M.halo.extend(right))
    return M.holding(scaled(M.local, scaling, M.dtype))


def equilibrated(
    A: Matrix, norms: RowNorms, symmetric: bool, units: Array = None
) -> tuple[Matrix, Scaling]:
    """diag(left) A diag(right) with absolute row and column sums near one, by Sinkhorn's sweeps.

    A symmetric matrix stays so; any other is given a positive diagonal, and starts from `units`.
    """
    left = right = diagonal_scales(norms)
    if symmetric:
        # The diagonal alone undoes any symmetric scaling, where it is not zero.
        for _ in range(_SWEEPS // 5 if balance_of(A, norms).zero_diagonal else 0):
            left = right = _swept(A, right, halfway=True)
    else:
        T, right = transpose(A), right if units is None else right * units
        for _ in range(_SWEEPS):
            rows = _swept(A, right)
            right = _swept(T, rows)
        left = empty(right.size, A.dtype)
        _turn(left.size, rows, norms.diagonal, left)
    return between(left, A, right), Scaling(left, right)
