"""A second coarsening of the coarse points, on paths of one or two strong edges."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from amg.coarsen.pmis import COARSE
from amg.coarsen.splitting import Splitting
from amg.sparse.algebra import with_ghost_rows
from amg.sparse.assembly import assemble
from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.selection import Picks, sift
from amg.sparse.spgemm import Product, product_work
from amg.sparse.table import Table
from amg.warp import Array, kernel, leader, sync, teams, zeros


class _Reached(NamedTuple):
    """The coarse points that a point is, or depends on."""

    S: Csr
    index: Array

    def picks(self, row: int) -> Picks:
        yield leader() and self.index[row] >= 0, self.index[row], 1
        for j, _, live in self.S.steps(row):
            yield live & (self.index[j] >= 0), self.index[j], 1


class _Paths(NamedTuple):
    """Keep the other points that enough paths lead to."""

    least: int

    def finish(self, row: int, table: Table) -> int:
        for k in table.entries():
            if table.keys[k] == row or table.vals[k] < self.least:
                table.vals[k] = 0
        sync()
        return table.size()


@kernel
def _spread(n: int, points: Array, states: Array, is_coarse: Array) -> None:
    for i in teams(n):
        is_coarse[points[i]] = states[i]


def coarsen_again(
    A: Csr, S: Matrix, first: Splitting, coarsen: Callable[..., Array], paths: int
) -> Array:
    """Flags for the points of `first` that stay coarse, linked where there are so many `paths`."""
    graph, n = S.local, first.coarse.owned
    rule, nnz = _Reached(graph, first.index), first.share * graph.nnz
    reached = sift(rule, A, first.n_cols, None, graph.length, nnz)
    steps = with_ghost_rows(first.matrix(reached), S.halo)
    work = product_work(graph, reached)
    recipe, shape = Product(graph, steps.local, first.points), (n, steps.local.n_cols)
    links = assemble(recipe, shape, np.int32, work, _Paths(paths), graph=True)
    states = coarsen(Matrix(links, first.coarse, first.coarse, steps.ghosts), COARSE)
    is_coarse = zeros(graph.n_rows, np.uint8)
    _spread(n, first.points, states, is_coarse)
    return is_coarse
