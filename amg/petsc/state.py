"""The options and the hierarchy of one PETSc PC."""

from typing import Any

import numpy as np

from amg import defaults
from amg.api import setup
from amg.hierarchy import Hierarchy
from amg.nullspace import NotNull
from amg.petsc import database, hypre
from amg.petsc.operands import basis, ranks_of, rows_of

_AGGRESSIVE = {"aggressive_levels", "aggressive_paths", "aggressive_interp"}
_CLASSICAL = _AGGRESSIVE | {"coarsen", "interp", "max_row_sum", "max_elements", "trunc_factor"}
_TOLERANT = ("cg", "fcg", "fgmres", "gcr")
"""The KSPs that a float32 cycle does not mislead. GMRES takes the cycle to be linear to the last
bit, and would report a residual that it has not reached."""


class State:
    """The options database overrides `keywords`. `hierarchy` is None until the first setup."""

    def __init__(self, keywords: dict[str, Any]) -> None:
        self._keywords = keywords
        self._texts: tuple[dict[str, str], dict[str, str]] | None = None
        self._settings = self._keywords
        self._is_classical = self._tolerant = False
        self._made_with: dict[str, Any] = {}
        self.hierarchy: Hierarchy | None = None

    def read_options(self, pc: Any) -> None:
        # Values stay once read: FEniCSx and Firedrake take theirs out of the database again.
        prefix, (ours, theirs) = pc.getOptionsPrefix() or "", self._texts or ({}, {})
        if (kind := database.read(prefix, "ksp_type").get("")) is not None:
            self._tolerant = kind in _TOLERANT
        ours = ours | database.read(prefix, database.OURS)
        theirs = theirs | database.read(prefix, hypre.THEIRS)
        if (ours, theirs) == self._texts:
            return
        own = database.parsed(ours, prefix)
        given = self._keywords | own
        translated = hypre.translated(theirs, prefix, own.keys() | _ruled_out(given))
        self._settings = self._keywords | translated | own
        self._is_classical = (
            bool(self._settings.keys() & {*_CLASSICAL, "dof_func", "drop_tolerance"})
            or self._settings.get("smoother") == "cf-jacobi"
            or "theta" in translated
        )
        self._texts, self.hierarchy = (ours, theirs), None

    def set_up(self, pc: Any) -> None:
        if self._texts is None:
            self.read_options(pc)
        A, P = pc.getOperators()
        options = self._attached(A, P) | self._settings
        reuse, verbose = options.pop("reuse"), options.pop("print_statistics", False)
        rows = rows_of(P, options.get("device"))
        # The old hierarchy goes first: two may not fit, and a failure must not leave it in use.
        M, self.hierarchy = self.hierarchy if reuse else None, None
        if M is None or self._changed(pc, options) or not _updated(M, rows):
            del M
            M, self._made_with = self._new(rows, options), options
        self.hierarchy = M
        if verbose:
            from petsc4py import PETSc

            PETSc.Sys.Print(repr(M), comm=pc.comm)

    def _new(self, rows: Any, options: dict[str, Any]) -> Hierarchy:
        try:
            return setup(rows, **options)
        except NotNull:
            if "nullspace" in self._settings:
                raise
        # The matrix is a regular stand-in for a singular operator. The KSP projects by itself.
        return setup(rows, **options | {"nullspace": None})

    def _attached(self, A: Any, P: Any) -> dict[str, Any]:
        """The defaults, and what the operators bring along."""
        settings, n = self._settings, P.getLocalSize()[0]
        options: dict[str, Any] = {"precision": self._precision}
        options["nullspace"] = basis([P.getNullSpace(), A.getNullSpace()], n)
        if P.getType().endswith("cusparse"):
            options["device"] = "cuda"
        if P.getBlockSize() > 1 and "dof_func" not in settings:
            options["block_size"] = P.getBlockSize()
        method = settings.get("method")
        if method == "aggregation" or not (method or self._is_classical):
            options["near_nullspace"] = basis([P.getNearNullSpace(), A.getNearNullSpace()], n)
        return options

    def _changed(self, pc: Any, options: dict[str, Any]) -> bool:
        """Whether something other than the entries is new. Near-null vectors may move."""
        old = self._made_with
        same = (old.get("near_nullspace") is None) == (options.get("near_nullspace") is None)
        for name in ("nullspace", "block_size", "device"):
            same &= np.array_equal(old.get(name), options.get(name))  # type: ignore[arg-type]
        return bool(ranks_of(pc).max(int(not same)))

    def ready(self, pc: Any) -> Hierarchy:
        # `setFromOptions` can put a new context into a PC that PETSc takes to be set up.
        if self.hierarchy is None:
            self.set_up(pc)
        assert self.hierarchy is not None
        return self.hierarchy

    def follow(self, ksp_type: str) -> None:
        """Until a solve names its KSP, the database has spoken for it."""
        self._tolerant = ksp_type in _TOLERANT
        if (M := self.hierarchy) is None:
            return
        default = self._precision or defaults.precision(M._multigrid.levels[0])
        if M.options.precision != (wanted := self._settings.get("precision", default)):
            M._store_in(wanted)

    def judge(self, ksp: Any) -> None:
        """PETSc's CG takes r'z = 0 for convergence. If A is not symmetric, it is a breakdown."""
        reasons, M = ksp.ConvergedReason, self.hierarchy
        doubtful = M and ksp.getType() == "cg" and M._multigrid.levels[0].symmetry != "hermitian"
        if doubtful and ksp.reason == reasons.CONVERGED_ATOL and ksp.norm > ksp.atol:
            ksp.setConvergedReason(reasons.DIVERGED_BREAKDOWN)

    @property
    def _precision(self) -> str | None:
        return None if self._tolerant else "double"


def _ruled_out(given: dict[str, Any]) -> set[str]:
    """The options of hypre's that have no place beside those of ours that are given."""
    if given.get("method") == "aggregation" or "near_nullspace" in given:
        return _CLASSICAL | {"theta"}
    if given.get("method") == "air":
        return _AGGRESSIVE
    return _AGGRESSIVE - {"aggressive_levels"} if given.get("aggressive_levels") == 0 else set()


def _updated(M: Hierarchy, rows: Any) -> bool:
    if len(M.levels) == 1:
        return False  # No coarsening to save, and the next matrix may need some.
    symmetry = M._multigrid.symmetry(False)
    try:
        M.update(rows)
    except ValueError:
        return False  # A new pattern; any other fault of the matrix shows again in setup.
    # Rows that have been fixed since need a P without them, or CG loses its symmetry.
    return symmetry == "general" or M._multigrid.symmetry(False) != "general"
