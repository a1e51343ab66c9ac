"""The GPU's dense inverse against NumPy's."""

import numpy as np
import pytest
import scipy.linalg
from support import as_dense, as_matrix, noise

from amg.gallery import poisson5
from amg.smooth import elimination
from amg.smooth.coarsest import SINGULAR, Floor, Inversion
from amg.sparse.spmv import Blocks
from amg.sparse.survey import row_norms
from amg.warp import empty, put, select, to_host


@pytest.fixture
def n(lanes, monkeypatch):
    """Rows that fill several tiles, and the last one in part."""
    if lanes.warp == 1:
        pytest.skip("a CPU inverts through LAPACK")
    if lanes.name != "emulator":
        return 150
    monkeypatch.setattr(elimination, "TILE", 8)
    return 18


def eliminated(A, live=1):
    local = as_matrix(A).local
    scale = row_norms(local).scale * put(np.ones(len(A)) * live)
    X = elimination.Elimination(local, scale, SINGULAR, 0.1 / SINGULAR).inverse()
    return X and as_dense(X)


def laplacian(n, seed=0):
    weights = np.abs(noise((n, n), seed=seed)) * (np.abs(np.arange(n) - np.arange(n)[:, None]) < 3)
    return np.diag((weights + weights.T).sum(1)) - weights - weights.T


@pytest.mark.parametrize("dtype", [float, complex])
def test_it_inverts_rows_of_any_size_and_sign(n, dtype):
    units = np.logspace(-9, 9, n) * np.where(np.arange(n) % 3, 1, -1)
    A = noise((n, n), dtype) + 3 * n**0.5 * np.eye(n)
    np.testing.assert_allclose(eliminated(units[:, None] * A) * units, np.linalg.inv(A), atol=1e-12)


def test_a_semidefinite_matrix_gets_a_symmetric_generalised_inverse(n):
    A = scipy.linalg.block_diag(laplacian(5), 0, laplacian(n - 6, 1))
    X = eliminated(A)
    np.testing.assert_allclose(A @ X @ A, A, atol=1e-10)
    np.testing.assert_allclose(X, X.T, atol=1e-10)


def test_a_row_without_a_scale_is_left_out(n):
    A, live = laplacian(n) + np.eye(n), np.arange(n) != 9
    expected = np.zeros((n, n))
    expected[np.ix_(live, live)] = np.linalg.inv(A[np.ix_(live, live)])
    np.testing.assert_allclose(eliminated(A, live), expected, atol=1e-12)


@pytest.mark.parametrize("k", [1, 3, 8])
def test_an_inverse_is_summed_in_double_precision(device, k):
    X, b = 1e9 + noise((150, 150)), np.repeat(np.resize(np.float32([1, -1]), 150), k)
    with select(device).active():
        x = Blocks(as_matrix(X)).operator(X.dtype).apply(empty(b.size, b.dtype), put(b), k=k)
        np.testing.assert_allclose(to_host(x), (X @ b.reshape(150, k)).ravel(), atol=1e-3)


def test_a_matrix_that_needs_row_exchanges_is_refused(n):
    assert eliminated(np.eye(n)[::-1]) is None


@pytest.mark.parametrize(("lower", "diagonal"), [(-1, 1), (-1, 2**0.5), (-4, 2)])
def test_a_regular_matrix_with_a_zero_pivot_is_not_taken_for_singular(n, lower, diagonal):
    A = lower * np.eye(n, k=-1) + diagonal * np.eye(n) - np.eye(n, k=1)
    assert eliminated(A) is None


@pytest.mark.parametrize("shift", [0, 1e-13, 1e-12, 1e-6, -2.1])
def test_the_coarsest_solver_suits_singular_and_indefinite_matrices(device, shift):
    A = poisson5(20).toarray()
    A += np.diag(shift - A.sum(1))
    with select(device).active():
        matrix = as_matrix(A)
        X = as_dense(Inversion(matrix, row_norms(matrix.local).scale, Floor()).result())
    # Without row exchanges an indefinite matrix loses digits, which a preconditioner can spare.
    np.testing.assert_allclose(A @ X @ A, A, atol=1e-4 if shift < 0 else 1e-6)
    assert np.abs(X).max() < 1e5
