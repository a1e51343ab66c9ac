"""Aggregates: a root and its strong neighbours, and then the nodes that lie between those.

Roots are taken in two passes: nodes whose neighbours are all free, which makes a distance-two
independent set, and then nodes that have enough free neighbours to fill a gap that is left.
A hub is never a root, since its aggregate would be the whole mesh.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy import int64

from amg.sparse.csr import Csr
from amg.sparse.global_rows import distinct
from amg.sparse.halo import Halo
from amg.sparse.matrix import NO_GHOSTS, Matrix
from amg.sparse.partition import Numbering, Partition, block_bounds, count_blocks
from amg.sparse.scan import nonzero
from amg.sparse.selection import Picks, select
from amg.sparse.sorting import last_up_to
from amg.sparse.survey import hub_length
from amg.warp import (
    Array,
    atomic_max,
    current,
    empty,
    kernel,
    leader,
    put,
    scramble,
    team_any,
    team_max,
    team_sum,
    teams,
    to_host,
    zeros,
)

LONE, FREE = -1, 0
"""A node's state, until it has a positive one: the number of its aggregate, plus one."""
GAP = 0.4
"""The share of its neighbours that must be free for a node to become a root in the second pass."""


@kernel
def _begin(n: int, S: Csr, states: Array) -> None:
    for i in teams(n):
        states[i] = LONE if S.start[i] == S.stop[i] else FREE


@kernel
def _sweep(blocks: int, n: int, S: Csr, nodes: Numbering, longest: int, states: Array) -> None:
    """The first pass in the order of the rows, which packs a mesh tightly."""
    for block in teams(blocks):
        first, last = block_bounds(block, blocks, n)
        for i in range(first, last):
            is_root = states[i] == FREE and S.stop[i] - S.start[i] <= longest
            for k in range(S.start[i], S.stop[i]):
                if not is_root:
                    break
                j = S.cols[k]
                is_root = j >= first and j < last and states[j] <= FREE
            if is_root:
                for j in _around(S, i):
                    if states[j] == FREE:
                        states[j] = nodes.of(i) + 1


def _around(S: Csr, i: int) -> Iterator[int]:
    """This lane's share of a node and its neighbours."""
    if leader():
        yield i
    for j, _ in S.entries(i):
        yield j


class _Auction(NamedTuple):
    """Each candidate bids for its free neighbours, and becomes a root if it gets them all.

    `offers` has each node's own last bid, and `bids` the highest for it. Later turns bid higher.
    """

    S: Csr
    nodes: Numbering
    states: Array
    offers: Array
    bids: Array


@kernel
def _bid(
    n: int, auction: _Auction, longest: int, share: float, turn: int, last_open: Array
) -> None:
    S, nodes, states, offers, bids = auction
    for i in teams(n):
        if states[i] == FREE and S.stop[i] - S.start[i] <= longest:
            free, taken = 0, 0
            for j, _ in S.entries(i):
                free += 1 if states[j] == FREE else 0
                taken += 1 if states[j] > FREE else 0
            free, taken = team_sum(free), team_sum(taken)
            if taken == 0 or (free > 1 and free >= share * (free + taken)):
                rank = int64(min(free, 1023))
                offer: Any = (int64(turn) << 42) | (rank << 32) | int64(scramble(nodes.of(i)))
                for j in _around(S, i):
                    if states[j] == FREE:
                        atomic_max(bids, j, offer)
                if leader():
                    offers[i], last_open[0] = offer, turn


@kernel
def _award(n: int, auction: _Auction, turn: int) -> None:
    S, nodes, states, offers, bids = auction
    for i in teams(n):
        offer = offers[i]
        if offer >> 42 == turn and bids[i] == offer:
            beaten = False
            for j, _ in S.entries(i):
                beaten |= bids[j] > offer
            if not team_any(beaten):
                for j in _around(S, i):
                    if bids[j] == offer:
                        states[j] = nodes.of(i) + 1


@kernel
def _join(n: int, S: Csr, before: Array, states: Array) -> None:
    """A free node joins the aggregate to which it has the most links."""
    for i in teams(n):
        state = before[i]
        if state == FREE:
            best: Any = int64(0)
            for j, _ in S.entries(i):
                theirs, links = before[j], int64(0)
                if theirs > FREE:
                    for k in range(S.start[i], min(S.stop[i], S.start[i] + 255)):
                        links += 1 if before[S.cols[k]] == theirs else 0
                    best = max(best, (links << 48) | theirs)
            state = team_max(best) & int64(2**48 - 1)
        if leader():
            states[i] = state


def _roots(S: Matrix, sequential: bool) -> Array:
    """The global number of each node's root, plus one."""
    graph, halo, n = S.local, S.halo, S.local.n_rows
    states, longest = empty(graph.n_cols, np.int64), hub_length(S)
    _begin(n, graph, states)
    if sequential:
        blocks = count_blocks(n) if n else 0
        _sweep(blocks, n, graph, S.numbering, longest, states, groups=blocks)
    auction = _Auction(
        graph, S.numbering, states, zeros(n, np.int64), zeros(graph.n_cols, np.int64)
    )
    last_open, turn = zeros(1, np.int32), 0
    # Asking whether the end has come stops a GPU for longer than an idle round takes.
    rounds = 3 if current().warp > 1 and S.rows.undivided else 1
    halo.update(states)
    for share in (1.0, GAP):
        while True:
            for _ in range(rounds):
                turn += 1
                _bid(n, auction, longest, share, turn, last_open, length=graph.length)
                halo.accumulate(auction.bids, atomic_max)
                halo.update(auction.bids)
                _award(n, auction, turn, length=graph.length)
                halo.accumulate(states, atomic_max)
                halo.update(states)
            if S.comm.max(int(to_host(last_open)[0])) < turn:
                break
    # The first pass has left every free node a neighbour in an aggregate.
    joined = empty(n, np.int64)
    _join(n, graph, states, joined, length=graph.length)
    return joined


@kernel
def _mark_roots(n: int, first: int, states: Array, is_root: Array) -> None:
    for i in teams(n):
        is_root[i] = 1 if states[i] == first + i + 1 else 0


class _Membership(NamedTuple):
    """`ranks` numbers this rank's roots; `far` lists, in order, those of other ranks."""

    states: Array
    first: np.int64
    n: int
    ranks: Array
    owned: int
    far: Array
    n_far: int

    def picks(self, row: int) -> Picks:
        root, column = self.states[row] - 1, 0
        if root >= self.first and root < self.first + self.n:
            column = self.ranks[root - self.first]
        elif root >= 0:
            column = self.owned + last_up_to(self.far, 0, self.n_far, root)
        yield root >= 0, column, 1


def aggregate(S: Matrix, sequential: bool = False) -> Matrix:
    """The graph from each node to its aggregate; a node without strong neighbours has none.

    Aggregates are in the order of their roots, and belong to their roots' ranks. Unless the first
    pass is `sequential`, they are the same on every device and partition.
    """
    nodes, n, first = S.rows, S.rows.owned, np.int64(S.rows.first)
    states, is_root, ranks = _roots(S, sequential), empty(n, np.uint8), empty(n, np.int32)
    _mark_roots(n, first, states, is_root)
    coarse = Partition.of(nonzero(is_root, ranks).size, S.comm)
    far = ghosts = NO_GHOSTS
    if not nodes.undivided:
        roots = to_host(states) - 1
        far = distinct(roots[(roots >= 0) & ((roots < nodes.first) | (roots >= nodes.last))])
        theirs = to_host(Halo(nodes, far).extend(ranks)[n:])
        ghosts = coarse.offsets[np.searchsorted(nodes.offsets, far, "right") - 1] + theirs
    rule = _Membership(states, first, n, ranks, coarse.owned, put(far), far.size)
    return Matrix(select(rule, n, coarse.owned + far.size, None, 0), nodes, coarse, ghosts)
