"""A x = b or the transposed system, ready to be solved: the exact operator and a cycle for it."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from amg.cycle import Cycle
from amg.equilibration import FAINT, Balance, balance_of, least_trace
from amg.grading import Grading, grading_of
from amg.krylov.audit import Audit
from amg.krylov.bicgstab import BiCgStab
from amg.krylov.cg import Cg
from amg.krylov.frame import Frame, Method
from amg.krylov.gmres import Gmres
from amg.krylov.richardson import Richardson
from amg.level import Level
from amg.probes import Effort, may_amplify
from amg.sparse.algebra import transpose
from amg.sparse.comm import collective_property
from amg.sparse.csr import single
from amg.sparse.spmv import Blocks, Operator
from amg.sparse.storage import Scaling
from amg.sparse.sums import Dot
from amg.sparse.survey import row_norms
from amg.sparse.vectors import converted, scaled_rows
from amg.warp import Array, current

_SHORT_RECURRENCES: dict[str, Any] = {"cg": Cg, "bicgstab": BiCgStab, "none": Richardson}


class Origin(NamedTuple):
    """The user's matrix, and the scaling that makes it a hierarchy's finest."""

    level: Level
    scaling: Scaling


def _precondition(
    cycle: Cycle,
    before: Array,
    after: Array,
    b: Array,
    k: int = 1,
    dot: Dot | None = None,
    out: Array = None,
) -> Array:
    b = b if before is None else scaled_rows(before, b, k)
    if after is None:
        return cycle.apply(b, k, dot, out)
    x = scaled_rows(after, cycle.apply(b, k), k)
    if dot:
        dot.sums.dot(dot.w, x, dot.slot)
    return x


class Side:
    """With `forward`, the transpose of that side.

    `precondition` is as `Cycle.apply`, for a right-hand side times `scale`, the inverse row norms.
    """

    def __init__(
        self, levels: list[Level], origin: Origin | None = None, forward: Side | None = None
    ) -> None:
        fine = levels[0]
        system, (left, right) = origin or (fine, Scaling())
        A, self.norms, self.precision = system.A, system.norms, fine.options.precision
        if forward:
            A, left, right = transpose(A), right, left
            self.norms = row_norms(A.local)
        self._general = (system.symmetry if forward else system.free_symmetry) == "general"
        self.matrix, self.scale, self.left = A, self.norms.scale, left
        own = A if not origin else transpose(fine.A) if forward else fine.A
        blocks = Blocks(own, fine.norms.scale, kept=None if forward else fine.kept)
        dtype = A.dtype if self.precision == "double" else single(A.dtype)
        self.cycle: Cycle = Cycle(levels, dtype, blocks, forward.cycle if forward else None)
        self.blocks = Blocks(A, self.scale) if origin else blocks
        self.A = self.blocks.operator(A.dtype)
        before = None
        if origin or forward:
            # The cycle has the row norms of its own matrix, and of that one's rows when transposed.
            before = self.norms.d if left is None else scaled_rows(left, self.norms.d)
            before = scaled_rows(fine.norms.scale, before)
        self.precondition = functools.partial(_precondition, self.cycle, before, right)
        self._idle: deque[tuple[Any, Method]] = deque(maxlen=2)

    @cached_property
    def _rounded(self) -> Operator:
        return self.blocks.operator(self.cycle.dtype)

    @collective_property
    def balance(self) -> Balance:
        return balance_of(self.matrix, self.norms)

    @collective_property
    def _grading(self) -> Grading:
        """In a symmetric A, a scaling that matters shows in the row norms."""
        suspect = self._general or self.balance.extreme
        return grading_of(self.matrix, self.norms, self.balance) if suspect else "none"

    @property
    def graded(self) -> bool:
        return self._grading != "none"

    @collective_property
    def hides_scaling(self) -> bool:
        """Whether a scaling may be at work that neither the row norms nor the cycle reveal."""
        hidden = self._general and self._grading == "hidden"
        return hidden and (self.balance.uneven_columns or may_amplify(self, Effort()))

    @collective_property
    def trace(self) -> float:
        """The least share that an unknown has in the equations, where that is small; else one."""
        least = self.balance.dominance
        if self.balance.zero_diagonal:
            least = min(least, least_trace(self.matrix, self.norms))
        return least if least < FAINT else 1.0

    @property
    def audit(self) -> Audit:
        return Audit(self.matrix, self.scale, self.balance.largest)

    def _frame(self, k: int, weighted: bool) -> Frame:
        A, dtype, weights = self.A, self.matrix.dtype, None
        if self.precision == "single":
            A, dtype = self._rounded, self.cycle.dtype
        if weighted and self.balance.uneven_rows:
            weights = self.scale
        if weighted and self.left is not None:
            weights = converted(self.left, self.scale.dtype)
        rows = self.matrix.rows
        return Frame(A, self.scale, self.precondition, dtype, self.cycle.dtype, rows, k, weights)

    @contextmanager
    def method(self, krylov: str, k: int, weighted: bool, restart: int) -> Iterator[Method]:
        """A method with work space that nobody else is using. `weighted` allows a scaled norm.

        The last ones are kept for the next solve, but for GMRES with its large basis.
        """
        if krylov not in _SHORT_RECURRENCES:
            restart = max(1, min(restart, self.matrix.rows.total))
            yield Gmres(self._frame(k, weighted), restart)
            return
        key = krylov, k, weighted, current().queue()
        try:
            last, method = self._idle.pop()
        except IndexError:
            last = None
        if last != key:
            method = None  # type: ignore[assignment]  # freed before the next is allocated
            frame = self._frame(k, weighted and krylov == "bicgstab")
            method = _SHORT_RECURRENCES[krylov](frame)
        yield method
        self._idle.append((key, method))
