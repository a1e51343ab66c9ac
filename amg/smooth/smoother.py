"""What the cycle asks of a smoother.

The cycle works on D^-1 A x = D^-1 b, where d_i = sign(a_ii) sum_j |a_ij|, so that its numbers fit
float32 however the rows are scaled. Right-hand sides and residuals here are all in that scale.
"""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

from amg.sparse.matrix import Matrix
from amg.sparse.spmv import Blocks
from amg.sparse.sums import Dot
from amg.sparse.survey import RowNorms
from amg.warp import Array


class System(NamedTuple):
    """A level's matrix, for a smoother that works in `dtype`."""

    A: Matrix
    norms: RowNorms
    dtype: Any
    blocks: Blocks | None = None
    """A's solve-phase layout, if it has been made already."""
    kept: dict[str, Any] | None = None
    """A place for what depends on A's pattern alone, which outlives an update."""


class Smoothed(NamedTuple):
    """The iterate is `weight` times `x`. `residual` and `spare` are two vectors that the cycle
    may overwrite; `x` is `spare` or the right-hand side."""

    x: Array
    weight: float
    residual: Array
    spare: Array


class Smoother(Protocol):
    def down(self, b: Array, k: int) -> Smoothed:
        """Smooth from zero, for k interleaved vectors."""

    def up(self, b: Array, x: Array, spare: Array, k: int, dot: Dot | None, out: Array) -> Array:
        """Smooth from x; return whichever of x, `spare` and `out` has the result; `dot` gets it."""

    def residual(self, b: Array, x: Array, k: int) -> Array:
        """A new vector that holds b - A x."""

    def transposed(self, system: System) -> Smoother:
        """The smoother of the transposed cycle, given A's transpose with A's own norms."""
