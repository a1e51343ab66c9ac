"""The attempts at a solve: batches of columns first, then fallbacks for each that has failed."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from amg import diagnosis, fallbacks
from amg.columns import BATCH, batches, flat
from amg.controls import Controls
from amg.equilibration import FAINT
from amg.fallbacks import Plan
from amg.krylov.driver import iterate
from amg.krylov.job import Job
from amg.multigrid import Multigrid
from amg.probes import SEARCH_STEPS, Effort, may_amplify
from amg.warp import Array, current


@dataclass
class Outcome:
    """The solve of one real or complex column."""

    status: str
    krylov: str
    job: Job
    fallbacks: list[str] = field(default_factory=list)
    cause: str = ""
    """Set once it is proved that no other attempt can succeed."""

    @property
    def open(self) -> bool:
        steps_left = self.job.iterations < self.job.maxiter
        return self.status != "converged" and not self.cause and steps_left


def _column_of(job: Job, column: int) -> Job:
    """The state of one column, without its vectors."""
    part = slice(column, column + 1)
    numbers = {name: getattr(job, name)[..., part] for name in job.PER_COLUMN}
    return replace(job, b=None, x=None, residuals=[r[part] for r in job.residuals], **numbers)


def _trace(multigrid: Multigrid, transposed: bool, similar: bool, most: float) -> float:
    """A hierarchy that misses a gradual scaling shows the error only far down."""
    if similarity := multigrid.similarity(transposed):
        most = FAINT if similar and similarity.whole else min(most, similarity.trace)
    if multigrid.hides_levels:
        most = min(most, 1 / multigrid.levels[0].steepness)
    return min(most, multigrid.side(transposed).trace)


class Attempts:
    """A X = B, where X is None for zero. `template` holds all of a job but its vectors."""

    def __init__(
        self, multigrid: Multigrid, B: Array, X: Array, controls: Controls, template: Job
    ) -> None:
        self.multigrid, self.B, self.X, self.controls = multigrid, B, X, controls
        self.template = template
        self.side = multigrid.side(controls.transpose)
        self.report: Callable[[Array], None] | None = None

    def store(self, part: slice, x: Array) -> Array:
        shape = len(self.B), part.stop - part.start
        if shape == self.B.shape:
            self.X = x.reshape(shape)
        else:
            self.X = current().xp.zeros_like(self.B) if self.X is None else self.X
            self.X[:, part] = x.reshape(shape)
        return self.X

    def attempt(self, hierarchy: Multigrid, plan: Plan, job: Job, part: slice) -> str:
        side, report = hierarchy.side(self.controls.transpose), self.report
        job.callback = report and (lambda x: report(self.store(part, x)))
        with side.method(plan.krylov, part.stop - part.start, job.scaled, plan.restart) as method:
            status = iterate(side.A, method, job, plan.patience, self.side.audit)
        job.callback = None
        self.store(part, job.x)
        return status

    def fix(self, plan: Plan) -> Callable[[Array, Array, int], None] | None:
        """Not for plain cycles, which stay x + M r. Only CG gains where columns are uneven."""
        fixed, uneven = self.multigrid.levels[0].fixed, self.side.balance.uneven_columns
        gains = plan.krylov == "cg" or (plan.krylov != "none" and not uneven)
        return fixed.satisfy if fixed and gains and not self.controls.transpose else None

    def trace(self, similar: bool = False, most: float = 1.0) -> Callable[[], float]:
        return partial(_trace, self.multigrid, self.controls.transpose, similar, most)

    def run(self) -> list[Outcome]:
        plan, from_zero = fallbacks.first_plan(self.multigrid, self.controls), self.X is None
        balance = self.side.balance
        doubtful = self.template.scaled and (balance.hides_errors or self.side.graded)
        checked = doubtful or (self.template.scaled and self.multigrid.hides_levels)
        template = replace(self.template, checked=checked, trusting=checked and not doubtful)
        if checked:
            template.trace, template.faint = self.trace(), self.side.trace < 1
        template.slack, template.loosest = balance.slack, balance.loosest
        outcomes = []
        most = 1 if "gmres" in plan.krylov else BATCH
        for part in batches(self.B.shape[1], self.side.matrix.rows, most):
            b, x = flat(self.B, part), None if from_zero else flat(self.X, part)
            job = replace(template, b=b, x=x, residuals=[])
            job.fix = self.fix(plan)
            status, job.fix = self.attempt(self.multigrid, plan, job, part), None
            for column, met in enumerate(job.met()):
                verdict = "converged" if met else status
                outcomes.append(Outcome(verdict, plan.krylov, _column_of(job, column)))
        for column, outcome in enumerate(outcomes):
            self.diagnose(self.multigrid, plan, outcome, column, True)
        if self.controls.fallback and any(outcome.open for outcome in outcomes):
            self.fall_back(outcomes)
        for outcome in outcomes:
            if outcome.status != "converged" and not outcome.cause:
                state = outcome.job, outcome.status
                outcome.cause = diagnosis.symptoms(self.multigrid, self.controls, *state)
        return outcomes

    def filled(self, job: Job, column: int) -> Job:
        part = slice(column, column + 1)
        return replace(job, b=flat(self.B, part), x=flat(self.X, part))

    def diagnose(
        self, hierarchy: Multigrid, plan: Plan, outcome: Outcome, column: int, thorough: bool
    ) -> None:
        if outcome.status == "converged":
            return
        job = self.filled(outcome.job, column)
        if outcome.status != "maxiter" and diagnosis.at_rounding(self.side, job):
            outcome.status, outcome.cause = "stalled", diagnosis.rounding(job)
            # The checks may have moved x along a null vector, which is no error.
            if job.excess()[0] <= 1 and (job.trusting or self.multigrid.singular):
                outcome.status, outcome.cause = "converged", ""
        # A user's own small maxiter is no reason to spend steps on a search.
        worth_it = outcome.status != "maxiter" or job.iterations >= SEARCH_STEPS
        if thorough and worth_it and job.excess()[0] > 1 and not diagnosis.is_tiny(job):
            if share := diagnosis.outside_range(hierarchy, plan, job, self.controls.transpose):
                outcome.status = "inconsistent"
                outcome.cause = diagnosis.inconsistency(share, job.project is not None)

    def unless_blind(self, plan: Plan) -> Multigrid | None:
        """A hierarchy that leaves a hidden scaling in place has to show that it does no harm."""
        if self.side.balance.uneven_columns:
            return None
        hierarchy = plan.hierarchy(self.multigrid)
        effort = Effort("gmres", plan.restart, plan.patience, self.template.maxiter)
        return None if may_amplify(hierarchy.side(self.controls.transpose), effort) else hierarchy

    def fall_back(self, outcomes: list[Outcome]) -> None:
        indefinite = any(outcome.job.indefinite for outcome in outcomes)
        plans = list(fallbacks.further_plans(self.multigrid, self.controls, indefinite))
        for at, plan in enumerate(plans):
            if not (failed := [column for column, o in enumerate(outcomes) if o.open]):
                return
            doubtful = plans[0].similar and not plan.similar
            hierarchy = self.unless_blind(plan) if doubtful else plan.hierarchy(self.multigrid)
            if hierarchy is None:
                if (plan := plan._replace(equilibrate=True, similar=True)) == plans[0]:
                    continue
                hierarchy = plan.hierarchy(self.multigrid)
            for column in failed:
                outcome = outcomes[column]
                job = self.filled(outcome.job, column)
                if job.checked and self.side.graded:
                    job.trace = self.trace(plan.similar, job.tolerances.item())
                outcome.status = self.attempt(hierarchy, plan, job, slice(column, column + 1))
                outcome.krylov, outcome.job = plan.krylov, _column_of(job, 0)
                outcome.fallbacks.append(str(plan))
                self.diagnose(hierarchy, plan, outcome, column, at in (0, len(plans) - 1))
                if outcome.status == "converged":
                    plan.remember(self.multigrid, hierarchy)
            del hierarchy
