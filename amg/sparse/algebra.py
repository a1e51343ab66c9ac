"""Products and transposes across ranks: fetch the rows that are needed, then work locally."""

import math
from collections.abc import Callable

import numpy as np

from amg.sparse import spgemm
from amg.sparse import transpose as local_transpose
from amg.sparse.assembly import Hook
from amg.sparse.global_rows import GlobalRows
from amg.sparse.halo import Halo, gather
from amg.sparse.matrix import Matrix
from amg.sparse.partition import Numbering
from amg.sparse.stacking import renumber_ghosts, stack
from amg.warp import put, to_host


def _appended(B: Matrix, more: GlobalRows, in_place: bool = False) -> Matrix:
    if more.indptr.size == 1:
        return Matrix(B.local, B.rows, B.columns, B.ghosts)
    ghosts, owned = more.ghosts(B.columns, B.ghosts), B.columns.owned
    local = stack([B.local, more.localised(B.columns, ghosts)], owned + ghosts.size, in_place)
    if B.ghosts.size and ghosts[B.ghosts.size - 1] != B.ghosts[-1]:
        renumber_ghosts(local, owned, ghosts.searchsorted(B.ghosts), B.boundary())
    return Matrix(local, B.rows, B.columns, ghosts)


def _fetched(B: Matrix, halo: Halo) -> GlobalRows:
    """B's rows for the halo's ghosts."""
    outgoing = {} if halo.idle else GlobalRows.of(B, halo.sent).split(halo.targets)
    return GlobalRows.join(list(B.comm.deliver(outgoing, list(halo.sources)).values()), B.dtype)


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
        ghosts = fetched.ghosts(A.columns, A.ghosts)
        more, P = fetched.localised(A.columns, ghosts), with_ghost_rows(P, Halo(A.columns, ghosts))
        if ghosts.size > A.ghosts.size:
            is_further = np.ones(ghosts.size, bool)
            is_further[ghosts.searchsorted(A.ghosts)] = False
            order = is_further.argsort(kind="stable")
            renumber_ghosts(more, owned, order.argsort())
            for bounds in P.local[:2]:
                bounds[owned:] = gather(bounds[owned:], put(order, np.int32))
    local = spgemm.triple_product(R.local, A.local, P.local, A.readable, more)
    return Matrix(local, R.rows, P.columns, P.ghosts).without_idle_ghosts()


def transpose(A: Matrix, conjugate: bool = False, counted: bool = False) -> Matrix:
    """Each owner of a ghost column is sent its part of the rows, and transposes it with its own.

    `counted` vouches for the local `nnz`, which saves the wait for a count.
    """
    local, numbers, outgoing = A.local, A.ghosts[:0], {}
    if not A.halo.idle:
        boundary = A.boundary()
        border, names = GlobalRows.of(A, boundary), to_host(boundary) + np.int64(A.rows.first)
        for rank in A.halo.sources:
            rows, part = border.within(*A.columns.offsets[rank : rank + 2])
            outgoing[rank] = names[rows], part
        incoming = A.comm.deliver(outgoing, list(A.halo.targets)).values()
        numbers = np.concatenate([numbers, *(rows for rows, _ in incoming)])
        local = _appended(A, GlobalRows.join([part for _, part in incoming], A.dtype)).local
    nnz = local.nnz if counted and A.halo.idle else None
    local = local_transpose.transpose(local, A.columns.owned, conjugate, nnz)
    T = Matrix(local, A.columns, A.rows, numbers)
    if A.comm.size > 1:
        # The rows that went to a rank are its ghosts, so it need not ask.
        T.halo = Halo(A.rows, numbers, {r: rows for r, (rows, _) in outgoing.items() if rows.size})
    return T
