"""Compact forms of a local matrix for the solve phase, where time is bytes moved."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from amg.sparse import csr
from amg.sparse.csr import Csr
from amg.sparse.patterns import SLOTS, Patterns, find_patterns
from amg.warp import (
    Array,
    Const,
    Scalar,
    cast,
    counters,
    current,
    empty,
    kernel,
    lanes,
    read,
    tally_max,
    teams,
    warp_size,
)

FEWEST_ROWS = 2**15
"""Below this a matrix is in the cache anyway, and its rows want more than one lane each."""
_LONGEST = 96


class Scaling(NamedTuple):
    """Factors for the rows and for the columns; None stands for ones."""

    left: Array = None
    right: Array = None

    def of(self, row: int, j: int, a: Scalar) -> Scalar:
        if self.right is not None:
            a = a * self.right[j]
        return a if self.left is None else a * self.left[row]


class Plane(NamedTuple):
    """LENGTH numbers for each row, interleaved over a warp's rows; with `ids`, for each pattern."""

    data: Array
    ids: Array
    LENGTH: Const

    def first(self, row: int) -> int:
        if self.ids is not None:
            return np.int32(self.ids[row]) * self.LENGTH  # type: ignore[return-value]
        return (row & -warp_size()) * self.LENGTH + (row & (warp_size() - 1))

    def stride(self) -> int:
        return warp_size() if self.ids is None else 1


class Ell(NamedTuple):
    """Rows padded with zeros to one length, for one lane each. Patterns hold column - row."""

    cols: Plane
    vals: Plane

    def entries(self, row: int) -> Iterator[tuple[int, Scalar]]:
        cols, vals = self.cols.first(row), self.vals.first(row)
        origin = 0 if self.cols.ids is None else row
        for k in range(self.cols.LENGTH):
            j = origin + self.cols.data[cols + k * self.cols.stride()]
            yield j, self.vals.data[vals + k * self.vals.stride()]


@kernel
def _fill_plane(n: int, models: Array, A: Csr, scaling: Any, plane: Plane) -> None:
    """Values where there is a scaling, else columns."""
    for item in teams(n):
        row = item if models is None else models[item] - 1
        if row >= 0:
            start, stop, first = A.start[row], A.stop[row], plane.first(row)
            for k in range(plane.LENGTH):
                entry = cast(plane.data, 0)
                if start + k < stop:
                    j = A.cols[start + k]
                    if scaling is not None:
                        entry = cast(plane.data, scaling.of(row, j, A.vals[start + k]))
                    else:
                        entry = j if models is None else j - row
                plane.data[first + k * plane.stride()] = entry


@kernel
def _scale_values(n: int, A: Csr, scaling: Scaling, vals: Array) -> None:
    for row in teams(n):
        for k in lanes(A.start[row], A.stop[row]):
            vals[k] = cast(vals, scaling.of(row, A.cols[k], A.vals[k]))


def scaled(A: Csr, scaling: Scaling, dtype: Any) -> Csr:
    """A with other values, which shares all that it can with A."""
    if scaling.left is None and scaling.right is None and dtype == A.dtype:
        return A
    vals = empty(A.cols.size, dtype)
    _scale_values(A.n_rows, A, scaling, vals, length=A.length)
    return A._replace(vals=vals)


@kernel
def _longest_row(n: int, start: Array, stop: Array, result: Array) -> None:
    longest = 0
    for row in teams(n):
        longest = max(longest, stop[row] - start[row])
    tally_max(result, 0, longest)


class Layout:
    """The cheapest form for A's entries. Given the rows' `scale`, it looks for patterns."""

    def __init__(self, A: Csr, scale: Array = None, ragged: bool = False) -> None:
        self.A = A
        self.patterns: Patterns | None = None
        self._cols: Plane | None = None
        if ragged or A.n_rows < FEWEST_ROWS or not A.nnz or A.length > _LONGEST:
            return
        longest = counters(1)
        _longest_row(A.n_rows, A.start, A.stop, longest)
        self._length = Const(read(longest)[0])
        if self._length > min(_LONGEST, 1.25 * A.length + 1):
            return
        if (A.n_rows + 32) * self._length > csr.INDEX_LIMIT:
            return
        if scale is not None:
            self.patterns = find_patterns(A, scale)
        self._cols = self._plane(self.patterns, None, np.int32)

    def _plane(self, patterns: Patterns | None, scaling: Scaling | None, dtype: Any) -> Plane:
        n, ids, models = (SLOTS, *patterns[:2]) if patterns else (self.A.n_rows, None, None)
        plane = Plane(empty((n + current().warp) * self._length, dtype), ids, self._length)
        _fill_plane(n, models, self.A, scaling, plane, length=self._length, width=1)
        return plane

    def store(self, scaling: Scaling, dtype: Any) -> Csr | Ell:
        if self._cols is None:
            return scaled(self.A, scaling, dtype)
        shared = self.patterns if self.patterns and self.patterns.with_values else None
        return Ell(self._cols, self._plane(shared, scaling, dtype))
