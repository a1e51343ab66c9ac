"""Notice a symmetric matrix of which only one triangle was saved."""

import numpy as np
from scipy import sparse


def stored_half(A: sparse.csr_array) -> str | None:
    """Which half of a symmetric matrix A looks like, if any. Its rows must be sorted."""
    if A.shape[0] != A.shape[1]:
        return None
    rows = np.flatnonzero(np.diff(A.indptr))
    below = (A.indices[A.indptr[rows]] < rows).any()
    above = (A.indices[A.indptr[rows + 1] - 1] > rows).any()
    if below == above:
        return None
    # Upwind transport is triangular by right. Mirroring it would double its outflow, so that the
    # sum of all entries takes the sign opposite to the diagonal's, as no definite matrix's does.
    with np.errstate(all="ignore"):
        trace = A.diagonal().real.sum(dtype=float)
        mirrored = 2 * A.data.real.sum(dtype=float) - trace
        if trace and mirrored / trace < -0.01:
            return None
    return "lower" if below else "upper"
