"""Matrices of small dense blocks. A product looks a column up once for a whole block."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy import int64

from amg.sparse import algebra
from amg.sparse.assembly import Work, assemble
from amg.sparse.csr import Csr
from amg.sparse.halo import Halo
from amg.sparse.matrix import Matrix
from amg.sparse.partition import Partition
from amg.sparse.selection import Picks, select
from amg.sparse.sorting import last_up_to, sort_rows
from amg.sparse.spgemm import Product
from amg.sparse.stacking import renumber_ghosts
from amg.sparse.survey import Symmetry
from amg.sparse.table import Table
from amg.warp import (
    Array,
    Const,
    Scalar,
    cast,
    conj,
    current,
    empty,
    kernel,
    lanes,
    leader,
    lockstep,
    offset,
    pick,
    put,
    registers,
    sync,
    teams,
    to_host,
    unroll,
    width,
)

_REGISTERS = 36  # the largest block that a product holds in registers


class Bsr(NamedTuple):
    """Entry k of `graph` is block k of `data`, or block `graph.vals[k]`. A block has ROWS by COLS
    numbers, row by row."""

    graph: Csr
    data: Array
    ROWS: Const
    COLS: Const

    def block(self, k: int) -> Array:
        number: Any = int64(pick(self.graph.vals, k))
        return offset(self.data, number * (self.ROWS * self.COLS))

    def place(self, r: int, c: int) -> int:
        return r * self.COLS + c

    def entry(self, block: Array, r: int, c: int) -> Scalar:
        return block[self.place(r, c)]

    def find(self, row: int, j: int) -> int:
        """The entry in column j of a sorted row that has one."""
        return last_up_to(self.graph.cols, self.graph.start[row], self.graph.stop[row], j)

    def columns(self, row: int) -> Iterator[tuple[int, int, bool]]:
        """In lockstep, this lane's share of the columns of a row's blocks: the entry, the column
        in its block, and whether the lane has one."""
        start = self.graph.start[row]
        for item, live in lockstep(0, (self.graph.stop[row] - start) * self.COLS):
            yield start + item // self.COLS, item % self.COLS, live

    def clear(self, row: int) -> None:
        """Collective: zero a row whose blocks lie in order."""
        start = self.graph.start[row]
        numbers = self.block(start)
        for k in lanes(0, (self.graph.stop[row] - start) * (self.ROWS * self.COLS)):
            numbers[k] = 0
        sync()


def _copy_flipped(source: Array, target: Array, ROWS: int, COLS: int, CONJUGATE: bool) -> None:
    for at in lanes(0, ROWS * COLS):
        value = source[at % ROWS * COLS + at // ROWS]
        target[at] = conj(value) if CONJUGATE else value


@kernel
def _flip(n: int, B: Bsr, T: Bsr, CONJUGATE: bool) -> None:
    for k in teams(n):
        _copy_flipped(B.block(k), T.block(k), B.ROWS, B.COLS, CONJUGATE)


class Blocked(NamedTuple):
    """A rank's block rows. `nodes` has the graph, with its partitions and ghosts."""

    nodes: Matrix
    local: Bsr

    @classmethod
    def on(cls, nodes: Matrix, rows: int, cols: int, dtype: Any) -> Blocked:
        """Room for a block at each entry of a graph."""
        data = empty(nodes.local.cols.size * rows * cols, dtype)
        return cls(nodes, Bsr(nodes.local, data, Const(rows), Const(cols)))

    def rearranged(self, operation: Any) -> Blocked:
        """Let `operation` move the blocks' numbers about, then fetch the blocks of other ranks.

        The result is a view, whose blocks no longer lie in order.
        """
        graph, xp, size = self.local.graph, current().xp, self.local.ROWS * self.local.COLS
        owners = Partition.of(self.local.data.size // size, self.nodes.comm)
        numbers = xp.arange(owners.owned, dtype=np.int64) if graph.vals is None else graph.vals
        nodes = operation(self.nodes.holding(graph._replace(vals=numbers + owners.first)))
        places, data = nodes.local.vals, self.local.data
        if owners.comm.size > 1:
            away = xp.flatnonzero((places < owners.first) | (places >= owners.last))
            ghosts, order = np.unique(to_host(places[away]), return_inverse=True)
            places = places - owners.first
            places[away] = put(owners.owned + order, np.int64)
            data = Halo(owners, ghosts).extend(data, int(size))
        return Blocked(
            nodes, self.local._replace(graph=nodes.local._replace(vals=places), data=data)
        )

    def transposed(self, conjugate: bool = False) -> Blocked:
        nodes, B = self.rearranged(algebra.transpose)
        graph = nodes.local._replace(vals=None)
        T = Blocked.on(nodes.holding(graph), B.COLS, B.ROWS, B.data.dtype)
        _flip(graph.cols.size, B, T.local, conjugate, length=B.ROWS * B.COLS)
        return T

    def with_ghost_rows(self, halo: Halo) -> Blocked:
        if self.nodes.comm.size == 1:
            return self
        return self.rearranged(lambda nodes: algebra.with_ghost_rows(nodes, halo))


def widened(nodes: Partition, size: int) -> Partition:
    return Partition(nodes.offsets * size, nodes.comm)


class _Linked(NamedTuple):
    """The nodes in which a node's rows have entries; with DIAGONAL, the node itself too."""

    A: Csr
    ROWS: Const
    COLS: Const
    DIAGONAL: bool

    def fill(self, node: int, table: Table) -> None:
        if self.DIAGONAL:
            table.add(node, 1, leader())
        for row in range(node * self.ROWS, (node + 1) * self.ROWS):
            for j, _, live in self.A.steps(row):
                if width() == 1:
                    table.add(j // self.COLS, 1, True)
                else:
                    # The lanes of one step must name different nodes.
                    for c in range(self.COLS):
                        table.add(j // self.COLS, 1, live and j % self.COLS == c)


def block_graph(A: Csr, rows: int, cols: int, diagonal: bool = False) -> Csr:
    """The blocks that hold A's entries, in rows that are not sorted."""
    recipe = _Linked(A.graph, Const(rows), Const(cols), diagonal)
    shape, work = (A.n_rows // rows, A.n_cols // cols), Work(A.length * rows, A.length)
    return assemble(recipe, shape, np.int32, work, graph=True)


@kernel
def _fill_blocks(n: int, A: Csr, B: Bsr) -> None:
    for node in teams(n):
        B.clear(node)
        k, found = 0, -1
        for r in range(B.ROWS):
            for j, a in A.entries(node * B.ROWS + r):
                if j // B.COLS != found:
                    found = j // B.COLS
                    k = B.find(node, found)
                B.block(k)[B.place(r, j % B.COLS)] = a


def blocked(A: Matrix, size: int) -> Blocked:
    """A square matrix whose partition cuts no node, with a block on every diagonal place."""
    nodes, local = Partition(A.rows.offsets // size, A.comm), A.local
    ghosts, order = np.unique(A.ghosts // size, return_inverse=True)
    if ghosts.size * size != A.ghosts.size:
        local = local._replace(cols=local.cols.copy())
        renumber_ghosts(local, A.columns.owned, order * size + A.ghosts % size)
    local = local._replace(n_cols=(nodes.owned + ghosts.size) * size)
    graph = sort_rows(block_graph(local, size, size, diagonal=True))
    B = Blocked.on(Matrix(graph, nodes, nodes, ghosts), size, size, A.dtype)
    _fill_blocks(nodes.owned, local, B.local, length=local.length * size)
    return B


class _Entries(NamedTuple):
    B: Bsr

    def picks(self, row: int) -> Picks:
        B = self.B
        node, r = row // B.ROWS, row % B.ROWS
        for k, c, live in B.columns(node):
            value = B.entry(B.block(k), r, c)
            yield live & (value != 0), B.graph.cols[k] * B.COLS + c, value


def unblocked(A: Blocked) -> Matrix:
    """The ordinary matrix of the non-zero entries."""
    nodes, B = A
    rows, columns = widened(nodes.rows, int(B.ROWS)), widened(nodes.columns, int(B.COLS))
    ghosts = (nodes.ghosts[:, None] * int(B.COLS) + np.arange(B.COLS)).ravel()
    length = B.graph.length * B.COLS
    local = select(_Entries(B), rows.owned, columns.owned + ghosts.size, B.data.dtype, length)
    return Matrix(local, rows, columns, ghosts).without_idle_ghosts()


def span(COUNT: int, SHORT: bool) -> Iterator[int]:
    """A loop that is unrolled if it is SHORT."""
    if SHORT:
        for k in unroll(COUNT):
            yield k
    else:
        for k in range(COUNT):
            yield k


@kernel
def _multiply(n: int, A: Bsr, B: Bsr, C: Bsr, UPPER: bool) -> None:
    # One lane takes a whole block; several take a column each, which lie side by side.
    PARTS = 1 if width() == 1 else B.COLS
    SMALL = A.ROWS * A.COLS <= _REGISTERS
    for row in teams(n):
        C.clear(row)
        for k in range(A.graph.start[row], A.graph.stop[row]):
            a, j = A.block(k), A.graph.cols[k]
            held = registers(A.ROWS * A.COLS if SMALL else 0, cast(a, 0))
            for at in unroll(A.ROWS * A.COLS if SMALL else 0):
                held[at] = A.entry(a, at // A.COLS, at % A.COLS)
            start, stop = B.graph.start[j], B.graph.stop[j]
            if UPPER:
                while start < stop and B.graph.cols[min(start, stop - 1)] < row:
                    start += 1
            for item in lanes(0, (stop - start) * PARTS):
                other = start + item // PARTS
                b, target = B.block(other), C.block(C.find(row, B.graph.cols[other]))
                for c in range(item % PARTS, item % PARTS + B.COLS // PARTS):
                    column = registers(B.ROWS, cast(b, 0))
                    for m in unroll(B.ROWS):
                        column[m] = B.entry(b, m, c)
                    for r in span(A.ROWS, SMALL):
                        total = target[C.place(r, c)]
                        for m in unroll(B.ROWS):
                            total += (held[r * A.COLS + m] if SMALL else A.entry(a, r, m)) * column[
                                m
                            ]
                        target[C.place(r, c)] = total
            sync()


@kernel
def _mirror(n: int, C: Bsr, CONJUGATE: bool) -> None:
    """Fill the blocks left of the diagonal from those above it."""
    for row in teams(n):
        for k in range(C.graph.start[row], C.graph.stop[row]):
            j = C.graph.cols[k]
            if j < row and C.graph.start[j] < C.graph.stop[j]:
                above = C.find(j, row)
                if C.graph.cols[above] == row:
                    _copy_flipped(C.block(above), C.block(k), C.ROWS, C.COLS, CONJUGATE)


def multiply(A: Blocked, B: Blocked, symmetry: Symmetry = "general") -> Blocked:
    """A B with sorted rows: first its graph, then its numbers, or half of them given a symmetry."""
    B = B.with_ghost_rows(A.nodes.halo)
    left, right = (M.local.graph._replace(vals=None) for M in (A, B))
    shape, work = (left.n_rows, right.n_cols), Work(left.length * right.length, right.length)
    graph = sort_rows(assemble(Product(left, right), shape, np.int32, work, graph=True))
    nodes = Matrix(graph, A.nodes.rows, B.nodes.columns, B.nodes.ghosts)
    C = Blocked.on(nodes, A.local.ROWS, B.local.COLS, A.local.data.dtype)
    n, upper = left.n_rows, symmetry != "general"
    _multiply(n, A.local, B.local, C.local, upper, length=4 * right.length * B.local.COLS)
    if upper:
        _mirror(n, C.local, symmetry == "hermitian", length=graph.length * B.local.COLS)
    return C
