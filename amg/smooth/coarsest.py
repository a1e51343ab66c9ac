"""The dense (pseudo-)inverse of a level of a few hundred rows at most."""

import functools
from contextlib import nullcontext
from typing import Any

import numpy as np
import threadpoolctl

from amg.sparse.algebra import moved, moved_vector
from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.partition import Partition
from amg.warp import Array, kernel, put, read, teams, zeros

SINGULAR = 1e-11
"""A singular value of the scaled matrix below this is rounding, and is taken for zero."""
_BALANCING = 50
_THREADED = 64  # rows, past which LAPACK may wake its threads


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


@kernel
def _spread(n: int, A: Csr, live: Array, dense: Array) -> None:
    for row in teams(n):
        if live is None or live[row] != 0:
            for j, a in A.entries(row):
                dense[row * n + j] = a


def as_dense(A: Matrix, live: Array = None) -> np.ndarray:
    """A on the host of one rank. Rows where `live` is zero are rounding noise, and left empty."""
    alone = A.rows.merged(A.rows.total + 1)
    local, n = moved(A, alone, alone).local, alone.owned
    live = None if live is None else moved_vector(live, A.rows, alone)
    dense = zeros(n * n, A.dtype)
    _spread(n, local, live, dense, length=local.length)
    return read(dense).reshape(n, n)


def inverse(dense: np.ndarray, rows: Partition) -> Matrix:
    """The inverse of what `as_dense` gave, on the matrix's own `rows`. Empty rows are left out."""
    alone, n = rows.merged(rows.total + 1), len(dense)
    # What is left out is stood in for by the identity, so that the rest may be regular.
    if (dead := np.flatnonzero(~(np.isfinite(dense).all(1) & dense.any(1)))).size:
        dense[dead], dense[:, dead] = 0, 0
        dense[dead, dead] = 1
    # LAPACK's threads gain nothing at this size, and would spin against ours afterwards.
    serial = _libraries().limit(limits=1, user_api="blas") if n > _THREADED else nullcontext()
    with serial, np.errstate(all="ignore"):
        dense = _pseudo_inverse(dense) if n else dense
    if dead.size:
        dense[dead], dense[:, dead] = 0, 0
    cols = np.empty((n, n), np.int32)
    cols[:] = np.arange(n)
    indptr = put(np.arange(n + 1) * n, np.int32)
    local = Csr.packed(indptr, put(cols.ravel()), put(dense.ravel()), n)
    return moved(Matrix(local, alone, alone), rows, rows)
