"""Why an attempt has failed, and whether another one could do better."""

import numpy as np

from amg.controls import Controls
from amg.defaults import GENTLE
from amg.fallbacks import Plan
from amg.krylov.audit import ROUNDINGS
from amg.krylov.job import ERROR_SLACK, Job
from amg.multigrid import Multigrid
from amg.probes import NULL, Effort, null_vector
from amg.side import Side
from amg.sparse.csr import single
from amg.sparse.sums import Sums
from amg.sparse.vectors import scaled_rows
from amg.warp import current


def _rounding(side: Side, job: Job) -> np.ndarray:
    return ROUNDINGS * np.finfo(job.dtype).eps * side.audit.terms(job)


def at_rounding(side: Side, job: Job) -> bool:
    """Whether all that keeps one column from its bounds is the rounding of x and of A x."""
    floor = _rounding(side, job)
    # A run that has blown x up along a null vector has large terms too.
    small = (job.norms < 0.1 * job.b_norms).all()
    if job.excess()[0] <= 1:
        known = job.trusting or np.isfinite(job.errors[0])
        return bool(small and known and job.norms[1] <= floor[1])
    return bool(small and (job.norms <= np.maximum(floor, job.bounds)).all())


def is_tiny(job: Job) -> bool:
    """Whether the residual is too small to tell an inconsistent b from a rounded one."""
    return bool(job.norms[0, 0] <= NULL * job.b_norms[0, 0])


def outside_range(multigrid: Multigrid, plan: Plan, job: Job, transposed: bool) -> float:
    """A share of b that no x can account for, or 0 if none is found.

    The proof is a vector y with A'y = 0 and y'b > 0, sought from the guess conj(b) / d.
    """
    side, comm = multigrid.side(not transposed), multigrid.forward.matrix.comm
    guess = scaled_rows(side.scale, job.b.conj())
    y = null_vector(
        side, guess, effort := Effort(plan.krylov, plan.restart, min(plan.patience, 20))
    )
    steepness = multigrid.levels[0].steepness
    if y is None and (steepness > GENTLE or len(multigrid.levels) == 1):
        # A search keeps only the guess's values in stiff parts, or at a GPU's zero pivots.
        y = null_vector(side, current().xp.linspace(1, 2, guess.size, dtype=guess.dtype), effort)
    if y is None:
        return 0.0
    sums = Sums(1, guess.dtype, comm)
    sums.dot(y.conj(), job.b, 0)
    sums.reduce(0)
    share, residual = np.array([abs(sums.read()[0, 0]), job.norms[0, 0]]) / job.b_norms[0, 0]
    if share > 2 * residual and steepness * NULL > 1e-3:
        return 0.0  # x accounts for that share, and y is only the level of a floating part
    # Stiff rows round away some of A x, and as much of y unless x has run off.
    rounded = _rounding(multigrid.side(transposed), job)[0, 0] / job.b_norms[0, 0]
    least = max(job.tolerances[0], NULL, min(rounded, 1e3 * np.finfo(float).eps * steepness))
    return float(share) if share > least else 0.0


def inconsistency(share: float, projected: bool) -> str:
    advice = (
        "mend b, since nullspace does not span all of the null space of A's transpose"
        if projected
        else "mend b, or give nullspace='constant' or the null vectors to have that part removed"
    )
    return (
        f"A is singular, to eleven digits, and b is inconsistent: {share:.1e} of it is outside "
        f"A's range; {advice}"
    )


def rounding(job: Job) -> str:
    if job.excess()[0] <= 1:
        error = job.errors[0]
        fault = "badly scaled" if job.trace() < 1 else "badly scaled or ill-conditioned"
        enough = 10 ** np.ceil(np.log10(3 * error / ERROR_SLACK))
        accept = f"rtol={enough:.0e}" if error < 0.01 else "raise_on_failure=False"
        return (
            f"A is so {fault} that rounding leaves x uncertain by {error:.0e}, though the residual "
            "is small: some unknowns leave almost no trace in b, so a direct solver loses the "
            f"same digits; to accept this x, pass {accept}"
        )
    wider = " or pass b in double precision" if job.dtype == single(job.dtype) else ""
    return f"the tolerance is below what rounding in {job.dtype} can reach; loosen rtol{wider}"


def symptoms(multigrid: Multigrid, controls: Controls, job: Job, status: str) -> str:
    """What is known against the matrix and the options, for a failure of no proven cause."""
    side = multigrid.side(controls.transpose)
    balance = side.balance
    uneven = balance.uneven_columns or balance.uneven_rows
    cg, symmetry = controls.krylov == "cg", multigrid.symmetry(controls.transpose)
    given, least = multigrid.given, job.b_norms[1, 0]  # about the least that x can be
    if job.dtype == single(job.dtype) and not 1e-36 < least < 1e34:
        return f"x, of {least:.0e} or more, may not fit {job.dtype}; pass b in double precision"
    blocked = any(x is not None for x in (given.block_size, given.dof_func, given.near_nullspace))
    findings = {
        "CG needs a symmetric matrix, and A is not": cg and symmetry != "hermitian",
        "CG needs a symmetric cycle, and this one is not": cg and not multigrid.symmetric_cycle,
        "A or its cycle is indefinite": job.indefinite and symmetry == "hermitian",
        "the Krylov method broke down": job.broke_down,
        "A has zeros on its diagonal, like a saddle point problem, which wants AMG on its definite "
        "blocks only": balance.zero_diagonal,
        "A's diagonal has both signs": balance.mixed_signs,
        "A's rows or columns are badly scaled": uneven,
        "A's columns may be scaled gradually": not uneven and side.graded,
        "the residual is small, but the error could not be shown to be (criterion='residual' "
        "does not ask)": job.excess()[0] <= 1,
    }
    advice = {
        "raise maxiter": status == "maxiter",
        "allow fallbacks": not controls.fallback,
        "try krylov='gmres'": controls.krylov not in ("auto", "gmres", "fgmres"),
        "leave precision open": given.precision in ("mixed", "single"),
        "for a system of equations give block_size or near_nullspace": not blocked,
    }
    found = [text for text, holds in (findings | advice).items() if holds]
    return "; ".join(found) or "the cycle does not suit A; try another method or more sweeps"
