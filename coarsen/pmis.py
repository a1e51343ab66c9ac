"""Parallel modified independent sets: the same splitting on every device and partition."""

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
    current,
    empty,
    kernel,
    leader,
    scramble,
    team_any,
    teams,
    to_host,
    zeros,
)

FINE, COARSE, UNDECIDED = 0, 1, 2
"""A point's state. An undecided point's grows: it is the last round in which it met a heavier."""


@kernel
def _weigh(
    n: int, S: Csr, points: Numbering, weights: Array, states: Array, lone: int, begun: int
) -> None:
    for i in teams(n):
        dependants = weights[i]
        fraction: Any = int32(scramble(points.of(i)) >> uint32(12))
        weights[i] = (min(dependants, 2047) << 20) | fraction
        if S.start[i] == S.stop[i]:
            states[i] = lone
        elif begun == 0 or states[i] != COARSE:
            states[i] = UNDECIDED if dependants > 0 else FINE


@kernel
def _compare(n: int, S: Csr, points: Numbering, weights: Array, states: Array, turn: int) -> None:
    for i in teams(n):
        if states[i] >= UNDECIDED:
            mine, beaten = weights[i], False
            for j, _ in S.entries(i):
                if states[j] >= UNDECIDED:
                    theirs = weights[j]
                    if theirs > mine or (theirs == mine and points.of(j) > points.of(i)):
                        beaten = True
                    elif states[j] != turn:
                        states[j] = turn
            if beaten:
                states[i] = turn


@kernel
def _decide(n: int, S: Csr, states: Array, turn: int, last_open: Array) -> None:
    # A point that was not beaten reads the same before and after it turns COARSE, so no order of
    # the threads changes the outcome.
    for i in teams(n):
        state = broadcast(int32(states[i]), 0)
        if state == turn:
            covered = False
            for j, _ in S.entries(i):
                covered |= (states[j] > FINE) & (states[j] < turn)
            covered = team_any(covered)
            if leader():
                if covered:
                    states[i] = FINE
                elif last_open[0] != turn:
                    last_open[0] = turn
        elif state >= UNDECIDED and leader():
            states[i] = COARSE


def _take_beaten(states: Array, i: int, state: int) -> None:
    # Several ranks may report on one point, but all that raise its state raise it alike.
    if state > states[i]:
        states[i] = state


def pmis(S: Matrix, lone: int = FINE, states: Array = None) -> Array:
    """COARSE or FINE for each [owned | ghost] point; `lone` for those that depend on none.

    `states` may bring points that are COARSE already.
    """
    graph, halo, n = S.local, S.halo, S.local.n_rows
    weights = column_counts(graph)
    halo.accumulate(weights)
    begun = states is not None
    states = states if begun else empty(graph.n_cols, np.int16)
    _weigh(n, graph, S.numbering, weights, states, lone, int(begun))
    halo.update(weights)
    last_open, turn = zeros(1, np.int32), UNDECIDED
    # Asking whether the end has come stops a GPU for longer than an idle round takes.
    rounds = 3 if current().warp > 1 and S.comm.size == 1 else 1
    if begun or lone == COARSE:
        halo.update(states)
        _decide(n, graph, states, turn, last_open, length=graph.length)
    while True:
        for _ in range(rounds):
            turn += 1
            halo.update(states)
            _compare(n, graph, S.numbering, weights, states, turn, length=graph.length)
            halo.accumulate(states, _take_beaten)
            halo.update(states)
            _decide(n, graph, states, turn, last_open, length=graph.length)
        if S.comm.max(int(to_host(last_open)[0])) < turn:
            halo.update(states)
            return states
