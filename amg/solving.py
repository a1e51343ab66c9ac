"""A solve from end to end: a user's vectors in, and the verdict out."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from amg.attempts import Attempts, Outcome
from amg.columns import Vectors, batches, flat
from amg.controls import Controls
from amg.krylov.job import Job
from amg.multigrid import Multigrid
from amg.nullspace import NullSpace
from amg.result import ConvergenceError, Result
from amg.sparse.csr import double, single
from amg.sparse.partition import Partition
from amg.sparse.vectors import extremes, norms
from amg.warp import Array, phase, to_host


def _guess(x0: Any, rhs: Vectors, rows: Partition, dtype: np.dtype, like: np.dtype) -> Array:
    guess = Vectors.take(x0, rows, "x0")
    with rows.comm.agreeing():
        if guess.k != rhs.k:
            raise ValueError(f"x0 has the shape {guess.array.shape}, but b {rhs.array.shape}")
        if guess.dtype.kind == "c" and dtype.kind != "c":
            raise TypeError("x0 is complex, but A and b are real")
    X = guess.columns(double(dtype), like).copy()
    guess.check_finite(X, rows)
    return X


def _projected(B: Array, space: NullSpace, rows: Partition) -> tuple[Array, np.ndarray]:
    """B off the null space, and for each column the norms of what it was and what it lost."""
    kept, sizes = B.copy(), np.zeros((2, B.shape[1]))
    for part in batches(B.shape[1], rows):
        b, k = flat(B, part), part.stop - part.start
        # Twice, since what the first pass rounds off a large null part lies there too.
        rest = space.project(space.project(b.copy(), k), k)
        sizes[:, part] = norms(b, rows.comm, k), norms(b - rest, rows.comm, k)
        kept[:, part] = rest.reshape(len(B), k)
        noise = norms(rest, rows.comm, k) <= 4 * np.finfo(float).eps * sizes[0, part]
        for column in np.flatnonzero(noise).tolist():
            kept[:, part.start + column] = 0
    return kept, sizes


def _near_one(B: Array, X: Array, largest: float, rows: Partition) -> tuple[Array, Array, float]:
    """B and X in a unit that suits a b of extreme size. It is a power of two: no digit changes."""
    if largest == 0 or 1e-100 < largest < 1e100:
        return B, X, 1.0
    unit = 2.0 ** max(math.frexp(largest)[1] - 1, -1000)
    with np.errstate(all="ignore"):  # a guess that overflows is dropped later
        small, X = B * (1 / unit), None if X is None else X * (1 / unit)
    before, after = (rows.comm.max(to_host((V != 0).any(0)).astype(int)) for V in (B, small))
    if (before > after).any():
        raise ValueError(
            f"b has entries of {largest:.0e}, beside which float64 cannot hold one of its columns; "
            "change the units of the columns, or solve them one by one"
        )
    return small, X, unit


def _restored(X: Array, unit: float, rows: Partition) -> Array:
    """The solution in the units of the user's b."""
    if unit == 1:
        return X
    if (size := extremes(X.reshape(-1), rows.comm)[1]) and not 1e-300 < size * unit < math.inf:
        exponent = math.log10(size) + math.log10(unit)
        raise ValueError(f"x, about 1e{exponent:.0f}, does not fit float64; change the units of b")
    return X * unit


def solve(
    multigrid: Multigrid,
    A_dtype: np.dtype,
    b: Any,
    x0: Any,
    controls: Controls,
    nullspace: NullSpace | None = None,
) -> Result:
    A = multigrid.levels[0].A
    rhs = Vectors.take(b, A.rows, "b")
    dtype = np.result_type(A_dtype, rhs.dtype)
    B = rhs.columns(double(dtype), A.dtype)
    largest = rhs.check_finite(B, A.rows)
    X = None if x0 is None else _guess(x0, rhs, A.rows, dtype, A.dtype)
    B, X, unit = _near_one(B, X, largest, A.rows)
    off_b, off_x = nullspace.sides(controls.transpose) if nullspace else (None, None)
    B, sizes = _projected(B, off_b, A.rows) if off_b else (B, np.zeros((2, B.shape[1])))
    is_single = dtype == single(dtype)
    template = Job(
        None,
        None,
        single(B.dtype) if is_single else B.dtype,
        controls.rtol if controls.rtol is not None else 1e-5 if is_single else 1e-8,
        # The halves of a complex column share its absolute tolerance.
        controls.atol / unit / (2**0.5 if dtype.kind != B.dtype.kind else 1),
        controls.criterion == "scaled",
        controls.maxiter,
        project=off_x.project if off_x else None,
    )
    work = Attempts(multigrid, B, X, controls, template)
    if callback := controls.callback:
        theirs = np.errstate(**np.geterr())(callback)  # the solve silences NumPy's warnings
        work.report = lambda X: theirs(rhs.answer(X * unit, dtype))
    with phase("solve"), np.errstate(all="ignore"):
        outcomes = work.run()
    x = rhs.answer(B.copy() if work.X is None else _restored(work.X, unit, A.rows), dtype)
    with np.errstate(all="ignore"):
        result = _result(x, outcomes, rhs.k, unit, sizes)
    if result.status == "inconsistent" and nullspace and nullspace.doubtful:
        one_sided = nullspace._replace(two_sided=False, doubtful=False)
        rest = replace(
            controls, maxiter=controls.maxiter - result.iterations, raise_on_failure=False
        )
        if (again := solve(multigrid, A_dtype, b, x0, rest, one_sided)).converged:
            return again
    if controls.raise_on_failure and not result.converged:
        raise ConvergenceError(
            f"no convergence ({result.status}) after {result.iterations} iterations: the relative "
            f"residual is {result.relative_residual:.2e} for rtol={template.rtol:g}; "
            + result.cause,
            result,
        )
    return result


def _result(x: Any, outcomes: list[Outcome], k: int, unit: float, sizes: np.ndarray) -> Result:
    if not outcomes:
        return Result(x, "converged", 0, np.zeros((1, 0)), 0.0, "none")

    def joined(values: Any) -> np.ndarray:
        """Rows of norms, where a complex column of a real system was solved as two."""
        return np.hypot.reduce(np.reshape(values, (len(values), k, -1)), axis=2)

    def largest_share(part: np.ndarray, whole: np.ndarray) -> float:
        return float((part / np.where(whole > 0, whole, 1)).max())

    histories = [outcome.job.residuals for outcome in outcomes]
    steps = max(map(len, histories))
    residuals = joined(np.hstack([h + h[-1:] * (steps - len(h)) for h in histories]))
    b_norms = joined([[outcome.job.b_norms[0, 0] for outcome in outcomes]])[0]
    worst = max(outcomes, key=lambda o: (o.status != "converged", len(o.fallbacks)))
    whole, removed = joined(sizes)
    return Result(
        x,
        worst.status,
        steps - 1,
        unit * (residuals if k > 1 else residuals[:, 0]),
        largest_share(residuals[-1], b_norms),
        worst.krylov,
        tuple(worst.fallbacks),
        worst.cause,
        largest_share(removed, whole),
    )
