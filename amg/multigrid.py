"""The levels, their cycle and the exact operator: all that a solve needs, on the current device."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from amg.cycle import Cycle
from amg.krylov.frame import Frame
from amg.level import Level
from amg.levels import build_levels
from amg.methods import resolve
from amg.options import Options
from amg.sparse.algebra import transpose
from amg.sparse.csr import single
from amg.sparse.matrix import Matrix
from amg.sparse.spmv import Blocks
from amg.sparse.storage import lay_out
from amg.sparse.survey import row_norms, symmetry
from amg.sparse.vectors import extremes
from amg.warp import Array, phase

BADLY_SCALED = 1e4
"""The ratio of row norms past which a Krylov method minimises the row-scaled residual."""


def finest_level(A: Matrix, options: Options, traits: dict[str, Array], precision: Any) -> Level:
    """`precision` is that in which the user computed A, to which its symmetry is judged."""
    with phase("survey"):
        lay_out(A)
        norms = row_norms(A.readable)
        kind = symmetry(A, norms.scale, precision)
    return Level(A, norms, kind, 0, resolve(options), traits)


class Side:
    """A x = b or the transposed system, ready to be solved."""

    def __init__(self, levels: list[Level], forward: Side | None = None) -> None:
        fine = levels[0]
        self.matrix = A = transpose(fine.A) if forward else fine.A
        self.scale, self.precision = fine.norms.scale, fine.options.precision
        self.blocks = Blocks(A, self.scale)
        dtype = A.dtype if self.precision == "double" else single(A.dtype)
        self.cycle: Cycle = Cycle(levels, dtype, self.blocks, forward.cycle if forward else None)
        self.A = self.blocks.operator(A.dtype)

    @cached_property
    def _rounded(self) -> Any:
        return self.blocks.operator(self.cycle.dtype)

    @cached_property
    def badly_scaled(self) -> bool:
        smallest, largest = extremes(self.scale, self.matrix.comm)
        return bool(largest > BADLY_SCALED * smallest)

    def frame(self, k: int) -> Frame:
        A, dtype = self.A, self.matrix.dtype
        if self.precision == "single":
            A, dtype = self._rounded, self.cycle.dtype
        return Frame(A, self.scale, self.cycle.apply, dtype, self.cycle.dtype, self.matrix.comm, k)


class Multigrid:
    """`given` are the user's options, which no fallback may replace."""

    def __init__(self, levels: list[Level], given: Options) -> None:
        self.levels, self.given = levels, given
        _ = [level.A.nnz for level in levels]  # counted now, so that one rank may print alone
        with phase("storage"):
            self.forward = Side(levels)

    @classmethod
    def build(cls, fine: Level, given: Options) -> Multigrid:
        return cls(build_levels(fine), given)

    def rebuilt(self, **changes: Any) -> Multigrid:
        """A new hierarchy for the same matrix, with other values for options not given."""
        fine, options = self.levels[0], resolve(self.given.filled(**changes))
        return self.build(
            Level(fine.A, fine.norms, fine.symmetry, 0, options, fine.traits), self.given
        )

    @cached_property
    def backward(self) -> Side:
        """The side of A's plain transpose."""
        fine = self.levels[0]
        is_real = fine.A.dtype.kind != "c"
        if fine.symmetry == ("hermitian" if is_real else "symmetric") and self.symmetric_cycle:
            return self.forward
        return Side(self.levels, self.forward)

    @property
    def symmetric_cycle(self) -> bool:
        """Whether the cycle of a symmetric matrix is symmetric."""
        options = self.levels[0].options
        sweeps = np.array([level.options.sweeps or (0, 0) for level in self.levels])
        return options.cycle != "f" and options.method != "air" and bool(np.equal(*sweeps.T).all())
