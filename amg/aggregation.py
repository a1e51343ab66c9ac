"""One level of smoothed aggregation: aggregates of nodes, a QR on each, and a Jacobi step."""

from typing import Any

import numpy as np

from amg.coarsen.aggregates import aggregate
from amg.coarsen.strength import strength
from amg.interp.smoothed import smoothed_blocks, smoothed_filtered
from amg.interp.tentative import tentative
from amg.level import Level, Transfer
from amg.sparse import algebra
from amg.sparse.blocked import Blocked, Bsr, blocked, multiply, unblocked
from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.moving import moved, moved_vector
from amg.sparse.partition import Numbering, Partition
from amg.sparse.survey import row_norms
from amg.traits import near_null_vectors
from amg.warp import Array, empty, kernel, lanes, phase, sqrt, teams


def transfer(level: Level) -> Transfer:
    vectors, k, size = near_null_vectors(level)
    rows = level.A.rows
    if (rows.offsets % size).any():
        return _on_whole_nodes(
            level, Partition(-(-rows.offsets // size) * size, rows.comm), vectors
        )
    # Without nodes, aggregates would hold hardly more rows than there are vectors.
    options = level.options.filled(theta=0.08 if size == 1 < k else 0.25)
    build = _scalar if size == k == 1 else _blockwise
    members, P, R, coarse_vectors, coarse = build(level, options, vectors, size, k)
    numbers = empty(rows.owned, np.int64)
    _number(rows.owned, members.local, members.numbering, size, numbers)
    return Transfer(P, R, {"vectors": coarse_vectors}, None, options, numbers, coarse)


def _scalar(level: Level, options: Any, vector: Array, size: int, k: int) -> tuple:
    A = level.A
    with phase("strength"):
        # The signs of A tell what is smooth only if the vector has one sign, as coarse ones do.
        given = level.depth == 0 and options.near_nullspace is not None
        signs = [A.comm.max(int((s * vector.real > 0).any())) for s in (1, -1) if given]
        test, S = strength(A, level.norms.diagonal, options.theta, absolute=sum(signs) == 2 or None)
    with phase("aggregates"):
        members = aggregate(S, options.coarsen != "pmis")
    with phase("interpolation"):
        T, coarse_vector = tentative(members, vector, size, k, level.norms)
        P = smoothed_filtered(A, test, unblocked(T), vector)
    with phase("transpose"):
        R = algebra.transpose(P, conjugate=level.symmetry != "symmetric")
    return members, P, R, coarse_vector, None


def _blockwise(level: Level, options: Any, vectors: Array, size: int, k: int) -> tuple:
    with phase("strength"):
        A = blocked(level.A, size)
        links = _links(A, level.norms.scale)
        _, S = strength(links, links.local.vals, options.theta, absolute=True)
    with phase("aggregates"):
        members = aggregate(S, options.coarsen != "pmis")
    with phase("interpolation"):
        T, coarse_vectors = tentative(members, vectors, size, k, level.norms)
        P = smoothed_blocks(A, T, level.norms.scale)
    with phase("galerkin"):
        R = P.transposed(conjugate=level.symmetry != "symmetric")
        coarse = unblocked(multiply(R, multiply(A, P), level.symmetry))
    del A
    with phase("transpose"):
        return members, unblocked(P), unblocked(R), coarse_vectors, coarse


@kernel
def _block_norms(n: int, A: Bsr, scale: Array, norms: Array) -> None:
    for node in teams(n):
        for k in lanes(A.graph.start[node], A.graph.stop[node]):
            block, j, total = A.block(k), A.graph.cols[k], 0.0
            for r in range(A.ROWS):
                for c in range(A.COLS):
                    a = A.entry(block, r, c)
                    total += abs(a * scale[node * A.ROWS + r]) * abs(a * scale[j * A.COLS + c])
            norms[k] = sqrt(total)


def _links(A: Blocked, scale: Array) -> Matrix:
    """The Frobenius norms of the blocks of D^-1/2 A D^-1/2, in which no unknown's unit counts."""
    graph = A.local.graph
    norms, scale = empty(graph.cols.size, np.float64), A.nodes.halo.extend(scale, int(A.local.ROWS))
    _block_norms(graph.n_rows, A.local, scale, norms, length=4 * graph.length)
    return A.nodes.holding(graph._replace(vals=norms))


@kernel
def _number(n: int, members: Csr, aggregates: Numbering, size: int, numbers: Array) -> None:
    for row in teams(n):
        numbers[row] = -1
        for j, _ in members.entries(row // size):
            numbers[row] = aggregates.of(j)


def _on_whole_nodes(level: Level, rows: Partition, vectors: Array) -> Transfer:
    """The transfer of a level whose partition cuts nodes, made on one that does not."""
    old, A = level.A.rows, moved(level.A, rows, rows)
    traits = {"vectors": moved_vector(vectors, old, rows)}
    made = transfer(Level(A, row_norms(A.local), level.symmetry, 0, level.options, traits))
    return made._replace(
        P=moved(made.P, old, made.P.columns),
        R=moved(made.R, made.R.rows, old),
        aggregates=moved_vector(made.aggregates, rows, old),
    )
