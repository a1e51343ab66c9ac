"""From a user's matrix to checked rows: sorted, without duplicates, finite."""

import sys
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from amg.sparse.csr import Csr, check_count
from amg.sparse.dlpack import imported
from amg.sparse.selection import Picks, select, submatrix
from amg.sparse.sorting import sort_rows
from amg.warp import (
    Array,
    cast,
    counters,
    current,
    kernel,
    lanes,
    lockstep,
    on_gpu,
    put,
    read,
    tally_max,
    teams,
    zeros,
)

_BOUNDS, _COLUMN, _VALUE, _ORDER, _ZERO = range(5)
_LARGEST = float(np.finfo(float).max)


def is_sparse(A: Any) -> bool:
    gpu = sys.modules.get("cupyx.scipy.sparse")
    return scipy.sparse.issparse(A) or (gpu is not None and gpu.issparse(A))


def values_of(A: Any) -> Any:
    """An array that shows on which device a user's matrix is."""
    return A.data if is_sparse(A) and hasattr(A, "data") else imported(A, "A")


def float_type(dtype: Any, name: str) -> np.dtype:
    """The floating-point type in which values of `dtype` are taken."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "biufc":
        raise TypeError(f"{name} must hold numbers, not {dtype}")
    if dtype.char in "fdFD":
        return np.dtype(dtype.char)
    return np.dtype({"e": np.float32, "G": np.complex128}.get(dtype.char, np.float64))


def raw_arrays(A: Any, name: str = "A") -> tuple[Array, Array, Array, tuple[int, int]]:
    """`indptr`, `indices`, `data` and the shape, where the matrix lives; A is not changed."""
    if not is_sparse(A):
        kind, A = type(A).__name__, imported(A, name)
        A = A if on_gpu(A) else np.asarray(A)
        if A.dtype.kind not in "biufc":
            raise TypeError(f"{name} must be a sparse matrix or an array of numbers, not {kind}")
    if A.ndim != 2:
        raise ValueError(f"{name} must have two dimensions, not the shape {A.shape}")
    check_count(A.shape[0], f"rows of {name}")
    if not on_gpu(values_of(A)):
        if getattr(A, "format", None) != "csr":
            A = scipy.sparse.csr_array(A.astype(float_type(A.dtype, name), copy=False))
        return A.indptr, A.indices, A.data, A.shape
    xp = sys.modules["cupy"]
    with values_of(A).device:
        if on_gpu(A):
            rows, cols = xp.nonzero(A)
            data = A[rows, cols]
        elif A.format == "csr":
            return A.indptr, A.indices, A.data, A.shape
        else:
            # CuPy's own conversion adds duplicates with atomics, in an order that varies.
            coo = A.tocoo()
            order = xp.argsort(coo.row)
            rows, cols, data = coo.row[order], coo.col[order], coo.data[order]
        return xp.searchsorted(rows, xp.arange(A.shape[0] + 1)), cols, data, A.shape


@kernel
def _find_faults(n: int, A: Csr, faults: Array) -> None:
    """For each kind of fault, n minus the first row that has it."""
    bounds, column, value, order, zero = 0, 0, 0, 0, 0
    for row in teams(n):
        start, stop, mark = A.start[row], A.stop[row], n - row
        if start < 0 or stop < start or stop > A.nnz:
            bounds = max(bounds, mark)
        else:
            for k in lanes(start, stop):
                j, size = A.cols[k], abs(A.vals[k])
                before = A.cols[k - 1] if k > start else -1
                if not (j > before and j < A.n_cols and size > 0 and size <= _LARGEST):
                    column = max(column, mark if j < 0 or j >= A.n_cols else 0)
                    value = max(value, 0 if size <= _LARGEST else mark)
                    order = max(order, mark if j <= before else 0)
                    zero = max(zero, mark if size == 0 else 0)
    tally_max(faults, _BOUNDS, bounds)
    tally_max(faults, _COLUMN, column)
    tally_max(faults, _VALUE, value)
    tally_max(faults, _ORDER, order)
    tally_max(faults, _ZERO, zero)


class _Merged(NamedTuple):
    """Sorted rows with their duplicates summed in order, and without zeros if so asked."""

    A: Csr
    KEEP_ZEROS: bool

    def picks(self, row: int) -> Picks:
        A = self.A
        start, stop = A.start[row], A.stop[row]
        for k, live in lockstep(start, stop):
            j, total = A.cols[k], cast(A.vals, 0)
            first, other = live and (k == start or A.cols[k - 1] != j), k
            while first and other < stop and A.cols[other] == j:
                total += A.vals[other]
                other += 1
            yield first and (self.KEEP_ZEROS or total != 0), j, total


def _merged(A: Csr, keep_zeros: bool) -> Csr:
    return select(_Merged(A, keep_zeros), A.n_rows, A.n_cols, A.dtype, A.length)


def without_zeros(A: Csr) -> Csr:
    """Packed rows less their stored zeros; A itself if it has none."""
    return A if bool(A.vals.all()) else _merged(A, False)


def _indices(array: Array, limit: int) -> Array:
    if array.dtype != np.int32:
        array = array.clip(-1, limit)  # so that a wild index stays wild in 32 bits
    return put(array, np.int32)


def checked_rows(
    indptr: Array, cols: Array, vals: Array, n_cols: int, name: str = "A", first_row: int = 0
) -> tuple[Csr, Csr]:
    """Clean packed rows on the current device, without and with the stored zeros.

    Arrays that are clean already are used in place.
    """
    nnz, n_cols = check_count(min(cols.size, vals.size), f"entries of {name}"), int(n_cols)
    check_count(n_cols, f"columns of {name}")
    vals = put(vals[:nnz], float_type(vals.dtype, name))
    A = Csr.packed(_indices(indptr, nnz + 1), _indices(cols[:nnz], n_cols), vals, n_cols)
    faults = _faults(A, name, first_row)
    if faults[_ORDER]:
        A = _merged(sort_rows(A), True)
        faults = _faults(A, name, first_row)
    return _merged(A, False) if faults[_ZERO] else A, A


def _faults(A: Csr, name: str, first_row: int) -> np.ndarray:
    found = counters(5)
    _find_faults(A.n_rows, A, found, length=A.length)
    faults = read(found)
    causes = ("a broken row pointer", "a column index out of range", "a NaN or an infinity")
    for mark, cause in zip(faults, causes, strict=False):
        if mark:
            raise ValueError(f"{name} has {cause} in row {first_row + A.n_rows - mark}")
    return faults


def to_library(A: Csr) -> Any:
    """A sorted copy as SciPy's or CuPy's CSR, whichever suits the current device."""
    A = sort_rows(submatrix(A))
    xp = current().xp
    indptr = xp.concatenate([zeros(1, np.int32), A.stop])
    if xp is np:
        return scipy.sparse.csr_array((A.vals, A.cols, indptr), (A.n_rows, A.n_cols))
    import cupyx.scipy.sparse

    return cupyx.scipy.sparse.csr_matrix((A.vals, A.cols, indptr), (A.n_rows, A.n_cols))
