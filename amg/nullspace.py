"""The null space that the user names, and the projection off it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from amg.columns import Vectors
from amg.level import Level
from amg.sparse.algebra import transpose
from amg.sparse.cancellation import magnitudes
from amg.sparse.comm import Comm
from amg.sparse.matrix import Matrix
from amg.sparse.spmv import Blocks
from amg.sparse.sums import Dot, Slots, Sums
from amg.sparse.survey import is_own_transpose, row_norms
from amg.sparse.vectors import extremes, scaled_rows
from amg.warp import Array, Const, Scalar, cast, conj, empty, kernel, put, teams, to_host, unroll

_DEPENDENT = 1e-13
"""An eigenvalue of the Gram matrix of unit vectors below this is taken for zero."""


class NotNull(ValueError):
    """The matrix does not send the given vectors to zero."""


class Projected(NamedTuple):
    """In a kernel: interleaved vectors of n rows, less their parts along the m vectors of `basis`,
    whose coefficients are in `slots`. Without a basis, the vectors themselves."""

    x: Array
    basis: Array = None
    m: Any = None
    slots: Any = None

    def at(self, n: int, i: int, K: int, c: int) -> Scalar:
        if self.basis is None:
            return self.x[i * K + c]
        value = cast(self.basis, self.x[i * K + c])
        for j in range(self.m):
            value -= self.slots.total(j, c) * self.basis[np.int64(j) * n + i]
        return value


@kernel
def _coefficients(n: int, v: Array, x: Array, copy: Array, slots: Slots, slot: int) -> None:
    terms = slots.zeros()
    for i in teams(n):
        for c in unroll(slots.K):
            value = x[i * slots.K + c]
            terms[c] += conj(v[i]) * value
            if copy is not None:
                copy[i * slots.K + c] = value
    slots.deposit(slot, terms)


@kernel
def _store(n: int, source: Projected) -> None:
    K = source.slots.K
    for i in teams(n):
        for c in unroll(K):
            source.x[i * K + c] = source.at(n, i, K, c)


class NullSpace(NamedTuple):
    """Orthonormal null vectors of A on the device."""

    basis: Array
    """A vector in each row."""
    comm: Comm
    precision: Any
    two_sided: bool = True
    """Whether they are null vectors of A's conjugate transpose too."""
    doubtful: bool = False
    """Whether they are that only nearly, so that a projection may spoil a consistent b."""

    def of(self, transposed: bool) -> NullSpace:
        """The vectors for a solve with A or with its plain transpose."""
        if transposed and self.basis.dtype.kind == "c":
            return self._replace(basis=self.basis.conj())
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
        misses = self._misses(A := fine.A, fine.norms.scale)
        if (miss := misses[0]) > tolerance:
            raise NotNull(
                f"nullspace is not a null space of A: a row of A v is {miss:.1e} of its terms, "
                "not zero; vectors that are only smooth belong in near_nullspace"
            )
        if A.dtype.kind != "c" and fine.symmetry == "hermitian" and is_own_transpose(A):
            return self._replace(two_sided=True, doubtful=False)
        T = transpose(A, conjugate=True)
        theirs = self._misses(T, row_norms(T.local).scale)
        two_sided = bool(theirs[0] <= tolerance and theirs[1] <= max(tolerance, 10 * misses[1]))
        return self._replace(two_sided=two_sided, doubtful=two_sided and theirs.max() > 1e-14)

    def _misses(self, A: Matrix, scale: Array) -> np.ndarray:
        """The largest entry of any A v: beside its row's norm, and beside the largest terms, which
        a penalty in a column where v is zero does not raise."""
        product, worst = Blocks(A).operator(A.dtype), np.zeros(2)
        for v in self.basis:
            image = product.apply(empty(v.size, v.dtype), v)
            vectors = scaled_rows(scale, image), v, image, magnitudes(A, v, image)
            scaled, size, plain, terms = (extremes(x, self.comm)[1] for x in vectors)
            worst = np.maximum(worst, [scaled / size, plain / (terms or 1)])
        return worst

    def projected(self, x: Array, k: int, copy: Array = None, dot: Dot | None = None) -> Projected:
        """k interleaved vectors off the space. They are read only once if there is a `copy` to
        fill. `dot` is one from `first_coefficient` that has been served."""
        m, n = self.basis.shape
        sums = dot.sums if dot else Sums(m, self.basis.dtype, self.comm, k)
        for j in range(bool(dot), m):
            sums.collect(_coefficients(n, self.basis[j], x, copy, sums.slots, j), j)
            x, copy = x if copy is None else copy, None
        sums.reduce(0, m)
        # With the usual count compiled in, the loop over the rows is vectorised.
        return Projected(x, self.basis.reshape(-1), Const(1) if m == 1 else m, sums.slots)

    def first_coefficient(self) -> Dot:
        """For the kernel that writes a single vector, which saves `projected` a pass."""
        return Dot(self.basis[0], Sums(len(self.basis), self.basis.dtype, self.comm), 0)

    def project(self, x: Array, k: int) -> Array:
        """Make k interleaved vectors orthogonal to the space, in place."""
        _store(self.basis.shape[1], self.projected(x, k))
        return x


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
        return NullSpace(unit[None], A.comm, np.float64).checked(fine, precision)
    vectors = Vectors.take(given, A.rows, "nullspace")
    with A.comm.agreeing():
        if vectors.dtype.kind == "c" and A.dtype.kind != "c":
            raise TypeError("nullspace is complex, but A is real")
    columns = vectors.columns(A.dtype, A.dtype)
    vectors.check_finite(columns, A.rows)
    basis = put(_orthonormal(to_host(columns), A.comm).T)
    if not len(basis):
        return None
    return NullSpace(basis, A.comm, vectors.dtype).checked(fine, precision)
