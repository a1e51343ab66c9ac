"""What a solve gives back, and the error of one that fails."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Result:
    x: Any = field(repr=False)
    """The solution, or the best that was reached, in b's shape and array type."""
    status: str
    """"converged", "maxiter", "stalled", "diverged" or "inconsistent"."""
    iterations: int
    residuals: np.ndarray = field(repr=False)
    """The residual's norm at the start and after each step, a column for each of b's. The first
    and the last are those of the true residual."""
    relative_residual: float
    """||b - A x|| / ||b||, for the worst column."""
    krylov: str
    """The method that took the last step."""
    fallbacks: tuple[str, ...] = ()
    """What was tried after the first choice failed, in order."""
    cause: str = ""
    """Why the tolerance was missed, and what to try; empty if it was met."""
    removed: float = 0.0
    """The fraction of b, by norm, that lay in `nullspace`; the largest of its columns."""

    @property
    def converged(self) -> bool:
        return self.status == "converged"


class ConvergenceError(RuntimeError):
    """The tolerance was missed. `result` holds the best x that was reached."""

    def __init__(self, message: str, result: Result) -> None:
        super().__init__(message, result)
        self.result = result

    def __str__(self) -> str:
        return self.args[0]
