"""What the Krylov methods share: the system, the scalars on the device, the watch on the residual.

A method solves for the correction that belongs to a residual of unit size, so that float32 holds
the cycle's vectors whatever the units of A and b.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from amg.sparse.partition import Partition
from amg.sparse.spmv import Operator
from amg.sparse.sums import Slots, Sums
from amg.warp import Array, Program, Scalar, cast, conj, current, empty, kernel, real, teams

SIZE, PLAIN, SCALED, FREE = range(4)
"""Slots: the size that the residual was divided by; its squared norm, plain and row-scaled; the
first of the method's own."""


class Residual(NamedTuple):
    """r, and the cycle's input: r times `scale`, in the cycle's precision."""

    r: Array
    scale: Array
    scaled: Array

    def store(self, i: int, at: int, value: Scalar, plain: Any, scaled: Any, r: int) -> None:
        """Set entry `at`, which lies in row i, and add it to the two norms of column r."""
        small = value * self.scale[i]
        self.r[at], self.scaled[at] = cast(self.r, value), cast(self.scaled, small)
        plain[r] += square(value)
        scaled[r] += square(small)


def square(value: Scalar) -> Scalar:
    return real(conj(value) * value)


def ratio(a: Scalar, b: Scalar) -> Scalar:
    """a / b, or 0 where a column has nothing left to solve."""
    return a / b if b != 0 else b


def advanced(x: Scalar, size: Scalar, step: Scalar) -> Scalar:
    """The solution after a step, unless its column is finished, which a size of zero marks."""
    return x + size * step if size != 0 else x


@kernel
def _measure(n: int, r: Array, scale: Array, slots: Slots) -> None:
    sizes = slots.zeros()
    for i in teams(n):
        for c in slots.columns():
            sizes[c] += abs(r[i * slots.K + c] * scale[i])
    slots.deposit(SIZE, sizes)


@kernel
def _normalise(n: int, r: Array, residual: Residual, slots: Slots) -> None:
    plain, scaled = slots.zeros(), slots.zeros()
    for i in teams(n):
        for c in slots.columns():
            value = ratio(cast(slots.totals, r[i * slots.K + c]), slots.total(SIZE, c))
            residual.store(i, i * slots.K + c, value, plain, scaled, c)
    slots.deposit(PLAIN, plain)
    slots.deposit(SCALED, scaled)


class Frame:
    """k interleaved systems A x = b, a cycle for them, and vectors in `dtype`; x is double.

    `cycle(b, k, dot)` takes a row-scaled right-hand side in `cycle_dtype`. `weights` are those of
    the rows in the norm that GMRES and BiCGStab minimise, if that is not the plain one.
    """

    def __init__(
        self,
        A: Operator,
        scale: Array,
        cycle: Callable[..., Array],
        dtype: Any,
        cycle_dtype: Any,
        rows: Partition,
        k: int,
        weights: Array = None,
    ) -> None:
        self.A, self.cycle, self.k, self.n = A, cycle, k, scale.size
        self.rows, self.comm = rows, rows.comm
        self.dtype, self.cycle_dtype, self.weights = dtype, cycle_dtype, weights
        self.x = self.vector(scale.dtype)
        self.bounds = np.zeros((2, k))
        """What the norms of the run in progress have to meet."""
        self._ahead: np.ndarray | None = None
        self.sums = Sums(FREE + 8, scale.dtype, self.comm, k)
        self.residual = Residual(self.vector(), scale, self.vector(cycle_dtype))

    def vector(self, dtype: Any = None) -> Array:
        return empty(self.n * self.k, dtype or self.dtype)

    def start(self, r: Array) -> None:
        """Take r for the residual, divided by its size: a 1-norm, which squares nothing."""
        sums, self._ahead = self.sums, None
        sums.collect(_measure(self.n, r, self.residual.scale, sums.slots, width=sums.width), SIZE)
        sums.reduce(SIZE)
        sums.collect(_normalise(self.n, r, self.residual, sums.slots, width=sums.width), PLAIN, 2)

    def norms(self) -> np.ndarray:
        """The plain and the row-scaled norm of each column's residual, once they are reduced."""
        self.totals = totals = (self.sums.read() if self._ahead is None else self._ahead).real
        self._ahead = None
        return totals[SIZE] * np.sqrt(totals[PLAIN : SCALED + 1])

    def read_ahead(self, meanwhile: Program | None) -> float:
        """Fetch what `norms` will give, and say quickly how far the worst is above its bound."""
        self._ahead = totals = self.sums.read(meanwhile)
        sizes, *squares = totals[: SCALED + 1].real.tolist()
        pairs = zip(squares, self.bounds.tolist(), strict=True)
        triples = (triple for row in pairs for triple in zip(sizes, *row, strict=True))
        return max(size * square**0.5 / max(bound, 1e-300) for size, square, bound in triples)

    def finish_columns(self, done: np.ndarray) -> None:
        for column in np.flatnonzero(done):
            self.sums.totals[SIZE * self.k + column :][:1].fill(0)


class Method(ABC):
    """A Krylov method on a frame. Its programs are recorded once and serve any number of runs."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.indefinite = False
        """Whether the run has proved that A or its cycle is not definite."""

    @abstractmethod
    def steps(self) -> Iterator[None]:
        """Run from the frame's residual, and yield whenever `frame.norms` has a step's norms."""

    def observe(self) -> None:  # noqa: B027
        """Learn what there is to learn from the sums that came to the host with the norms."""

    def flush(self) -> None:  # noqa: B027
        """Bring x up to date, if the steps do not keep it so."""

    def alternate(self, prepare: Program, step: Program) -> Iterator[None]:
        """Run the two halves of an iteration in turn.

        `step` moves x and leaves the rank's part of the norms. To save a reduction they travel
        with the first of the next `prepare`; a single process has no need to wait for that.
        """
        frame, excess, due = self.frame, 0.0, False
        prepare()
        while True:
            step()
            if frame.comm.size > 1:
                prepare()
                yield
                continue
            # A GPU starts on the next step while the host takes stock: before the norms have
            # come, if two more steps at the last one's pace would not have been enough.
            last, excess = excess, frame.read_ahead(prepare if due else None)
            if excess > 1 and not due:
                prepare()
            yield
            if not (excess > 1 or due):
                prepare()
            due = current().warp > 1 and excess > 25 and excess * excess * excess > last * last > 0
