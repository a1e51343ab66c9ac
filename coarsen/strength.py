"""Which entries of a matrix are strong."""

from typing import NamedTuple

import numpy as np

from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.warp import (
    Array,
    Scalar,
    cast,
    counters,
    empty,
    kernel,
    leader,
    prefix_count,
    read,
    real,
    tally,
    team_max,
    team_sum,
    teams,
    width,
)

# A uniform stencil puts entries exactly on a threshold. This margin, not rounding, decides them.
_TIE = 1 + 1e-11


class Strength(NamedTuple):
    """The test itself, in place of a flag for each entry: a_ij is strong if a_ij factor_i > 1.

    `funcs` gives the kind of unknown of each [owned | ghost] column, or is None.
    """

    A: Csr
    factor: Array
    funcs: Array
    ABSOLUTE: bool

    def alike(self, i: int, j: int) -> bool:
        return self.funcs is None or self.funcs[i] == self.funcs[j]

    def size(self, a: Scalar) -> Scalar:
        return abs(a) if self.ABSOLUTE else real(a)

    def strong(self, i: int, j: int, a: Scalar) -> bool:
        return self.size(a) * self.factor[i] > 1 and j != i and self.alike(i, j)


@kernel
def _find_strong(
    n: int, test: Strength, diagonal: Array, theta: float, max_row_sum: float, S: Csr, count: Array
) -> None:
    A, found = test.A, 0
    for row in teams(n):
        sign = 1.0 if test.ABSOLUTE or real(diagonal[row]) < 0 else -1.0
        largest, total = 0.0, cast(A.vals, 0)
        for j, a in A.entries(row):
            if test.alike(row, j):
                total += a
                largest = max(largest, sign * test.size(a) if j != row else 0.0)
        largest, total = team_max(largest), team_sum(total)
        dominant = max_row_sum < 1 and abs(total) > max_row_sum * _TIE * abs(diagonal[row])
        factor = 0.0 if dominant or largest == 0 else sign / (max(theta * _TIE, 1e-30) * largest)
        at = A.start[row]
        for j, a, live in A.steps(row):
            strong = live and test.size(a) * factor > 1 and j != row and test.alike(row, j)
            before, step = prefix_count(strong)
            if strong or width() == 1:
                S.cols[at + before] = j
            at += step
        if leader():
            test.factor[row], S.stop[row] = factor, at
            found += at - A.start[row]
    tally(count, 0, found)


def strength(
    A: Matrix,
    diagonal: Array,
    theta: float,
    max_row_sum: float = 1.0,
    funcs: Array = None,
    absolute: bool = False,
) -> tuple[Strength, Matrix]:
    """The test, and the graph S whose row i lists the points that i strongly depends on."""
    local, n = A.local, A.local.n_rows
    funcs = None if funcs is None else A.halo.extend(funcs)
    test = Strength(local, empty(n, np.float64), funcs, absolute or A.dtype.kind == "c")
    S = local._replace(stop=empty(n, np.int32), cols=empty(local.cols.size, np.int32), vals=None)
    count = counters(1)
    _find_strong(n, test, diagonal, float(theta), float(max_row_sum), S, count, length=local.length)
    _ = A.halo  # S shares it
    return test, A.holding(S._replace(nnz=int(read(count)[0])))
