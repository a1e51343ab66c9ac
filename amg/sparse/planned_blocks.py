"""Products of block matrices that keep their patterns. Each block of the result has a list of its
terms, so it is summed in registers and written once."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy import int64

from amg.sparse.blocked import Bsr, block_graph, span
from amg.sparse.csr import Csr, check_count
from amg.sparse.partition import Partition
from amg.sparse.planned import pattern_of, place_type
from amg.sparse.scan import scan
from amg.sparse.selection import Picks, select, submatrix
from amg.sparse.sorting import sort_rows
from amg.sparse.stacking import renumber_ghosts
from amg.sparse.storage import longest_row
from amg.warp import (
    VECTOR,
    Array,
    Const,
    add_products,
    cast,
    conj,
    current,
    empty,
    kernel,
    lanes,
    leader,
    offset,
    prefetch,
    put,
    registers,
    scratch,
    sync,
    team_sum,
    teams,
    unroll,
    worker,
    zeros,
)

_UNROLLED = 64  # the most products of a term that are written out
_AHEAD = 16  # terms, by which a CPU asks for blocks before it needs them
_NO_TWIN, _COPY = -1, -2


class Nodes(NamedTuple):
    """A rank's [owned | ghost] unknowns in nodes of `size`: unknown i has the place `slots[i]`.

    Places stay empty where a node is cut, by the partition or by the choice of ghosts.
    """

    slots: np.ndarray
    size: int
    total: int

    @classmethod
    def of(cls, owners: Partition, ghosts: np.ndarray, size: int) -> Nodes:
        size, skipped = int(size), owners.first % size
        owned = -(-(skipped + owners.owned) // size)
        nodes, order = np.unique(ghosts // size, return_inverse=True)
        slots = [np.arange(owners.owned) + skipped, (owned + order) * size + ghosts % size]
        return cls(np.concatenate(slots), size, int(owned + nodes.size) * size)

    def spread(self, x: Array, otherwise: int) -> Array:
        """An integer for each place, from one for each unknown."""
        result = current().xp.full(self.total, otherwise, np.int32)
        result[put(self.slots)] = x
        return result


def _with_room(B: Bsr, dtype: Any) -> Bsr:
    """A CPU reads the last row of the last block as a whole vector."""
    return B._replace(data=empty(B.graph.cols.size * B.ROWS * B.COLS + VECTOR, dtype))


@kernel
def _find_places(n: int, A: Csr, B: Bsr, places: Array) -> None:
    for row in teams(n):
        node = row // B.ROWS
        for k in lanes(A.start[row], A.stop[row]):
            block = B.find(node, A.cols[k] // B.COLS) - B.graph.start[node]
            places[k] = block * (B.ROWS * B.COLS) + B.place(row % B.ROWS, A.cols[k] % B.COLS)


class _Values(NamedTuple):
    """A's `cols` are places in a row of blocks. Its entries past the `owned` ones are `theirs`."""

    A: Csr
    owned: int
    theirs: Array

    def scatter(self, node: int, B: Bsr) -> None:
        B.clear(node)
        A, numbers = self.A, B.block(B.graph.start[node])
        for row in range(node * B.ROWS, (node + 1) * B.ROWS):
            start, stop = A.start[row], A.stop[row]
            if self.theirs is not None and start >= self.owned:
                for k in lanes(start, stop):
                    numbers[A.cols[k]] = self.theirs[k - self.owned]
            else:
                for k in lanes(start, stop):
                    numbers[A.cols[k]] = A.value(k)


@kernel
def _scatter(n: int, values: _Values, B: Bsr) -> None:
    for node in teams(n):
        values.scatter(node, B)


class Blocking:
    """The way of a pattern's values into blocks."""

    def __init__(self, A: Csr, rows: Nodes, columns: Nodes) -> None:
        A = A.graph._replace(cols=A.cols.copy(), n_cols=columns.total)
        renumber_ghosts(A, 0, columns.slots)
        A = A._replace(start=rows.spread(A.start, 0), stop=rows.spread(A.stop, 0))
        graph = sort_rows(submatrix(block_graph(A, rows.size, columns.size)))
        self.pattern = Bsr(graph, None, Const(rows.size), Const(columns.size))
        self.longest = longest_row(graph) * rows.size * columns.size
        places = empty(A.cols.size, place_type(self.longest))
        _find_places(A.n_rows, A, self.pattern, places, length=4 * A.length)
        self._rows = A._replace(cols=places)

    def values(self, vals: Array, theirs: Array) -> _Values:
        return _Values(self._rows._replace(vals=vals), 0 if vals is None else vals.size, theirs)

    def __call__(self, dtype: Any, vals: Array = None, theirs: Array = None) -> Bsr:
        """The blocks of the values `vals` followed by `theirs`; without any, of ones."""
        B = _with_room(self.pattern, dtype)
        _scatter(B.graph.n_rows, self.values(vals, theirs), B, length=self._rows.length * B.ROWS)
        return B


class _Terms(NamedTuple):
    """Block k of a product has the terms from `first[k]` on; each is two numbers in `pairs`."""

    first: Array
    pairs: Array


@kernel
def _list_terms(n: int, A: Csr, B: Csr, C: Bsr, counts: Array, terms: Any) -> None:
    for row in teams(n):
        for k in range(A.start[row], A.stop[row]):
            for other in lanes(B.start[A.cols[k]], B.stop[A.cols[k]]):
                block = C.find(row, B.cols[other])
                if terms is not None:
                    term = terms.first[block] + counts[block]
                    terms.pairs[2 * term], terms.pairs[2 * term + 1] = k, other
                counts[block] += 1
            sync()


@kernel
def _find_twins(n: int, C: Bsr, twins: Array) -> None:
    """A block above the diagonal gets the number of its mirror image, which is then a copy."""
    for row in teams(n):
        for k in lanes(C.graph.start[row], C.graph.stop[row]):
            j, twin = C.graph.cols[k], _NO_TWIN
            if j != row and j < n:
                if C.graph.start[j] < C.graph.stop[j]:
                    image = C.find(j, row)
                    if C.graph.cols[image] == row:
                        twin = image if j > row else twin + (_COPY - _NO_TWIN)
            twins[k] = twin


def _sum_terms(
    A: Bsr, B: Bsr, C: Bsr, terms: _Terms, item: int, twin: Any, CONJUGATE: bool, SPAN: int
) -> None:
    """An item is SPAN columns of a block: a vector, or one column, whose neighbours in the warp
    read the same block of A and adjacent numbers of B. A team shares out the terms."""
    PARTS, SHORT = _parts(C, SPAN), A.ROWS * A.COLS <= _UNROLLED
    k, c = item // PARTS, item % PARTS * SPAN if PARTS > 1 else 0
    sums: Any = (
        scratch(C.data.dtype, C.ROWS * SPAN) if SPAN > 1 else registers(C.ROWS, cast(C.data, 0))
    )
    for at in span(C.ROWS * SPAN, SPAN == 1):
        sums[at] = cast(C.data, 0)
    first = terms.first[k]
    pairs = offset(terms.pairs, 2 * first)
    for term in lanes(0, np.int32(terms.first[k + 1] - first)):  # type: ignore[arg-type]
        a, b = A.block(pairs[2 * term]), offset(B.block(pairs[2 * term + 1]), c)
        if SPAN > 1:
            ahead = B.block(pairs[2 * (term + _AHEAD) + 1])
            for at in unroll(min(B.ROWS * B.COLS // VECTOR + 1, 6)):
                prefetch(ahead, at * VECTOR)
        for m in span(A.COLS, SHORT):
            if SPAN > 1:
                for r in unroll(A.ROWS):
                    add_products(offset(sums, r * SPAN), A.entry(a, r, m), offset(b, m * B.COLS))
            else:
                factor = B.entry(b, m, 0)
                for r in unroll(A.ROWS):
                    sums[r] += A.entry(a, r, m) * factor
    block, image = C.block(k), C.block(0 if twin is None else max(twin, 0))
    for r in span(C.ROWS, SPAN == 1):
        for s in span(1 if SPAN == 1 else min(SPAN, C.COLS - c), SPAN == 1):
            total = team_sum(sums[r * SPAN + s])
            if leader():
                block[C.place(r, c + s)] = total
                if twin is not None and twin >= 0:
                    image[C.place(c + s, r)] = conj(total) if CONJUGATE else total


def _parts(C: Bsr, SPAN: int) -> int:
    return -(-C.COLS // SPAN)


@kernel
def _multiply(
    n: int, A: Bsr, B: Bsr, C: Bsr, terms: _Terms, twins: Array, CONJUGATE: bool, SPAN: Const
) -> None:
    for item in teams(n):
        twin = None if twins is None else twins[item // _parts(C, SPAN)]
        if twin is None or twin != _COPY:
            _sum_terms(A, B, C, terms, item, twin, CONJUGATE, SPAN)


@kernel
def sweep(
    n: int, values: _Values, room: Bsr, stride: int, B: Bsr, C: Bsr, terms: _Terms, SPAN: Const
) -> None:
    """A CPU thread makes each row of A's blocks in its own room, just before it is needed."""
    for node in teams(n):
        shift: Any = int64(worker()) * stride - int64(room.graph.start[node]) * (
            room.ROWS * room.COLS
        )
        A = Bsr(room.graph, offset(room.data, shift), room.ROWS, room.COLS)
        values.scatter(node, A)
        for item in range(
            C.graph.start[node] * _parts(C, SPAN), C.graph.stop[node] * _parts(C, SPAN)
        ):
            _sum_terms(A, B, C, terms, item, None, False, SPAN)


def _columns_at_once(dtype: Any) -> Const:
    return Const(VECTOR if current().warp == 1 and dtype.kind == "f" else 1)


class BlockProduct:
    """A B for two patterns. One that `may_mirror` has the same owned nodes on both sides."""

    def __init__(self, A: Bsr, B: Bsr, may_mirror: bool = False) -> None:
        graph, n = pattern_of(A.graph, B.graph), A.graph.n_rows
        self.pattern = C = Bsr(graph, None, A.ROWS, B.COLS)
        blocks, length = graph.cols.size, 4 * B.graph.length
        _list_terms(n, A.graph, B.graph, C, counts := zeros(blocks, np.int32), None, length=length)
        first, total = scan(counts, np.int64)
        self._terms, self._length = (
            _Terms(first, empty(2 * (total + _AHEAD), np.int32)),
            total / (blocks or 1),
        )
        _list_terms(n, A.graph, B.graph, C, zeros(blocks, np.int32), self._terms, length=length)
        self._twins = empty(blocks, np.int32) if may_mirror else None
        if may_mirror:
            _find_twins(n, C, self._twins, length=4 * graph.length)

    def __call__(self, A: Bsr, B: Bsr, mirror: bool = False, conjugate: bool = False) -> Bsr:
        """With `mirror`, blocks below the diagonal are copied from those above it."""
        C, device = _with_room(self.pattern, A.data.dtype), current()
        columns = _columns_at_once(C.data.dtype)
        n = check_count(C.graph.cols.size * _parts(C, columns), "columns of blocks")
        # Long lists differ much in length, and a small level has too few to fill a GPU.
        team = 1 if self._length < (16 if n > 2**17 else 3) else 4 if n > 2**15 else 16
        twins = self._twins if mirror else None
        args = A, B, C, self._terms, twins, mirror and conjugate, columns
        _multiply(n, *args, length=self._length * A.ROWS, width=device.forced_width or team)
        return C

    def of_values(self, A: Blocking, vals: Array, theirs: Array, B: Bsr) -> Bsr:
        """The product for the blocks that A makes of these values, which a CPU does not store."""
        device, dtype = current(), B.data.dtype
        if device.warp > 1:
            return self(A(dtype, vals, theirs), B)
        C, stride = _with_room(self.pattern, dtype), A.longest + 2 * VECTOR
        room = A.pattern._replace(data=empty(device.threads * stride, dtype))
        args = A.values(vals, theirs), room, stride, B, C, self._terms, _columns_at_once(dtype)
        sweep(C.graph.n_rows, *args, length=self._length * C.graph.length * C.ROWS)
        return C


class _Filled(NamedTuple):
    """The entries that are not zero, each with its place in the blocks for a value."""

    B: Bsr
    slots: Array
    unknowns: Array

    def picks(self, row: int) -> Picks:
        B, slot = self.B, self.slots[row]
        for k, c, live in B.columns(slot // B.ROWS):
            at: Any = int64(k) * (B.ROWS * B.COLS) + B.place(slot % B.ROWS, c)
            yield live & (B.data[at] != 0), self.unknowns[B.graph.cols[k] * B.COLS + c], at


def filled_places(B: Bsr, rows: Nodes, columns: Nodes) -> Csr:
    """B's entries that are not zero, by unknowns. The values say where they lie in `B.data`."""
    check_count(B.data.size, "entries of blocks")
    n_cols = columns.slots.size
    unknowns = columns.spread(current().xp.arange(n_cols, dtype=np.int32), -1)
    rule = _Filled(B, put(rows.slots, np.int32), unknowns)
    return select(rule, rows.slots.size, n_cols, np.int32, B.graph.length * B.COLS)
