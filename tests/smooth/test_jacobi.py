import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from support import as_dense, as_matrix, host, on

import amg
from amg.smooth import jacobi
from amg.smooth.block_inverse import block_inverse
from amg.smooth.smoother import System
from amg.sparse.survey import row_norms
from amg.warp import put, to_host

N = 18
NODES = np.repeat(np.arange(8), [3, 1, 2, 3, 3, 2, 1, 3])
POINTS = np.arange(1, N, 3, dtype=np.int32)


def general(dtype):
    rng = np.random.default_rng(0)
    A = rng.standard_normal((N, N)) * (rng.random((N, N)) < 0.4) + 4 * np.eye(N)
    return A * np.exp(1j * rng.random((N, N))) if dtype is complex else A


def system_of(dense):
    A = as_matrix(sp.csr_array(dense))
    return System(A, row_norms(A.local), A.dtype)


@pytest.mark.parametrize("dtype", [float, complex])
def test_blocks_are_inverted_with_pivoting(lanes, dtype):
    A = general(dtype)
    A[:3, :3] = [[0, 2, 1], [3, 0, 1], [1, 1, 0]]
    A[6:9] *= [[1e-20], [1], [1e20]]
    system = system_of(A)
    M = as_dense(block_inverse(system.A.local, system.norms, put(NODES), 3))
    blocks = [np.linalg.inv(A[np.ix_(NODES == k, NODES == k)]) for k in range(8)]
    np.testing.assert_allclose(M, scipy.linalg.block_diag(*blocks), rtol=1e-11)


def test_a_singular_block_keeps_its_diagonal_and_an_empty_row_is_passed_over(lanes):
    A = scipy.linalg.block_diag([[2.0, -2], [-2, 2]], [[2, 0, 1], [0, 0, 0], [1, 0, 1]])
    system = system_of(A)
    M = as_dense(block_inverse(system.A.local, system.norms, put(np.array([0, 0, 1, 1, 1])), 3))
    expected = scipy.linalg.block_diag(np.eye(2) / 2, [[1, 0, -1], [0, 1, 0], [-1, 0, 2]])
    np.testing.assert_allclose(M, expected, atol=1e-14)


@pytest.mark.parametrize("kind", ["point", "block", "cf", "reduction"])
def test_sweeps_are_those_of_dense_arithmetic(lanes, kind):
    A = general(float) + 6 * np.eye(N)
    system, rng = system_of(A), np.random.default_rng(1)
    point, is_coarse = np.diag(1 / np.diag(A)), np.isin(np.arange(N), POINTS)
    if kind == "point":
        smoother, sweep = jacobi.weighted(system, 2, 1), [point]
    elif kind == "block":
        smoother = jacobi.weighted(system, 2, 1, put(NODES), 3)
        sweep = [np.linalg.inv(A * (NODES[:, None] == NODES))]
    else:
        smoother = jacobi.coarse_fine(system, 2, 1, put(POINTS), kind == "reduction")
        sweep = [point * ~is_coarse] * (1 + (kind == "reduction")) + [point * is_coarse]
    b, scale = rng.standard_normal(N), to_host(system.norms.scale)

    def swept(x, inverses, steps):
        for M, step in zip(inverses, steps, strict=True):
            x = x + step.omega * M @ (b - A @ x)
        return x

    down = smoother.down(put(scale * b), 1)
    x = swept(np.zeros(N), sweep[::-1] * 2, smoother.before)
    np.testing.assert_allclose(down.weight * to_host(down.x), x, atol=1e-13)
    np.testing.assert_allclose(to_host(down.residual), scale * (b - A @ x), atol=1e-13)
    up = smoother.up(put(scale * b), put(x.copy()), down.residual, 1, None, None)
    np.testing.assert_allclose(to_host(up), swept(x, sweep, smoother.after), atol=1e-13)


def test_the_weight_follows_the_spectrum(lanes):
    A = 0.2 * np.eye(N) + 0.8  # undamped Jacobi diverges
    (step,) = jacobi.weighted(system_of(A), 1, 0).before
    assert step.omega * np.linalg.eigvalsh(A).max() == pytest.approx(jacobi.REACH, rel=1e-6)


def cycle_of(device, A, **options):
    M = amg.setup(on(device, A), block_size=3, max_coarse=10, precision="double", **options)
    assert len(M.levels) > 1
    identity = on(device, np.eye(A.shape[0], dtype=A.dtype))
    columns = [host(M @ e) for e in identity]
    return np.array(columns).T, np.array([host(M.rmatvec(e)) for e in identity]).T


@pytest.mark.parametrize("smoother", ["jacobi", "cf-jacobi", "block-jacobi"])
def test_the_cycle_of_a_symmetric_matrix_is_symmetric_and_contracts(device, smoother):
    A = amg.gallery.elasticity(3)
    M, _ = cycle_of(device, A, smoother=smoother, sweeps=2)
    np.testing.assert_allclose(M, M.T, atol=1e-11)
    spectrum = np.linalg.eigvals(M @ A.toarray()).real
    assert spectrum.min() > 0 and spectrum.max() < 1.1


@pytest.mark.parametrize(
    "options",
    [
        {"smoother": "jacobi", "sweeps": (2, 1)},
        {"smoother": "cf-jacobi", "sweeps": (1, 0)},
        {"smoother": "block-jacobi", "sweeps": (1, 2)},
        {"method": "air"},
    ],
    ids=str,
)
def test_the_transposed_cycle_is_the_transpose(device, options):
    A = amg.gallery.elasticity(3)
    A.data *= np.random.default_rng(0).uniform(0.9, 1.1, A.nnz)
    M, transposed = cycle_of(device, A, **options)
    np.testing.assert_allclose(transposed, M.T, atol=1e-11 * abs(M).max())
