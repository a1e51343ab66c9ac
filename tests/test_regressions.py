"""Corners in which a default or an option has gone wrong."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from support import as_dense, as_matrix, host, noise, on, relative_residual
from test_update import drifted

import amg
from amg import aggregation, gallery
from amg.coarsen import greedy
from amg.multigrid import finest_level
from amg.options import Options
from amg.warp.cpu import Cpu


def with_hub(A, weight=1.0):
    """One more unknown, the last, which is coupled to all the others."""
    n = A.shape[0]
    column, corner = sp.csr_array(np.full((n, 1), -weight)), sp.csr_array([[weight * n + 1]])
    return sp.block_array([[A + weight * sp.eye_array(n), column], [column.T, corner]]).tocsr()


def test_many_threads_coarsen_a_mesh_that_has_no_order(monkeypatch):
    monkeypatch.setattr(greedy, "count_blocks", lambda n, least: min(32, n // 100))
    order = np.random.default_rng(0).permutation(16**3)
    M = amg.setup(gallery.poisson7(16)[order][:, order])
    assert M.options.coarsen == "greedy"
    assert M.levels[-1].rows <= M.options.max_coarse and M.operator_complexity < 1.5


def test_an_ordered_mesh_keeps_a_block_for_each_thread(monkeypatch):
    monkeypatch.setattr(greedy, "count_blocks", lambda n, least: 4)
    with Cpu().active():
        assert greedy._blocks(as_matrix(gallery.poisson7(16)).local) == 4


def test_leaves_that_come_before_their_mesh_do_not_stall_the_coarsening():
    links = -sp.kron(sp.eye_array(400), np.ones((20, 1)))
    mesh = gallery.poisson5(20) + 20 * sp.eye_array(400)
    A = sp.block_array([[sp.eye_array(8000), links], [links.T, mesh]]).tocsr()
    M = amg.setup(A, aggressive_levels=0)
    assert M.levels[-1].rows <= M.options.max_coarse and M.solve(noise(8400)).iterations <= 26
    assert amg.setup(A, aggressive_levels=0, coarsen="greedy").options.coarsen == "greedy"


@pytest.mark.parametrize("options", [{}, {"aggressive_levels": 0}])
def test_a_hub_in_the_last_row_is_coarse(device, options):
    A = with_hub(gallery.poisson5(40))
    M = amg.setup(on(device, A), **options)
    assert host(M.levels[0].splitting)[-1] and M.operator_complexity < 1.5


@pytest.mark.parametrize("block_size", [1, 2])
@pytest.mark.parametrize("weight", [1.0, 0.01])
def test_aggregation_does_not_fill_in_around_a_hub(device, either_defaults, weight, block_size):
    A = sp.kron(with_hub(gallery.poisson5(50), weight), np.eye(block_size) + 0.25, format="csr")
    M, b = amg.setup(on(device, A), method="aggregation", block_size=block_size), noise(A.shape[0])
    result = M.solve(on(device, b), fallback=False)
    assert M.operator_complexity < 2 and result.iterations <= 20
    assert relative_residual(A, result.x, b) <= 1e-8


@pytest.mark.parametrize("block_size", [1, 2])
def test_a_hub_keeps_its_tentative_row_at_every_width(lanes, block_size, monkeypatch):
    monkeypatch.setattr("amg.interp.smoothed.hub_length", lambda A: 10)
    A = sp.kron(with_hub(gallery.poisson5(5), 0.01), np.eye(block_size), format="csr")
    options = Options(method="aggregation", block_size=block_size, coarsen="pmis")
    made = aggregation.transfer(finest_level(as_matrix(A), options, {}, np.float64))
    P, vectors = as_dense(made.P), host(made.traits["vectors"]).reshape(-1, block_size)
    # Smoothing would change this, since the hub's row does not sum to zero.
    np.testing.assert_allclose(P[-block_size:] @ vectors, np.eye(block_size), atol=1e-12)


@pytest.mark.parametrize("options", [{"aggressive_interp": "ext+i"}, {"aggressive_paths": 2}])
def test_an_aggressive_option_is_obeyed_where_the_default_is_not_aggressive(device, options):
    A = on(device, gallery.anisotropic(30))
    assert amg.setup(A).options.aggressive_levels == 0
    assert amg.setup(A, **options).options.aggressive_levels == 1


def test_aggregation_refuses_greedy_coarsening():
    with pytest.raises(ValueError, match="coarsen='greedy' does not apply"):
        amg.setup(gallery.poisson5(20), method="aggregation", coarsen="greedy")


@pytest.mark.parametrize("start", ["uniform", "stored zeros"])
def test_an_update_has_room_for_terms_that_cancelled_at_setup(device, start):
    B = drifted(gallery.poisson7(10))
    A = gallery.poisson7(10)
    if start == "stored zeros":
        entries = A.tocoo()
        A.data[abs(entries.row - entries.col) == 100] = 0
    M = amg.setup(on(device, A), method="aggregation", max_coarse=20)
    M.update(on(device, B))
    for level, below in itertools.pairwise(M.levels):
        B = host(level.R) @ B @ host(level.P)
        assert abs(host(below.A) - B).max() <= 1e-12 * abs(B).max()


def test_a_complex_shift_does_not_blow_up_the_weights(device):
    A = gallery.poisson7(24)
    A.data *= np.random.default_rng(0).lognormal(0, 0.7, A.nnz)
    A = A + A.T
    A = A + sp.diags_array(0.1j - A.sum(1))
    M = amg.setup(on(device, A))
    assert max(abs(host(level.P.data)).max() for level in M.levels[:-1]) < 2


@pytest.mark.parametrize("degrees", [0, 2])
def test_an_anisotropy_along_the_grid_is_followed_on_every_level(device, either_defaults, degrees):
    A = amg.gallery.anisotropic(150, 1e-3, np.radians(degrees))
    assert amg.solve(on(device, A), on(device, noise(A.shape[0]))).iterations <= 16
