"""The multigrid cycle, on row-scaled operators in the precision of the solve phase."""

from __future__ import annotations

from typing import Any, NamedTuple

from amg import defaults
from amg.level import Level
from amg.methods import SMOOTHERS
from amg.smooth import coarsest
from amg.smooth.scaling import restriction_scales
from amg.smooth.smoother import System
from amg.sparse.algebra import transpose
from amg.sparse.spmv import Blocks, Operator
from amg.sparse.sums import Dot
from amg.sparse.vectors import combine
from amg.warp import Array, empty


class Stage(NamedTuple):
    """A level as the cycle stores it. The last has no R and P, and an inverse if it is small."""

    smoother: Any = None
    R: Operator | None = None
    P: Operator | None = None
    inverse: Operator | None = None
    over_correction: float = 1.0


class Cycle:
    """`blocks` is the finest matrix's layout. With `forward`, this is that cycle's transpose."""

    def __init__(
        self, levels: list[Level], dtype: Any, blocks: Blocks, forward: Cycle | None = None
    ) -> None:
        self.dtype, self.kind = dtype, levels[0].options.cycle
        self.stages: list[Stage] = []
        live = None
        for k, level in enumerate(levels):
            A = transpose(level.A) if forward else level.A
            d = level.norms.d
            if level.P is None and A.rows.total <= level.options.max_coarse:
                inverse = Blocks(coarsest.inverse(A, live)).operator(dtype, None, d)
                self.stages.append(Stage(inverse=inverse))
                break
            system = System(A, level.norms, dtype, None if k else blocks)
            if forward:
                stage = Stage(forward.stages[k].smoother.transposed(system))
            else:
                level.options = options = defaults.for_smoothing(level)
                stage = Stage(SMOOTHERS[options.smoother](system, level, *options.sweeps))
            if level.P and level.R:
                P, R = (transpose(level.R), transpose(level.P)) if forward else (level.P, level.R)
                live = restriction_scales(R, d, levels[k + 1].norms.scale)
                stage = stage._replace(
                    R=Blocks(R, ragged=True).operator(dtype, live, d),
                    P=Blocks(P).operator(dtype),
                    over_correction=level.options.over_correction,
                )
            self.stages.append(stage)

    def apply(self, b: Array, k: int = 1, dot: Dot | None = None) -> Array:
        """An approximate solution for k interleaved right-hand sides that are scaled by rows.

        This allocates its vectors, so it is meant to be recorded as a `Program` and replayed.
        """
        return self._visit(0, b, self.kind, k, dot)

    def _visit(self, depth: int, b: Array, kind: str, k: int, dot: Dot | None = None) -> Array:
        smoother, R, P, inverse, over_correction = self.stages[depth]
        if inverse:
            return inverse.apply(empty(b.size, b.dtype), b, dot=dot, k=k)
        x, weight, r, spare = smoother.down(b, k)
        if R and P:
            coarse_b = R.apply(empty(R.n * k, b.dtype), r, k=k)
            coarse_x = self._visit(depth + 1, coarse_b, kind, k)
            if kind != "v" and depth + 2 < len(self.stages):
                coarse_r = self.stages[depth + 1].smoother.residual(coarse_b, coarse_x, k)
                again = self._visit(depth + 1, coarse_r, "w" if kind == "w" else "v", k)
                combine(coarse_x, 1.0, coarse_x, 1.0, again)
            x = P.apply(r, coarse_x, x, beta=weight, gamma=over_correction, k=k)
        else:
            x = combine(r, weight, x)
        return smoother.up(b, x, spare, k, dot)
