"""The similarity that brings |a_ij| and |a_ji| together, which undoes a gradual scaling.

Sinkhorn's sweeps are as slow at that as Jacobi's are on a Laplacian. But the logarithms p of the
units have the differences p_i - p_j = log |a_ij / a_ji| / 2, and to fit these by least squares is
to solve with a graph Laplacian.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from amg.equilibration import balance_of, between, diagonal_scales, equilibrated
from amg.level import Level
from amg.probes import Effort, driven_down, null_vector
from amg.rescaling import smooth_vector
from amg.side import Side
from amg.sparse.algebra import transpose
from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.mirror import Mirror, mirror_of
from amg.sparse.selection import Picks, select
from amg.sparse.storage import Scaling
from amg.sparse.survey import row_norms
from amg.sparse.vectors import extremes, norms, one_norm
from amg.warp import Array, current, empty, kernel, leader, log, sqrt, team_sum, teams, zeros

_WIDEST = math.log(1e30)
"""A flow passes for a scaling over hundreds of decades. A share of that undoes any other."""
_FAINT = 1e-15
"""A pair of couplings with a smaller weight counts as one-way."""
_RTOL, _SWEEPS, _FLOW = 1e-9, 100, 0.01


class Similarity(NamedTuple):
    """diag(1 / units) A diag(units) is nearly symmetric in size."""

    units: Array
    trace: float
    """How faint the scaling can make an error in the residual, for a check to go that far down."""
    whole: bool = True
    """Whether the units undo all of the scaling."""

    def equilibrated(self, fine: Level) -> tuple[Matrix, Scaling]:
        """Equal diagonals can spoil the constants, which is mended as in a symmetric matrix."""
        A, scaling = equilibrated(fine.A, fine.norms, False, self.units)
        sizes = row_norms(A.local)
        if A.dtype.kind == "c" or balance_of(A, sizes).zero_diagonal:
            return A, scaling
        v = smooth_vector(A, sizes, _SWEEPS)
        return between(v, A, v), Scaling(v * scaling.left, v * scaling.right)

    def shows_singular(self, fine: Level, side_of: Callable[[Matrix], Side]) -> bool:
        """Whether A is singular to its last digits, once no scaling can make it look so."""
        if not self.whole:
            return False
        B = self.equilibrated(fine)[0]
        ones = current().xp.ones(self.units.size, B.dtype)
        return null_vector(side_of(B), ones, Effort("gmres", 100, 60), 1e-12) is not None


class _Pairs(NamedTuple):
    """A's mutual couplings. As a rule, their Laplacian."""

    A: Csr
    mirror: Mirror
    scales: Array
    """Of the diagonal, which make a weight independent of the units."""

    def weight(self, row: int, j: int, size: float, mirror: float) -> float:
        weight = sqrt(size) * sqrt(mirror) * (self.scales[row] * self.scales[j])
        return min(1.0, weight) if weight > _FAINT else 0.0

    def picks(self, row: int) -> Picks:
        total = 0.0
        for j, a, live in self.A.steps(row):
            weight = self.weight(row, j, abs(a), self.mirror.size(row, j))
            total += weight if live else 0.0
            yield live & (weight > 0), j, -weight
        total = team_sum(total)
        yield leader(), row, total if total > 0 else 1.0


@kernel
def _sum_differences(n: int, pairs: _Pairs, fixed: Array, sums: Array, one_way: Array) -> None:
    for row in teams(n):
        total, lone = 0.0, 0.0
        for j, a in pairs.A.entries(row):
            mirror = pairs.mirror.size(row, j)
            weight = pairs.weight(row, j, abs(a), mirror)
            if weight > 0:
                total += weight * (log(abs(a)) - log(mirror)) / 2
            elif j != row and fixed[j] == 0:
                lone += abs(a)
        total, lone = team_sum(total), team_sum(lone)
        if leader():
            scale = pairs.scales[row]
            sums[row], one_way[row] = total, min(1.0, lone * scale * scale)


def normal_equations(fine: Level) -> tuple[Matrix, Array, float]:
    """The Laplacian and the right-hand side for the logarithms of the units, and the mean size,
    beside the diagonal, of the couplings among free unknowns that have no mirror image."""
    A, local, n = fine.A, fine.A.local, fine.A.rows.owned
    pairs = _Pairs(local, mirror_of(A, transpose(A)), A.halo.extend(diagonal_scales(fine.norms)))
    fixed = A.halo.extend(fine.fixed.flags if fine.fixed else zeros(n, np.uint8))
    sums, one_way = empty(n, float), empty(n, float)
    _sum_differences(n, pairs, fixed, sums, one_way, length=local.length)
    L = A.holding(select(pairs, n, local.n_cols, np.float64, local.length))
    return L, sums, one_norm(one_way, A.comm) / A.rows.total


def fit_similarity(fine: Level, side_of: Callable[[Matrix], Side]) -> Similarity:
    """`side_of` sets up a hierarchy, in double precision."""
    (L, sums, one_way), xp = normal_equations(fine), current().xp
    side = side_of(L)
    bound = _RTOL * norms(sums, L.comm, 1, side.scale)[0]
    logs = driven_down(side, sums, None, bound, Effort("cg")).x
    low, high = extremes(logs := logs + extremes(logs, L.comm)[1], L.comm)
    units = xp.exp((logs - (low + high) / 2) * (_WIDEST / max(high - low, _WIDEST)))
    # Pure flow has no ratios to go by, so it may hide any scaling.
    if one_way > _FLOW or high - low > _WIDEST:
        return Similarity(units, math.exp(-_WIDEST), whole=False)
    return Similarity(units, math.exp(low - high))
