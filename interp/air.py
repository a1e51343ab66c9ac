"""Approximate ideal restriction: R = [Z I] with Z close to -A_CF A_FF^-1, by a Neumann series."""

from typing import NamedTuple

from amg.coarsen.splitting import Splitting
from amg.coarsen.strength import Strength
from amg.sparse.algebra import multiply
from amg.sparse.matrix import Matrix
from amg.sparse.selection import Picks, select, submatrix
from amg.sparse.survey import RowNorms
from amg.sparse.truncation import Truncation
from amg.warp import Array, cast, leader

_LEAST = 0.25  # the share of its row's absolute sum below which a diagonal is raised to it


class _Step(NamedTuple):
    """-a_ij / a_jj in the strong F columns, and the identity at the C points.

    Its product with [Z I] is one Jacobi step on Z A_FF = -A_CF.
    """

    test: Strength
    index: Array
    diagonal: Array
    scale: Array

    def picks(self, row: int) -> Picks:
        yield leader() and self.index[row] >= 0, row, 1
        for j, a, live in self.test.A.steps(row):
            share = cast(self.scale, max(abs(self.diagonal[j] * self.scale[j]), _LEAST))
            keep = live and self.index[j] < 0 and self.test.strong(row, j, a)
            yield keep, j, -a * self.scale[j] / share


def restriction(
    A: Matrix, norms: RowNorms, test: Strength, splitting: Splitting, distance: int, least: float
) -> Matrix:
    """Z sums the paths of up to `distance` strong links from a C point through F points, less the
    entries below `least` times the largest of their row."""
    local = A.local
    rule = _Step(test, splitting.index, A.halo.extend(norms.diagonal), A.halo.extend(norms.scale))
    step = A.holding(select(rule, local.n_rows, local.n_cols, A.dtype, local.length))
    R = Matrix(submatrix(step.local, splitting.points), splitting.coarse, A.columns, A.ghosts)
    for _ in range(distance - 1):
        R = multiply(R, step, lambda columns: Truncation(0, least, columns, False))
    return R
