"""GMRES, preconditioned from the right, for one right-hand side.

The preconditioned vectors are kept, as in flexible GMRES: a float32 cycle is linear only to its
rounding. They are half the size of the basis, and save a cycle at each restart. Gram-Schmidt is
the classical one, done twice, which makes two reductions a step.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from numpy import int64

from amg.krylov.frame import PLAIN, SCALED, SIZE, Frame, Method, Residual, square
from amg.sparse.memory import free_bytes
from amg.sparse.sums import Slots, Sums
from amg.sparse.vectors import combine
from amg.warp import Array, Program, cast, conj, empty, kernel, put, registers, teams, unroll

_BATCH = 4  # basis vectors that share one pass over w
_SHORTEST = 5
_DEPENDENT = 1e-15


class _Basis(NamedTuple):
    data: Array
    n: np.int64

    def at(self, j: int, i: int) -> Any:
        return self.data[int64(j) * self.n + i]

    def vector(self, j: int) -> Array:
        return self.data[j * self.n : (j + 1) * self.n]


@kernel
def _project(n: int, V: _Basis, first: int, j: int, weights: Array, slots: Slots) -> None:
    """The products of vector j with a batch of those up to and including itself."""
    terms = registers(_BATCH, cast(slots.totals, 0))
    for i in teams(n):
        w = cast(slots.totals, V.at(j, i))
        if weights is not None:
            w *= square(weights[i])
        for b in unroll(_BATCH):
            terms[b] += conj(V.at(min(first + b, j), i)) * w
    for b in unroll(_BATCH):
        slots.deposit(first + b, (terms[b],))  # type: ignore[arg-type]


@kernel
def _add_combination(n: int, V: _Basis, count: int, factors: Array, sign: float, y: Array) -> None:
    for i in teams(n):
        total = cast(factors, 0)
        for j in range(count):
            total += factors[j] * V.at(j, i)
        y[i] = cast(y, y[i] + sign * total)


@kernel
def _extend(n: int, v: Array, factors: Array, residual: Residual, slots: Slots) -> None:
    """Normalise v, make it the cycle's input, and mix it into the residual."""
    plain, scaled = slots.zeros(), slots.zeros()
    for i in teams(n):
        unit = v[i] * factors[0]
        residual.store(i, i, factors[1] * residual.r[i] + factors[2] * unit, plain, scaled, 0)
        v[i], residual.scaled[i] = cast(v, unit), cast(residual.scaled, unit * residual.scale[i])
    slots.deposit(PLAIN, plain)
    slots.deposit(SCALED, scaled)


class _Arnoldi:
    def __init__(self, frame: Frame, restart: int) -> None:
        self.frame, n = frame, frame.n
        self.V = _Basis(empty((restart + 1) * n, frame.dtype), int64(n))
        self.Z = _Basis(empty(restart * n, frame.cycle_dtype), int64(n))
        self.sums = Sums(restart + _BATCH + 1, frame.sums.totals.dtype, frame.comm)
        self.cycle = Program(lambda: frame.cycle(frame.residual.scaled, 1))

    def products(self, j: int, with_norms: bool = False) -> np.ndarray:
        """Vector j times those up to itself. The last step's norms may share the reduction."""
        frame, sums = self.frame, self.sums
        groups = 0
        for first in range(0, j + 1, _BATCH):
            groups = _project(frame.n, self.V, first, j, frame.weights, sums.slots)
        sums.collect(groups, 0, j + 1)
        norms = frame.sums.totals[PLAIN : SCALED + 1]
        sums.reduce(0, j + 1, norms if with_norms else None)
        return sums.read()[: j + 1, 0]

    def subtract(self, j: int) -> None:
        _add_combination(self.frame.n, self.V, j, self.sums.totals, -1.0, self.V.vector(j))

    def extend(self, j: int, *factors: complex) -> None:
        frame = self.frame
        numbers = put(np.array(factors, frame.sums.totals.dtype))
        groups = _extend(frame.n, self.V.vector(j), numbers, frame.residual, frame.sums.slots)
        frame.sums.collect(groups, PLAIN, 2)

    def grow(self, j: int) -> np.ndarray:
        """Put A M v_j into vector j + 1, and return its products with the basis."""
        self.cycle()
        combine(self.Z.vector(j), 1.0, self.cycle.result)
        self.frame.A.apply(self.V.vector(j + 1), self.cycle.result)
        return self.products(j + 1, with_norms=True)


def affordable(frame: Frame, restart: int) -> int:
    """`restart`, or as many steps as fit into half of the free memory of every rank."""
    a_step = frame.n * (np.dtype(frame.dtype).itemsize + np.dtype(frame.cycle_dtype).itemsize)
    fitting = min(restart, max(_SHORTEST, free_bytes(frame.comm) // max(2 * a_step, 1)))
    return -frame.comm.max(-fitting)


class Gmres(Method):
    """A run is one cycle of at most `restart` steps."""

    def __init__(self, frame: Frame, restart: int) -> None:
        super().__init__(frame)
        self.restart = restart = affordable(frame, restart)
        self.arnoldi, dtype = _Arnoldi(frame, restart), frame.sums.totals.dtype
        self.H, self.g = np.zeros((restart, restart), dtype), np.zeros(restart + 1, dtype)
        self.applied = np.zeros(restart, dtype)
        self.taken = 0

    def flush(self) -> None:
        if j := self.taken:
            y = scipy.linalg.solve_triangular(self.H[:j, :j], self.g[:j], check_finite=False)
            factors = put((y - self.applied[:j]) * self.size)
            _add_combination(self.frame.n, self.arnoldi.Z, j, factors, 1.0, self.frame.x)
            self.applied[:j] = y

    def steps(self) -> Iterator[None]:
        frame, arnoldi, H, g = self.frame, self.arnoldi, self.H, self.g
        self.size, self.taken = frame.sums.read()[SIZE, 0], 0
        self.applied[:], g[:] = 0, 0
        rotations: list[tuple[complex, float]] = []
        combine(arnoldi.V.vector(0), 1.0, frame.residual.r)
        g[0] = np.sqrt(arnoldi.products(0)[0].real)
        arnoldi.extend(0, 1 / g[0], 1, 0)
        lagging = frame.comm.size > 1
        for j in range(self.restart):
            first = arnoldi.grow(j)
            if lagging and j:
                yield
            arnoldi.subtract(j + 1)
            second = arnoldi.products(j + 1)
            arnoldi.subtract(j + 1)
            length = np.sqrt(max(second[-1].real - np.sum(np.abs(second[:-1]) ** 2), 0.0))
            column = (first[:-1] + second[:-1]).tolist()
            for i, (c, s) in enumerate(rotations):
                upper, lower = column[i : i + 2]
                column[i : i + 2] = c.conjugate() * upper + s * lower, c * lower - s * upper
            pivot = np.hypot(np.abs(column[j]), length)
            # A M v_j lies in the span of the earlier ones, to rounding, if A M is singular.
            if not _DEPENDENT * np.sqrt(first[-1].real) < pivot < np.inf:
                return
            c, s = column[j] / float(pivot), float(length / pivot)
            rotations.append((c, s))
            H[:j, j], H[j, j], self.taken = column[:j], pivot, j + 1
            g[j : j + 2] = c.conjugate() * g[j], -s * g[j]
            arnoldi.extend(j + 1, 1 / length if length else 0, s * s, c.conjugate() * g[j + 1])
            last = j + 1 == self.restart or not length
            if lagging and last:
                frame.sums.reduce(PLAIN, 2)
            if last or not lagging:
                yield
            if last:
                return
