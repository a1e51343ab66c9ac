"""The local sparse matrix that kernels see."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from amg.warp import Array, Scalar, current, empty, lanes, lockstep, prefetch

INDEX_LIMIT = 2**31 - 2**21
"""The most rows, columns or entries of a local matrix: int32, less room for a loop's stride."""


class Csr(NamedTuple):
    """Row i holds the entries `start[i]` to `stop[i]` of `cols` and `vals`.

    Rows may lie in any order with gaps between them, so that a kernel can write each row where it
    finds room. No column occurs twice in a row. A graph has no `vals`.
    """

    start: Array
    stop: Array
    cols: Array
    vals: Array
    n_cols: int
    nnz: int

    @classmethod
    def packed(cls, indptr: Array, cols: Array, vals: Array, n_cols: int) -> Csr:
        return cls(indptr[:-1], indptr[1:], cols, vals, int(n_cols), cols.size)

    @property
    def n_rows(self) -> int:
        return self.start.size

    @property
    def dtype(self) -> Any:
        return None if self.vals is None else self.vals.dtype

    @property
    def length(self) -> float:
        """The mean entries a row, and above zero, as a launch wants it."""
        return (self.nnz or 1) / (self.start.size or 1)

    @property
    def graph(self) -> Csr:
        return Csr(self.start, self.stop, self.cols, None, self.n_cols, self.nnz)

    def row_range(self, first: int, last: int) -> Csr:
        """A view of consecutive rows, with its share of `nnz` as an estimate."""
        nnz = self.nnz * (last - first) // max(self.n_rows, 1)
        return self._replace(start=self.start[first:last], stop=self.stop[first:last], nnz=nnz)

    def shrunk(self, size: int) -> Csr:
        """The matrix without the room past `size` entries. This one is used up."""
        shrunk = current().shrunk
        vals = None if self.vals is None else shrunk(self.vals, size)
        return Csr(self.start, self.stop, shrunk(self.cols, size), vals, self.n_cols, self.nnz)

    def is_empty(self, row: int) -> bool:
        return self.start[row] == self.stop[row]

    def value(self, k: int) -> Scalar:
        return 1 if self.vals is None else self.vals[k]

    def entries(self, row: int) -> Iterator[tuple[int, Scalar]]:
        """In a kernel: this lane's share of the row's columns and values."""
        for k in lanes(self.start[row], self.stop[row]):
            yield self.cols[k], self.value(k)

    def announce(self, row: int) -> None:
        """Have a CPU fetch a row that is read soon."""
        start = self.start[row]
        prefetch(self.cols, start)
        if self.vals is not None:
            prefetch(self.vals, start)
            prefetch(self.vals, self.stop[row] - 1)

    def sequence(self, row: int) -> Iterator[tuple[int, Scalar]]:
        """All the row's entries, in every lane."""
        for k in range(self.start[row], self.stop[row]):
            yield self.cols[k], self.value(k)

    def steps(self, row: int) -> Iterator[tuple[int, Scalar, bool]]:
        """Like `entries`, with the team in lockstep; the flag is False in a spare lane."""
        for k, live in lockstep(self.start[row], self.stop[row]):
            yield self.cols[k], self.value(k), live


def values(size: int, dtype: Any) -> Array:
    """Room for values, or None for a graph."""
    return None if dtype is None else empty(size, dtype)


def check_count(count: int, what: str) -> int:
    if count > INDEX_LIMIT:
        raise ValueError(
            f"{count:,} {what} on one rank are past the limit of {INDEX_LIMIT:,}; use more ranks"
        )
    return int(count)


def double(dtype: Any) -> np.dtype:
    return np.dtype(np.complex128 if np.dtype(dtype).kind == "c" else np.float64)


def single(dtype: Any) -> np.dtype:
    return np.dtype(np.complex64 if np.dtype(dtype).kind == "c" else np.float32)
