"""The form in which rows travel between ranks: packed, on the host, with global columns."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from amg.sparse.csr import Csr, check_count, values
from amg.sparse.matrix import NO_GHOSTS, Matrix
from amg.sparse.partition import Numbering, Partition
from amg.sparse.sorting import last_up_to
from amg.warp import Array, empty, kernel, lanes, pick, put, teams, to_host


def distinct(numbers: np.ndarray) -> np.ndarray:
    """`np.unique` by sorting, which is several times faster on column numbers than its hashing."""
    ordered, is_new = np.sort(numbers), np.ones(numbers.size, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:])
    return ordered[is_new]


def bounds_of(lengths: np.ndarray) -> np.ndarray:
    indptr = np.zeros(lengths.size + 1, np.int64)
    lengths.cumsum(out=indptr[1:])
    return indptr


@kernel
def _measure(n: int, rows: Array, A: Csr, lengths: Array) -> None:
    for item in teams(n):
        row = pick(rows, item)
        lengths[item] = A.stop[row] - A.start[row]


@kernel
def _pack(
    n: int, rows: Array, A: Csr, columns: Numbering, indptr: Array, cols: Array, vals: Array
) -> None:
    for item in teams(n):
        row = pick(rows, item)
        shift = indptr[item] - A.start[row]
        for k in lanes(A.start[row], A.stop[row]):
            cols[k + shift] = columns.of(A.cols[k])
            if vals is not None:
                vals[k + shift] = A.vals[k]


@kernel
def _localise(n: int, cols: Array, first: Any, owned: int, ghosts: Any, out: Array) -> None:
    numbers, count = ghosts
    for k in teams(n):
        j = cols[k]
        if j >= first and j < first + owned:
            out[k] = j - first
        else:
            out[k] = owned + last_up_to(numbers, 0, count, j)


class GlobalRows(NamedTuple):
    indptr: np.ndarray
    cols: np.ndarray
    vals: Any

    @classmethod
    def of(cls, A: Matrix, rows: Array = None) -> GlobalRows:
        """A copy of the listed rows, or of all."""
        return cls._make(map(to_host, cls.on_device(A, rows)))

    @classmethod
    def on_device(cls, A: Matrix, rows: Array = None) -> GlobalRows:
        """As `of`, but the entries are still on the device, where only `localised` reads them."""
        local, n = A.local, A.local.n_rows if rows is None else rows.size
        _measure(n, rows, local.graph, lengths := empty(n, np.int64))
        size = (indptr := bounds_of(to_host(lengths))).item(-1)
        cols, vals = empty(size, np.int64), values(size, local.dtype)
        _pack(n, rows, local, A.numbering, put(indptr), cols, vals, length=local.length)
        return cls(indptr, cols, vals)

    @classmethod
    def join(cls, parts: list[GlobalRows], dtype: Any) -> GlobalRows:
        if len(parts) == 1:
            return parts[0]
        lengths = np.concatenate([NO_GHOSTS, *(p.indptr[1:] - p.indptr[:-1] for p in parts)])
        cols = np.concatenate([NO_GHOSTS, *(part.cols for part in parts)])
        if dtype is None:
            return cls(bounds_of(lengths), cols, None)
        vals = np.concatenate([np.empty(0, dtype), *(part.vals for part in parts)])
        return cls(bounds_of(lengths), cols, vals)

    def _entries(self, indptr: np.ndarray, which: Any) -> GlobalRows:
        return GlobalRows(indptr, self.cols[which], None if self.vals is None else self.vals[which])

    def split(self, parts: dict[int, slice]) -> dict[int, GlobalRows]:
        cuts = {rank: self.indptr[part.start : part.stop + 1] for rank, part in parts.items()}
        return {rank: self._entries(c - c[0], slice(c[0], c[-1])) for rank, c in cuts.items()}

    def within(self, first: int, last: int) -> tuple[np.ndarray, GlobalRows]:
        """The rows that have columns from `first` up to `last`, and those entries of them."""
        inside = ((self.cols >= first) & (self.cols < last)).nonzero()[0]
        bounds = inside.searchsorted(self.indptr)
        lengths = bounds[1:] - bounds[:-1]
        rows = lengths.nonzero()[0]
        return rows, self._entries(bounds_of(lengths[rows]), inside)

    def ghosts(self, columns: Partition, known: np.ndarray = NO_GHOSTS) -> np.ndarray:
        """The columns that other ranks own and the `known` ones, sorted."""
        foreign = self.cols[(self.cols < columns.first) | (self.cols >= columns.last)]
        return distinct(np.concatenate([known, foreign]))

    def localised(self, columns: Partition, ghosts: np.ndarray) -> Csr:
        """On the device, with [owned | ghost] columns."""
        n, owned = check_count(self.cols.size, "entries"), columns.owned
        cols, first = empty(n, np.int32), np.int64(columns.first)
        _localise(n, put(self.cols), first, owned, (put(ghosts), ghosts.size), cols)
        vals = None if self.vals is None else put(self.vals)
        return Csr.packed(put(self.indptr, np.int32), cols, vals, owned + ghosts.size)
