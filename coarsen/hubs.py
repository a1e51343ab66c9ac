"""Hubs are coarse points, under every coarsening.

Each neighbour of a fine point reads its row and inherits its weights. For a row that touches most
of the matrix, that is quadratic work, and a dense coarse level.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from amg.coarsen.pmis import COARSE
from amg.sparse.csr import Csr
from amg.sparse.ell import Ell
from amg.sparse.matrix import Matrix
from amg.sparse.storage import longest_row
from amg.sparse.survey import hub_length
from amg.warp import Array, empty, kernel, leader, team_any, teams


@kernel
def _mark(n: int, A: Csr, longest: int, flags: Array) -> None:
    for i in teams(n):
        flags[i] = 1 if A.stop[i] - A.start[i] > longest else 0


@kernel
def _cut(n: int, S: Csr, flags: Array, dependants: int, stop: Array) -> None:
    for i in teams(n):
        covered = False
        for j, _ in S.entries(i):
            covered |= flags[j] != 0
        covered = team_any(covered)
        if leader():
            settled = flags[i] != 0 or (covered and dependants != 0)
            stop[i] = S.start[i] if settled else S.stop[i]


@kernel
def _promote(n: int, flags: Array, states: Array) -> None:
    for i in teams(n):
        if flags[i] != 0:
            states[i] = COARSE


class Hubs(NamedTuple):
    """A flag for each [owned | ghost] point, or None if no rank has a hub."""

    flags: Array

    def __bool__(self) -> bool:
        return self.flags is not None

    def split(self, S: Matrix, coarsen: Callable[..., Array], cover: bool) -> tuple[Matrix, Array]:
        """The graph in which hubs depend on nothing, and its states with the hubs coarse.

        With `cover`, the points that depend on a hub lose their links too, and so are fine.
        """
        if not self:
            return S, coarsen(S)
        graph, stop = S.local, empty(S.local.n_rows, np.int32)
        _cut(graph.n_rows, graph, self.flags, int(cover), stop, length=graph.length)
        states = coarsen(S := S.holding(graph._replace(stop=stop)))
        _promote(graph.n_cols, self.flags, states)
        return S, states


NO_HUBS = Hubs(None)


def _longest(A: Matrix) -> int:
    # A padded form knows its longest row, which saves a GPU the wait.
    known = A.readable.cols.LENGTH if isinstance(A.readable, Ell) else longest_row(A.local)
    return A.comm.max(int(known))


def is_regular(A: Matrix, spare: int = 10) -> bool:
    """Whether the rows are as alike as those of a mesh, in whose coarsening no hub arises."""
    return _longest(A) <= spare + 2 * A.nnz // max(A.rows.total, 1)


def find_hubs(A: Matrix) -> Hubs:
    """Collective."""
    local, longest = A.local, hub_length(A)
    if _longest(A) <= longest:
        return NO_HUBS
    flags = empty(local.n_cols, np.uint8)
    _mark(local.n_rows, local, longest, flags)
    A.halo.update(flags)
    return Hubs(flags)
