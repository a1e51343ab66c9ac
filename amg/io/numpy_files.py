"""NumPy's .npy and .npz, and SciPy's sparse .npz. Nothing is unpickled."""

import math
import zipfile
from typing import IO

import numpy as np
from numpy.lib import format as npy
from scipy import sparse

from .limits import require_dense, require_sparse
from .system import Stored


def read_npy(stream: IO[bytes], size: int) -> np.ndarray:
    old = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
    if dtype.hasobject:
        raise ValueError(
            "holds pickled Python objects, which are never loaded; "
            "save a sparse matrix with scipy.sparse.save_npz"
        )
    promised, held = math.prod(shape) * dtype.itemsize, size - stream.tell()
    if promised > held:
        raise ValueError(
            f"the file is cut short: a header promises {promised} bytes and {held} follow"
        )
    require_dense(size)
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def read_npz(stream: IO[bytes]) -> Stored | dict[str, Stored]:
    if not zipfile.is_zipfile(stream):
        raise ValueError("the file is cut short: the archive has no table of contents")
    arrays = {}
    with zipfile.ZipFile(stream) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        if not members and archive.namelist():
            raise ValueError("it is a ZIP archive of other files; unpack it and name one of those")
        require_dense(sum(member.file_size for member in members))
        for member in members:
            name = member.filename.removesuffix(".npy")
            with archive.open(member) as part:
                arrays[name] = read_npy(part, member.file_size)
    if {"data", "shape"} <= arrays.keys() and {"format", "indptr"} & arrays.keys():
        named: dict[str, Stored] = {
            name: arrays[name] for name in ("b", "rhs", "x0") if name in arrays
        }
        return {"A": _sparse(arrays), **named} if named else _sparse(arrays)
    return arrays


def _sparse(arrays: dict[str, np.ndarray]) -> Stored:
    if "format" not in arrays:
        raise ValueError("does not say whether it is CSR or CSC; use scipy.sparse.save_npz")
    layout = arrays["format"].astype(str).item()
    shape, data = tuple(arrays["shape"].tolist()), arrays["data"]
    require_sparse(shape[0], shape[-1], data.size)

    def integers(name: str) -> np.ndarray:
        if name not in arrays or arrays[name].dtype.kind not in "iu":
            raise ValueError(f"a {layout} matrix needs an array of integers named {name!r}")
        return arrays[name]

    if layout in ("csr", "csc", "bsr"):
        parts: tuple = (data, integers("indices"), integers("indptr"))
    elif layout == "dia":
        parts = (data, integers("offsets"))
    elif layout == "coo":
        coords = integers("coords") if "coords" in arrays else (integers("row"), integers("col"))
        parts = (data, tuple(coords))
    else:
        raise ValueError(f"unknown sparse format {layout!r}")
    return getattr(sparse, f"{layout}_array")(parts, shape=shape)
