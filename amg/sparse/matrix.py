"""A rank's rows of a matrix, with columns numbered [owned | ghost]."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from amg.sparse.comm import SELF, Comm, collective_property
from amg.sparse.csr import Csr
from amg.sparse.halo import Halo
from amg.sparse.partition import Numbering, Partition
from amg.sparse.scan import nonzero
from amg.sparse.stacking import renumber_ghosts
from amg.warp import (
    Array,
    copied,
    empty,
    kernel,
    leader,
    nothing,
    put,
    team_any,
    teams,
    to_host,
    zeros,
)

NO_GHOSTS = np.empty(0, np.int64)
_IDLE = Halo(Partition.of(0, SELF), NO_GHOSTS)


@kernel
def _mark_ghosts(n: int, A: Csr, owned: int, rows: Array, ghosts: Array) -> None:
    for row in teams(n):
        found = False
        for j, _ in A.entries(row):
            if j >= owned:
                found = True
                ghosts[j - owned] = 1
        found = team_any(found)
        if leader():
            rows[row] = 1 if found else 0


class Matrix:
    """`ghosts` holds the sorted global numbers of the columns that follow the owned ones.

    `local` may hold, after this rank's rows, those of some ghosts.
    """

    def __init__(
        self, local: Csr, rows: Partition, columns: Partition, ghosts: np.ndarray = NO_GHOSTS
    ) -> None:
        self.local, self.rows, self.columns, self.ghosts = local, rows, columns, ghosts
        self.readable: Any = local
        """`local` in the form that kernels read fastest."""
        self.layout: Any = None
        """The solve-phase `Layout`, if `readable` came from one."""
        self._boundary: Array = None

    @classmethod
    def serial(cls, local: Csr) -> Matrix:
        return cls(local, Partition.of(local.n_rows, SELF), Partition.of(local.n_cols, SELF))

    @property
    def comm(self) -> Comm:
        return self.rows.comm

    @property
    def dtype(self) -> Any:
        return self.local.dtype

    @collective_property
    def halo(self) -> Halo:
        """Collective on first use."""
        return Halo(self.columns, self.ghosts) if self.comm.size > 1 else _IDLE

    @collective_property
    def nnz(self) -> int:
        """Entries on all ranks. Collective on first use."""
        return self.comm.sum(self.local.nnz)

    @cached_property
    def numbering(self) -> Numbering:
        ghosts = put(self.ghosts) if self.ghosts.size else nothing(np.int64)
        columns = self.columns
        return Numbering(np.int64(columns.first), columns.owned, ghosts, np.int64(columns.total))

    def holding(self, local: Csr) -> Matrix:
        """Other entries on the same rows and columns; the halo is shared if there is one yet."""
        other = Matrix(local, self.rows, self.columns, self.ghosts)
        for name in vars(self).keys() & ("halo", "numbering"):
            vars(other)[name] = vars(self)[name]
        return other

    def with_values(self, vals: Array) -> Matrix:
        """Other values on the same pattern."""
        other = self.holding(self.local._replace(vals=vals))
        other._boundary = self.boundary()
        return other

    def _marks(self) -> tuple[Array, Array]:
        """The rows that have an entry in a ghost column, and a flag for each such column."""
        n, graph = self.local.n_rows, self.local._replace(vals=None)
        rows, ghosts = empty(n, np.uint8), zeros(self.ghosts.size, np.uint8)
        _mark_ghosts(n, graph, self.columns.owned, rows, ghosts, length=graph.length)
        return copied(nonzero(rows)), ghosts

    def boundary(self) -> Array:
        """The rows that have an entry in a ghost column."""
        if self._boundary is None:
            self._boundary = self._marks()[0] if self.ghosts.size else empty(0, np.int32)
        return self._boundary

    def without_idle_ghosts(self) -> Matrix:
        """The matrix less the ghost columns that hold no entry. This one is used up."""
        if not self.ghosts.size:
            return Matrix(self.local, self.rows, self.columns)
        rows, flags = self._marks()
        used, owned = to_host(flags) != 0, self.columns.owned
        renumber_ghosts(self.local, owned, used.cumsum() - used, rows)
        local = self.local._replace(n_cols=owned + int(used.sum()))
        result = Matrix(local, self.rows, self.columns, self.ghosts[used])
        result._boundary = rows
        return result
