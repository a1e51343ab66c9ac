"""Sums over a vector that stay on the device and take their terms in a fixed order."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from amg.sparse.comm import Comm
from amg.warp import (
    MAX_GROUPS,
    Array,
    Const,
    Scalar,
    cast,
    conj,
    current,
    empty,
    group,
    group_size,
    group_sum,
    kernel,
    lane,
    read,
    registers,
    submit,
    teams,
    thread,
    unroll,
    width,
    zeros,
)


class _Own(list):
    """Registers for all columns, of which this lane holds and names only its own."""

    def __getitem__(self, column: Any) -> Any:
        return super().__getitem__(0)

    def __setitem__(self, column: Any, value: Any) -> None:
        super().__setitem__(0, value)


class Slots(NamedTuple):
    """The kernels' view of the sums. A slot has one sum for each of K interleaved vectors.

    In a launch whose teams have K lanes, each lane takes one of the vectors.
    """

    partials: Array
    totals: Array
    K: Const

    def _across(self) -> bool:
        return self.K > 1 and width() == self.K

    def columns(self) -> Iterator[int]:
        if self._across():
            yield lane()
        else:
            for c in unroll(self.K):  # noqa: UP028
                yield c

    def zeros(self, like: Scalar = None) -> list[Scalar]:
        zero = cast(self.totals, 0) if like is None else like
        return _Own(registers(1, zero)) if self._across() else registers(self.K, zero)

    def total(self, slot: int, r: int) -> Scalar:
        return self.totals[slot * self.K + r]

    def assign(self, slot: int, r: int, value: Scalar) -> None:
        """Set a total that no thread of this launch reads."""
        if group() == 0 and thread() < (self.K if self._across() else 1):
            self.totals[slot * self.K + r] = value

    def deposit(self, slot: int, terms: list[Scalar]) -> None:
        """Leave this group's part of a sum. It stands after the kernel's loop."""
        for r in unroll(self.K):
            term = terms[r]
            if isinstance(terms, _Own):
                term = term if lane() == r else cast(self.totals, 0)
            part = group_sum(term, self.totals.dtype)
            if thread() == 0:
                self.partials[(slot * self.K + r) * MAX_GROUPS + group()] = part


@kernel
def _collect(n: int, partials: Array, totals: Array, first: int, groups: int) -> None:
    total = cast(totals, 0)
    for k in range(thread(), groups, group_size()):
        total += partials[(first + group()) * MAX_GROUPS + k]
    total = group_sum(total, totals.dtype)
    if thread() == 0:
        totals[first + group()] = total


@kernel
def _dot(n: int, w: Array, y: Array, slots: Slots, slot: int) -> None:
    terms = slots.zeros()
    for i in teams(n):
        for r in unroll(slots.K):
            terms[r] += conj(cast(slots.totals, w[i * slots.K + r])) * y[i * slots.K + r]
    slots.deposit(slot, terms)


class Sums:
    """A kernel deposits, `collect` adds up the rank's part, and `reduce` that of all ranks."""

    def __init__(self, count: int, dtype: Any, comm: Comm, k: int = 1) -> None:
        self.comm, self.k = comm, k
        self.width = k if current().warp > 1 and k in (2, 4, 8) else 1
        """The team for a kernel that goes through `Slots.columns`."""
        self.totals = zeros(count * k, dtype)
        self.slots = Slots(empty(count * k * MAX_GROUPS, dtype), self.totals, Const(k))

    def collect(self, groups: int, slot: int, count: int = 1) -> None:
        n = count * self.k
        args = self.slots.partials, self.totals, slot * self.k, groups
        _collect(n, *args, length=max(groups, 1), width=1, groups=n)

    def clear(self, slot: int, count: int = 1) -> None:
        self.collect(0, slot, count)

    def dot(self, w: Array, y: Array, slot: int) -> None:
        self.collect(_dot(y.size // self.k, w, y, self.slots, slot), slot)

    def reduce(self, slot: int, count: int = 1, more: Array = None) -> None:
        """Sum the slots over the ranks, and in the same message the array `more`."""
        if self.comm.size == 1:
            return
        part, device = self.totals[slot * self.k : (slot + count) * self.k], current()
        parts = [part] if more is None else [part, more]
        comm = self.comm

        def exchange() -> None:
            summed = comm.sum(np.concatenate([read(p) for p in parts]))
            device.copy(part, summed[: part.size])
            if more is not None:
                device.copy(more, summed[part.size :])

        submit(exchange)

    def read(self, meanwhile: Callable[[], Any] | None = None) -> np.ndarray:
        """All totals on the host, a slot in each row."""
        return read(self.totals, meanwhile).reshape(-1, self.k)


class Dot(NamedTuple):
    """A request to a kernel that writes y: put the sum of conj(w) y in a slot."""

    w: Array
    sums: Sums
    slot: int
