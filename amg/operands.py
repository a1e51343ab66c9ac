"""A user's matrix on its way in."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from amg.sparse.canonical import checked_rows, raw_arrays, values_of
from amg.sparse.comm import SELF
from amg.sparse.csr import Csr, double
from amg.sparse.matrix import Matrix
from amg.sparse.partition import Partition
from amg.sparse.vectors import converted
from amg.warp import Array, Device, current, on_gpu, select


class Operand(NamedTuple):
    """A user's matrix: clean and in double precision, and what else was learnt of it."""

    matrix: Matrix
    pattern: Csr
    """The stored positions, zeros included."""
    dtype: np.dtype
    block_size: int | None


def device_for(A: Any, name: Any) -> Device:
    return select(name, values_of(A))


def take_matrix(A: Any, copy: bool, name: str = "A") -> Operand:
    """Without `copy`, the result may read the caller's arrays in place."""
    indptr, cols, vals, shape = raw_arrays(A, name)
    if shape[0] != shape[1]:
        raise ValueError(f"{name} must be square, not {shape[0]} by {shape[1]}")
    if copy:
        indptr, cols, vals = (_private(array) for array in (indptr, cols, vals))
    clean, stored = checked_rows(indptr, cols, vals, shape[1], name)
    dtype = clean.dtype
    if dtype != double(dtype):
        clean = clean._replace(vals=converted(clean.vals, double(dtype)))
    rows, block = Partition.of(shape[0], SELF), getattr(A, "blocksize", (None, 0))
    block_size = block[0] if block[0] == block[1] else None
    return Operand(Matrix(clean, rows, rows), stored._replace(vals=None), dtype, block_size)


def _private(array: Array) -> Array:
    """A copy, unless moving the array to the current device will make one anyway."""
    return array.copy() if on_gpu(array) == (current().xp is not np) else array
