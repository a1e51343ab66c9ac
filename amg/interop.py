"""A sparse matrix from the arrays of any library."""

from typing import Any

import numpy as np
import scipy.sparse

from amg.columns import as_array
from amg.sparse.canonical import float_type
from amg.warp import on_gpu, select


def csr(data: Any, indices: Any, indptr: Any, shape: tuple[int, int]) -> Any:
    """SciPy's CSR array over these arrays, or CuPy's if they are on a GPU, without a copy.

    They may be PyTorch's, JAX's or any others that have DLPack.
    """
    given = {"data": data, "indices": indices, "indptr": indptr}
    arrays = {name: as_array(array, name) for name, array in given.items()}
    places = {name: select(None, array).name for name, array in arrays.items()}
    for name, array in arrays.items():
        if array.ndim != 1:
            raise ValueError(f"{name} must have one dimension, not the shape {array.shape}")
        if name != "data" and array.dtype.kind not in "iu" and array.size:
            raise TypeError(f"{name} must hold whole numbers, not {array.dtype}")
        if places[name] != places["data"]:
            raise ValueError(f"{name} is on {places[name]}, but data on {places['data']}")
    if np.shape(shape) != (2,):
        raise ValueError(f"shape must be (rows, columns), not {shape!r}")
    data, indices, indptr = arrays.values()
    make = scipy.sparse.csr_array
    if on_gpu(data):
        import cupyx.scipy.sparse as gpu

        make = getattr(gpu, "csr_array", gpu.csr_matrix)  # the matrix class narrows int64 indices
    with select(None, data).active():
        data = data.astype(float_type(data.dtype, "data"), copy=False)
        return make((data, indices, indptr), shape=tuple(shape))
