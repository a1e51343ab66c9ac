"""Let SciPy's threaded parser read a Matrix Market body, showing it only bytes proved plain."""

import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from .plain import count_plain_lines
from .text import Lines


def read_plain(
    lines: Lines, shape: tuple[int, ...], width: int, count: int
) -> list[np.ndarray] | None:
    """Indices and values of `count` entries; None if anything is unusual or wrong."""
    if len(shape) == 1 or not count:
        return None
    field = ("pattern", "real", "complex")[width]
    layout, sizes = ("coordinate", (*shape, count)) if shape else ("array", (count, 1))
    blocks = _checked(lines, len(shape), width, count)
    found = _parsed(f"{layout} {field}", sizes, blocks if shape else map(_keeps_its_zeros, blocks))
    if found is None:
        return None
    return [found.row, found.col, found.data] if shape else [found.ravel()]


def read_table(lines: Lines, width: int, count: int) -> np.ndarray | None:
    """The same with every number taken as a decimal, as `numpy.savetxt` writes indices."""
    if not count:
        return None
    blocks = map(_one_a_line, _checked(lines, 0, width, count))
    found = _parsed("array real", (count * width, 1), blocks)
    return None if found is None else found.reshape(count, width)


def _keeps_its_zeros(block: bytes) -> bytes:
    if re.search(rb"-0\.0\s", block):
        raise ValueError("SciPy adds a dense array's values to zeros, which loses this sign")
    return block


def _one_a_line(block: bytes) -> bytes:
    text = np.frombuffer(block, np.uint8)
    return (text - (text <= ord(" ")) * (text - ord("\n"))).tobytes()


def _parsed(kind: str, sizes: tuple[int, ...], blocks: Iterator[bytes]) -> Any:
    import scipy.io

    header = f"%%MatrixMarket matrix {kind} general\n{' '.join(map(str, sizes))}\n"
    feed = _Feed(header.encode(), blocks)
    try:
        found = scipy.io.mmread(io.BufferedReader(feed, 1 << 18), spmatrix=False)
    except (ValueError, OverflowError):
        found = None
    if feed.error and not isinstance(feed.error, ValueError):
        raise feed.error
    return None if feed.error else found


def _checked(lines: Lines, indices: int, width: int, count: int) -> Iterator[bytes]:
    for block in lines.blocks():
        if b"%" in block:
            block = re.sub(rb"%.*", b"", block)
        if b"D" in block or b"d" in block:  # Fortran's exponent, one letter before E
            text = np.frombuffer(block, np.uint8)
            block = (text + (text | 0x20 == ord("d"))).tobytes()
        found = count_plain_lines(block, indices, width)
        if found is None or found > count:
            raise ValueError("not plain")
        count -= found
        if b"+" in block:  # SciPy takes only some; each is a sign, and so as good as a zero
            text = np.frombuffer(block, np.uint8)
            block = (text + (text == ord("+")) * np.uint8(ord("0") - ord("+"))).tobytes()
        yield block
    if count:
        raise ValueError("cut short")


class _Feed(io.RawIOBase):
    """Blocks as a stream, so that one is checked while SciPy's threads parse the last."""

    def __init__(self, header: bytes, blocks: Iterator[bytes]) -> None:
        self._rest = memoryview(header)
        self._blocks = blocks
        self.error: BaseException | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            self._rest = self._rest or memoryview(next(self._blocks, b""))
        except BaseException as error:  # kept from unwinding through C++; the stream just ends
            self.error = error
        size = min(len(buffer), len(self._rest))
        buffer[:size] = self._rest[:size]
        self._rest = self._rest[size:]
        return size
