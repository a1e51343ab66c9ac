"""The multigrid cycle, on row-scaled operators in the precision of the solve phase."""

from __future__ import annotations

from typing import Any, NamedTuple

from amg import defaults
from amg.level import Level
from amg.methods import SMOOTHERS
from amg.singularity import begin_inverse
from amg.smooth.scaling import restriction_scales
from amg.smooth.smoother import System
from amg.sparse.algebra import transpose
from amg.sparse.matrix import Matrix
from amg.sparse.moving import Move
from amg.sparse.spmv import Blocks, Operator
from amg.sparse.sums import Dot
from amg.sparse.vectors import combine
from amg.warp import Array, current, empty


class Stage(NamedTuple):
    """A level as the cycle stores it. The last has no R and P, and an inverse if it is small."""

    smoother: Any = None
    R: Operator | None = None
    P: Operator | None = None
    move: Any = None
    """The `Move` from the ranks of R's rows to those of the next level."""
    over_correction: float = 1.0
    inverse: Operator | None = None


def _in_runs(A: Matrix, blocks: Blocks) -> bool:
    """Whether vector instructions apply A on every rank that has rows."""
    fast = current().warp == 1 and blocks.layout.spacing
    return not A.comm.max(int(A.rows.owned > 0 and not fast))


class Cycle:
    """`blocks` is the finest matrix's layout. With `forward`, this is that cycle's transpose."""

    def __init__(
        self, levels: list[Level], dtype: Any, blocks: Blocks, forward: Cycle | None = None
    ) -> None:
        self.dtype, self.kind = dtype, levels[0].options.cycle
        last, inversion = levels[-1], None
        direct = last.A.rows.total <= last.options.max_coarse
        coarsest_A = transpose(last.A) if forward else last.A
        if direct and len(levels) == 1:
            inversion = begin_inverse(levels, coarsest_A, last.norms.scale, dtype)
        # From coarse to fine, so that a GPU inverts while the host prepares the rest.
        self.stages = [Stage()] * len(levels)
        for k in reversed(range(len(levels) - direct)):
            level = levels[k]
            A = transpose(level.A) if forward else level.A
            system = System(
                A, level.norms, dtype, None if k else blocks, None if forward else level.kept
            )
            if forward:
                smoother = forward.stages[k].smoother.transposed(system)
            else:
                level.options = options = defaults.for_smoothing(
                    level, not k and _in_runs(A, blocks)
                )
                smoother = SMOOTHERS[options.smoother](system, level, *options.sweeps)
            self.stages[k] = Stage(smoother)
            if level.P and level.R:
                P, R = (transpose(level.R), transpose(level.P)) if forward else (level.P, level.R)
                move = Move.between(R.rows, levels[k + 1].A.rows)
                live = restriction_scales(R, level.norms.d, move.back(levels[k + 1].norms.scale))
                if direct and not inversion:
                    inversion = begin_inverse(levels, coarsest_A, move(live), dtype)
                down = Blocks(R, ragged=True).operator(dtype, live, level.norms.d)
                up = None if forward else level.prolongations.get(dtype)
                ragged = current().warp > 1 and P.local.length < 2.4
                up = up or Blocks(P, ragged=ragged).operator(dtype)
                level.prolongations.setdefault(dtype, up)
                self.stages[k] = Stage(smoother, down, up, move, level.options.over_correction)
        if inversion:
            # In float32, the inverse of a nearly singular matrix would not be definite.
            inverse = Blocks(inversion()).operator(last.A.dtype, None, last.norms.d)
            self.stages[-1] = Stage(inverse=inverse)

    def apply(self, b: Array, k: int = 1, dot: Dot | None = None, out: Array = None) -> Array:
        """An approximate solution for k interleaved right-hand sides that are scaled by rows.

        This allocates its vectors, so it is meant to be recorded as a `Program` and replayed.
        A smoother may put the result in `out`.
        """
        return self._visit(0, b, self.kind, k, dot, out)

    def _visit(
        self, depth: int, b: Array, kind: str, k: int, dot: Dot | None = None, out: Array = None
    ) -> Array:
        smoother, R, P, move, over_correction, inverse = self.stages[depth]
        if inverse:
            return inverse.apply(empty(b.size, b.dtype), b, dot=dot, k=k)
        x, weight, r, spare = smoother.down(b, k)
        if R and P:
            coarse_b = move(R.apply(empty(R.n * k, b.dtype), r, k=k), k)
            coarse_x = self._visit(depth + 1, coarse_b, kind, k)
            if kind != "v" and depth + 2 < len(self.stages):
                coarse_r = self.stages[depth + 1].smoother.residual(coarse_b, coarse_x, k)
                again = self._visit(depth + 1, coarse_r, "w" if kind == "w" else "v", k)
                combine(coarse_x, 1.0, coarse_x, 1.0, again)
            x = P.apply(r, move.back(coarse_x, k), x, beta=weight, gamma=over_correction, k=k)
        else:
            x = combine(r, weight, x)
        return smoother.up(b, x, spare, k, dot, out)
