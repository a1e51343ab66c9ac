"""Vectors and matrices from one partition of their rows to another. What a rank keeps stays on its
device."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from amg.sparse.comm import Comm
from amg.sparse.global_rows import GlobalRows, bounds_of
from amg.sparse.halo import channel_of
from amg.sparse.matrix import NO_GHOSTS, Matrix
from amg.sparse.partition import Partition
from amg.warp import Array, current, empty, put, submit, to_host

Parts = dict[int, slice]


def _span(x: Array, parts: Parts, k: int) -> tuple[Array, Parts]:
    """The piece of x that holds the parts, since a GPU stages all that a channel is given."""
    first = min((part.start for part in parts.values()), default=0)
    last = max((part.stop for part in parts.values()), default=0)
    shifted = {rank: slice(part.start - first, part.stop - first) for rank, part in parts.items()}
    return x[first * k : last * k], shifted


class Move(NamedTuple):
    """`targets` has each new owner's slice of this rank's old rows, and `sources` each old owner's
    slice of its new ones."""

    comm: Comm
    targets: Parts
    sources: Parts

    @classmethod
    def between(cls, old: Partition, new: Partition) -> Move:
        if old.same(new):
            return cls(old.comm, {}, {})
        return cls(old.comm, new.overlaps(old.first, old.last), old.overlaps(new.first, new.last))

    @property
    def back(self) -> Move:
        return Move(self.comm, self.sources, self.targets)

    def of_entries(self, old: np.ndarray, new: np.ndarray) -> Move:
        """The move of the entries of packed rows, which have these bounds before and after."""

        def scaled(parts: Parts, bounds: np.ndarray) -> Parts:
            return {r: slice(bounds.item(p.start), bounds.item(p.stop)) for r, p in parts.items()}

        return Move(self.comm, scaled(self.targets, old), scaled(self.sources, new))

    def __call__(self, x: Array, k: int = 1) -> Array:
        """The new rows of k interleaved vectors; x itself if none come or go."""
        targets, sources = dict(self.targets), dict(self.sources)
        stays, lands = (parts.pop(self.comm.rank, slice(0, 0)) for parts in (targets, sources))
        if x is None or not (targets or sources):
            return x
        y = empty(k * sum(part.stop - part.start for part in self.sources.values()), x.dtype)
        channel = channel_of(self.comm, *_span(x, targets, k), *_span(y, sources, k), k)
        submit(channel.start)
        submit(channel.finish)
        if stays.stop > stays.start:  # last, since the span that came may reach across these rows
            kept = x[stays.start * k : stays.stop * k]
            submit(functools.partial(current().copy, y[lands.start * k :], kept))
        return y


def moved(A: Matrix, rows: Partition, columns: Partition) -> Matrix:
    """The same matrix under other partitions."""
    if rows.same(A.rows) and columns.same(A.columns):
        return A
    move, old = Move.between(A.rows, rows), GlobalRows.on_device(A)
    indptr = bounds_of(to_host(move(put(np.diff(old.indptr)))))
    entries = move.of_entries(old.indptr, indptr)
    new, ghosts = GlobalRows(indptr, entries(old.cols), entries(old.vals)), NO_GHOSTS
    if columns.owned < columns.total:
        ghosts = new._replace(cols=to_host(new.cols)).ghosts(columns)
    return Matrix(new.localised(columns, ghosts), rows, columns, ghosts)


def moved_vector(x: Array, old: Partition, new: Partition) -> Array:
    """A flat array with the same number of entries for each row, under another partition."""
    if new.same(old):
        return x
    return Move.between(old, new)(x, old.comm.max(x.size // max(old.owned, 1)))
