"""The entry a_ji beside each a_ij."""

from typing import NamedTuple

import numpy as np

from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.planned import position
from amg.warp import Array, put


class Mirror(NamedTuple):
    """In a kernel: a transpose with sorted rows, looked up by the columns of A."""

    T: Csr
    columns: Array
    """The number in T of each column of A, or -1."""

    def size(self, row: int, j: int) -> float:
        """|a_ji|, off the diagonal."""
        at, size = position(self.T, row, self.columns[j], -1), 0.0
        if at >= 0 and j != row:
            size = abs(self.T.vals[self.T.start[row] + at])
        return size


def mirror_of(A: Matrix, T: Matrix) -> Mirror:
    """T is what `transpose` has made of A."""
    n = A.rows.owned
    ghosts = np.where(np.isin(A.ghosts, T.ghosts), n + T.ghosts.searchsorted(A.ghosts), -1)
    return Mirror(T.local, put(np.concatenate([np.arange(n), ghosts]), np.int32))
