"""Tell a file's format from its first bytes and hand it to that reader."""

import gzip
import re
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from . import hypre, petsc
from .market import BANNER, read_market
from .matlab import read_matlab
from .numpy_files import read_npy, read_npz
from .system import Contents
from .text import decode

_HEAD = 4096
_DEFLATE_RATIO = 1032  # no gzip stream expands by more

_RESAVE = "load it there and write it again with save('-v7', ...)"
_OTHER_FORMATS = {
    r"\s*\Z": "the file is empty",
    r"MATLAB 7\.3": f"MATLAB v7.3 (HDF5) is not supported; in MATLAB, {_RESAVE}",
    r"# Created by Octave": f"Octave's text format is not supported; {_RESAVE}",
    r".HDF\r\n": "HDF5 is not supported; read it with h5py and use scipy.sparse.save_npz",
    r".*\n[ \d]+\r?\n(?i:[rcipq][suhzr][ae]) ": (
        "Rutherford-Boeing (Harwell-Boeing) is not supported; take the Matrix Market copy from the "
        "SuiteSparse collection, or convert it in MATLAB with RBio's RBread and save('-v7', ...)"
    ),
    r"\s*(%.*\n\s*)*\d+[ \t]+\d+[ \t]+\d+\s*\n": (
        "there is no Matrix Market banner, so the symmetry is unknown; add the first line "
        "'%%MatrixMarket matrix coordinate real general' ('symmetric' if one triangle is stored)"
    ),
}


def load(path: Path) -> Contents:
    if not path.exists() and Path(f"{path}.00000").exists():
        return hypre.read_hypre(path)
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        return hypre.read_folder(path)
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("is a pipe or a device; save it to a file first")
    size = status.st_size
    with path.open("rb") as stream:
        head = _head(stream)
        if _is_market(head):
            return read_market(stream, size)
        if head.startswith(b"\x1f\x8b"):
            return _read_gzip(stream, size)
        if head.startswith(petsc.MAGIC):
            return petsc.read_petsc(stream, size)
        if head.startswith(b"\x93NUMPY"):
            with _damaged(".npy"):
                return read_npy(stream, size)
        if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            with _damaged(".npz"):
                return read_npz(stream)
        if head[124:128] in (b"\x00\x01IM", b"\x01\x00MI"):
            with _damaged("MATLAB"):
                return read_matlab(stream, size)
    if hypre.is_part(path):
        return hypre.read_hypre(path.with_suffix(""))
    raise ValueError(
        _other_format(head)
        or "not a known format: expected Matrix Market (UTF-8 text that starts with "
        "%%MatrixMarket, or its gzip), .npy, .npz, PETSc binary, MATLAB v5 to v7, "
        "or hypre IJ (NAME.00000)"
    )


def _head(stream: IO[bytes]) -> bytes:
    head = stream.read(_HEAD)
    stream.seek(0)
    return head


def _is_market(head: bytes) -> bool:
    return bool(re.match(rf"\s*(%.*\n\s*)*?{BANNER}", decode(head), re.I))


def _other_format(head: bytes) -> str | None:
    text = decode(head)
    return next((why for start, why in _OTHER_FORMATS.items() if re.match(start, text)), None)


def _read_gzip(packed: IO[bytes], size: int) -> Contents:
    try:
        with cast(IO[bytes], gzip.GzipFile(fileobj=packed)) as stream:
            head = _head(stream)
            if _is_market(head):
                return read_market(stream, size * _DEFLATE_RATIO)
    except EOFError:
        raise ValueError("the file is cut short: the gzip stream has no end") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"damaged gzip file: {error}") from None
    if head[257:262] == b"ustar":
        raise ValueError("is a tar archive; unpack it with 'tar xzf' and name the file inside")
    raise ValueError(_other_format(head) or "is gzip but not Matrix Market; unpack it first")


@contextmanager
def _damaged(name: str) -> Iterator[None]:
    """The libraries that read these formats raise almost any exception on a damaged file."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"cannot read this {name} file: {error}") from error
