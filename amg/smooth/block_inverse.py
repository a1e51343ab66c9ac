"""The inverse of a matrix's diagonal, or of its diagonal blocks."""

import numpy as np

from amg.sparse.csr import Csr, check_count
from amg.sparse.survey import RowNorms
from amg.warp import Array, Scalar, cast, current, empty, kernel, offset, teams

LEAST = 1 / 32
"""A diagonal entry counts as this share of its row's absolute sum, if it is smaller."""
_SINGULAR = 1e-7  # a pivot of the row-scaled block that single precision could not use


def _guarded(norms: RowNorms, row: int, least: float) -> Scalar:
    share = abs(norms.diagonal[row] * norms.scale[row])
    return norms.scale[row] / cast(norms.scale, max(share, least))


@kernel
def _invert_points(n: int, norms: RowNorms, least: float, vals: Array) -> None:
    for row in teams(n):
        vals[row] = _guarded(norms, row, least)


def point_inverse(norms: RowNorms, least: float = LEAST) -> Csr:
    n = norms.d.size
    indptr, vals = current().xp.arange(n + 1, dtype=np.int32), empty(n, norms.d.dtype)
    _invert_points(n, norms, least, vals)
    return Csr.packed(indptr, indptr[:-1], vals, n)


def _eliminate(block: Array, other: Array, m: int, stride: int) -> bool:
    """Gauss-Jordan with row pivoting: `other` becomes block^-1 other, unless this is False."""
    regular = True
    for c in range(m):
        best = c
        for r in range(c + 1, m):
            if abs(block[r * stride + c]) > abs(block[best * stride + c]):
                best = r
        pivot = block[best * stride + c]
        if abs(pivot) > _SINGULAR:
            for j in range(m):
                here, there = c * stride + j, best * stride + j
                left, right = block[there] / pivot, other[there] / pivot
                block[there], other[there] = block[here], other[here]
                block[here], other[here] = left, right
            for r in range(m):
                factor = block[r * stride + c]
                if r != c:
                    for j in range(m):
                        block[r * stride + j] -= factor * block[c * stride + j]
                        other[r * stride + j] -= factor * other[c * stride + j]
        else:
            regular = False
    return regular


@kernel
def _invert_blocks(
    n: int, A: Csr, norms: RowNorms, nodes: Array, size: int, work: Array, M: Csr
) -> None:
    for first in teams(n):
        if first == 0 or nodes[max(first - 1, 0)] != nodes[first]:
            m = 1
            while first + m < n and nodes[min(first + m, n - 1)] == nodes[first]:
                m += 1
            block, inverse = offset(work, first * size), offset(M.vals, first * size)
            for r in range(m):
                row = first + r
                M.start[row], M.stop[row] = row * size, row * size + m
                for c in range(m):
                    M.cols[row * size + c] = first + c
                    block[r * size + c], inverse[r * size + c] = 0, 0
                inverse[r * size + r] = norms.scale[row]
                blank = True
                for j, a in A.entries(row):
                    if j >= first and j < first + m and a != 0:
                        block[r * size + j - first], blank = a * norms.scale[row], False
                if blank:
                    block[r * size + r] = 1
            if not _eliminate(block, inverse, m, size):
                for r in range(m):
                    for c in range(m):
                        inverse[r * size + c] = 0
                    inverse[r * size + r] = _guarded(norms, first + r, LEAST)


def block_inverse(A: Csr, norms: RowNorms, nodes: Array, size: int) -> Csr:
    """A block is a run of at most `size` rows with one label in `nodes`. Of a singular block, only
    the diagonal is inverted."""
    n = A.n_rows
    room = check_count(n * size, "entries of diagonal blocks")
    bounds = empty(n, np.int32), empty(n, np.int32)
    M = Csr(*bounds, empty(room, np.int32), empty(room, A.dtype), n, room)
    _invert_blocks(n, A, norms, nodes, size, empty(room, A.dtype), M)
    return M
