"""The levels, their cycle and the exact operator: all that a solve needs, on the current device."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from amg import defaults, stability
from amg.equilibration import Balance, balance_of, check_range, equilibrated
from amg.level import Level
from amg.levels import build_levels
from amg.methods import resolve
from amg.options import Options
from amg.side import Origin, Side
from amg.similarity import Similarity, fit_similarity
from amg.sparse.comm import collective_property
from amg.sparse.fixed_rows import fixed_rows
from amg.sparse.matrix import Matrix
from amg.sparse.storage import lay_out
from amg.sparse.survey import Symmetry, is_own_transpose, row_norms, symmetry
from amg.warp import Array, current, phase


def finest_level(A: Matrix, options: Options, traits: dict[str, Array], precision: Any) -> Level:
    """`precision` is that in which the user computed A, to which its symmetry is judged."""
    kept: dict[str, Any] = {}
    with phase("survey"):
        lay_out(A, kept)
        norms = row_norms(A.readable)
        kind = symmetry(A, norms.scale, precision)
        fixed = fixed_rows(A, norms, precision) if kind == "general" else None
    return Level(A, norms, kind, 0, resolve(options, A.rows.total), traits, fixed, kept=kept)


def _suit_method(fine: Level, given: Options, balance: Balance, once: bool) -> None:
    """The defaults of the whole hierarchy that depend on the matrix's numbers."""
    rows = fine.A.rows.total
    if once and (options := defaults.smoothing_alone(fine, balance, given)):
        fine.options = resolve(options, rows)
    elif defaults.reacts(fine, given):
        fine.options = resolve(defaults.for_reaction(given, rows), rows)
    if fine.steepness > defaults.STEEP and given.max_coarse is None:
        fine.options = replace(fine.options, max_coarse=defaults.steep_coarsest(fine))


def _side_of(A: Matrix) -> Side:
    options = Options(precision="double")
    return Multigrid.build(finest_level(A, options, {}, A.dtype), options).forward


class Multigrid:
    """`given` are the user's options, which no fallback may replace."""

    def __init__(self, levels: list[Level], given: Options, origin: Origin | None = None) -> None:
        self.levels, self.given, self.origin = levels, given, origin
        self.rescue: tuple[Any, Multigrid] | None = None
        """The hierarchy of the last fallback that worked, under its recipe, to save its setup."""
        _ = [level.A.nnz for level in levels]  # counted now, so that one rank may print alone
        with phase("storage"):
            self.forward = Side(levels, origin)

    @classmethod
    def build(
        cls,
        fine: Level,
        given: Options,
        coarsen: Callable[[], list[Level]] | None = None,
        once: bool = False,
    ) -> Multigrid:
        """`coarsen` gives the levels, if they are not to be built anew. `once` is for one solve."""
        with phase("survey"):
            balance = balance_of(fine.A, fine.norms)
        check_range(balance, fine.options.precision)
        fine.steepness = defaults.steepness(fine, balance, bool(coarsen))
        if not coarsen:
            _suit_method(fine, given, balance, once)
        precision = given.precision or defaults.precision(fine)
        if precision != fine.options.precision:
            fine.options = replace(fine.options, precision=precision)
        multigrid = cls(levels := coarsen() if coarsen else build_levels(fine), given)
        multigrid.forward.balance = balance
        doubtful = not given.smoother and stability.doubtful(levels[0], multigrid.forward)
        if doubtful and not stability.stable(levels, multigrid.forward, stability.USELESS):
            for level in levels:
                level.options = replace(level.options, smoother="l1-jacobi")
            multigrid = cls(levels, given)
            multigrid.forward.balance = balance
        return multigrid

    def rebuilt(self, equilibrate: bool, similar: bool, **changes: Any) -> Multigrid:
        """A new hierarchy for the same matrix, with other values for options not given."""
        fine = self.levels[0]
        options = resolve(self.given.filled(**changes), fine.A.rows.total)
        A, norms, origin = fine.A, fine.norms, None
        if equilibrate:
            A, scaling = (
                self._similarity.equilibrated(fine)
                if similar
                else equilibrated(A, norms, fine.symmetry != "general")
            )
            norms, origin = row_norms(A.local), Origin(fine, scaling)
        level = Level(A, norms, fine.symmetry, 0, options, fine.traits, steepness=fine.steepness)
        return Multigrid(build_levels(level), self.given, origin)

    def stored_in(self, precision: Any) -> Multigrid:
        """The same levels, with a cycle of another precision."""
        levels = [replace(x, options=replace(x.options, precision=precision)) for x in self.levels]
        return self.build(levels[0], replace(self.given, precision=precision), lambda: levels)

    @collective_property
    def backward(self) -> Side:
        """The side of A's plain transpose.

        What `symmetry` overlooks, as rounding or beside a penalty, can still change x.
        """
        A = self.forward.matrix
        likely = self.levels[0].symmetry == ("symmetric" if A.dtype.kind == "c" else "hermitian")
        if likely and self.symmetric_cycle and is_own_transpose(A):
            return self.forward
        side = Side(self.levels, self.origin, self.forward)
        current().synchronize()  # the next caller may be on another stream
        return side

    @collective_property
    def _similarity(self) -> Similarity:
        similarity = fit_similarity(self.levels[0], _side_of)
        current().synchronize()  # the next caller may be on another stream
        return similarity

    def similarity(self, transposed: bool) -> Similarity | None:
        """That which undoes a hidden scaling, if there is one of over four decades."""
        hidden = self.side(transposed).hides_scaling
        return self._similarity if hidden and self._similarity.trace < 1e-4 else None

    @collective_property
    def singular(self) -> bool:
        """Whether a nonsymmetric A is proved to be so."""
        fine = self.levels[0]
        return fine.symmetry == "general" and self._similarity.shows_singular(fine, _side_of)

    @property
    def hides_levels(self) -> bool:
        """Whether the cycle may miss the level of a floating part, which leaves little residual."""
        fine, balance = self.levels[0], self.forward.balance
        if fine.steepness <= defaults.STEEP:
            return False
        interpolated = balance.dominant or self.given.near_nullspace is not None
        return fine.free_symmetry == "general" or fine.options.method == "air" or not interpolated

    def symmetry(self, transposed: bool) -> Symmetry:
        """As a solve sees it, which starts from the fixed values. The transpose has none."""
        return self.levels[0].symmetry if transposed else self.levels[0].free_symmetry

    def side(self, transposed: bool) -> Side:
        return self.backward if transposed else self.forward

    @collective_property
    def _overflows(self) -> bool:
        return not stability.stable(self.levels, self.forward, stability.OVERFLOWN)

    def operator(self, transposed: bool) -> Side:
        """The side whose cycle is `M @ r`."""
        if self._overflows:
            raise ValueError(
                "the cycle overflows, since Gauss-Seidel diverges on A or on a coarse level; "
                "set it up with smoother='l1-jacobi'"
            )
        return self.side(transposed)

    @property
    def symmetric_cycle(self) -> bool:
        """Whether the cycle of a symmetric matrix is symmetric."""
        options = self.levels[0].options
        sweeps = [level.options.sweeps or (0, 0) for level in self.levels]
        return options.cycle != "f" and options.method != "air" and all(a == b for a, b in sweeps)
