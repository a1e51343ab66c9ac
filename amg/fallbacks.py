"""What a solve tries first, and what it moves on to when that stalls or diverges."""

from collections.abc import Iterator
from typing import NamedTuple

from amg.controls import Controls
from amg.multigrid import Multigrid


class Attempt(NamedTuple):
    multigrid: Multigrid
    krylov: str
    patience: int
    """Steps in a row that may pass without halving the residual."""
    description: str = ""


def first_attempt(multigrid: Multigrid, controls: Controls) -> Attempt:
    krylov: str = controls.krylov
    if krylov == "auto":
        hermitian = multigrid.levels[0].symmetry == "hermitian"
        krylov = "cg" if hermitian and multigrid.symmetric_cycle else "bicgstab"
    return Attempt(multigrid, krylov, 50 if controls.fallback else 200)


def further_attempts(multigrid: Multigrid, controls: Controls) -> Iterator[Attempt]:
    """Each is built only when the one before has failed. No given option is replaced."""
    krylov = first_attempt(multigrid, controls).krylov
    if multigrid.given.precision is None:
        multigrid = multigrid.rebuilt(precision="double")
        yield Attempt(multigrid, krylov, 50, "precision='double'")
    if controls.krylov == "auto":
        yield Attempt(multigrid, "gmres", 200, "krylov='gmres'")
