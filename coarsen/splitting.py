"""A C/F splitting and the numbers of its coarse points."""

import numpy as np

from amg.sparse.csr import Csr
from amg.sparse.halo import gather
from amg.sparse.matrix import NO_GHOSTS, Matrix
from amg.sparse.partition import Partition
from amg.sparse.scan import nonzero
from amg.warp import Array, empty, put, to_host


class Splitting:
    """`points` lists this rank's coarse rows. `index` gives each [owned | ghost] point of A its
    [owned | ghost] coarse column, or -1."""

    def __init__(self, A: Matrix, is_coarse: Array) -> None:
        n = A.rows.owned
        self.fine = A.rows
        self.index = empty(A.local.n_cols, np.int32)
        self.points = nonzero(is_coarse[:n], self.index)
        self.coarse = Partition.of(self.points.size, A.comm)
        self.ghosts = NO_GHOSTS
        if not A.halo.idle:
            A.halo.update(self.index)
            theirs = to_host(self.index[n:])
            firsts = np.empty(theirs.size, np.int64)
            for rank, part in A.halo.sources.items():
                firsts[part] = self.coarse.offsets[rank]
            self.ghosts = (firsts + theirs)[theirs >= 0]
            places = self.coarse.owned + np.cumsum(theirs >= 0) - 1
            self.index[n:] = put(np.where(theirs >= 0, places, -1), np.int32)
        self.n_cols = self.coarse.owned + self.ghosts.size

    @property
    def share(self) -> float:
        return self.coarse.total / max(self.fine.total, 1)

    def matrix(self, local: Csr) -> Matrix:
        """The matrix with A's rows and these coarse columns."""
        return Matrix(local, self.fine, self.coarse, self.ghosts)

    def restrict(self, values: Array) -> Array:
        return None if values is None else gather(values, self.points)
