"""New values in an old hierarchy: the splittings, transfers and coarse patterns stay."""

from dataclasses import replace
from typing import Any

import numpy as np

from amg.level import Level
from amg.sparse.algebra import with_ghost_rows
from amg.sparse.assembly import assemble
from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.planned import PlannedProduct
from amg.sparse.selection import submatrix
from amg.sparse.sorting import sort_rows
from amg.sparse.spgemm import Product, product_work
from amg.sparse.survey import row_norms
from amg.warp import Array, counters, empty, kernel, lanes, phase, put, read, tally_max, teams


@kernel
def _take_values(n: int, new: Csr, old: Csr, first_change: Array) -> None:
    """Copy the values into the old pattern; n minus the first row where that differs."""
    mark = 0
    for row in teams(n):
        start, stop, shift = old.start[row], old.stop[row], new.start[row] - old.start[row]
        differs = stop + shift != new.stop[row]
        if not differs:
            for k in lanes(start, stop):
                differs |= old.cols[k] != new.cols[k + shift]
                old.vals[k] = new.vals[k + shift]
        mark = max(mark, n - row if differs else 0)
    tally_max(first_change, 0, mark)


def with_values(A: Matrix, pattern: Csr, new: Matrix) -> Matrix:
    """A with a copy of the values of `new`, which must store the positions of `pattern`."""
    advice = "than the matrix of this hierarchy; call amg.setup"
    with A.comm.agreeing():
        if not new.rows.same(A.rows):
            raise ValueError(f"A_next has another size or partition {advice}")
        if new.dtype.kind == "c" and A.dtype.kind != "c":
            raise TypeError("A_next is complex, but the hierarchy is real; call amg.setup")
        n, change = pattern.n_rows, counters(1)
        local = pattern._replace(vals=empty(pattern.cols.size, A.dtype))
        _take_values(n, new.local, local, change, length=pattern.length)
        if mark := int(read(change)[0]):
            raise ValueError(
                f"A_next has another pattern in row {A.rows.first + n - mark} {advice}"
            )
        if not np.array_equal(new.ghosts, A.ghosts):
            raise ValueError(f"A_next has another pattern {advice}")
    return A.holding(local)


class Galerkin:
    """R A P for one level's R and P and the patterns of its A and of the `coarse` matrix."""

    def __init__(self, R: Matrix, A: Matrix, P: Matrix, coarse: Matrix) -> None:
        extended = with_ghost_rows(A, R.halo)
        self.R, self.P = R, with_ghost_rows(P, extended.halo)
        left, right = extended.local.graph, self.P.local.graph
        shape, work = (left.n_rows, right.n_cols), product_work(left, right)
        AP = sort_rows(submatrix(assemble(Product(left, right), shape, np.int32, work, graph=True)))
        self.first = PlannedProduct(self._rows(A), self.P.local, AP)
        owned, theirs = coarse.columns.owned, self.P.ghosts
        places = np.searchsorted(coarse.ghosts, theirs)
        ghosts = put(np.where(np.isin(theirs, coarse.ghosts), owned + places, -1), np.int32)
        self.second = PlannedProduct(
            R.local, AP, sort_rows(submatrix(coarse.local.graph)), owned, ghosts
        )

    def _rows(self, A: Matrix) -> Any:
        return A.readable if self.R.halo.idle else with_ghost_rows(A, self.R.halo).local

    def __call__(self, A: Matrix) -> Csr:
        return self.second(self.R.local, self.first(self._rows(A), self.P.local))


def updated(levels: list[Level], fine: Level, plans: list[Galerkin]) -> list[Level]:
    """The levels under a new finest matrix. `plans` is filled on first use."""
    new = [replace(levels[0], A=fine.A, norms=fine.norms, symmetry=fine.symmetry)]
    for depth, old in enumerate(levels[1:]):
        above: Any = new[-1]
        with phase("galerkin"):
            if depth == len(plans):
                plans.append(Galerkin(above.R, above.A, above.P, old.A))
            A = old.A.holding(plans[depth](above.A))
        new.append(replace(old, A=A, norms=row_norms(A.local), symmetry=fine.symmetry))
    return new
