"""Plain cycling: x += M r."""

from collections.abc import Iterator

from amg.krylov.frame import PLAIN, SCALED, SIZE, Frame, Method, Residual, advanced
from amg.sparse.sums import Slots
from amg.warp import Array, Program, kernel, teams, unroll


@kernel
def _correct(n: int, z: Array, q: Array, x: Array, residual: Residual, slots: Slots) -> None:
    plain, scaled = slots.zeros(), slots.zeros()
    for i in teams(n):
        for c in unroll(slots.K):
            at = i * slots.K + c
            x[at] = advanced(x[at], slots.total(SIZE, c), z[at])
            residual.store(i, at, residual.r[at] - q[at], plain, scaled, c)
    slots.deposit(PLAIN, plain)
    slots.deposit(SCALED, scaled)


class Richardson(Method):
    def __init__(self, frame: Frame) -> None:
        super().__init__(frame)
        sums, residual = frame.sums, frame.residual

        def step() -> None:
            z = frame.cycle(residual.scaled, frame.k)
            q = frame.A.apply(frame.vector(), z, k=frame.k)
            sums.collect(_correct(frame.n, z, q, frame.x, residual, sums.slots), PLAIN, 2)
            sums.reduce(PLAIN, 2)

        self.step = Program(step)

    def steps(self) -> Iterator[None]:
        while True:
            self.step()
            yield
