"""Whether Gauss-Seidel overflows.

Where rows are short of diagonal dominance and A is not definite, a sweep can grow from row to row
without bound. The other smoothers gain at most a fixed factor.
"""

from amg.level import Level
from amg.side import Side
from amg.sparse.vectors import converted, extremes, scaled_rows
from amg.warp import empty

USELESS, OVERFLOWN = 1e8, 1e16
"""Growths at which float32, and float64 too, keep no digit of the residual."""


def _dominant(side: Side) -> bool:
    balance = side.balance
    return balance.dominant and not (balance.zero_diagonal or balance.mixed_signs)


def doubtful(fine: Level, side: Side) -> bool:
    """Whether a setup should pay for a trial. Elasticity and the like are spared it.

    Couplings of both signs explain a lack of dominance; without them, it comes from a shift.
    """
    balance, opposing = side.balance, fine.census is None or fine.census.opposing > 0.01
    signs = balance.mixed_signs or balance.zero_diagonal
    return not (_dominant(side) or (fine.symmetry == "hermitian" and opposing and not signs))


def stable(levels: list[Level], side: Side, most: float) -> bool:
    """Whether a trial cycle enlarges the residual less than `most` times. Collective."""
    definite = levels[0].symmetry == "hermitian" and _dominant(side)
    if definite or all(level.options.smoother != "gauss-seidel" for level in levels):
        return True
    b = empty(side.scale.size, side.cycle.dtype)
    b.fill(1)
    x = converted(side.precondition(b), side.scale.dtype)
    image = scaled_rows(side.scale, side.A.apply(empty(x.size, x.dtype), x))
    # Columns in different units enlarge the residual of any cycle.
    return extremes(image, side.matrix.comm)[1] * side.balance.dominance < most
