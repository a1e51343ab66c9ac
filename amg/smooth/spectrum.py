"""An estimate of a spectral radius by the power method."""

from typing import Any

import numpy as np
from numpy import float64

from amg.sparse.partition import Partition
from amg.sparse.spmv import Operator
from amg.sparse.sums import Slots, Sums
from amg.warp import Array, empty, kernel, signed_noise, teams

STEPS = 12


@kernel
def _noise(n: int, first: int, x: Array) -> None:
    for i in teams(n):
        x[i] = signed_noise(first + i)


@kernel
def _energy(n: int, x: Array, d: Array, slots: Slots, slot: int) -> None:
    terms = slots.zeros()
    for i in teams(n):
        size = float64(abs(x[i]))
        terms[0] += abs(d[i]) * size * size
    slots.deposit(slot, terms)


def spectral_radius(factors: list[Operator], d: Array, rows: Partition, dtype: Any) -> float:
    """That of the `factors` applied in turn, from the last step's growth in the norm of |d|.

    The start depends on the global row numbers alone, so the partition changes nothing.
    """
    n, sums = rows.owned, Sums(2, np.float64, rows.comm)
    x, y = empty(n, dtype), empty(n, dtype)
    _noise(n, np.int64(rows.first), x)
    for left in reversed(range(STEPS)):
        for factor in factors:
            x, y = factor.apply(y, x), x
        if left < 2:
            sums.collect(_energy(n, x, d, sums.slots, left), left)
    sums.reduce(0, 2)
    after, before = sums.read()[:, 0]
    return float(np.sqrt(after / before)) if before > 0 else 0.0
