"""Interpolation from a point's own strong coarse neighbours: direct, direct-bamg and one-point.

Each rule is one pass of a team over a row, from which `select` makes a counting kernel, a scan
and a filling kernel.
"""

from typing import Any, NamedTuple

from numpy import int64

from amg.coarsen.splitting import Splitting
from amg.coarsen.strength import Strength
from amg.sparse.matrix import Matrix
from amg.sparse.partition import Numbering
from amg.sparse.selection import Picks, select
from amg.warp import Array, Scalar, cast, float_bits, leader, real, team_max, team_sum


class _Row(NamedTuple):
    """What the rules share. A coarse point's row is the identity's; `weights` gives the others."""

    test: Strength
    index: Array
    points: Numbering
    weights: Any

    def source(self, row: int, j: int, a: Scalar) -> bool:
        """Whether j is a strong coarse neighbour."""
        return self.index[j] >= 0 and self.test.strong(row, j, a)

    def picks(self, row: int) -> Picks:
        if self.index[row] >= 0:
            yield leader(), self.index[row], 1
        else:
            for keep, j, weight in self.weights(self, row):
                yield keep, self.index[j], weight


def _direct(rule: _Row, row: int) -> Picks:
    A = rule.test.A
    zero = cast(A.vals, 0)
    diagonal, all_minus, all_plus, coarse_minus, coarse_plus = zero, zero, zero, zero, zero
    for j, a in A.entries(row):
        if j == row:
            diagonal += a
        elif rule.test.alike(row, j):
            part = a if rule.source(row, j, a) else zero
            if real(a) < 0:
                all_minus += a
                coarse_minus += part
            else:
                all_plus += a
                coarse_plus += part
    diagonal, all_minus, all_plus = team_sum(diagonal), team_sum(all_minus), team_sum(all_plus)
    coarse_minus, coarse_plus = team_sum(coarse_minus), team_sum(coarse_plus)
    if diagonal != 0:
        alpha = all_minus / coarse_minus if coarse_minus != 0 else zero
        beta = all_plus / coarse_plus if coarse_plus != 0 else zero
        for j, a, live in A.steps(row):
            weight = -(alpha if real(a) < 0 else beta) * a / diagonal
            yield live and rule.source(row, j, a), j, weight


def _direct_bamg(rule: _Row, row: int) -> Picks:
    A = rule.test.A
    lumped, strong_fine, sources = cast(A.vals, 0), cast(A.vals, 0), 0
    for j, a in A.entries(row):
        if rule.source(row, j, a):
            sources += 1
        elif rule.test.strong(row, j, a):
            strong_fine += a
        elif rule.test.alike(row, j):
            lumped += a
    lumped, strong_fine, sources = team_sum(lumped), team_sum(strong_fine), team_sum(sources)
    if lumped != 0 and sources > 0:
        share = strong_fine / cast(A.vals, sources)
        for j, a, live in A.steps(row):
            yield live and rule.source(row, j, a), j, -(a + share) / lumped


def _one_point(rule: _Row, row: int) -> Picks:
    # Sizes that differ only by rounding tie, so that the partition does not decide.
    largest: Any = int64(-1)
    highest, column = largest, 0
    for j, a in rule.test.A.entries(row):
        if rule.source(row, j, a):
            size, number = float_bits(abs(a) * 1.0000003141592) >> 22, rule.points.of(j)
            if size > largest or (size == largest and number > highest):
                largest, highest, column = size, number, j
    best = team_max(largest)
    winner = team_max(highest if largest == best else int64(-1))
    yield winner >= 0 and highest == winner, column, 1


RULES = {"direct": _direct, "direct-bamg": _direct_bamg, "one-point": _one_point}


def direct(A: Matrix, test: Strength, splitting: Splitting, kind: str = "direct") -> Matrix:
    rule = _Row(test, splitting.index, A.numbering, RULES[kind])
    local = select(rule, A.local.n_rows, splitting.n_cols, A.dtype, A.local.length)
    return splitting.matrix(local).without_idle_ghosts()
