"""What one pass over a square matrix tells: its diagonal, its row norms, faults and symmetry."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy import float64, int32

from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.partition import Numbering
from amg.sparse.sums import Slots, Sums
from amg.warp import (
    Array,
    Scalar,
    cast,
    empty,
    kernel,
    leader,
    scramble,
    sqrt,
    team_sum,
    teams,
)

Symmetry = Literal["hermitian", "symmetric", "general"]
"""A real symmetric matrix is "hermitian"; "symmetric" is for complex ones."""


class RowNorms(NamedTuple):
    """a_ii; d_i = sign(a_ii) sum_j |a_ij|, which is 1 for an empty row; and its inverse."""

    diagonal: Array
    d: Array
    scale: Array

    @classmethod
    def allocate(cls, n: int, dtype: Any) -> "RowNorms":
        return cls(*(empty(n, dtype) for _ in cls._fields))

    def assign(self, row: int, diagonal: Scalar, total: float) -> None:
        """In a kernel, from a row's diagonal entry and absolute sum."""
        d = sign(diagonal, self.d) * cast(self.d, total if total > 0 else 1.0)
        self.diagonal[row], self.d[row], self.scale[row] = diagonal, d, cast(self.d, 1) / d


def sign(value: Scalar, like: Array) -> Scalar:
    return value / cast(like, abs(value)) if value != 0 else cast(like, 1)


@kernel
def _row_norms(n: int, A: Csr, norms: RowNorms) -> None:
    for row in teams(n):
        diagonal, total = cast(A.vals, 0), 0.0
        for j, a in A.entries(row):
            diagonal += a if j == row else cast(A.vals, 0)
            total += abs(a)
        diagonal, total = team_sum(diagonal), team_sum(total)
        if leader():
            norms.assign(row, diagonal, total)


def row_norms(A: Any) -> RowNorms:
    norms = RowNorms.allocate(A.n_rows, A.dtype)
    _row_norms(A.n_rows, A, norms, length=A.length)
    return norms


def hub_length(A: Matrix) -> int:
    """A longer row is a hub: to spread it over its neighbours takes quadratic work. Collective."""
    return 100 + 20 * A.nnz // max(A.rows.total, 1)


@kernel
def _probes(n: int, scale: Array, columns: Numbering, probes: Array) -> None:
    for j in teams(n):
        noise, weight = scramble(columns.of(j) + 1), sqrt(abs(scale[j])) / 65536.0
        probes[2 * j] = weight * float64(int32(noise & np.uint32(0xFFFF)) - 32768)
        probes[2 * j + 1] = weight * float64(int32(noise >> np.uint32(16)) - 32768)


@kernel
def _bilinear_forms(n: int, A: Csr, probes: Array, slots: Slots) -> None:
    forward, backward = slots.zeros(), slots.zeros()
    for row in teams(n):
        Au, Av = cast(A.vals, 0), cast(A.vals, 0)
        for j, a in A.entries(row):
            Au += a * probes[2 * j]
            Av += a * probes[2 * j + 1]
        forward[0] += probes[2 * row] * Av
        backward[0] += probes[2 * row + 1] * Au
    slots.deposit(0, forward)
    slots.deposit(1, backward)


def probes_of(A: Matrix, scale: Array) -> Array:
    """Pseudo-random u and v, interleaved, that bring every row to one size."""
    probes = empty(2 * A.local.n_cols, np.float64)
    _probes(A.local.n_cols, A.halo.extend(scale), A.numbering, probes)
    return probes


def symmetry_from(forward: Scalar, backward: Scalar, n: int, precision: Any) -> Symmetry:
    """Compare u'Av with v'Au. Entries that differ by rounding in `precision` count as equal."""
    tolerance = max(1e-12, np.finfo(precision).eps) * np.sqrt(n)
    if abs(forward - np.conj(backward)) <= tolerance:
        return "hermitian"
    return "symmetric" if abs(forward - backward) <= tolerance else "general"


def symmetry(A: Matrix, scale: Array, precision: Any = np.float64) -> Symmetry:
    local, sums, probes = A.readable, Sums(2, A.dtype, A.comm), probes_of(A, scale)
    sums.collect(
        _bilinear_forms(local.n_rows, local, probes, sums.slots, length=local.length), 0, 2
    )
    sums.reduce(0, 2)
    forward, backward = sums.read()[:, 0]
    return symmetry_from(forward, backward, A.rows.total, precision)
