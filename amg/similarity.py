"""The similarity that brings |a_ij| and |a_ji| together, which undoes a gradual scaling.

Sinkhorn's sweeps are as slow at that as Jacobi's are on a Laplacian. But the logarithms p of the
units have the differences p_i - p_j = log |a_ij / a_ji| / 2, and to fit these by least squares is
to solve with a graph Laplacian.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from amg.equilibration import balance_of, between, equilibrated
from amg.krylov.driver import iterate
from amg.krylov.job import Job
from amg.level import Level
from amg.rescaling import smooth_vector
from amg.side import Side
from amg.sparse.algebra import transpose
from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.planned import position
from amg.sparse.selection import Picks, select
from amg.sparse.storage import Scaling
from amg.sparse.survey import row_norms
from amg.sparse.vectors import extremes, one_norm
from amg.warp import Array, current, empty, kernel, leader, log, put, sqrt, team_sum, teams, zeros

_WIDEST = math.log(1e30)
"""A flow passes for a scaling over hundreds of decades. A share of that undoes any other."""
_RTOL, _STEPS, _SWEEPS, _FLOW = 1e-9, 100, 100, 0.01


class Similarity(NamedTuple):
    """diag(1 / units) A diag(units) is nearly symmetric in size."""

    units: Array
    span: float
    """The largest unit over the least: by so much the scaling can enlarge an error."""

    def equilibrated(self, fine: Level) -> tuple[Matrix, Scaling]:
        """Equal diagonals can spoil the constants, which is mended as in a symmetric matrix."""
        A, scaling = equilibrated(fine.A, fine.norms, False, self.units)
        norms = row_norms(A.local)
        if A.dtype.kind == "c" or balance_of(A, norms).zero_diagonal:
            return A, scaling
        v = smooth_vector(A, norms, _SWEEPS)
        return between(v, A, v), Scaling(v * scaling.left, v * scaling.right)


class _Pairs(NamedTuple):
    """A's mutual couplings. As a rule, their Laplacian."""

    A: Csr
    T: Csr
    columns: Array
    """The number in T of each column of A, or -1."""
    roots: Array
    """Of the diagonal, which makes a weight independent of the units."""

    def mirror(self, row: int, j: int) -> float:
        """|a_ji|, off the diagonal."""
        at, size = position(self.T, row, self.columns[j], -1), 0.0
        if at >= 0 and j != row:
            size = abs(self.T.vals[self.T.start[row] + at])
        return size

    def weight(self, row: int, j: int, size: float, mirror: float) -> float:
        return min(1.0, sqrt(size) * sqrt(mirror) / (self.roots[row] * self.roots[j]))

    def picks(self, row: int) -> Picks:
        total = 0.0
        for j, a, live in self.A.steps(row):
            mirror = self.mirror(row, j)
            weight = self.weight(row, j, abs(a), mirror) if live else 0.0
            total += weight
            yield weight > 0, j, -weight
        total = team_sum(total)
        yield leader(), row, total if total > 0 else 1.0


@kernel
def _sum_differences(n: int, pairs: _Pairs, fixed: Array, sums: Array, one_way: Array) -> None:
    for row in teams(n):
        total, lone = 0.0, 0.0
        for j, a in pairs.A.entries(row):
            mirror = pairs.mirror(row, j)
            if mirror > 0 and a != 0:
                total += pairs.weight(row, j, abs(a), mirror) * log(abs(a) / mirror) / 2
            elif j != row and fixed[j] == 0:
                lone += abs(a)
        total, lone = team_sum(total), team_sum(lone)
        if leader():
            sums[row], one_way[row] = total, min(1.0, lone / (pairs.roots[row] * pairs.roots[row]))


def normal_equations(fine: Level) -> tuple[Matrix, Array, float]:
    """The Laplacian and the right-hand side for the logarithms of the units, and the mean size,
    beside the diagonal, of the couplings among free unknowns that have no mirror image."""
    A, (diagonal, d, _), xp = fine.A, fine.norms, current().xp
    T, local, n = transpose(A), A.local, A.rows.owned
    ghosts = np.where(np.isin(A.ghosts, T.ghosts), n + T.ghosts.searchsorted(A.ghosts), -1)
    columns = put(np.concatenate([np.arange(n), ghosts]), np.int32)
    roots = A.halo.extend(xp.sqrt(abs(xp.where(diagonal != 0, diagonal, d))))
    fixed = A.halo.extend(fine.fixed.flags if fine.fixed else zeros(n, np.uint8))
    pairs, sums, one_way = _Pairs(local, T.local, columns, roots), empty(n, float), empty(n, float)
    _sum_differences(n, pairs, fixed, sums, one_way, length=local.length)
    L = A.holding(select(pairs, n, local.n_cols, np.float64, local.length))
    return L, sums, one_norm(one_way, A.comm) / A.rows.total


def fit_similarity(fine: Level, side_of: Callable[[Matrix], Side]) -> Similarity:
    """`side_of` sets up a hierarchy, in double precision."""
    L, sums, one_way = normal_equations(fine)
    side, job = side_of(L), Job(sums, None, np.float64, _RTOL, 0, True, _STEPS)
    with side.method("cg", 1, False, 0) as method:
        iterate(side.A, method, job, _STEPS)
    low, high = extremes(logs := job.x + extremes(job.x, L.comm)[1], L.comm)
    logs = (logs - (low + high) / 2) * (_WIDEST / max(high - low, _WIDEST))
    # Pure flow has no ratios to go by, so it may hide any scaling.
    width = _WIDEST if one_way > _FLOW else min(high - low, _WIDEST)
    return Similarity(current().xp.exp(logs), math.exp(width))
