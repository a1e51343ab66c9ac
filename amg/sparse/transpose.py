"""The transpose of a local matrix."""

import numpy as np

from amg.sparse.csr import Csr, values
from amg.sparse.scan import scan
from amg.sparse.sorting import sort_rows
from amg.warp import Array, atomic_add, conj, current, empty, kernel, teams, zeros


def take_next(counters: Array, j: int, step: int, ALONE: bool) -> int:
    """Add a step at j and return the count before; a thread that is alone needs no atomic."""
    if not ALONE:
        return atomic_add(counters, j, step)
    before = counters[j]
    counters[j] = before + step
    return before


def is_alone() -> bool:
    """Whether counting is faster in one thread than with atomics in all of them."""
    return current().warp == 1 and current().threads <= 4


@kernel
def _count_columns(n: int, A: Csr, counts: Array, ALONE: bool) -> None:
    for row in teams(n):
        for j, _ in A.entries(row):
            take_next(counts, j, 1, ALONE)


def column_counts(A: Csr) -> Array:
    counts, alone = zeros(A.n_cols, np.int32), is_alone()
    _count_columns(A.n_rows, A.graph, counts, alone, length=A.length, groups=alone)
    return counts


@kernel
def _scatter(
    n: int, A: Csr, T: Csr, counts: Array, kept: int, CONJUGATE: bool, ALONE: bool
) -> None:
    for row in teams(n):
        for j, a in A.entries(row):
            if j < kept:
                at = T.stop[j] - take_next(counts, j, -1, ALONE)
                T.cols[at] = row
                if T.vals is not None:
                    T.vals[at] = conj(a) if CONJUGATE else a


def transpose(
    A: Csr, kept: int | None = None, conjugate: bool = False, nnz: int | None = None
) -> Csr:
    """The transpose of the first `kept` columns, packed and sorted; `nnz` is its size, if known."""
    kept, alone = A.n_cols if kept is None else kept, is_alone()
    counts = column_counts(A)
    indptr, nnz = scan(counts[:kept], total=nnz)
    T = Csr.packed(indptr, empty(nnz, np.int32), values(nnz, A.dtype), A.n_rows)
    conjugate = conjugate and A.dtype.kind == "c"
    _scatter(A.n_rows, A, T, counts, kept, conjugate, alone, length=A.length, groups=alone)
    return T if alone else sort_rows(T)
