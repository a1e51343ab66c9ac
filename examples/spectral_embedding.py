"""Unroll a spiral sheet of points by the lowest eigenvectors of its graph Laplacian."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import lobpcg
from scipy.spatial import KDTree

import amg

n, neighbours, rng = 3000, 10, np.random.default_rng(0)
angle = np.pi * np.sqrt(rng.uniform(1.5**2, 4.5**2, n))
points = np.c_[angle * np.cos(angle), rng.uniform(0, 20, n), angle * np.sin(angle)]

nearest = KDTree(points).query(points, neighbours + 1)[1][:, 1:]
W = sp.csr_array((np.ones(nearest.size), (np.repeat(np.arange(n), neighbours), nearest.ravel())))
W.resize(n, n)
L = sp.csr_array(laplacian(W.maximum(W.T)))

# The shift makes the preconditioner definite; Y keeps the constant vector out of the search.
M = amg.setup(L + 1e-5 * sp.eye_array(n))
values, embedding, history = lobpcg(
    L,
    rng.standard_normal((n, 2)),
    M=M,
    Y=np.ones((n, 1)),
    largest=False,
    tol=1e-6,
    maxiter=100,
    retLambdaHistory=True,
)

correlation = abs(np.corrcoef(embedding[:, 0], angle**2)[0, 1])
print(f"eigenvalues {values} after {len(history)} steps")
print(f"the first coordinate follows the arc length with correlation {correlation:.3f}")
