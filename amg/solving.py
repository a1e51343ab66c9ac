"""A solve from end to end: batches of columns, attempts, and the verdict."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from amg import fallbacks
from amg.columns import Vectors
from amg.controls import Controls
from amg.krylov.driver import Job, iterate
from amg.multigrid import Multigrid
from amg.result import ConvergenceError, Result
from amg.sparse import csr
from amg.sparse.csr import double, single
from amg.warp import Array, current, phase

BATCH = 8
"""The right-hand sides that share a pass over the matrix."""

_ADVICE = {
    "maxiter": "raise maxiter, or try more sweeps and aggressive_levels=0",
    "stalled": "loosen rtol, or check that A is not singular and that b lies in its range",
    "diverged": "try krylov='gmres' and smoother='l1-jacobi'; A may be indefinite",
}


@dataclass
class _Outcome:
    """The solve of one real or complex column."""

    status: str
    krylov: str
    residuals: list[float]
    b_norm: float
    fallbacks: list[str] = field(default_factory=list)


def batches(k: int, rows: int, most: int = BATCH) -> list[slice]:
    most = max(1, min(most, csr.INDEX_LIMIT // max(rows, 1)))
    return [slice(first, min(k, first + most)) for first in range(0, k, most)]


def flat(columns: Array, part: slice) -> Array:
    """Some columns of an (n, k) array, interleaved; not a copy if they are all of them."""
    return current().xp.ascontiguousarray(columns[:, part]).reshape(-1)


class _Solve:
    def __init__(
        self, multigrid: Multigrid, B: Array, X: Array, controls: Controls, dtype: np.dtype
    ) -> None:
        self.multigrid, self.B, self.X, self.controls = multigrid, B, X, controls
        self.from_zero = X is None
        self.is_single = dtype == single(dtype)
        self.rtol = controls.rtol if controls.rtol is not None else 1e-5 if self.is_single else 1e-8
        # The halves of a complex column share its absolute tolerance.
        self.atol = controls.atol / (2**0.5 if dtype.kind != B.dtype.kind else 1)
        self.report: Callable[[Array], None] | None = None

    def store(self, part: slice, x: Array) -> Array:
        shape = len(self.B), part.stop - part.start
        if shape == self.B.shape:
            self.X = x.reshape(shape)
        else:
            self.X = current().xp.zeros_like(self.B) if self.X is None else self.X
            self.X[:, part] = x.reshape(shape)
        return self.X

    def job(self, part: slice, x: Array) -> Job:
        controls, report = self.controls, self.report
        dtype = single(self.B.dtype) if self.is_single else self.B.dtype
        callback = report and (lambda x: report(self.store(part, x)))
        scaled = controls.criterion == "scaled"
        b = flat(self.B, part)
        return Job(b, x, dtype, self.rtol, self.atol, scaled, controls.maxiter, callback)

    def attempt(self, attempt: fallbacks.Attempt, job: Job, part: slice) -> str:
        side = attempt.multigrid.backward if self.controls.transpose else attempt.multigrid.forward
        frame = side.frame(part.stop - part.start)
        if job.scaled and attempt.krylov not in ("cg", "none") and side.badly_scaled:
            frame.weights = side.scale
        status = iterate(side.A, frame, job, attempt.krylov, attempt.patience)
        self.store(part, job.x)
        return status

    def run(self) -> list[_Outcome]:
        first = fallbacks.first_attempt(self.multigrid, self.controls)
        rows = int(np.diff(self.multigrid.levels[0].A.rows.offsets).max())
        outcomes = []
        for part in batches(self.B.shape[1], 2 * rows, 1 if "gmres" in first.krylov else BATCH):
            job = self.job(part, None if self.from_zero else flat(self.X, part))
            status = self.attempt(first, job, part)
            for column, met in enumerate(job.excess(job.norms) <= 1):
                history = [float(norms[column]) for norms in job.residuals]
                outcome = "converged" if met else status
                outcomes.append(_Outcome(outcome, first.krylov, history, job.b_norms[column]))
        if self.controls.fallback:
            self.fall_back(outcomes)
        return outcomes

    def fall_back(self, outcomes: list[_Outcome]) -> None:
        attempts = fallbacks.further_attempts(self.multigrid, self.controls)
        while failed := [c for c, o in enumerate(outcomes) if o.status in ("stalled", "diverged")]:
            if (attempt := next(attempts, None)) is None:
                return
            for column in failed:
                outcome, part = outcomes[column], slice(column, column + 1)
                job = self.job(part, flat(self.X, part))
                job.residuals = [np.array([norm]) for norm in outcome.residuals]
                outcome.status, outcome.krylov = self.attempt(attempt, job, part), attempt.krylov
                outcome.residuals = [float(norms[0]) for norms in job.residuals]
                outcome.fallbacks.append(attempt.description)


def solve(multigrid: Multigrid, A_dtype: np.dtype, b: Any, x0: Any, controls: Controls) -> Result:
    A = multigrid.levels[0].A
    rhs = Vectors.take(b, A.rows, "b")
    dtype = np.result_type(A_dtype, rhs.dtype)
    B, X = rhs.columns(double(dtype), A.dtype), None
    rhs.check_finite(B, A.rows)
    if x0 is not None:
        guess = Vectors.take(x0, A.rows, "x0")
        with A.comm.agreeing():
            if guess.k != rhs.k:
                raise ValueError(f"x0 has the shape {guess.array.shape}, but b {rhs.array.shape}")
            if guess.dtype.kind == "c" and dtype.kind != "c":
                raise TypeError("x0 is complex, but A and b are real")
        X = guess.columns(double(dtype), A.dtype).copy()
        guess.check_finite(X, A.rows)
    work = _Solve(multigrid, B, X, controls, dtype)
    if callback := controls.callback:
        work.report = lambda X: callback(rhs.answer(X.copy(), dtype))
    with phase("solve"):
        outcomes = work.run()
    work.report = None
    result = _result(rhs.answer(B.copy() if work.X is None else work.X, dtype), outcomes, rhs)
    if controls.raise_on_failure and not result.converged:
        raise ConvergenceError(
            f"no convergence ({result.status}) after {result.iterations} iterations: the relative "
            f"residual is {result.relative_residual:.2e} for rtol={work.rtol:g}; "
            + _ADVICE[result.status],
            result,
        )
    return result


def _result(x: Any, outcomes: list[_Outcome], rhs: Vectors) -> Result:
    if not outcomes:
        return Result(x, "converged", 0, np.zeros((1, 0)), 0.0, "none")
    steps = max(len(outcome.residuals) for outcome in outcomes)
    padded = [o.residuals + o.residuals[-1:] * (steps - len(o.residuals)) for o in outcomes]
    # A complex column of a real system was solved as two.
    residuals = np.hypot.reduce(np.array(padded).T.reshape(steps, rhs.k, -1), axis=2)
    b_norms = np.hypot.reduce(np.reshape([o.b_norm for o in outcomes], (rhs.k, -1)), axis=1)
    relative = float((residuals[-1] / np.where(b_norms > 0, b_norms, 1)).max())
    worst = max(outcomes, key=lambda o: (o.status != "converged", len(o.fallbacks)))
    history = residuals if rhs.k > 1 else residuals[:, 0]
    return Result(
        x, worst.status, steps - 1, history, relative, worst.krylov, tuple(worst.fallbacks)
    )
