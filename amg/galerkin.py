"""R A P again and again, for one level's R and P and the pattern of its A.

A coarse matrix that setup has thinned keeps its pattern. Any other gets room for every term, since
those that cancelled at setup, perhaps on one side of the diagonal only, need not now.
"""

from typing import Any, Protocol, cast

import numpy as np

from amg.level import Level
from amg.sparse.algebra import with_ghost_rows
from amg.sparse.csr import Csr
from amg.sparse.halo import Halo, gather
from amg.sparse.matrix import NO_GHOSTS, Matrix
from amg.sparse.moving import moved
from amg.sparse.partition import Partition
from amg.sparse.planned import PlannedProduct, pattern_of
from amg.sparse.planned_blocks import Blocking, BlockProduct, Nodes, filled_places
from amg.sparse.planned_triple import PlannedTriple
from amg.sparse.selection import submatrix
from amg.sparse.sorting import sort_rows
from amg.sparse.survey import RowNorms, Symmetry, row_norms
from amg.traits import near_null_vectors
from amg.warp import Array, current, put, to_host


class Galerkin(Protocol):
    needs: Symmetry | None
    """The symmetry that A must have."""
    coarse: Matrix
    """The pattern of every result."""

    def __call__(self, A: Matrix, symmetry: Symmetry) -> tuple[Matrix, RowNorms]: ...


class _GhostValues:
    """The values that `with_ghost_rows` would append to a matrix of this pattern."""

    def __init__(self, A: Matrix, halo: Halo) -> None:
        self.halo = halo
        if not halo.idle:
            numbers = current().xp.arange(A.local.cols.size, dtype=np.int32)
            sent = submatrix(A.local._replace(vals=numbers), halo.sent)
            indptr = np.append(to_host(sent.start), sent.nnz)
            self.parts = {
                r: slice(indptr[p.start], indptr[p.stop]) for r, p in halo.targets.items()
            }
            self.places = sent.vals

    def __call__(self, vals: Array) -> Array:
        if self.halo.idle:
            return None
        sent = to_host(gather(vals, self.places))
        outgoing = {rank: sent[part] for rank, part in self.parts.items()}
        incoming = self.halo.comm.deliver(outgoing, list(self.halo.sources))
        return put(np.concatenate([sent[:0], *incoming.values()]))


def _thinned_pattern(thinned: Matrix, P: Matrix) -> tuple[Csr, int, Array]:
    """The sorted pattern, and the way to its columns from those of P with its ghost rows."""
    owned, places = P.columns.owned, np.searchsorted(thinned.ghosts, P.ghosts)
    ghosts = put(np.where(np.isin(P.ghosts, thinned.ghosts), owned + places, -1), np.int32)
    return sort_rows(submatrix(thinned.local.graph)), owned, ghosts


def _coarse(pattern: Csr, R: Matrix, P: Matrix, thinned: Matrix | None) -> Matrix:
    coarse = thinned.holding(pattern) if thinned else Matrix(pattern, R.rows, P.columns, P.ghosts)
    _ = coarse.halo  # every update shares it
    return coarse


class _RowByRow:
    """A CPU's way, which stores no product of two factors."""

    def __init__(
        self, R: Matrix, A: Matrix, P: Matrix, thinned: Matrix | None, needs: Symmetry | None
    ) -> None:
        self.needs = needs
        self.theirs, extended = _GhostValues(A, R.halo), with_ghost_rows(A, R.halo)
        P = with_ghost_rows(P, extended.halo)
        target = _thinned_pattern(thinned, P) if thinned else ()
        self.product = PlannedTriple(R.local, extended.local, P.local, bool(needs), *target)
        self.coarse = _coarse(self.product.pattern, R, P, thinned)

    def __call__(self, A: Matrix, symmetry: Symmetry) -> tuple[Matrix, RowNorms]:
        local, norms = self.product(A.local.vals, self.theirs(A.local.vals))
        return self.coarse.with_values(local.vals), norms


class _TwoProducts:
    """A GPU's way: rows of A P are far shorter than those of R A."""

    needs: Symmetry | None = None

    def __init__(self, R: Matrix, A: Matrix, P: Matrix, thinned: Matrix | None) -> None:
        extended = with_ghost_rows(A, R.halo)
        self.R, self.P = R, with_ghost_rows(P, extended.halo)
        AP = pattern_of(extended.local, self.P.local)
        self.first = PlannedProduct(self._rows(A), self.P.local, AP)
        target = _thinned_pattern(thinned, self.P) if thinned else (pattern_of(R.local, AP),)
        self.second = PlannedProduct(R.local, AP, *target)
        self.coarse = _coarse(self.second.pattern, R, self.P, thinned)

    def _rows(self, A: Matrix) -> Any:
        return A.readable if self.R.halo.idle else with_ghost_rows(A, self.R.halo).local

    def __call__(self, A: Matrix, symmetry: Symmetry) -> tuple[Matrix, RowNorms]:
        AP = self.first(self._rows(A), self.P.local)
        local = self.second(self.R.local, AP)
        return self.coarse.with_values(local.vals), row_norms(local)


class _Blockwise:
    """For nodes of `size` unknowns, and coarse ones of k. Half of a product will do
    whenever A has the symmetry that is `inherited`."""

    needs: Symmetry | None = None

    def __init__(
        self, R: Matrix, A: Matrix, P: Matrix, size: int, k: int, inherited: Symmetry | None
    ) -> None:
        self.theirs, extended = _GhostValues(A, R.halo), with_ghost_rows(A, R.halo)
        P, dtype = with_ghost_rows(P, extended.halo), A.dtype
        rows, columns = Nodes.of(R.rows, NO_GHOSTS, k), Nodes.of(P.columns, P.ghosts, k)
        left, right = Nodes.of(A.rows, R.ghosts, size), Nodes.of(A.rows, extended.ghosts, size)
        self.blocks = Blocking(extended.local, left, right)
        of_R, of_P = Blocking(R.local, rows, left), Blocking(P.local, right, columns)
        self.first = BlockProduct(self.blocks.pattern, of_P.pattern)
        self.second = BlockProduct(of_R.pattern, self.first.pattern, may_mirror=True)
        # Ones do not cancel, so they leave zero just those entries that have no term.
        reached = self.second(
            of_R(dtype), self.first.of_values(self.blocks, None, None, of_P(dtype))
        )
        pattern = filled_places(reached, rows, columns)
        self.places, self.coarse = pattern.vals, Matrix(pattern.graph, R.rows, P.columns, P.ghosts)
        self.coarse = self.coarse.without_idle_ghosts()
        self.R, self.P = of_R(dtype, R.local.vals), of_P(dtype, P.local.vals)
        self.inherited = inherited
        _ = self.coarse.halo

    def __call__(self, A: Matrix, symmetry: Symmetry) -> tuple[Matrix, RowNorms]:
        vals, conjugate = A.local.vals, symmetry == "hermitian" and A.dtype.kind == "c"
        AP = self.first.of_values(self.blocks, vals, self.theirs(vals), self.P)
        blocks = self.second(self.R, AP, symmetry == self.inherited, conjugate)
        local = self.coarse.local._replace(vals=gather(blocks.data, self.places))
        return self.coarse.with_values(local.vals), row_norms(local)


class _OntoFewerRanks:
    def __init__(self, product: Galerkin, rows: Partition) -> None:
        self.product, self.needs = product, product.needs
        self.coarse = moved(product.coarse, rows, rows)
        _ = self.coarse.halo

    def __call__(self, A: Matrix, symmetry: Symmetry) -> tuple[Matrix, RowNorms]:
        local = moved(self.product(A, symmetry)[0], self.coarse.rows, self.coarse.rows).local
        return self.coarse.with_values(local.vals), row_norms(local)


def plan_galerkin(level: Level, coarse: Matrix, inherited: Symmetry | None) -> Galerkin:
    """For a level whose A is stored as updates store it, and the old `coarse` matrix.

    R A P has A's symmetry if that is the one `inherited`.
    """
    rows = cast(Matrix, level.R).rows
    thinned = moved(coarse, rows, rows) if level.options.drop_tolerance else None
    product = _product(level, thinned, inherited)
    return product if rows.same(coarse.rows) else _OntoFewerRanks(product, coarse.rows)


def _product(level: Level, thinned: Matrix | None, inherited: Symmetry | None) -> Galerkin:
    R, A, P = cast(Matrix, level.R), level.A, cast(Matrix, level.P)
    if level.options.method == "aggregation":
        _, k, size = near_null_vectors(level)
        if size * k > 1:
            return _Blockwise(R, A, P, size, k, inherited)
    if current().warp > 1:
        return _TwoProducts(R, A, P, thinned)
    # Not for a complex Hermitian matrix, which does not stay so if terms move to its diagonal.
    halved = level.symmetry == inherited == ("symmetric" if A.dtype.kind == "c" else "hermitian")
    return _RowByRow(R, A, P, thinned, inherited if halved else None)
