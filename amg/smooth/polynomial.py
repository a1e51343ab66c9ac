"""l1-Jacobi and Chebyshev. The spectrum of D^-1 A lies in (0, 1], so none is estimated."""

from __future__ import annotations

import math

from amg.smooth.smoother import Smoothed, System
from amg.sparse.spmv import Blocks
from amg.sparse.sums import Dot
from amg.sparse.vectors import combine
from amg.warp import Array, empty

LOWEST = {1: 0.25, 2: 0.18, 3: 0.1}
LOWEST_GENERAL = 0.35
"""A nonsymmetric matrix's spectrum fills a disc, on which a wider interval's polynomial grows."""


def chebyshev_weights(degree: int, symmetric: bool = True) -> list[float]:
    """The inverses of the Chebyshev nodes of [lowest, 1], large and small in turn."""
    lowest = LOWEST.get(degree, 0.3 / max(degree, 1))
    if not symmetric and degree > 1:
        lowest = LOWEST_GENERAL
    cosines = [math.cos(math.pi * (k + 0.5) / degree) for k in range(degree)]
    order = [k // 2 if k % 2 == 0 else degree - 1 - k // 2 for k in range(degree)]
    return [2 / (1 + lowest + (1 - lowest) * cosines[k]) for k in order]


class Polynomial:
    """Sweeps x += omega (b - A x) with the given weights before and after the coarse level."""

    def __init__(self, system: System, before: list[float], after: list[float]) -> None:
        blocks = system.blocks or Blocks(system.A, ragged=True)
        self.A = blocks.operator(system.dtype, system.norms.scale)
        self.before, self.after = before, after

    def down(self, b: Array, k: int) -> Smoothed:
        u, v = empty(b.size, b.dtype), empty(b.size, b.dtype)
        if not self.before:
            return Smoothed(b, 0.0, combine(u, 1.0, b), v)
        # The first sweep is a multiple of b, which the next pass takes as it goes.
        x, weight = b, self.before[0]
        for omega in self.before[1:]:
            self.A.apply(u, x, b, alpha=weight, beta=omega, gamma=-omega * weight, k=k)
            x, weight, u, v = u, 1.0, v, u
        return Smoothed(x, weight, self.A.apply(u, x, b, alpha=0.0, gamma=-weight, k=k), v)

    def up(self, b: Array, x: Array, spare: Array, k: int, dot: Dot | None, out: Array) -> Array:
        for left, omega in zip(range(len(self.after), 0, -1), self.after, strict=True):
            last, y = (dot, spare if out is None else out) if left == 1 else (None, spare)
            self.A.apply(y, x, b, alpha=1.0, beta=omega, gamma=-omega, dot=last, k=k)
            x, spare = y, x
        if dot and not self.after:
            dot.sums.dot(dot.w, x, dot.slot)
        return x

    def residual(self, b: Array, x: Array, k: int) -> Array:
        return self.A.apply(empty(b.size, b.dtype), x, b, alpha=0.0, gamma=-1.0, k=k)

    def transposed(self, system: System) -> Polynomial:
        return Polynomial(system, self.after, self.before)
