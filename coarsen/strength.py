"""Which entries of a matrix are strong."""

from typing import Any, NamedTuple

import numpy as np

from amg.sparse.csr import Csr
from amg.sparse.ell import Ell, Masked
from amg.sparse.matrix import Matrix
from amg.sparse.selection import WRITING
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
    warp_size,
)

# A uniform stencil puts entries exactly on a threshold. This margin, not rounding, decides them.
_TIE = 1 + 1e-11
_FEW_ROWS = 2**19  # for which the wait for a count costs more than a poor guess does


class Strength(NamedTuple):
    """The test itself, in place of a flag for each entry: a_ij is strong if a_ij factor_i > 1.

    `funcs` gives the kind of unknown of each [owned | ghost] column, or is None.
    """

    A: Any
    factor: Array
    funcs: Array
    ABSOLUTE: bool

    def reading(self, A: Matrix) -> "Strength":
        """The test for a kernel that needs only `entries` and `steps` of its matrix."""
        return Strength(A.readable, *self[1:])

    def alike(self, i: int, j: int) -> bool:
        return self.funcs is None or self.funcs[i] == self.funcs[j]

    def size(self, a: Scalar) -> Scalar:
        return abs(a) if self.ABSOLUTE else real(a)

    def strong(self, i: int, j: int, a: Scalar) -> bool:
        return self.size(a) * self.factor[i] > 1 and j != i and self.alike(i, j)


def _list_strong(test: Strength, row: int, factor: float, S: Csr) -> int:
    at = S.start[row]
    for j, a, live in test.A.steps(row):
        strong = live & (test.size(a) * factor > 1) & (j != row) & test.alike(row, j)
        before, step = prefix_count(strong)
        if strong or warp_size() == 1:
            S.cols[at + before] = j
        at += step
    if leader():
        S.stop[row] = at
    return at - S.start[row]


def _mask_strong(test: Strength, row: int, factor: float, S: Masked) -> int:
    mask, count = cast(S.masks, 0), 0
    for k in range(S.cols.LENGTH):
        j, a = test.A.entry(row, k)
        if test.size(a) * factor > 1 and j != row and test.alike(row, j):
            mask |= cast(S.masks, 1) << cast(S.masks, k)
            count += 1
    S.masks[row] = mask
    return count


@kernel
def _find_strong(
    n: int, test: Strength, diagonal: Array, limits: Any, store: Any, S: Any, count: Array
) -> None:
    A, found = test.A, 0
    theta, max_row_sum = limits
    for row in teams(n):
        sign = 1.0 if test.ABSOLUTE or real(diagonal[row]) < 0 else -1.0
        largest, total = 0.0, cast(diagonal, 0)
        for j, a in A.entries(row):
            if test.alike(row, j):
                total += a
                largest = max(largest, sign * test.size(a) if j != row else 0.0)
        largest, total = team_max(largest), team_sum(total)
        dominant = max_row_sum < 1 and abs(total) > max_row_sum * _TIE * abs(diagonal[row])
        factor = 0.0 if dominant or largest == 0 else sign / (max(theta * _TIE, 1e-30) * largest)
        strong = store(test, row, factor, S)
        if leader():
            test.factor[row] = factor
            found += strong
    tally(count, 0, found)


def strength(
    A: Matrix,
    diagonal: Array,
    theta: float,
    max_row_sum: float = 1.0,
    funcs: Array = None,
    absolute: bool | None = None,
    lean: bool = False,
) -> tuple[Strength, Matrix]:
    """The test, and the graph S whose row i lists the points that i strongly depends on.

    `absolute` compares magnitudes and not real parts; left out, it does so for a complex A.
    A `lean` S is good for `pmis` and `coarsen_again`: it may be `Masked`, and its `nnz` a guess.
    """
    local, rows, n = A.local, A.readable, A.local.n_rows
    funcs = None if funcs is None else A.halo.extend(funcs)
    absolute = A.dtype.kind == "c" if absolute is None else absolute
    test = Strength(local, empty(n, np.float64), funcs, absolute)
    count, limits = counters(1), (float(theta), float(max_row_sum))
    S: Any
    if lean and isinstance(rows, Ell) and rows.cols.LENGTH < 64:
        masks = empty(n, np.int32 if rows.cols.LENGTH < 32 else np.int64)
        S = Masked(rows.cols, masks, None, local.n_cols, 0)
        _find_strong(n, test.reading(A), diagonal, limits, _mask_strong, S, count, width=1)
    else:
        S = local._replace(
            stop=empty(n, np.int32), cols=empty(local.cols.size, np.int32), vals=None
        )
        length = WRITING * local.length
        _find_strong(n, test, diagonal, limits, _list_strong, S, count, length=length)
    _ = A.halo  # S shares it
    nnz = local.nnz // 2 if lean and n < _FEW_ROWS else int(read(count)[0])
    return test, A.holding(S._replace(nnz=nnz))
