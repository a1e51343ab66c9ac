"""Interpolation through strong fine neighbours: ext, ext+i, ext+e and classical."""

from typing import Any, NamedTuple

import numpy as np

from amg.coarsen.splitting import Splitting
from amg.coarsen.strength import Strength
from amg.interp.truncation import Limits
from amg.sparse.algebra import with_ghost_rows
from amg.sparse.assembly import Work, assemble
from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.selection import Picks, select, sift
from amg.sparse.table import Table
from amg.warp import (
    Array,
    Scalar,
    cast,
    current,
    empty,
    leader,
    put,
    real,
    sync,
    team_sum,
    zeros,
)


class _StrongCoarse(NamedTuple):
    """The strong coarse entries. On the way `sums` gets theirs, beta, and mu, the mean of the
    strong fine ones."""

    test: Strength
    index: Array
    sums: Array

    def picks(self, row: int) -> Picks:
        zero = cast(self.sums, 0)
        beta, fine, count = zero, zero, 0
        for j, a, live in self.test.A.steps(row):
            column, strong = self.index[j], live & self.test.strong(row, j, a)
            beta += a if strong & (column >= 0) else zero
            fine += a if strong & (column < 0) else zero
            count += 1 if strong & (column < 0) else 0
            yield strong & (column >= 0), column, a
        beta, fine, count = team_sum(beta), team_sum(fine), team_sum(count)
        if leader():
            self.sums[2 * row], self.sums[2 * row + 1] = beta, fine / cast(self.sums, max(count, 1))


class _Extended(NamedTuple):
    """`sources` has the strong coarse entries of every [owned | ghost] row. `back` gives what a
    fine neighbour k hands back to row i: 0, s_ki or mu_k."""

    test: Strength
    index: Array
    sources: Csr
    sums: Array
    back: Any
    neighbours: Any

    def fill(self, row: int, table: Table) -> None:
        zero = cast(self.sums, 0)
        if self.index[row] >= 0:
            table.add(self.index[row], 1, leader())
        else:
            table.add_row(self.sources, row, 1)
            d = zero
            for k, a, live in self.test.A.steps(row):
                weight = zero
                if live and self.test.alike(row, k):
                    if not self.test.strong(row, k, a):
                        d += a
                    elif self.index[k] < 0:
                        back = self.back(self, row, k)
                        q = self.sums[2 * k] + back
                        weight = a / q if q != 0 else zero
                        d += weight * back if q != 0 else a
                table.add_rows(self.sources, k, weight, weight != 0)
            _divide(table, team_sum(d))


def _divide(table: Table, d: Scalar) -> None:
    table.scale(cast(table.vals, -1) / d if d != 0 else cast(table.vals, 0))


def _nothing(recipe: _Extended, i: int, k: int) -> Scalar:
    return cast(recipe.sums, 0)


def _mean(recipe: _Extended, i: int, k: int) -> Scalar:
    return recipe.sums[2 * k + 1]


def _entry(recipe: _Extended, i: int, k: int) -> Scalar:
    test = recipe.neighbours
    found = cast(recipe.sums, 0)
    for at in range(test.A.start[k], test.A.stop[k]):
        if test.A.cols[at] == i and test.strong(k, i, test.A.vals[at]):
            found = test.A.vals[at]
    return found


RULES = {"ext": _nothing, "ext+i": _entry, "ext+e": _mean}


def extended(
    A: Matrix, test: Strength, splitting: Splitting, kind: str, limits: Limits, rows: Array = None
) -> Matrix:
    """P, or only its listed `rows`."""
    local, halo = A.local, A.halo
    sums, guess = empty(2 * local.n_cols, A.dtype), 0.7 * splitting.share * local.nnz
    rule = _StrongCoarse(test.reading(A), splitting.index, sums)
    strong = sift(rule, local, splitting.n_cols, A.dtype, A.readable.length, guess)
    sources = with_ghost_rows(splitting.matrix(strong), halo)
    halo.update(sums, 2)
    neighbours = None
    if kind == "ext+i":
        neighbours = test._replace(
            A=with_ghost_rows(A, halo).local, factor=halo.extend(test.factor)
        )
    recipe = _Extended(
        test.reading(A), splitting.index, sources.local, sums, RULES[kind], neighbours
    )
    return _assembled(recipe, A, sources, limits, rows)


def _assembled(recipe: Any, A: Matrix, sources: Matrix, limits: Limits, rows: Array) -> Matrix:
    run = sources.local.length
    work = Work(A.local.length * (1 + run), max(run, A.local.length / 4), limits.most, 0, True)
    shape = (A.local.n_rows, sources.local.n_cols)
    P = assemble(recipe, shape, A.dtype, work, limits.hook(sources.numbering), rows)
    return Matrix(P, A.rows, sources.columns, sources.ghosts).without_idle_ghosts()


class _Opposed(NamedTuple):
    """The entries in coarse columns whose sign is opposite to the diagonal's."""

    test: Strength
    index: Array
    diagonal: Array

    def picks(self, row: int) -> Picks:
        for j, a, live in self.test.A.steps(row):
            opposed = (real(a) < 0) != (real(self.diagonal[row]) < 0)
            yield (
                live and opposed and self.index[j] >= 0 and self.test.alike(row, j),
                self.index[j],
                a,
            )


class _Classical(NamedTuple):
    """`columns` leads from the coarse columns of `index` to those of `opposed`."""

    test: Strength
    index: Array
    columns: Array
    opposed: Csr

    def fill(self, row: int, table: Table) -> None:
        A, test = self.test.A, self.test
        if self.index[row] >= 0:
            table.add(self.index[row], 1, leader())
        else:
            d = cast(A.vals, 0)
            for j, a, live in A.steps(row):
                source = live and test.strong(row, j, a) and self.index[j] >= 0
                table.add(self.columns[max(self.index[j], 0)], a, source)
            for at in range(A.start[row], A.stop[row]):
                k, a = A.cols[at], A.vals[at]
                if not test.strong(row, k, a):
                    d += a if test.alike(row, k) else cast(A.vals, 0)
                elif self.index[k] < 0:
                    d += self._distribute(k, a, table)
            _divide(table, d)

    def _distribute(self, k: int, a: Scalar, table: Table) -> Scalar:
        """Share a among the row's coarse points as row k weighs them; return what is left."""
        q = cast(table.vals, 0)
        for j, s in self.opposed.entries(k):
            if table.find(j) >= 0:
                q += s
        q = team_sum(q)
        if q != 0:
            for j, s in self.opposed.entries(k):
                at = table.find(j)
                if at >= 0:
                    table.vals[at] += a * s / q
            sync()
        return a if q == 0 else cast(table.vals, 0)


def classical(
    A: Matrix, test: Strength, splitting: Splitting, diagonal: Array, limits: Limits
) -> Matrix:
    local, owned = A.local, splitting.coarse.owned
    rule = _Opposed(test, splitting.index, diagonal)
    opposed = splitting.matrix(select(rule, local.n_rows, splitting.n_cols, A.dtype, local.length))
    opposed = with_ghost_rows(opposed, A.halo)
    ghosts = put(owned + np.searchsorted(opposed.ghosts, splitting.ghosts), np.int32)
    xp = current().xp
    columns = xp.concatenate([xp.arange(owned, dtype=np.int32), ghosts, zeros(1, np.int32)])
    return _assembled(
        _Classical(test, splitting.index, columns, opposed.local), A, opposed, limits, None
    )
