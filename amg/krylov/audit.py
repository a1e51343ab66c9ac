"""A second look at a residual, where the rounding of A x may have flattered it.

An x that has run off along a null vector can have a residual of exactly zero in float64.
"""

from typing import NamedTuple

import numpy as np

from amg.krylov.job import Job
from amg.sparse.cancellation import magnitudes, precise_residual
from amg.sparse.matrix import Matrix
from amg.sparse.vectors import extremes, norms
from amg.warp import Array

ROUNDINGS = 4
"""A residual within so many roundings of its terms cannot be improved."""
_EPS = float(np.finfo(float).eps)


class Audit(NamedTuple):
    A: Matrix
    scale: Array
    """The inverse row norms."""
    largest: float
    """The largest row norm."""

    def _norms(self, x: Array, k: int = 1) -> np.ndarray:
        return np.array([norms(x, self.A.comm, k, weights) for weights in (None, self.scale)])

    def terms(self, job: Job) -> np.ndarray:
        """The plain and the row-scaled norm of |A| |x| + |b|, for one column."""
        return self._norms(magnitudes(self.A, job.x, job.b))

    def residual(self, x: Array, b: Array, k: int) -> Array:
        return precise_residual(self.A, x, b, magnitudes(self.A, x, b, k), k)

    def is_exact(self, x: Array, b: Array, k: int) -> bool:
        """Whether every entry of the residual is within the rounding of its own terms."""
        r = precise_residual(self.A, x, b, terms := magnitudes(self.A, x, b, k), k)
        return not self.A.comm.max(int((abs(r) > ROUNDINGS * _EPS * terms).any()))

    def corrected(self, job: Job, x: Array) -> np.ndarray:
        """`job.norms`, or larger ones if it is only by rounding that x has those."""
        A, k = self.A, job.norms.shape[1]
        # Terms whose rounding is a tenth of what counts.
        harmless = np.fmax(job.norms, job.bounds) * (0.2 / _EPS)
        most = extremes(x, A.comm)[1] * A.rows.total**0.5
        if (harmless >= [[most * self.largest], [most]]).all():
            return job.norms
        if (harmless >= self._norms(terms := magnitudes(A, x, job.b, k), k)).all():
            return job.norms
        precise = self._norms(precise_residual(A, x, job.b, terms, k), k)
        # What is within the rounding of b says nothing against x.
        known = ROUNDINGS * _EPS * job.b_norms
        return np.where(precise <= known, job.norms, np.maximum(job.norms, precise))
