"""Rows that repeat along the diagonal, as those of stencils and of regular meshes do."""

from typing import Any, NamedTuple

import numpy as np
from numpy import int32, uint32

from amg.sparse.csr import Csr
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
    read,
    real,
    scramble,
    tally,
    team_any,
    team_sum,
    teams,
    zeros,
)

SLOTS = 256
_MOST = 160
_SAMPLE = 512


class Patterns(NamedTuple):
    """Row i is a shifted copy of row `models[ids[i]] - 1`: in its columns, or in values too."""

    ids: Array
    models: Array
    with_values: bool


def _home(A: Csr, row: int) -> Any:
    code: Any = uint32(0)
    for j, a in A.entries(row):
        bits = 0 if A.vals is None else float_bits(real(a)) >> 28
        code += scramble(scramble(j - row) + uint32(bits))
    return int32(team_sum(code) & uint32(SLOTS - 1))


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
def _classify(n: int, stride: int, A: Csr, scale: Array, found: Patterns, count: Array) -> None:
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
                        hopeless = probes >= SLOTS or atomic_add(count, 0, 0) > _MOST
                model, hopeless = broadcast(model, 0), team_any(hopeless)
                last = model if model != 0 else row + 1
                searching = model != 0 and not hopeless
                if searching:
                    searching = _differ(A, scale, row, model - 1)
                if searching:
                    slot, probes = (slot + 1) & (SLOTS - 1), probes + 1
            if leader():
                found.ids[row] = slot
    tally(count, 1, 1 if hopeless else 0)


def find_patterns(A: Csr, scale: Array, columns_too: bool = True) -> Patterns | None:
    """The patterns of a square matrix, if it has few; repeated values must agree in `scale` too."""
    n = A.n_rows
    for rows, factors in ((A, scale), (A.graph, None))[: 1 + columns_too]:
        found = Patterns(empty(n, np.uint8), zeros(SLOTS, np.int32), rows.vals is not None)
        count = counters(2)
        for stride in (n // _SAMPLE | 1, 1):
            _classify(n // stride, stride, rows, factors, found, count, length=A.length)
            if read(count)[0] > _MOST:
                break
        else:
            return found
    return None
