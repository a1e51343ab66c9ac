"""One cycle as a program from an unscaled vector to its result."""

from typing import Any

from amg.krylov.frame import SIZE
from amg.nullspace import NullSpace, Projected
from amg.side import Side
from amg.sparse.sums import Slots, Sums
from amg.warp import (
    Array,
    Program,
    Scalar,
    cast,
    current,
    empty,
    kernel,
    real,
    teams,
)

_ROOMY = 1e9
"""float32 has room for the cycle of a vector whose size is within this factor of one."""


def _sizes(slots: Slots) -> list[Scalar]:
    """What each column is divided by, which is never so small that its inverse overflows."""
    sizes = slots.zeros(0.0)
    for c in slots.columns():
        size = real(slots.total(SIZE, c))
        sizes[c] = 1.0 if size == 0 or (size > 1 / _ROOMY and size < _ROOMY) else max(size, 1e-300)
    return sizes


@kernel
def _scale_in(n: int, r: Projected, scale: Array, b: Array, slots: Slots, MEASURE: bool) -> None:
    sizes = slots.zeros()
    for i in teams(n):
        for c in slots.columns():
            value = r.at(n, i, slots.K, c) * scale[i]
            b[i * slots.K + c] = cast(b, value)
            if MEASURE:
                sizes[c] += abs(value)
    if MEASURE:
        slots.deposit(SIZE, sizes)


@kernel
def _scale_again(n: int, r: Projected, scale: Array, b: Array, slots: Slots) -> None:
    """Most vectors are of a size that spares them this pass."""
    factors, is_due = _sizes(slots), False
    for c in slots.columns():
        is_due |= factors[c] != 1
        factors[c] = 1 / factors[c]
    if is_due:
        for i in teams(n):
            for c in slots.columns():
                b[i * slots.K + c] = cast(b, r.at(n, i, slots.K, c) * scale[i] * factors[c])


@kernel
def _scale_out(n: int, z: Projected, x: Array, slots: Slots) -> None:
    sizes = _sizes(slots)
    for i in teams(n):
        for c in slots.columns():
            x[i * slots.K + c] = cast(x, z.at(n, i, slots.K, c)) * sizes[c]


def recorded_cycle(
    side: Side, k: int, dtype: Any, wide: bool, nullspace: NullSpace | None
) -> Program:
    """A program of (r, x), for k interleaved vectors of `dtype`, with its own work space.

    `wide` keeps them in double precision on their way through the cycle's float32 matrices.
    """
    scale: Any = side.scale
    n, sums = scale.size, Sums(SIZE + 1, scale.dtype, side.matrix.comm, k)
    b = empty(n * k, scale.dtype if wide else side.cycle.dtype)
    narrow = b.dtype != scale.dtype
    # A GPU's graph cannot hold a launch that reads r, so there should be few of those.
    copy = empty(n * k, dtype) if nullspace and current().warp > 1 else None
    dot = nullspace.first_coefficient() if nullspace and k == 1 else None

    def cycle(r: Array, x: Array) -> None:
        source = nullspace.projected(r, k, copy) if nullspace else Projected(r)
        groups = _scale_in(n, source, scale, b, sums.slots, narrow, width=sums.width)
        if narrow:
            sums.collect(groups, SIZE)
            sums.reduce(SIZE)
            _scale_again(n, source, scale, b, sums.slots, width=sums.width)
        ready = not (narrow or nullspace) and b.dtype == dtype
        if (z := side.precondition(b, k, dot, x if ready else None)) is not x:
            result = nullspace.projected(z, k, dot=dot) if nullspace else Projected(z)
            _scale_out(n, result, x, sums.slots, width=sums.width)

    return Program(cycle, dtype, dtype)
