"""Coarsening of a matrix whose columns sum to about zero, and not its rows.

Such are the balance equations of a Markov chain, or of drift and diffusion. Constants are then
smooth for the adjoint only, so that is what each level takes its P and R from.
"""

from collections.abc import Callable
from dataclasses import replace

from amg import defaults
from amg.level import Level, Transfer
from amg.sparse.algebra import transpose
from amg.sparse.survey import row_norms
from amg.warp import phase


def adjoint_of(level: Level) -> Level | None:
    """The level of A's adjoint, if that is the one to coarsen. The finest level decides for all."""
    if not (level.conservative if level.depth else defaults.doubts_the_rows(level)):
        return None
    with phase("transpose"):
        A = transpose(level.A, conjugate=True)
    adjoint = replace(level, A=A, norms=row_norms(A.local), conservative=True)
    if not level.depth:
        adjoint.census = None
        level.conservative = defaults.prefers_the_adjoint(level, adjoint)
    return adjoint if level.conservative else None


def adjoint_transfer(
    level: Level, adjoint: Level, transfer: Callable[[Level], Transfer]
) -> Transfer:
    """R is P's adjoint, so both serve A as they are."""
    made = transfer(adjoint)
    level.census, level.regular = adjoint.census, adjoint.regular
    return made
