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


@functools.cache
def _libraries() -> Any:
    return threadpoolctl.ThreadpoolController()


def _pseudo_inverse(dense: np.ndarray) -> np.ndarray:
    # LAPACK's threads gain nothing at this size, and would spin against ours afterwards.
    with _libraries().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        try:
            inverse = np.linalg.inv(dense)
            if np.abs(inverse).sum(1).max(initial=0) * SINGULAR < 0.1:
                return inverse
        except np.linalg.LinAlgError:
            pass
        return np.linalg.pinv(dense, SINGULAR)


def inverse(A: Matrix, live: Array = None) -> Matrix:
    """A's inverse on its partition. Rows where `live` is zero are rounding noise, and left out."""
    n, comm = A.rows.total, A.comm
    alone = A.rows.merged(n + 1)
    mine = moved(A, alone, alone).global_rows()
    alive = np.concatenate(comm.allgather(to_host(live) != 0)) if live is not None else True
    dense = np.zeros((alone.owned, alone.owned), A.dtype)
    if alone.owned:
        dense[np.repeat(np.arange(n), mine.lengths), mine.cols] = mine.vals
        # Scaled alike on both sides, so that a symmetric matrix has a symmetric pseudo-inverse.
        norms = np.abs(dense).sum(1)
        scale = alive / np.sqrt(np.where(norms > 0, norms, 1))
        dense = scale[:, None] * _pseudo_inverse(scale[:, None] * dense * scale) * scale
    owned = alone.owned
    rows = GlobalRows(np.full(owned, n), np.tile(np.arange(n), owned), dense.ravel())
    return moved(Matrix.from_global(rows, alone, alone), A.rows, A.rows)
