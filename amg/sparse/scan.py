"""Prefix sums with an int64 total, and the list of set flags.

Tiles are summed, the sums are scanned, and the tiles are scanned from there. Unlike `cumsum` this
runs on all threads, reads bytes as they are and cannot wrap unnoticed.
"""

from typing import Any

import numpy as np
from numpy import int32, int64

from amg.sparse.csr import check_count
from amg.warp import (
    Array,
    current,
    empty,
    kernel,
    lanes,
    leader,
    lockstep,
    prefix_sum,
    team_sum,
    teams,
    to_host,
    zeros,
)

_TILE = 1024


@kernel
def _sum_tiles(tiles: int, n: int, counts: Array, sums: Array) -> None:
    for tile in teams(tiles):
        total = int64(0)
        for k in lanes(tile * _TILE, min(n, (tile + 1) * _TILE)):
            total += counts[k]
        total = team_sum(total)
        if leader():
            sums[tile] = total


@kernel
def _scan_tiles(
    tiles: int, n: int, counts: Array, bases: Array, store: Any, out: Array, total: Array
) -> None:
    for tile in teams(tiles):
        running = int64(0)
        if tiles > 1:
            running = bases[tile]
        for k, live in lockstep(tile * _TILE, min(n, (tile + 1) * _TILE)):
            count = int64(counts[k] if live else 0)
            before, step = prefix_sum(count)
            if live:
                store(out, k, running + before, count)
            running += step
        if leader() and tile == tiles - 1:
            total[0] = running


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


def _scan(counts: Array, store: Any, out: Any, total: Array) -> None:
    n, width = counts.size, current().warp
    tiles, bases = -(-n // _TILE), total
    if tiles > 1:
        sums, bases = empty(tiles, np.int64), empty(tiles + 1, np.int64)
        _sum_tiles(tiles, n, counts, sums, length=_TILE, width=width)
        _scan(sums, _store_bounds, bases, total)
    _scan_tiles(tiles, n, counts, bases, store, out, total, length=_TILE, width=width)


def _counted(counts: Array, store: Any, out: Any) -> int:
    total = empty(1, np.int64)
    _scan(counts, store, out, total)
    return int(to_host(total)[0]) if counts.size else 0


def scan(counts: Array, dtype: Any = np.int32) -> tuple[Array, int]:
    """`bounds` and the total: `bounds[:-1]` is the exclusive scan, `bounds[1:]` the inclusive."""
    bounds = empty(counts.size + 1, dtype) if counts.size else zeros(1, dtype)
    total = _counted(counts, _store_bounds, bounds)
    return bounds, check_count(total, "entries") if dtype == np.int32 else total


def nonzero(flags: Array, ranks: Array = None) -> Array:
    """The places of the ones in `flags`. `ranks` gets each one's number, and -1 elsewhere."""
    places = empty(flags.size, np.int32)
    return places[: _counted(flags, _store_ranks, (ranks, places))]
