"""Outputs, written whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_output(path: PathLike, *, inputs: Iterable[PathLike] = ()) -> Iterator[BinaryIO]:
    """Give a binary file that takes the place of `path` when the block ends without an error.

    A path that is one of `inputs`, under any name, is refused.
    """
    target = Path(path)
    for source in inputs:
        if target.exists() and os.path.exists(source) and target.samefile(source):
            raise ValueError(f"{os.fspath(path)}: would overwrite the input {os.fspath(source)}")
    if target.exists() and not target.is_file():  # a device or a pipe must not be replaced
        with target.open("wb") as stream:
            yield stream
        return

    target = target.resolve()  # write through a link
    draft = target.with_name(f".amg-{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename not in (None, str(draft)):  # about another file of the caller's
            raise
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        if draft.exists():
            draft.unlink()


def write_vector(path: PathLike, x: ArrayLike, *, inputs: Iterable[PathLike] = ()) -> None:
    """Write a host array of shape (n,) or (n, k) as .npy or .mtx, without loss."""
    x = np.asarray(x)
    if x.ndim not in (1, 2) or x.dtype.kind not in "biufc":
        raise ValueError(
            f"{os.fspath(path)}: x must be numbers of shape (n,) or (n, k), not {x.dtype} {x.shape}"
        )
    write_pieces(path, x.shape, x.dtype, sections(path, x), inputs)


def sections(path: PathLike, x: np.ndarray) -> list[np.ndarray]:
    """What this file holds one after the other, each from its first row to its last."""
    return list(x.T) if _is_market(path) and x.ndim == 2 else [x]


def write_pieces(
    path: PathLike,
    shape: tuple[int, ...],
    dtype: np.dtype,
    pieces: Iterable[np.ndarray],
    inputs: Iterable[PathLike] = (),
) -> None:
    """Write an array that is never held whole. The pieces are its `sections`, cut between rows."""
    write = _write_market if _is_market(path) else _write_npy
    with atomic_output(path, inputs=inputs) as stream:
        write(stream, shape, dtype, pieces)


def _is_market(path: PathLike) -> bool:
    if (suffix := Path(path).suffix.lower()) not in (".npy", ".mtx"):
        raise ValueError(f"{os.fspath(path)}: the name of a vector's file must end in .npy or .mtx")
    return suffix == ".mtx"


def _write_npy(
    stream: BinaryIO, shape: tuple[int, ...], dtype: np.dtype, pieces: Iterable[np.ndarray]
) -> None:
    header = {"descr": dtype.str, "fortran_order": False, "shape": tuple(map(int, shape))}
    np.lib.format.write_array_header_1_0(stream, header)
    for piece in pieces:
        stream.write(np.ascontiguousarray(piece, dtype).data)


def _write_market(
    stream: BinaryIO, shape: tuple[int, ...], dtype: np.dtype, pieces: Iterable[np.ndarray]
) -> None:
    field, kind = ("complex", complex) if dtype.kind == "c" else ("real", float)
    line = "%r %r\n" if field == "complex" else "%r\n"  # repr is the shortest exact decimal
    rows, columns = (*shape, 1)[:2]
    stream.write(f"%%MatrixMarket matrix array {field} general\n{rows} {columns}\n".encode())
    step = 1 << 16
    for piece in pieces:
        for start in range(0, len(piece), step):
            values = piece[start : start + step].astype(kind)
            stream.write((line * len(values) % tuple(values.view(float).tolist())).encode())
