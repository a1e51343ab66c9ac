"""One cycle as a linear operator on a user's vectors."""

from typing import Any

from amg.krylov.frame import SIZE, measure
from amg.nullspace import NullSpace
from amg.side import Side
from amg.sparse.sums import Slots, Sums
from amg.warp import Array, Program, cast, empty, kernel, teams, unroll


@kernel
def _scale_in(n: int, r: Array, scale: Array, b: Array, slots: Slots) -> None:
    sizes = slots.zeros()  # read first, and without a branch later, so that the loop vectorises
    for c in unroll(slots.K):
        sizes[c] = slots.total(SIZE, c)
        if sizes[c] == 0:
            sizes[c] += 1
    for i in teams(n):
        for c in unroll(slots.K):
            b[i * slots.K + c] = cast(b, r[i * slots.K + c] * scale[i] / sizes[c])


@kernel
def _scale_out(n: int, z: Array, x: Array, slots: Slots) -> None:
    for i in teams(n):
        for c in unroll(slots.K):
            x[i * slots.K + c] = z[i * slots.K + c] * slots.total(SIZE, c)


class Replay:
    """A recorded cycle for k interleaved vectors, with its own work space."""

    def __init__(self, side: Side, k: int) -> None:
        self.scale: Any = side.scale
        self.sums = Sums(SIZE + 1, self.scale.dtype, side.matrix.comm, k)
        self.b = empty(self.scale.size * k, side.cycle.dtype)
        self.cycle = Program(lambda: side.precondition(self.b, k))
        # Only float32 needs its input brought to unit size.
        self.narrow = self.b.dtype != self.scale.dtype
        if not self.narrow:
            self.sums.totals.fill(1)

    def __call__(self, r: Array, nullspace: NullSpace | None = None, x: Array = None) -> Array:
        """The result, in `x` or a new vector; nothing comes to the host."""
        n, slots = self.scale.size, self.sums.slots
        x = empty(r.size, r.dtype) if x is None else x
        if nullspace:
            r = nullspace.project(r.copy(), self.sums.k)
        if self.narrow:
            measure(r, self.scale, self.sums)
        _scale_in(n, r, self.scale, self.b, slots)
        self.cycle()
        _scale_out(n, self.cycle.result, x, slots)
        return nullspace.project(x, self.sums.k) if nullspace else x
