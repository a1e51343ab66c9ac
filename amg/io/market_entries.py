"""The body of a Matrix Market file."""

from collections.abc import Iterator

import numpy as np

from .market_fast import read_plain, read_table
from .text import Lines

_VALUES = {"pattern": 0, "complex": 2}
_STEP = 1 << 16  # in cache


def read_entries(lines: Lines, shape: tuple[int, ...], field: str, count: int) -> list[np.ndarray]:
    """Exactly `count` entries, as zero-based indices for each axis of `shape` and then values."""
    width = _VALUES.get(field, 1)
    entries = read_plain(lines, shape, width, count) or _read_any(lines, shape, width, count)
    values = entries[-1]
    if field.endswith("integer"):
        for start in range(0, count, _STEP):
            piece = values[start : start + _STEP]
            if (bad := piece != np.floor(piece)).any():
                k = start + int(bad.argmax())
                lines.fail(k, f"the value {values[k]} is no integer; write 'real' in the banner")
    return entries


def _tables(lines: Lines, indices: int, width: int, count: int) -> Iterator[np.ndarray]:
    if indices and (whole := read_table(lines, width, count)) is not None:
        yield from (whole[start : start + _STEP] for start in range(0, count, _STEP))
        return
    done = 0
    for block in lines.blocks():
        yield (table := lines.parse(block, width, done))
        done += len(table)


def _read_any(lines: Lines, shape: tuple[int, ...], width: int, count: int) -> list[np.ndarray]:
    index = np.int32 if max(shape, default=0) < 2**31 else np.int64
    indices = [np.empty(count, index) for _ in shape]
    values = np.empty((count, width))
    done = 0
    for table in _tables(lines, len(shape), len(shape) + width, count):
        stop = done + len(table)
        if stop > count:
            lines.fail(count, f"more entries than the {count} that the header promises")
        for axis, size in enumerate(shape):
            name = ("row", "column")[axis]
            indices[axis][done:stop] = lines.indices(table[:, axis], name, 1, size, done) - 1
        values[done:stop] = table[:, len(shape) :]
        done = stop
    if done < count:
        raise ValueError(
            f"the file is cut short: the header promises {count} entries and it holds {done}"
        )
    if width == 0:
        return [*indices, np.ones(count)]
    return [*indices, values.view(complex if width == 2 else float).ravel()]
