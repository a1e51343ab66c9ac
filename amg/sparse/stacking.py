"""Local matrices set one above the other, and their ghost columns renumbered."""

import numpy as np

from amg.sparse.csr import Csr, check_count, values
from amg.warp import Array, current, empty, kernel, lanes, pick, teams


@kernel
def _shift(n: int, A: Csr, by: int, start: Array, stop: Array) -> None:
    for row in teams(n):
        start[row], stop[row] = A.start[row] + by, A.stop[row] + by


def stack(blocks: list[Csr], n_cols: int) -> Csr:
    """The blocks' rows in order; a copy unless there is just one."""
    if len(blocks) == 1:
        return blocks[0]._replace(n_cols=n_cols)
    n = sum(block.n_rows for block in blocks)
    size = check_count(sum(block.cols.size for block in blocks), "entries")
    start, stop, cols = empty(n, np.int32), empty(n, np.int32), empty(size, np.int32)
    vals = values(size, blocks[0].dtype)
    row = at = 0
    for block in blocks:
        _shift(block.n_rows, block._replace(vals=None), at, start[row:], stop[row:])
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
