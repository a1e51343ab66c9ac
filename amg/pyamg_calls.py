"""PyAMG's two constructors and its `solve`, for scripts that change only their import."""

from __future__ import annotations

import warnings
from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from amg.columns import as_array
from amg.hierarchy import Hierarchy
from amg.options import MAX_COARSE, Options, check_choice
from amg.parcsr import ParCSR
from amg.pyamg_options import refusal, translated
from amg.result import ConvergenceError

_ACCELERATORS = ("auto", "cg", "gmres", "fgmres", "bicgstab")
_FEW_STEPS = range(1, 11)
"""So few are asked for their own sake, and give their last iterate. The one of least residual
would often be the first guess, since the first cycles raise the residual while the error falls."""


def ruge_stuben_solver(A: Any, *, device: str | None = None, **keywords: Any) -> MultilevelSolver:
    """Classical AMG, from PyAMG's keywords or ours. What is left out takes our default."""
    return _solver(A, "classical", keywords, device)


def smoothed_aggregation_solver(
    A: Any, B: Any = None, *, device: str | None = None, **keywords: Any
) -> MultilevelSolver:
    """Smoothed aggregation with the near-null space B, from PyAMG's keywords or ours."""
    return _solver(A, "aggregation", keywords | {"B": B}, device)


def _solver(A: Any, method: str, keywords: dict[str, Any], device: str | None) -> MultilevelSolver:
    M = MultilevelSolver(A, options := translated(method, keywords), device)
    rows, cut_off = M.levels[-1].rows, len(M.levels) == options.max_levels
    if "coarse_solver" not in keywords or not cut_off or rows <= (M.options.max_coarse or 0):
        return M
    if rows > MAX_COARSE:
        advice = f"max_levels leaves {rows:,} rows, and at most {MAX_COARSE:,} are solved directly"
        raise refusal("coarse_solver", keywords["coarse_solver"], advice)
    return MultilevelSolver(A, replace(options, max_coarse=rows), device)


class _Figure(float):
    """A number that may also be called, since ours is a property and PyAMG's a method."""

    def __call__(self) -> float:
        return float(self)


class MultilevelSolver(Hierarchy):
    """A `Hierarchy` with PyAMG's methods."""

    def __init__(self, A: Any, options: Options, device: str | None = None) -> None:
        super().__init__(A, options, device)
        self._given = options
        self._cycles: dict[str, Hierarchy] = {}

    @property
    def operator_complexity(self) -> _Figure:
        return _Figure(super().operator_complexity)

    @property
    def grid_complexity(self) -> _Figure:
        return _Figure(super().grid_complexity)

    def aspreconditioner(self, cycle: str | None = None) -> Hierarchy:
        """This hierarchy, or for another "V", "W" or "F" cycle a second one, which is kept."""
        if cycle is None or str(cycle).lower() == self.options.cycle:
            return self
        kind = check_choice("cycle", str(cycle).lower(), ("v", "w", "f"))
        if kind not in self._cycles:
            A = self.levels[0].A
            A = A if A.dtype == self.dtype else A.astype(self.dtype)
            options = {"block_size": self.options.block_size, **self._given.given(), "cycle": kind}
            self._cycles[kind] = Hierarchy(A, Options(**options), self.device)
        return self._cycles[kind]

    def update(self, A_next: Any) -> None:
        super().update(A_next)
        self._cycles.clear()

    def solve(  # type: ignore[override]
        self,
        b: Any,
        x0: Any = None,
        tol: float = 1e-5,
        maxiter: int = 100,
        cycle: str | None = None,
        accel: Any = "auto",
        callback: Any = None,
        residuals: list[float] | None = None,
        cycles_per_level: int = 1,
        return_info: bool = False,
    ) -> Any:
        """x, or with `return_info` (x, 0 or the iterations of a solve that missed `tol`).

        `accel=None` runs plain cycles. Without `return_info`, a missed tolerance gives a warning.
        """
        if cycles_per_level != 1:
            raise refusal("cycles_per_level", cycles_per_level, "use cycle='W'")
        M, missed = self.aspreconditioner(cycle), None
        controls = {"rtol": tol, "maxiter": maxiter, "krylov": _krylov(accel)}
        last: deque[Any] = deque(maxlen=1)
        start = None
        # Convergence factors are measured on b = 0, which our own solve answers with 0 at once.
        guessed = x0 is not None and self._comm.size == 1
        if guessed and not hasattr(b, "toarray") and not as_array(b).any():
            start, x0 = as_array(x0).reshape(np.shape(b)), None
            b = -(ParCSR(self.levels[0].A, None) @ start)
            controls |= {"rtol": 0, "atol": tol}

        def whole(x: Any) -> Any:
            return x if start is None else start + x

        def remember(x: Any) -> None:
            last.append(x)
            if callback:
                callback(whole(x))

        if callback or maxiter in _FEW_STEPS:
            controls["callback"] = remember
        try:
            result = Hierarchy.solve(M, b, x0, **controls)
        except ConvergenceError as error:
            result, missed = error.result, str(error)
        x, history = result.x, result.residuals.tolist()
        if last and maxiter in _FEW_STEPS and result.status == "maxiter":
            x, missed = last[0], f"no convergence to tol={tol:g} in maxiter={maxiter} iterations"
            if residuals is not None:
                at_x = Hierarchy.solve(M, b, x, maxiter=0, raise_on_failure=False)
                history[-1:] = at_x.residuals.tolist()
        if residuals is not None:
            residuals[:] = history
        x = whole(x).reshape(-1) if tuple(x.shape[1:]) == (1,) else whole(x)
        if return_info:
            return x, max(result.iterations, 1) if missed else 0
        if missed:
            warnings.warn(missed, RuntimeWarning, stacklevel=2)
        return x


def _krylov(accel: Any) -> str:
    if accel is None:
        return "none"
    library = (getattr(accel, "__module__", None) or "").partition(".")[0]
    name = accel.__name__ if library in ("scipy", "cupyx", "pyamg") else accel
    if name not in _ACCELERATORS:
        raise refusal("accel", accel, "choose from cg, gmres, fgmres, bicgstab and None")
    return name
