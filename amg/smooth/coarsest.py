"""The dense (pseudo-)inverse of a level of a few hundred rows at most."""

import functools
from typing import Any

import numpy as np
import threadpoolctl

from amg.sparse.algebra import moved
from amg.sparse.matrix import GlobalRows, Matrix
from amg.warp import Array, to_host

SINGULAR = 1e-11
"""A singular value of the scaled matrix below this is rounding, and is taken for zero."""
_BALANCING = 50


@functools.cache
def _libraries() -> Any:
    return threadpoolctl.ThreadpoolController()


def _regular_inverse(dense: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray | None:
    """The inverse, unless the matrix with these scales for its rows and columns is singular."""
    try:
        inverse = np.linalg.inv(left[:, None] * dense * right)
    except np.linalg.LinAlgError:
        return None
    regular = np.abs(inverse).sum(1).max(initial=0) * SINGULAR < 0.1
    return right[:, None] * inverse * left if regular else None


def _root_scales(sums: np.ndarray) -> np.ndarray:
    return 1 / np.sqrt(np.where(sums > 0, sums, 1))


def _pseudo_inverse(dense: np.ndarray) -> np.ndarray:
    """Rows and columns of a symmetric matrix get the same scales, so the result is symmetric."""
    sizes = np.abs(dense)
    left = right = _root_scales(sizes.sum(1))
    if (inverse := _regular_inverse(dense, left, right)) is not None:
        return inverse
    # It may only look singular, through the units of its rows and columns.
    for _ in range(_BALANCING):
        rows, columns = left * (sizes @ right), right * (left @ sizes)
        left, right = left * _root_scales(rows), right * _root_scales(columns)
    if (inverse := _regular_inverse(dense, left, right)) is not None:
        return inverse
    return right[:, None] * np.linalg.pinv(left[:, None] * dense * right, SINGULAR) * left


def inverse(A: Matrix, live: Array = None) -> Matrix:
    """A's inverse on its partition. Rows where `live` is zero are rounding noise, and left out."""
    n, comm = A.rows.total, A.comm
    alone = A.rows.merged(n + 1)
    mine = moved(A, alone, alone).global_rows()
    alive = np.concatenate(comm.allgather(to_host(live) != 0)) if live is not None else True
    dense = np.zeros((alone.owned, alone.owned), A.dtype)
    if alone.owned:
        dense[np.repeat(np.arange(n), mine.lengths), mine.cols] = mine.vals
        # What is left out is stood in for by the identity, so that the rest may be regular.
        dead = np.flatnonzero(~(alive & np.isfinite(dense).all(1) & dense.any(1)))
        dense[dead], dense[:, dead] = 0, 0
        dense[dead, dead] = 1
        # LAPACK's threads gain nothing at this size, and would spin against ours afterwards.
        with _libraries().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
            dense = _pseudo_inverse(dense)
        dense[dead], dense[:, dead] = 0, 0
    owned = alone.owned
    rows = GlobalRows(np.full(owned, n), np.tile(np.arange(n), owned), dense.ravel())
    return moved(Matrix.from_global(rows, alone, alone), A.rows, A.rows)
