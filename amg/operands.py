"""A user's matrix on its way in."""

from __future__ import annotations

import numbers
from typing import Any, NamedTuple

import numpy as np

from amg.parcsr import ParCSR, rank_device
from amg.sparse.canonical import checked_rows, raw_arrays, values_of, without_zeros
from amg.sparse.comm import SELF, Comm
from amg.sparse.csr import Csr, double
from amg.sparse.matrix import Matrix
from amg.sparse.partition import Partition
from amg.sparse.vectors import converted
from amg.warp import Array, Device, current, on_gpu, put, select


class Operand(NamedTuple):
    """A user's matrix: clean and in double precision, and what else was learnt of it."""

    matrix: Matrix
    stored: Csr
    """The rows as they were given, zeros included."""
    dtype: np.dtype
    block_size: int | None


def device_for(A: Any, name: Any) -> Device:
    if not isinstance(A, ParCSR):
        return select(name, values_of(A))
    comm = comm_of(A)
    stays = name is None or (name == "cuda" and A.device.startswith("cuda"))
    return rank_device(A._device if stays else name, None, comm)


def comm_of(A: Any) -> Comm:
    return A._matrix.comm if isinstance(A, ParCSR) else SELF


def comparable(arguments: dict[str, Any], comm: Comm) -> dict[str, Any]:
    """What must be alike on all ranks: of a local array, only that there is one."""

    def shown(name: str, value: Any) -> Any:
        if isinstance(value, numbers.Real) and not isinstance(value, bool):
            return repr(float(value)).removesuffix(".0")
        plain = value is None or name == "sweeps" or np.isscalar(value)
        return value if plain else "given"

    return {name: shown(name, value) for name, value in arguments.items() if comm.size > 1}


def _take_distributed(A: ParCSR, name: str) -> Operand:
    """A `ParCSR` is checked already and never changes, so its arrays are shared."""
    if A.shape[0] != A.shape[1]:
        raise ValueError(f"{name} must be square, not {A.shape[0]} by {A.shape[1]}")
    matrix = A._matrix
    if A.device != current().name:
        local = Csr._make([*map(put, matrix.local[:4]), *matrix.local[4:]])
        matrix = Matrix(local, matrix.rows, matrix.columns, matrix.ghosts)
    _ = matrix.halo  # made once, for all setups and products
    clean = without_zeros(matrix.local)
    if A.dtype != double(A.dtype):
        clean = clean._replace(vals=converted(clean.vals, double(A.dtype)))
    return Operand(matrix.holding(clean), matrix.local, A.dtype, None)


def take_matrix(A: Any, copy: bool, name: str = "A") -> Operand:
    """Without `copy`, the result may read the caller's arrays in place."""
    if isinstance(A, ParCSR):
        return _take_distributed(A, name)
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
    return Operand(Matrix(clean, rows, rows), stored, dtype, block_size)


def _private(array: Array) -> Array:
    """A copy, unless moving the array to the current device will make one anyway."""
    return array.copy() if on_gpu(array) == (current().xp is not np) else array
