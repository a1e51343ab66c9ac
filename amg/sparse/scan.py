"""Prefix sums with an int64 total, and the list of set flags.

Tiles are summed, and each is then scanned from the sum of those before it. Unlike `cumsum` this
runs on all threads, reads bytes as they are and cannot wrap unnoticed.
"""

from typing import Any

import numpy as np
from numpy import int32, int64

from amg.sparse.csr import check_count
from amg.warp import (
    Array,
    cast,
    counters,
    current,
    empty,
    kernel,
    lanes,
    leader,
    lockstep,
    prefix_sum,
    read,
    team_sum,
    teams,
    zeros,
)

_SMALLEST_TILE = 256
_MOST_TILES = 4096
_ONE_LAUNCH = 2**14


@kernel
def _sum_tiles(tiles: int, size: int, n: int, counts: Array, sums: Array) -> None:
    for tile in teams(tiles):
        total = int64(0)
        for k in lanes(tile * size, tile * size + min(size, n - tile * size)):
            total += counts[k]
        total = team_sum(total)
        if leader():
            sums[tile] = total


@kernel
def _scan_tiles(
    tiles: int,
    size: int,
    n: int,
    counts: Array,
    sums: Array,
    each: int,
    store: Any,
    out: Array,
    total: Array,
) -> None:
    """`sums` has `each` numbers for a tile, which add up to its total."""
    for tile in teams(tiles):
        running = int64(0)
        for k in lanes(0, tile * each):
            running += sums[k]
        running = team_sum(running)
        for k, live in lockstep(tile * size, tile * size + min(size, n - tile * size)):
            count = counts[k] if live else cast(counts, 0)
            before, step = _places(count, counts)
            if live:
                store(out, k, running + before, count)
            running += step
        if leader() and tile == tiles - 1:
            total[0] = running


def _places(count: Any, counts: Array) -> tuple[Any, Any]:
    return prefix_sum(int32(count) if counts.dtype.itemsize < 4 else int64(count))


def _store_bounds(out: Array, k: int, before: int, count: int) -> None:
    out[k + 1] = before + count
    if k == 0:
        out[0] = 0


def _store_ranks(out: tuple[Array, Array], k: int, before: int, flag: int) -> None:
    ranks, places = out
    if ranks is not None:
        ranks[k] = int32(before if flag != 0 else -1)
    if flag != 0:
        places[before] = k


def _scan(counts: Array, store: Any, out: Any) -> Array:
    """The total, in an array on the device."""
    n, warp = counts.size, current().warp
    size = max(_SMALLEST_TILE, -(-n // (_MOST_TILES * 32)) * 32) if warp > 1 else max(2**14, n >> 7)
    tiles, total = -(-n // size), counters(1)
    # A few tiles save a launch by each adding up all that comes before it.
    before, each = counts, size
    if n > _ONE_LAUNCH:
        before, each = empty(tiles, np.int64), 1
        _sum_tiles(tiles - 1, size, n, counts, before, length=size, width=warp)
    _scan_tiles(tiles, size, n, counts, before, each, store, out, total, length=size, width=warp)
    return total


def _counted(counts: Array, store: Any, out: Any) -> int:
    return int(read(_scan(counts, store, out))[0]) if counts.size else 0


def scan(counts: Array, dtype: Any = np.int32, total: int | None = None) -> tuple[Array, int]:
    """`bounds` and the total: `bounds[:-1]` is the exclusive scan, `bounds[1:]` the inclusive.

    A caller that knows the `total` saves the wait for it.
    """
    bounds = empty(counts.size + 1, dtype) if counts.size else zeros(1, dtype)
    if total is None:
        total = _counted(counts, _store_bounds, bounds)
    else:
        _scan(counts, _store_bounds, bounds)
    return bounds, check_count(total, "entries") if dtype == np.int32 else total


def nonzero(flags: Array, ranks: Array = None) -> Array:
    """The places of the ones in `flags`. `ranks` gets each one's number, and -1 elsewhere."""
    places = empty(flags.size, np.int32)
    return current().shrunk(places, _counted(flags, _store_ranks, (ranks, places)))
