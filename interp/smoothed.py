"""One damped Jacobi step on a tentative interpolation: P = (I - omega D^-1 A) T.

D holds the rows' absolute sums, so the spectrum of D^-1 A lies below 1 and none is estimated.
The row of a hub stays as it is in T: smoothed, it would be dense, and so would the coarse matrix.
"""

from typing import NamedTuple

from numpy import int64

from amg.coarsen.strength import Strength
from amg.sparse import algebra, blocked
from amg.sparse.blocked import Blocked, Bsr
from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.partition import Numbering
from amg.sparse.selection import Picks, select
from amg.sparse.survey import hub_length, sign
from amg.warp import Array, cast, kernel, leader, team_sum, teams

OMEGA, OMEGA_BLOCKS = 1.5, 1.9
"""Any weight below 2 damps. Couplings between unknowns fill the absolute sums far more than the
spectrum, so blocks take nearly all that is safe."""


@kernel
def _subtract(
    n: int, P: Bsr, columns: Numbering, T: Bsr, aggregates: Numbering, scale: Array, omega: float
) -> None:
    """P = T - omega D^-1 P."""
    for node in teams(n):
        own, home = T.graph.start[node], int64(-1)
        if own < T.graph.stop[node]:
            home = aggregates.of(T.graph.cols[own])
        for k, c, live in P.columns(node):
            if live:
                block, at_home = P.block(k), columns.of(P.graph.cols[k]) == home
                for r in range(P.ROWS):
                    value = block[P.place(r, c)] * scale[node * P.ROWS + r] * cast(scale, -omega)
                    if at_home:
                        value += T.entry(T.block(own), r, c)
                    block[P.place(r, c)] = value


@kernel
def _spare_hubs(n: int, graph: Csr, longest: int, scale: Array, size: int) -> None:
    """Cut a hub's row down to its diagonal block, and give that no weight."""
    for node in teams(n):
        start, stop = graph.start[node], graph.stop[node]
        if stop - start > longest:
            while start < stop and graph.cols[start] != node:
                start += 1
            graph.start[node], graph.stop[node] = start, min(start + 1, stop)
            for r in range(size):
                scale[node * size + r] = 0


def smoothed_blocks(A: Blocked, T: Blocked, scale: Array) -> Blocked:
    graph, scale = A.local.graph, scale.copy()
    graph = graph._replace(start=graph.start.copy(), stop=graph.stop.copy())
    _spare_hubs(graph.n_rows, graph, hub_length(A.nodes), scale, int(A.local.ROWS))
    P = blocked.multiply(A._replace(local=A.local._replace(graph=graph)), T)
    length = P.local.graph.length * P.local.COLS * 2
    args = P.local, P.nodes.numbering, T.local, T.nodes.numbering, scale, OMEGA_BLOCKS
    _subtract(A.nodes.rows.owned, *args, length=length)
    return P


class _FilteredStep(NamedTuple):
    """I - omega D^-1 A for the strong entries of A. The weak ones move to the diagonal in a way
    that keeps the product with `vector`."""

    test: Strength
    vector: Array
    omega: float
    longest: int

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
        if A.stop[row] - A.start[row] > self.longest:
            yield leader(), row, cast(A.vals, 1)
        elif total > 0:
            weight = cast(A.vals, -self.omega / (total + abs(lumped))) / sign(diagonal, A.vals)
            yield leader(), row, cast(A.vals, 1) + weight * lumped
            for j, a, live in A.steps(row):
                yield live and self.test.strong(row, j, a), j, weight * a


def smoothed_filtered(A: Matrix, test: Strength, T: Matrix, vector: Array) -> Matrix:
    """For one near-null vector. P spreads only along strong links, and so stays sparse."""
    rule, local = _FilteredStep(test, A.halo.extend(vector), OMEGA, hub_length(A)), A.local
    step = select(rule, local.n_rows, local.n_cols, A.dtype, local.length)
    return algebra.multiply(A.holding(step), T)
