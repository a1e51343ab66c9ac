"""MATLAB files up to version 7."""

import struct
import zlib
from typing import IO

import numpy as np
from scipy import sparse

from .limits import require_dense
from .system import Stored, flatten

_HEADER = 128
_MATRIX, _COMPRESSED = 14, 15
_DATA_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}


def read_matlab(stream: IO[bytes], size: int) -> dict[str, Stored]:
    """Numeric variables, and the fields of structs such as SuiteSparse's `Problem`."""
    import scipy.io

    require_dense(_unpacked_size(stream, size))
    stream.seek(0)
    found: dict[str, Stored] = {}
    for name, value in scipy.io.loadmat(stream, spmatrix=False).items():
        if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
            found |= {f"{name}.{field}": value[field].item() for field in value.dtype.names}
        elif not name.startswith("__"):
            found[name] = value
    return {
        name: value if sparse.issparse(value) else flatten(value)
        for name, value in found.items()
        if sparse.issparse(value) or (isinstance(value, np.ndarray) and value.size)
    }


def _unpacked_size(stream: IO[bytes], size: int) -> int:
    """Check each variable's length against the file, which loadmat takes on trust."""
    tag = struct.Struct("<II" if stream.read(_HEADER).endswith(b"IM") else ">II")
    total, at = 0, _HEADER
    while at + tag.size <= size:
        stream.seek(at)
        kind, length = tag.unpack(stream.read(tag.size))
        at += tag.size + length
        if kind == _COMPRESSED and at <= size:
            _, length = tag.unpack(zlib.decompressobj().decompress(stream.read(1024), tag.size))
        elif kind == _MATRIX and at <= size:
            _check_array(stream, tag, at - length, at)
        total += length
    if at != size:
        raise ValueError(f"the file is cut short: it ends at byte {size}, inside a variable")
    return total


def _check_array(stream: IO[bytes], tag: struct.Struct, at: int, end: int) -> None:
    """loadmat crashes on an unknown type code, and no checksum guards an uncompressed variable."""
    if at == end:
        return
    stream.seek(at + tag.size)
    flags, _ = tag.unpack(stream.read(tag.size))
    # Classes 4 to 15 are characters, sparse and dense numbers; the others hold further arrays.
    leaf = 4 <= flags & 0xFF <= 15
    # Flags, shape, name and values; indices and pointers if sparse; an imaginary part if complex.
    missing = 4 + 2 * (flags & 0xFF == 5) + bool(flags & 0x800)
    while at < end:
        stream.seek(at)
        kind, length = tag.unpack(stream.read(tag.size))
        if kind >> 16:  # a short element, packed into its tag
            kind, length = kind & 0xFFFF, 0
        if kind == _MATRIX and not leaf:
            _check_array(stream, tag, at + tag.size, min(at + tag.size + length, end))
        elif kind not in _DATA_TYPES or at + tag.size + length > end:
            raise ValueError(f"the element at byte {at} is damaged")
        at += tag.size + length + -length % 8
        missing -= 1
    if leaf and missing > 0:
        raise ValueError(f"the array that ends at byte {end} is damaged")
