"""Products of local matrices."""

import math
from typing import Any, NamedTuple

import numpy as np

from amg.sparse import csr
from amg.sparse.assembly import Hook, Work, assemble
from amg.sparse.csr import Csr
from amg.sparse.ell import Ell, Masked, mean_length
from amg.sparse.stacking import stack
from amg.sparse.storage import longest_row
from amg.sparse.table import RoomyTables, Table
from amg.warp import Array, current, pick


class Beyond(NamedTuple):
    """Further rows of a factor, which are numbered from `first` on."""

    rows: Csr
    first: int


class Product(NamedTuple):
    """The recipe for A B, or for the listed `rows` of it."""

    A: Csr
    B: Csr
    rows: Array = None
    beyond: Beyond | None = None

    def fill(self, row: int, table: Table) -> None:
        for k, a, live in self.A.steps(pick(self.rows, row)):
            if self.beyond is None:
                table.add_rows(self.B, k, a, live)
            else:
                more, first = self.beyond
                table.add_rows(self.B, k, a, live and k < first)
                table.add_rows(more, k - first, a, live and k >= first)


class _Triple(NamedTuple):
    """The recipe for R A P on a CPU, which holds one row of R A at a time.

    The rows that it gathers are seldom in the cache, so each lot is asked for ahead.
    """

    RA: Product
    P: Csr
    inner: RoomyTables

    def fill(self, row: int, table: Table) -> None:
        R, A, _, beyond = self.RA
        RA = self.inner.open()
        for k, _ in R.entries(row):
            if beyond is None or k < beyond.first:
                A.announce(k)
        self.RA.fill(row, RA)
        for at in RA.entries():
            self.P.announce(RA.keys[at])
        for at in RA.entries():
            table.add_row(self.P, RA.keys[at], RA.vals[at])
        RA.clear()


def product_work(A: Any, B: Csr, most: float = math.inf) -> Work:
    terms = mean_length(A) * B.length
    return Work(terms, B.length, most, alone=terms <= 14 or isinstance(A, Ell | Masked))


def _product(A: Any, B: Csr, more: Csr | None) -> Product:
    return Product(A, B, None, more and Beyond(more, B.n_rows))


def multiply(
    A: Any, B: Csr, hook: Hook | None = None, most: float = math.inf, more: Csr | None = None
) -> Csr:
    """A B, where `hook` leaves at `most` so many entries of each row. B may have `more` rows."""
    work = product_work(A, B, most)
    dtype = np.promote_types(A.dtype, B.dtype)
    return assemble(_product(A, B, more), (A.n_rows, (more or B).n_cols), dtype, work, hook)


def triple_product(R: Csr, A: Csr, P: Csr, readable: Any = None, more: Csr | None = None) -> Csr:
    """R A P. A GPU goes on in blocks of rows where the intermediate product does not fit.

    `readable` is A in a form that is faster to read. A may have `more` rows, on more columns.
    """
    device, n = current(), R.n_rows
    terms = R.nnz * A.length
    if device.warp == 1:
        dtype = np.result_type(R.dtype, A.dtype, P.dtype)
        n_cols, longest = (more or A).n_cols, max(longest_row(M) for M in (A, more) if M)
        room = min(longest_row(R) * longest, n_cols) + 1
        inner = RoomyTables.allocate(device.threads, dtype, room, n_cols)
        work = Work(R.length * A.length * 2, P.length)
        return assemble(_Triple(_product(R, A, more), P, inner), (n, P.n_cols), dtype, work)
    # Rows of A P are far shorter than those of R A, so many more tables fit on the chip.
    if terms <= csr.INDEX_LIMIT:
        try:
            return multiply(R, multiply(readable or A, P), more=more and multiply(more, P))
        except MemoryError:
            pass
    rows = math.ceil(n * min(0.5, csr.INDEX_LIMIT / (2 * terms + 1)))
    blocks: list[Csr] = []
    first = 0
    while first < n or not blocks:
        last = min(n, first + rows)
        try:
            blocks.append(multiply(multiply(R.row_range(first, last), A, more=more), P))
            first = last
        except MemoryError:
            if rows <= 1:
                raise
            rows //= 2
    return stack(blocks, P.n_cols)
