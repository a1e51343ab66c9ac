"""Solves that are made to learn something of A. All are collective."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from amg.krylov.driver import iterate
from amg.krylov.job import Job
from amg.sparse.vectors import extremes, norms
from amg.warp import Array, zeros

if TYPE_CHECKING:
    from amg.side import Side

NULL = 1e-11
"""A vector whose image is less than this share of its terms is a null vector."""
SEARCH_STEPS = 200
_TAME = 1e7
"""The inverse of an unscaled mesh's matrix can be as large."""


class Effort(NamedTuple):
    krylov: str = "bicgstab"
    restart: int = 0
    patience: float = 20
    steps: int = SEARCH_STEPS


def driven_down(side: Side, b: Array, x: Array, bound: float, effort: Effort) -> Job:
    """An attempt, from x, to bring the row-scaled residual below `bound`."""
    job = Job(b, x, b.dtype, 0, 0, True, effort.steps)
    job.bounds = np.array([[np.finfo(float).max], [bound]])
    with side.method(effort.krylov, 1, True, effort.restart) as method:
        iterate(side.A, method, job, effort.patience)
    return job


def null_vector(side: Side, guess: Array, effort: Effort, null: float = NULL) -> Array:
    """What remains of the guess in a solve with no right-hand side, at length one, or None."""
    start = norms(guess, comm := side.matrix.comm)[0]
    b = zeros(guess.size, guess.dtype)
    search = driven_down(side, b, guess, 1e-4 * NULL * start, effort)
    length, image = norms(search.x, comm)[0], search.norms[1, 0]
    terms = side.audit.terms(search)[1, 0] if side.balance.uneven_columns else length
    return search.x / length if length > 1e-7 * start and image <= null * terms else None


def may_amplify(side: Side, effort: Effort) -> bool:
    """Whether an error may be far larger than its row-scaled residual.

    If A's inverse is positive, the most it can be is the x for a row-scaled b of ones.
    """
    job = driven_down(side, side.norms.d, None, 0.5, effort)
    return not (job.excess()[0] <= 1 and extremes(job.x, side.matrix.comm)[1] < _TAME)
