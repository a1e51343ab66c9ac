"""The public readers."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from scipy import sparse

from .formats import load
from .system import System, as_matrix, as_system, as_vector, only_array, unread_vectors
from .triangle import stored_half


def read(path: str | os.PathLike[str]) -> System:
    """Read whichever of A, b and x0 a file holds.

    The format is told from the content: Matrix Market (plain or gzip), .npy, .npz, PETSc binary,
    MATLAB or hypre IJ text. A lone dense array is A if it is square and b otherwise. A bad file
    raises ValueError, and one that cannot be opened OSError.
    """
    return read_all(path)[0]


def read_all(path: str | os.PathLike[str]) -> tuple[System, str]:
    """As `read`, and the names of the vectors that it passes over for want of the name b."""
    with _naming(path):
        system = as_system(contents := load(Path(path)))
    if system.A is not None:
        _remark_on_half(path, system.A)
    return system, unread_vectors(contents, system)


def read_matrix(path: str | os.PathLike[str]) -> sparse.csr_array:
    """Read a file's matrix, which may be rectangular."""
    with _naming(path):
        contents = load(Path(path))
        A = as_system(contents).A if isinstance(contents, dict) else as_matrix(contents)
        if A is None:
            raise ValueError("holds a vector, not a matrix")
    _remark_on_half(path, A)
    return A


def read_vector(path: str | os.PathLike[str], name: str | None = None) -> np.ndarray:
    """Read a file's only array, with shape (n,) or (n, k).

    Of several it takes the one that `name` says, "b" or "x0"; without a name b, or else x0.
    """
    if name not in (None, "b", "x0"):
        raise ValueError(f"name must be 'b' or 'x0', not {name!r}")
    with _naming(path):
        contents = load(Path(path))
        if isinstance(contents, dict):
            system, names = as_system(contents), [name] if name else ["b", "x0"]
            for wanted in names:
                if (vector := getattr(system, wanted)) is not None:
                    return vector
            if len(contents) > 1:
                raise ValueError(f"holds no vector named {' or '.join(names)}")
            contents = only_array(contents)
        n = contents.shape[0] if sparse.issparse(contents) else 0
        if n > 1 and contents.shape == (n, n):
            raise ValueError("holds a square sparse matrix, not a vector")
        return as_vector(contents)


@contextmanager
def _naming(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}: {' '.join(str(error).split())}") from None
    except MemoryError:
        raise ValueError(f"{os.fspath(path)}: there is not enough memory to read it") from None


def _remark_on_half(path: str | os.PathLike[str], A: sparse.csr_array) -> None:
    if half := stored_half(A):
        mirror = "tril(A, -1)" if half == "lower" else "triu(A, 1)"
        whole = "scipy.sparse.triu(A)" if half == "block upper" else "A"
        warnings.warn(
            f"{os.fspath(path)}: the matrix is {half} triangular and probably half of a symmetric "
            "one; if so, write 'symmetric' in its Matrix Market banner, save PETSc's SBAIJ as AIJ, "
            f"or use {whole} + scipy.sparse.{mirror}.T",
            skip_file_prefixes=(os.path.dirname(__file__),),
        )
