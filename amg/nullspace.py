"""The null space that the user names, and the projection off it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from amg.columns import Vectors
from amg.level import Level
from amg.sparse.algebra import transpose
from amg.sparse.comm import Comm
from amg.sparse.matrix import Matrix
from amg.sparse.spmv import Blocks
from amg.sparse.sums import Slots, Sums
from amg.sparse.survey import row_norms
from amg.sparse.vectors import extremes, scaled_rows
from amg.warp import Array, conj, empty, kernel, put, teams, to_host, unroll

_DEPENDENT = 1e-13
"""An eigenvalue of the Gram matrix of unit vectors below this is taken for zero."""


class NotNull(ValueError):
    """The matrix does not send the given vectors to zero."""


@kernel
def _coefficients(n: int, v: Array, x: Array, slots: Slots) -> None:
    terms = slots.zeros()
    for i in teams(n):
        for c in unroll(slots.K):
            terms[c] += conj(v[i]) * x[i * slots.K + c]
    slots.deposit(0, terms)


@kernel
def _remove(n: int, v: Array, x: Array, y: Array, slots: Slots) -> None:
    for i in teams(n):
        for c in unroll(slots.K):
            y[i * slots.K + c] = x[i * slots.K + c] - slots.total(0, c) * v[i]


class NullSpace(NamedTuple):
    """Orthonormal null vectors of A on the device."""

    basis: list[Array]
    comm: Comm
    precision: Any
    two_sided: bool = True
    """Whether they are null vectors of A's conjugate transpose too."""

    def of(self, transposed: bool) -> NullSpace:
        """The vectors for a solve with A or with its plain transpose."""
        if transposed and self.basis[0].dtype.kind == "c":
            return self._replace(basis=[v.conj() for v in self.basis])
        return self

    def sides(self, transposed: bool) -> tuple[NullSpace | None, NullSpace | None]:
        """What may be taken out of b, and out of x, without changing the other."""
        space = self.of(transposed)
        if self.two_sided:
            return space, space
        return (space, None) if transposed else (None, space)

    def checked(self, fine: Level, precision: Any) -> NullSpace:
        """Refuse a matrix, computed in `precision`, that does not send the vectors to zero."""
        tolerance = max(1e-6, 100 * max(np.finfo(t).eps for t in (precision, self.precision)))
        if (miss := self._miss(fine.A, fine.norms.scale)) > tolerance:
            raise NotNull(
                f"nullspace is not a null space of A: a row of A v is {miss:.1e} of its terms, "
                "not zero; vectors that are only smooth belong in near_nullspace"
            )
        if fine.symmetry == "hermitian":
            return self._replace(two_sided=True)
        T = transpose(fine.A, conjugate=True)
        return self._replace(two_sided=self._miss(T, row_norms(T.local).scale) <= tolerance)

    def _miss(self, A: Matrix, scale: Array) -> float:
        """The largest entry of any A v, as a share of the terms that it sums."""
        product, worst = Blocks(A).operator(A.dtype), 0.0
        for v in self.basis:
            image = scaled_rows(scale, product.apply(empty(v.size, v.dtype), v))
            worst = max(worst, extremes(image, self.comm)[1] / extremes(v, self.comm)[1])
        return worst

    def project(self, x: Array, k: int, out: Array = None) -> Array:
        """Make k interleaved vectors orthogonal to the space, in place or into `out`."""
        sums, out = Sums(1, x.dtype, self.comm, k), x if out is None else out
        for v in self.basis:
            sums.collect(_coefficients(v.size, v, x, sums.slots), 0)
            sums.reduce(0)
            _remove(v.size, v, x, out, sums.slots)
            x = out
        return out


def _orthonormal(V: np.ndarray, comm: Comm) -> np.ndarray:
    """A basis of the columns' span. The second pass repairs what the Gram matrix has rounded."""
    for _ in range(2):
        largest = comm.max(np.abs(V).max(0, initial=0))
        V = V[:, largest > 0] / largest[largest > 0]
        gram = comm.sum(V.conj().T @ V)
        lengths = np.sqrt(gram.diagonal().real)
        values, vectors = np.linalg.eigh(gram / lengths / lengths[:, None])
        kept = values > _DEPENDENT
        V = V @ (vectors[:, kept] / lengths[:, None] / np.sqrt(values[kept]))
    return V


def take_nullspace(fine: Level, given: Any, precision: Any) -> NullSpace | None:
    """The option as a checked basis. `precision` is that in which the user computed A."""
    A = fine.A
    if given is None:
        return None
    if isinstance(given, str):
        if given != "constant":
            raise ValueError(f"nullspace must be 'constant' or an array of vectors, not {given!r}")
        if not A.rows.total:
            return None
        (unit := empty(A.rows.owned, A.dtype)).fill(A.rows.total**-0.5)
        return NullSpace([unit], A.comm, np.float64).checked(fine, precision)
    vectors = Vectors.take(given, A.rows, "nullspace")
    with A.comm.agreeing():
        if vectors.dtype.kind == "c" and A.dtype.kind != "c":
            raise TypeError("nullspace is complex, but A is real")
    columns = vectors.columns(A.dtype, A.dtype)
    vectors.check_finite(columns, A.rows)
    basis = [put(v) for v in _orthonormal(to_host(columns), A.comm).T]
    if not basis:
        return None
    return NullSpace(basis, A.comm, vectors.dtype).checked(fine, precision)
