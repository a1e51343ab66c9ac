"""Notice a gradual scaling of the columns, which the rows' own scales can hide.

It leaves rows whose sum opposes their diagonal. A small residual then says little about the error.
"""

from typing import Literal

import numpy as np

from amg.equilibration import Balance
from amg.sparse.algebra import transpose
from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.survey import RowNorms, row_norms
from amg.warp import (
    Array,
    cast,
    counters,
    empty,
    kernel,
    leader,
    read,
    real,
    tally_max,
    team_any,
    team_sum,
    teams,
)

Grading = Literal["none", "shown", "hidden"]
"""Where the columns' sums are sound, the row norms show all of a scaling."""

_EVEN = 100
_NOISE = 2e-7
"""What single precision may leave of a row's sum, as a share of its norm."""
_DEPTH = 3
"""Where couplings have both signs, a boundary leaves such rows too, and this deep in a corner."""


@kernel
def _mark_negative_sums(n: int, A: Csr, scale: Array, marks: Array, found: Array) -> None:
    negative, mixed = 0, 0
    for row in teams(n):
        total = cast(A.vals, 0)
        for j, a in A.entries(row):
            total += a
            mixed = 1 if j != row and real(a * scale[row]) > _NOISE else mixed
        mark = 1 if real(team_sum(total) * scale[row]) < -_NOISE else 0
        negative = max(negative, mark)
        if leader():
            marks[row] = mark
    tally_max(found, 0, negative)
    tally_max(found, 1, mixed)


@kernel
def _erode(n: int, A: Csr, marks: Array, inner: Array) -> None:
    """Keep the marks of the rows whose neighbours are all marked."""
    for row in teams(n):
        borders = marks[row] == 0
        for j, _ in A.entries(row):
            borders |= marks[j] == 0
        borders = team_any(borders)
        if leader():
            inner[row] = 0 if borders else 1


def _has_negative_sums(A: Matrix, norms: RowNorms) -> bool:
    local, n = A.local, A.rows.owned
    marks, found = empty(n, np.uint8), counters(2)
    _mark_negative_sums(n, local, norms.scale, marks, found, length=local.length)
    negative, mixed = A.comm.max(read(found))
    if not (negative and mixed):
        return bool(negative)
    for _ in range(_DEPTH):
        _erode(
            n, local.graph, A.halo.extend(marks), marks := empty(n, np.uint8), length=local.length
        )
    return bool(A.comm.max(int(marks.any())))


def grading_of(A: Matrix, norms: RowNorms, balance: Balance) -> Grading:
    if balance.dominance > 0.5 - _NOISE / 2 or not _has_negative_sums(A, norms):
        return "none"
    if _has_negative_sums(T := transpose(A), row_norms(T.local)):
        return "hidden"
    # Balance equations have such rows too, but even norms and sound columns.
    return "shown" if balance.largest > _EVEN * balance.smallest else "none"
