"""What many tests share."""

import functools
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import amg
from amg.sparse.canonical import checked_rows, raw_arrays, to_library
from amg.sparse.matrix import Matrix
from amg.warp import gpu_count

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"


@functools.cache
def has_gpu():
    return gpu_count() > 0


def real_matrix(name):
    """A system of the public collection, which is kept beside the checkout."""
    if not (path := SHARED / "matrices" / f"{name}.mtx.gz").exists():
        pytest.skip(f"{path.name} is not there")
    return amg.read(path).A


def on(device, x):
    """A SciPy matrix or a NumPy array as a user of that device would hold it."""
    if device == "cpu":
        return x
    import cupy
    import cupyx.scipy.sparse

    return cupyx.scipy.sparse.csr_matrix(sp.csr_matrix(x)) if sp.issparse(x) else cupy.asarray(x)


def host(x):
    return x.get() if hasattr(x, "get") and not sp.issparse(x) else x


def relative_residual(A, x, b):
    return np.linalg.norm(b - A @ host(x)) / np.linalg.norm(b)


def as_matrix(A):
    """A SciPy matrix on the current device, as the kernels take it."""
    *arrays, shape = raw_arrays(A)
    return Matrix.serial(checked_rows(*arrays, shape[1])[0])


def as_dense(matrix):
    return host(to_library(getattr(matrix, "local", matrix))).toarray()
