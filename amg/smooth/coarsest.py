"""The dense (pseudo-)inverse of the coarsest level."""

from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from amg.smooth.elimination import Elimination
from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.moving import moved, moved_vector
from amg.warp import Array, kernel, on_gpu, put, teams, to_host, zeros
from amg.warp.blas import one_thread

SINGULAR = 1e-11
"""A singular value of the scaled matrix below this is taken for zero."""
_BALANCING = 50
_THREADED = 24  # rows, past which LAPACK may wake its threads; an SVD does so first


class Floor(NamedTuple):
    """The singular value below which one is zero. Each row counts as `weights` times its size."""

    value: float = SINGULAR
    weights: Array = None


def _regular_inverse(
    dense: np.ndarray, left: np.ndarray, right: np.ndarray, floor: float
) -> np.ndarray | None:
    """The inverse, unless the matrix with these scales for its rows and columns is singular."""
    try:
        inverse = np.linalg.inv(left[:, None] * dense * right)
    except np.linalg.LinAlgError:
        return None
    regular = np.abs(inverse).sum(1).max(initial=0) * floor < 0.1
    return right[:, None] * inverse * left if regular else None


def _root_scales(sums: np.ndarray) -> np.ndarray:
    return 1 / np.sqrt(np.where(sums > 0, sums, 1))


def _pseudo_inverse(dense: np.ndarray, floor: float, weights: Array) -> tuple[np.ndarray, bool]:
    """The result, which is symmetric for a symmetric matrix, and whether it lacks some rank."""
    sizes = np.abs(dense)
    if weights is not None:
        sizes += np.diag(sizes.sum(1) * (to_host(weights) - 1))
    left = right = _root_scales(sizes.sum(1))
    if (inverse := _regular_inverse(dense, left, right, SINGULAR)) is not None:
        return inverse, False
    # Its units alone may make it look singular, and would cost digits even above a lower floor.
    for _ in range(_BALANCING):
        rows, columns = left * (sizes @ right), right * (left @ sizes)
        left, right = left * _root_scales(rows), right * _root_scales(columns)
    if (inverse := _regular_inverse(dense, left, right, floor)) is not None:
        return inverse, False
    scaled = left[:, None] * dense * right
    inverse = np.linalg.pinv(scaled, floor / np.abs(scaled).sum(1).max())
    return right[:, None] * inverse * left, True


@kernel
def _spread(n: int, A: Csr, scale: Array, dense: Array) -> None:
    for row in teams(n):
        if scale[row] != 0:
            for j, a in A.entries(row):
                dense[row * n + j] = a


def _on_host(A: Csr, scale: Array, floor: Floor) -> tuple[Csr, bool]:
    n, dense = A.n_rows, zeros(A.n_rows**2, A.dtype)
    _spread(n, A, scale, dense, length=A.length)
    dense = to_host(dense).reshape(n, n)
    # What is left out is stood in for by the identity, so that the rest may be regular.
    if (dead := np.flatnonzero(~(np.isfinite(dense).all(1) & dense.any(1)))).size:
        dense[dead], dense[:, dead] = 0, 0
        dense[dead, dead] = 1
    # LAPACK's threads gain nothing at this size, and would spin against ours afterwards.
    serial = one_thread() if n > _THREADED else nullcontext()
    with serial, np.errstate(all="ignore"):
        dense, is_deficient = _pseudo_inverse(dense, *floor) if n else (dense, False)
    if dead.size:
        dense[dead], dense[:, dead] = 0, 0
    cols = np.empty((n, n), np.int32)
    cols[:] = np.arange(n)
    indptr = put(np.arange(n + 1) * n, np.int32)
    return Csr.packed(indptr, put(cols.ravel()), put(dense.ravel()), n), is_deficient


class Inversion:
    """A GPU starts on the inverse at once, and the host may meanwhile queue other work.

    `scale` inverts the row norms. A row where it is zero is rounding noise, and is left out, as
    empty rows are.
    """

    def __init__(self, A: Matrix, scale: Array, floor: Floor) -> None:
        self._rows, self._alone = A.rows, A.rows.merged(A.rows.total + 1)
        self._A = moved(A, self._alone, self._alone).local
        self._scale = moved_vector(scale, A.rows, self._alone)
        if floor.weights is not None:
            floor = floor._replace(weights=moved_vector(floor.weights, A.rows, self._alone))
            self._scale = self._scale / floor.weights
        self._floor = floor
        self._begun = self._eliminated(floor.value) if on_gpu(scale) and self._A.n_rows else None
        self.is_deficient = False
        """Whether `result` has left out a singular value; known on the rank that inverts."""

    def _eliminated(self, least_pivot: float) -> Elimination:
        return Elimination(self._A, self._scale, least_pivot, 0.1 / self._floor.value)

    def result(self) -> Matrix:
        local = None
        if elimination := self._begun:
            if not (local := elimination.inverse()):
                # The last pivot of a singular matrix can collect the rounding of all its rows.
                elimination = self._eliminated(self._A.n_rows * self._floor.value)
                local = elimination.inverse()
            self.is_deficient = elimination.is_deficient
        if not local:
            local, self.is_deficient = _on_host(self._A, self._scale, self._floor)
        return moved(Matrix(local, self._alone, self._alone), self._rows, self._rows)
