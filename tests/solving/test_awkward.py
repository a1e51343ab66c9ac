"""Everyday systems on which the usual choices fail, and which the defaults have to notice."""

import numpy as np
import pytest
import scipy.sparse as sp
from support import host, on, relative_residual
from systems import (
    circuit,
    decades,
    diagonal,
    direct,
    error,
    laplacian,
    noise,
    reaction,
    rescaled,
    shifted,
    solve,
)

import amg
from amg import gallery


def steps(device, A, b=None, **keywords):
    """Those of the first attempt, which has to give a right answer."""
    b = np.ones(A.shape[0]) if b is None else b
    result = solve(device, A, b, **keywords)
    assert relative_residual(A, result.x, b) <= 1e-8 and not result.fallbacks
    return result.iterations


@pytest.mark.parametrize("method", [None, "aggregation"])
@pytest.mark.parametrize("span", [0.3, 1])
@pytest.mark.parametrize("n", [60, 150])
def test_scaled_unknowns_cost_no_more_steps(device, either_defaults, n, span, method):
    A = gallery.poisson5(n)
    plain = steps(device, A, method=method)
    assert steps(device, -rescaled(A, span), method=method) <= 1.2 * plain + 2


@pytest.mark.parametrize("span", [3, 4, 6])
def test_units_that_jump_over_several_decades(device, either_defaults, span):
    A = rescaled(gallery.poisson5(60), span)
    assert steps(device, A, A @ (noise(3600) / A.diagonal() ** 0.5)) <= 35


def test_a_small_diagonal_that_no_units_explain(device, either_defaults):
    M = amg.setup(
        on(device, shifted(gallery.poisson5(30), -3.99999)), smoother="jacobi", max_row_sum=1
    )
    assert M.options.rescale_sweeps and np.isfinite(host(M @ on(device, noise(900)))).all()


@pytest.mark.parametrize("n", [60, 150])
def test_a_matrix_that_is_scaled_to_a_unit_diagonal(device, either_defaults, n):
    links = sp.triu(gallery.poisson5(n), 1).tocoo()
    A = laplacian(links.row, links.col, decades(links.nnz, 1.5, 0), n * n)
    A = A + diagonal(1.0 * (np.arange(n * n) < n))
    units = diagonal(A.diagonal() ** -0.5)
    assert steps(device, sp.csr_array(units @ A @ units)) <= 1.5 * steps(device, A)


def test_the_levels_of_a_scaled_matrix_are_in_the_callers_scale(device):
    A = rescaled(gallery.poisson5(24), 1)
    M = amg.setup(on(device, A), max_coarse=30)
    for factor in 1, 3:
        fine, coarse = M.levels[:2]
        P, R = host(fine.P), host(fine.R)
        assert abs(host(fine.A) - factor * A).max() == 0 and abs(R - P.T).max() == 0
        assert abs(host(coarse.A) - factor * R @ A @ P).max() < 1e-12 * abs(host(coarse.A)).max()
        M.update(on(device, 3 * A))


@pytest.mark.parametrize("unit", [1e24, 1e-80])
def test_the_units_of_a_scaled_matrix_do_not_matter(device, unit):
    A = rescaled(gallery.poisson5(60), 1)
    assert abs(steps(device, unit * A) - steps(device, A)) <= 1


def test_the_options_in_force_give_the_same_hierarchy_again(device):
    A = rescaled(gallery.poisson5(60), 1)
    options = amg.setup(on(device, A)).options
    assert options.rescale_sweeps and steps(device, A, **options.given()) <= 20
    assert steps(device, A, rescale_sweeps=0) > 40


def test_rescaling_is_not_for_every_matrix(device):
    L, eye = gallery.poisson5(30), sp.eye_array(900)
    indefinite = sp.block_array([[L, -eye], [-eye, -L]], format="csr")
    assert not amg.setup(on(device, indefinite)).options.rescale_sweeps
    for A, keywords in [
        (gallery.convection(9), {}),
        (L, {"method": "air"}),
        (L, {"near_nullspace": np.ones(900)}),
    ]:
        with pytest.raises(ValueError, match="rescale_sweeps"):
            amg.setup(on(device, A), rescale_sweeps=8, **keywords)


def test_a_given_interpolation_is_that_of_the_matrix_itself(device):
    M = amg.setup(on(device, rescaled(gallery.poisson5(24), 1)), interp="direct")
    at_coarse_points = host(M.levels[0].P)[host(M.levels[0].splitting)]
    assert (at_coarse_points != sp.eye_array(M.levels[1].rows)).nnz == 0


@pytest.mark.parametrize(("rate", "most"), [(1, 12), (100, 22)])
@pytest.mark.parametrize("n", [40, 110])
def test_species_that_react(device, either_defaults, n, rate, most):
    assert steps(device, reaction(n, rate), block_size=2) <= most


def test_a_solid_a_slow_reaction_and_a_given_option_keep_the_classical_method(device):
    flow = sp.kron(gallery.convection(8), np.eye(2))
    exchange = sp.kron(sp.eye_array(512), [[1, -1], [-1, 1]]) * 0.01 * flow.diagonal().min()
    for A, keywords in [
        (sp.csr_array(flow + exchange), {"block_size": 2}),
        (gallery.elasticity(6), {"block_size": 3}),
        (reaction(20, 1), {"block_size": 2, "theta": 0.5}),
    ]:
        assert amg.setup(on(device, A), **keywords).options.method == "classical"


@pytest.mark.parametrize("n", [50, 120])
def test_a_circuit_with_some_capacitors(device, either_defaults, n):
    assert steps(device, circuit(n), noise(n * n)) <= 50


def test_pagerank(device, either_defaults):
    n, rng = 10_000, np.random.default_rng(0)
    pages = np.repeat(np.arange(n), 4)
    targets = (pages * rng.random(4 * n) ** 2).astype(int)  # old pages are linked most
    links = sp.csr_array((np.full(4 * n, 0.25), (targets, pages)), (n, n))
    assert steps(device, shifted(-0.85 * links, 1)) <= 30


def test_steel_that_is_moved_by_rows_of_the_identity(device, either_defaults):
    """The first step raises the residual by eleven decades, and rounding keeps it above 1e-8."""
    n = 10
    held, points = np.arange(3 * n**3) < 3 * n**2, np.indices((n, n, n)).reshape(3, -1).T
    A = sp.csr_array(diagonal(2e11 * ~held) @ gallery.elasticity(n) + diagonal(1.0 * held))
    b, modes = 1e-3 * held, amg.rigid_body_modes(points)
    result = solve(device, A, b, near_nullspace=on(device, modes), raise_on_failure=False)
    assert "rounding" in result.cause and not result.fallbacks
    assert error(result.x, direct(diagonal(1 / A.diagonal()) @ A, b)) < 1e-9


def test_rollers_break_up_nodes_without_filling_the_coarse_levels(device, either_defaults):
    n = 12
    points = np.indices((n, n, n)).reshape(3, -1).T
    free = (points > 0).ravel()  # each of three faces slides in its own plane
    A, modes = gallery.elasticity(n)[free][:, free], amg.rigid_body_modes(points)[free]
    M = amg.setup(on(device, A), near_nullspace=on(device, modes))
    assert M.operator_complexity < 2.3
    assert M.solve(on(device, np.ones(free.sum()))).iterations <= 20


def test_a_fallback_stops_coarsening_before_waves_are_lost():
    A = shifted(gallery.poisson5(150), -0.12 * (1 + 0.5j))
    result = amg.solve(A, noise(150**2))
    assert "max_coarse=1250" in result.fallbacks[-1] and result.iterations <= 50
