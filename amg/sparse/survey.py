"""What one pass over a square matrix tells: its diagonal, its row norms, faults and symmetry."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy import float64, int32, int64, uint32

from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.partition import Numbering
from amg.sparse.sums import Slots, Sums
from amg.warp import (
    Array,
    Const,
    Scalar,
    cast,
    counters,
    empty,
    float_bits,
    kernel,
    lanes,
    leader,
    read,
    scramble,
    sqrt,
    tally,
    team_sum,
    teams,
    unroll,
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


@kernel
def _weigh_triangles(
    n: int, A: Csr, parts: Array, PARTS: Const, columns: Numbering, found: Array
) -> None:
    """Add a hash of each entry above the diagonal, and subtract that of each below."""
    balance: Any = int64(0)
    for row in teams(n):
        for k in lanes(A.start[row], A.stop[row]):
            i, j = columns.of(row), columns.of(A.cols[k])
            for part in unroll(PARTS):
                value = parts[int64(k) * PARTS + part]
                mark = scramble(scramble(min(i, j) * PARTS + part) ^ uint32(max(i, j)))
                bits = float_bits(value)
                mark = scramble(scramble(mark ^ uint32(bits)) ^ uint32(bits >> 32))
                if i != j and value != 0:
                    balance += int64(mark) if i < j else -int64(mark)
    tally(found, 0, balance)


def is_own_transpose(A: Matrix) -> bool:
    """Whether A equals its plain transpose to the last bit, but for a chance of 2**-32."""
    local, found = A.local, counters(1)
    parts = local.vals.view(float64), Const(local.vals.itemsize // 8)
    _weigh_triangles(local.n_rows, local.graph, *parts, A.numbering, found, length=local.length)
    return not A.comm.sum(read(found))[0]
