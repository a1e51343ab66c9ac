"""Methods through the public calls: what they take, what they show and what they refuse."""

import numpy as np
import pytest
import scipy.sparse as sp
from support import host, on, relative_residual

import amg
from amg.gallery import elasticity, poisson5
from amg.warp.emulator import Emulator


def modes(n):
    return amg.rigid_body_modes(np.indices((n, n, n)).reshape(3, -1).T + np.array([1, 0, 0]))


def solved(device, A, b=None, **options):
    b = np.random.default_rng(0).random(A.shape[0]) if b is None else b
    result = amg.solve(on(device, A), on(device, b), fallback=False, **options)
    assert relative_residual(A, result.x, b) <= 1e-8
    return result.iterations


@pytest.mark.parametrize("dim", [2, 3])
def test_rigid_body_modes_span_the_motions_that_keep_distances(device, dim):
    points = np.random.default_rng(0).random((7, dim))
    B = host(amg.rigid_body_modes(on(device, points)))
    assert B.shape == (7 * dim, 3 * dim - 3) and np.linalg.matrix_rank(B) == B.shape[1]
    for motion in B.T.reshape(-1, 7, dim):
        stretch = ((motion[:, None] - motion) * (points[:, None] - points)).sum(2)
        np.testing.assert_allclose(stretch, 0, atol=1e-15)


@pytest.mark.parametrize(
    ("points", "error", "message"),
    [
        (np.zeros(6), ValueError, "shape"),
        (np.zeros((3, 10)), ValueError, "shape"),
        ([[0, 0], [1, np.nan]], ValueError, "row 1"),
        (np.zeros((4, 2), complex), TypeError, "real"),
    ],
)
def test_bad_coordinates(points, error, message):
    with pytest.raises(error, match=f"coordinates.*{message}"):
        amg.rigid_body_modes(points)


def test_modes_select_aggregation_on_whole_nodes_and_levels_are_galerkin(device):
    A = elasticity(8)
    M = amg.setup(on(device, A), near_nullspace=on(device, modes(8)), max_coarse=30)
    fine, coarse = M.levels[:2]
    assert M.options.method == "aggregation" and fine.splitting is None
    labels = host(fine.aggregates).reshape(-1, 3)
    assert (labels == labels[:, :1]).all() and set(labels[:, 0]) == set(range(coarse.rows // 6))
    P = host(fine.P)
    assert abs(host(fine.R) - P.T).max() == 0
    assert abs(host(coarse.A) - P.T @ A @ P).max() < 1e-13
    assert M.levels[-1].aggregates is None
    assert amg.setup(on(device, poisson5(20))).levels[0].aggregates is None


def test_modes_beat_constants(device):
    A = elasticity(10)
    constants = solved(device, A, method="aggregation", block_size=3)
    assert solved(device, A, near_nullspace=modes(10)) < 0.7 * constants < 30


@pytest.mark.parametrize("penalty", [1e12, 1e30])
def test_penalty_rows_cost_aggregation_little(device, penalty):
    A = elasticity(8)
    fixed = np.random.default_rng(0).random(A.shape[0]) < 0.03
    A = sp.csr_array(A + sp.diags_array(penalty * fixed))
    assert solved(device, A, near_nullspace=modes(8)) <= 18


@pytest.mark.parametrize("kind", ["signs", "phases"])
def test_a_near_null_vector_undoes_a_change_of_gauge(device, kind):
    rng = np.random.default_rng(0)
    gauge = rng.choice([-1.0, 1.0], 2500) if kind == "signs" else np.exp(6j * rng.random(2500))
    A = sp.csr_array(sp.diags_array(gauge) @ poisson5(50) @ sp.diags_array(gauge.conj()))
    assert solved(device, A, near_nullspace=gauge) <= 15


def test_aggregation_of_a_singular_matrix(device):
    A = sp.csr_array(sp.csgraph.laplacian(-sp.block_diag([poisson5(30), poisson5(2), [[0]]])))
    b = A @ np.random.default_rng(0).random(A.shape[0])
    assert solved(device, A, b, method="aggregation") <= 15


@pytest.mark.parametrize("method", ["aggregation", "air"])
def test_a_diagonal_matrix_has_nothing_to_coarsen(device, method):
    A = sp.diags_array(np.arange(1.0, 400), format="csr")
    assert solved(device, A, method=method) <= 2


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"method": "classical", "near_nullspace": np.ones(16)}, "near_nullspace.*'classical'"),
        ({"method": "air", "near_nullspace": np.ones(16)}, "near_nullspace.*'air'"),
        ({"method": "air", "aggressive_levels": 1}, "aggressive_levels.*'air'"),
        ({"near_nullspace": np.ones(16), "interp": "ext"}, "interp.*near_nullspace selects"),
        ({"method": "aggregation", "aggressive_paths": 2}, "aggressive_paths"),
        ({"method": "aggregation", "max_elements": 4}, "max_elements"),
        ({"method": "aggregation", "trunc_factor": 0.1}, "trunc_factor"),
        ({"method": "aggregation", "max_row_sum": 0.9}, "max_row_sum"),
        ({"method": "aggregation", "drop_tolerance": 0.01}, "drop_tolerance"),
        ({"method": "aggregation", "dof_func": np.zeros(16, int)}, "dof_func"),
        ({"method": "aggregation", "coarsen": "rs"}, "coarsen='rs'"),
        ({"method": "aggregation", "smoother": "cf-jacobi"}, "smoother='cf-jacobi'"),
        ({"aggressive_levels": 0, "aggressive_interp": "ext"}, "aggressive_interp"),
        ({"smoother": "block-jacobi"}, "needs block_size"),
        ({"near_nullspace": np.ones(15)}, "near_nullspace.*shape"),
        ({"near_nullspace": np.ones((16, 0))}, "near_nullspace.*columns"),
        ({"near_nullspace": np.zeros(16)}, "near_nullspace.*zeros"),
        ({"near_nullspace": np.r_[np.ones(15), np.inf]}, "near_nullspace.*row 15"),
        ({"near_nullspace": np.ones(16, complex)}, "near_nullspace is complex"),
    ],
)
def test_what_cannot_be_obeyed_is_refused_by_name(options, named):
    with pytest.raises((ValueError, TypeError), match=named):
        amg.setup(poisson5(4), **options)


def test_switching_off_what_a_method_lacks_is_obeyed():
    off = {"aggressive_levels": 0, "max_elements": 0, "drop_tolerance": 0, "max_row_sum": 1}
    A = poisson5(20)
    assert solved("cpu", A, method="aggregation", **off) == solved("cpu", A, method="aggregation")


@pytest.mark.parametrize("option", [{"coarsen": "hmis"}, {"smoother": "gauss-seidel"}], ids=str)
def test_sequential_options_are_refused_on_warps(option):
    with pytest.raises(ValueError, match="CPU only; on a GPU use"):
        amg.setup(poisson5(4), device=Emulator(), **option)
