"""Rows of a matrix times vectors, as kernels sum them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from amg.sparse.csr import Csr
from amg.sparse.ell import Ell, Plane
from amg.warp import (
    VECTOR,
    Array,
    Scalar,
    add_products,
    aligned,
    cast,
    first_item,
    lane,
    last_item,
    offset,
    registers,
    scratch,
    unroll,
    warp_size,
    width,
)

_BATCH = 8 * VECTOR
_LOADS = 6
MIDDLE = VECTOR // 2


def _in_flight(M: Csr, row: int, x: Array, sums: list[Scalar]) -> None:
    """A lane loads its few entries together, and so waits for memory twice and not twice each."""
    stop = M.stop[row]
    for base in range(M.start[row] + lane(), stop, _LOADS * width()):
        cols, vals = registers(_LOADS, 0), registers(_LOADS, cast(M.vals, 0))
        for u in unroll(_LOADS):
            if base + u * width() < stop:
                cols[u], vals[u] = M.cols[base + u * width()], M.vals[base + u * width()]
        factors = registers(_LOADS, cast(x, 0))
        for u in unroll(_LOADS):
            if base + u * width() < stop:
                factors[u] = x[cols[u]]
        for u in unroll(_LOADS):
            sums[0] += vals[u] * factors[u]


def row_of(x: Array, row: int, K: int, WIDE: bool) -> Array:
    """A row of K interleaved vectors; a GPU moves a `WIDE` one 16 bytes at a time."""
    return aligned(offset(x, row * K)) if WIDE else offset(x, row * K)


def row_products(
    M: Any, row: int, x: Array, sums: list[Scalar], K: int, WIDE: bool = False
) -> None:
    """Add this lane's share of a row times K interleaved vectors to `sums`."""
    if warp_size() == 1 and K == VECTOR and x.dtype.kind == "f":
        together = scratch(x.dtype if x.dtype.itemsize > M.dtype.itemsize else M.dtype, VECTOR)
        for r in unroll(K):
            together[r] = 0
        for j, a in M.entries(row):
            add_products(together, a, offset(x, j * K))
        for r in unroll(K):
            sums[r] += together[r]
    elif warp_size() > 1 and K == 1 and isinstance(M, Csr):
        _in_flight(M, row, x, sums)
    else:
        for j, a in M.entries(row):
            entries = row_of(x, j, K, WIDE)
            for r in unroll(K):
                sums[r] += a * entries[r]


class Runs(NamedTuple):
    """A real `Ell` whose rows repeat, as a CPU applies it to one vector.

    VECTOR rows are one instruction for each entry, as the rows of a warp are: all take the middle
    one's pattern, and the few that have another are done again. No entry lies further than `reach`
    from the diagonal.
    """

    M: Ell
    reach: int

    def _tile(self, row: int, x: Array, sums: Array) -> None:
        tile = scratch(x.dtype if x.dtype.itemsize > sums.dtype.itemsize else sums.dtype, VECTOR)
        for i in unroll(VECTOR):
            tile[i] = 0
        for j, a in self.M.entries(row + MIDDLE):
            add_products(tile, a, offset(x, j - MIDDLE))
        for i in unroll(VECTOR):
            sums[i] = tile[i]

    def _is_inside(self, row: int, n: int) -> bool:
        """Whether a tile reads nothing beyond the ends of x."""
        inside = row + VECTOR <= n
        if inside and (row < self.reach or row + VECTOR + self.reach > n):
            for j, _ in self.M.entries(row + MIDDLE):
                inside &= (j >= MIDDLE) & (j - MIDDLE + VECTOR <= n)
        return inside

    def products(self, n: int, x: Array, like: Array) -> Iterator[tuple[int, Scalar]]:
        """This thread's rows, each with its product in the type of `like`."""
        ids, sums = self.M.cols.ids, scratch(like.dtype, _BATCH)
        for base in range(first_item(), last_item(n), _BATCH):
            end = min(base + _BATCH, last_item(n))
            for row in range(base, end, VECTOR):
                taken, alike = -1, False
                if self._is_inside(row, n):
                    self._tile(row, x, offset(sums, row - base))
                    taken, alike = ids[row + MIDDLE], True
                    for i in unroll(VECTOR):
                        alike &= ids[row + i] == taken
                if not alike:
                    for single in range(row, min(row + VECTOR, end)):
                        if ids[single] != taken:
                            total = cast(like, 0)
                            for j, a in self.M.entries(single):
                                total += a * x[j]
                            sums[single - base] = total
            for row in range(base, end):
                yield row, sums[row - base]


def reach_of(cols: Plane) -> int:
    """That of `Runs` on these patterns, or 0 where they do not lend themselves to it."""
    n = cols.ids.size
    tiles, reach = cols.ids[: n & -VECTOR].reshape(-1, VECTOR)[::7], int(np.abs(cols.data).max())
    if not tiles.size or (tiles == tiles[:, MIDDLE, None]).mean() < 0.7:
        return 0
    return max(reach, 1)
