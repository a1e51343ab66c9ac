"""What a PETSc matrix holds, in the forms that `amg.setup` takes."""

from typing import Any

import numpy as np
import scipy.sparse

from amg.parcsr import ParCSR
from amg.sparse.comm import SELF, Comm, wrap

_ASSEMBLED = ("aij", "dense", "nest", "is", "hypre", "sell", "aijcusparse", "aijkokkos", "aijmkl")


def ranks_of(obj: Any) -> Comm:
    """One rank needs no mpi4py."""
    return SELF if obj.comm.size == 1 else wrap(obj.comm.tompi4py())


def rows_of(mat: Any, device: Any) -> Any:
    """A copy of this rank's rows."""
    from petsc4py import PETSc

    kind = mat.getType()
    if not kind.endswith(_ASSEMBLED):
        raise TypeError(
            f"amg.petsc.PC needs the entries of a matrix, which the type {kind!r} does not hold; "
            "give an assembled matrix as the second operator of the KSP"
        )
    if kind.removeprefix("seq").removeprefix("mpi").startswith("aij"):
        indptr, indices, data = mat.getValuesCSR()
    else:
        # Without a second matrix, PETSc would convert the user's in place.
        copy = mat.convert("aij", PETSc.Mat())
        indptr, indices, data = copy.getValuesCSR()
        copy.destroy()
    if mat.comm.size == 1:
        return scipy.sparse.csr_array((data, indices, indptr), mat.getSize())
    return ParCSR((data, indices, indptr), mat.comm.tompi4py(), device=device)


def basis(spaces: list[Any], n: int) -> Any:
    """The (n, k) vectors of the first of these null spaces that is set, or None."""
    for space in spaces:
        if space.handle:
            vectors = [np.ones(n)] * space.hasConstant() + [v.array_r for v in space.getVecs()]
            return np.column_stack(vectors) if vectors else None
    return None
