"""The primitive words of the kernel language.

Threads form teams of `width()` lanes, teams form warps and warps form groups. On the CPU all three
hold one thread. Each back end has its own version of these words; the plain definitions here ask
the lane that the emulator is running.
"""

import cmath
import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

type Array = Any
"""A flat NumPy or CuPy array; a pointer inside a kernel."""

type Scalar = Any
"""A number inside a kernel."""

VECTOR = 8
"""The entries that a CPU works on in one instruction."""

PRIMITIVES: set[Callable[..., Any]] = {abs, min, max, range}
running_lane: ContextVar[Any] = ContextVar("running_lane")


class Const(int):
    """An integer argument that is compiled into the kernel."""


def primitive[Word: Callable[..., Any]](word: Word) -> Word:
    PRIMITIVES.add(word)
    return word


def unroll(count: int) -> range:
    """A loop whose counter is a compile-time constant."""
    return range(count)


def registers(count: int, value: Scalar) -> list[Scalar]:
    """`count` variables, indexed by compile-time constants."""
    return [value] * count


@primitive
def width() -> int:
    """Lanes in a team; a compile-time constant."""
    return running_lane.get().shape.width


@primitive
def warp_size() -> int:
    """Threads in a warp; a compile-time constant."""
    return running_lane.get().shape.warp


@primitive
def group_size() -> int:
    """Threads in a group; a compile-time constant."""
    return running_lane.get().shape.group


@primitive
def thread() -> int:
    """This thread's number in its group."""
    return running_lane.get().thread


@primitive
def group() -> int:
    """This group's number in the launch."""
    return running_lane.get().group


@primitive
def worker() -> int:
    """A number that no team running at the same time shares."""
    return first_item()


@primitive
def first_item() -> int:
    return (group() * group_size() + thread()) // width()


@primitive
def last_item(n: int) -> int:
    return n


@primitive
def item_stride() -> int:
    return running_lane.get().groups * group_size() // width()


@primitive
def shuffle(value: Scalar, source: int, span: int) -> Scalar:
    """The `value` of lane `source` in this aligned run of `span` threads."""
    return running_lane.get().meet("shuffle", value, span)[source % span]


@primitive
def vote(flag: bool, span: int) -> int:
    """One bit for each thread of this run of `span`, set where `flag` is."""
    flags = running_lane.get().meet("vote", flag, span)
    return np.uint32(sum(1 << k for k, f in enumerate(flags) if f))  # type: ignore[return-value]


@primitive
def barrier(span: int) -> None:
    """Wait for this run of `span` threads (a team, warp or group), and see what it wrote."""
    running_lane.get().meet("barrier", None, span)


@primitive
def shared(dtype: Any, size: int) -> Array:
    """Uninitialised fast memory that the group shares; `size` is a compile-time constant."""
    return running_lane.get().shared(dtype, size)


@primitive
def offset(array: Array, start: int) -> Array:
    return array[start:]


@primitive
def aligned(array: Array) -> Array:
    """A promise that the array starts at a multiple of 16 bytes. For a GPU only."""
    return array


@primitive
def atomic_add(array: Array, index: int, value: int) -> int:
    """Add to an integer and return what was there."""
    old = array[index]
    array[index] = old + value
    return old


@primitive
def atomic_max(array: Array, index: int, value: int) -> None:
    array[index] = max(array[index], value)


@primitive
def compare_and_swap(array: Array, index: int, expected: int, value: int) -> int:
    """Store `value` if the int32 there is `expected`, and return what was there."""
    old = array[index]
    if old == expected:
        array[index] = value
    return old


@primitive
def fresh(array: Array, index: int) -> Scalar:
    """An entry that another group may have written during this launch, read past any cache."""
    return array[index]


@primitive
def add_products(sums: Array, a: Scalar, x: Array) -> None:
    """sums += a x on VECTOR real entries at once, x no wider than `sums`. Not for a GPU."""
    for k in range(VECTOR):
        sums[k] += a * x[k]


@primitive
def prefetch(array: Array, index: int) -> None:
    """Ask a CPU for an entry that is needed soon; the index need not be valid. Not for a GPU."""


@primitive
def popcount(bits: Scalar) -> int:
    return int(bits).bit_count()


@primitive
def lowest_bit(bits: Scalar) -> int:
    return (int(bits) & -int(bits)).bit_length() - 1


@primitive
def float_bits(value: Scalar) -> Scalar:
    """The bits of a float64 as an int64, which orders non-negative values as they are."""
    return np.float64(value).view(np.int64)


@primitive
def sqrt(value: Scalar) -> Scalar:
    return cmath.sqrt(value) if np.iscomplexobj(value) else math.sqrt(value)


@primitive
def log(value: float) -> float:
    return math.log(value)


@primitive
def conj(value: Scalar) -> Scalar:
    return np.conj(value)


@primitive
def real(value: Scalar) -> Scalar:
    return np.real(value)
