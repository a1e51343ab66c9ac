"""Weighted Jacobi, on all points, on C and F points in turn, or on the blocks of nodes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from amg.smooth.block_inverse import LEAST, block_inverse, point_inverse
from amg.smooth.smoother import Smoothed, System
from amg.smooth.spectrum import spectral_radius
from amg.sparse.algebra import transpose
from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.spmv import Blocks, Operator
from amg.sparse.sums import Dot
from amg.sparse.vectors import combine
from amg.warp import Array, empty, kernel, teams

REACH = 1.5
"""The weight times the estimated spectral radius, which leaves the estimate a quarter to spare."""


class Step(NamedTuple):
    """x += omega M (b - A x), where M is block diagonal. `stored` takes a row-scaled residual."""

    M: Matrix
    omega: float
    stored: Operator

    @classmethod
    def of(cls, M: Matrix, omega: float, system: System) -> Step:
        return cls(M, omega, Blocks(M).operator(system.dtype, None, system.norms.d))


class Jacobi:
    """The given steps before and after the coarse level."""

    def __init__(self, A: Operator, before: list[Step], after: list[Step]) -> None:
        self.A, self.before, self.after = A, before, after

    def _residual(self, r: Array, b: Array, x: Array, k: int) -> Array:
        return self.A.apply(r, x, b, alpha=0.0, gamma=-1.0, k=k)

    def down(self, b: Array, k: int) -> Smoothed:
        x, r = empty(b.size, b.dtype), empty(b.size, b.dtype)
        if not self.before:
            return Smoothed(b, 0.0, combine(r, 1.0, b), x)
        first, *rest = self.before
        first.stored.apply(x, b, gamma=first.omega, k=k)
        for step in rest:
            step.stored.apply(x, self._residual(r, b, x, k), x, gamma=step.omega, k=k)
        return Smoothed(x, 1.0, self._residual(r, b, x, k), x)

    def up(self, b: Array, x: Array, spare: Array, k: int, dot: Dot | None, out: Array) -> Array:
        for done, step in enumerate(self.after, 1):
            last = dot if done == len(self.after) else None
            step.stored.apply(x, self._residual(spare, b, x, k), x, gamma=step.omega, dot=last, k=k)
        if dot and not self.after:
            dot.sums.dot(dot.w, x, dot.slot)
        return x

    def residual(self, b: Array, x: Array, k: int) -> Array:
        return self._residual(empty(b.size, b.dtype), b, x, k)

    def transposed(self, system: System) -> Jacobi:
        steps = {id(step): step for step in self.before + self.after}
        turned = {key: Step.of(transpose(M), omega, system) for key, (M, omega, _) in steps.items()}
        before, after = ([turned[id(s)] for s in side[::-1]] for side in (self.after, self.before))
        return Jacobi(_operator(system), before, after)


def _operator(system: System) -> Operator:
    return (system.blocks or Blocks(system.A)).operator(system.dtype, system.norms.scale)


def _step(M: Csr, system: System, A: Operator | None = None) -> Step:
    """Given the level's operator, the step is damped as far as its spectrum asks."""
    rows = system.A.rows
    step = Step.of(Matrix(M, rows, rows), 1.0, system)
    if A is None:
        return step
    radius = spectral_radius([A, step.stored], system.norms.d, rows, system.dtype)
    return step._replace(omega=REACH / max(radius, REACH))


def weighted(system: System, pre: int, post: int, nodes: Array = None, size: int = 1) -> Jacobi:
    """With `nodes`, a label for each row, a run of up to `size` equal labels is solved together."""
    A, norms = _operator(system), system.norms
    M = point_inverse(norms) if nodes is None else block_inverse(system.A.local, norms, nodes, size)
    step = _step(M, system, A)
    return Jacobi(A, [step] * pre, [step] * post)


def scale_free(system: System, pre: int, post: int) -> Jacobi:
    """As `weighted`, but a diagonal counts as it is if only the unknowns' units make it small."""
    A = _operator(system)
    step = _step(point_inverse(system.norms, 1e-30), system, A)
    if not step.omega > LEAST:
        return weighted(system, pre, post)
    return Jacobi(A, [step] * pre, [step] * post)


@kernel
def _hand_over(n: int, points: Array, fine: Array, coarse: Array) -> None:
    for item in teams(n):
        row = points[item]
        coarse[row], fine[row] = fine[row], 0


def coarse_fine(system: System, pre: int, post: int, points: Array, reduction: bool) -> Jacobi:
    """C then F on the way down, and F then C on the way up.

    A `reduction` method wants the F equations solved: they get two undamped steps.
    """
    A = _operator(system)
    F = point_inverse(system.norms, 0.5) if reduction else point_inverse(system.norms)
    C = F._replace(vals=combine(empty(F.n_rows, F.dtype), 0.0, F.vals))
    points = empty(0, np.int32) if points is None else points
    _hand_over(points.size, points, F.vals, C.vals)
    fine, coarse = (_step(M, system, None if reduction else A) for M in (F, C))
    sweep = [fine] * (2 if reduction else 1) + [coarse]
    return Jacobi(A, sweep[::-1] * pre, sweep * post)
