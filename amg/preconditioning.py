"""One cycle as a linear operator on a user's vectors."""

import functools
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
    teams,
)

_SHORT, _SHORT_ON_GPU = 2**15, 2**20


def _sizes(slots: Slots) -> list[Scalar]:
    """Read before a loop, so that it vectorises, and never so small that an inverse overflows."""
    sizes = slots.zeros(0.0)
    for c in slots.columns():
        sizes[c] = max(real(slots.total(SIZE, c)), 1e-300)
    return sizes


@kernel
def _scale_in(n: int, r: Array, scale: Array, b: Array, slots: Slots) -> None:
    factors = _sizes(slots)
    for c in slots.columns():
        factors[c] = 1 / factors[c]
    for i in teams(n):
        for c in slots.columns():
            b[i * slots.K + c] = cast(b, r[i * slots.K + c] * scale[i] * factors[c])


@kernel
def _scale_out(n: int, z: Array, x: Array, slots: Slots) -> None:
    sizes = _sizes(slots)
    for i in teams(n):
        for c in slots.columns():
            x[i * slots.K + c] = cast(x, z[i * slots.K + c]) * sizes[c]


class Replay:
    """A recorded cycle for k interleaved vectors of `dtype`, with its own work space.

    `wide` keeps them in double precision on their way through the cycle's float32 matrices.
    """

    def __init__(
        self, side: Side, k: int, dtype: Any, wide: bool, nullspace: NullSpace | None
    ) -> None:
        self.scale: Any = side.scale
        self.sums = Sums(SIZE + 1, self.scale.dtype, side.matrix.comm, k)
        self.b = empty(self.scale.size * k, self.scale.dtype if wide else side.cycle.dtype)
        # Only float32 needs its input brought to unit size.
        self.narrow = self.b.dtype != self.scale.dtype
        if not self.narrow:
            self.sums.totals.fill(1)
        cycle = functools.partial(side.precondition, self.b, k)
        # A short vector is copied in and out sooner than the steps around the cycle are launched.
        short = side.matrix.rows.largest * k <= (_SHORT if current().warp == 1 else _SHORT_ON_GPU)
        # A null space is taken out in place, so that needs the copy too.
        self.staged = x = empty(self.b.size, dtype) if short or nullspace else None

        def everything() -> Array:
            self._take(nullspace.project(x, k) if nullspace else x)
            z = cycle()
            if self.narrow or z.dtype != dtype:
                z = self._give(z, x)
            return nullspace.project(z, k) if nullspace else z

        self.program = Program(cycle if x is None else everything)

    def _take(self, r: Array) -> None:
        if self.narrow:
            measure(r, self.scale, self.sums)
        _scale_in(self.scale.size, r, self.scale, self.b, self.sums.slots, width=self.sums.width)

    def _give(self, z: Array, x: Array) -> Array:
        _scale_out(self.scale.size, z, x, self.sums.slots, width=self.sums.width)
        return x

    def __call__(self, r: Array, x: Array = None) -> Array:
        """The result, in `x` or a new vector; nothing comes to the host."""
        if self.staged is None:
            self._take(r)
        else:
            current().copy(self.staged, r)
        z = self.program()
        x = empty(r.size, r.dtype) if x is None else x
        if self.staged is None:
            return self._give(z, x)
        current().copy(x, z)
        return x
