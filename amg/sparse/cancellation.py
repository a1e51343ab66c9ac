"""Residuals whose terms are so much larger than their sum that float64 would lose it."""

import numpy as np

from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.warp import (
    Array,
    Scalar,
    cast,
    empty,
    kernel,
    leader,
    put,
    real,
    registers,
    team_sum,
    teams,
)


@kernel
def _add_magnitudes(n: int, A: Csr, x: Array, b: Array, terms: Array, k: int) -> None:
    for row in teams(n):
        for c in range(k):
            total = cast(terms, 0)
            for j, a in A.entries(row):
                total += abs(a) * abs(x[j * k + c])
            total = team_sum(total)
            if leader():
                terms[row * k + c] = total + abs(b[row * k + c])


def magnitudes(A: Matrix, x: Array, b: Array, k: int = 1) -> Array:
    """|A| |x| + |b| for k interleaved vectors, which is what a residual rounds."""
    local, terms = A.local, empty(b.size, np.float64)
    _add_magnitudes(local.n_rows, local, A.halo.extend(x, k), b, terms, k, length=local.length)
    return terms


def _head(value: Scalar) -> Scalar:
    """The leading 26 bits. The product is exact, so a compiler may fuse it with either sum."""
    shifted = value * 134217728.0
    return (shifted + value) - shifted


def _add_exactly(sums: list[Scalar], grid: Scalar, term: Scalar) -> None:
    """Parts that are rounded to the last bit of `grid` have an exact sum in any order."""
    part = (grid + term) - grid
    sums[0] += part
    sums[1] += term - part


@kernel
def _subtract_products(
    n: int, A: Csr, x: Array, b: Array, terms: Array, room: Array, r: Array, k: int
) -> None:
    for row in teams(n):
        for c in range(k):
            grid, sums = room[0] * terms[row * k + c], registers(2, cast(r, 0))
            for j, a in A.entries(row):
                y = x[j * k + c]
                a_head, y_head = _head(a), _head(y)
                _add_exactly(sums, grid, real(a_head) * y_head)
                if r.dtype.kind == "c":
                    _add_exactly(sums, grid, (a_head - real(a_head)) * y_head)
                sums[1] += a_head * (y - y_head) + (a - a_head) * y
            high, low = team_sum(sums[0]), team_sum(sums[1])
            if leader():
                r[row * k + c] = (b[row * k + c] - high) - low


def precise_residual(A: Matrix, x: Array, b: Array, terms: Array, k: int = 1) -> Array:
    """b - A x with some 25 bits more than float64 gives, for the `magnitudes` in `terms`."""
    local, x, r = A.local, A.halo.extend(x, k), empty(b.size, A.dtype)
    room = put(np.array([4 + 4j if A.dtype.kind == "c" else 4.0]))
    _subtract_products(local.n_rows, local, x, b, terms, room, r, k, length=local.length)
    return r
