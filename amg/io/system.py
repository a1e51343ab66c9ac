"""Decide which of a file's arrays are A, b and x0, and put them in their final form."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .limits import require_dense, require_sparse

type Stored = np.ndarray | sparse.sparray
type Contents = Stored | dict[str, Stored]


class System(NamedTuple):
    """What a file holds of A x = b; None for what it lacks."""

    A: sparse.csr_array | None
    b: np.ndarray | None
    x0: np.ndarray | None


def flatten(array: np.ndarray) -> np.ndarray:
    """One row or one column as a 1-D array, for formats that have none."""
    return array.ravel() if array.ndim == 2 and 1 in array.shape else array


def as_system(contents: Contents) -> System:
    if not isinstance(contents, dict):
        if _is_matrix(contents):
            return System(as_matrix(contents), None, None)
        return System(None, as_vector(contents), None)

    b, x0 = _named(contents, "b", "rhs"), _named(contents, "x0")
    A = _named(contents, "A")
    if A is None:
        A = _only_matrix({k: v for k, v in contents.items() if v is not b and v is not x0})
    if A is None and b is None and x0 is None:
        return as_system(only_array(contents))
    system = System(
        None if A is None else as_matrix(A),
        None if b is None else as_vector(b),
        None if x0 is None else as_vector(x0),
    )
    if system.A is not None:
        for name, vector, size in zip(("b", "x0"), system[1:], system.A.shape, strict=True):
            if vector is not None and len(vector) != size:
                rows, columns = system.A.shape
                raise ValueError(f"A is {rows} x {columns} but {name} has {len(vector)} rows")
    return system


def unread_vectors(contents: Contents, system: System) -> str:
    """The names of what could be the b that a system lacks."""
    if not isinstance(contents, dict) or system.A is None or system.b is not None:
        return ""
    n, x0 = system.A.shape[0], _named(contents, "x0")
    vectors = {name: x for name, x in contents.items() if x.shape in ((n,), (n, 1)) and x is not x0}
    return _listed(vectors) if n > 1 else ""


def only_array(contents: dict[str, Stored]) -> Stored:
    numeric = {name: item for name, item in contents.items() if item.dtype.kind in "biufc"}
    if not numeric:
        raise ValueError("holds no matrix or vector")
    if len(numeric) > 1:
        raise ValueError(f"holds {_listed(numeric)}; name the ones to use A, b and x0")
    return next(iter(numeric.values()))


def as_matrix(stored: Stored) -> sparse.csr_array:
    if stored.shape == (1,):
        stored = stored.reshape(1, 1)
    if stored.ndim != 2:
        raise ValueError(f"holds an array of shape {stored.shape}, not a matrix")
    dtype = _scalar_type(stored)
    if isinstance(stored, np.ndarray):
        require_sparse(stored.shape[0], stored.shape[1], int(np.count_nonzero(stored)))
        return sparse.csr_array(stored.astype(dtype, copy=False))
    require_sparse(stored.shape[0], stored.shape[1], 0)
    _check_indices(stored)
    A = sparse.csr_array(stored.astype(dtype, copy=False))
    A.sum_duplicates()
    return A


def as_vector(stored: Stored) -> np.ndarray:
    if stored.ndim not in (1, 2):
        raise ValueError(f"holds an array of shape {stored.shape}, not a matrix or vector")
    dtype = _scalar_type(stored)
    if not isinstance(stored, np.ndarray):
        _check_indices(stored)
        require_dense(stored.shape[0] * (stored.shape[1] if stored.ndim == 2 else 1) * 16)
        stored = flatten(stored.toarray())
    return np.ascontiguousarray(stored, dtype)


def _is_matrix(stored: Stored) -> bool:
    if stored.ndim != 2:
        return False
    rows, columns = stored.shape
    return rows == columns or (sparse.issparse(stored) and min(rows, columns) != 1)


def _named(contents: dict[str, Stored], *names: str) -> Stored | None:
    """A variable of that name, or else a struct's field."""
    for name in names:
        if name in contents:
            return contents[name]
    fields = {key: item for key, item in contents.items() if key.rpartition(".")[2] in names}
    return only_array(fields) if fields else None


def _only_matrix(contents: dict[str, Stored]) -> Stored | None:
    matrices = {name: item for name, item in contents.items() if _is_matrix(item)}
    matrices = {name: item for name, item in matrices.items() if sparse.issparse(item)} or matrices
    return only_array(matrices) if matrices else None


def _listed(contents: dict[str, Stored]) -> str:
    return ", ".join(map(repr, list(contents)[:8])) + ", ..." * (len(contents) > 8)


def _scalar_type(stored: Stored) -> np.dtype:
    dtype = stored.dtype
    if dtype.kind not in "biufc":
        raise ValueError(f"holds values of type {dtype}, not numbers")
    return np.dtype(dtype.char if dtype.char in "fF" else complex if dtype.kind == "c" else float)


def _check_indices(A: sparse.sparray) -> None:
    """SciPy's compiled routines trust these arrays, and its loaders do not check them."""
    if A.format not in ("csr", "csc", "bsr"):
        return
    if (A.indptr[1:] < A.indptr[:-1]).any():
        raise ValueError("the sparse matrix's pointers (indptr) decrease")
    name, size = ("row", A.shape[0]) if A.format == "csc" else ("column", A.shape[-1])
    if A.format == "bsr":
        name, size = "block column", size // A.blocksize[1]
    for index in (A.indices.min(), A.indices.max()) if A.indices.size else ():
        if not 0 <= index < size:
            raise ValueError(f"{name} index {index} is out of range (0 to {size - 1})")
