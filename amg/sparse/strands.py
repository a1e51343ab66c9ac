"""A matrix of repeated rows as a GPU applies it to one vector.

Such a product is bound by loads from the first-level cache, two in three of which fetch the
pattern. So a lane takes several rows that have one pattern, and fetches it once.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from amg.sparse.ell import Ell, Plane
from amg.warp import (
    Array,
    Scalar,
    atomic_add,
    cast,
    counters,
    kernel,
    lane,
    leader,
    read,
    registers,
    scramble,
    spend_registers,
    team_any,
    teams,
    unroll,
    width,
)

STRANDS = 4
FEWEST_ROWS = 2**19
"""Below this, a GPU has lanes to spare."""
_BATCH = 9
_SAMPLE, _SUITED = 128, 0.7


class Strands(NamedTuple):
    """A lane's rows lie `stride` apart. All take the first one's pattern, and the few that have
    another are done again."""

    M: Ell
    stride: int

    @property
    def items(self) -> int:
        whole, rest = divmod(self.M.n_rows, STRANDS * self.stride)
        return whole * self.stride + min(rest, self.stride)

    def first_row(self, item: int) -> int:
        return item + item // self.stride * (STRANDS - 1) * self.stride

    def rows(self, row: int) -> Iterator[tuple[int, int]]:
        """The number of each strand that reaches so far, and its distance from the first."""
        for s in unroll(STRANDS):
            if s == 0 or row < self.M.n_rows - s * self.stride:
                yield s, s * self.stride

    def products(self, row: int, x: Array, sums: list[Scalar], like: Array) -> None:
        spend_registers()
        cols, vals, shifts = self.M.cols, self.M.vals, registers(STRANDS, 0)
        for s, shift in self.rows(row):
            shifts[s] = shift if cols.ids[row + shift] == cols.ids[row] else 0
        first = cols.first(row)
        # In batches, whose loads are all on their way before the first is used.
        for part in unroll(-(-cols.LENGTH // _BATCH)):
            SIZE = min(_BATCH, cols.LENGTH - part * _BATCH)
            factors = registers(SIZE * STRANDS, cast(x, 0))
            for k in unroll(SIZE):
                j = cols.column(row, first, part * _BATCH + k)
                for s in unroll(STRANDS):
                    factors[k * STRANDS + s] = x[j + shifts[s]]
            for k in unroll(SIZE):
                a = vals.at(first, part * _BATCH + k)
                for s in unroll(STRANDS):
                    sums[s] += a * factors[k * STRANDS + s]
        for s, shift in self.rows(row):
            if s > 0 and shifts[s] == 0:
                sums[s] = cast(like, 0)
                for j, a in self.M.entries(row + shift):
                    sums[s] += a * x[j]


@kernel
def _try_strides(trials: int, n: int, cols: Plane, found: Array) -> None:
    """For each entry of a row: its distance from the diagonal, and the sampled warps it suits."""
    for trial in teams(trials):
        k = trial % cols.LENGTH
        stride = abs(cols.column(0, cols.first(n // 2), k))
        if stride >= width() and stride <= n // (2 * STRANDS):
            start: Any = np.int32(scramble(trial // cols.LENGTH + 1) >> np.uint32(1))
            row, differs = start % (n // 2 - width()) + lane(), False
            for s in unroll(STRANDS):
                differs |= cols.ids[row] != cols.ids[row + s * stride]
            differs = team_any(differs)
            if leader():
                found[2 * k] = stride
                atomic_add(found, 2 * k + 1, 0 if differs else 1)


def stride_of(cols: Plane) -> int:
    """A distance at which most rows repeat, or 0. On a grid, that is a line or a plane."""
    if (n := cols.ids.size) < FEWEST_ROWS:
        return 0
    found = counters(2 * cols.LENGTH)
    _try_strides(_SAMPLE * cols.LENGTH, n, cols, found, width=32)
    numbers = read(found).tolist()
    trials = zip(numbers[1::2], numbers[::2], strict=True)
    good = [stride for suited, stride in trials if suited > _SUITED * _SAMPLE]
    return max(good, key=lambda stride: (stride & -stride, stride), default=0)  # the best aligned
