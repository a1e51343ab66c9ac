"""BiCGStab, preconditioned from the right, with two reductions a step."""

from collections.abc import Iterator

import numpy as np

from amg.krylov.frame import FREE, PLAIN, SCALED, SIZE, Frame, Method, Residual, advanced, ratio
from amg.sparse.sums import Dot, Slots
from amg.sparse.vectors import combine
from amg.warp import Array, Program, cast, conj, kernel, real, signed_noise, sqrt, submit, teams

# With w the shadow residual: w'v, then t's, t't, w't and w's, and rho = w'r.
_WV, _TS, _TT, _WT, _WS, _RHO = range(FREE, FREE + 6)
_NOISE = 0.02
"""Its share of the shadow residual. More would cost a smooth b a step."""


@kernel
def _shadow(
    n: int, first: int, spread: float, residual: Residual, weights: Array, w: Array, slots: Slots
) -> None:
    """The residual, and noise in every row. A point source alone would leave w'r to rounding."""
    norms = slots.zeros(0.0)
    for c in slots.columns():
        norms[c] = sqrt(real(slots.total(PLAIN if weights is None else SCALED, c)))
    for i in teams(n):
        share = spread * signed_noise(first + i)
        for c in slots.columns():
            at, noise = i * slots.K + c, share * norms[c]
            if weights is None:
                w[at] = cast(w, residual.r[at] + noise)
            else:
                value = residual.r[at] + ratio(cast(residual.scale, noise), residual.scale[i])
                w[at] = cast(w, value * weights[i] * conj(weights[i]))


@kernel
def _half_step(n: int, y: Array, v: Array, x: Array, residual: Residual, slots: Slots) -> None:
    alpha, size = slots.zeros(), slots.zeros()
    for c in slots.columns():
        alpha[c] = ratio(slots.total(_RHO, c), slots.total(_WV, c))
        size[c] = slots.total(SIZE, c)
    for i in teams(n):
        for c in slots.columns():
            at = i * slots.K + c
            s, moved = residual.r[at] - alpha[c] * v[at], advanced(x[at], size[c], alpha[c] * y[at])
            residual.scaled[at] = cast(residual.scaled, s * residual.scale[i])
            residual.r[at], x[at] = cast(residual.r, s), moved


@kernel
def _products(n: int, t: Array, s: Array, w: Array, weights: Array, slots: Slots) -> None:
    ts, tt, wt, ws = slots.zeros(), slots.zeros(), slots.zeros(), slots.zeros()
    for i in teams(n):
        for c in slots.columns():
            at = i * slots.K + c
            t_i, s_i = cast(slots.totals, t[at]), cast(slots.totals, s[at])
            weighted = conj(t_i) if weights is None else conj(t_i * weights[i]) * weights[i]
            ts[c] += weighted * s_i
            tt[c] += weighted * t_i
            wt[c] += conj(w[at]) * t_i
            ws[c] += conj(w[at]) * s_i
    slots.deposit(_TS, ts)
    slots.deposit(_TT, tt)
    slots.deposit(_WT, wt)
    slots.deposit(_WS, ws)


@kernel
def _full_step(
    n: int, z: Array, t: Array, v: Array, p: Array, x: Array, residual: Residual, slots: Slots
) -> None:
    """Finish the step, and put the next direction into p and into the cycle's input."""
    omega, beta, size = slots.zeros(), slots.zeros(), slots.zeros()
    plain, scaled = slots.zeros(), slots.zeros()
    for c in slots.columns():
        omega[c], size[c] = ratio(slots.total(_TS, c), slots.total(_TT, c)), slots.total(SIZE, c)
        rho = slots.total(_WS, c) - omega[c] * slots.total(_WT, c)
        beta[c] = ratio(ratio(rho, slots.total(_WV, c)), omega[c])
        slots.assign(_RHO, c, rho)
    for i in teams(n):
        for c in slots.columns():
            at = i * slots.K + c
            r, moved = residual.r[at] - omega[c] * t[at], advanced(x[at], size[c], omega[c] * z[at])
            direction = r + beta[c] * (p[at] - omega[c] * v[at])
            small = direction * residual.scale[i]
            residual.store(i, at, r, plain, scaled, c)
            residual.scaled[at] = cast(residual.scaled, small)
            p[at], x[at] = cast(p, direction), moved
    slots.deposit(PLAIN, plain)
    slots.deposit(SCALED, scaled)


class BiCgStab(Method):
    def __init__(self, frame: Frame) -> None:
        super().__init__(frame)
        n, k, sums, residual, x = frame.n, frame.k, frame.sums, frame.residual, frame.x
        p, v, t, w = (frame.vector() for _ in range(4))
        cycle = Program(lambda: frame.cycle(residual.scaled, k))

        def prepare() -> None:
            submit(cycle)
            frame.A.apply(v, cycle.result, dot=Dot(w, sums, _WV), k=k)
            sums.reduce(PLAIN, 3)

        def step() -> None:
            _half_step(n, cycle.result, v, x, residual, sums.slots, width=sums.width)
            submit(cycle)
            frame.A.apply(t, cycle.result, k=k)
            sums.collect(
                _products(n, t, residual.r, w, frame.weights, sums.slots, width=sums.width), _TS, 4
            )
            sums.reduce(_TS, 4)
            sums.collect(
                _full_step(n, cycle.result, t, v, p, x, residual, sums.slots, width=sums.width),
                PLAIN,
                2,
            )

        self.p, self.w, self.halves = p, w, (Program(prepare), Program(step))

    def steps(self) -> Iterator[None]:
        frame = self.frame
        sums, residual, r = frame.sums, frame.residual, frame.residual.r
        combine(self.p, 1.0, r)
        first, spread = np.int64(frame.rows.first), _NOISE / frame.rows.total**0.5
        _shadow(
            frame.n, first, spread, residual, frame.weights, self.w, sums.slots, width=sums.width
        )
        sums.dot(self.w, r, _RHO)
        sums.reduce(_RHO)
        return self.alternate(*self.halves)
