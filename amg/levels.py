"""Setup: coarsen until the matrix is small."""

import time

from amg.conservative import adjoint_of, adjoint_transfer
from amg.defaults import rescale_sweeps
from amg.level import Level, Transfer
from amg.methods import METHODS
from amg.rescaling import rescaled_transfer
from amg.sparse.algebra import moved, moved_vector, triple_product
from amg.sparse.dropping import without_small_entries
from amg.warp import phase

STALLED = 0.9
"""A coarse level that keeps more than this share of the rows is not worth having."""
ROWS_A_RANK = 500
"""A level that has fewer moves onto fewer ranks. A higher bound would move large P and R too."""


def _transfer(level: Level) -> Transfer:
    """P and R, from A or from a kindred matrix for which constants are smooth."""
    method = METHODS[level.options.method]
    if sweeps := rescale_sweeps(level):
        return rescaled_transfer(level, method, sweeps)
    if adjoint := adjoint_of(level):
        return adjoint_transfer(level, adjoint, method)
    return method(level)


def build_levels(level: Level) -> list[Level]:
    levels, options = [level], level.options
    while level.A.rows.total > options.max_coarse and len(levels) < options.max_levels:
        start = time.perf_counter()
        transfer = _transfer(level)
        if not 0 < transfer.P.columns.total <= STALLED * level.A.rows.total:
            break
        with phase("galerkin"):
            A = transfer.coarse or triple_product(transfer.R, level.A, transfer.P)
        with phase("dropping"):
            tolerance, funcs = transfer.options.drop_tolerance, transfer.traits.get("funcs")
            A = without_small_entries(A, tolerance or 0.0, funcs)
        ranks = A.rows.merged(ROWS_A_RANK if A.rows.total > options.max_coarse else A.rows.total)
        level.P, level.R = (
            moved(transfer.P, level.A.rows, ranks),
            moved(transfer.R, ranks, level.A.rows),
        )
        level.points, level.options = transfer.points, transfer.options
        level.aggregates = transfer.aggregates
        traits = {name: moved_vector(x, A.rows, ranks) for name, x in transfer.traits.items()}
        A = moved(A, ranks, ranks)
        level.seconds = time.perf_counter() - start
        levels.append(level := level.below(A, options, traits))
    return levels
