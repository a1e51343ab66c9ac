"""Greedy coarsening: one sweep in the order of the rows. Each block of rows is sequential work.

On a mesh that is numbered with some order, its coarse points lie as regularly as those of HMIS,
for a tenth of the work. It suits symmetric matrices only: against a flow, every point is coarse.
"""

import numpy as np

from amg.coarsen.pmis import COARSE, FINE
from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.partition import block_bounds, count_blocks
from amg.warp import Array, kernel, teams, zeros

_ROWS_A_BLOCK = 2**15  # blocks ignore each other, which doubles the coarse points on their borders


@kernel
def _sweep(blocks: int, n: int, S: Csr, lone: int, states: Array) -> None:
    for block in teams(blocks):
        first, last = block_bounds(block, blocks, n)
        for i in range(first, last):
            covered = 0
            for j, _ in S.entries(i):
                covered |= states[j if (j >= first) & (j < i) else i]
            states[i] = lone if S.is_empty(i) else COARSE - covered


@kernel
def _sweep_again(blocks: int, n: int, S: Csr, before: Array, states: Array) -> None:
    for block in teams(blocks):
        first, last = block_bounds(block, blocks, n)
        for i in range(first, last):
            if before[i] == COARSE:
                covered, at = 0, S.start[i]
                while covered == 0 and at < S.stop[i]:
                    k, at = S.cols[at], at + 1
                    if k >= first and k < last:
                        covered |= states[k]
                        for j, _ in S.entries(k):
                            covered |= states[j if (j >= first) & (j < i) else i]
                states[i] = COARSE - covered


def greedy(S: Matrix, lone: int = FINE) -> Array:
    """A point is coarse unless it depends on an earlier coarse point of its block."""
    n, states = S.local.n_rows, zeros(S.local.n_cols, np.uint8)
    blocks = count_blocks(n, _ROWS_A_BLOCK)
    _sweep(blocks, n, S.local, lone, states, groups=blocks)
    S.halo.update(states)
    return states


def greedy_again(S: Matrix, before: Array) -> Array:
    """The same among the coarse points `before`, along paths of one or two strong edges."""
    n, states = S.local.n_rows, zeros(S.local.n_rows, np.uint8)
    blocks = count_blocks(n, _ROWS_A_BLOCK)
    _sweep_again(blocks, n, S.local, before, states, groups=blocks)
    return states
