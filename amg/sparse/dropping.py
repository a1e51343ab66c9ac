"""A sparser coarse matrix: small entries are added to the diagonal, which keeps the row sums."""

from functools import partial
from typing import NamedTuple

from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.selection import Picks, select, sift, submatrix
from amg.warp import Array, cast, current, empty, kernel, lanes, leader, team_sum, teams


@kernel
def _diagonal(n: int, A: Csr, diagonal: Array) -> None:
    for row in teams(n):
        found = cast(diagonal, 0)
        for k in lanes(A.start[row], A.stop[row]):
            if A.cols[k] == row:
                found = A.vals[k]
        found = team_sum(found)
        if leader():
            diagonal[row] = found


class _Large(NamedTuple):
    A: Csr
    diagonal: Array
    tolerance: float
    funcs: Array

    def picks(self, row: int) -> Picks:
        zero = cast(self.diagonal, 0)
        lumped, mine = zero, abs(self.diagonal[row])
        for j, a, live in self.A.steps(row):
            small = abs(a) < self.tolerance * min(mine, abs(self.diagonal[j]))
            if self.funcs is not None:
                small &= self.funcs[j] == self.funcs[row]
            lumped += a if live & (small | (j == row)) else zero
            yield live & (not small) & (j != row), j, a
        lumped = team_sum(lumped)
        yield leader() and lumped != 0, row, lumped


def without_small_entries(A: Matrix, tolerance: float, funcs: Array = None) -> Matrix:
    """Drop a_ij below `tolerance` times the smaller of |a_ii| and |a_jj|, among unknowns of a kind.

    The bound is symmetric in i and j, and lies just off the round number, so that a_ij and a_ji of
    a symmetric matrix go together although rounding parts them.
    """
    local = A.local
    # A large level is read many times, so on a GPU it pays to close the gaps between its rows.
    packs = current().warp > 1 and local.n_rows > 2**17
    if not tolerance:
        return A.holding(submatrix(local)) if packs else A
    diagonal = empty(local.n_cols, A.dtype)
    _diagonal(local.n_rows, local, diagonal, length=local.length)
    A.halo.update(diagonal)
    funcs = None if funcs is None else A.halo.extend(funcs)
    rule = _Large(local, diagonal, tolerance * (1 - 3.1e-9), funcs)
    build = partial(select, rule, local.n_rows) if packs else partial(sift, rule, local)
    return A.holding(build(local.n_cols, A.dtype, local.length)).without_idle_ghosts()
