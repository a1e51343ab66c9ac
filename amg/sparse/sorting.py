"""Rows in the order of their columns."""

import numpy as np

from amg.sparse.csr import Csr, values
from amg.warp import Array, atomic_add, counters, current, empty, kernel, lanes, leader, read, teams

_LONG = 512  # beyond this, counting costs more than a library's sort


@kernel
def _sort_rows(n: int, A: Csr, out: Csr, long_rows: Array, count: Array) -> None:
    for row in teams(n):
        start, stop = A.start[row], A.stop[row]
        if stop - start <= _LONG:
            for k in lanes(start, stop):
                j, place = A.cols[k], start
                for other in range(start, stop):
                    place += 1 if A.cols[other] < j + (1 if other < k else 0) else 0
                out.cols[place] = j
                if A.vals is not None:
                    out.vals[place] = A.vals[k]
        elif leader():
            long_rows[atomic_add(count, 0, 1)] = row


def sort_rows(A: Csr) -> Csr:
    """A copy with each row sorted where it lies. Equal columns keep their order."""
    out = A._replace(cols=empty(A.cols.size, np.int32), vals=values(A.cols.size, A.dtype))
    long_rows, count = empty(A.cols.size // _LONG + 1, np.int32), counters(1)
    _sort_rows(A.n_rows, A, out, long_rows, count, length=4 * A.length)
    if found := int(read(count)[0]):
        _sort_long_rows(A, out, long_rows[:found])
    return out


def _sort_long_rows(A: Csr, out: Csr, rows: Array) -> None:
    xp = current().xp
    starts, lengths = A.start[rows], A.stop[rows] - A.start[rows]
    ends = xp.cumsum(lengths)
    places = xp.arange(int(ends[-1]))
    which = xp.searchsorted(ends, places, side="right")
    places += (starts - ends + lengths)[which]
    order = places[xp.argsort(which * 2**32 + A.cols[places], kind="stable")]
    out.cols[places] = A.cols[order]
    if A.vals is not None:
        out.vals[places] = A.vals[order]


def last_up_to(ordered: Array, start: int, stop: int, value: int) -> int:
    """The last place in a sorted range whose entry is at most `value`, by bisection."""
    span = stop - start
    while span > 1:
        half = span >> 1
        start += half if ordered[start + half] <= value else 0
        span -= half
    return start
