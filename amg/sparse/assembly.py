"""Rows that are sums of terms, each built, filtered and stored in one pass.

Nothing is counted ahead. A sample of the rows gives the size of the tables and of the result;
a row that then finds no room is listed and built again with more.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy import int64

from amg.sparse.csr import Csr, check_count
from amg.sparse.stacking import extended
from amg.sparse.table import FastTables, RoomyTables, Table
from amg.warp import (
    Array,
    atomic_add,
    claim,
    counters,
    current,
    empty,
    kernel,
    leader,
    lockstep,
    nothing,
    prefix_count,
    read,
    tally,
    warp_size,
    warp_teams,
    zeros,
)

_CURSOR, _STORED, _FAILED, _WANTED, _OVERFULL, _SIZES = range(6)
_SLAB = 1024  # entries that a CPU thread claims at a time
_SAMPLE = 1024
_CAPACITIES = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
_ROOMY_BYTES = 2**27


class Recipe(Protocol):
    def fill(self, row: int, table: Table) -> None:
        """Add the row's terms to the table."""


class Hook(Protocol):
    def finish(self, row: int, table: Table) -> int:
        """Change a finished row, zeroing what is to go; return a bound on the entries left."""


class _Rows(NamedTuple):
    """Every `stride`-th of the listed rows, or of all rows where `listed` is 0."""

    numbers: Array
    listed: int
    stride: int

    def row(self, item: int) -> int:
        return self.numbers[item * self.stride] if self.listed != 0 else item * self.stride


class _Output(NamedTuple):
    """New rows go between `used` and `room` of the matrix's arrays."""

    matrix: Csr
    used: int
    room: int
    status: Array
    failed: Array
    kept: int
    """Not 0 where a row that comes out empty keeps what it holds."""

    def store(self, row: int, table: Table, at: int) -> int:
        end = at
        for k, live in lockstep(0, table.size()):
            keep = live and table.vals[k] != 0
            before, count = prefix_count(keep)
            if keep:
                self.matrix.cols[end + before] = table.keys[k]
                if self.matrix.vals is not None:
                    self.matrix.vals[end + before] = table.vals[k]
            end += count
        if leader() and (end > at or self.kept == 0):
            self.matrix.start[row], self.matrix.stop[row] = at, end
        return end - at

    def refuse(self, row: int, table: Table, bound: int) -> None:
        self.failed[atomic_add(self.status, _FAILED, 1)] = row
        atomic_add(self.status, _WANTED, table.size() if table.full() else bound)
        atomic_add(self.status, _OVERFULL, 1 if table.full() else 0)
        atomic_add(self.status, _SIZES + min(table.size(), _CAPACITIES[-1]) // 4, 1)


@kernel
def _assemble(n: int, rows: _Rows, recipe: Recipe, hook: Hook, tables: Any, out: _Output) -> None:
    table = tables.open()
    at: Any = int64(0)
    slab_end, stored = at, 0
    for item, live in warp_teams(n):
        row, bound = 0, 0
        if live:
            row = rows.row(item)
            recipe.fill(row, table)
            if not table.full():
                bound = table.size() if hook is None else hook.finish(row, table)
        if warp_size() > 1:
            at = out.used + claim(out.status, bound)
        elif at + bound > slab_end:
            at = out.used + atomic_add(out.status, _CURSOR, max(bound, _SLAB))
            slab_end = at + max(bound, _SLAB)
        if live:
            if not table.full() and at + bound <= out.room:
                count = out.store(row, table, np.int32(at))  # type: ignore[arg-type]
                stored += count if leader() else 0
                at += count
            elif leader():
                out.refuse(row, table, bound)
            table.clear()
    tally(out.status, _STORED, stored)


class Work(NamedTuple):
    """What the caller expects of a row."""

    terms: float
    """Terms in all."""
    run: float
    """Terms that come at once, which is what lanes can share."""
    most: float = math.inf
    """A bound on the entries that the hook leaves."""
    columns: int = 0
    """Distinct columns that few rows exceed, if that is known; it saves the sample."""
    alone: bool = False
    """Whether a single lane does well on a row whose table is small."""


NARROW_TABLE = 24
SLOTS_A_LANE = 6
FEW_ROWS = 2**14


def table_width(capacity: int, work: Work, n: int) -> int:
    """Lanes for a row: enough for a run of terms, and enough that tables leave the GPU full."""
    if n < FEW_ROWS:
        return 32
    if work.alone and capacity <= NARROW_TABLE and n >= 8 * FEW_ROWS:
        return 1
    # Where runs are short, more lanes would only stand idle.
    slots_a_lane = 2 * SLOTS_A_LANE if work.run < 2.5 else SLOTS_A_LANE
    return min(32, 1 << math.ceil(math.log2(max(capacity / slots_a_lane, 0.8 * work.run, 4))))


@functools.cache
def _fast_tables(dtype: np.dtype, capacity: int, width: int) -> tuple[FastTables, dict[str, int]]:
    while (fast := FastTables.of(dtype, capacity, width)).bytes_each * 32 > 44_000 * width:
        width *= 2
    teams = 1 << max(0, (24_000 // fast.bytes_each).bit_length() - 1)
    return fast, {"width": width, "group": min(256, max(32, teams * width))}


class _Assembly:
    def __init__(
        self, recipe: Recipe, hook: Hook | None, n_cols: int, dtype: Any, work: Work, kept: bool
    ):
        self.recipe, self.hook, self.n_cols, self.work = recipe, hook, n_cols, work
        self.dtype, self.kept = np.dtype(dtype), int(kept)

    def _tables(self, n: int, capacity: int) -> tuple[Any, dict[str, int]]:
        """The tables, and the shape of the launch that they call for."""
        device = current()
        if device.warp == 1:
            return RoomyTables.allocate(device.threads, self.dtype, capacity, self.n_cols), {}
        if capacity > _CAPACITIES[-1]:
            workers = max(1, min(n, 4096, _ROOMY_BYTES // (24 * capacity)))
            tables = RoomyTables.allocate(workers, self.dtype, capacity, None)
            return tables, {"width": 32, "group": 32, "groups": workers}
        width = device.forced_width or table_width(capacity, self.work, n)
        return _fast_tables(self.dtype, capacity, width)

    def attempt(
        self, n: int, rows: _Rows, capacity: int, matrix: Csr, used: int, room: int
    ) -> tuple[np.ndarray, Array]:
        """Build what fits between `used` and `room`; return the status and the failed rows."""
        tables, shape = self._tables(n, capacity)
        status = counters(_SIZES + _CAPACITIES[-1] // 4 + 1)
        out = _Output(matrix, used, room, status, empty(n, np.int32), self.kept)
        length = 0 if shape else self.work.terms
        _assemble(n, rows, self.recipe, self.hook, tables, out, length=length, **shape)
        return read(status), out.failed

    def estimate(self, n: int, rows: _Rows, matrix: Csr) -> tuple[int, float]:
        """The capacity of a table and the entries of the result."""
        lanes, work = current().warp > 1, self.work
        roomy = 256 if lanes else 4096
        entries = n * min(work.terms / 3 + 10, work.most, self.n_cols)
        if n < FEW_ROWS if lanes else entries < 2**17:
            return roomy, entries
        if lanes and n < 32 * FEW_ROWS and work.terms < 14 and not work.columns:
            # A generous table costs so few short rows less than a sample would.
            return NARROW_TABLE, entries
        if work.columns and work.most < math.inf:
            return work.columns if lanes else roomy, n * work.most
        count = min(n, _SAMPLE if lanes else max(64, min(_SAMPLE, n // 64)))
        stride = max(1, (n // count - 1) | 1)
        status, _ = self.attempt(count, rows._replace(stride=stride), roomy, matrix, 0, -1)
        entries = min(1.15 * n * (int(status[_WANTED]) + 8) / count, n * work.most)
        if not lanes:
            return roomy, entries
        # Too small a table costs a few rows a second pass; too large a one costs every row.
        size = 4 * int(status[_SIZES:].cumsum().searchsorted(0.99 * count))
        if size >= roomy:
            return 2 * roomy, 2 * entries
        return next(capacity for capacity in _CAPACITIES if capacity > size), entries


def assemble(
    recipe: Recipe,
    shape: tuple[int, int],
    dtype: Any,
    work: Work,
    hook: Hook | None = None,
    rows: Array = None,
    onto: Csr | None = None,
    graph: bool = False,
) -> Csr:
    """The matrix whose rows `recipe` sums in `dtype` and `hook` finishes. Zeros are dropped.

    With `rows` only those are built. Rows that get no entry are those of `onto`, which is used
    up. With `graph` the values are not stored.
    """
    n = shape[0] if rows is None else rows.size
    job = _Assembly(recipe, hook, shape[1], dtype, work, onto is not None)
    if onto is None:
        bounds = empty if rows is None else zeros
        start, stop = bounds(shape[0], np.int32), bounds(shape[0], np.int32)
        # Until there is room, any array of the right type will do.
        cols, vals, nnz, used = start, None if graph else nothing(dtype), 0, 0
    else:
        start, stop, cols, vals, _, nnz = onto
        used = cols.size
    matrix = Csr(start, stop, cols, vals, shape[1], nnz)
    todo = _Rows(start, 0, 1) if rows is None else _Rows(rows, 1, 1)
    capacity, wanted = job.estimate(n, todo, matrix) if n else (0, 0.0)
    if job.kept and work.most < math.inf:
        wanted = max(0.0, min(wanted, n * work.most - used))
    while n:
        if current().warp == 1:
            wanted = wanted * 1.05 + _SLAB * min(128, 2 + n * work.terms / 6000)
        room = check_count(used + int(wanted), "entries of a product")
        cols, vals = extended(cols, used, room), extended(vals, used, room)
        matrix = Csr(start, stop, cols, vals, shape[1], nnz)
        status, failed = job.attempt(n, todo, capacity, matrix, used, room)
        claimed, stored, n, more, overfull = status[:_SIZES].tolist()
        used, nnz = min(room, used + claimed), nnz + stored
        todo, wanted = _Rows(failed, 1, 1), 2.0 * more
        if overfull:
            capacity = 256 if capacity < 256 else 512 if capacity < 512 else 4 * capacity
    if onto is None and cols is not start:
        return Csr(start, stop, cols, vals, shape[1], nnz).shrunk(used)
    return Csr(start, stop, cols[:used], None if vals is None else vals[:used], shape[1], nnz)
