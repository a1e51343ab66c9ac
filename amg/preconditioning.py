"""One cycle as a linear operator on a user's vectors."""

import functools
from collections.abc import Callable
from typing import Any

from amg.krylov.frame import SIZE, measure
from amg.nullspace import NullSpace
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
    registers,
    teams,
    unroll,
)

_SHORT = 2**15


def _sizes(slots: Slots) -> list[Scalar]:
    """Read before a loop, so that it vectorises, and never so small that an inverse overflows."""
    sizes = registers(slots.K, 0.0)
    for c in unroll(slots.K):
        sizes[c] = max(real(slots.total(SIZE, c)), 1e-300)
    return sizes


@kernel
def _scale_in(n: int, r: Array, scale: Array, b: Array, slots: Slots) -> None:
    factors = _sizes(slots)
    for c in unroll(slots.K):
        factors[c] = 1 / factors[c]
    for i in teams(n):
        for c in unroll(slots.K):
            b[i * slots.K + c] = cast(b, r[i * slots.K + c] * scale[i] * factors[c])


@kernel
def _scale_out(n: int, z: Array, x: Array, slots: Slots) -> None:
    sizes = _sizes(slots)
    for i in teams(n):
        for c in unroll(slots.K):
            x[i * slots.K + c] = cast(x, z[i * slots.K + c]) * sizes[c]


class Replay:
    """A recorded cycle for k interleaved vectors, with its own work space."""

    def __init__(self, side: Side, k: int, nullspace: NullSpace | None = None) -> None:
        self.scale: Any = side.scale
        self.sums = Sums(SIZE + 1, self.scale.dtype, side.matrix.comm, k)
        self.b = empty(self.scale.size * k, side.cycle.dtype)
        self.nullspace = nullspace
        # Only float32 needs its input brought to unit size.
        self.narrow = self.b.dtype != self.scale.dtype
        if not self.narrow:
            self.sums.totals.fill(1)
        cycle, self.staged = functools.partial(side.precondition, self.b, k), None
        # A short vector is copied in and out sooner than the steps around the cycle are launched.
        if side.matrix.rows.largest * k <= _SHORT:
            x = self.staged = empty(self.b.size, self.scale.dtype)
            self.program = Program(lambda: self._steps(x, cycle, x))
        else:
            self.program = Program(cycle)

    def _steps(self, r: Array, cycle: Callable[[], Array], x: Array) -> Array:
        """From r to x, which may be one vector. A null space is taken out of r in place."""
        n, slots = self.scale.size, self.sums.slots
        if self.nullspace:
            self.nullspace.project(r, self.sums.k)
        if self.narrow:
            measure(r, self.scale, self.sums)
        _scale_in(n, r, self.scale, self.b, slots)
        _scale_out(n, cycle(), x, slots)
        return self.nullspace.project(x, self.sums.k) if self.nullspace else x

    def __call__(self, r: Array, x: Array = None) -> Array:
        """The result, in `x` or a new vector; nothing comes to the host."""
        x, copy = empty(r.size, r.dtype) if x is None else x, current().copy
        if self.staged is not None:
            copy(self.staged, r)
            copy(x, self.program())
            return x
        if self.nullspace:
            copy(x, r)
        return self._steps(x if self.nullspace else r, self.program, x)
