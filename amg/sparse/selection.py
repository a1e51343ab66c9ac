"""A matrix whose entries are picked from another's: count, scan, fill."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from amg.sparse.csr import Csr, values
from amg.sparse.scan import scan
from amg.warp import (
    Array,
    Scalar,
    atomic_add,
    claim,
    copied,
    counters,
    empty,
    kernel,
    leader,
    pick,
    prefix_count,
    read,
    tally,
    team_sum,
    teams,
    warp_size,
    warp_teams,
    width,
)

Picks = Iterator[tuple[Scalar, int, Scalar]]


WRITING = 1.8
"""Scattered stores want wider teams than loads do, as if rows were this much longer."""


class Rule(Protocol):
    def picks(self, row: int) -> Picks:
        """In lockstep, each lane's candidate: whether it is kept, its column and its value."""


@kernel
def _count(n: int, rule: Rule, counts: Array) -> None:
    for row in teams(n):
        count = 0
        for keep, _, _ in rule.picks(row):
            count += 1 if keep else 0
        count = team_sum(count)
        if leader():
            counts[row] = count


@kernel
def _fill(n: int, rule: Rule, out: Csr) -> None:
    for row in teams(n):
        at = out.start[row]
        for keep, j, value in rule.picks(row):
            before, count = prefix_count(keep)
            if keep:
                out.cols[at + before] = j
                if out.vals is not None:
                    out.vals[at + before] = value
            at += count


def select(rule: Rule, n_rows: int, n_cols: int, dtype: Any, length: float) -> Csr:
    """The rows that `rule` picks, packed in order; it looks at `length` entries a row."""
    counts = empty(n_rows, np.int32)
    _count(n_rows, rule, counts, length=length)
    indptr, nnz = scan(counts)
    out = Csr.packed(indptr, empty(nnz, np.int32), values(nnz, dtype), n_cols)
    _fill(n_rows, rule, out, length=WRITING * length)
    return out


def _room(rule: Rule, source: Csr, row: int, live: bool) -> int:
    room = 0
    if live:
        room = source.stop[row] - source.start[row]
        if warp_size() > 1 and width() == 1:
            count = 0
            for keep, _, _ in rule.picks(row):
                count += 1 if keep else 0
            room = min(room, count)
    return room


@kernel
def _sift(n: int, rule: Rule, source: Csr, out: Csr, status: Array) -> None:
    """A CPU thread packs its rows, and so does a warp of single lanes, whose stores would
    otherwise scatter. A wider team leaves its row where the source has it."""
    at, stored = 0, 0
    if warp_size() == 1:
        for row in teams(n):
            at += _room(rule, source, row, True)
        at = atomic_add(status, 0, at)
    for row, live in warp_teams(n):
        room = _room(rule, source, row, live)
        if warp_size() > 1 and width() == 1:
            at = np.int32(claim(status, room))  # type: ignore[assignment]
        if live:
            if width() > 1:
                at = source.start[row]
            start, end = at, at + room
            for keep, j, value in rule.picks(row):
                before, count = prefix_count(keep)
                if (keep or warp_size() == 1) and at + before < end:
                    out.cols[at + before] = j
                    if out.vals is not None:
                        out.vals[at + before] = value
                at += count
            at = min(at, end)
            if leader():
                out.start[row], out.stop[row] = start, at
                stored += at - start
    tally(status, 1, stored)


def sift(
    rule: Rule, source: Csr, n_cols: int, dtype: Any, length: float, nnz: float | None = None
) -> Csr:
    """Like `select` in one pass, for a result whose rows fit in those of `source`.

    It takes as much memory as the source. A guess at `nnz` saves the wait for the count.
    """
    n, size, status = source.n_rows, source.cols.size, counters(2)
    bounds = empty(n, np.int32), empty(n, np.int32)
    out = Csr(*bounds, empty(size, np.int32), values(size, dtype), n_cols, 0)
    _sift(n, rule, source.graph, out, status, length=WRITING * length)
    return out._replace(nnz=int(read(status)[1] if nnz is None else nnz))


class _Window(NamedTuple):
    A: Csr
    rows: Array
    first: int
    last: int

    def picks(self, row: int) -> Picks:
        for j, a, live in self.A.steps(pick(self.rows, row)):
            yield live and j >= self.first and j < self.last, j - self.first, a


def submatrix(A: Csr, rows: Array = None, first: int = 0, last: int | None = None) -> Csr:
    """A packed copy of the listed rows and of the columns from `first` up to `last`."""
    last = A.n_cols if last is None else last
    n_rows = A.n_rows if rows is None else rows.size
    return select(_Window(A, rows, first, last), n_rows, last - first, A.dtype, A.length)


@kernel
def _trim(n: int, rows: Array, A: Csr, out: Csr, cut: Array) -> None:
    total = 0
    for item in teams(n):
        row = rows[item]
        start, stop = A.start[row], A.stop[row]
        while start < stop and A.cols[start] >= out.n_cols:
            start += 1
        while start < stop and A.cols[stop - 1] >= out.n_cols:
            stop -= 1
        out.start[row], out.stop[row] = start, stop
        total += A.stop[row] - A.start[row] - (stop - start)
    tally(cut, 0, total)


def first_columns(A: Csr, last: int, rows: Array, beyond: int) -> Csr:
    """A's columns up to `last`. It has `beyond` other entries, all in the listed `rows`.

    Where those lie at the ends of their rows, as ghosts in global order do, no entry is copied.
    """
    nnz = max(0, A.nnz - beyond)
    out = A._replace(start=copied(A.start), stop=copied(A.stop), n_cols=last, nnz=nnz)
    _trim(rows.size, rows, A.graph, out.graph, cut := counters(1), width=1)
    return out if read(cut)[0] == beyond else submatrix(A, last=last)
