"""Lines of numbers, read strictly, with errors that name the line."""

import io
import re
import warnings
from collections.abc import Iterator
from typing import IO, NoReturn

import numpy as np

LONGEST_LINE = 1 << 20
_BLOCK = 1 << 20  # small enough to stay in cache
_FORTRAN = bytes.maketrans(b"dD\r", b"ee ")
_NUMBER = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)([ed][+-]?\d+)?|inf|infinity|nan)", re.I | re.A)


def decode(text: bytes) -> str:
    return text.decode("utf-8-sig", errors="replace")


def words_of(line: str) -> list[str]:
    return line.partition("%")[0].split()


def shown(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


class Lines:
    """A text file as a few header lines and then a body of entries, one a line."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._body = 0
        self.number = 0  # of the last header line

    def header(self) -> str:
        """The next line that is not blank."""
        while line := self._finish_line():
            self.number += 1
            self._body += len(line)
            if text := decode(line).strip():
                if "\r" in text:
                    raise ValueError(f"line {self.number}: lines end in a bare CR; use LF or CRLF")
                return text
        raise ValueError("the file is cut short: it ends in its header")

    def sizes(self, *meanings: str) -> list[int]:
        """The next line that is not a comment, as the integers of one of `meanings`."""
        while not (words := words_of(self.header())):
            pass
        if len(words) not in [len(meaning.split()) for meaning in meanings] or not all(
            re.fullmatch(r"[+-]?[0-9]{1,18}", word) for word in words
        ):
            expected = " or ".join(map(repr, meanings))
            found = shown(" ".join(words))
            raise ValueError(f"line {self.number}: expected the integers {expected}, found {found}")
        return [int(word) for word in words]

    def blocks(self) -> Iterator[bytes]:
        """The body in pieces that end in a newline."""
        self._stream.seek(self._body)
        while block := self._stream.read(_BLOCK):
            block += self._finish_line()
            yield block if block.endswith(b"\n") else block + b"\n"

    def parse(self, block: bytes, width: int, before: int) -> np.ndarray:
        """A block as a table of `width` columns; `before` entries precede it."""
        text = io.StringIO(block.translate(_FORTRAN).decode(errors="replace"))
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # no entries
                table = np.loadtxt(text, comments="%", ndmin=2)
        except ValueError:
            self._explain(block, width, before)
        if table.size and table.shape[1] != width:
            self._explain(block, width, before)
        return table.reshape(-1, width)

    def indices(
        self, column: np.ndarray, name: str, low: int, high: int, before: int
    ) -> np.ndarray:
        """A parsed column as integers from `low` to `high`."""
        bad = (column < low) | (column > high) | (column != np.floor(column))
        if bad.any():
            k = int(bad.argmax())
            cause = "is not an integer"
            if column[k].is_integer():
                cause = f"is out of range ({low} to {high})"
            self.fail(before + k, f"{name} index {column[k]:.16g} {cause}")
        return column.astype(np.int32 if high < 2**31 - 1 else np.int64)

    def fail(self, entry: int, cause: str) -> NoReturn:
        """Blame an entry. Lines are counted only now, to keep good files fast."""
        self._stream.seek(self._body)
        for number, line in enumerate(self._stream, self.number + 1):
            entry -= bool(words_of(line.decode(errors="replace")))
            if entry < 0:
                raise ValueError(f"line {number}: {cause}")
        raise ValueError(cause)

    def _finish_line(self) -> bytes:
        line = self._stream.readline(LONGEST_LINE + 1)
        if len(line) > LONGEST_LINE:
            raise ValueError(f"a line is longer than {LONGEST_LINE} bytes")
        return line

    def _explain(self, block: bytes, width: int, before: int) -> NoReturn:
        lines = list(filter(None, map(words_of, block.decode(errors="replace").split("\n"))))
        for k, words in enumerate(lines):
            if cause := _fault(words, width):
                if k == len(lines) - 1 and "comma" not in cause and not self._stream.read(1):
                    cause += "; is the file cut short?"
                self.fail(before + k, cause)
        raise ValueError("the entries are not numbers")


def _fault(words: list[str], width: int) -> str | None:
    for word in words:
        if not _NUMBER.fullmatch(word):
            if "," in word:
                return (
                    f"{shown(word)} has a comma; write decimal points, and spaces between numbers"
                )
            return f"{shown(word)} is not a number"
    if len(words) != width:
        return f"expected {width} number{'s' * (width > 1)}, found {len(words)}"
    return None
