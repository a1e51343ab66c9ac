"""The tentative interpolation of aggregation: the near-null vectors, cut up by aggregates."""

from collections.abc import Iterator
from typing import Any

from numpy import int64

from amg.sparse.algebra import transpose
from amg.sparse.blocked import Blocked, Bsr
from amg.sparse.matrix import Matrix
from amg.sparse.survey import RowNorms
from amg.warp import (
    Array,
    cast,
    conj,
    empty,
    kernel,
    lanes,
    leader,
    offset,
    real,
    sqrt,
    team_sum,
    teams,
    zeros,
)

_DEPENDENT = 1e-11  # what is left of a vector that the earlier ones span, beside its length
_PINNED = 1 - 1e-7  # the diagonal's share of a row that a penalty or a boundary value fixes


@kernel
def _unpinned(n: int, norms: RowNorms, vectors: Array, k: int, out: Array) -> None:
    for row in teams(n):
        free = abs(norms.diagonal[row] * norms.scale[row]) < _PINNED
        for c in range(k):
            out[row * k + c] = vectors[row * k + c] if free else cast(out, 0)


def _column(Q: Bsr, rows: int) -> Iterator[int]:
    """The places of this lane's share of an aggregate's first column."""
    for r in lanes(0, rows):
        yield r * Q.COLS


def _dot(Q: Bsr, q: Array, rows: int, a: int, b: int) -> Any:
    total = cast(q, 0)
    for at in _column(Q, rows):
        total += conj(q[at + a]) * q[at + b]
    return team_sum(total)


@kernel
def _factor(n: int, Q: Bsr, vectors: Array, triangles: Array) -> None:
    """Gram-Schmidt, twice over. A lane keeps to its own rows, so none waits for another."""
    SIZE, K = Q.ROWS, Q.COLS
    for item in teams(n):
        start = Q.graph.start[item]
        rows, q = (Q.graph.stop[item] - start) * SIZE, Q.block(start)
        number: Any = int64(item)
        triangle = offset(triangles, number * (K * K))
        for r in lanes(0, rows):
            row = Q.graph.cols[start + r // SIZE] * SIZE + r % SIZE
            for c in range(K):
                q[r * K + c] = vectors[row * K + c]
        for c in range(K):
            whole = real(_dot(Q, q, rows, c, c))
            for step in range(2 * c):
                earlier = step % max(c, 1)
                part = _dot(Q, q, rows, earlier, c)
                for at in _column(Q, rows):
                    q[at + c] -= part * q[at + earlier]
                if leader():
                    triangle[earlier * K + c] += part
            left = real(_dot(Q, q, rows, c, c))
            length = sqrt(left) if left > _DEPENDENT**2 * whole else 0.0
            factor = cast(q, 1 / length if length > 0 else 0.0)
            for at in _column(Q, rows):
                q[at + c] *= factor
            if leader():
                triangle[c * K + c] = length


def tentative(
    members: Matrix, vectors: Array, size: int, k: int, norms: RowNorms
) -> tuple[Blocked, Array]:
    """T and the coarse vectors B, where T B gives the k interleaved `vectors` on the nodes, of
    `size` rows each, that have an aggregate. Rows that are all but diagonal are left out.

    T's columns are orthonormal, or zero where an aggregate cannot tell the vectors apart.
    """
    groups, free = transpose(members), empty(vectors.size, vectors.dtype)
    _unpinned(norms.d.size, norms, vectors, k, free)
    Q = Blocked.on(groups, size, k, vectors.dtype)
    n, free = groups.rows.owned, groups.halo.extend(free, size * k)
    triangles = zeros(n * k * k, vectors.dtype)
    _factor(n, Q.local, free, triangles, length=groups.local.length * size)
    return Q.rearranged(transpose), triangles
