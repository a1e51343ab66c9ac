"""One damped Jacobi step on a tentative interpolation: P = (I - omega D^-1 A) T.

D holds the rows' absolute sums, so the spectrum of D^-1 A lies below 1 and none is estimated.
"""

from typing import NamedTuple

from amg.coarsen.strength import Strength
from amg.sparse import algebra, blocked
from amg.sparse.blocked import Blocked, Bsr
from amg.sparse.matrix import Matrix
from amg.sparse.partition import Numbering
from amg.sparse.selection import Picks, select
from amg.sparse.survey import sign
from amg.warp import Array, cast, kernel, lanes, leader, team_sum, teams

OMEGA = 1.6


@kernel
def _subtract(
    n: int, P: Bsr, columns: Numbering, T: Bsr, aggregates: Numbering, scale: Array, omega: float
) -> None:
    """P = T - omega D^-1 P."""
    AREA = P.ROWS * P.COLS
    for node in teams(n):
        start, own = P.graph.start[node], T.graph.start[node]
        numbers = P.block(start)
        for item in lanes(0, (P.graph.stop[node] - start) * AREA):
            r, c = item % AREA // P.COLS, item % P.COLS
            value = numbers[item] * scale[node * P.ROWS + r] * cast(scale, -omega)
            if own < T.graph.stop[node]:
                if columns.of(P.graph.cols[start + item // AREA]) == aggregates.of(
                    T.graph.cols[own]
                ):
                    value += T.entry(T.block(own), r, c)
            numbers[item] = value


def smoothed_blocks(A: Blocked, T: Blocked, scale: Array) -> Blocked:
    P = blocked.multiply(A, T)
    length = P.local.graph.length * P.local.ROWS * P.local.COLS
    args = P.local, P.nodes.numbering, T.local, T.nodes.numbering, scale, OMEGA
    _subtract(A.nodes.rows.owned, *args, length=length)
    return P


class _FilteredStep(NamedTuple):
    """I - omega D^-1 A for the strong entries of A. The weak ones move to the diagonal in a way
    that keeps the product with `vector`."""

    test: Strength
    vector: Array
    omega: float

    def picks(self, row: int) -> Picks:
        A, own = self.test.A, self.vector[row]
        diagonal, weak, total = cast(A.vals, 0), cast(A.vals, 0), 0.0
        for j, a in A.entries(row):
            if j == row:
                diagonal += a
            elif self.test.strong(row, j, a):
                total += abs(a)
            else:
                weak += a * self.vector[j]
        diagonal, weak, total = team_sum(diagonal), team_sum(weak), team_sum(total)
        lumped = diagonal + weak / own if own != 0 else diagonal
        if total > 0:
            weight = cast(A.vals, -self.omega / (total + abs(lumped))) / sign(diagonal, A.vals)
            yield leader(), row, cast(A.vals, 1) + weight * lumped
            for j, a, live in A.steps(row):
                yield live and self.test.strong(row, j, a), j, weight * a


def smoothed_filtered(A: Matrix, test: Strength, T: Matrix, vector: Array) -> Matrix:
    """For one near-null vector. P spreads only along strong links, and so stays sparse."""
    rule, local = _FilteredStep(test, A.halo.extend(vector), OMEGA), A.local
    step = select(rule, local.n_rows, local.n_cols, A.dtype, local.length)
    return algebra.multiply(A.holding(step), T)
