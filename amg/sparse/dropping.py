"""A sparser coarse matrix: small entries are added to the diagonal, which keeps the row sums."""

from functools import partial
from typing import NamedTuple

from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.selection import Picks, select, sift, submatrix
from amg.warp import Array, cast, current, empty, kernel, lanes, leader, team_sum, teams

_MOST = 0.5
"""The share of its diagonal that a row may lump. In a long row, all entries can be small."""


@kernel
def _find_bounds(n: int, A: Csr, tolerance: float, bounds: Array) -> None:
    for row in teams(n):
        found = 0.0
        for k in lanes(A.start[row], A.stop[row]):
            if A.cols[k] == row:
                found = abs(A.vals[k])
        diagonal, length = team_sum(found), A.stop[row] - A.start[row]
        bound = tolerance * diagonal
        if tolerance * length > _MOST:
            lumped = 0.0
            for _, a in A.entries(row):
                lumped += abs(a) if abs(a) < bound else 0.0
            if team_sum(lumped) > _MOST * diagonal:
                bound = _MOST * diagonal / length
        if leader():
            bounds[row] = bound * (1 - 3.1e-9)


class _Large(NamedTuple):
    A: Csr
    bounds: Array
    funcs: Array

    def picks(self, row: int) -> Picks:
        zero = cast(self.A.vals, 0)
        lumped, mine = zero, self.bounds[row]
        for j, a, live in self.A.steps(row):
            small = abs(a) < min(mine, self.bounds[j])
            if self.funcs is not None:
                small &= self.funcs[j] == self.funcs[row]
            lumped += a if live & (small | (j == row)) else zero
            yield live & (not small) & (j != row), j, a
        lumped = team_sum(lumped)
        yield leader() and lumped != 0, row, lumped


def without_small_entries(A: Matrix, tolerance: float, funcs: Array = None) -> Matrix:
    """Drop a_ij below `tolerance` times the smaller of |a_ii| and |a_jj|, among unknowns of a kind.

    The bound is lower in a row that would lose too much. It is symmetric in i and j, and lies just
    off the round number, so that a_ij and a_ji of a symmetric matrix go together although rounding
    parts them.
    """
    local = A.local
    # A large level is read many times, so on a GPU it pays to close the gaps between its rows.
    packs = current().warp > 1 and local.n_rows > 2**17
    if not tolerance:
        return A.holding(submatrix(local)) if packs else A
    bounds = empty(local.n_cols, float)
    _find_bounds(local.n_rows, local, float(tolerance), bounds, length=local.length)
    A.halo.update(bounds)
    funcs = None if funcs is None else A.halo.extend(funcs)
    rule = _Large(local, bounds, funcs)
    build = partial(select, rule, local.n_rows) if packs else partial(sift, rule, local)
    return A.holding(build(local.n_cols, A.dtype, local.length)).without_idle_ghosts()
