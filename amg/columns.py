"""A user's vectors on their way in and out."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from amg.sparse import csr
from amg.sparse.canonical import float_type
from amg.sparse.csr import double
from amg.sparse.dlpack import exported, imported
from amg.sparse.partition import Partition
from amg.sparse.vectors import converted, extremes
from amg.warp import Array, current, on_gpu, put, select, to_host

BATCH = 8
"""The right-hand sides that share a pass over the matrix."""


def batches(k: int, rows: Partition, most: int = BATCH) -> list[slice]:
    """Runs of columns whose interleaved entries, with room for ghosts, can be counted in int32."""
    most = max(1, min(most, csr.INDEX_LIMIT // max(2 * rows.largest, 1)))
    return [slice(first, min(k, first + most)) for first in range(0, k, most)]


def flat(columns: Array, part: slice) -> Array:
    """Some columns of an (n, k) array, interleaved; not a copy if they are all of them."""
    return current().xp.ascontiguousarray(columns[:, part]).reshape(-1)


def as_array(x: Any, name: str = "the array") -> Array:
    x = imported(x, name)
    return x if on_gpu(x) else np.asarray(x)


class Vectors(NamedTuple):
    """A user's vector, or (n, k) array of them, and how to answer in kind."""

    array: Array
    name: str
    given: Any = None
    """What the user passed, which may be another library's array."""

    @classmethod
    def take(cls, x: Any, rows: Partition, name: str) -> Vectors:
        with rows.comm.agreeing() as agreement:
            array = as_array(x.toarray() if hasattr(x, "toarray") else x, name)
            dtype = float_type(array.dtype, name)
            if array.ndim not in (1, 2) or array.shape[0] != rows.owned:
                wanted = f"({rows.owned},) or ({rows.owned}, k)"
                raise ValueError(f"{name} must have the shape {wanted}, not {array.shape}")
            agreement.same[f"the number of columns of {name}"] = cls(array, name).k
            agreement.dtype = dtype if rows.owned or not rows.total else None
        if agreement.dtype != dtype:  # another rank's part is wider, or this one is empty
            array = (array if array.size else array.real).astype(agreement.dtype)
        return cls(array, name, x)

    @property
    def k(self) -> int:
        return self.array.shape[1] if self.array.ndim == 2 else 1

    @property
    def dtype(self) -> np.dtype:
        return float_type(self.array.dtype, self.name)

    def columns(self, dtype: Any, like: Any) -> Array:
        """An (n, k) array of `dtype` on the device; as pairs of real columns if `like` is real."""
        flat = put(self.array, dtype).reshape(-1)
        pairs = np.dtype(dtype).kind == "c" and np.dtype(like).kind != "c"
        return (flat.view(like) if pairs else flat).reshape(len(self.array), self.k * (1 + pairs))

    def check_finite(self, columns: Array, rows: Partition) -> float:
        """Refuse a NaN or an infinity, and return the greatest magnitude."""
        if not (largest := extremes(columns.reshape(-1), rows.comm)[1]) < np.inf:
            with rows.comm.agreeing():
                if (bad := np.flatnonzero(~np.isfinite(to_host(columns)).all(1))).size:
                    raise ValueError(
                        f"{self.name} has a NaN or an infinity in row {rows.first + bad[0]}"
                    )
        return largest

    def answer(self, columns: Array, dtype: Any) -> Any:
        """The result of `columns`' form as `dtype`, in this array's shape and place."""
        flat = columns.reshape(-1).view(double(dtype))
        x = (flat if flat.dtype == dtype else converted(flat, dtype)).reshape(self.array.shape)
        if not on_gpu(self.array):
            return exported(to_host(x), self.given)
        if on_gpu(x) and x.device.id == self.array.device.id:
            return exported(x, self.given)
        with select(None, self.array).active() as device:
            return exported(device.put(x), self.given)
