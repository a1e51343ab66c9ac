"""A matrix as the solve phase uses it: one kernel for product, residual and Jacobi sweep."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from amg.sparse.csr import Csr
from amg.sparse.ell import Ell
from amg.sparse.halo import Exchange, Halo, gather
from amg.sparse.matrix import Matrix
from amg.sparse.row_products import Kronecker, row_of, row_products
from amg.sparse.runs import BATCH, Runs, fold
from amg.sparse.selection import first_columns, submatrix
from amg.sparse.storage import Layout, Scaling, scaled
from amg.sparse.strands import STRANDS, Strands
from amg.sparse.sums import Dot
from amg.warp import (
    SPARE_GROUPS,
    Array,
    Const,
    cast,
    conj,
    current,
    kernel,
    leader,
    on_gpu,
    pick,
    registers,
    scratch,
    team_sum,
    teams,
    unroll,
)


def _items(n: int, M: Any) -> Iterator[int]:
    """What this team works on: rows, bundles of `Strands`, or batches of `Runs`."""
    if isinstance(M, Runs):
        for item in M.batches(n):
            yield item
    else:
        for item in teams(n):
            yield item


def _each(M: Any, COUNT: int) -> Iterator[int]:
    """A lane's sums lie in registers, or for `Runs` in an array, where loops are vectorised."""
    if isinstance(M, Runs):
        for r in range(COUNT):
            yield r
    else:
        for r in unroll(COUNT):
            yield r


def _zeros(M: Any, COUNT: int, like: Array) -> Any:
    if isinstance(M, Runs):
        sums: Any = scratch(like.dtype, COUNT)
        for r in range(COUNT):
            sums[r] = 0
    else:
        sums = registers(COUNT, cast(like, 0))
    return sums


def _places(M: Any, n: int, row: int, K: int) -> Iterator[tuple[int, int]]:
    """Each sum that a lane holds, and its place in the vectors, counted from the row's first."""
    if isinstance(M, Strands):
        for s, shift in M.rows(row):  # noqa: UP028
            yield s, shift
    else:
        for r in _each(M, M.size(row, n) * K if isinstance(M, Runs) else K):
            yield r, r


@kernel
def _apply(
    n: int,
    rows: Array,
    M: Any,
    x: Array,
    b: Array,
    y: Array,
    alpha: Any,
    beta: float,
    gamma: float,
    dot: Any,
    K: Const,
    WIDE: bool,
) -> None:
    RUNS = isinstance(M, Runs)
    SUMS = STRANDS if isinstance(M, Strands) else BATCH * K if RUNS else K
    # The terms of an inverse cancel so far that float32 could not hold their sum.
    FINER = not RUNS and not isinstance(M, Strands) and M.dtype.itemsize > y.dtype.itemsize
    if dot is not None:
        w, slots, slot = dot
        terms = _zeros(M, SUMS if RUNS else slots.K, slots.totals)
    for item in _items(n, M):
        row = M.first_row(item) if isinstance(M, Strands) else pick(rows, item)
        own, products = _zeros(M, SUMS, y), _zeros(M, SUMS, M if FINER else y)
        # Loaded first, so that they are on their way while the row is.
        for r, at in _places(M, n, row, K):
            if b is not None:
                own[r] = cast(y, beta) * row_of(b, row, K, WIDE)[at]
            if alpha is not None:
                own[r] += cast(y, alpha) * row_of(x, row, K, WIDE)[at]
        if isinstance(M, Strands):
            M.products(row, x, products, y)
        elif RUNS:
            M.products(row, n, x, products, K, (b, y, None if dot is None else w))
        else:
            row_products(M, item, x, products, K, WIDE)
        for r in _each(M, SUMS):
            products[r] = cast(y, gamma) * team_sum(products[r])
            own[r] += products[r]
        if leader():
            if dot is not None:
                for r, at in _places(M, n, row, K):
                    # Listed rows add to a result whose sum is taken already.
                    new = own[r] if rows is None else products[r]
                    term = conj(cast(slots.totals, row_of(w, row, K, WIDE)[at])) * new
                    if isinstance(M, Kronecker):
                        for copy in unroll(M.COPIES):
                            if row & (M.COPIES - 1) == copy:
                                terms[copy * K + r] += term
                    else:
                        terms[r if RUNS else r % K] += term
            for r, at in _places(M, n, row, K):
                row_of(y, row, K, WIDE)[at] = own[r]
    if dot is not None:
        if RUNS:
            fold(terms, K)
        slots.deposit(slot, terms)


def _is_wide(k: int, *vectors: Array) -> bool:
    if k % 4 or not on_gpu(vectors[0]):
        return False
    return all(x is None or x.data.ptr % 16 == 0 for x in vectors)


def _copies(k: int, *vectors: Array) -> int:
    """The pieces of 16 bytes in a row of k vectors, if a warp is to take them side by side."""
    if k not in (4, 8) or current().warp == 1:
        return 1
    return k * min(x.itemsize for x in vectors if x is not None) // 16


def add_product(
    y: Array, rows: Array, M: Csr, x: Array, gamma: float, k: int, keep: bool = True
) -> None:
    """y[rows] += gamma M x, or without `keep`, y[rows] = gamma M x."""
    b = y if keep else None
    _apply(rows.size, rows, M, x, b, y, None, 1.0, gamma, None, Const(k), False, length=M.length)


class Border:
    """A matrix's entries in ghost columns, on the rows that have any."""

    def __init__(self, halo: Halo, rows: Array, block: Csr) -> None:
        self.halo, self.rows, self.block = halo, rows, block

    @classmethod
    def of(cls, A: Matrix) -> Border | None:
        if A.halo.idle:
            return None
        rows = A.boundary()
        return cls(A.halo, rows, submatrix(A.local, rows, A.columns.owned))

    def scaled(self, scaling: Scaling, dtype: Any) -> Border:
        left = None if scaling.left is None else gather(scaling.left, self.rows)
        right = (
            None if scaling.right is None else self.halo.extend(scaling.right)[self.halo.owned :]
        )
        return Border(self.halo, self.rows, scaled(self.block, Scaling(left, right), dtype))

    def send(self, x: Array, k: int) -> Exchange:
        exchange = Exchange(self.halo, x.dtype, k)
        exchange.start(x)
        return exchange

    def add(self, exchange: Exchange, y: Array, gamma: float, k: int) -> None:
        exchange.finish()
        add_product(y, self.rows, self.block, exchange.ghosts, gamma, k)

    def add_with_dot(self, exchange: Exchange, y: Array, gamma: float, dot: Dot, after: int) -> int:
        """Also leave what this adds to a sum, `after` so many partial ones; return their number."""
        exchange.finish()
        n, slots = self.rows.size, dot.sums.slots
        fused = dot.w, slots._replace(partials=slots.partials[after:]), dot.slot
        args = self.block, exchange.ghosts, y, y, None, 1.0, gamma, fused, slots.K, False
        groups = min(1 + n // 512, SPARE_GROUPS)
        return _apply(n, self.rows, *args, length=self.block.length, groups=groups)


class Operator:
    def __init__(
        self, owned: Csr | Ell, n: int, length: float, border: Border | None, runs: Any = None
    ) -> None:
        self.owned, self.n, self.length, self.border = owned, n, length, border
        self.runs: Runs | Strands | None = runs
        """A faster form of `owned`; `Strands` take only one vector."""
        self._shape: dict[str, Any] = {
            "length": length,
            "width": int(isinstance(owned, Ell)),
            "group": 128,
        }
        if isinstance(owned, Ell) and owned.cols.ids is None and length > 8:
            # Scattered columns: the more rows a group has, the more of x it finds in its cache.
            self._shape["group"] = 1024

    def apply(
        self,
        y: Array,
        x: Array,
        b: Array = None,
        *,
        alpha: float | None = None,
        beta: float = 1.0,
        gamma: float = 1.0,
        dot: Dot | None = None,
        k: int = 1,
    ) -> Array:
        """y = alpha x + beta b + gamma M x for k interleaved vectors; y may be b but not x.

        The ghosts of x travel while the owned columns are worked on.
        """
        exchange = self.border and self.border.send(x, k)
        fused = (dot.w, dot.sums.slots, dot.slot) if dot else None
        M: Any = self.runs if self.runs and (k == 1 or isinstance(self.runs, Runs)) else self.owned
        vectors, shape = (x, b, y, dot and dot.w), self._shape
        if (copies := _copies(k, *vectors)) > 1:
            M = Kronecker(M, Const(copies))
        if k > 1:
            shape = shape | {"group": max(256, shape["group"]), "length": self.length / copies}
        args = (M, x, b, y, alpha, float(beta), float(gamma), fused, Const(k // copies))
        n = M.items if isinstance(M, Strands) else self.n * copies
        groups = _apply(n, None, *args, _is_wide(k, *vectors), **shape)
        if self.border and exchange and dot:
            groups += self.border.add_with_dot(exchange, y, float(gamma), dot, groups)
        elif self.border and exchange:
            self.border.add(exchange, y, float(gamma), k)
        if dot:
            dot.sums.collect(groups, dot.slot)
        return y


class Blocks:
    """A matrix split into its owned and ghost columns, from which operators are made.

    `scale` is the row scaling that they will use, if any; it lets repeated rows be stored once.
    `ragged` says that the rows differ too much in length to be worth padding. `kept` is as in
    `Layout`.
    """

    def __init__(
        self, A: Matrix, scale: Array = None, ragged: bool = False, kept: Any = None
    ) -> None:
        self.owned, self.border = A.local, Border.of(A)
        if self.border and A.ghosts.size:
            rows, beyond = self.border.rows, self.border.block.nnz
            self.owned = first_columns(A.local, A.columns.owned, rows, beyond)
        self.layout = A.layout or Layout(self.owned, scale is not None, scale, ragged, kept)

    def operator(self, dtype: Any, left: Array = None, right: Array = None) -> Operator:
        """diag(left) A diag(right), rounded to `dtype`."""
        scaling = Scaling(left, right)
        border = self.border and self.border.scaled(scaling, dtype)
        stored = self.layout.store(scaling, dtype)
        runs = self.layout.faster_form(stored)
        return Operator(stored, self.owned.n_rows, self.owned.length, border, runs)
