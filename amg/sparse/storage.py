"""Compact forms of a local matrix for the solve phase, where time is bytes moved."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from amg.sparse import csr
from amg.sparse.csr import Csr
from amg.sparse.ell import PATTERNS, SHORT, Ell, Plane
from amg.sparse.matrix import Matrix
from amg.sparse.patterns import Patterns, find_patterns, still_repeat
from amg.sparse.runs import Runs, reach_of
from amg.sparse.strands import Strands, stride_of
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
)

FEWEST_ROWS = 2**15
"""Below this a matrix is in the cache anyway, and its rows want more than one lane each."""
_LONGEST = 96
_ALWAYS_PADDED = 4  # on a CPU, where a row of unforeseen length costs more than so many entries


class Scaling(NamedTuple):
    """Factors for the rows and for the columns; None stands for ones."""

    left: Array = None
    right: Array = None

    def of(self, row: int, j: int, a: Scalar) -> Scalar:
        if self.right is not None:
            a = a * self.right[j]
        return a if self.left is None else a * self.left[row]


@kernel
def _fill_plane(n: int, models: Array, A: Any, scaling: Any, plane: Plane) -> None:
    """Values where there is a scaling, else columns."""
    for item in teams(n):
        row = item if models is None else models[item] - 1
        if row >= 0:
            first = plane.first(row)
            for k in range(plane.LENGTH):
                j, a = A.entry(row, k)
                if scaling is not None:
                    plane.data[plane.place(first, k)] = scaling.of(row, j, a)
                else:
                    plane.data[plane.place(first, k)] = j - row if plane.is_relative else j


class _Padded(NamedTuple):
    """Rows that go on with zeros, on the diagonal where there is one."""

    A: Csr

    def entry(self, row: int, k: int) -> tuple[int, Scalar]:
        start, stop = self.A.start[row], self.A.stop[row]
        j, a = min(row, self.A.n_cols - 1), cast(self.A.vals, 0)
        if start + k < stop:
            j, a = self.A.cols[start + k], self.A.vals[start + k]
        return j, a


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


@kernel
def _bandwidth(n: int, A: Csr, result: Array) -> None:
    reach = 0
    for row in teams(n):
        for j, _ in A.entries(row):
            reach = max(reach, max(j - row, row - j))
    tally_max(result, 0, reach)


def longest_row(A: Csr) -> int:
    longest = counters(1)
    _longest_row(A.n_rows, A.start, A.stop, longest)
    return int(read(longest)[0])


class Layout:
    """The cheapest form for A's entries.

    A `patterned` one looks for rows that repeat; they must also agree in `scale`, if the rows'
    factors do not follow from their entries. A `ragged` matrix is not worth padding. The form
    is noted in `kept`, and taken from there for new values on the same array of columns.
    """

    def __init__(
        self,
        A: Csr,
        patterned: bool = False,
        scale: Array = None,
        ragged: bool = False,
        kept: dict[str, Any] | None = None,
    ) -> None:
        self.A = A
        self.patterns: Patterns | None = None
        self._cols: Plane | None = None
        self._source: Any = _Padded(A)
        cols, patterns, plane = (kept or {}).get("layout", (None, None, None))
        if cols is A.cols and (not patterns or still_repeat(A, scale, patterns)):
            self.patterns, self._cols, self._length = patterns, plane, plane and plane.LENGTH
            return
        self._choose(patterned, scale, ragged)
        if kept is not None:
            kept["layout"] = A.cols, self.patterns, self._cols

    def _choose(self, patterned: bool, scale: Array, ragged: bool) -> None:
        A = self.A
        warps = current().warp > 1
        fewest = FEWEST_ROWS if warps or not patterned else FEWEST_ROWS // 4
        if ragged or A.n_rows < fewest or not A.nnz or A.length > _LONGEST:
            return
        self._length = Const(longest_row(A))
        if self._length > min(_LONGEST, max(1.25 * A.length + 1, 0 if warps else _ALWAYS_PADDED)):
            return
        if (A.n_rows + 32) * self._length > csr.INDEX_LIMIT:
            return
        if patterned:
            self.patterns = find_patterns(A, scale, warps, warps and self._length > SHORT)
            if not warps and not self.patterns:
                return  # a CPU reads CSR as fast as a copy of it
        is_narrow = False
        if patterned and not self.patterns:
            _bandwidth(A.n_rows, A.graph, reach := counters(1), length=A.length)
            is_narrow = read(reach)[0] < 2**15
        self._cols = self._plane(self.patterns, None, np.int16 if is_narrow else np.int32)

    @property
    def repeats(self) -> bool:
        """Whether reading the matrix costs next to nothing."""
        return bool(self.patterns and self.patterns.with_values)

    @cached_property
    def spacing(self) -> int:
        """The reach of `Runs` on a CPU, or the stride of `Strands` on a GPU; 0 for neither."""
        if not (self.repeats and self._cols) or self.A.dtype.kind == "c":
            return 0
        return (stride_of if current().warp > 1 else reach_of)(self._cols)

    def faster_form(self, stored: Any) -> Runs | Strands | None:
        """A faster way to apply what `store` gave, if there is one."""
        if not self.spacing:
            return None
        return Strands(stored, self.spacing) if current().warp > 1 else Runs(stored, self.spacing)

    def _plane(self, patterns: Patterns | None, scaling: Scaling | None, dtype: Any) -> Plane:
        n, ids, models = (PATTERNS, *patterns[:2]) if patterns else (self.A.n_rows, None, None)
        plane = Plane.allocate(n, ids, self._length, dtype)
        _fill_plane(n, models, self._source, scaling, plane, length=self._length, width=1)
        return plane

    def store(self, scaling: Scaling, dtype: Any) -> Csr | Ell:
        if self._cols is None:
            return scaled(self.A, scaling, dtype)
        exact = scaling.left is None and scaling.right is None and dtype == self.A.dtype
        if exact and isinstance(self._source, Ell):
            return self._source
        vals = self._plane(self.patterns if self.repeats else None, scaling, dtype)
        stored = Ell(self._cols, vals, self.A.n_rows, self.A.nnz)
        if exact:
            self._source = stored
        return stored


def lay_out(A: Matrix, kept: dict[str, Any] | None = None) -> None:
    """On a GPU, give the finest matrix its solve-phase form now: setup reads that faster too."""
    if current().warp > 1 and A.comm.size == 1:
        A.layout = Layout(A.local, patterned=True, kept=kept)
        A.readable = A.layout.store(Scaling(), A.dtype)
