"""Products of local matrices."""

import math
from typing import Any, NamedTuple

import numpy as np

from amg.sparse import csr
from amg.sparse.assembly import Hook, Work, assemble
from amg.sparse.csr import Csr
from amg.sparse.ell import Ell, Masked, mean_length
from amg.sparse.stacking import stack
from amg.sparse.table import Table
from amg.warp import Array, current, pick

BLOCK_TERMS = 2**21
"""On the CPU, the terms of R A that one thread's share of a block may have."""


class Product(NamedTuple):
    """The recipe for A B, or for the listed `rows` of it."""

    A: Csr
    B: Csr
    rows: Array = None

    def fill(self, row: int, table: Table) -> None:
        for k, a, live in self.A.steps(pick(self.rows, row)):
            table.add_rows(self.B, k, a, live)


def product_work(A: Any, B: Csr) -> Work:
    terms = mean_length(A) * B.length
    return Work(terms, B.length, alone=terms <= 14 or isinstance(A, Ell | Masked))


def multiply(A: Any, B: Csr, hook: Hook | None = None, most: float = math.inf) -> Csr:
    """A B, where `hook` leaves at `most` so many entries of each row."""
    work = product_work(A, B)._replace(most=most)
    dtype = np.result_type(A.dtype, B.dtype)
    return assemble(Product(A, B), (A.n_rows, B.n_cols), dtype, work, hook)


def triple_product(R: Csr, A: Csr, P: Csr, readable: Any = None) -> Csr:
    """R A P, in blocks of rows where the intermediate product should not or cannot be held.

    `readable` is A in a form that is faster to read.
    """
    device, n = current(), R.n_rows
    terms = R.nnz * A.length
    if device.warp == 1:
        rows = math.ceil(n * min(1, BLOCK_TERMS * device.threads / max(terms, 1)))
    else:
        # Rows of A P are far shorter than those of R A, so many more tables fit on the chip.
        if terms <= csr.INDEX_LIMIT:
            try:
                return multiply(R, multiply(readable or A, P))
            except MemoryError:
                pass
        rows = math.ceil(n * min(0.5, csr.INDEX_LIMIT / (2 * terms + 1)))
    blocks: list[Csr] = []
    first = 0
    while first < n or not blocks:
        last = min(n, first + rows)
        try:
            blocks.append(multiply(multiply(R.row_range(first, last), A), P))
            first = last
        except MemoryError:
            if rows <= 1:
                raise
            rows //= 2
    return stack(blocks, P.n_cols)
