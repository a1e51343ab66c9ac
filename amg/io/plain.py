"""Prove that every line of a text is plainly written numbers, at memory speed.

SciPy's Matrix Market parser is fast but stops silently at the first byte that it does not know, so
it may only see text that passes here. Each class of characters becomes a bit mask over the text,
and one cursor bit per line walks through the grammar, all lines at once (the method of Cameron et
al., "Parallel Scanning with Bitstream Addition", 2011). A line that differs loses its cursor.
"""

from functools import reduce

import numpy as np


def count_plain_lines(piece: bytes, indices: int, values: int) -> int | None:
    """Count the lines of `indices` integers and then `values` decimals; None if there are others.

    Blank lines are allowed and not counted. `piece` must end in a newline.
    """
    text = np.frombuffer(piece, np.uint8)
    digit = _mask(text - ord("0") < 10)

    def among(characters: bytes) -> np.ndarray:
        masks = [_mask(text == byte) for byte in characters if byte in piece]
        return reduce(np.bitwise_or, masks) if masks else np.zeros_like(digit)

    blank, exponent, minus, plus, point, cr, newline = map(
        among, (b" \t", b"eE", b"-", b"+", b".", b"\r", b"\n")
    )

    cursor = _advance(newline)
    cursor[0] |= 1
    cursor = _any(cursor, blank)
    empty = _maybe(cursor, cr) & newline
    for field in range(indices + values):
        if field:
            cursor = _some(cursor, blank)
        if field < indices:
            cursor = _some(_maybe(cursor, plus), digit)
            continue
        cursor = _maybe(cursor, minus | plus)
        whole = _maybe(_some(cursor, digit), point)
        fraction = _advance(cursor & point) & digit
        cursor = _any(whole | fraction, digit)
        power = _some(_maybe(_advance(cursor & exponent), minus | plus), digit)
        cursor = cursor & ~exponent | power
    full = _maybe(_any(cursor, blank), cr) & newline
    return int(np.bitwise_count(full).sum()) if np.array_equal(full | empty, newline) else None


def _mask(flags: np.ndarray) -> np.ndarray:
    words = np.zeros(flags.size // 64 + 1, "<u8")
    packed = np.packbits(flags, bitorder="little")
    words.view(np.uint8)[: packed.size] = packed
    return words


def _advance(cursor: np.ndarray) -> np.ndarray:
    moved = cursor << 1
    moved[1:] |= cursor[:-1] >> 63
    return moved


def _maybe(cursor: np.ndarray, kind: np.ndarray) -> np.ndarray:
    taken = cursor & kind
    return cursor ^ taken | _advance(taken) if np.count_nonzero(taken) else cursor


def _any(cursor: np.ndarray, kind: np.ndarray) -> np.ndarray:
    # The carry of an addition runs to the end of a run of ones. It crosses one word only, so a
    # run of over 64 bytes may lose its cursor, which errs on the safe side.
    total = cursor + kind
    total[1:] += total[:-1] < kind[:-1]
    return total & ~kind


def _some(cursor: np.ndarray, kind: np.ndarray) -> np.ndarray:
    return _any(cursor & kind, kind)
