"""What the options say of each row, as arrays on the device."""

from typing import Any

import numpy as np

from amg.columns import Vectors, as_array
from amg.level import Level
from amg.options import Options
from amg.sparse.matrix import Matrix
from amg.sparse.partition import Partition
from amg.sparse.vectors import extremes
from amg.warp import Array, empty, kernel, put, tally, teams, to_host, zeros

MOST_VECTORS = 64


@kernel
def _interleaved(n: int, phase: int, block_size: int, funcs: Array) -> None:
    for i in teams(n):
        funcs[i] = (phase + i) % block_size


def take_traits(A: Matrix, options: Options) -> dict[str, Array]:
    """What the options say of each row."""
    n, block_size = A.rows.owned, options.block_size or 1
    traits = {}
    with A.comm.agreeing():
        if A.rows.total % block_size:
            raise ValueError(
                f"block_size {block_size} does not divide the {A.rows.total} rows of A"
            )
        if options.dof_func is not None:
            funcs = as_array(options.dof_func, "dof_func")
            if funcs.dtype.kind not in "biu" and funcs.size:
                raise TypeError(f"dof_func must hold whole numbers, not {funcs.dtype}")
            if funcs.shape != (n,):
                raise ValueError(f"dof_func must have the shape ({n},), not {funcs.shape}")
            traits["funcs"] = put(funcs.astype(np.int32))
        elif block_size > 1:
            traits["funcs"] = empty(n, np.int32)
            _interleaved(n, A.rows.first % block_size, block_size, traits["funcs"])
    if options.near_nullspace is not None:
        traits["vectors"] = _take_vectors(options.near_nullspace, A)
    if options.smoother == "block-jacobi" and block_size > 1:
        traits["nodes"] = node_labels(A.rows, block_size)
    return traits


def _take_vectors(given: Any, A: Matrix) -> Array:
    vectors = Vectors.take(given, A.rows, "near_nullspace")
    counts = set(A.comm.allgather(vectors.k))
    with A.comm.agreeing():
        if len(counts) > 1:
            raise ValueError(f"near_nullspace has {sorted(counts)} columns on different ranks")
        if not 0 < vectors.k <= MOST_VECTORS:
            raise ValueError(
                f"near_nullspace must have 1 to {MOST_VECTORS} columns, not {vectors.k}"
            )
        if vectors.dtype.kind == "c" and A.dtype.kind != "c":
            raise TypeError("near_nullspace is complex, but A is real")
    columns = vectors.columns(A.dtype, A.dtype)
    vectors.check_finite(columns, A.rows)
    if A.rows.total and not extremes(columns.reshape(-1), A.comm)[1]:
        raise ValueError("near_nullspace is all zeros")
    return columns.reshape(-1).copy()


@kernel
def _label(n: int, first: int, size: int, labels: Array) -> None:
    for i in teams(n):
        labels[i] = (first + i) // size


def node_labels(rows: Partition, size: int) -> Array:
    labels = empty(rows.owned, np.int64)
    _label(rows.owned, np.int64(rows.first), size, labels)
    return labels


@kernel
def _constants(n: int, phase: int, size: int, vectors: Array) -> None:
    for i in teams(n):
        vectors[i * size + (phase + i) % size] = 1


@kernel
def _count_misfits(n: int, phase: int, vectors: Array, k: int, size: int, count: Array) -> None:
    misfits = 0
    for i in teams(n):
        for c in range(size):
            misfits += 1 if vectors[i * k + c] != 0 and c != (phase + i) % size else 0
    tally(count, 0, misfits)


def _node_size(rows: Partition, vectors: Array, k: int) -> int:
    """d, if each of the first d vectors keeps to one of d interleaved unknowns, as translations
    do; otherwise 1."""
    for size in range(2, k + 1):
        if rows.total % size == 0:
            count = zeros(1, np.int64)
            _count_misfits(rows.owned, rows.first % size, vectors, k, size, count)
            if not rows.comm.sum(int(to_host(count)[0])):
                return size
    return 1


def near_null_vectors(level: Level) -> tuple[Array, int, int]:
    """The interleaved vectors, their number, and the rows of a node.

    Where none are given, each unknown of a node has a constant.
    """
    rows, size = level.A.rows, level.options.block_size
    if (vectors := level.traits.get("vectors")) is None:
        size = size or 1
        vectors = zeros(rows.owned * size, level.A.dtype)
        _constants(rows.owned, rows.first % size, size, vectors)
        return vectors, size, size
    k = rows.comm.max(vectors.size // max(rows.owned, 1))
    return vectors, k, k if level.depth else size or _node_size(rows, vectors, k)


def nodes_of(level: Level) -> tuple[Array, int]:
    """A label for each row, which the rows of a node share, and the most rows that a node has."""
    size = level.options.block_size or 1
    if level.options.method == "aggregation":
        size = near_null_vectors(level)[2]
    elif level.depth:
        # A splitting keeps some rows of a node and not others.
        return level.traits.get("nodes"), size
    return node_labels(level.A.rows, size), size
