"""Ruge and Stüben's coarsening inside blocks of rows, and HMIS. Each block is sequential work."""

from typing import NamedTuple

import numpy as np

from amg.coarsen.pmis import COARSE, FINE, UNDECIDED, pmis
from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.partition import block_bounds, count_blocks
from amg.sparse.scan import scan
from amg.warp import Array, empty, kernel, teams, zeros

_HEAVIEST = 255


@kernel
def _count_dependants(blocks: int, n: int, S: Csr, counts: Array, on_border: Array) -> None:
    for block in teams(blocks):
        first, last = block_bounds(block, blocks, n)
        for i in range(first, last):
            for j, _ in S.entries(i):
                if j >= first and j < last:
                    counts[j] += 1
                else:
                    on_border[i] = 1


class _Queues(NamedTuple):
    """The undecided points of each weight in a ring, oldest first. Node n + w heads ring w."""

    links: Array
    weights: Array
    heads: int

    def append(self, i: int, weight: int) -> None:
        head = self.heads + min(weight, _HEAVIEST)
        tail = self.links[2 * head]
        self.links[2 * i], self.links[2 * i + 1] = tail, head
        self.links[2 * tail + 1], self.links[2 * head] = i, i
        self.weights[i] = weight

    def remove(self, i: int) -> None:
        before, after = self.links[2 * i], self.links[2 * i + 1]
        self.links[2 * before + 1], self.links[2 * after] = after, before

    def oldest(self, weight: int) -> int:
        return self.links[2 * (self.heads + weight) + 1]


@kernel
def _first_pass(
    blocks: int, n: int, S: Csr, T: Csr, links: Array, weights: Array, states: Array
) -> None:
    for block in teams(blocks):
        first, last = block_bounds(block, blocks, n)
        queues = _Queues(links, weights, n + block * (_HEAVIEST + 1))
        for head in range(queues.heads, queues.heads + _HEAVIEST + 1):
            links[2 * head], links[2 * head + 1] = head, head
        for i in range(first, last):
            for j, _ in S.entries(i):
                if j >= first and j < last:
                    T.cols[T.stop[j]] = i
                    T.stop[j] += 1
            states[i] = FINE
            if weights[i] > 0 and S.start[i] < S.stop[i]:
                states[i] = UNDECIDED
                queues.append(i, weights[i])
        top = _HEAVIEST
        while top > 0:
            i = queues.oldest(top)
            if i >= n:
                top -= 1
            else:
                queues.remove(i)
                states[i] = COARSE
                for k, _ in T.entries(i):
                    if states[k] == UNDECIDED:
                        states[k] = FINE
                        queues.remove(k)
                        for j, _ in S.entries(k):
                            if j >= first and j < last and states[j] == UNDECIDED:
                                queues.remove(j)
                                queues.append(j, weights[j] + 1)
                                top = max(top, min(weights[j], _HEAVIEST))


@kernel
def _reopen(n: int, on_border: Array, states: Array) -> None:
    for i in teams(n):
        if on_border[i] != 0:
            states[i] = UNDECIDED


def _inside_blocks(S: Csr) -> tuple[Array, Array]:
    """The states after the first pass, and flags on the points that depend on another block."""
    n, blocks = S.n_rows, count_blocks(S.n_rows)
    weights, on_border = zeros(n, np.int32), zeros(n, np.uint8)
    _count_dependants(blocks, n, S, weights, on_border, groups=blocks)
    indptr, nnz = scan(weights)
    T = Csr(indptr[:-1], indptr[:-1].copy(), empty(nnz, np.int32), None, n, nnz)
    links, states = empty(2 * (n + blocks * (_HEAVIEST + 1)), np.int32), empty(S.n_cols, np.uint8)
    _first_pass(blocks, n, S, T, links, weights, states, groups=blocks)
    return states, on_border


def hmis(S: Matrix, lone: int = FINE) -> Array:
    """The first pass inside each block, then PMIS on what is left along their borders."""
    states, on_border = _inside_blocks(S.local)
    _reopen(S.local.n_rows, on_border, states)
    return pmis(S, lone, states)


@kernel
def _second_pass(one: int, n: int, S: Csr, marks: Array, states: Array) -> None:
    for i in range(n):
        if states[i] == FINE:
            for j, _ in S.entries(i):
                if states[j] == COARSE:
                    marks[j] = i + 1
            # The first neighbour that shares no coarse point becomes one; after a second, i does.
            added = -1
            for j, _ in S.entries(i):
                if j < n and states[i] == FINE and states[j] == FINE and S.start[j] < S.stop[j]:
                    shares = False
                    for m, _ in S.entries(j):
                        shares |= marks[m] == i + 1
                    if not shares and added < 0:
                        added, marks[j], states[j] = j, i + 1, COARSE
                    elif not shares:
                        states[added], states[i] = FINE, COARSE


def ruge_stuben(S: Matrix, lone: int = FINE) -> Array:
    """HMIS, then more coarse points until strongly linked fine points of a rank share one."""
    states = hmis(S, lone)
    if lone == FINE:
        _second_pass(1, S.local.n_rows, S.local, zeros(S.local.n_cols, np.int32), states)
        S.halo.update(states)
    return states
