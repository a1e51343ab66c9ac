"""How far the rows of an interpolation are cut."""

import math
from typing import NamedTuple

from amg.sparse.assembly import Work, assemble
from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.partition import Numbering
from amg.sparse.table import Table
from amg.sparse.truncation import Truncation


class Limits(NamedTuple):
    """The most entries in a row (0: any number), and the least size beside the row's largest."""

    max_elements: int = 0
    trunc_factor: float = 0.0

    @property
    def most(self) -> float:
        return self.max_elements or math.inf

    def hook(self, columns: Numbering) -> Truncation:
        return Truncation(int(self.max_elements), float(self.trunc_factor), columns)


class _Copy(NamedTuple):
    P: Csr

    def fill(self, row: int, table: Table) -> None:
        table.add_row(self.P, row, 1)


def truncated(P: Matrix, limits: Limits) -> Matrix:
    """For a P that was not cut while it was built."""
    if not any(limits):
        return P
    local = P.local
    work, shape = Work(local.length, local.length, limits.most), (local.n_rows, local.n_cols)
    cut = assemble(_Copy(local), shape, P.dtype, work, limits.hook(P.numbering))
    return P.holding(cut).without_idle_ghosts()
