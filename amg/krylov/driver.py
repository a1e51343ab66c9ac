"""Run a Krylov method until the true residual, not the method's own, meets the tolerance."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from amg.krylov.audit import Audit
from amg.krylov.cg import Cg
from amg.krylov.frame import PLAIN, Method
from amg.krylov.gmres import Gmres
from amg.krylov.job import Job
from amg.sparse.spmv import Operator
from amg.sparse.vectors import combine, converted, norms
from amg.warp import Array, copied, current

Status = Literal["converged", "maxiter", "stalled", "diverged"]
_CHECK_GAIN = 0.01
"""The fall of the row-scaled residual that makes a correction an estimate of the error."""
_SURE = 4
"""How much longer a method may take that is sure to converge."""
_ENDED = object()


class _Pace:
    """`patience` steps have to gain a digit, and the first third of them something.

    A run earns half as many more as its digits so far have taken, since a new start loses those.
    """

    def __init__(self, patience: float, excess: float, step: int, trust: int = _SURE) -> None:
        self.patience, self.mark, self.marked_at, self.trust = patience, excess, step, trust
        self.start = self.best = excess
        self.begun_at = step

    def allow(self, excess: float, step: int) -> None:
        """The first steps may raise a smooth residual, or move it into rows that are far larger."""
        if step <= self.begun_at + 2 and excess > self.start:
            self.start = self.best = self.mark = excess

    def failure(self, excess: float, step: int, sure: bool) -> Status | None:
        """A `sure` method is known to gain, even while its residual does not show it."""
        self.best = min(self.best, excess)
        if not excess < 1e10 * self.best:
            return "diverged"
        if excess < 0.1 * self.mark:
            self.mark, self.marked_at = excess, step
        share = self.trust if sure else 1 / 3 if self.best > 0.5 * self.start else 1
        earned = (self.marked_at - self.begun_at) / 2
        return "stalled" if step - self.marked_at >= share * self.patience + earned else None


class _Iteration:
    def __init__(
        self, A: Operator, method: Method, job: Job, patience: float, audit: Audit | None
    ) -> None:
        self.A, self.method, self.job, self.patience, self.audit = A, method, job, patience, audit
        self.frame, self.x = method.frame, method.frame.x
        self.kept: Array = None
        """The iterate to go back to; None for zero."""

    def start_from(self, r: Array) -> np.ndarray:
        self.frame.start(r)
        self.frame.sums.reduce(PLAIN, 2)
        return self.frame.norms()

    def take_residual(self) -> None:
        """Start the frame on the true residual of x as it will be returned."""
        job, frame, x = self.job, self.frame, self.x
        if job.project:
            job.project(x, frame.k)
        if job.dtype != x.dtype:
            combine(x, 1.0, converted(x, job.dtype))
        r = frame.residual.r if frame.dtype == x.dtype else frame.vector(x.dtype)
        job.norms = self.start_from(self.A.apply(r, x, job.b, gamma=-1.0, k=frame.k))
        if self.audit:
            job.norms = self.audit.corrected(job, x)

    def restore(self, earlier: Array, columns: np.ndarray) -> None:
        """None stands for zero."""
        for column in np.flatnonzero(columns).tolist():
            part = slice(column, None, columns.size)
            self.x[part] = 0 if earlier is None else earlier[part]

    def go_back(self, earlier: Array, columns: np.ndarray) -> None:
        if columns.any():
            self.restore(earlier, columns)
            self.take_residual()

    def take_finite_residual(self, earlier: Array = None) -> None:
        self.take_residual()
        self.go_back(earlier, ~np.isfinite(self.job.norms).all(0))

    def begin(self) -> None:
        job = self.job
        job.norms = self.start_from(job.b)
        if job.bounds is None:
            job.set_bounds(job.norms)
        if job.x is None:
            self.x.fill(0)
        else:
            current().copy(self.x, job.x)
            # No guess is as good as zero where b is zero, and no relative tolerance could be met.
            self.restore(None, np.isinf(job.bounds[0]))
            self.take_finite_residual()
        job.residuals = job.residuals or [job.norms[0]]

    def run(self, pace: _Pace) -> Status | None:
        """Step until the method believes it is done or ends (None), or is seen to fail."""
        job, frame, method = self.job, self.frame, self.method
        frame.bounds = job.bounds
        self.kept_excess = excess = job.excess()
        done, worst = np.zeros(frame.k, bool), float(excess.max())
        # Past rounding, a recurrence only parts from the true residual.
        rounding, kept = worst * float(np.finfo(frame.dtype).eps), worst
        restarted, is_cg = isinstance(method, Gmres), isinstance(method, Cg)
        steps, scaled = method.steps(), job.norms[1]
        # A GPU waits for this loop, so it keeps to Python's numbers where there is one column.
        while True:
            if frame.k > 1:
                frame.finish_columns((excess <= 1) & ~done)
                done = excess <= 1
            if next(steps, _ENDED) is _ENDED:
                return None
            job.norms = np.where(done, job.norms, frame.norms()) if frame.k > 1 else frame.norms()
            job.residuals.append(job.norms[0])
            excess = job.excess()
            last, worst = worst, max(excess.tolist())
            method.observe()
            job.indefinite |= method.indefinite
            if job.callback:
                method.flush()
                job.callback(self.x)
            if worst <= max(1, 10 * rounding) or 0.9 * last < worst < 1e4 * rounding:
                return None
            if worst > last and (job.norms[1] <= 1000 * scaled).all():
                pace.allow(worst, job.iterations)
            if failure := pace.failure(worst, job.iterations, is_cg and not method.indefinite):
                return failure
            stuck = worst == last and not restarted
            job.broke_down |= stuck
            if stuck or job.iterations >= job.maxiter:
                return None
            if not restarted and last < worst < 0.01 * kept:
                # The residual has turned upward, and may never come back.
                self.kept, self.kept_excess, kept = self.x.copy(), excess, worst

    def converge(self, from_zero: bool) -> Status:
        """Restart from the true residual until that meets the bounds."""
        job = self.job
        pace = _Pace(self.patience, job.excess().max(), job.iterations)
        while (before := job.excess()).max() > 1:
            if job.iterations >= job.maxiter:
                return "maxiter"
            self.kept = start = None if from_zero else self.x.copy()
            from_zero = False
            first_step, failure = job.iterations, self.run(pace)
            self.method.flush()
            believed = job.excess().max()
            self.take_residual()
            self.go_back(self.kept, job.excess() > np.maximum(1, self.kept_excess))
            # That iterate was kept on the word of a recurrence, which may have left the truth.
            self.go_back(start, job.excess() > np.maximum(1, before))
            job.residuals[-1] = job.norms[0]
            after = job.excess().max()
            if after <= 1 or (job.iterations >= job.maxiter and not failure):
                continue
            # A restart has to gain: a little after a cycle of GMRES, much after a false alarm.
            false_alarm = believed < 0.5 * after
            if failure or not after < (0.5 if false_alarm else 0.999) * before.max():
                return failure or "stalled"
            if false_alarm or after < 1e-11 * before.max():
                # What is left may be all rounding, so the pace so far has to be kept up.
                a_digit = (job.iterations - first_step) / math.log10(before.max() / after)
                pace = _Pace(20 + 6 * a_digit, after, job.iterations, trust=1)
        return "converged"

    def converge_from(self, fix: Callable[[Array, Array, int], None]) -> Status:
        """The fixed values may raise the residual, but leave an error that is easier to remove."""
        job, guess = self.job, self.x.copy()
        before, scaled = job.excess(), job.norms[1]
        fix(self.x, job.b, self.frame.k)
        self.take_finite_residual(guess)
        status = self.converge(False)
        # Beside a stiff material, rounding alone can leave more of the plain residual than b has.
        worse = (job.excess() > np.maximum(1, before)) & ~(job.norms[1] < 1e-3 * scaled)
        self.go_back(guess, worse)
        job.residuals[-1] = job.norms[0]
        return status

    def check(self) -> Status | None:
        """Correct x once more, and take the size of the correction for the error."""
        job, frame, x = self.job, self.frame, self.x
        bounds, old, before = job.bounds, x.copy(), job.norms[1]
        job.bounds = np.full_like(bounds, np.inf)
        # Far enough down for the faintest unknown to show in the residual.
        faintest = max(job.trace() * 1e-6, 1e-18) * job.b_norms[1]
        goal = np.minimum(_CHECK_GAIN * before, faintest)
        job.bounds[1] = np.where(before > 0, goal, np.inf)
        failure: Status | None = None
        pace = _Pace(self.patience, job.excess().max(), job.iterations)
        while not failure and job.excess().max() > 1:
            if (steps := job.iterations) >= job.maxiter:
                failure = "maxiter"
                break
            failure = self.run(pace) or ("stalled" if job.iterations == steps else None)
            self.method.flush()
            if job.excess().max() <= 1:
                break
            believed = job.norms[1]
            self.take_residual()
            # What the true residual has kept by rounding is not for the method to remove.
            job.bounds[1] = np.fmax(
                job.bounds[1], _CHECK_GAIN * job.norms[1] * (job.norms[1] > 2 * believed)
            )
        job.bounds, self.kept = bounds, None
        self.take_residual()
        change = norms(combine(frame.vector(x.dtype), 1.0, x, -1.0, old), frame.comm, frame.k)
        errors = np.where(change == 0, 0, change / norms(old, frame.comm, frame.k))
        job.errors = np.full(frame.k, np.inf) if failure else np.fmin(errors, np.inf)
        self.go_back(old, (job.excess() > 1) & (job.accurate() | bool(failure)))
        job.residuals[-1] = job.norms[0]
        return failure

    def is_beyond_doubt(self) -> bool:
        """Whether x is as good as a direct solver's, so that it needs no check."""
        job, audit = self.job, self.audit
        if job.faint or not (job.norms[1] <= 1e-14 * job.b_norms[1]).all():
            return False
        # No scaling hides anything from a guess that satisfies each row to its last digits.
        exact = audit and not job.iterations and audit.is_exact(self.x, job.b, self.frame.k)
        return bool(exact) or job.trace() == 1

    def solve(self) -> Status:
        job = self.job
        self.begin()
        fix, error = job.fix if job.maxiter and job.excess().max() > 1 else None, math.inf
        status = self.converge_from(fix) if fix else self.converge(job.x is None)
        if job.checked and self.is_beyond_doubt():
            job.errors[:] = 0
        checks = 0
        while job.checked and status == "converged" and not job.accurate().all():
            # A correction has to see the error that rounding hides from the residual. Where some
            # unknowns are faint, the second shows what that rounding does to them.
            if self.audit and (checks != 1 or job.trace() == 1):
                job.norms = self.start_from(self.audit.residual(self.x, job.b, self.frame.k))
            if failure := self.check():
                return failure
            checks += 1
            error, last = job.errors[~job.accurate()].max(initial=0), error
            status = self.converge(False) if error < 0.5 * last else "stalled"
        return status


def iterate(
    A: Operator, method: Method, job: Job, patience: float, audit: Audit | None = None
) -> Status:
    """Improve `job.x`, which is never left worse than it was. A is exact, in double precision.

    The attempt ends when `patience` steps in a row have not gained a digit.
    """
    job.errors = np.full(method.frame.k, np.inf if job.checked else 0.0)
    method.indefinite = False
    with np.errstate(all="ignore"):
        status = _Iteration(A, method, job, patience, audit).solve()
    job.x = copied(method.frame.x)
    return status
