"""A matrix of repeated rows as a CPU applies it, with vector instructions."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from amg.sparse.ell import Ell, Plane
from amg.sparse.row_products import row_products
from amg.warp import (
    VECTOR,
    Array,
    add_products,
    cast,
    first_item,
    last_item,
    offset,
    prefetch,
    registers,
    scratch,
    unroll,
)

BATCH = 8 * VECTOR
"""The rows that are taken at a time, a power of two."""
MIDDLE = VECTOR // 2


def _announce(x: Array, row: int, K: int) -> None:
    """Ask for the cache lines of a tile in the next batch. For one vector a CPU does so itself."""
    if x is not None and K > 1:
        LINE = 64 // x.dtype.itemsize
        for line in unroll(-(-VECTOR * K // LINE)):
            prefetch(x, (row + BATCH) * K + line * LINE)


class Runs(NamedTuple):
    """A real `Ell` whose rows repeat, as a CPU applies it to K interleaved vectors.

    VECTOR rows are K instructions for each entry, as the rows of a warp are one: all take the
    middle one's pattern, and the few that have another are done again. No entry lies further than
    `reach` from the diagonal.
    """

    M: Ell
    reach: int

    def _tile(self, row: int, x: Array, sums: Array, K: int) -> None:
        dtype = x.dtype if x.dtype.itemsize > sums.dtype.itemsize else sums.dtype
        tile = scratch(dtype, VECTOR * K)
        for i in unroll(VECTOR * K):
            tile[i] = 0
        for j, a in self.M.entries(row + MIDDLE):
            for r in unroll(K):
                add_products(offset(tile, r * VECTOR), a, offset(x, (j - MIDDLE) * K + r * VECTOR))
        for i in unroll(VECTOR * K):
            sums[i] = tile[i]

    def _is_inside(self, row: int, n: int) -> bool:
        """Whether a tile reads nothing beyond the ends of x."""
        inside = row + VECTOR <= n
        if inside and (row < self.reach or row + VECTOR + self.reach > n):
            for j, _ in self.M.entries(row + MIDDLE):
                inside &= (j >= MIDDLE) & (j - MIDDLE + VECTOR <= n)
        return inside

    def batches(self, n: int) -> Iterator[int]:
        """The first row of each of this thread's batches."""
        for first in range(first_item(), last_item(n), BATCH):  # noqa: UP028
            yield first

    def size(self, first: int, n: int) -> int:
        return min(BATCH, last_item(n) - first)

    def products(self, first: int, n: int, x: Array, sums: Array, K: int, others: Any) -> None:
        """Those of a batch, interleaved like x. The caller goes through `others` one by one,
        which leaves memory idle, so their next batch is asked for meanwhile."""
        ids, end = self.M.cols.ids, first + self.size(first, n)
        for row in range(first, end, VECTOR):
            _announce(x, row + self.reach, K)
            for k in unroll(len(others)):
                _announce(others[k], row, K)
            taken, alike = -1, False
            if self._is_inside(row, n):
                self._tile(row, x, offset(sums, (row - first) * K), K)
                taken, alike = ids[row + MIDDLE], True
                for i in unroll(VECTOR):
                    alike &= ids[row + i] == taken
            if not alike:
                for single in range(row, min(row + VECTOR, end)):
                    if ids[single] != taken:
                        totals = registers(K, cast(sums, 0))
                        row_products(self.M, single, x, totals, K)
                        for r in unroll(K):
                            sums[(single - first) * K + r] = totals[r]


def fold(terms: Array, K: int) -> None:
    """Add up a batch's terms for each of K vectors, into the first K."""
    for step in unroll(BATCH.bit_length() - 1):
        HALF = (BATCH >> (step + 1)) * K
        for at in range(HALF):
            terms[at] += terms[at + HALF]


def reach_of(cols: Plane) -> int:
    """That of `Runs` on these patterns, or 0 where they do not lend themselves to it."""
    n = cols.ids.size
    tiles, reach = cols.ids[: n & -VECTOR].reshape(-1, VECTOR)[::7], int(np.abs(cols.data).max())
    if not tiles.size or (tiles == tiles[:, MIDDLE, None]).mean() < 0.7:
        return 0
    return max(reach, 1)
