"""Products and transposes across ranks: fetch the rows that are needed, then work locally."""

import math
from collections.abc import Callable

import numpy as np

from amg.sparse import spgemm
from amg.sparse import transpose as local_transpose
from amg.sparse.assembly import Hook
from amg.sparse.halo import Halo
from amg.sparse.matrix import GlobalRows, Matrix, distinct
from amg.sparse.partition import Numbering, Partition
from amg.sparse.stacking import renumber_ghosts, stack
from amg.warp import Array, put, to_host


def _appended(B: Matrix, more: GlobalRows, in_place: bool = False) -> Matrix:
    if not more.lengths.size:
        return Matrix(B.local, B.rows, B.columns, B.ghosts)
    ghosts, owned = distinct(np.concatenate([B.ghosts, more.foreign(B.columns)])), B.columns.owned
    local = stack([B.local, more.localised(B.columns, ghosts)], owned + ghosts.size, in_place)
    if B.ghosts.size and ghosts[B.ghosts.size - 1] != B.ghosts[-1]:
        renumber_ghosts(local, owned, np.searchsorted(ghosts, B.ghosts), B.boundary())
    return Matrix(local, B.rows, B.columns, ghosts)


def _fetched(B: Matrix, *halos: Halo) -> GlobalRows:
    """B's rows for the ghosts of each halo in turn."""
    parts: list[GlobalRows] = []
    for halo in halos:
        if not halo.idle:
            outgoing = B.global_rows(halo.sent).split(halo.targets)
            parts += B.comm.deliver(outgoing, list(halo.sources)).values()
    return GlobalRows.join(parts, B.dtype)


def with_ghost_rows(B: Matrix, halo: Halo, in_place: bool = False) -> Matrix:
    """B followed by its rows for the halo's ghosts. Owned columns keep their numbers.

    `in_place` uses B up, and the room that lies behind its arrays.
    """
    if halo.idle:
        return Matrix(B.local, B.rows, B.columns, B.ghosts)
    return _appended(B, _fetched(B, halo), in_place)


def multiply(
    A: Matrix, B: Matrix, hook: Callable[[Numbering], Hook] | None = None, most: float = math.inf
) -> Matrix:
    """A B. `hook`, given the product's columns, leaves at `most` so many entries of each row."""
    B = with_ghost_rows(B, A.halo)
    local = spgemm.multiply(A.local, B.local, hook and hook(B.numbering), most)
    return Matrix(local, A.rows, B.columns, B.ghosts).without_idle_ghosts()


def triple_product(R: Matrix, A: Matrix, P: Matrix) -> Matrix:
    """A is not copied: the rows that R reads on other ranks stay apart, and the columns that only
    they have follow A's ghosts."""
    more = None
    if A.comm.size > 1:
        fetched, owned = _fetched(A, R.halo), A.columns.owned
        further = np.setdiff1d(fetched.foreign(A.columns), A.ghosts, assume_unique=True)
        order = (ghosts := np.concatenate([A.ghosts, further])).argsort()
        more = fetched.localised(A.columns, ghosts[order])
        renumber_ghosts(more, owned, order)
        P = _appended(P, _fetched(P, A.halo, Halo(A.columns, further)))
    local = spgemm.triple_product(R.local, A.local, P.local, A.readable, more)
    return Matrix(local, R.rows, P.columns, P.ghosts).without_idle_ghosts()


def transpose(A: Matrix, conjugate: bool = False, counted: bool = False) -> Matrix:
    """Each owner of a ghost column is sent its part of the rows, and transposes it with its own.

    `counted` vouches for the local `nnz`, which saves the wait for a count.
    """
    numbers, received = A.ghosts[:0], []
    if not A.halo.idle:
        boundary = A.boundary()
        border = A.global_rows(boundary)
        row_of = np.repeat(to_host(boundary).astype(np.int64) + A.rows.first, border.lengths)
        outgoing = {}
        for rank in A.halo.sources:
            first, last = A.columns.offsets[rank : rank + 2]
            theirs = (border.cols >= first) & (border.cols < last)
            rows, lengths = np.unique(row_of[theirs], return_counts=True)
            vals = None if border.vals is None else border.vals[theirs]
            outgoing[rank] = rows, GlobalRows(lengths, border.cols[theirs], vals)
        incoming = A.comm.deliver(outgoing, list(A.halo.targets)).values()
        numbers = np.concatenate([numbers, *(rows for rows, _ in incoming)])
        received = [part for _, part in incoming]
    local = _appended(A, GlobalRows.join(received, A.dtype)).local if received else A.local
    T = local_transpose.transpose(
        local, A.columns.owned, conjugate, local.nnz if counted and A.halo.idle else None
    )
    return Matrix(T, A.columns, A.rows, numbers)


def _routes(old: Partition, new: Partition) -> tuple[dict[int, slice], list[int]]:
    """The new owners of this rank's rows, and the old owners of those that it gets."""
    return new.overlaps(old.first, old.last), list(old.overlaps(new.first, new.last))


def moved(A: Matrix, rows: Partition, columns: Partition) -> Matrix:
    """The same matrix under other partitions. It passes through the host."""
    if rows.same(A.rows) and columns.same(A.columns):
        return A
    parts, senders = _routes(A.rows, rows)
    incoming = A.comm.deliver(A.global_rows().split(parts), senders)
    return Matrix.from_global(GlobalRows.join(list(incoming.values()), A.dtype), rows, columns)


def moved_vector(x: Array, old: Partition, new: Partition) -> Array:
    """A flat array with the same number of entries for each row, under another partition."""
    if new.same(old):
        return x
    parts, senders = _routes(old, new)
    rows = to_host(x).reshape(old.owned, -1 if old.owned else 0)
    incoming = old.comm.deliver({rank: rows[part].ravel() for rank, part in parts.items()}, senders)
    return put(np.concatenate([np.empty(0, x.dtype), *incoming.values()]))
