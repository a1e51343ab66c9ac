"""Iteration counts at two sizes, so that a lost convergence rate fails. Each bound is the count
that was seen, plus a tenth or at least one."""

import functools

import numpy as np
import pytest
import scipy.sparse as sp
from support import on, relative_residual
from systems import (
    diagonal,
    direct,
    error,
    faulted,
    graded,
    laplacian,
    noise,
    random_walk,
    shifted,
    solve,
)

import amg
from amg import gallery, levels

BASE = {
    "method": "classical",
    "theta": 0.25,
    "coarsen": "pmis",
    "aggressive_levels": 0,
    "interp": "ext+i",
    "max_elements": 4,
    "drop_tolerance": 0,
    "smoother": "chebyshev",
    "sweeps": 2,
    "cycle": "v",
    "max_coarse": 50,
}


@functools.cache
def advection(n):
    u, v = np.cos(np.pi / 5), np.sin(np.pi / 5)
    return gallery.stencil_matrix(np.array([[0, -v, 0], [-u, u + v, 0], [0, 0, 0]]), n)


poisson5, elasticity = functools.cache(gallery.poisson5), functools.cache(gallery.elasticity)


def iterations(device, A, **options):
    sequential = {"hmis", "rs", "gauss-seidel"} & {options.get("coarsen"), options.get("smoother")}
    if sequential and device != "cpu":
        pytest.skip("for the CPU only")
    b = np.random.default_rng(0).random(A.shape[0])
    result = amg.solve(on(device, A), on(device, b), fallback=False, **options)
    assert relative_residual(A, result.x, b) <= 1e-8
    return result.iterations


def check(counts, bounds):
    assert np.less_equal(counts, bounds).all(), counts


@pytest.mark.parametrize(
    ("options", "bounds"),
    [
        ({"coarsen": "pmis"}, (9, 10)),
        ({"coarsen": "hmis"}, (8, 9)),
        ({"coarsen": "rs"}, (8, 9)),
        ({"coarsen": "rs", "interp": "direct"}, (8, 8)),
        ({"coarsen": "rs", "interp": "classical"}, (8, 8)),
        ({"interp": "direct"}, (14, 25)),
        ({"interp": "direct-bamg"}, (14, 24)),
        ({"interp": "one-point"}, (23, 54)),
        ({"interp": "classical"}, (14, 25)),
        ({"interp": "ext"}, (10, 11)),
        ({"interp": "ext+e"}, (9, 10)),
        ({"interp": "multipass"}, (14, 25)),
        ({"aggressive_levels": 1, "aggressive_interp": "multipass"}, (19, 23)),
        ({"aggressive_levels": 1, "aggressive_interp": "ext+e"}, (14, 15)),
        ({"smoother": "l1-jacobi", "sweeps": 1}, (14, 17)),
        ({"smoother": "jacobi", "sweeps": 1}, (11, 12)),
        ({"smoother": "cf-jacobi", "sweeps": 1}, (10, 11)),
        ({"smoother": "gauss-seidel", "sweeps": 1}, (10, 11)),
        ({"cycle": "w", "interp": "direct"}, (12, 15)),
        ({"cycle": "f", "interp": "direct", "krylov": "gmres"}, (12, 17)),
    ],
    ids=str,
)
def test_classical(device, options, bounds):
    check([iterations(device, poisson5(n), **BASE | options) for n in (40, 160)], bounds)


@pytest.mark.parametrize(
    ("options", "bounds"),
    [
        ({"coarsen": "pmis", "smoother": "chebyshev", "sweeps": 2}, (10, 13)),
        ({"coarsen": "hmis", "smoother": "gauss-seidel", "sweeps": 1}, (11, 13)),
        ({"coarsen": "pmis", "smoother": "jacobi", "sweeps": 1, "cycle": "w"}, (14, 15)),
    ],
    ids=str,
)
def test_aggregation(device, options, bounds):
    counts = [iterations(device, poisson5(n), method="aggregation", **options) for n in (40, 160)]
    check(counts, bounds)


@pytest.mark.parametrize(
    ("options", "bounds"),
    [
        ({}, (17, 18)),  # the device's defaults
        ({"coarsen": "pmis", "smoother": "chebyshev", "sweeps": 2}, (14, 15)),
        ({"coarsen": "hmis", "smoother": "gauss-seidel", "sweeps": 1}, (13, 15)),
        ({"coarsen": "pmis", "smoother": "block-jacobi", "sweeps": 1}, (19, 20)),
    ],
    ids=str,
)
def test_elasticity_with_rigid_body_modes(device, options, bounds):
    counts = []
    for n in (8, 16):
        modes = amg.rigid_body_modes(np.indices((n, n, n)).reshape(3, -1).T)
        counts.append(iterations(device, elasticity(n), near_nullspace=modes, **options))
    check(counts, bounds)


def test_classical_with_block_jacobi(device):
    options = BASE | {"block_size": 3, "smoother": "block-jacobi", "sweeps": 1}
    check([iterations(device, elasticity(n), **options) for n in (8, 16)], (24, 26))


@pytest.mark.parametrize(
    ("options", "bounds"),
    [({}, (7, 9)), ({"krylov": "gmres"}, (12, 13)), ({"krylov": "none"}, (12, 15))],
    ids=str,
)
def test_air_on_advection(device, options, bounds):
    check([iterations(device, advection(n), method="air", **options) for n in (60, 240)], bounds)


def test_default_dropping_does_not_cut_regions_loose(device, either_defaults):
    """The larger size is one at which the defaults drop entries of a matrix without walls."""
    check([iterations(device, faulted(n)) for n in (24, 40)], (19, 21))


def test_pmis_and_chebyshev_in_a_fast_flow(device, either_defaults):
    options = {"coarsen": "pmis", "smoother": "chebyshev"}
    flows = [gallery.convection(n, peclet=1000) for n in (12, 24)]
    check([iterations(device, A, **options) for A in flows], (13, 16))


def test_default_dropping_keeps_the_cycle_of_a_random_graph_definite(device, either_defaults):
    n, rng = 34_000, np.random.default_rng(0)
    A = shifted(laplacian(*rng.integers(n, size=(2, 10 * n)), np.ones(10 * n), n), 1e-3)
    assert amg.setup(A, device=device).options.drop_tolerance > 0
    check(iterations(device, A), 12)


def test_a_mesh_that_is_stretched_only_in_parts(device, either_defaults):
    check([iterations(device, graded(n)) for n in (100, 300)], (18, 22))


def test_a_matrix_whose_columns_sum_to_zero(device, either_defaults):
    results = [solve(device, *random_walk(n, 0.3), fallback=False) for n in (50, 200)]
    check([result.iterations for result in results], (11, 16))
    A, b = random_walk(100, 1.0)
    assert error(solve(device, A, b).x, direct(A, b)) < 1e-6
    M, b = amg.setup(A * (1 + 0.1j), device=device), noise(b.size)
    M.update(2 * A)
    assert error(M.solve(b, transpose=True, rtol=1e-6).x, direct(2 * A.T, b)) < 1e-4


@pytest.mark.parametrize("penalty", [0.0, 1e20])
def test_a_point_source_is_no_harder_than_a_spread_one(device, either_defaults, penalty):
    """BiCGStab all but breaks down if its shadow residual is the source alone."""
    A = random_walk(60, 1.0)[0]
    n = A.shape[0]
    M = amg.setup(A + diagonal(penalty * (np.arange(n) == n // 2)), device=device)
    B = np.column_stack([noise(n), np.eye(n, 5), np.eye(n, 2, 2 - n)])
    spread, *points = (M.solve(b, fallback=False).iterations for b in B.T)
    assert max(points) <= 1.5 * spread


def test_a_fast_flow_into_a_sink_keeps_its_own_interpolation(device, either_defaults):
    speed = 50 * (0.5 - np.arange(1, 190) / 190)
    W = sp.diags_array([1 + speed.clip(0), 1 + (-speed).clip(0)], offsets=[-1, 1]).tocsr()
    line = diagonal(W.sum(0) + 27 * np.isin(np.arange(190), (0, 189))) - W
    check(iterations(device, shifted(sp.kronsum(line, line), 0.01), krylov="none"), 165)


def test_a_tree(device, either_defaults):
    """Each node hangs on an earlier one, and the early ones become hubs."""
    nodes = np.arange(1, 40_000)
    parents = (nodes * noise(nodes.size) ** 2).astype(int)
    A = shifted(laplacian(nodes, parents, np.ones(nodes.size), 40_000), 1e-4)
    check(iterations(device, A), 38)


@pytest.mark.parametrize("A", [poisson5(60), gallery.convection(15)], ids=["cg", "bicgstab"])
def test_one_solve_only_smooths_under_a_dominant_diagonal(device, either_defaults, monkeypatch, A):
    short_step = A + diagonal(0.12 * A.diagonal())
    assert len(amg.setup(short_step, device=device).levels) > 1
    monkeypatch.setattr(levels, "_transfer", None)
    check(iterations(device, short_step), 20)


def test_one_solve_only_smooths_pagerank(device, either_defaults, monkeypatch):
    rng, n = np.random.default_rng(0), 5000
    targets = (n * rng.random(4 * n) ** 4).astype(int)  # a few pages get most of the links
    links = sp.csr_array((np.full(4 * n, 0.25), (targets, np.arange(4 * n) // 4)), (n, n))
    monkeypatch.setattr(levels, "_transfer", None)
    check(iterations(device, sp.eye_array(n) - 0.85 * links), 15)
