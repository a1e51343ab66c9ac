"""From the forms in which users hold entries to each rank's `indptr`, `indices` and `data`."""

import operator
from typing import Any

import numpy as np

from amg.sparse.canonical import float_type, is_sparse, raw_arrays
from amg.sparse.global_rows import GlobalRows
from amg.sparse.localising import localised
from amg.sparse.matrix import Matrix
from amg.sparse.partition import Partition
from amg.warp import Array, current, on_gpu, put, to_host

Rows = tuple[Array, Array, Array]


def count(value: Any, name: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {value!r}") from None
    if number < 0:
        raise ValueError(f"{name} must not be negative, but is {number}")
    return number


def index_array(x: Any, name: str, ndim: int = 1) -> Array:
    x = x if on_gpu(x) else np.asarray(x)
    if x.dtype.kind not in "iu" and x.size:
        raise TypeError(f"{name} must hold whole numbers, not {x.dtype}")
    if x.ndim != ndim:
        raise ValueError(f"{name} must have {ndim} dimension(s), not the shape {x.shape}")
    return put(x, np.int32 if x.dtype == np.int32 else np.int64)


def value_array(x: Any, name: str, shape: tuple[int, ...]) -> Array:
    x = x if on_gpu(x) else np.asarray(x)
    if x.shape != shape:
        raise ValueError(f"{name} must have the shape {shape} of its indices, not {x.shape}")
    return put(x, float_type(x.dtype, name))


def own_rows(rows: Any, n_columns: Any) -> tuple[Rows, int | None]:
    """The arrays of a matrix or of `(data, indices, indptr)`, and its width if it has one."""
    if not isinstance(rows, tuple):
        indptr, cols, vals, shape = raw_arrays(rows, "rows")
        if n_columns is not None and count(n_columns, "n_columns") != shape[1]:
            raise ValueError(f"n_columns is {n_columns}, but rows has {shape[1]} columns")
        return (indptr, cols, vals), int(shape[1])
    if len(rows) != 3 or any(map(is_sparse, rows)):
        raise TypeError("rows must be a matrix or the tuple (data, indices, indptr)")
    indptr, cols = index_array(rows[2], "indptr"), index_array(rows[1], "indices")
    if not indptr.size:
        raise ValueError("indptr must have one entry more than there are rows")
    return (indptr, cols, value_array(rows[0], "data", cols.shape)), n_columns


def kept(cols: Array, vals: Array, drop_negative: bool, drop_zeros: bool) -> Array:
    keep = current().xp.ones(cols.shape, bool)
    if drop_negative:
        keep &= cols >= 0
    if drop_zeros:
        keep &= vals != 0
    return keep


def padded_rows(cols: Any, vals: Any, *drops: bool) -> Rows:
    xp, cols = current().xp, index_array(cols, "columns", 2)
    vals = value_array(vals, "values", cols.shape)
    keep = kept(cols, vals, *drops)
    indptr = xp.concatenate([xp.zeros(1, np.int64), keep.sum(1, dtype=np.int64)]).cumsum()
    return indptr, cols[keep], vals[keep]


def triplets(row: Any, col: Any, vals: Any, shape: tuple[int, int], *drops: bool) -> Rows:
    """The triplets that are kept, checked."""
    row, col = index_array(row, "rows"), index_array(col, "columns")
    if row.shape != col.shape:
        raise ValueError(f"there are {row.size} rows but {col.size} columns")
    vals = value_array(vals, "values", col.shape)
    if any(drops):
        keep = kept(col, vals, *drops)
        row, col, vals = row[keep], col[keep], vals[keep]
    for bound in (int(row.min()), int(row.max())) if row.size else ():
        if not 0 <= bound < shape[0]:
            raise ValueError(f"a triplet names row {bound}, but there are {shape[0]} rows")
    return row, col, vals


def triplet_rows(row: Array, col: Array, vals: Array, rows: Partition, dtype: Any) -> Rows:
    """Send each triplet to the owner of its row. Duplicates stay in the order of their ranks."""
    xp = current().xp
    triplets = put(row, np.int64), put(col, np.int64), put(vals if vals.size else vals.real, dtype)
    mine = (triplets[0] >= rows.first) & (triplets[0] < rows.last)
    away = [to_host(array[~mine]) for array in triplets]
    order = np.argsort(away[0], kind="stable")
    parts = rows.split(away[0][order])
    outgoing = {rank: [array[order[part]] for array in away] for rank, part in parts.items()}
    pieces = {r: list(map(put, piece)) for r, piece in rows.comm.deliver(outgoing).items()}
    pieces[rows.comm.rank] = [array[mine] for array in triplets]
    row, col, vals = (xp.concatenate([pieces[r][k] for r in sorted(pieces)]) for k in range(3))
    if not row.size:
        return xp.zeros(rows.owned + 1, np.int64), col, vals
    order = xp.argsort(row, kind="stable")
    indptr = xp.searchsorted(row[order], xp.arange(rows.first, rows.last + 1))
    return indptr, col[order], vals[order]


def whole_rows(A: Any) -> tuple[GlobalRows, tuple[int, int]]:
    """A matrix that one rank holds, ready to be cut."""
    *arrays, shape = raw_arrays(A)
    indptr, cols, vals = map(to_host, arrays)
    lengths = np.diff(indptr, prepend=0)
    if (bad := np.flatnonzero((lengths < 0) | (indptr > min(cols.size, vals.size)))).size:
        raise ValueError(f"A has a broken row pointer in row {max(bad[0] - 1, 0)}")
    span = slice(indptr[0], indptr[-1])
    vals = vals[span].astype(float_type(vals.dtype, "A"), copy=False)
    return GlobalRows(indptr - indptr[0], cols[span], vals), shape


def dealt_rows(whole: GlobalRows | None, rows: Partition, root: int) -> Rows:
    outgoing = {} if whole is None else whole.split(rows.slices())
    return rows.comm.deliver(outgoing, [root])[root]


def assembled(arrays: Rows, rows: Partition, width: Any, owned_columns: Any) -> Matrix:
    """The checked matrix, in the common type of the ranks that have entries."""
    indptr, cols, vals = arrays
    with rows.comm.agreeing() as agreement:
        width = rows.total if width is None else count(width, "n_columns")
        agreement.same["the number of columns"] = width
        agreement.dtype = float_type(vals.dtype, "A") if vals.size else None
    if agreement.dtype is None:
        with rows.comm.agreeing() as agreement:
            agreement.dtype = float_type(vals.dtype, "A")
    square = rows if width == rows.total else None
    columns = Partition.chosen(width, owned_columns, rows.comm, "owned_columns", square)
    if square and not columns.same(rows):
        raise ValueError("a square matrix's columns are partitioned like its rows")
    vals = put(vals if vals.size else vals.real, agreement.dtype)
    return localised(indptr, cols, vals, rows, columns, "A")
