"""Rows that repeat along the diagonal, as those of stencils and of regular meshes do."""

from typing import Any, NamedTuple

import numpy as np
from numpy import int32, uint32

from amg.sparse.csr import Csr
from amg.sparse.ell import PATTERNS
from amg.warp import (
    Array,
    atomic_add,
    broadcast,
    compare_and_swap,
    counters,
    empty,
    float_bits,
    kernel,
    lanes,
    leader,
    pick,
    put,
    read,
    real,
    scramble,
    tally,
    team_any,
    team_sum,
    teams,
    zeros,
)

_MOST = 160
_SAMPLE = 512
_SAMPLED_FROM = 2**19  # rows, for which a vain pass costs more than a sample


class Patterns(NamedTuple):
    """Rows with one id are shifted copies: in their columns, or in values too. `models` holds one
    row of each, plus 1, among zeros."""

    ids: Array
    models: Array
    with_values: bool


def _home(A: Csr, row: int) -> Any:
    code: Any = uint32(0)
    for j, a in A.entries(row):
        bits = 0 if A.vals is None else float_bits(real(a)) >> 28
        code += scramble(scramble(j - row) + uint32(bits))
    return int32(team_sum(code) & uint32(PATTERNS - 1))


def _differ(A: Csr, scale: Array, row: int, model: int) -> bool:
    start, stop, shift = A.start[row], A.stop[row], A.start[model] - A.start[row]
    differs = stop + shift != A.stop[model]
    if scale is not None:
        differs = differs or scale[row] != scale[model]
    if not differs:
        for k in lanes(start, stop):
            differs |= A.cols[k] - row != A.cols[k + shift] - model
            if A.vals is not None:
                differs |= A.vals[k] != A.vals[k + shift]
    return team_any(differs)


@kernel
def _classify(
    n: int, stride: int, A: Csr, scale: Array, found: Patterns, count: Array, ids: Array
) -> None:
    """`count` gets the patterns, and from a sample each slot's rows. `ids` names the slots."""
    # Which row becomes a model, and in which slot, is a race; what it holds is not.
    hopeless, slot, last = False, 0, 0
    for item in teams(n):
        if not hopeless:
            row = item * stride
            # Most rows are like the last one that this team saw, which saves the hashing.
            probes, searching = 0, True
            if last != 0:
                searching = _differ(A, scale, row, last - 1)
            if searching:
                slot = _home(A, row)
            while searching:
                model = 0
                if leader():
                    model = found.models[slot]
                    if model == 0:
                        model = compare_and_swap(found.models, slot, 0, row + 1)
                        atomic_add(count, 0, 1 if model == 0 else 0)
                    if probes >= 8:
                        hopeless = probes >= PATTERNS or atomic_add(count, 0, 0) > _MOST
                model, hopeless = broadcast(model, 0), team_any(hopeless)
                last = model if model != 0 else row + 1
                searching = model != 0 and not hopeless
                if searching:
                    searching = _differ(A, scale, row, model - 1)
                if searching:
                    slot, probes = (slot + 1) & (PATTERNS - 1), probes + 1
            if leader():
                if stride > 1:
                    atomic_add(count, 2 + slot, 1)
                else:
                    found.ids[row] = pick(ids, slot)
    tally(count, 1, 1 if hopeless else 0)


def find_patterns(A: Csr, scale: Array, columns_too: bool, interleaved: bool) -> Patterns | None:
    """The patterns of a square matrix, if it has few; repeated values must agree in `scale` too.

    Among patterns that are to be stored `interleaved`, the commonest get the lowest ids.
    """
    n = A.n_rows
    for rows, factors in ((A, scale), (A.graph, None))[: 1 + columns_too]:
        found = Patterns(empty(n, np.uint8), zeros(PATTERNS, np.int32), rows.vals is not None)
        count, stride, ids = counters(2 + PATTERNS), max(3, n // _SAMPLE | 1), None
        if interleaved or n > _SAMPLED_FROM:
            _classify(n // stride, stride, rows, factors, found, count, None, length=A.length)
            if (sampled := read(count))[0] > _MOST:
                continue
            ids = put((-sampled[2:]).argsort().argsort(), np.uint8) if interleaved else None
        _classify(n, 1, rows, factors, found, count, ids, length=A.length)
        if read(count)[0] <= _MOST:
            return found
    return None


@kernel
def _sort_models(n: int, found: Patterns, by_id: Array) -> None:
    for slot in teams(n):
        if found.models[slot] != 0:
            by_id[found.ids[found.models[slot] - 1]] = found.models[slot] - 1


@kernel
def _compare_values(n: int, A: Csr, scale: Array, ids: Array, models: Array, count: Array) -> None:
    differs = False
    for row in teams(n):
        model = models[ids[row]]
        shift = A.start[model] - A.start[row]
        if scale is not None:
            differs |= scale[row] != scale[model]
        for k in lanes(A.start[row], A.stop[row]):
            differs |= A.vals[k] != A.vals[k + shift]
    tally(count, 0, 1 if differs else 0)


def still_repeat(A: Csr, scale: Array, found: Patterns) -> bool:
    """Whether the patterns that were found for A's columns with other values hold for these."""
    if not found.with_values:
        return True
    _sort_models(PATTERNS, found, models := empty(PATTERNS, np.int32))
    _compare_values(A.n_rows, A, scale, found.ids, models, count := counters(1), length=A.length)
    return not read(count)[0]
