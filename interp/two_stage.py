"""Interpolation after aggressive coarsening as a product: through the first coarse points."""

from amg.coarsen.splitting import Splitting
from amg.coarsen.strength import Strength
from amg.interp.extended import extended
from amg.interp.truncation import Limits
from amg.sparse.algebra import multiply
from amg.sparse.matrix import Matrix


def two_stage(
    A: Matrix, test: Strength, first: Splitting, second: Splitting, kind: str, limits: Limits
) -> Matrix:
    outer = extended(A, test, first, kind, limits)
    inner = extended(A, test, second, kind, limits, first.points)
    local = inner.local
    local = local._replace(start=first.restrict(local.start), stop=first.restrict(local.stop))
    inner = Matrix(local, first.coarse, inner.columns, inner.ghosts)
    return multiply(outer, inner, limits.hook, limits.most)
