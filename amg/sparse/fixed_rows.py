"""Rows that only fix their unknown, as those of a Dirichlet boundary do.

Their columns usually stay, which makes a symmetric problem's matrix nonsymmetric. Once x has its
fixed values, only the couplings among the free unknowns count.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.selection import Picks, sift
from amg.sparse.survey import RowNorms, symmetry
from amg.warp import Array, cast, counters, empty, kernel, read, tally, teams


@kernel
def _mark(n: int, norms: RowNorms, among: Array, fixed: Array, scale: Array, count: Array) -> None:
    found = 0
    for i in teams(n):
        alone = abs(norms.diagonal[i]) > (1 - 1e-15) * abs(norms.d[i])
        if among is not None:
            alone &= among[i] != 0
        fixed[i], scale[i] = 1 if alone else 0, cast(scale, 0) if alone else norms.scale[i]
        found += 1 if alone else 0
    tally(count, 0, found)


@kernel
def _satisfy(n: int, fixed: Array, diagonal: Array, b: Array, x: Array, k: int) -> None:
    for i in teams(n):
        if fixed[i] != 0:
            for c in range(k):
                x[i * k + c] = b[i * k + c] / diagonal[i]


class _Uncoupled(NamedTuple):
    A: Csr
    fixed: Array

    def picks(self, row: int) -> Picks:
        for j, a, live in self.A.steps(row):
            yield live & ((j == row) | ((self.fixed[row] | self.fixed[j]) == 0)), j, a


class FixedRows(NamedTuple):
    flags: Array
    diagonal: Array
    hermitian: bool
    """Whether the couplings among the free unknowns are."""

    def satisfy(self, x: Array, b: Array, k: int) -> None:
        """Give k interleaved vectors their fixed values."""
        _satisfy(self.flags.size, self.flags, self.diagonal, b, x, k)

    def uncoupled(self, A: Matrix) -> Matrix:
        """A without the couplings of the fixed unknowns."""
        local, rule = A.local, _Uncoupled(A.local, A.halo.extend(self.flags))
        return A.holding(sift(rule, local, local.n_cols, A.dtype, local.length))


def fixed_rows(
    A: Matrix, norms: RowNorms, precision: Any, old: FixedRows | None = None
) -> FixedRows | None:
    """None if there are none. An update keeps the P that was made for the `old` ones, so it cannot
    gain rows or symmetry."""
    n, count = A.rows.owned, counters(1)
    flags, scale = empty(n, np.uint8), empty(n, A.dtype)
    _mark(n, norms, old and old.flags, flags, scale, count)
    if not A.comm.sum(read(count).item()):
        return None
    hermitian = (not old or old.hermitian) and symmetry(A, scale, precision) == "hermitian"
    return FixedRows(flags, norms.diagonal, hermitian)
