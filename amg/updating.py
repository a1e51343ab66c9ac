"""New values in an old hierarchy: the splittings and the transfers stay."""

from dataclasses import replace
from typing import Any

import numpy as np

from amg.galerkin import Galerkin, plan_galerkin
from amg.level import Level
from amg.operands import Operand, comm_of, take_matrix
from amg.parcsr import ParCSR
from amg.sparse.canonical import raw_arrays
from amg.sparse.csr import Csr, single
from amg.sparse.fixed_rows import fixed_rows
from amg.sparse.matrix import Matrix
from amg.sparse.selection import WRITING
from amg.sparse.storage import lay_out
from amg.sparse.sums import Slots, Sums
from amg.sparse.survey import RowNorms, Symmetry, probes_of, symmetry, symmetry_from
from amg.warp import (
    Array,
    cast,
    counters,
    current,
    empty,
    kernel,
    lanes,
    leader,
    phase,
    put,
    read,
    tally_max,
    team_sum,
    teams,
)

_LARGEST = float(np.finfo(float).max)
_ADVICE = "than the matrix of this hierarchy; call amg.setup"
_DRIFT = 2.0  # the change in a row's norm up to which the old norms serve the test of symmetry


@kernel
def _take_values(
    n: int,
    new: Csr,
    A: Csr,
    norms: RowNorms,
    old_scale: Array,
    probes: Array,
    slots: Slots,
    first_change: Array,
) -> None:
    """Copy the values into A, and survey them on the way.

    The slots get the two forms of `symmetry`, and the rows that have drifted. `first_change` gets n
    minus the first row that has another pattern or is not finite.
    """
    mark, forward, backward, drifted = 0, slots.zeros(), slots.zeros(), slots.zeros()
    for row in teams(n):
        start, stop, shift = A.start[row], A.stop[row], new.start[row] - A.start[row]
        differs = stop + shift != new.stop[row] or start + shift < 0 or stop + shift > new.nnz
        diagonal, Au, Av, total = cast(A.vals, 0), cast(A.vals, 0), cast(A.vals, 0), 0.0
        if not differs:
            for k in lanes(start, stop):
                j, a = A.cols[k], cast(A.vals, new.vals[k + shift])
                differs |= j != new.cols[k + shift]
                A.vals[k] = a
                diagonal += a if j == row else cast(A.vals, 0)
                total += abs(a)
                Au += a * probes[2 * j]
                Av += a * probes[2 * j + 1]
        if not total <= _LARGEST:
            for k in lanes(start, stop):
                differs |= not abs(A.vals[k]) <= _LARGEST
        forward[0] += probes[2 * row] * Av
        backward[0] += probes[2 * row + 1] * Au
        diagonal, total = team_sum(diagonal), team_sum(total)
        if leader():
            norms.assign(row, diagonal, total)
            ratio = total * abs(old_scale[row])
            if total > 0 and (ratio > _DRIFT or ratio * _DRIFT < 1):
                drifted[0] += cast(A.vals, 1)
        mark = max(mark, n - row if differs else 0)
    slots.deposit(0, forward)
    slots.deposit(1, backward)
    slots.deposit(2, drifted)
    tally_max(first_change, 0, mark)


class _Intake:
    """One pass over new values. Making one, and `symmetry`, are collective."""

    def __init__(self, old: Level, pattern: Matrix) -> None:
        self.old_scale, self.probes = old.norms.scale, probes_of(pattern, old.norms.scale)
        self.A = A = pattern.with_values(empty(pattern.local.cols.size, old.A.dtype))
        self.norms, self.sums = RowNorms.allocate(A.rows.owned, A.dtype), Sums(3, A.dtype, A.comm)

    def take(self, new: Csr) -> int:
        """The first row that does not fit the pattern, or the number of rows."""
        A, change = self.A.local, counters(1)
        args = A, self.norms, self.old_scale, self.probes, self.sums.slots, change
        new = new._replace(nnz=new.cols.size)
        self.sums.collect(_take_values(A.n_rows, new, *args, length=WRITING * A.length), 0, 3)
        return A.n_rows - int(read(change)[0])

    def symmetry(self, precision: Any) -> Symmetry:
        self.sums.reduce(0, 3)
        forward, backward, drifted = self.sums.read()[:, 0]
        if drifted:
            return symmetry(self.A, self.norms.scale, precision)
        return symmetry_from(forward, backward, self.A.rows.total, precision)


def _operand(A_next: Any) -> Operand:
    """Stored zeros stay, so a `ParCSR` that is in the right place needs no look."""
    if isinstance(A_next, ParCSR) and A_next.device == current().name:
        matrix = A_next._matrix
        if matrix.rows.total == matrix.columns.total:
            return Operand(matrix, matrix.local, A_next.dtype, None)
    return take_matrix(A_next, False, "A_next")


def _take(intake: _Intake, A_next: Any) -> np.dtype:
    """Hand over the values of `A_next`, which stores the same positions; return their type."""
    A = intake.A
    if getattr(A_next, "format", None) == "csr" and A_next.shape == (A.rows.total,) * 2:
        # Clean CSR, the rule in a time loop, needs no pass of its own for the checks.
        indptr, cols, vals, _ = raw_arrays(A_next)
        plain = indptr.dtype == cols.dtype == np.int32 and vals.dtype == A.dtype
        if plain and indptr.size == A.rows.total + 1 and vals.size >= cols.size:
            new = Csr.packed(put(indptr), put(cols), put(vals), A.rows.total)
            if intake.take(new) == A.rows.owned:
                return A.dtype
    operand = _operand(A_next)
    with A.comm.agreeing():
        if not operand.matrix.rows.same(A.rows):
            raise ValueError(f"A_next has another size or partition {_ADVICE}")
        if operand.dtype.kind == "c" and A.dtype.kind != "c":
            raise TypeError("A_next is complex, but the hierarchy is real; call amg.setup")
        if (row := intake.take(operand.stored)) < A.rows.owned:
            raise ValueError(f"A_next has another pattern in row {A.rows.first + row} {_ADVICE}")
        if not np.array_equal(operand.matrix.ghosts, A.ghosts):
            raise ValueError(f"A_next has another pattern {_ADVICE}")
    return np.result_type(operand.dtype, single(A.dtype))


def with_values(old: Level, pattern: Matrix, A_next: Any) -> tuple[Level, np.dtype]:
    """The finest level with a copy of the values of `A_next`, and their type."""
    if comm_of(A_next) is not pattern.comm:
        raise ValueError(f"A_next is on other ranks {_ADVICE}")
    with phase("checks"):
        dtype = _take(intake := _Intake(old, pattern), A_next)
    with phase("survey"):
        lay_out(intake.A, old.kept)
        A, norms, kind = intake.A, intake.norms, intake.symmetry(dtype)
        fixed = old.fixed and fixed_rows(A, norms, dtype, old.fixed)
    return replace(old, A=A, norms=norms, symmetry=kind, fixed=fixed), dtype


def updated(levels: list[Level], fine: Level, plans: dict[int, Galerkin]) -> list[Level]:
    """The levels under a new finest one. `plans` is filled on first use, by depth."""
    new = [fine]
    inherited: Symmetry | None = None
    if not plans and fine.options.method != "air":
        # Setup has made R the transpose of P, or its conjugate, by the symmetry that it found.
        inherited = "symmetric" if levels[0].symmetry == "symmetric" else "hermitian"
    for depth, old in enumerate(levels[1:]):
        above = new[-1]
        with phase("galerkin"):
            if depth not in plans or plans[depth].needs not in (None, above.symmetry):
                plans[depth] = plan_galerkin(above, old.A, inherited)
            A, norms = plans[depth](above.A, above.symmetry)
        new.append(level := replace(old, A=A, norms=norms, symmetry=fine.free_symmetry))
        if old.options.precision != fine.options.precision:
            level.options = replace(old.options, precision=fine.options.precision)
    return new
