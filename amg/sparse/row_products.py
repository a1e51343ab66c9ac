"""Rows of a matrix times vectors, as kernels sum them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from amg.sparse.csr import Csr
from amg.warp import (
    VECTOR,
    Array,
    Const,
    Scalar,
    add_products,
    aligned,
    cast,
    lane,
    offset,
    registers,
    scratch,
    unroll,
    warp_size,
    width,
)

_LOADS = 6


class Kronecker(NamedTuple):
    """M times the identity of order COPIES. Each copy of a row takes a piece of the interleaved
    vectors, so that neighbouring lanes of a GPU read neighbouring bytes."""

    M: Any
    COPIES: Const

    @property
    def dtype(self) -> Any:
        return self.M.dtype

    def entries(self, row: int) -> Iterator[tuple[int, Scalar]]:
        for j, a in self.M.entries(row >> (self.COPIES.bit_length() - 1)):
            yield j * self.COPIES + (row & (self.COPIES - 1)), a


def _in_flight(M: Csr, row: int, x: Array, sums: list[Scalar]) -> None:
    """A lane loads its few entries together, and so waits for memory twice and not twice each."""
    stop = M.stop[row]
    for base in range(M.start[row] + lane(), stop, _LOADS * width()):
        cols, vals = registers(_LOADS, 0), registers(_LOADS, cast(M.vals, 0))
        for u in unroll(_LOADS):
            if base + u * width() < stop:
                cols[u], vals[u] = M.cols[base + u * width()], M.vals[base + u * width()]
        factors = registers(_LOADS, cast(x, 0))
        for u in unroll(_LOADS):
            if base + u * width() < stop:
                factors[u] = x[cols[u]]
        for u in unroll(_LOADS):
            sums[0] += vals[u] * factors[u]


def row_of(x: Array, row: int, K: int, WIDE: bool) -> Array:
    """A row of K interleaved vectors; a GPU moves a `WIDE` one 16 bytes at a time."""
    return aligned(offset(x, row * K)) if WIDE else offset(x, row * K)


def row_products(
    M: Any, row: int, x: Array, sums: list[Scalar], K: int, WIDE: bool = False
) -> None:
    """Add this lane's share of a row times K interleaved vectors to `sums`."""
    if warp_size() == 1 and K == VECTOR and x.dtype.kind == "f":
        together = scratch(x.dtype if x.dtype.itemsize > M.dtype.itemsize else M.dtype, VECTOR)
        for r in unroll(K):
            together[r] = 0
        for j, a in M.entries(row):
            add_products(together, a, offset(x, j * K))
        for r in unroll(K):
            sums[r] += together[r]
    elif warp_size() > 1 and K == 1 and isinstance(M, Csr):
        _in_flight(M, row, x, sums)
    else:
        for j, a in M.entries(row):
            entries = row_of(x, j, K, WIDE)
            for r in unroll(K):
                sums[r] += a * entries[r]
