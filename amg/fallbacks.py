"""What a solve tries first, and what it moves on to when that stalls or diverges."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from amg.controls import Controls
from amg.defaults import large_coarsest
from amg.methods import conflicts
from amg.multigrid import Multigrid

RESTART, LONG_RESTART = 50, 300
_PATIENCE = {"cg": 30, "bicgstab": 24, "gmres": 40, "fgmres": 40, "none": 100}
"""The steps in which a first attempt has to gain a digit."""
_CAUTIOUS = {"precision": "double", "aggressive_levels": 0, "drop_tolerance": 0.0}
_JACOBI = {"precision": "double", "max_levels": 1, "smoother": "l1-jacobi", "sweeps": (1, 1)}


class Plan(NamedTuple):
    """An attempt: how its hierarchy differs from the user's, and the method around it."""

    krylov: str
    patience: float
    """The steps in a row that may pass without gaining a digit."""
    changes: tuple[tuple[str, Any], ...] = ()
    equilibrate: bool = False
    restart: int = RESTART
    similar: bool = False
    """Whether equilibration starts by undoing a gradual scaling."""

    def __str__(self) -> str:
        options = [f"{name}={value!r}" for name, value in (*self.changes, ("krylov", self.krylov))]
        return ", ".join(
            ["symmetrised"] * self.similar + ["equilibrated"] * self.equilibrate + options
        )

    @property
    def recipe(self) -> tuple[Any, ...]:
        """All that decides the hierarchy."""
        return self.changes, self.equilibrate, self.similar

    def hierarchy(self, multigrid: Multigrid) -> Multigrid:
        if not any(self.recipe):
            return multigrid
        if (rescue := multigrid.rescue) and rescue[0] == self.recipe:
            return rescue[1]
        return multigrid.rebuilt(self.equilibrate, self.similar, **dict(self.changes))

    def remember(self, multigrid: Multigrid, hierarchy: Multigrid) -> None:
        if hierarchy is not multigrid:
            multigrid.rescue = self.recipe, hierarchy


def _krylov(multigrid: Multigrid, controls: Controls, symmetry: str) -> str:
    if controls.krylov != "auto":
        return controls.krylov
    return "cg" if symmetry == "hermitian" and multigrid.symmetric_cycle else "bicgstab"


def first_plan(multigrid: Multigrid, controls: Controls) -> Plan:
    krylov = _krylov(multigrid, controls, multigrid.symmetry(controls.transpose))
    if not controls.fallback:
        return Plan(krylov, math.inf)
    # Interpolation reproduces constants, which columns in different units make meaningless.
    balance = multigrid.side(controls.transpose).balance
    hopeless = balance.uneven_columns and len(multigrid.levels) > 1
    return Plan(krylov, _PATIENCE[krylov] / (3 if hopeless else 1))


def _allowed(multigrid: Multigrid, wanted: dict[str, Any]) -> tuple[tuple[str, Any], ...]:
    """The wanted options that the user has left open, and that go with those given."""
    changes: dict[str, Any] = {}
    for name, value in wanted.items():
        together = multigrid.given.filled(**changes, **{name: value})
        if getattr(multigrid.given, name) is None and not any(conflicts(together)):
            changes[name] = value
    return tuple(changes.items())


def further_plans(multigrid: Multigrid, controls: Controls, indefinite: bool) -> Iterator[Plan]:
    """From the likeliest cure to the surest. No option that the user gave is replaced."""
    fine, given = multigrid.levels[0], multigrid.given
    balance = multigrid.side(controls.transpose).balance
    first = _krylov(multigrid, controls, fine.symmetry)
    general, definite = fine.symmetry == "general", first == "cg" and not indefinite
    safe = "gmres" if controls.krylov == "auto" else first
    # Smooth vectors that the user gave would not be those of the scaled matrix.
    scalable = given.near_nullspace is None
    skewed = scalable and (balance.uneven_columns or (general and balance.uneven_rows))

    def plan(krylov: str, wanted: dict[str, Any], equilibrate: bool = skewed) -> Plan:
        changes = _allowed(multigrid, wanted)
        return Plan(krylov, 3 * _PATIENCE[krylov], changes, equilibrate, LONG_RESTART)

    def candidates() -> Iterator[Plan]:
        equilibrated = plan(first, _CAUTIOUS, True)._replace(patience=_PATIENCE[first])
        if scalable and multigrid.similarity(controls.transpose):
            yield equilibrated._replace(similar=True)
        if skewed or (scalable and (balance.extreme or (general and balance.mixed_signs))):
            yield equilibrated
        if definite:
            yield plan(first, _CAUTIOUS | {"sweeps": (2, 2)})
        # Gauss-Seidel and Chebyshev's long steps can amplify what l1-Jacobi never does.
        calm: dict[str, Any] = {"smoother": "l1-jacobi"} if general else {}
        # Waves and flow suffer most on the coarsest levels, which no longer resolve them.
        if (rows := large_coarsest(fine.A.rows.total)) > max(200, fine.options.max_coarse):
            calm["max_coarse"] = rows
        yield plan(safe, _CAUTIOUS | calm)
        method = "air" if general else "aggregation"
        if safe != "cg" or not general:
            other = plan(safe, {"method": method, "precision": "double"})
            if "method" in dict(other.changes):
                yield other
        yield plan(safe, _JACOBI, False)._replace(patience=math.inf)

    yield from dict.fromkeys(candidates())
