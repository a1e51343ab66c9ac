"""Setup: coarsen until the matrix is small."""

import time

from amg.conservative import adjoint_of, adjoint_transfer
from amg.defaults import rescale_sweeps
from amg.level import Level, Transfer
from amg.methods import METHODS
from amg.rescaling import rescaled_transfer
from amg.sparse.algebra import triple_product
from amg.sparse.dropping import without_small_entries
from amg.sparse.matrix import Matrix
from amg.sparse.moving import moved, moved_vector
from amg.sparse.partition import Partition
from amg.warp import current, phase

STALLED = 0.9
"""A coarse level that keeps more than this share of the rows is not worth having."""
ROWS_A_RANK = 1500
"""A level that has fewer moves onto fewer ranks."""
FOR_ONE_GPU = 2**22
"""So many entries reach one GPU sooner than several get through a level's rounds of messages."""


def _owners(A: Matrix, max_coarse: int) -> Partition:
    """The ranks that a coarse level is worth."""
    alone = A.rows.total <= max_coarse or (current().warp > 1 and A.nnz <= FOR_ONE_GPU)
    return A.rows.merged(A.rows.total if alone else ROWS_A_RANK)


def _transfer(level: Level) -> Transfer:
    """P and R, from A or from a kindred matrix that is symmetric, or whose constants are smooth."""
    method = METHODS[level.options.method]
    if sweeps := rescale_sweeps(level):
        return rescaled_transfer(level, method, sweeps)
    if level.fixed and level.free_symmetry == "hermitian":
        A = level.fixed.uncoupled(level.A)
        return level.transfer_of(A, _transfer, symmetry="hermitian", fixed=None)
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
        level.P, level.R, level.options = transfer.P, transfer.R, transfer.options
        level.points, level.aggregates = transfer.points, transfer.aggregates
        ranks = _owners(A, options.max_coarse)
        traits = {name: moved_vector(x, A.rows, ranks) for name, x in transfer.traits.items()}
        A = moved(A, ranks, ranks)
        level.seconds = time.perf_counter() - start
        levels.append(level := level.below(A, options, traits))
    return levels
