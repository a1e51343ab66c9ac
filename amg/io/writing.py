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
    suffix = Path(path).suffix.lower()
    if suffix not in (".npy", ".mtx"):
        raise ValueError(f"{os.fspath(path)}: the name of a vector's file must end in .npy or .mtx")
    x = np.asarray(x)
    if x.ndim not in (1, 2) or x.dtype.kind not in "biufc":
        raise ValueError(
            f"{os.fspath(path)}: x must be numbers of shape (n,) or (n, k), not {x.dtype} {x.shape}"
        )
    with atomic_output(path, inputs=inputs) as stream:
        if suffix == ".npy":
            np.save(stream, x, allow_pickle=False)
        else:
            _write_market(stream, x if x.ndim == 2 else x[:, None])


def _write_market(stream: BinaryIO, x: np.ndarray) -> None:
    field, dtype = ("complex", complex) if x.dtype.kind == "c" else ("real", float)
    line = "%r %r\n" if field == "complex" else "%r\n"  # repr is the shortest exact decimal
    rows, columns = x.shape
    stream.write(f"%%MatrixMarket matrix array {field} general\n{rows} {columns}\n".encode())
    values = x.ravel(order="F")
    step = 1 << 16
    for start in range(0, values.size, step):
        piece = values[start : start + step].astype(dtype)
        stream.write((line * len(piece) % tuple(piece.view(float).tolist())).encode())
