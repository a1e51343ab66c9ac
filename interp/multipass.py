"""Multipass interpolation: outward from the coarse points, one strong edge in each pass."""

import itertools
from typing import NamedTuple

import numpy as np

from amg.coarsen.splitting import Splitting
from amg.coarsen.strength import Strength
from amg.interp.truncation import Limits
from amg.sparse.algebra import with_ghost_rows
from amg.sparse.assembly import Work, assemble
from amg.sparse.csr import INDEX_LIMIT, Csr
from amg.sparse.matrix import Matrix
from amg.sparse.table import Table
from amg.warp import (
    Array,
    broadcast,
    cast,
    counters,
    empty,
    kernel,
    leader,
    read,
    team_sum,
    teams,
    warp_size,
)

_PASSES = 249
_UNREACHED = 255


@kernel
def _start(n: int, index: Array, P: Csr, passes: Array) -> None:
    for row in teams(n):
        column = index[row]
        passes[row] = 0 if column >= 0 else _UNREACHED
        P.start[row], P.stop[row] = max(column, 0), column + 1
        if column >= 0:
            P.cols[column], P.vals[column] = column, 1


class _Pass(NamedTuple):
    """The rows that are not reached yet and depend on one that is."""

    test: Strength
    P: Csr
    passes: Array
    turn: int
    left: Array
    """Set to 1 if a row that depends on some other stays unreached."""

    def fill(self, row: int, table: Table) -> None:
        is_open = broadcast(np.int32(self.passes[row]), 0) >= self.turn
        is_due = is_open
        if warp_size() == 1 and is_due:
            # A CPU gains by a look at the columns alone; in a warp some lane would go on anyway.
            is_due = False
            for k, _ in self.test.A.entries(row):
                is_due |= self.passes[k] < self.turn
        if is_due:
            zero = cast(table.vals, 0)
            diagonal, whole, used = zero, zero, zero
            for k, a, live in self.test.A.steps(row):
                source = live & (self.passes[k] < self.turn) & self.test.strong(row, k, a)
                diagonal += a if live & (k == row) else zero
                whole += a if live & (k != row) & self.test.alike(row, k) else zero
                used += a if source else zero
                table.add_rows(self.P, k, a, source)
            if table.size() > 0:
                diagonal, whole, used = team_sum(diagonal), team_sum(whole), team_sum(used)
                table.scale(-(whole / used) / diagonal if used != 0 and diagonal != 0 else zero)
                if leader():
                    self.passes[row] = self.turn
        if is_open and table.size() == 0 and self.test.factor[row] != 0 and self.left[0] == 0:
            self.left[0] = 1


def multipass(A: Matrix, test: Strength, splitting: Splitting, limits: Limits) -> Matrix:
    n, points, length = A.local.n_rows, A.local.n_cols, A.local.length
    # Room for all passes at once, where their rows have a limit.
    room = size = splitting.n_cols
    if limits.most <= 8:
        room = min(int(1.1 * points * limits.most + 2**17), INDEX_LIMIT)
    cols, vals = (empty(room, dtype)[:size] for dtype in (np.int32, A.dtype))
    start, stop, passes = empty(points, np.int32), empty(points, np.int32), empty(points, np.uint8)
    known, nnz = splitting.matrix(Csr(start, stop, cols, vals, size, size)), splitting.coarse.owned
    _start(points, splitting.index, known.local, passes)
    alone = length < 30 or A.readable is not A.local
    for turn in itertools.count(1):
        run, left = min(turn, limits.most), counters(1)
        work = Work(
            length * run, max(run, length / 4), limits.most, 8 if length < 12 else 12, alone
        )
        onto = known.local if points == n else known.local.row_range(0, n)._replace(nnz=nnz)
        recipe = _Pass(test.reading(A), known.local, passes, turn, left)
        hook = limits.hook(known.numbering)
        local = assemble(recipe, (n, onto.n_cols), A.dtype, work, hook, None, onto)
        P = Matrix(local, A.rows, splitting.coarse, known.ghosts)
        if not A.comm.max(np.array([local.nnz - nnz, read(left)[0]])).all() or turn == _PASSES:
            break
        A.halo.update(passes)
        known, nnz = with_ghost_rows(P, A.halo, in_place=True), local.nnz
    return P.holding(local.shrunk(local.cols.size)).without_idle_ghosts()
