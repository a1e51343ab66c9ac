"""Coarsening of a symmetric matrix whose unknowns are scaled, so that constants are not smooth.

Interpolation reproduces constants. With a smooth vector v on the diagonal of V, they are smooth for
V A V, whose interpolation times V is one for A. The coarse matrix needs no such help.
"""

from collections.abc import Callable
from dataclasses import replace

from amg.equilibration import equilibrated
from amg.level import Level, Transfer
from amg.sparse.matrix import Matrix
from amg.sparse.spmv import Blocks
from amg.sparse.storage import Scaling, scaled
from amg.sparse.survey import row_norms
from amg.sparse.vectors import scaled_rows
from amg.warp import Array, Program, current, empty, phase

_SWEEPS, _WEIGHT = 24, 1.5
_FLOOR = 1e-3
"""Where v dies away or changes its sign, smoothing alone does the work, or no scaling can help."""


def smooth_vector(level: Level) -> Array:
    """l1-Jacobi on A v = 0, from the constant of the matrix with a unit diagonal."""
    B, (units, _) = equilibrated(level.A, level.norms, symmetric=True)
    operator = Blocks(B, ragged=True).operator(B.dtype, row_norms(B.local).scale)
    v, w = empty(units.size, B.dtype), empty(units.size, B.dtype)
    v.fill(1)

    def there_and_back() -> None:
        operator.apply(w, v, alpha=1.0, gamma=-_WEIGHT)
        operator.apply(v, w, alpha=1.0, gamma=-_WEIGHT)

    two_sweeps = Program(there_and_back)
    for _ in range(_SWEEPS // 2):
        two_sweeps()
    return scaled_rows(units, current().xp.maximum(v, _FLOOR))


def _between(left: Array, M: Matrix, right: Array) -> Matrix:
    scaling = Scaling(left, None if right is None else M.halo.extend(right))
    return M.holding(scaled(M.local, scaling, M.dtype))


def rescaled_transfer(level: Level, transfer: Callable[[Level], Transfer]) -> Transfer:
    with phase("survey"):
        v = smooth_vector(level)
        A = _between(v, level.A, v)
    made = transfer(even := replace(level, A=A, norms=row_norms(A.local), census=None))
    level.census, level.regular = even.census or level.census, even.regular
    return made._replace(P=_between(v, made.P, None), R=_between(None, made.R, v))
