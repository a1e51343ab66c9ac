"""The systems of a solve, the bounds that they must meet, and how far they have come."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from amg.warp import Array

ERROR_SLACK = 1000
"""How much looser the tolerance on an estimate of the error is."""
_SMALLEST, _LARGEST = 1e-250, 1e280


@dataclass
class Job:
    """k interleaved systems and the state of their solution, which attempts hand on.

    x is None for a zero guess, and is to be returned in `dtype`.
    """

    PER_COLUMN: ClassVar = ("b_norms", "tolerances", "bounds", "norms", "errors")

    b: Array
    x: Array
    dtype: Any
    rtol: float
    atol: float
    scaled: bool
    maxiter: int
    callback: Callable[[Array], None] | None = None
    project: Callable[[Array, int], Any] | None = None
    """Takes the null space out of x."""
    fix: Callable[[Array, Array, int], None] | None = None
    """Gives x, from b, the values that need no iteration."""
    checked: bool = False
    """Whether a further correction has to show that the error is small."""
    trusting: bool = False
    """Whether x passes all the same once its residual is mere rounding, as a direct solver's is."""
    slack: float = 100
    """How much looser the tolerance on the row-scaled residual is."""
    loosest: float = np.inf
    """A cap on the row-scaled tolerance, unless the plain one is looser."""
    trace: Callable[[], float] = lambda: 1.0
    """How faint an error can be in the residual. That may take solves to find, so it is put off."""
    faint: bool = False
    """Whether some unknowns have a very small share in the equations."""
    residuals: list[np.ndarray] = field(default_factory=list)
    b_norms: Any = None
    """The plain and the row-scaled norm of each column of b."""
    tolerances: Any = None
    """The relative tolerance of each column, of which `atol` may be the cause."""
    bounds: Any = None
    """What those norms of the residual must meet."""
    norms: Any = None
    """What they are for x."""
    errors: Any = 0.0
    """The relative size of the last checking correction to each column."""
    indefinite: bool = False
    broke_down: bool = False

    @property
    def iterations(self) -> int:
        return len(self.residuals) - 1

    def set_bounds(self, b_norms: np.ndarray) -> None:
        for column, sizes in enumerate(b_norms.T):
            if not _SMALLEST < sizes.min() <= sizes.max() < _LARGEST and sizes.any():
                raise ValueError(
                    f"b or x is too large or too small for float64 (in column {column} of a batch, "
                    f"about {sizes[0]:.0e} and {sizes[1]:.0e}); change the units of b"
                )
        # A tolerance of zero is kept as one that only an exact x meets, so that it has ratios.
        self.tolerances = np.fmax(max(self.rtol, 1e-40), self.atol / b_norms[0])
        self.b_norms, self.bounds = b_norms, b_norms * self.tolerances
        slack = np.clip(self.loosest / self.tolerances, 1, self.slack)
        self.bounds[1] *= slack if self.scaled else np.inf
        self.bounds[:, b_norms[0] == 0] = np.inf

    def excess(self, norms: np.ndarray | None = None) -> np.ndarray:
        """For each column, the factor by which the norms, by default x's, are above the bounds."""
        factors = ((self.norms if norms is None else norms) / self.bounds).max(0)
        return np.fmin(factors, np.inf)  # NaN is the worst

    def accurate(self) -> np.ndarray:
        return self.errors <= np.maximum(1e-5, ERROR_SLACK * self.tolerances)

    def met(self) -> np.ndarray:
        return (self.excess() <= 1) & self.accurate()
