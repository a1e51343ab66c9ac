"""hypre's IJ text: one file a rank, NAME.00000, NAME.00001 and so on."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .limits import require_sparse
from .market_fast import read_table
from .system import Stored
from .text import Lines, decode, words_of


class _Part(NamedTuple):
    name: str
    ranges: list[int]  # first and last row, and for a matrix first and last column


def read_folder(folder: Path) -> dict[str, Stored]:
    """Every matrix and vector in a folder; `b.IJ.00000` and `IJ.out.b.00000` are both named b."""
    found = {}
    for path in sorted(folder.glob("[!.]*.00000")):  # not the ._ files that macOS adds
        name = ".".join(word for word in path.stem.split(".") if word not in ("IJ", "out"))
        found[path.stem if name in found else name] = read_hypre(folder / path.stem)
    if not found:
        raise ValueError("is a folder, and holds no hypre IJ files (NAME.00000)")
    return found


def read_hypre(prefix: Path) -> Stored:
    paths = {path for path in prefix.parent.iterdir() if path.stem == prefix.name and is_part(path)}
    ranks = [Path(f"{prefix}.{rank:05}") for rank in range(len(paths))]
    for path in ranks:
        if path not in paths:
            raise ValueError(f"the part {path.name} is missing")
    parts = [_Part(path.name, _read_ranges(path)) for path in ranks]
    spans = _spans(parts)
    shape = [last - first + 1 for first, last in spans]
    size = sum(path.stat().st_size for path in ranks)
    if shape[0] > max(size, 2**20):  # a matrix may have many empty rows
        raise ValueError(f"the headers promise {shape[0]} rows; is a part cut short?")
    require_sparse(shape[0], shape[-1], size // 24)  # hypre prints a value in 20 bytes

    width = len(spans) + 1 + (len(spans) == 2 and _is_complex(ranks))
    entries = (_read_part(path, spans, width) for path in ranks)
    *indices, values = map(np.concatenate, zip(*entries, strict=True))
    if len(shape) == 2:
        index = np.int32 if max(shape) < 2**31 else np.int64
        return sparse.csr_array(
            (values, tuple(k.astype(index) for k in indices)), shape=tuple(shape)
        )
    vector = np.empty(shape[0])
    vector[indices[0]] = values
    return vector


def is_part(path: Path) -> bool:
    return bool(re.fullmatch(r"\.[0-9]{5}", path.suffix))


def _header(lines: Lines) -> list[int]:
    return lines.sizes("ilower iupper jlower jupper", "jlower jupper")


@contextmanager
def _opened(path: Path) -> Iterator[Lines]:
    try:
        with path.open("rb") as stream:
            yield Lines(stream)
    except ValueError as error:
        raise ValueError(f"part {path.name}: {error}") from None


def _read_ranges(path: Path) -> list[int]:
    with _opened(path) as lines:
        return _header(lines)


def _spans(parts: list[_Part]) -> list[tuple[int, int]]:
    """The first and last index of each axis, which the parts must cover in order."""
    starts = parts[0].ranges[::2]
    ends = [start - 1 for start in starts]
    for name, ranges in parts:
        if len(ranges) != 2 * len(starts):
            raise ValueError(f"part {name}: a matrix and a vector share one name")
        for axis, (first, last) in enumerate(zip(ranges[::2], ranges[1::2], strict=True)):
            if last < first:  # a rank that owns nothing
                continue
            if first != ends[axis] + 1:
                raise ValueError(
                    f"part {name}: its {('rows', 'columns')[axis]} start at {first}, "
                    f"but those before end at {ends[axis]}"
                )
            ends[axis] = last
    return list(zip(starts, ends, strict=True))


def _is_complex(paths: list[Path]) -> bool:
    """Whether a matrix's first entry has two numbers for its value."""
    for path in paths:
        with _opened(path) as lines:
            _header(lines)
            for block in lines.blocks():
                for words in filter(None, map(words_of, io.StringIO(decode(block)))):
                    return len(words) == 4
    return False


def _read_part(path: Path, spans: list[tuple[int, int]], width: int) -> list[np.ndarray]:
    with _opened(path) as lines:
        return _entries(lines, spans, width)


def _table(lines: Lines, width: int) -> np.ndarray:
    count = sum(block.count(b"\n") for block in lines.blocks())
    if (whole := read_table(lines, width, count)) is not None:
        return whole
    tables = [np.empty((0, width))]
    for block in lines.blocks():
        tables.append(lines.parse(block, width, sum(map(len, tables))))
    return np.concatenate(tables)


def _entries(lines: Lines, spans: list[tuple[int, int]], width: int) -> list[np.ndarray]:
    first, last = _header(lines)[:2]
    table = _table(lines, width)
    rows = lines.indices(table[:, 0], "row", first, last, 0).astype(np.int64)
    # No count is stored, but hypre writes rows in order, so a cut file lacks its last row.
    if last >= first and last not in rows:
        raise ValueError(f"the file is cut short: its last row, {last}, has no entry")
    if len(spans) == 1:
        if not len(rows) == len(np.unique(rows)) == max(last - first + 1, 0):
            raise ValueError(f"expected one value for each row from {first} to {last}")
        return [rows - spans[0][0], table[:, 1]]
    try:
        columns = lines.indices(table[:, 1], "column", *spans[1], 0).astype(np.int64)
    except ValueError as error:
        raise ValueError(f"{error}; is the last part missing?") from None
    values = table[:, 2] if width == 3 else table[:, 2:].copy().view(complex)[:, 0]
    return [rows - spans[0][0], columns - spans[1][0], values]
