"""Local matrices set one above the other, and their ghost columns renumbered."""

import numpy as np

from amg.sparse.csr import Csr, check_count
from amg.warp import Array, current, empty, grown, kernel, lanes, pick, teams


@kernel
def _shift(n: int, A: Csr, by: int, start: Array, stop: Array) -> None:
    for row in teams(n):
        start[row], stop[row] = A.start[row] + by, A.stop[row] + by


def extended(array: Array, used: int, size: int, in_place: bool = True) -> Array:
    """Room for `size` entries or more that begins with the `used` ones. An array that was cut from
    the start of a larger one may grow back into that, `in_place`."""
    if array is None:
        return None
    if not used:
        return empty(size, array.dtype)
    whole = array if array.base is None else array.base
    return whole if in_place and whole.size >= size else grown(array[:used], size)


def stack(blocks: list[Csr], n_cols: int, in_place: bool = False) -> Csr:
    """The blocks' rows in order; a copy unless there is just one, or the first has room for the
    others and may be used up."""
    first, *others = blocks
    if not others:
        return first._replace(n_cols=n_cols)
    n = sum(block.n_rows for block in blocks)
    size = check_count(sum(block.cols.size for block in blocks), "entries")
    row, at = first.n_rows, first.cols.size
    start, stop = (extended(bounds, row, n, in_place)[:n] for bounds in first[:2])
    cols = extended(first.cols, at, size, in_place)[:size]
    vals: Array = None if first.vals is None else extended(first.vals, at, size, in_place)[:size]
    for block in others:
        _shift(block.n_rows, block.graph, at, start[row:], stop[row:])
        current().copy(cols[at:], block.cols)
        if vals is not None:
            current().copy(vals[at:], block.vals)
        row, at = row + block.n_rows, at + block.cols.size
    return Csr(start, stop, cols, vals, n_cols, sum(block.nnz for block in blocks))


@kernel
def _renumber(n: int, rows: Array, A: Csr, owned: int, places: Array) -> None:
    for item in teams(n):
        row = pick(rows, item)
        for k in lanes(A.start[row], A.stop[row]):
            if A.cols[k] >= owned:
                A.cols[k] = owned + places[A.cols[k] - owned]


def renumber_ghosts(A: Csr, owned: int, places: np.ndarray, rows: Array = None) -> None:
    """Move ghost column g to ghost `places[g]`, in place; in the listed `rows`, or in all."""
    if not np.array_equal(places, np.arange(places.size)):
        n, graph = A.n_rows if rows is None else rows.size, A._replace(vals=None)
        _renumber(n, rows, graph, owned, current().put(places, np.int32), length=A.length)
