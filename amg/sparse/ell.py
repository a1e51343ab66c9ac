"""Rows padded to one length, which single lanes read without waste."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from numpy import int32

from amg.warp import (
    Array,
    Const,
    Scalar,
    aligned,
    cast,
    current,
    empty,
    lanes,
    lockstep,
    offset,
    warp_size,
    zeros,
)

PATTERNS = 256
SHORT = 12


class Plane(NamedTuple):
    """LENGTH numbers for each row, interleaved over a warp's rows; with `ids`, for each pattern.

    Short patterns lie one after another, so that one load brings several numbers. On a GPU long
    ones are interleaved too, so that the few patterns of a warp's rows share a cache line.
    """

    data: Array
    ids: Array
    LENGTH: Const

    @classmethod
    def allocate(cls, n_rows: int, ids: Array, length: Const, dtype: Any) -> "Plane":
        if ids is None:
            return cls(empty((n_rows + current().warp) * length, dtype), None, length)
        return cls(zeros(PATTERNS * (length + 3), dtype), ids, length)

    @property
    def dtype(self) -> Any:
        return self.data.dtype

    @property
    def is_relative(self) -> bool:
        """Patterns, and columns of 16 bits, hold column - row."""
        return self.ids is not None or self.dtype.itemsize == 2

    def _stride(self) -> int:
        if self.ids is None:
            return warp_size()
        return PATTERNS if warp_size() > 1 and self.LENGTH > SHORT else 1

    def first(self, row: int) -> Any:
        if self.ids is None:
            return (row & -warp_size()) * self.LENGTH + (row & (warp_size() - 1))
        return int32(self.ids[row]) * ((self.LENGTH + 3) & -4 if self._stride() == 1 else 1)

    def place(self, first: int, k: int) -> int:
        return first + k * self._stride()

    def at(self, first: int, k: int) -> Scalar:
        if warp_size() > 1 and self._stride() == 1:
            return aligned(offset(self.data, first))[k]
        return self.data[self.place(first, k)]

    def column(self, row: int, first: int, k: int) -> Any:
        return row + int32(self.at(first, k)) if self.is_relative else self.at(first, k)


class Ell(NamedTuple):
    """A matrix that kernels read like a `Csr`. The padding is zeros in valid columns."""

    cols: Plane
    vals: Plane
    n_rows: int
    nnz: int

    @property
    def length(self) -> float:
        """As a launch wants it: lanes are not to share a row."""
        return 1.0

    @property
    def dtype(self) -> Any:
        return self.vals.dtype

    def entry(self, row: int, k: int) -> tuple[int, Scalar]:
        j = self.cols.column(row, self.cols.first(row), k)
        return j, self.vals.at(self.vals.first(row), k)

    def sequence(self, row: int) -> Iterator[tuple[int, Scalar]]:
        for k in range(self.cols.LENGTH):
            yield self.entry(row, k)

    def entries(self, row: int) -> Iterator[tuple[int, Scalar]]:
        cols, vals = self.cols.first(row), self.vals.first(row)
        for k in lanes(0, self.cols.LENGTH):
            yield self.cols.column(row, cols, k), self.vals.at(vals, k)

    def steps(self, row: int) -> Iterator[tuple[int, Scalar, bool]]:
        cols, vals = self.cols.first(row), self.vals.first(row)
        for k, live in lockstep(0, self.cols.LENGTH):
            a = self.vals.at(vals, k)
            yield self.cols.column(row, cols, k), a, live and a != 0


class Masked(NamedTuple):
    """A graph that is part of an `Ell`: bit k of a row's mask is set if its k-th entry is in."""

    cols: Plane
    masks: Array
    vals: None
    n_cols: int
    nnz: int

    @property
    def length(self) -> float:
        return 1.0

    @property
    def graph(self) -> "Masked":
        return self

    @property
    def n_rows(self) -> int:
        return self.masks.size

    def is_empty(self, row: int) -> bool:
        return self.masks[row] == 0

    def entries(self, row: int) -> Iterator[tuple[int, Scalar]]:
        first, mask = self.cols.first(row), self.masks[row]
        for k in lanes(0, self.cols.LENGTH):
            if (mask >> cast(self.masks, k)) & 1 != 0:
                yield self.cols.column(row, first, k), 1

    def steps(self, row: int) -> Iterator[tuple[int, Scalar, bool]]:
        first, mask = self.cols.first(row), self.masks[row]
        for k, live in lockstep(0, self.cols.LENGTH):
            is_in = (mask >> cast(self.masks, k)) & 1 != 0
            yield self.cols.column(row, first, k), 1, live and is_in


def mean_length(A: Any) -> float:
    """The mean entries in a row of any of the local forms."""
    return max(A.nnz, 1) / max(A.n_rows, 1)
