"""Run a Krylov method until the true residual, not the method's own, meets the tolerance."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from amg.krylov.bicgstab import bicgstab
from amg.krylov.cg import cg
from amg.krylov.frame import PLAIN, Frame
from amg.krylov.gmres import gmres
from amg.krylov.richardson import richardson
from amg.sparse.spmv import Operator
from amg.sparse.vectors import combine, converted
from amg.warp import Array, zeros

Status = Literal["converged", "maxiter", "stalled", "diverged"]
RESTART = 50

METHODS: dict[str, Callable[[Frame, Array], Iterator[None]]] = {
    "cg": cg,
    "bicgstab": bicgstab,
    "gmres": functools.partial(gmres, restart=RESTART),
    "fgmres": functools.partial(gmres, restart=RESTART),
    "none": richardson,
}


@dataclass
class Job:
    """k interleaved systems and the state of their solution, which attempts hand on.

    x is None for a zero guess, and is to be returned in `dtype`.
    """

    b: Array
    x: Array
    dtype: Any
    rtol: float
    atol: float
    scaled: bool
    maxiter: int
    callback: Callable[[Array], None] | None = None
    residuals: list[np.ndarray] = field(default_factory=list)
    b_norms: Any = None
    bounds: Any = None
    """What the plain and the row-scaled norm of each column must meet."""
    norms: Any = None
    """Those norms for x."""

    @property
    def iterations(self) -> int:
        return len(self.residuals) - 1

    def excess(self, norms: np.ndarray) -> np.ndarray:
        """For each column, the factor by which the norms are above their bounds."""
        factors = np.where(norms == 0, 0, norms / np.maximum(self.bounds, 1e-300)).max(0)
        return np.where(np.isnan(factors), np.inf, factors)


def _take_residual(A: Operator, frame: Frame, job: Job, x: Array | None) -> np.ndarray:
    """Start the frame on the true residual of x as it will be returned, and give its norms."""
    r = job.b
    if x is not None:
        if job.dtype != x.dtype:
            combine(x, 1.0, converted(x, job.dtype))
        r = frame.residual.r if frame.dtype == x.dtype else frame.vector(x.dtype)
        A.apply(r, x, job.b, gamma=-1.0, k=frame.k)
    frame.start(r)
    frame.sums.reduce(PLAIN, 2)
    return frame.norms()


def _begin(A: Operator, frame: Frame, job: Job) -> None:
    job.norms = job.b_norms, scaled = _take_residual(A, frame, job, None)
    bound = np.maximum(job.rtol * job.b_norms, job.atol)
    share = np.where(job.b_norms > 0, 100 * bound / job.b_norms * scaled, np.inf)
    job.bounds = np.array([bound, share if job.scaled else np.full_like(bound, np.inf)])
    if job.x is None:
        job.x = zeros(job.b.size, job.b.dtype)
    else:
        # No guess is as good as zero where b is zero, and no relative tolerance could be met.
        _restore(job, None, job.b_norms == 0)
        job.norms = _take_residual(A, frame, job, job.x)
    job.residuals = job.residuals or [job.norms[0]]


def _run(frame: Frame, job: Job, method: str, patience: int) -> Status | None:
    """Step until the method believes it is done or ends (None), or is seen to fail."""
    done = job.excess(job.norms) <= 1
    frame.finish_columns(done)
    start = best = job.excess(job.norms).max()
    waited = 0
    for _ in METHODS[method](frame, job.x):
        norms = np.where(done, job.norms, frame.norms())
        job.residuals.append(norms[0])
        job.norms, excess = norms, job.excess(norms)
        if job.callback:
            _ = frame.flush and frame.flush()
            job.callback(job.x)
        worst = excess.max()
        # Past rounding, a recurrence only parts from the true residual.
        if worst <= max(1, start * 10 * np.finfo(frame.dtype).eps):
            return None
        if not worst < 1e8 * best:
            return "diverged"
        best, waited = (worst, 0) if worst < 0.5 * best else (best, waited + 1)
        if waited >= patience:
            return "stalled"
        if job.iterations >= job.maxiter:
            return None
        frame.finish_columns((excess <= 1) & ~done)
        done = excess <= 1
    return None


def iterate(A: Operator, frame: Frame, job: Job, method: str, patience: int) -> Status:
    """Improve `job.x`, which is never left worse than it was. A is exact, in double precision.

    The attempt ends when `patience` steps in a row have not halved the residual.
    """
    with np.errstate(all="ignore"):
        from_zero = job.x is None
        _begin(A, frame, job)
        while (before := job.excess(job.norms)).max() > 1:
            if job.iterations >= job.maxiter:
                return "maxiter"
            kept, kept_norms = None if from_zero else job.x.copy(), job.norms
            from_zero, steps = False, job.iterations
            failure = _run(frame, job, method, patience)
            _ = frame.flush and frame.flush()
            frame.flush = None
            believed = job.excess(job.norms).max()
            job.norms = _take_residual(A, frame, job, job.x)
            after = job.excess(job.norms)
            if (worse := ~(after < before) & (before > 1)).any():
                _restore(job, kept, worse)
                job.norms = _take_residual(A, frame, job, job.x) if frame.k > 1 else kept_norms
            job.residuals[-1] = job.norms[0]
            if after.max() <= 1 or (job.iterations >= job.maxiter and not failure):
                continue
            # A restart has to gain: a little after a cycle of GMRES, much after a false alarm.
            gain = (
                0.5
                if believed < 0.5 * after.max()
                else 0.5 ** ((job.iterations - steps) / patience)
            )
            if failure or worse.any() or not after.max() < gain * before.max():
                return failure or "stalled"
    return "converged"


def _restore(job: Job, kept: Array | None, columns: np.ndarray) -> None:
    k = columns.size
    for column in np.flatnonzero(columns):
        job.x[column::k] = 0 if kept is None else kept[column::k]
