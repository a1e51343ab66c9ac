"""Matrix Market files: the header, and the matrix that the entries stand for."""

import re
from typing import IO

import numpy as np
from scipy import sparse

from .limits import require_dense, require_sparse
from .market_entries import read_entries
from .system import Stored, flatten
from .text import Lines, shown

BANNER = r"%%?matrixmarket\s"
_WORDS = {
    "object": ("matrix", "vector"),
    "format": ("coordinate", "array"),
    "field": ("real", "double", "complex", "integer", "unsigned-integer", "pattern"),
    "symmetry": ("general", "symmetric", "skew-symmetric", "hermitian"),
}


def read_market(stream: IO[bytes], most_bytes: int) -> Stored:
    """Read a stream that is known to hold at most `most_bytes`."""
    lines = Lines(stream)
    kind, layout, field, symmetry = _banner(lines)
    dense = layout == "array"
    sizes = lines.sizes(("rows" if kind == "vector" else "rows columns") + " entries" * (not dense))
    if kind == "vector":
        sizes.insert(1, 1)
    rows, columns = sizes[:2]
    if min(sizes) < 0:
        raise ValueError(f"line {lines.number}: a size is negative")
    if symmetry != "general" and rows != columns:
        raise ValueError(f"line {lines.number}: a {rows} x {columns} matrix cannot be {symmetry}")

    skew = symmetry == "skew-symmetric"
    if not dense:
        count = sizes[2]
    elif symmetry == "general":
        count = rows * columns
    else:
        count = rows * (rows - 1 if skew else rows + 1) // 2
    if 2 * count > most_bytes:
        raise ValueError(
            f"line {lines.number}: the header promises {count} entries, more than the file can "
            "hold; is it cut short?"
        )

    if dense:
        require_dense(16 * max(rows * columns, rows, columns))
        (values,) = read_entries(lines, (), field, count)
        if symmetry == "general":
            return flatten(values.reshape(columns, rows).T)
        full = np.zeros((rows, rows), values.dtype)
        j, i = np.triu_indices(rows, int(skew))
        full[j, i] = _mirrored(values, symmetry)
        full[i, j] = values
        return full

    require_sparse(rows, columns, count if symmetry == "general" else 2 * count)
    if kind == "vector":
        i, values = read_entries(lines, (rows,), field, count)
        j = np.zeros_like(i)
    else:
        i, j, values = read_entries(lines, (rows, columns), field, count)
    if symmetry != "general":
        _check_triangle(lines, i, j, values, symmetry)
        if values.all():  # adding halves takes less memory, but would drop stored zeros
            mirror = _compress(j, i, values, (rows, rows))
            mirror.sum_duplicates()
            half = mirror.T.tocsr()
            mirror.data = _mirrored(mirror.data, symmetry)
            row = np.repeat(np.arange(rows, dtype=i.dtype), np.diff(mirror.indptr))
            mirror.data[row == mirror.indices] = 0
            return half + mirror
        off = i != j
        i, j = np.concatenate((i, j[off])), np.concatenate((j, i[off]))
        values = np.concatenate((values, _mirrored(values[off], symmetry)))
    return _compress(i, j, values, (rows, columns))


def _compress(
    i: np.ndarray, j: np.ndarray, values: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_array:
    if i.size >= 2**31 or (i[1:] < i[:-1]).any():
        return sparse.csr_array((values, (i, j)), shape=shape)
    # Rows in order need no second copy of the entries.
    indptr = np.zeros(shape[0] + 1, i.dtype)
    ends = np.flatnonzero(i[1:] != i[:-1]) + 1
    indptr[i[ends - 1] + 1] = ends
    indptr[i[-1] + 1 if i.size else 0 :] = i.size
    return sparse.csr_array((values, j, np.maximum.accumulate(indptr, dtype=i.dtype)), shape=shape)


def _banner(lines: Lines) -> list[str]:
    while not re.match(BANNER, f"{(line := lines.header().lower())} "):
        pass
    words = line.split()[1:]
    where = f"line {lines.number}: the banner"
    for k, (name, allowed) in enumerate(_WORDS.items()):
        if k >= len(words) or words[k] not in allowed:
            found = f"has the {name} {shown(words[k])}" if k < len(words) else f"has no {name}"
            raise ValueError(f"{where} {found}; expected one of {', '.join(allowed)}")
    if words[1:3] == ["array", "pattern"]:
        raise ValueError(f"{where} says 'array pattern', but an array needs values")
    return words[:4]


def _check_triangle(
    lines: Lines, i: np.ndarray, j: np.ndarray, values: np.ndarray, symmetry: str
) -> None:
    above, below = i < j, i > j
    if above.any() and below.any():
        lines.fail(
            max(int(above.argmax()), int(below.argmax())),
            f"the banner says {symmetry} but the file stores both triangles; "
            "if it holds the whole matrix, write 'general' in the banner",
        )
    if symmetry == "skew-symmetric" and (bad := (i == j) & (values != 0)).any():
        lines.fail(int(bad.argmax()), "a skew-symmetric matrix has a zero diagonal")


def _mirrored(values: np.ndarray, symmetry: str) -> np.ndarray:
    if symmetry == "skew-symmetric":
        return -values
    return values.conj() if symmetry == "hermitian" else values
