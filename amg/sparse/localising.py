"""Between global column numbers and a rank's [owned | ghost] ones, on the device.

Both ways lead through the numbering [lower ghosts | owned | higher ghosts], which fits in int32
and has the order of the global one.
"""

import numpy as np

from amg.sparse import csr
from amg.sparse.canonical import checked_rows
from amg.sparse.csr import Csr
from amg.sparse.global_rows import distinct
from amg.sparse.matrix import Matrix
from amg.sparse.partition import Partition
from amg.sparse.selection import submatrix
from amg.sparse.sorting import sort_rows
from amg.warp import (
    Array,
    atomic_add,
    counters,
    empty,
    kernel,
    put,
    read,
    teams,
    to_host,
)


@kernel
def _swap_runs(n: int, cols: Array, front: int, back: int) -> None:
    """The first `front` columns change places with the `back` that follow them."""
    for k in teams(n):
        j = cols[k]
        cols[k] = j + (back if j < front else -front if j < front + back else 0)


def _swapped(A: Csr, front: int, back: int) -> Csr:
    if front and back:
        _swap_runs(A.cols.size, A.cols, front, back)
    return A


@kernel
def _list_foreign(n: int, cols: Array, first: int, last: int, places: Array, count: Array) -> None:
    for k in teams(n):
        if cols[k] < first or cols[k] >= last:
            places[atomic_add(count, 0, 1)] = k


@kernel
def _subtract(n: int, cols: Array, shift: int, out: Array) -> None:
    for k in teams(n):
        out[k] = cols[k] - shift


def localised(
    indptr: Array, cols: Array, vals: Array, rows: Partition, columns: Partition, name: str
) -> Matrix:
    """A checked copy of rows with global columns: packed, in global order, without duplicates."""
    first, owned = columns.first, columns.owned
    csr.check_count(max(cols.size, owned), f"entries or columns of {name}")
    narrow = cols.dtype == np.int32 and columns.total <= csr.INDEX_LIMIT
    cols = put(cols, np.int32 if narrow else np.int64)
    away, count = empty(cols.size, np.int32), counters(1)
    _list_foreign(cols.size, cols, np.int64(first), np.int64(columns.last), away, count)
    away = away[: read(count).item()]
    foreign = to_host(cols[away]).astype(np.int64)
    valid = (foreign >= 0) & (foreign < columns.total)
    ghosts = distinct(foreign[valid])
    places, lower = np.searchsorted(ghosts, foreign), int(np.searchsorted(ghosts, first))
    _subtract(cols.size, cols, np.int64(first - lower), ordered := empty(cols.size, np.int32))
    if foreign.size:
        ordered[away] = put(np.where(valid, places + owned * (places >= lower), -1), np.int32)
    indptr, vals = put(indptr).copy(), put(vals).copy()
    _, local = checked_rows(indptr, ordered, vals, owned + ghosts.size, name, rows.first)
    if (ends := to_host(indptr[:: max(1, indptr.size - 1)]))[0] or ends[-1] != cols.size:
        local = submatrix(local)
    return Matrix(_swapped(local, lower, owned), rows, columns, ghosts)


def in_global_order(A: Matrix) -> Matrix:
    """A packed copy whose rows are sorted by their global columns."""
    lower, owned = int(np.searchsorted(A.ghosts, A.columns.first)), A.columns.owned
    ordered = sort_rows(_swapped(submatrix(A.local), owned, lower))
    return A.holding(_swapped(ordered, lower, owned))
