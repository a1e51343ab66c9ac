"""Notice a symmetric matrix of which only one triangle was saved."""

import numpy as np
from scipy import sparse

_BLOCK_SIZES = range(2, 17)


def _fills_blocks(A: sparse.csr_array, rows: np.ndarray, first: np.ndarray) -> bool:
    """Whether all that lies below the diagonal completes symmetric blocks, as in PETSc's SBAIJ."""
    if (rows - first).max() >= _BLOCK_SIZES[-1]:
        return False
    sizes = (size for size in _BLOCK_SIZES if A.shape[0] % size == 0)
    size = next((size for size in sizes if (first // size >= rows // size).all()), 0)
    if not size or (A.indices[A.indptr[rows + 1] - 1] // size <= rows // size).all():
        return False
    lower = sparse.tril(A, -1, "coo")
    return np.allclose(A[lower.col, lower.row].real, lower.data.real, atol=0)


def stored_half(A: sparse.csr_array) -> str | None:
    """Which half of a symmetric matrix A looks like, if any. Its rows must be sorted."""
    if A.shape[0] != A.shape[1]:
        return None
    rows = np.flatnonzero(np.diff(A.indptr))
    first = A.indices[A.indptr[rows]]
    below, above = (first < rows).any(), (A.indices[A.indptr[rows + 1] - 1] > rows).any()
    if below and above and _fills_blocks(A, rows, first):
        A, half = sparse.triu(A), "block upper"
    elif below == above:
        return None
    else:
        half = "lower" if below else "upper"
    # Upwind transport is triangular by right. Mirroring it would double its outflow, so that the
    # sum of all entries takes the sign opposite to the diagonal's, as no definite matrix's does.
    with np.errstate(all="ignore"):
        trace = A.diagonal().real.sum(dtype=float)
        mirrored = 2 * A.data.real.sum(dtype=float) - trace
        if trace and mirrored / trace < -0.01:
            return None
    return half
