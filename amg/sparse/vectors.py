"""Elementwise work on vectors."""

from typing import Any

import numpy as np

from amg.sparse.comm import Comm
from amg.sparse.sums import Slots, Sums
from amg.warp import (
    Array,
    cast,
    counters,
    empty,
    float_bits,
    kernel,
    read,
    tally_max,
    teams,
    unroll,
)


@kernel
def _combine(n: int, y: Array, alpha: float, x: Array, beta: float, b: Array) -> None:
    for i in teams(n):
        value = cast(y, x[i]) * cast(y, alpha)
        y[i] = value if b is None else value + cast(y, b[i]) * cast(y, beta)


def combine(y: Array, alpha: float, x: Array, beta: float = 1.0, b: Array = None) -> Array:
    """y = alpha x + beta b, in y's type; y may be x or b."""
    _combine(y.size, y, float(alpha), x, float(beta), b)
    return y


def converted(x: Array, dtype: Any) -> Array:
    """A copy of x in another floating-point type."""
    return combine(empty(x.size, dtype), 1.0, x)


@kernel
def _scale_rows(n: int, y: Array, factors: Array, x: Array, k: int) -> None:
    for i in teams(n):
        for c in range(k):
            y[i * k + c] = cast(y, factors[i] * x[i * k + c])


def scaled_rows(factors: Array, x: Array, k: int = 1) -> Array:
    """diag(factors) x for k interleaved vectors, in x's type."""
    y = empty(x.size, x.dtype)
    _scale_rows(factors.size, y, factors, x, k)
    return y


@kernel
def _add_powers(n: int, x: Array, weights: Array, slots: Slots, SQUARES: bool) -> None:
    terms = slots.zeros()
    for i in teams(n):
        for c in unroll(slots.K):
            size = abs(x[i * slots.K + c])
            if weights is not None:
                size *= abs(weights[i])
            if SQUARES:
                share = size / slots.total(0, c) if size != 0 else size
                terms[c] += share * share
            else:
                terms[c] += size
    slots.deposit(1 if SQUARES else 0, terms)


def _summed(x: Array, comm: Comm, k: int, weights: Array, powers: int) -> np.ndarray:
    sums = Sums(powers, np.float64, comm, k)
    for slot in range(powers):
        sums.collect(_add_powers(x.size // k, x, weights, sums.slots, bool(slot)), slot)
        sums.reduce(slot)
    return sums.read()


def one_norm(x: Array, comm: Comm) -> float:
    return _summed(x, comm, 1, None, 1).item()


def norms(x: Array, comm: Comm, k: int = 1, weights: Array = None) -> np.ndarray:
    """The 2-norms of k interleaved vectors with weighted rows. No square overflows."""
    sizes, squares = _summed(x, comm, k, weights, 2)
    return sizes * np.sqrt(squares)


_ALL_BITS = np.int64(2**63 - 1)


@kernel
def _extremes(n: int, x: Array, found: Array) -> None:
    low: Any = np.int64(0)
    high = low
    for i in teams(n):
        bits = float_bits(np.float64(abs(x[i]))) & _ALL_BITS
        low, high = max(low, _ALL_BITS - bits), max(high, bits)
    tally_max(found, 0, low)
    tally_max(found, 1, high)


def extremes(x: Array, comm: Comm) -> tuple[float, float]:
    """The least and the greatest magnitude on all ranks; the greatest is NaN if any entry is."""
    found = counters(2)
    _extremes(x.size, x, found)
    low, high = comm.max(read(found))
    least, greatest = np.array([_ALL_BITS - low, high]).view(np.float64).tolist()
    return least, greatest
