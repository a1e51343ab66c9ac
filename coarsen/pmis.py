"""Parallel modified independent sets: the same splitting on every device and partition.

PMIS in rounds makes a point coarse exactly when none of the heavier points that it depends on is
coarse. So a point waits only for those, and neither rounds nor the transpose of S are needed: in
whatever order threads look, they reach the same splitting.
"""

from typing import Any

import numpy as np
from numpy import int32, uint32

from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.partition import Numbering
from amg.sparse.transpose import column_counts
from amg.warp import (
    Array,
    broadcast,
    counters,
    current,
    empty,
    fresh,
    kernel,
    leader,
    read,
    scramble,
    tally,
    team_any,
    teams,
)

FINE, COARSE, UNDECIDED = 0, 1, 2
_HEAVIEST = 2**31 - 1
FEW_POINTS = 2**16


@kernel
def _weigh(
    n: int, S: Csr, points: Numbering, keys: Array, states: Array, lone: int, begun: int
) -> None:
    """Turn counts of dependants into keys: twice the weight, plus 1 if coarse; 0 if fine."""
    for i in teams(n):
        dependants = keys[i]
        fraction: Any = int32(scramble(points.of(i)) >> uint32(13))
        state = UNDECIDED if dependants > 0 else FINE
        if S.is_empty(i):
            state = lone
        elif begun != 0 and states[i] == COARSE:
            state = COARSE
        key = ((min(dependants, 2046) << 19) | fraction) << 1
        states[i], keys[i] = state, key if state == UNDECIDED else state * _HEAVIEST


@kernel
def _decide(
    n: int,
    S: Csr,
    points: Numbering,
    keys: Array,
    states: Array,
    left: Array,
    turn: int,
    most: int,
    AGAIN: bool,
) -> None:
    undecided = 0
    for i in teams(n):
        if broadcast(int32(states[i]), 0) == UNDECIDED:
            mine, tries, waiting, covered = keys[i], 0, True, False
            while waiting and tries < most:
                tries, waiting = tries + 1, False
                for j, _ in S.entries(i):
                    theirs = fresh(keys, j) if AGAIN else keys[j]
                    heavier = theirs > mine + 1
                    if (theirs >> 1) == (mine >> 1):
                        heavier = points.of(j) > points.of(i)
                    waiting |= heavier
                    covered |= heavier & ((theirs & 1) == 1)
                covered, blocked = team_any(covered), team_any(waiting)
                waiting = blocked and not covered
                # Stored at once: a lane of this warp may be waiting for it.
                if leader() and not waiting:
                    states[i], keys[i] = FINE if covered else COARSE, 0 if covered else mine + 1
            undecided += 1 if leader() and waiting else 0
    tally(left, turn, undecided)


def pmis(S: Matrix, lone: int = FINE, states: Array = None) -> Array:
    """COARSE or FINE for each [owned | ghost] point; `lone` for those that depend on none.

    `states` may bring points that are COARSE already.
    """
    graph, halo, n = S.local, S.halo, S.local.n_rows
    keys = column_counts(graph)
    halo.accumulate(keys)
    begun = states is not None
    states = states if begun else empty(graph.n_cols, np.uint8)
    _weigh(n, graph, S.numbering, keys, states, lone, int(begun))
    # On a GPU, launches and questions from the host cost more than looking again does, once
    # most points are decided.
    if current().warp == 1:
        first = later = [1]
    elif n < FEW_POINTS:
        first = later = [100] if n < FEW_POINTS // 8 else [16, 32]
    else:
        later = [8, 8]
        first = [1] * 5 + [4, 4, 8] if n > 16 * FEW_POINTS else [4, 4, 4, 8, 16]
    points, length = S.numbering, graph.length / 2
    while True:
        halo.update(keys)
        left = counters(len(first))
        for turn, tries in enumerate(first):
            _decide(n, graph, points, keys, states, left, turn, tries, tries > 1, length=length)
        if not S.comm.max(read(left).item(-1)):
            halo.update(states)
            return states
        first = later
