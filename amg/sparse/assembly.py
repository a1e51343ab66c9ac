"""Rows that are sums of terms, each built, filtered and stored in one pass.

Nothing is counted ahead. A sample of the rows gives the size of the tables and of the result;
a row that then finds no room is listed and built again with more.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy import int64

from amg.sparse.csr import Csr, check_count, values
from amg.sparse.table import FastTables, RoomyTables, Table
from amg.warp import (
    Array,
    Const,
    atomic_add,
    claim,
    current,
    empty,
    grown,
    kernel,
    leader,
    lockstep,
    prefix_count,
    tally,
    to_host,
    warp_size,
    warp_teams,
    zeros,
)

_CURSOR, _STORED, _FAILED, _WANTED, _OVERFULL, _SIZES = range(6)
_SLAB = 1024  # entries that a CPU thread claims at a time
_SAMPLE = 1024
_LARGEST_FAST = 1024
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
    matrix: Csr
    room: int
    status: Array
    failed: Array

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
        if leader():
            self.matrix.start[row], self.matrix.stop[row] = at, end
        return end - at

    def refuse(self, row: int, table: Table, bound: int) -> None:
        self.failed[atomic_add(self.status, _FAILED, 1)] = row
        atomic_add(self.status, _WANTED, table.size() if table.full() else bound)
        atomic_add(self.status, _OVERFULL, 1 if table.full() else 0)
        bits = 0
        while (table.size() >> bits) != 0:
            bits += 1
        atomic_add(self.status, _SIZES + bits, 1)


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
            at = claim(out.status, bound)
        elif at + bound > slab_end:
            at = atomic_add(out.status, _CURSOR, max(bound, _SLAB))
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


def table_shape(capacity: int, run: float, n: int) -> int:
    """Lanes for a row: enough for a run of terms, and enough that tables leave the GPU full."""
    if n * 32 < 2**18:
        return 32
    width = max(capacity // 8, 1 << max(0, math.ceil(math.log2(run * 0.8))))
    return min(32, width)


class _Assembly:
    def __init__(self, recipe: Recipe, hook: Hook | None, n_cols: int, dtype: Any, work: Work):
        self.recipe, self.hook, self.n_cols, self.work = recipe, hook, n_cols, work
        self.dtype = np.dtype(dtype)

    def attempt(
        self, n: int, rows: _Rows, capacity: int, matrix: Csr, used: int, room: int
    ) -> tuple[np.ndarray, Array]:
        """Build what fits between `used` and `room`; return the status and the failed rows."""
        device = current()
        shape: dict[str, int] = {}
        tables: Any
        if device.warp == 1:
            tables = RoomyTables.allocate(device.threads, self.dtype, capacity, self.n_cols)
        elif capacity <= _LARGEST_FAST:
            tables = FastTables(self.dtype, Const(capacity))
            width = device.forced_width or table_shape(capacity, self.work.run, n)
            while tables.bytes_each * (32 // width) > 44_000:
                width *= 2
            teams = 1 << max(0, (24_000 // tables.bytes_each).bit_length() - 1)
            shape = {"width": width, "group": max(32, teams * width)}
        else:
            workers = max(1, min(n, 4096, _ROOMY_BYTES // (24 * capacity)))
            tables = RoomyTables.allocate(workers, self.dtype, capacity, None)
            shape = {"width": 32, "group": 32, "groups": workers}
        status = zeros(_SIZES + 33, np.int64)
        if used:
            status[:1].fill(used)
        out = _Output(matrix, room, status, empty(n, np.int32))
        length = 0 if shape else self.work.terms
        _assemble(n, rows, self.recipe, self.hook, tables, out, length=length, **shape)
        return to_host(status), out.failed

    def estimate(self, n: int, rows: _Rows, matrix: Csr) -> tuple[int, float]:
        """The capacity of a table and the entries of the result."""
        lanes = current().warp > 1
        capacity = 512 if lanes else 4096
        entries = n * min(self.work.terms + 1, self.work.most, self.n_cols)
        if (n < 2**13 and entries < 2**23) if lanes else entries < 2**17:
            return capacity, entries
        count = min(n, _SAMPLE if lanes else max(64, min(_SAMPLE, n // 64)))
        stride = max(1, (n // count - 1) | 1)
        status, _ = self.attempt(count, rows._replace(stride=stride), capacity, matrix, 0, -1)
        if lanes:
            # Too small a table costs a few rows a second pass; too large a one costs every row.
            bits = np.searchsorted(np.cumsum(status[_SIZES:]), 0.98 * count)
            capacity = max(8, 1 << int(bits))
        return capacity, min(1.15 * n * (status[_WANTED] + 8) / count, n * self.work.most)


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

    With `rows` only those are built, and the others are empty or those of `onto`, which is used up.
    With `graph` the values are not stored.
    """
    n = shape[0] if rows is None else rows.size
    if onto is None:
        bounds = empty if rows is None else zeros
        start, stop = bounds(shape[0], np.int32), bounds(shape[0], np.int32)
        onto = Csr(start, stop, empty(0, np.int32), values(0, None if graph else dtype), 0, 0)
    matrix = onto._replace(n_cols=shape[1])
    job = _Assembly(recipe, hook, shape[1], dtype, work)
    todo = _Rows(matrix.start, 0, 1) if rows is None else _Rows(rows, 1, 1)
    capacity, wanted = job.estimate(n, todo, matrix) if n else (0, 0)
    while n:
        used = matrix.cols.size
        if current().warp == 1:
            wanted = wanted * 1.05 + _SLAB * min(128, 2 + n * work.terms / 6000)
        room = check_count(used + int(wanted), "entries of a product")
        matrix = _resized(matrix, room, grown)
        status, failed = job.attempt(n, todo, capacity, matrix, used, room)
        matrix = _resized(matrix, min(room, int(status[_CURSOR])), lambda array, size: array[:size])
        matrix = matrix._replace(nnz=matrix.nnz + int(status[_STORED]))
        n, todo, wanted = int(status[_FAILED]), _Rows(failed, 1, 1), 2 * float(status[_WANTED])
        if status[_OVERFULL]:
            capacity = max(4 * capacity, 128)
    return matrix


def _resized(matrix: Csr, size: int, resize: Any) -> Csr:
    vals = None if matrix.vals is None else resize(matrix.vals, size)
    return matrix._replace(cols=resize(matrix.cols, size), vals=vals)
