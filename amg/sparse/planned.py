"""Products whose factors keep their patterns, so that each term's place is looked up only once."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy import int32, int64

from amg.sparse.assembly import assemble, table_width
from amg.sparse.csr import Csr
from amg.sparse.scan import scan
from amg.sparse.selection import submatrix
from amg.sparse.sorting import sort_rows
from amg.sparse.spgemm import Product, product_work
from amg.sparse.storage import longest_row
from amg.warp import (
    Array,
    Const,
    Scalar,
    broadcast,
    cast,
    current,
    empty,
    kernel,
    lane,
    lanes,
    leader,
    offset,
    registers,
    scratch,
    sync,
    team_sum,
    teams,
    unroll,
    width,
)

_LONGEST_FAST = 512
_IN_FLIGHT = 4  # rows of B that a team loads before it adds the first, so that it waits only once


def pattern_of(left: Csr, right: Csr) -> Csr:
    """The positions of all terms of a product, packed and sorted."""
    left, right = left.graph, right.graph
    shape, work = (left.n_rows, right.n_cols), product_work(left, right)
    return sort_rows(submatrix(assemble(Product(left, right), shape, np.int32, work, graph=True)))


def place_type(largest: int) -> Any:
    return np.min_scalar_type(largest) if largest < 2**16 else np.int32


class Places(NamedTuple):
    """For each term of row i, from `first[i]` on, its place in the product's row, or `outside`."""

    first: Array
    places: Array
    outside: int


@kernel
def _count_terms(n: int, A: Any, B: Csr, counts: Array) -> None:
    for row in teams(n):
        count = int64(0)
        for k, _ in A.sequence(row):
            count += B.stop[k] - B.start[k]
        counts[row] = count


def position(C: Csr, row: int, j: int, otherwise: int) -> int:
    """The place of column j in a sorted row."""
    start, low, high = C.start[row], C.start[row], C.stop[row]
    while low < high:
        middle = low + ((high - low) >> 1)
        below = C.cols[middle] < j
        low, high = middle + 1 if below else low, high if below else middle
    return low - start if low < C.stop[row] and C.cols[low] == j else otherwise


@kernel
def _look_up(n: int, A: Any, B: Csr, C: Csr, owned: int, ghosts: Array, plan: Places) -> None:
    for row in teams(n):
        term = plan.first[row]
        for k, _ in A.sequence(row):
            start, stop = B.start[k], B.stop[k]
            for at in lanes(start, stop):
                j = B.cols[at] if B.cols[at] < owned else ghosts[B.cols[at] - owned]
                plan.places[term + (at - start)] = position(C, row, j, plan.outside)
            term += stop - start


def _terms(A: Any, B: Csr, row: int, places: Array) -> Iterator[tuple[Any, Scalar]]:
    """Collective: this lane's terms with their places. The team takes one row of B at a time."""
    if width() > 1 and isinstance(A, Csr):
        for first in range(A.start[row], A.stop[row], width()):
            # Each lane looks up one row of B for all of them.
            left = A.stop[row] - first
            k = first + min(lane(), left - 1)
            a, start = A.vals[k], B.start[A.cols[k]]
            count = B.stop[A.cols[k]] - start if lane() < left else 0
            ROWS = min(_IN_FLIGHT, width())
            for source in range(0, min(left, width()), ROWS):
                starts, counts, ahead = registers(ROWS, 0), registers(ROWS, 0), 0
                targets, vals = registers(ROWS, 0), registers(ROWS, cast(B.vals, 0))
                for u in unroll(ROWS):
                    starts[u], counts[u] = (
                        broadcast(start, source + u),
                        broadcast(count, source + u),
                    )
                    if lane() < counts[u]:
                        targets[u], vals[u] = (
                            int32(places[ahead + lane()]),
                            B.vals[starts[u] + lane()],
                        )
                    ahead += counts[u]
                for u in unroll(ROWS):
                    factor = broadcast(a, source + u)
                    if lane() < counts[u]:
                        yield targets[u], factor * vals[u]
                    for at in range(lane() + width(), counts[u], width()):
                        yield int32(places[at]), factor * B.vals[starts[u] + at]
                    places = offset(places, counts[u])
                    sync()
    else:
        for k, a in A.sequence(row):
            start, count = B.start[k], B.stop[k] - B.start[k]
            for at in range(lane(), count, width()):
                yield int32(places[at]), a * B.vals[start + at]
            places = offset(places, count)
            sync()


@kernel
def _multiply(n: int, A: Any, B: Csr, C: Csr, plan: Places, LUMPS: bool, ROOM: Const) -> None:
    """Rows are summed in ROOM entries of shared memory, or in place if that is 0."""
    if ROOM:
        sums = scratch(C.vals.dtype, ROOM + 1)
    for row in teams(n):
        first, size = C.start[row], C.stop[row] - C.start[row]
        if not ROOM:
            sums = offset(C.vals, first)
        for place in lanes(0, size):
            sums[place] = 0
        sync()
        lumped = cast(C.vals, 0)
        for place, term in _terms(A, B, row, offset(plan.places, plan.first[row])):
            if LUMPS and place == plan.outside:
                lumped += term
            else:
                sums[place] += term
        if LUMPS:
            lumped = team_sum(lumped)
            if leader() and lumped != 0:
                place = position(C, row, row, -1)
                if place >= 0:
                    sums[place] += lumped
            sync()
        if ROOM:
            for place in lanes(0, size):
                C.vals[first + place] = sums[place]
            sync()


def find_places(A: Any, B: Csr, C: Csr, owned: int = 0, ghosts: Array = None) -> Places:
    n, longest = C.n_rows, longest_row(C)
    _count_terms(n, A, B.graph, counts := empty(n, np.int64))
    first, terms = scan(counts, np.int64)
    plan = Places(first, empty(terms, place_type(longest)), longest)
    columns = (B.n_cols, C.start) if ghosts is None else (owned, ghosts)
    _look_up(n, A, B.graph, C.graph, *columns, plan, length=4 * B.length)
    return plan


class PlannedProduct:
    """A B on the sorted pattern C. With `ghosts`, terms outside it are added to the diagonal.

    `ghosts` then leads from B's columns past the `owned` ones to C's, or to -1.
    """

    def __init__(self, A: Any, B: Csr, C: Csr, owned: int = 0, ghosts: Array = None) -> None:
        self.pattern, self.lumps, n = C.graph, ghosts is not None, C.n_rows
        self.plan = find_places(A, B, C, owned, ghosts)
        terms, longest = self.plan.places.size, self.plan.outside
        # The padding of a row without a diagonal entry, all zeros, has terms outside as well.
        self.lumps |= not isinstance(A, Csr)
        self.shape: dict[str, Any] = {"length": terms / max(n, 1)}
        self.room, device = 0, current()
        if device.warp > 1:
            # A sum takes a third of the room of an entry in a table.
            team = device.forced_width or table_width(longest // 3, product_work(A, B), n)
            self.shape = {"width": team}
            if longest <= min(_LONGEST_FAST, 64 * team):
                self.room = -(-max(longest, 1) // 8) * 8
                teams = 1 << (24_000 // (16 * self.room + 16)).bit_length() - 1
                self.shape["group"] = min(256, max(32, teams * team))

    def __call__(self, A: Any, B: Csr) -> Csr:
        C = self.pattern._replace(vals=empty(self.pattern.cols.size, B.dtype))
        _multiply(C.n_rows, A, B, C, self.plan, self.lumps, Const(self.room), **self.shape)
        return C
