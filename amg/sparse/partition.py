"""Which rank owns which rows, and the global numbers of a rank's columns."""

from __future__ import annotations

import itertools
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from amg.sparse.comm import Comm
from amg.sparse.csr import check_count
from amg.warp import Array, current


class Partition:
    """Rank r owns the numbers from `offsets[r]` up to `offsets[r + 1]`."""

    def __init__(self, offsets: np.ndarray, comm: Comm) -> None:
        self.offsets, self.comm = offsets, comm
        self.first, self.last = offsets.item(comm.rank), offsets.item(comm.rank + 1)
        self.owned, self.total = self.last - self.first, offsets.item(-1)

    @classmethod
    def of(cls, owned: int, comm: Comm) -> Partition:
        counts = comm.counts(owned).tolist() if comm.size > 1 else [int(owned)]
        check_count(max(counts), "rows")
        return cls(np.array([0, *itertools.accumulate(counts)], np.int64), comm)

    @classmethod
    def even(cls, total: int, comm: Comm, unit: int = 1) -> Partition:
        """Nearly equal parts, cut at multiples of `unit`."""
        cuts = [total // unit * rank // comm.size * unit for rank in range(comm.size)]
        return cls(np.array([*cuts, total], np.int64), comm)

    @classmethod
    def chosen(
        cls, total: int, owned: Any, comm: Comm, name: str, default: Partition | None = None
    ) -> Partition:
        """The parts that a user's argument `name` asks for on every rank, or else even ones."""
        counts = comm.allgather(owned)
        if all(count is None for count in counts):
            return default or cls.even(total, comm)
        for rank, count in enumerate(counts):
            if not isinstance(count, int | np.integer) or count < 0:
                raise ValueError(f"{name} must be a count on all ranks, not {count!r} on {rank}")
        if sum(counts) != total:
            raise ValueError(f"{name} adds up to {sum(counts)} over the ranks, not to {total}")
        return cls(np.array([0, *counts], np.int64).cumsum(), comm)

    @cached_property
    def largest(self) -> int:
        """The most numbers that a rank owns."""
        return int(np.diff(self.offsets).max()) if self.comm.size > 1 else self.total

    @property
    def undivided(self) -> bool:
        """Whether one rank owns all."""
        return self.largest == self.total

    def slices(self) -> dict[int, slice]:
        return dict(enumerate(map(slice, self.offsets[:-1], self.offsets[1:])))

    def same(self, other: Partition) -> bool:
        return self is other or (
            self.comm is other.comm and self.offsets.tolist() == other.offsets.tolist()
        )

    def split(self, numbers: np.ndarray) -> dict[int, slice]:
        """The part of some sorted global numbers that each of their owners has."""
        return _parts(numbers.searchsorted(self.offsets))

    def overlaps(self, first: int, last: int) -> dict[int, slice]:
        """`split` for the numbers from `first` up to `last`."""
        return _parts(np.minimum(np.maximum(self.offsets, first), last) - first)

    def merged(self, least: int) -> Partition:
        """The same numbers on fewer ranks, which own `least` of them or more on average."""
        if self.comm.size == 1:
            return self
        holders = (self.offsets[1:] > self.offsets[:-1]).nonzero()[0]
        wanted = max(1, self.total // least)
        if holders.size <= wanted:
            return self
        kept = holders[np.arange(wanted) * holders.size // wanted]
        firsts = np.append(self.offsets[kept], self.total)
        return Partition(firsts[np.searchsorted(kept, np.arange(self.comm.size + 1))], self.comm)


def _parts(cuts: np.ndarray) -> dict[int, slice]:
    ranks = (cuts[1:] > cuts[:-1]).nonzero()[0]
    slices = map(slice, cuts[ranks].tolist(), cuts[ranks + 1].tolist())
    return dict(zip(ranks.tolist(), slices, strict=True))


class Numbering(NamedTuple):
    """In a kernel: from [owned | ghost] columns to global ones."""

    first: np.int64
    owned: int
    ghosts: Array
    total: np.int64

    def of(self, j: int) -> np.int64:
        return self.first + j if j < self.owned else self.ghosts[j - self.owned]


def count_blocks(n: int, least: int = 4000) -> int:
    """The blocks of rows in which sequential work is done: one a thread, unless they get small."""
    return max(1, min(current().threads, n // least))


def block_bounds(block: int, blocks: int, n: int) -> tuple[int, int]:
    return n * block // blocks, n * (block + 1) // blocks
