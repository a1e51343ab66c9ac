"""Coarsening of a symmetric matrix whose unknowns are scaled, so that constants are not smooth.

Interpolation reproduces constants. With a smooth vector v on the diagonal of V, they are smooth for
V A V, whose interpolation times V is one for A. The coarse matrix needs no such help.
"""

from collections.abc import Callable

from amg.equilibration import between, equilibrated
from amg.level import Level, Transfer
from amg.sparse.matrix import Matrix
from amg.sparse.spmv import Blocks
from amg.sparse.survey import RowNorms, row_norms
from amg.sparse.vectors import combine, extremes, scaled_rows
from amg.warp import Array, current, empty, phase

_WEIGHT = 1.5
_FLOOR = 1e-3
"""Where v dies away or changes its sign, smoothing alone does the work, or no scaling can help."""


def smooth_vector(A: Matrix, norms: RowNorms, sweeps: int) -> Array:
    """l1-Jacobi on A v = 0, from the constant of the matrix with a unit diagonal.

    Its largest entry is 1, so that P does not depend on the units of A.
    """
    B, (units, _) = equilibrated(A, norms, symmetric=True)
    operator = Blocks(B, ragged=True).operator(B.dtype, row_norms(B.local).scale)
    v, w = empty(units.size, B.dtype), empty(units.size, B.dtype)
    v.fill(1)
    for _ in range(sweeps):
        v, w = operator.apply(w, v, alpha=1.0, gamma=-_WEIGHT), v
    v = scaled_rows(units, current().xp.maximum(v, _FLOOR))
    return combine(v, 1 / extremes(v, B.comm)[1], v)


def rescaled_transfer(level: Level, transfer: Callable[[Level], Transfer], sweeps: int) -> Transfer:
    with phase("survey"):
        v = smooth_vector(level.A, level.norms, sweeps)
        A = between(v, level.A, v)
    made = level.transfer_of(A, transfer)
    P, R = between(v, made.P, None), between(None, made.R, v)
    return made._replace(P=P, R=R, options=made.options.filled(rescale_sweeps=sweeps))
