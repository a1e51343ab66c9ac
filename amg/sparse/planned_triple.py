"""R A P on a CPU, for constant R and P and a constant pattern of A, one row of R A at a time.

P's rows are too short for loops of their own, so the terms of a row of (R A) P are one flat list.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import int64

from amg.sparse.csr import Csr
from amg.sparse.planned import Places, find_places, pattern_of, place_type, position
from amg.sparse.scan import scan
from amg.sparse.survey import RowNorms
from amg.warp import (
    Array,
    Scalar,
    cast,
    current,
    empty,
    kernel,
    offset,
    prefetch,
    teams,
    worker,
    zeros,
)

_AHEAD = 12  # rows of A that are asked for before they are needed


class _Terms(NamedTuple):
    """From `first[i]` on, each term of row i: its factor's place in the row of R A, that in P's
    values, and its own in the row of C, or `outside`."""

    first: Array
    left: Array
    right: Array
    places: Array
    outside: int


@kernel
def _find_images(n: int, C: Csr, images: Array) -> None:
    """For an entry below the diagonal, its mirror image, if C has it; otherwise -1."""
    for row in teams(n):
        for k in range(C.start[row], C.stop[row]):
            j, images[k] = C.cols[k], -1
            if j < row:
                place = position(C, j, row, -1)
                images[k] = C.start[j] + place if place >= 0 else -1


@kernel
def _list_terms(
    n: int, RA: Csr, P: Csr, C: Csr, plan: Places, images: Array, counts: Array, terms: Any
) -> None:
    """Count, or list, the terms of the entries that have no image."""
    for row in teams(n):
        term, count = plan.first[row], 0
        for k in range(RA.start[row], RA.stop[row]):
            for other in range(P.start[RA.cols[k]], P.stop[RA.cols[k]]):
                place = int64(plan.places[term])
                if images is None or place == plan.outside or images[C.start[row] + place] < 0:
                    if terms is not None:
                        at = terms.first[row] + count
                        terms.left[at], terms.right[at] = k - RA.start[row], other
                        terms.places[at] = place
                    count += 1
                term += 1
        counts[row] = count


def _add_row(sums: Array, places: Array, factor: Scalar, vals: Array, count: int) -> None:
    for at in range(count):
        sums[places[at]] += factor * vals[at]


@kernel
def _multiply(
    n: int,
    R: Csr,
    A: Csr,
    theirs: Any,
    inner: Places,
    lengths: Array,
    P: Array,
    terms: _Terms,
    C: Csr,
    room: Array,
    stride: int,
) -> None:
    """A has a row for each entry of R. `theirs` are its values from a given entry on."""
    me: Any = int64(worker())
    partial = offset(room, me * stride)
    sums = offset(partial, inner.outside)
    for row in teams(n):
        places = offset(inner.places, inner.first[row])
        for k in range(R.start[row], R.stop[row]):
            prefetch(A.vals, A.start[k + _AHEAD])
            prefetch(A.vals, A.stop[k + _AHEAD] - 1)
            start, count = A.start[k], A.stop[k] - A.start[k]
            if theirs is not None and start >= theirs[0]:
                _add_row(partial, places, R.vals[k], offset(theirs[1], start - theirs[0]), count)
            else:
                _add_row(partial, places, R.vals[k], offset(A.vals, start), count)
            places = offset(places, count)
        for term in range(terms.first[row], terms.first[row + 1]):
            sums[terms.places[term]] += partial[terms.left[term]] * P[terms.right[term]]
        for at in range(lengths[row]):
            partial[at] = 0
        if sums[terms.outside] != 0:
            sums[position(C, row, row, terms.outside)] += sums[terms.outside]
            sums[terms.outside] = 0
        vals = offset(C.vals, C.start[row])
        for at in range(C.stop[row] - C.start[row]):
            vals[at], sums[at] = sums[at], 0


@kernel
def _finish(n: int, C: Csr, images: Array, norms: RowNorms) -> None:
    """Fill in the mirror images, and take the norms."""
    for row in teams(n):
        diagonal, total = cast(C.vals, 0), 0.0
        for k in range(C.start[row], C.stop[row]):
            value = C.vals[k]
            if images is not None and images[k] >= 0:
                value = C.vals[images[k]]
                C.vals[k] = value
            diagonal += value if C.cols[k] == row else cast(C.vals, 0)
            total += abs(value)
        norms.assign(row, diagonal, total)


class PlannedTriple:
    """C and `columns` are as in `PlannedProduct`; by default, C has every term. Of a `symmetric`
    product, only half is summed."""

    def __init__(
        self, R: Csr, A: Csr, P: Csr, symmetric: bool, C: Csr | None = None, *columns: Any
    ) -> None:
        RA, n = pattern_of(R, A), R.n_rows
        self.pattern = C = C or pattern_of(RA, P)
        self.inner, outer = find_places(R.graph, A, RA), find_places(RA, P, C, *columns)
        self.images = empty(C.cols.size, np.int32) if symmetric else None
        if symmetric:
            _find_images(n, C, self.images, length=C.length)
        args = RA, P.graph, C, outer, self.images, (counts := empty(n, np.int64))
        _list_terms(n, *args, None, length=RA.length)
        first, total = scan(counts, np.int64)
        left, places = (
            empty(total, place_type(self.inner.outside)),
            empty(total, outer.places.dtype),
        )
        self.terms = _Terms(first, left, empty(total, np.int32), places, outer.outside)
        _list_terms(n, *args, self.terms, length=RA.length)
        rows = np.append(R.cols, np.zeros(_AHEAD, np.int32))
        start, stop = (np.append(x, np.int32(0)).take(rows, mode="clip") for x in (A.start, A.stop))
        self.A = Csr(start, stop, None, None, A.n_cols, 0)
        self.R, self.P, self.lengths = R, P.vals, RA.stop - RA.start

    def __call__(self, vals: Array, theirs: Array = None) -> tuple[Csr, RowNorms]:
        """With its norms, for A's values: `vals`, followed by `theirs`."""
        C = self.pattern._replace(vals=empty(self.pattern.cols.size, vals.dtype))
        n, norms = C.n_rows, RowNorms.allocate(C.n_rows, vals.dtype)
        stride = self.inner.outside + self.terms.outside + 32  # no cache line has two writers
        room = zeros(current().threads * stride, vals.dtype)
        left = self.R, self.A._replace(vals=vals), None if theirs is None else (vals.size, theirs)
        args = *left, self.inner, self.lengths, self.P, self.terms, C, room, stride
        _multiply(n, *args, length=(self.inner.places.size + self.terms.left.size) / max(n, 1))
        _finish(n, C, self.images, norms, length=C.length)
        return C, norms
