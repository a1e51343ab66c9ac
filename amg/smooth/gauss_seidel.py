"""Hybrid l1-Gauss-Seidel, forward before the coarse level and backward after it.

Each thread sweeps its own block of rows. A = L + D + U + E, where L and U are the triangles inside
the blocks and D is the diagonal plus half the absolute sum of the entries outside them. The
triangles are stored apart, so a sweep from zero and its residual together read A once.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from amg.smooth.smoother import Smoothed, System
from amg.sparse.csr import Csr
from amg.sparse.partition import block_bounds, count_blocks
from amg.sparse.planned import place_type
from amg.sparse.row_products import row_products
from amg.sparse.scan import nonzero, scan
from amg.sparse.selection import Picks, select
from amg.sparse.spmv import Border, Operator, add_product
from amg.sparse.storage import Scaling, longest_row
from amg.sparse.sums import Dot
from amg.sparse.survey import RowNorms, sign
from amg.sparse.vectors import combine
from amg.warp import (
    Array,
    Const,
    Scalar,
    cast,
    conj,
    empty,
    kernel,
    offset,
    registers,
    teams,
    unroll,
    zeros,
)


@kernel
def _count_parts(blocks: int, n: int, A: Csr, lower: Array, upper: Array, crosses: Array) -> None:
    for block in teams(blocks):
        first, last = block_bounds(block, blocks, n)
        for row in range(first, last):
            below, above, outside = 0, 0, False
            for j, _ in A.entries(row):
                below += 1 if (j >= first) & (j < row) else 0
                above += 1 if (j > row) & (j < last) else 0
                outside |= (j < first) | (j >= last)
            lower[row], upper[row], crosses[row] = below, above, 1 if outside else 0


def _weight(norms: RowNorms, row: int, outside: float) -> Scalar:
    diagonal = norms.diagonal[row]
    d = (diagonal + sign(diagonal, norms.d) * 0.5 * outside) * norms.scale[row]
    return 1 / d if abs(d) > 1e-6 else cast(norms.d, 1)


@kernel
def _split(
    blocks: int, n: int, A: Csr, norms: RowNorms, L: Csr, U: Csr, weights: Array, sources: Array
) -> None:
    """L and U share their arrays. The entry nearest the diagonal of a sorted row comes last in
    both, as a sweep has only just written its unknown.

    Given `sources`, their columns are known, and it gets each entry's place in its row of A.
    """
    for block in teams(blocks):
        first, last = block_bounds(block, blocks, n)
        for row in range(first, last):
            below, above, outside, scale = L.start[row], U.stop[row] - 1, 0.0, norms.scale[row]
            for k in range(A.start[row], A.stop[row]):
                j, a = A.cols[k], A.vals[k]
                if j < first or j >= last:
                    outside += abs(a)
                elif j != row:
                    at = below if j < row else above
                    L.vals[at] = cast(L.vals, a * scale)
                    if sources is None:
                        L.cols[at] = j
                    else:
                        sources[at] = k - A.start[row]
                    below += 1 if j < row else 0
                    above -= 0 if j < row else 1
            weights[row] = _weight(norms, row, outside)


@kernel
def _refill(
    blocks: int, n: int, A: Csr, norms: RowNorms, L: Csr, U: Csr, weights: Array, sources: Array
) -> None:
    """What `_split` does, from the `sources` that it has noted."""
    for block in teams(blocks):
        first, last = block_bounds(block, blocks, n)
        for row in range(first, last):
            vals, scale, outside = offset(A.vals, A.start[row]), norms.scale[row], 0.0
            for at in range(L.start[row], L.stop[row]):
                L.vals[at] = cast(L.vals, vals[sources[at]] * scale)
            for at in range(U.start[row], U.stop[row]):
                U.vals[at] = cast(U.vals, vals[sources[at]] * scale)
            inside = L.stop[row] - L.start[row] + U.stop[row] - U.start[row]
            if A.stop[row] - A.start[row] - inside > (1 if norms.diagonal[row] != 0 else 0):
                for j, a in A.entries(row):
                    outside += abs(a) if j < first or j >= last else 0.0
            weights[row] = _weight(norms, row, outside)


class _Triangles(NamedTuple):
    """The pattern of L above that of U, for the matrix with the columns `of`; and the rows that
    have entries outside both."""

    of: Array
    blocks: int
    both: Csr
    crossing: Array
    sources: Array = None

    @classmethod
    def counted(cls, A: Csr, blocks: int) -> _Triangles:
        n = A.n_rows
        counts, crosses = empty(2 * n, np.int32), empty(n, np.uint8)
        _count_parts(blocks, n, A, counts[:n], counts[n:], crosses, groups=blocks)
        indptr, nnz = scan(counts)
        both = Csr.packed(indptr, empty(nnz, np.int32), None, n)
        return cls(A.cols, blocks, both, nonzero(crosses).copy())


def _triangles(system: System, blocks: int) -> tuple[Csr, Csr, Array, Array]:
    """L, U, the inverse of D, and the rows with entries outside the triangles."""
    A, kept, fill = system.A.local, {} if system.kept is None else system.kept, _split
    n, known = A.n_rows, kept.get("triangles")
    if not (known and known.of is A.cols and known.blocks == blocks):
        known = _Triangles.counted(A, blocks)
    elif known.sources is None:
        known = known._replace(sources=empty(known.both.nnz, place_type(longest_row(A))))
    else:
        fill = _refill
    both = known.both._replace(vals=empty(known.both.nnz, system.dtype))
    L, U, weights = both.row_range(0, n), both.row_range(n, 2 * n), empty(n, system.dtype)
    fill(blocks, n, A, system.norms, L, U, weights, known.sources, groups=blocks)
    kept["triangles"] = known
    return L, U, weights, known.crossing


class _Rest(NamedTuple):
    """E in the owned columns of the listed rows."""

    A: Csr
    norms: RowNorms
    weights: Array
    rows: Array
    blocks: int
    n: int

    def picks(self, item: int) -> Picks:
        row = self.rows[item]
        first, last = block_bounds(((row + 1) * self.blocks - 1) // self.n, self.blocks, self.n)
        scale = self.norms.scale[row]
        yield True, row, self.norms.diagonal[row] * scale - 1 / self.weights[row]
        for j, a in self.A.entries(row):
            yield j < first or (j >= last and j < self.n), j, a * scale


@kernel
def _sweep(
    blocks: int,
    n: int,
    ahead: Any,
    behind: Any,
    weights: Array,
    b: Array,
    rest: Array,
    x: Array,
    dot: Any,
    FORWARD: bool,
    K: Const,
) -> None:
    """`behind` holds the unknowns that this sweep has passed; `ahead` is None from zero."""
    if dot is not None:
        w, slots, slot = dot
        terms = slots.zeros()
    for block in teams(blocks):
        first, last = block_bounds(block, blocks, n)
        for step in range(first, last):
            row = step if FORWARD else first + last - 1 - step
            sums, weight = registers(K, cast(x, 0)), weights[row]
            if ahead is not None:
                for r in unroll(K):
                    sums[r] = rest[row * K + r]
                row_products(ahead, row, x, sums, K)
            for r in unroll(K):
                sums[r] = weight * (b[row * K + r] - sums[r])
            for j, a in behind.entries(row):
                for r in unroll(K):
                    sums[r] -= (weight * a) * x[j * K + r]
            for r in unroll(K):
                x[row * K + r] = sums[r]
                if dot is not None:
                    terms[r] += conj(cast(slots.totals, w[row * K + r])) * sums[r]
    if dot is not None:
        slots.deposit(slot, terms)


@kernel
def _subtract_lower(n: int, L: Csr, weights: Array, b: Array, x: Array, y: Array, K: Const) -> None:
    """y += b - (L + D) x."""
    for row in teams(n):
        sums = registers(K, cast(x, 0))
        row_products(L, row, x, sums, K)
        for r in unroll(K):
            y[row * K + r] += b[row * K + r] - sums[r] - x[row * K + r] / weights[row]


class GaussSeidel:
    def __init__(self, system: System, before: int, after: int, weights: Array = None) -> None:
        A, norms, dtype = system.A.local, system.norms, system.dtype
        self.before, self.after = before, after
        self.n = n = A.n_rows
        # Each cut costs iterations, so a block needs enough rows and enough entries.
        self.blocks = blocks = count_blocks(min(n, A.nnz // 7))
        self.L, self.U, self.weights, self.rows = _triangles(system, blocks)
        if weights is not None:
            # The transpose keeps A's diagonal D, which then differs from a_ii on any row.
            self.weights, self.rows = weights, np.arange(n, dtype=np.int32)
        rule = _Rest(A, norms, self.weights, self.rows, blocks, n)
        self.rest = select(rule, self.rows.size, n, dtype, A.length)
        border = system.blocks.border if system.blocks else Border.of(system.A)
        self.border = border and border.scaled(Scaling(norms.scale), dtype)
        self.upper = Operator(self.U, n, self.U.length, self.border)

    def _sweep(
        self, b: Array, x: Array, rest: Array, forward: bool, k: int, dot: Dot | None = None
    ) -> None:
        behind, ahead = (self.L, self.U) if forward else (self.U, self.L)
        if rest is not None:
            exchange = self.border and self.border.send(x, k)
            add_product(rest, self.rows, self.rest, x, 1.0, k, keep=False)
            if self.border and exchange:
                self.border.add(exchange, rest, 1.0, k)
        fused = dot and (dot.w, dot.sums.slots, dot.slot)
        args = (None if rest is None else ahead, behind, self.weights, b, rest, x, fused)
        groups = _sweep(self.blocks, self.n, *args, forward, Const(k), groups=self.blocks)
        if dot:
            dot.sums.collect(groups, dot.slot)

    def down(self, b: Array, k: int) -> Smoothed:
        x, r = empty(b.size, b.dtype), empty(b.size, b.dtype)
        if not self.before:
            return Smoothed(b, 0.0, combine(r, 1.0, b), x)
        # A sweep from zero leaves the residual -(U + E) x. Further sweeps solve for a correction.
        self._sweep(b, x, None, True, k)
        self._residual(r, x, k)
        step = empty(b.size if self.before > 1 else 0, b.dtype)
        for _ in range(self.before - 1):
            self._sweep(r, step, None, True, k)
            self._residual(r, step, k)
            combine(x, 1.0, x, 1.0, step)
        return Smoothed(x, 1.0, r, x)

    def _residual(self, r: Array, x: Array, k: int) -> None:
        self.upper.apply(r, x, gamma=-1.0, k=k)
        add_product(r, self.rows, self.rest, x, -1.0, k)

    def up(self, b: Array, x: Array, spare: Array, k: int, dot: Dot | None, out: Array) -> Array:
        rest = zeros(b.size, b.dtype)
        for left in range(self.after, 0, -1):
            self._sweep(b, x, rest, False, k, dot if left == 1 else None)
        if dot and not self.after:
            dot.sums.dot(dot.w, x, dot.slot)
        return x

    def residual(self, b: Array, x: Array, k: int) -> Array:
        r = empty(b.size, b.dtype)
        self._residual(r, x, k)
        _subtract_lower(self.n, self.L, self.weights, b, x, r, Const(k), length=self.L.length)
        return r

    def transposed(self, system: System) -> GaussSeidel:
        return GaussSeidel(system, self.after, self.before, self.weights)
