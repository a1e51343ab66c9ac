"""New values in an old hierarchy: the splittings and the transfers stay."""

from dataclasses import replace
from typing import Any

import numpy as np

from amg.level import Level
from amg.operands import comm_of, take_matrix
from amg.sparse.algebra import with_ghost_rows
from amg.sparse.assembly import assemble
from amg.sparse.canonical import raw_arrays
from amg.sparse.csr import Csr, single
from amg.sparse.matrix import Matrix
from amg.sparse.planned import PlannedProduct
from amg.sparse.selection import WRITING, submatrix
from amg.sparse.sorting import sort_rows
from amg.sparse.spgemm import Product, product_work
from amg.sparse.survey import row_norms
from amg.warp import Array, counters, empty, kernel, lanes, phase, put, read, tally_max, teams

_LARGEST = float(np.finfo(float).max)


@kernel
def _take_values(n: int, new: Csr, old: Csr, first_change: Array) -> None:
    """Copy the values into the old pattern; n minus the first row that differs or is not finite."""
    mark = 0
    for row in teams(n):
        start, stop, shift = old.start[row], old.stop[row], new.start[row] - old.start[row]
        differs = stop + shift != new.stop[row] or start + shift < 0 or stop + shift > new.nnz
        if not differs:
            for k in lanes(start, stop):
                value = new.vals[k + shift]
                differs |= (old.cols[k] != new.cols[k + shift]) | (not abs(value) <= _LARGEST)
                old.vals[k] = value
        mark = max(mark, n - row if differs else 0)
    tally_max(first_change, 0, mark)


def _copied(pattern: Csr, new: Csr, dtype: Any) -> tuple[Csr, int]:
    """The pattern with the new values, and the first row that does not fit it, or `n_rows`."""
    n, change = pattern.n_rows, counters(1)
    local = pattern._replace(vals=empty(pattern.cols.size, dtype))
    _take_values(n, new._replace(nnz=new.cols.size), local, change, length=WRITING * pattern.length)
    return local, n - int(read(change)[0])


def with_values(A: Matrix, pattern: Csr, A_next: Any) -> tuple[Matrix, np.dtype]:
    """A with a copy of the values of `A_next`, which stores the same positions, and their type."""
    advice = "than the matrix of this hierarchy; call amg.setup"
    if comm_of(A_next) is not A.comm:
        raise ValueError(f"A_next is on other ranks {advice}")
    if getattr(A_next, "format", None) == "csr" and A_next.shape == (A.rows.total,) * 2:
        # Clean CSR, the rule in a time loop, needs no pass of its own for the checks.
        indptr, cols, vals, _ = raw_arrays(A_next)
        plain = indptr.dtype == cols.dtype == np.int32 and vals.dtype == A.dtype
        if plain and indptr.size == A.rows.total + 1 and vals.size >= cols.size:
            new = Csr.packed(put(indptr), put(cols), put(vals), A.rows.total)
            local, row = _copied(pattern, new, A.dtype)
            if row == pattern.n_rows:
                return A.holding(local), A.dtype
    operand = take_matrix(A_next, False, "A_next")
    with A.comm.agreeing():
        if not operand.matrix.rows.same(A.rows):
            raise ValueError(f"A_next has another size or partition {advice}")
        if operand.dtype.kind == "c" and A.dtype.kind != "c":
            raise TypeError("A_next is complex, but the hierarchy is real; call amg.setup")
        local, row = _copied(pattern, operand.stored, A.dtype)
        if row < pattern.n_rows:
            raise ValueError(f"A_next has another pattern in row {A.rows.first + row} {advice}")
        if not np.array_equal(operand.matrix.ghosts, A.ghosts):
            raise ValueError(f"A_next has another pattern {advice}")
    return A.holding(local), np.result_type(operand.dtype, single(A.dtype))


def _pattern_of(left: Csr, right: Csr) -> Csr:
    """The positions of all terms of a product, packed and sorted."""
    left, right = left.graph, right.graph
    shape, work = (left.n_rows, right.n_cols), product_work(left, right)
    return sort_rows(submatrix(assemble(Product(left, right), shape, np.int32, work, graph=True)))


class Galerkin:
    """R A P for one level's R and P and the pattern of its A.

    A coarse matrix that setup has `thinned` keeps its pattern. Any other gets room for every term,
    since those that cancelled at setup, perhaps on one side of the diagonal only, need not now.
    """

    def __init__(self, R: Matrix, A: Matrix, P: Matrix, thinned: Matrix | None) -> None:
        extended = with_ghost_rows(A, R.halo)
        self.R, self.P = R, with_ghost_rows(P, extended.halo)
        AP = _pattern_of(extended.local, self.P.local)
        self.first = PlannedProduct(self._rows(A), self.P.local, AP)
        owned, theirs = P.columns.owned, self.P.ghosts
        if thinned is None:
            self.second = PlannedProduct(R.local, AP, _pattern_of(R.local, AP))
            self.coarse = Matrix(self.second.pattern, R.rows, P.columns, theirs)
        else:
            places = np.searchsorted(thinned.ghosts, theirs)
            ghosts = put(np.where(np.isin(theirs, thinned.ghosts), owned + places, -1), np.int32)
            pattern = sort_rows(submatrix(thinned.local.graph))
            self.second = PlannedProduct(R.local, AP, pattern, owned, ghosts)
            self.coarse = thinned.holding(pattern)
        _ = self.coarse.halo  # every update shares it

    def _rows(self, A: Matrix) -> Any:
        return A.readable if self.R.halo.idle else with_ghost_rows(A, self.R.halo).local

    def __call__(self, A: Matrix) -> Matrix:
        AP = self.first(self._rows(A), self.P.local)
        return self.coarse.holding(self.second(self.R.local, AP))


def updated(levels: list[Level], fine: Level, plans: list[Galerkin]) -> list[Level]:
    """The levels under a new finest matrix. `plans` is filled on first use."""
    new = [replace(levels[0], A=fine.A, norms=fine.norms, symmetry=fine.symmetry)]
    for depth, old in enumerate(levels[1:]):
        above: Any = new[-1]
        with phase("galerkin"):
            if depth == len(plans):
                thinned = old.A if above.options.drop_tolerance else None
                plans.append(Galerkin(above.R, above.A, above.P, thinned))
            A = plans[depth](above.A)
        new.append(replace(old, A=A, norms=row_norms(A.local), symmetry=fine.symmetry))
    return new
