"""The sparse accumulator in which a team sums one row.

Columns stand in the order of their first term and each sum takes its terms in order, so no race
decides a bit. Only the index from column to position differs by device: a hash table for warps,
a dense array for CPU threads.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy import int32, int64, uint32

from amg.sparse.csr import Csr
from amg.warp import (
    Array,
    Const,
    Scalar,
    broadcast,
    cast,
    compare_and_swap,
    empty,
    lanes,
    lockstep,
    lowest_bit,
    offset,
    prefix_count,
    registers,
    scratch,
    sync,
    vote,
    width,
    worker,
    zeros,
)

LONGEST_SEARCH = 8


class Table(NamedTuple):
    """`slots` holds position + 1, or 0. With `bits` it is a hash table of 2**bits slots, and
    without slots the few keys are searched one by one."""

    keys: Array
    vals: Array
    slots: Array
    bits: Any
    capacity: int
    used: list[int]

    def size(self) -> int:
        return self.used[0]

    def full(self) -> bool:
        """Whether terms may have been lost."""
        return self.used[0] >= self.capacity

    def entries(self) -> Iterator[int]:
        """This lane's share of the positions."""
        for k in lanes(0, 0 if self.full() else self.size()):  # noqa: UP028
            yield k

    def _home(self, j: int) -> Any:
        return int32(uint32(uint32(j) * uint32(0x9E3779B1)) >> uint32(32 - self.bits))

    def _next(self, slot: int) -> int:
        return (slot + 1) & ((1 << self.bits) - 1)

    def _probe(self, j: int) -> tuple[int, int]:
        if self.slots is None:
            at = self.size()
            while at != 0 and self.keys[at - 1] != j:
                at -= 1
            return 0, at
        if self.bits is None:
            return j, self.slots[j]
        slot = self._home(j)
        at = int32(self.slots[slot])  # type: ignore[assignment]
        while at != 0 and self.keys[at - 1] != j:
            slot = self._next(slot)
            at = self.slots[slot]
        return slot, at

    def find(self, j: int) -> int:
        """The position of column j, or -1."""
        return self._probe(j)[1] - 1

    def add(self, j: int, value: Scalar, live: bool) -> None:
        """Collective: each live lane adds a term, and no two of them in one column."""
        slot, at = self._probe(j)
        size = self.used[0]
        if self.bits is None and self.slots is not None:
            if live and at != 0:
                self.vals[at - 1] += cast(self.vals, value)
            elif live and size < self.capacity:
                self.keys[size], self.vals[size] = j, cast(self.vals, value)
                self.slots[slot] = size + 1
                self.used[0] = size + 1
        else:
            before, count = prefix_count(live and at == 0)
            self.used[0] = min(size + count, self.capacity)
            if live and at != 0:
                self.vals[at - 1] += cast(self.vals, value)
            elif live and size + before < self.capacity:
                self.keys[size + before] = j
                self.vals[size + before] = cast(self.vals, value)
                if width() > 1:
                    while compare_and_swap(self.slots, slot, 0, size + before + 1) != 0:
                        slot = self._next(slot)
                elif self.slots is not None:
                    self.slots[slot] = size + 1
            sync()

    def _add_range(self, B: Csr, start: int, stop: int, weight: Scalar) -> None:
        for k, live in lockstep(start, stop):
            self.add(B.cols[k], weight * B.value(k), live)

    def add_row(self, B: Csr, row: int, weight: Scalar) -> None:
        """Collective: add a multiple of one row of B."""
        self._add_range(B, B.start[row], B.stop[row], weight)

    def add_rows(self, B: Csr, row: int, weight: Scalar, live: bool) -> None:
        """Collective: add the multiple of a row of B that each live lane names."""
        if width() == 1:
            if live:
                self.add_row(B, row, weight)
        else:
            start, stop = 0, 0
            if live:
                start, stop = B.start[row], B.stop[row]
            waiting = vote(start < stop, width())
            while waiting != 0:
                source = lowest_bit(waiting)
                waiting &= waiting - uint32(1)  # type: ignore[assignment]
                first, last = broadcast(start, source), broadcast(stop, source)
                self._add_range(B, first, last, broadcast(weight, source))

    def scale(self, factor: Scalar) -> None:
        for k in self.entries():
            self.vals[k] *= factor
        sync()

    def wipe(self) -> None:
        for slot in lanes(0, 1 << self.bits):
            self.slots[slot] = 0

    def clear(self) -> None:
        sync()
        if self.bits is not None and width() > 1:
            self.wipe()
        elif self.bits is not None:
            for k in range(self.size()):
                slot = self._home(self.keys[k])
                while self.slots[slot] != 0:
                    self.slots[slot] = 0
                    slot = self._next(slot)
        elif self.slots is not None:
            for k in range(self.size()):
                self.slots[self.keys[k]] = 0
        self.used[0] = 0
        sync()


class FastTables(NamedTuple):
    """A table for each team in shared memory."""

    dtype: np.dtype
    capacity: Const
    bits: Const | None
    slot_type: np.dtype

    @classmethod
    def of(cls, dtype: np.dtype, capacity: int, width: int) -> FastTables:
        # A lane on its own needs no compare-and-swap, so its slots can be bytes.
        if width == 1:
            bits = None if capacity <= LONGEST_SEARCH else Const((2 * capacity - 1).bit_length())
            return cls(dtype, Const(capacity), bits, np.dtype(np.min_scalar_type(capacity)))
        bits = Const((capacity * 4 // 3).bit_length())
        return cls(dtype, Const(capacity), bits, np.dtype(np.int32))

    def open(self) -> Table:
        # Odd strides spread the teams over the memory banks.
        SIZE = self.capacity
        keys, vals = scratch(int32, SIZE + 1), scratch(self.dtype, SIZE + 1)
        if self.bits is None:
            return Table(keys, vals, None, None, SIZE, registers(1, 0))
        slots = scratch(self.slot_type, (1 << self.bits) + 4 // self.slot_type.itemsize)
        table = Table(keys, vals, slots, self.bits, SIZE, registers(1, 0))
        table.wipe()
        sync()
        return table

    @property
    def bytes_each(self) -> int:
        slots = 0 if self.bits is None else (self.slot_type.itemsize << self.bits) + 4
        return (self.capacity + 1) * (4 + self.dtype.itemsize) + slots


class RoomyTables(NamedTuple):
    """A table for each worker in main memory."""

    keys: Array
    vals: Array
    slots: Array
    bits: Any
    capacity: int
    n_slots: int

    @classmethod
    def allocate(cls, workers: int, dtype: Any, capacity: int, n_cols: int | None) -> RoomyTables:
        """With `n_cols` the index is dense; without, it is hashed."""
        bits = capacity.bit_length() if n_cols is None else None
        n_slots = 2 * capacity if n_cols is None else n_cols + 32
        keys, vals = empty(workers * capacity, np.int32), empty(workers * capacity, dtype)
        return cls(keys, vals, zeros(workers * n_slots, np.int32), bits, capacity, n_slots)

    def open(self) -> Table:
        me: Any = int64(worker())
        keys, vals = offset(self.keys, me * self.capacity), offset(self.vals, me * self.capacity)
        slots = offset(self.slots, me * self.n_slots)
        return Table(keys, vals, slots, self.bits, self.capacity, registers(1, 0))
