"""What many tests share."""

import functools
import os
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import amg
from amg.sparse.canonical import checked_rows, raw_arrays, to_library
from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.warp import gpu_count, put

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"


@functools.cache
def has_gpu():
    return gpu_count() > 0


def mpi_environment():
    """For MPICH or Open MPI with more ranks than cores, in a container."""
    return os.environ | {
        "MPIEXEC_TIMEOUT": "900",
        "MPIR_CVAR_ENABLE_HEAVY_YIELD": "1",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        "OPENBLAS_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")]),
    }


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


def exact_residual(A, x, b):
    """b - A x in rational arithmetic, rounded once."""
    A, x, rational = sp.csr_array(A).toarray(), host(x), np.frompyfunc(Fraction, 1, 1)
    (P, Q), (u, v), (c, d) = ([rational(z.real), rational(z.imag)] for z in (A, x, np.asarray(b)))
    return (c - P @ u + Q @ v).astype(float) + 1j * (d - P @ v - Q @ u).astype(float)


def as_matrix(A):
    """A SciPy matrix on the current device, as the kernels take it."""
    *arrays, shape = raw_arrays(A)
    return Matrix.serial(checked_rows(*arrays, shape[1])[0])


def as_dense(matrix):
    return host(to_library(getattr(matrix, "local", matrix))).toarray()


def noise(shape, dtype=np.float64, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(shape)
    return (x + 1j * rng.standard_normal(shape) if np.dtype(dtype).kind == "c" else x).astype(dtype)


def ragged(n, m, dtype=np.float64, seed=0, length=4):
    """A dense matrix with short rows, an empty one and one that touches every column."""
    kept = np.random.default_rng(seed + 1000).random((n, m)) < length / m
    kept[n // 3], kept[n // 2] = False, True
    return noise((n, m), dtype, seed) * kept


def scattered(dense, seed=0):
    """A `Csr` as untidy as it may be: rows in any order, unsorted, with rubbish between them."""
    rng, n = np.random.default_rng(seed), len(dense)
    size = np.count_nonzero(dense) + n
    start, stop = np.zeros((2, n), np.int32)
    cols, vals, at = np.full(size, 2**30, np.int32), np.full(size, np.nan, dense.dtype), 0
    for i in rng.permutation(n):
        js = rng.permutation(np.flatnonzero(dense[i]))
        start[i], stop[i] = at, at + js.size
        cols[start[i] : stop[i]], vals[start[i] : stop[i]] = js, dense[i, js]
        at = stop[i] + rng.integers(2)
    return Csr(put(start), put(stop), put(cols), put(vals), dense.shape[1], int(size - n))


def stored_rows(matrix):
    """Each row's columns and values as they lie, read without a kernel. A graph holds ones."""
    A = getattr(matrix, "local", matrix)
    cols = host(A.cols)
    vals = np.ones(cols.size) if A.vals is None else host(A.vals)
    return [(cols[a:b], vals[a:b]) for a, b in zip(host(A.start), host(A.stop), strict=True)]


def unpacked(matrix):
    """The dense form of a `Csr` or `Matrix`, which must keep the promises of `Csr`."""
    A, rows = getattr(matrix, "local", matrix), stored_rows(matrix)
    dense = np.zeros((A.n_rows, A.n_cols), float if A.vals is None else A.dtype)
    for i, (cols, vals) in enumerate(rows):
        assert np.unique(cols).size == cols.size and (cols >= 0).all()
        dense[i, cols] = vals
    assert A.nnz == sum(cols.size for cols, _ in rows)
    return dense


def assert_close(found, expected, dtype=np.float64):
    """Equal to the rounding of `dtype`, beside the largest entry."""
    found = host(found)
    assert found.shape == np.shape(expected)
    bound = (2e-5 if np.finfo(dtype).bits == 32 else 1e-11) * np.abs(expected).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=bound, equal_nan=False)
