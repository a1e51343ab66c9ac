"""Greedy coarsening: one sweep in the order of the rows. Each block of rows is sequential work.

On a mesh that is numbered with some order, its coarse points lie as regularly as those of HMIS,
for a tenth of the work. It suits symmetric matrices only: against a flow, every point is coarse.
"""

import numpy as np

from amg.coarsen.pmis import COARSE, FINE
from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.partition import block_bounds, count_blocks
from amg.warp import Array, counters, kernel, read, scramble, tally, teams, zeros

_ROWS_A_BLOCK = 2**15  # blocks ignore each other, which doubles the coarse points on their borders
_MOST_CUT = 0.1
_SAMPLE = 1024


@kernel
def _count_cut(samples: int, n: int, blocks: int, S: Csr, counts: Array) -> None:
    links, cut = 0, 0
    for sample in teams(samples):
        i = scramble(sample + 1) % n
        first, last = block_bounds(((i + 1) * blocks - 1) // n, blocks, n)
        for j, _ in S.entries(i):
            links += 1
            cut += 1 if (j < first or j >= last) and j < n else 0
    tally(counts, 0, links)
    tally(counts, 1, cut)


def _blocks(S: Csr) -> int:
    """One a thread, or fewer if they cut many links, as they do where the rows have no order."""
    blocks = count_blocks(S.n_rows, _ROWS_A_BLOCK)
    while blocks > 1:
        _count_cut(_SAMPLE, S.n_rows, blocks, S, counts := counters(2))
        links, cut = read(counts)
        if cut <= _MOST_CUT * links:
            break
        blocks //= 2
    return blocks


def mostly_border(A: Matrix) -> bool:
    """Ranks ignore each other as blocks do, but cannot be made fewer. Collective."""
    return 2 * A.comm.sum(A.ghosts.size) > A.rows.total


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
    blocks = _blocks(S.local)
    _sweep(blocks, n, S.local, lone, states, groups=blocks)
    S.halo.update(states)
    return states


def greedy_again(S: Matrix, before: Array) -> Array:
    """The same among the coarse points `before`, along paths of one or two strong edges."""
    n, states = S.local.n_rows, zeros(S.local.n_rows, np.uint8)
    blocks = _blocks(S.local)
    _sweep_again(blocks, n, S.local, before, states, groups=blocks)
    return states
