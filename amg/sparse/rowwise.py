"""One number from each row: its diagonal entry or its sum."""

import numpy as np

from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.partition import Numbering
from amg.warp import Array, cast, empty, kernel, leader, team_sum, teams


@kernel
def _sums(n: int, A: Csr, columns: Numbering | None, first_row: np.int64, out: Array) -> None:
    """With `columns`, of the diagonal entry alone."""
    for row in teams(n):
        total = cast(out, 0)
        for j, a in A.entries(row):
            if columns is None:
                total += a
            elif columns.of(j) == first_row + row:
                total += a
        total = team_sum(total)
        if leader():
            out[row] = total


def _summed(A: Matrix, n: int, columns: Numbering | None) -> Array:
    out = empty(n, A.dtype)
    _sums(n, A.local, columns, np.int64(A.rows.first), out, length=A.local.length)
    return out


def row_sums(A: Matrix) -> Array:
    return _summed(A, A.rows.owned, None)


def diagonal(A: Matrix) -> Array:
    return _summed(A, max(0, min(A.rows.last, A.columns.total) - A.rows.first), A.numbering)
