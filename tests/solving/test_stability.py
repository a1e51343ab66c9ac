"""Matrices on which a sweep of Gauss-Seidel grows without bound."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import gmres
from support import host, on
from systems import central_flow, decades, diagonal, direct, error, noise, shifted

import amg
from amg.gallery import elasticity, poisson5

UNSTABLE = {
    "flow": central_flow(60, 8),
    "helmholtz": shifted(poisson5(100), -1),
    "skew": sp.diags_array([-1, 0.5, 1], offsets=[-1, 0, 1], shape=(999, 999), format="csr"),
    "dense": sp.csr_array(np.random.default_rng(0).standard_normal((250, 250))),
}


@pytest.mark.parametrize("name", UNSTABLE)
def test_the_default_cycle_stays_bounded(device, name):
    A = UNSTABLE[name]
    b = noise(A.shape[0])
    z = host(amg.setup(on(device, A)) @ on(device, b))
    assert np.linalg.norm(A @ z) < 1e4 * np.linalg.norm(b)


def test_scipy_solves_a_fast_flow_also_after_an_update():
    A, b = UNSTABLE["flow"], noise(3600)
    updated = amg.setup(central_flow(60, 0.5))
    assert updated.options.smoother == "gauss-seidel"
    updated.update(A)
    for M in (amg.setup(A), updated):
        assert M.options.smoother == "l1-jacobi"
        assert error(gmres(A, b, rtol=1e-8, restart=200, maxiter=3, M=M)[0], direct(A, b)) < 1e-6


def test_a_given_smoother_is_kept_and_its_overflow_named():
    M = amg.setup(UNSTABLE["flow"], smoother="gauss-seidel")
    assert M.options.smoother == "gauss-seidel"
    with pytest.raises(ValueError, match="Gauss-Seidel diverges"):
        M @ noise(3600)


def test_definite_matrices_keep_gauss_seidel():
    units = diagonal(decades(900, 12, 1))
    for A in (elasticity(5), units @ poisson5(30) @ units):
        M = amg.setup(A)
        assert M.options.smoother == "gauss-seidel" and np.isfinite(M @ noise(A.shape[0])).all()


def test_an_update_to_an_indefinite_matrix_gets_the_trial_too():
    K = amg.gallery.poisson5(60)
    M = amg.setup(K, device="cpu")
    M.update(K - sp.eye_array(3600))
    assert abs(M @ np.ones(3600)).max() < 1e6
