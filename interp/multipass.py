"""Multipass interpolation: outward from the coarse points, one strong edge in each pass."""

from typing import NamedTuple

import numpy as np

from amg.coarsen.splitting import Splitting
from amg.coarsen.strength import Strength
from amg.interp.truncation import Limits
from amg.sparse.algebra import with_ghost_rows
from amg.sparse.assembly import Work, assemble
from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.scan import nonzero
from amg.sparse.table import Table
from amg.warp import Array, broadcast, cast, empty, kernel, leader, team_any, team_sum, teams

_PASSES = 250
_UNREACHED = 255


@kernel
def _start(n: int, index: Array, P: Csr, passes: Array) -> None:
    for row in teams(n):
        column = index[row]
        passes[row] = 0 if column >= 0 else _UNREACHED
        P.start[row], P.stop[row] = max(column, 0), column + 1
        if column >= 0:
            P.cols[column], P.vals[column] = column, 1


@kernel
def _advance(n: int, S: Csr, passes: Array, turn: int, is_new: Array) -> None:
    for row in teams(n):
        reached = False
        if broadcast(np.int32(passes[row]), 0) == _UNREACHED:
            for j, _ in S.entries(row):
                reached |= passes[j] < turn
            reached = team_any(reached)
        if leader():
            is_new[row] = 1 if reached else 0
            if reached:
                passes[row] = turn


class _Pass(NamedTuple):
    test: Strength
    P: Csr
    passes: Array
    turn: int

    def fill(self, row: int, table: Table) -> None:
        zero = cast(table.vals, 0)
        diagonal, whole, used = zero, zero, zero
        for k, a, live in self.test.A.steps(row):
            source = live and self.passes[k] < self.turn and self.test.strong(row, k, a)
            diagonal += a if live and k == row else zero
            whole += a if live and k != row and self.test.alike(row, k) else zero
            used += a if source else zero
            table.add_rows(self.P, k, a, source)
        diagonal, whole, used = team_sum(diagonal), team_sum(whole), team_sum(used)
        table.scale(-(whole / used) / diagonal if used != 0 and diagonal != 0 else zero)


def multipass(S: Matrix, test: Strength, splitting: Splitting, limits: Limits) -> Matrix:
    graph, n, coarse = S.local, S.local.n_rows, splitting.coarse
    bounds = empty(n, np.int32), empty(n, np.int32)
    entries = empty(coarse.owned, np.int32), empty(coarse.owned, test.A.dtype)
    P = Matrix(Csr(*bounds, *entries, coarse.owned, coarse.owned), S.rows, coarse)
    passes, is_new = empty(graph.n_cols, np.uint8), empty(n, np.uint8)
    _start(n, splitting.index, P.local, passes)
    left = S.rows.total - coarse.total
    for turn in range(1, _PASSES):
        S.halo.update(passes)
        _advance(n, graph, passes, turn, is_new, length=graph.length)
        rows = nonzero(is_new)
        if not (count := S.comm.sum(rows.size)):
            break
        known = with_ghost_rows(P, S.halo)
        run = min(turn, limits.most)
        work = Work(test.A.length * run, max(run, test.A.length / 4), limits.most)
        recipe, onto = _Pass(test, known.local, passes, turn), known.local.row_range(0, n)
        hook, onto = limits.hook(known.numbering), onto._replace(nnz=P.local.nnz)
        local = assemble(recipe, (n, onto.n_cols), onto.dtype, work, hook, rows, onto)
        P = Matrix(local, S.rows, coarse, known.ghosts)
        if not (left := left - count):
            break
    return P.without_idle_ghosts()
