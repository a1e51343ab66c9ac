import numpy as np
import pytest
import scipy.sparse as sp
from support import as_dense, as_matrix

import amg
from amg import aggregation
from amg.interp import smoothed
from amg.interp.tentative import tentative
from amg.level import Level
from amg.sparse.blocked import unblocked
from amg.sparse.survey import row_norms
from amg.warp import put, to_host


def test_tentative_columns_are_orthonormal_and_reproduce_the_vectors(lanes):
    # Aggregate 2 is one node, and aggregate 3 two, which cannot turn about the line through them.
    labels = np.array([0, 1, 0, 2, -1, 1, 3, 0, 1, 3, 0, 1])
    n, rng = labels.size, np.random.default_rng(0)
    B = amg.rigid_body_modes(rng.random((n, 3)) + 1000)
    members = as_matrix(sp.csr_array((labels[:, None] == np.arange(4)).astype(float)))
    members = members.holding(members.local._replace(vals=None))
    A = np.ones((3 * n, 3 * n))
    A[1, 1] = 1e30
    norms = row_norms(as_matrix(sp.csr_array(A)).local)
    T, coarse = tentative(members, put(B.ravel()), 3, 6, norms)
    T, coarse = as_dense(unblocked(T)), to_host(coarse).reshape(-1, 6)
    B[1] = B[np.repeat(labels, 3) < 0] = 0
    np.testing.assert_allclose(T @ coarse, B, atol=1e-10)
    used = T.any(0)
    np.testing.assert_array_equal(used.reshape(4, 6).sum(1), [6, 6, 3, 5])
    np.testing.assert_allclose(T.T @ T, np.diag(used), atol=1e-13)


def transfer_of(A, B, symmetry, **options):
    matrix = as_matrix(sp.csr_array(A))
    options = amg.Options(theta=0.25, coarsen="pmis", near_nullspace=B, **options)
    traits = {"vectors": put(B.ravel())}
    made = aggregation.transfer(
        Level(matrix, row_norms(matrix.local), symmetry, 0, options, traits)
    )
    return made, to_host(made.aggregates), to_host(made.traits["vectors"]).reshape(-1, B.shape[1])


@pytest.mark.parametrize("symmetry", ["hermitian", "symmetric", "general"])
def test_a_level_of_blocks_is_that_of_dense_arithmetic(lanes, symmetry):
    rng = np.random.default_rng(0)
    A = np.kron(amg.gallery.poisson5(4).toarray(), np.ones((2, 2)))
    A = A * (1 + rng.random(A.shape) + 0.3j * rng.standard_normal(A.shape))
    A = A + {"hermitian": A.conj().T, "symmetric": A.T, "general": 0}[symmetry]
    B = rng.standard_normal((32, 2)) + 1j * rng.standard_normal((32, 2))
    made, labels, coarse_vectors = transfer_of(A, B, symmetry, block_size=2)
    T = np.zeros((32, len(coarse_vectors)), complex)
    for label in range(labels.max() + 1):
        Q, R = np.linalg.qr(B[labels == label])
        T[labels == label, 2 * label : 2 * label + 2] = Q * np.sign(np.diag(R))
    np.testing.assert_allclose(T @ coarse_vectors, B, atol=1e-13)
    d = np.sign(np.diag(A)) * abs(A).sum(1)
    P = T - smoothed.OMEGA_BLOCKS * (A @ T) / d[:, None]
    R = P.T if symmetry == "symmetric" else P.conj().T
    for ours, theirs in (made.P, P), (made.R, R), (made.coarse, R @ A @ P):
        np.testing.assert_allclose(as_dense(ours), theirs, atol=1e-12)


def test_filtered_smoothing_follows_strong_links_and_keeps_the_null_vector(lanes):
    line = sp.csgraph.laplacian(np.eye(7, k=1) + np.eye(7, k=-1))
    B = np.random.default_rng(0).uniform(1, 1.3, (49, 1))
    A = (np.kron(np.eye(7), line) + 0.01 * np.kron(line, np.eye(7))) / B / B.T
    made, labels, coarse_vector = transfer_of(A, B, "hermitian")
    P = as_dense(made.P)
    np.testing.assert_allclose(P @ coarse_vector, B, atol=1e-13)
    assert all(len(set(np.flatnonzero(column) // 7)) == 1 for column in P.T)
    assert np.count_nonzero(P) > 49 and labels.min() == 0
