"""What lanes do together, written once on the primitive words. All of it vanishes at width 1.

A collective word must be reached by every lane of its team, warp or group.
"""

from collections.abc import Iterator
from typing import Any

from numpy import float64, int32, int64, uint32

from amg.warp.language import (
    Array,
    Scalar,
    atomic_add,
    atomic_max,
    barrier,
    first_item,
    group_size,
    item_stride,
    last_item,
    offset,
    popcount,
    shared,
    shuffle,
    thread,
    unroll,
    vote,
    warp_size,
    width,
)


def cast(array: Array, value: Scalar) -> Scalar:
    """`value` in the type of the array's entries."""
    return array.dtype.type(value)


def spend_registers() -> None:
    """Have a GPU keep more loads on their way in each thread, though fewer threads then fit."""
    return


def lane() -> int:
    return 0 if width() == 1 else thread() & (width() - 1)


def leader() -> bool:
    """True in one lane of the team."""
    return lane() == 0


def teams(n: int) -> Iterator[int]:
    """This team's share of the items 0 to n - 1."""
    for item in range(first_item(), last_item(n), item_stride()):  # noqa: UP028
        yield item


def warp_teams(n: int) -> Iterator[tuple[int, bool]]:
    """Like `teams`, but a whole warp takes each step; the flag is False past the last item."""
    if warp_size() == 1:
        for item in teams(n):
            yield item, True
    else:
        place = (thread() & (warp_size() - 1)) // width()
        for base in range(first_item() - place, last_item(n), item_stride()):
            yield base + place, base + place < n


def pick(rows: Array | None, item: int) -> int:
    """An entry of a list of rows, where None stands for all rows."""
    return item if rows is None else rows[item]


def lanes(start: int, stop: int) -> Iterator[int]:
    """This lane's share of a range."""
    for k in range(start + lane(), stop, width()):  # noqa: UP028
        yield k


def lockstep(start: int, stop: int) -> Iterator[tuple[int, bool]]:
    """Like `lanes`, but the whole team takes each step, so collectives may stand inside.

    A lane past the end gets the last position and False.
    """
    for base in range(start, stop, width()):
        if width() == 1:
            yield base, True
        else:
            yield min(base + lane(), stop - 1), base + lane() < stop


def sync() -> None:
    if width() > 1:
        barrier(width())


def broadcast(value: Scalar, source: int) -> Scalar:
    return value if width() == 1 else shuffle(value, source, width())


def _add(a: Scalar, b: Scalar) -> Scalar:
    return a + b


def _butterfly(value: Scalar, combine: Any, SPAN: int) -> Scalar:
    for step in unroll(SPAN.bit_length() - 1):
        value = combine(value, shuffle(value, thread() ^ (1 << step), SPAN))
    return value


def team_sum(value: Scalar) -> Scalar:
    return _butterfly(value, _add, width())


def team_max(value: Scalar) -> Scalar:
    return _butterfly(value, max, width())


def team_any(flag: bool) -> bool:
    return flag if width() == 1 else vote(flag, width()) != 0


def _prefix_sum(value: Scalar, SPAN: int) -> tuple[Scalar, Scalar]:
    total = value
    for step in unroll(SPAN.bit_length() - 1):
        below = shuffle(total, thread() - (1 << step), SPAN)
        if (thread() & (SPAN - 1)) >= (1 << step):
            total += below
    return total - value, total if SPAN == 1 else shuffle(total, SPAN - 1, SPAN)


def prefix_sum(value: Scalar) -> tuple[Scalar, Scalar]:
    """The sum over the lanes before this one, and over the team."""
    return _prefix_sum(value, width())


def prefix_count(flag: bool) -> tuple[int, int]:
    """The number of set flags in the lanes before this one, and in the team."""
    if width() == 1:
        return 0, int32(flag)  # type: ignore[return-value]
    bits = vote(flag, width())
    return popcount(bits & uint32((uint32(1) << uint32(lane())) - uint32(1))), popcount(bits)


def claim(cursor: Array, count: int) -> Scalar:
    """The first of `count` places for this team, by one atomic for the whole warp."""
    before, total = _prefix_sum(count if leader() else 0, warp_size())
    first = int64(0)
    if thread() & (warp_size() - 1) == 0:
        first = atomic_add(cursor, 0, total)  # type: ignore[assignment]
    if warp_size() > 1:
        first = shuffle(first, 0, warp_size()) + broadcast(before, 0)
    return first


def scratch(dtype: Any, SIZE: int) -> Array:
    """Fast memory for this team."""
    return offset(shared(dtype, SIZE * group_size() // width()), thread() // width() * SIZE)


def group_sum(value: Scalar, dtype: Any) -> Scalar:
    """The sum over the group's threads in a fixed order, valid in thread 0."""
    value = _butterfly(value, _add, warp_size())
    WARPS = group_size() // warp_size()
    if WARPS > 1:
        parts = shared(dtype, WARPS)
        if thread() & (warp_size() - 1) == 0:
            parts[thread() // warp_size()] = value
        barrier(group_size())
        if thread() == 0:
            for k in range(1, WARPS):
                value += parts[k]
        barrier(group_size())
    return value


def tally(counters: Array, slot: int, count: int) -> None:
    """Add every thread's count to an int64 counter. It stands after the kernel's loop."""
    total = group_sum(int64(count), int64)
    if thread() == 0 and total != 0:
        atomic_add(counters, slot, total)


def tally_max(counters: Array, slot: int, value: int) -> None:
    """Raise an int64 counter to the largest value. It stands after the kernel's loop."""
    largest = _butterfly(int64(value), max, warp_size())
    if thread() & (warp_size() - 1) == 0 and largest > counters[slot]:
        atomic_max(counters, slot, largest)


def scramble(number: Scalar) -> Scalar:
    """A pseudo-random uint32, one to one on the number's low 32 bits."""
    h = uint32(uint32(number) * uint32(0x9E3779B1))
    h = uint32(uint32(h ^ (h >> uint32(15))) * uint32(0x85EBCA77))
    h = uint32(uint32(h ^ (h >> uint32(13))) * uint32(0xC2B2AE3D))
    return uint32(h ^ (h >> uint32(16)))


def signed_noise(number: Scalar) -> Scalar:
    """A pseudo-random float64 between -1 and 1."""
    return float64(int32(scramble(number + 1) >> uint32(16)) - 32768) / 32768.0
