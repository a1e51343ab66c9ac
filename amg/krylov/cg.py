"""Conjugate gradients."""

from collections.abc import Iterator

from amg.krylov.frame import FREE, PLAIN, SCALED, SIZE, Frame, Method, Residual, advanced, ratio
from amg.sparse.sums import Dot, Slots
from amg.sparse.vectors import combine
from amg.warp import Array, Program, cast, kernel, teams

_RZ, _PQ, _LAST_RZ = range(FREE, FREE + 3)


@kernel
def _direction(n: int, z: Array, p: Array, slots: Slots) -> None:
    beta = slots.zeros()
    for c in slots.columns():
        beta[c] = ratio(slots.total(_RZ, c), slots.total(_LAST_RZ, c))
    for i in teams(n):
        for c in slots.columns():
            at = i * slots.K + c
            p[at] = z[at] + cast(p, beta[c]) * p[at]


@kernel
def _step(n: int, p: Array, q: Array, x: Array, residual: Residual, slots: Slots) -> None:
    alpha, size, plain, scaled = slots.zeros(), slots.zeros(), slots.zeros(), slots.zeros()
    for c in slots.columns():
        alpha[c], size[c] = ratio(slots.total(_RZ, c), slots.total(_PQ, c)), slots.total(SIZE, c)
        slots.assign(_LAST_RZ, c, slots.total(_RZ, c))
    for i in teams(n):
        for c in slots.columns():
            at = i * slots.K + c
            r, moved = residual.r[at] - alpha[c] * q[at], advanced(x[at], size[c], alpha[c] * p[at])
            residual.store(i, at, r, plain, scaled, c)
            x[at] = moved
    slots.deposit(PLAIN, plain)
    slots.deposit(SCALED, scaled)


class Cg(Method):
    def __init__(self, frame: Frame) -> None:
        super().__init__(frame)
        # The direction may be as coarse as the cycle's output: x and r both follow the rounded one.
        n, k, sums, residual = frame.n, frame.k, frame.sums, frame.residual
        p, q = frame.vector(frame.cycle_dtype), frame.vector()

        def prepare() -> Array:
            z = frame.cycle(residual.scaled, k, Dot(residual.r, sums, _RZ))
            sums.reduce(PLAIN, 3)
            return z

        def step() -> None:
            _direction(n, preparing.result, p, sums.slots, width=sums.width)
            frame.A.apply(q, p, dot=Dot(p, sums, _PQ), k=k)
            sums.reduce(_PQ)
            sums.collect(_step(n, p, q, frame.x, residual, sums.slots, width=sums.width), PLAIN, 2)
            if not n:  # no kernel has run, but `observe` has to decide as the other ranks do
                combine(sums.totals[_LAST_RZ * k :][:k], 1.0, sums.totals[_RZ * k :][:k])

        preparing = Program(prepare)
        self.p, self.halves = p, (preparing, Program(step))

    def steps(self) -> Iterator[None]:
        self.p.fill(0)
        self.frame.sums.clear(_LAST_RZ)
        self.signs: set[bool] = set()
        return self.alternate(*self.halves)

    def observe(self) -> None:
        """p'Ap and r'Mr keep one sign if A and the cycle are definite."""
        totals = self.frame.totals.tolist()
        for size, *values in zip(totals[SIZE], totals[_PQ], totals[_LAST_RZ], strict=True):
            self.signs.update(value > 0 for value in values if size and value)
        self.indefinite = len(self.signs) > 1
