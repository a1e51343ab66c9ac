"""The hierarchy that users hold: a solver and a preconditioner."""

from __future__ import annotations

from typing import Any

import numpy as np

from amg import defaults, solving
from amg.columns import Vectors, batches, flat
from amg.controls import Controls
from amg.galerkin import Galerkin
from amg.linear_operator import CycleOperator
from amg.multigrid import Multigrid, finest_level
from amg.nullspace import take_nullspace
from amg.operands import comm_of, comparable, device_for, take_matrix
from amg.options import Options
from amg.preconditioning import recorded_cycle
from amg.result import ConvergenceError, Result
from amg.sparse.csr import double
from amg.sparse.memory import explained
from amg.summary import html_summary, summary
from amg.traits import take_traits
from amg.updating import updated, with_values
from amg.views import LevelView, exporter
from amg.warp import Program, empty, phase


class Hierarchy(CycleOperator):
    """The multigrid hierarchy of a matrix; `amg.setup` makes one.

    `M @ r` is one fixed linear cycle, for SciPy's and CuPy's Krylov solvers alike.
    """

    def __init__(self, A: Any, options: Options, device: Any = None, copy: bool = True) -> None:
        self._device, self._comm, self._export = device_for(A, device), comm_of(A), exporter(A)
        with self._comm.agreeing() as agreement:
            agreement.same = comparable(vars(options), self._comm)
        with self._comm.guarded(), self._device.active():
            with phase("checks"):
                operand = take_matrix(A, copy)
            if operand.block_size and options.dof_func is None:
                options = options.filled(block_size=operand.block_size)
            traits = take_traits(operand.matrix, options)
            fine = finest_level(operand.matrix, options, traits, operand.dtype)
            self._nullspace = take_nullspace(fine, options.nullspace, operand.dtype)
            self._multigrid = Multigrid.build(fine, options)
        self._pattern = operand.matrix.holding(operand.stored.graph)
        self._plans: dict[int, Galerkin] = {}
        self._replays: dict[tuple[Any, ...], list[Program]] = {}
        super().__init__(operand.dtype, (operand.matrix.rows.owned,) * 2)

    @property
    def device(self) -> str:
        return self._device.name

    @property
    def levels(self) -> list[LevelView]:
        return [LevelView(level, self._device, self._export) for level in self._multigrid.levels]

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
        self._multigrid, self._plans, self._replays, self.dtype = new, plans, {}, dtype
        self._nullspace = nullspace

    def _cycle(self, r: Any, transposed: bool = False) -> Any:
        A = self._multigrid.levels[0].A
        with self._comm.guarded(), self._device.active() as device:
            self._spare_the_cores()
            # A Krylov solver's vectors need no conversion, and on one rank no agreement.
            # A null space has to be taken out in double precision, which is A's.
            dtypes = (A.dtype,) if self._nullspace else (A.dtype, self.dtype)
            plain = type(r) is device.xp.ndarray and r.dtype in dtypes
            if plain and A.comm.size == 1 and r.shape[:1] == self._shape[:1] and device.put(r) is r:
                if r.ndim == 1:
                    return self._replay(r, transposed)
                if r.ndim == 2 and len(batches(k := r.shape[1], A.rows)) == 1:
                    return self._replay(r.reshape(-1), transposed, k, k > 1).reshape(r.shape)
            vectors = Vectors.take(r, A.rows, "r")
            dtype = np.result_type(self.dtype, vectors.dtype)
            R = vectors.columns(double(dtype), A.dtype)
            parts = batches(R.shape[1], A.rows)
            X = None if len(parts) == 1 else device.xp.empty_like(R)
            for part in parts:
                k = part.stop - part.start
                x = self._replay(flat(R, part), transposed, k, vectors.k > 1)
                if X is None:
                    return vectors.answer(x, dtype)
                X[:, part] = x.reshape(len(R), k)
            return vectors.answer(X, dtype)

    def _replay(
        self, r: Any, transposed: bool, k: int = 1, block: bool = False, x: Any = None
    ) -> Any:
        """`block` says that the user gave several vectors; a complex one is two columns too."""
        # Each caller takes a work space of its own, so threads need no lock.
        idle = self._replays.setdefault((transposed, k, block, r.dtype, self._device.queue()), [])
        try:
            replay = idle.pop()
        except IndexError:
            nullspace = self._nullspace and self._nullspace.of(transposed)
            wide = not block and defaults.wide_vector(self._multigrid.given)
            replay = recorded_cycle(
                self._multigrid.operator(transposed), k, r.dtype, wide, nullspace
            )
        replay(r, x := empty(r.size, r.dtype) if x is None else x)
        idle.append(replay)
        return x

    def _cycle_into(self, r: np.ndarray, x: np.ndarray, transposed: bool = False) -> None:
        """For PETSc, which has checked its two host vectors: no agreement, and no copy."""
        if r.dtype != double(self.dtype):
            x[:] = self._cycle(r, transposed)
            return
        with self._comm.guarded(), self._device.active() as device:
            if device.xp is np:
                self._replay(r, transposed, x=x)
            else:
                self._replay(device.put(r), transposed).get(out=x)

    def _store_in(self, precision: str) -> None:
        """For PETSc, which names its Krylov method only after the setup."""
        with self._comm.guarded(), self._device.active():
            self._multigrid, self._replays = self._multigrid.stored_in(precision), {}

    def __repr__(self) -> str:
        return summary(self)

    def _repr_html_(self) -> str:
        return html_summary(self)
