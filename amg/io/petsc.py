"""PETSc binary files: big-endian matrices and vectors, one after another."""

from typing import IO, NamedTuple

import numpy as np
from scipy import sparse

from .limits import require_dense, require_sparse
from .system import Stored

_MAT, _VEC, _IS = 1211216, 1211214, 1211218
_DENSE = -1
MAGIC = tuple(kind.to_bytes(size) for kind in (_MAT, _VEC) for size in (4, 8))


class _Object(NamedTuple):
    kind: int
    sizes: list[int]
    start: int  # of the data, in bytes
    end: int


def read_petsc(stream: IO[bytes], size: int) -> dict[str, Stored]:
    """The first matrix as A and the first two vectors as b and x0, as PETSc's examples do."""
    index = np.dtype(">i8" if stream.read(4) == bytes(4) else ">i4")
    scalar = _scalar_type(stream, size, index)
    found: dict[str, _Object] = {}
    at = 0
    while at < size:
        item = _header(stream, at, index, scalar)
        if item.kind == _VEC and "b" in found and item.sizes != found["b"].sizes:
            break  # no first guess: PETSc's own files go on with notes, stored as real vectors
        if item.end > size:
            raise ValueError(
                f"the file is cut short: its headers promise {item.end} bytes and it has {size}"
            )
        if item.kind != _IS:
            found.setdefault("A" if item.kind == _MAT else "x0" if "b" in found else "b", item)
        at = item.end
    return {name: _load(stream, item, index, scalar) for name, item in found.items()}


def _scalar_type(stream: IO[bytes], size: int, index: np.dtype) -> np.dtype:
    """The file does not say; but its first object ends where the file does, or the next begins."""
    starts = [kind.to_bytes(index.itemsize) for kind in (_MAT, _VEC, _IS)]
    for scalar in np.dtype(">f8"), np.dtype(">c16"):
        end = _header(stream, 0, index, scalar).end
        if end > size:
            raise ValueError(
                "the file is cut short, or not in double precision: "
                f"its PETSc headers promise {end} bytes and it has {size}"
            )
        stream.seek(end)
        following = stream.read(index.itemsize)
        if following == b"" or following in starts:
            return scalar
    raise ValueError("the PETSc file is cut short, damaged or not in double precision")


def _header(stream: IO[bytes], at: int, index: np.dtype, scalar: np.dtype) -> _Object:
    stream.seek(at)
    header = stream.read(4 * index.itemsize)
    words = np.frombuffer(header, index, len(header) // index.itemsize).tolist()
    if words and words[0] not in (_MAT, _VEC, _IS):
        raise ValueError(f"byte {at}: expected a PETSc matrix or vector; the file is damaged")
    length = 4 if words[:1] == [_MAT] else 2
    if len(words) < length:
        raise ValueError(f"byte {at}: the file is cut short in a PETSc header")
    kind, *sizes = words[:length]
    if kind != _MAT:
        integers, scalars = (0, sizes[0]) if kind == _VEC else (sizes[0], 0)
    elif sizes[2] == _DENSE:
        sizes.pop()
        integers, scalars = 0, sizes[0] * sizes[1]
    else:
        integers, scalars = sizes[0] + sizes[2], sizes[2]
    if min(sizes) < 0:
        raise ValueError(f"byte {at}: a size in the PETSc header is negative")
    start = at + length * index.itemsize
    return _Object(
        kind, sizes, start, start + integers * index.itemsize + scalars * scalar.itemsize
    )


def _load(stream: IO[bytes], item: _Object, index: np.dtype, scalar: np.dtype) -> Stored:
    def take(dtype: np.dtype, count: int) -> np.ndarray:
        require_dense(count * dtype.itemsize)
        return np.frombuffer(stream.read(count * dtype.itemsize), dtype).astype(
            dtype.newbyteorder("=")
        )

    stream.seek(item.start)
    if item.kind == _VEC:
        return take(scalar, item.sizes[0])
    rows, columns, *entries = item.sizes
    require_sparse(rows, columns, sum(entries))
    if not entries:
        return take(scalar, rows * columns).reshape(rows, columns)
    (count,) = entries
    lengths = take(index, rows)
    if ((lengths < 0) | (lengths > count)).any() or lengths.sum(dtype=np.int64) != count:
        raise ValueError(f"the row lengths do not add up to the {count} entries of the header")
    indptr = np.zeros(rows + 1, lengths.dtype)
    np.cumsum(lengths, out=indptr[1:])
    indices = take(index, count)
    return sparse.csr_array((take(scalar, count), indices, indptr), shape=(rows, columns))
