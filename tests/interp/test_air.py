import numpy as np
import pytest
import scipy.sparse as sp
from support import as_dense, as_matrix

from amg.coarsen.splitting import Splitting
from amg.coarsen.strength import strength
from amg.interp.air import restriction
from amg.sparse.survey import row_norms
from amg.warp import put

N = 24
C = np.arange(N) % 4 == 3


def restriction_of(dense, distance):
    A = as_matrix(sp.csr_array(dense))
    norms = row_norms(A.local)
    test, _ = strength(A, norms.diagonal, 0.0, absolute=True)
    return as_dense(restriction(A, norms, test, Splitting(A, put(C, np.int16)), distance, 0.0))


@pytest.mark.parametrize("phase", [1.0, 1 + 0.5j])
def test_restriction_is_a_neumann_series(lanes, phase):
    rng = np.random.default_rng(0)
    A = -phase * rng.random((N, N)) * (rng.random((N, N)) < 0.2)
    np.fill_diagonal(A, (abs(A).sum(1) + 1) * rng.choice([-1, 1], N) / phase)
    FF = A[~C][:, ~C]
    inverse = np.diag(1 / np.diag(FF))
    step = np.eye(len(FF)) - inverse @ FF
    Z = -A[C][:, ~C] @ (np.eye(len(FF)) + step + step @ step) @ inverse
    R = restriction_of(A, 3)
    np.testing.assert_array_equal(R[:, C], np.eye(C.sum()))
    np.testing.assert_allclose(R[:, ~C], Z, atol=1e-14)


def test_restriction_is_ideal_once_it_reaches_across_the_fine_points(lanes):
    speed = np.random.default_rng(0).uniform(1, 2, (N, 1))
    A = speed * (np.eye(N) - np.eye(N, k=-1))
    assert abs((restriction_of(A, 2) @ A)[:, ~C]).max() > 0.5
    np.testing.assert_allclose((restriction_of(A, 3) @ A)[:, ~C], 0, atol=1e-14)
