"""The hierarchy that users hold: a solver and a preconditioner."""

from __future__ import annotations

from typing import Any

import numpy as np

from amg import solving
from amg.controls import Controls
from amg.galerkin import Galerkin
from amg.linear_operator import CycleOperator
from amg.multigrid import Multigrid, finest_level
from amg.nullspace import NullSpace, take_nullspace
from amg.operands import comm_of, comparable, device_for, take_matrix
from amg.options import Options
from amg.preconditioner import Preconditioner
from amg.result import ConvergenceError, Result
from amg.sparse.memory import explained
from amg.summary import html_summary, summary
from amg.traits import take_traits
from amg.updating import updated, with_values
from amg.views import LevelView, exporter
from amg.warp import phase


class Hierarchy(CycleOperator):
    """The multigrid hierarchy of a matrix; `amg.setup` makes one.

    `M @ r` is one fixed linear cycle, for SciPy's and CuPy's Krylov solvers alike.
    """

    def __init__(self, A: Any, options: Options, device: Any = None, once: bool = False) -> None:
        """`once` says that it serves one solve, during which A does not change."""
        self._device, self._comm, self._export = device_for(A, device), comm_of(A), exporter(A)
        with self._comm.agreeing() as agreement:
            agreement.same = comparable(vars(options), self._comm)
        with self._comm.guarded(), self._device.active():
            with phase("checks"):
                operand = take_matrix(A, copy=not once)
            if operand.block_size and options.dof_func is None:
                options = options.filled(block_size=operand.block_size)
            traits = take_traits(operand.matrix, options)
            fine = finest_level(operand.matrix, options, traits, operand.dtype)
            nullspace = take_nullspace(fine, options.nullspace, operand.dtype)
            self._use(Multigrid.build(fine, options, once=once), nullspace, operand.dtype)
        self._pattern = operand.matrix.holding(operand.stored.graph)
        self._plans: dict[int, Galerkin] = {}
        super().__init__(operand.dtype, (operand.matrix.rows.owned,) * 2)

    @property
    def device(self) -> str:
        return self._device.name

    @property
    def levels(self) -> list[LevelView]:
        levels = self._multigrid.levels
        pairs = zip(levels, [*levels[1:], levels[-1]], strict=True)
        return [LevelView(*pair, self._device, self._export) for pair in pairs]

    @property
    def options(self) -> Options:
        """The options in force on the finest level, given and chosen."""
        return self._multigrid.levels[0].options

    @property
    def operator_complexity(self) -> float:
        entries = [level.nnz for level in self.levels]
        return sum(entries) / entries[0] if entries[0] else 1.0

    @property
    def grid_complexity(self) -> float:
        rows = [level.rows for level in self.levels]
        return sum(rows) / rows[0] if rows[0] else 1.0

    @explained
    def solve(self, b: Any, x0: Any = None, **controls: Any) -> Result:
        """Solve A x = b, for b of shape (n,) or (n, k).

        Keywords: `rtol` (1e-8, or 1e-5 if x is single precision), `atol=0`, `maxiter=1000`,
        `krylov="auto"`, `callback(x)`, `criterion="scaled"`, `transpose=False`, `fallback=True`
        and `raise_on_failure=True`.
        """
        with self._comm.agreeing() as agreement:
            checked = Controls.from_keywords(controls)
            agreement.same = comparable(vars(checked) | {"x0": x0, "callback": None}, self._comm)
        with self._comm.guarded(ConvergenceError), self._device.active():
            return solving.solve(self._multigrid, self.dtype, b, x0, checked, self._nullspace)

    @explained
    def update(self, A_next: Any) -> None:
        """Take new values on the same pattern, without coarsening again.

        The pattern is the stored positions, zeros included. After an error, M is as it was.
        """
        # A failure may leave some ranks with more plans than others, so none are kept then.
        old, plans = self._multigrid, dict(self._plans)
        with self._comm.guarded(), self._device.active():
            fine, dtype = with_values(old.levels[0], self._pattern, A_next)
            nullspace = self._nullspace and self._nullspace.checked(fine, dtype)
            new = Multigrid.build(fine, old.given, lambda: updated(old.levels, fine, plans))
        self._plans = plans
        self._use(new, nullspace, dtype)

    def _cycle(self, r: Any, transposed: bool = False) -> Any:
        self._spare_the_cores()
        return self._preconditioner.apply(r, transposed)

    def _use(self, multigrid: Multigrid, nullspace: NullSpace | None, dtype: np.dtype) -> None:
        preconditioner = Preconditioner(multigrid, nullspace, dtype, self._device)
        self._multigrid, self._nullspace, self.dtype = multigrid, nullspace, dtype
        self._preconditioner = preconditioner

    def _store_in(self, precision: str) -> None:
        """For PETSc, which names its Krylov method only after the setup."""
        with self._comm.guarded(), self._device.active():
            self._use(self._multigrid.stored_in(precision), self._nullspace, self.dtype)

    def __repr__(self) -> str:
        return summary(self)

    def _repr_html_(self) -> str:
        return html_summary(self)
