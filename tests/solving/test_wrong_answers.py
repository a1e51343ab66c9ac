import numpy as np
import pytest
import scipy.sparse as sp
import skfem
from skfem.models.elasticity import lame_parameters, linear_elasticity
from support import exact_residual, host, on, relative_residual
from systems import (
    KRYLOV,
    central_flow,
    chain,
    decades,
    diagonal,
    direct,
    error,
    held_by_rows,
    neumann,
    noise,
    penalised,
    resistors,
    saddle_point,
    shifted,
    solve,
)

import amg
from amg.gallery import convection, elasticity, poisson5


@pytest.mark.slow
def test_a_penalty_at_the_end_of_a_long_chain(device):
    held = 1e20 * np.eye(1, 10**6)[0]
    assert error(solve(device, chain(10**6, 0) + diagonal(held), held).x, np.ones(10**6)) < 1e-4


@pytest.mark.parametrize("krylov", KRYLOV)
@pytest.mark.parametrize("penalty", [1e8, 1e15, 1e30])
@pytest.mark.parametrize("value", [0.0, 1.0])
def test_penalty_rows(device, either_defaults, krylov, penalty, value):
    A, b = penalised(30, penalty, value)
    assert error(solve(device, A, b, krylov=krylov).x, direct(A, b)) < 1e-4


def test_a_steel_cantilever_under_a_penalty_that_is_mild_for_it(device, either_defaults):
    mesh = skfem.MeshQuad.init_tensor(np.linspace(0, 10, 41), np.linspace(0, 1, 5))
    basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementQuad2()))
    held = np.isin(np.arange(basis.N), basis.get_dofs(lambda x: x[0] == 0).all())
    A = linear_elasticity(*lame_parameters(2e11, 0.3)).assemble(basis) + diagonal(1e15 * held)
    A, exact = sp.csr_array(A), 1 + noise(basis.N)
    assert error(solve(device, A, A @ exact).x, exact) < 1e-4


@pytest.mark.parametrize(("conductivity", "far"), [(1e-4, 1e-4), (1e-6, 1e-6), (1e-6, 1.0)])
def test_rows_of_the_identity_beside_a_poor_conductor(device, either_defaults, conductivity, far):
    places = np.arange(300**2)
    held, rows = places < 300, np.where(places < 200 * 300, conductivity, far)
    A = held_by_rows(diagonal(rows) @ neumann(300), held)
    assert error(solve(device, A, 1.0 * held).x, np.ones(300**2)) < 3e-5


@pytest.mark.parametrize("krylov", ["cg", "gmres", "bicgstab"])
def test_penalty_rows_in_single_precision(device, krylov):
    A, b = penalised(30, 1e30)
    b[30:] -= 0.5
    result = solve(device, A.astype(np.float32), b.astype(np.float32), krylov=krylov)
    assert error(result.x, direct(A, b)) < 1e-4


def scaled_system(kind, n=30):
    """diag(left) K diag(right) over twelve decades, with the scales."""
    K, ones = poisson5(n), np.ones(n * n)
    u, v, smooth = decades(n * n, 12, 1), decades(n * n, 12, 2), np.logspace(-6, 6, n * n)
    few = np.where(noise(n * n, seed=3) < 0.02, 1e-12, 1)
    left, right = {
        "symmetric": (u, u),
        "rows": (u, ones),
        "columns": (ones, u),
        "both": (u, v),
        "smooth": (smooth, smooth),
        "few columns": (ones, few),
    }[kind]
    return K, left, right


@pytest.mark.parametrize("krylov", KRYLOV)
@pytest.mark.parametrize("kind", ["symmetric", "rows", "columns", "both", "smooth", "few columns"])
def test_twelve_decades_are_solved(device, either_defaults, kind, krylov):
    K, left, right = scaled_system(kind)
    A, c = diagonal(left) @ K @ diagonal(right), noise(len(left))
    if krylov == "cg" and left is not right:
        return refused_or_right(device, A, left * c, direct(K, c) / right, krylov=krylov)
    assert error(solve(device, A, left * c, krylov=krylov).x, direct(K, c) / right) < 1e-4


def refused_or_right(device, A, b, exact, **keywords):
    result = solve(device, A, b, raise_on_failure=False, **keywords)
    assert np.isfinite(result.x).all()
    assert error(result.x, exact) < 1e-4 if result.converged else result.cause


@pytest.mark.parametrize("fallback", [True, False])
@pytest.mark.parametrize("krylov", ["auto", "gmres", "bicgstab", "none"])
@pytest.mark.parametrize("kind", ["symmetric", "columns", "both", "smooth", "few columns"])
def test_a_small_residual_does_not_hide_a_large_error(device, kind, krylov, fallback):
    """Here the unknowns of the small columns leave almost no trace in b."""
    K, left, right = scaled_system(kind)
    A, exact = diagonal(left) @ K @ diagonal(right), noise(len(left))
    refused_or_right(device, A, A @ exact, exact, krylov=krylov, fallback=fallback, maxiter=300)


def test_unknowns_that_rounding_hides_are_reported(device):
    right = decades(900, 16, 1)
    A = poisson5(30) @ diagonal(right)
    with pytest.raises(amg.ConvergenceError, match="badly scaled"):
        solve(device, A, A @ noise(900))
    assert solve(device, A, A @ noise(900), criterion="residual").converged


@pytest.mark.parametrize("span", [12, 13, 14])
def test_the_tolerance_that_the_message_names_gives_a_direct_solvers_digits(device, span):
    A, exact = poisson5(40) @ diagonal(decades(1600, span, 1)), noise(1600)
    result = solve(device, A, A @ exact, raise_on_failure=False)
    if not result.converged:
        result = solve(device, A, A @ exact, rtol=float(result.cause.split("rtol=")[1]))
    assert error(result.x, exact) < 3 * error(direct(A, A @ exact), exact)


def test_a_small_badly_scaled_system(device):
    K, left, right = scaled_system("both", 8)
    result = solve(device, diagonal(left) @ K @ diagonal(right), left, fallback=False)
    assert error(result.x, direct(K, np.ones(64)) / right) < 1e-6


@pytest.mark.parametrize("krylov", KRYLOV)
@pytest.mark.parametrize("rtol", [1e-18, 0])
@pytest.mark.parametrize("A", [poisson5(30), neumann(30)], ids=["regular", "singular"])
def test_a_tolerance_below_rounding_ends_promptly(device, A, krylov, rtol):
    b = A @ noise(900)
    usual = solve(device, A, b, krylov=krylov).iterations
    with pytest.raises(amg.ConvergenceError, match="below what rounding") as caught:
        solve(device, A, b, rtol=rtol, krylov=krylov)
    result = caught.value.result
    assert (result.status, result.fallbacks) == ("stalled", ())
    assert result.iterations < 10 * usual
    assert relative_residual(A, result.x, b) < 1e-14


def test_single_precision_has_its_own_floor(device):
    A, b = poisson5(30).astype(np.float32), noise(900).astype(np.float32)
    with pytest.raises(amg.ConvergenceError, match=r"float32.*double precision") as caught:
        solve(device, A, b, rtol=1e-9)
    assert error(caught.value.result.x, direct(A.astype(float), b)) < 1e-6


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_an_x_that_single_precision_cannot_hold_is_named(device, size):
    A, b = (poisson5(20) / size).astype(np.float32), (noise(400) * size).astype(np.float32)
    with pytest.raises(amg.ConvergenceError, match="may not fit float32"):
        solve(device, A, b)
    assert error(solve(device, A, b.astype(float)).x, direct(A.astype(float), b)) < 1e-6


def signs(n):
    return diagonal(np.where(noise(n, seed=4) < 0.5, -1.0, 1.0))


HARD = {
    "indefinite": shifted(poisson5(24), -0.35),
    "very indefinite": shifted(poisson5(14), -3.9),
    "zero diagonal": sp.csr_array(sp.kron([[0, 1.0], [1, 0]], poisson5(12))),
    "mixed rows": signs(576) @ poisson5(24),
    "mixed blocks": sp.block_diag([poisson5(15), -poisson5(15)], "csr"),
    "saddle point": saddle_point(12),
    "skew": sp.diags_array([-1.0, 1.0], offsets=[-1, 1], shape=(200, 200), format="csr"),
    "flow": central_flow(24, 8),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_systems_are_solved_by_default(device, either_defaults, name):
    A = HARD[name]
    b = noise(A.shape[0])
    assert error(solve(device, A, b).x, direct(A, b)) < 1e-4


@pytest.mark.parametrize("krylov", ["cg", "bicgstab", "none"])
@pytest.mark.parametrize("name", HARD)
def test_unsuitable_methods_are_right_or_name_a_cause(device, name, krylov):
    A = HARD[name]
    b = noise(A.shape[0])
    refused_or_right(device, A, b, direct(A, b), krylov=krylov, maxiter=150)


@pytest.mark.parametrize(
    ("name", "krylov", "cause"),
    [
        ("very indefinite", "cg", "indefinite"),
        ("saddle point", "none", "zeros on its diagonal"),
        ("mixed rows", "cg", "CG needs a symmetric matrix.*both signs"),
    ],
)
def test_the_cause_is_named(device, name, krylov, cause):
    A = HARD[name]
    with pytest.raises(amg.ConvergenceError, match=cause):
        solve(
            device, A, noise(A.shape[0]), krylov=krylov, maxiter=20, fallback=False, max_coarse=150
        )


@pytest.mark.parametrize("krylov", ["cg", "bicgstab"])
def test_breakdown_is_named(device, krylov):
    A, b = diagonal(np.array([1.0, -1.0])), np.ones(2)
    if krylov == "bicgstab":
        A, b = sp.csr_array([[0, 1.0], [0, 0]]), np.array([1.0, 0])
    options = dict(krylov=krylov, max_coarse=0, smoother="l1-jacobi", sweeps=(1, 0), fallback=False)
    with pytest.raises(amg.ConvergenceError, match="broke down") as caught:
        solve(device, A, b, **options)
    assert np.isfinite(host(caught.value.result.x)).all()
    assert caught.value.result.iterations < 5


def test_bicgstab_solves_a_rotation_where_b_is_at_right_angles_to_its_image(device):
    options = dict(max_coarse=0, smoother="l1-jacobi", sweeps=(1, 0), fallback=False)
    A, b = sp.csr_array([[0, 1.0], [-1, 0]]), np.array([1.0, 0])
    assert error(solve(device, A, b, krylov="bicgstab", **options).x, [0, 1]) < 1e-7


@pytest.mark.parametrize("factor", [-1, 1e-60, 1e60, -1e110])
@pytest.mark.parametrize("A", [poisson5(30), convection(9)], ids=["cg", "bicgstab"])
def test_sign_and_units_do_not_matter(device, either_defaults, A, factor):
    b = noise(A.shape[0])
    usual, other = solve(device, A, b), solve(device, factor * A, b)
    assert (other.iterations, other.fallbacks) == (usual.iterations, ())
    assert error(other.x * factor, direct(A, b)) < 1e-6


@pytest.mark.parametrize("size", [1e-300, 1e-170, 1e170, 1e300])
def test_b_of_any_size(device, size):
    A, b = poisson5(20), noise(400)
    result = solve(device, A, size * b, np.full(400, size))
    assert error(result.x / size, direct(A, b)) < 1e-6
    assert result.residuals[0] / size == pytest.approx(np.linalg.norm(b - A.sum(1)))


@pytest.mark.parametrize(
    ("a_size", "b_size", "options"),
    [
        (1e-200, 1, {}),
        (1e200, 1, {}),
        (1e-60, 1, {"precision": "single"}),
        (1e-100, 1e300, {}),
        (1e100, 1e-300, {}),
        (1, np.array([1, 1e-310]), {}),
        (1, np.array([1e200, 1e-200]), {}),
    ],
)
def test_what_float64_cannot_hold_is_refused(device, a_size, b_size, options):
    with pytest.raises(ValueError, match="change the units"):
        solve(device, poisson5(20) * a_size, noise(400, 2) * b_size, **options)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("A", [poisson5(30), elasticity(5), neumann(30)], ids=range(3))
def test_the_cycle_is_linear_and_symmetric(device, either_defaults, A, seed):
    M = amg.setup(on(device, A))
    u, v = np.random.default_rng(seed).standard_normal((2, A.shape[0]))
    Mu, Mv, mixed = (host(M @ on(device, w)) for w in (u, v, 3 * u - 1e-3 * v))
    assert error(mixed, 3 * Mu - 1e-3 * Mv) < 1e-4
    assert abs(v @ Mu - u @ Mv) < 1e-5 * np.linalg.norm(Mu) * np.linalg.norm(v)
    assert u @ Mu > 0


def test_where_float32_stalls_float64_goes_on(device):
    """Beside an eigenvalue of 1e-9, the rounding of a float32 cycle outweighs the residual."""
    A, b = shifted(resistors(30), 1e-9), noise(900)
    options = dict(krylov="gmres", rtol=1e-3, drop_tolerance=0)
    limits = dict(fallback=False, maxiter=100, raise_on_failure=False)
    assert not solve(device, A, b, precision="mixed", **limits, **options).converged
    result = solve(device, A, b, **options)
    assert "precision='double'" in result.fallbacks[0]
    assert relative_residual(A, result.x, b) <= 1e-3


@pytest.mark.parametrize("krylov", ["auto", "gmres"])
@pytest.mark.parametrize("span", [10, 12])
def test_contrasts_beyond_float32_get_a_cycle_in_float64(device, either_defaults, span, krylov):
    A = chain(3000, span)
    result = solve(device, A, b := A @ noise(3000), krylov=krylov, rtol=1e-10)
    assert result.iterations < 80 and not result.fallbacks
    assert relative_residual(A, result.x, b) <= 1e-10


def test_an_update_follows_the_contrast_in_its_precision(device):
    mild, steep = (on(device, chain(3000, span)) for span in (6, 12))
    M = amg.setup(mild)
    M.update(steep)
    assert {level.options.precision for level in M.levels} == {"double"}
    M.update(mild)
    assert {level.options.precision for level in M.levels} == {"mixed"}


def test_penalty_rows_and_tiny_entries_are_no_contrast(device):
    tiny = sp.diags_array([1e-11, 1e-11], offsets=[-2, 2], shape=(1600, 1600))
    for other in (penalised(40, 1e20)[0] - tiny, chain(3000, 6)):
        assert amg.setup(other, device=device).options.precision == "mixed"


def test_a_matrix_that_is_inverted_whole_stays_in_double_precision(device):
    A, b = poisson5(12), noise(144)
    result = solve(device, A, b, rtol=1e-12)
    assert result.iterations == 1 and relative_residual(A, result.x, b) <= 1e-12


@pytest.mark.parametrize("krylov", ["auto", "gmres"])
def test_converged_holds_in_exact_arithmetic(device, krylov):
    """Nearly singular systems, at tolerances around what the rounding of A x can hide."""
    verdicts = set()
    for seed in range(60):
        rng, n = np.random.default_rng(seed), 2 + seed % 3
        A = n * np.eye(n) - 1 + np.diag(10 ** rng.uniform(-11, -7) * rng.random(n))
        b = rng.integers(1, 4, n).astype(float)
        result = solve(device, sp.csr_array(A), b, krylov=krylov, raise_on_failure=False)
        verdicts.add(result.converged)
        if result.converged:
            assert np.linalg.norm(exact_residual(A, result.x, b)) <= 1.1e-8 * np.linalg.norm(b)
    assert verdicts == {True, False}


def test_rounding_does_not_hide_the_error_of_a_small_scaled_system(device):
    """Where a direct solve loses digits too. The exact residual gives the error."""
    for seed in range(200):
        rng, n = np.random.default_rng(seed), 4 + seed % 3
        rows, columns = 10 ** (rng.choice([-6, 6], (2, n)) + rng.uniform(-0.3, 0.3, (2, n)))
        K = 2 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)
        A = rows[:, None] * K * columns
        b = A @ rng.uniform(1, 2, n)
        result = solve(device, sp.csr_array(A), b, raise_on_failure=False)
        correction = np.linalg.solve(K, exact_residual(A, result.x, b).real / rows) / columns
        if result.converged:
            assert error(result.x, host(result.x) + correction) < 1e-4
        else:
            assert "rounding" in result.cause


def right_or_says_why(device, A, exact):
    result = solve(device, sp.csr_array(A), A @ exact, raise_on_failure=False)
    if result.converged:
        assert error(result.x, exact) < 1e-4
    else:
        assert "scaled" in result.cause
    return result.converged


@pytest.mark.parametrize(("span", "power"), [(9, -1), (12, -1), (12, -0.5)])
def test_a_gradual_scaling_of_the_columns_that_the_rows_hide(device, span, power):
    units = np.repeat(np.logspace(-span / 2, span / 2, 30), 30)
    A = diagonal(units**power) @ poisson5(30) @ diagonal(units)
    assert right_or_says_why(device, A, 1 + noise(900) / 4)


ARCH = 10 ** (12 * np.sin(np.linspace(0, np.pi, 2000)) - 6)


def line(west, east=1.0, n=2000):
    return sp.diags_array([-west, west + east, -east], offsets=[-1, 0, 1], shape=(n, n))


@pytest.mark.parametrize("krylov", ["auto", "gmres"])
@pytest.mark.parametrize("power", [-1, -0.5])
@pytest.mark.parametrize("west", [1.0, 1.02])
def test_such_a_scaling_along_a_chain(device, either_defaults, west, power, krylov):
    A, exact = diagonal(ARCH**power) @ line(west) @ diagonal(ARCH), (2 + noise(2000)) / ARCH
    assert error(solve(device, A, A @ exact, krylov=krylov).x, exact) < 1e-5
    assert error(solve(device, A.T, A @ exact, krylov=krylov, transpose=True).x, exact) < 1e-5


@pytest.mark.parametrize(("west", "east"), [(1.2, 1.0), (6.0, 1.0), (1.0, 0.0)])
@pytest.mark.parametrize("units", [ARCH, 1 / ARCH, np.logspace(6, -6, 2000)], ids=range(3))
def test_such_a_scaling_along_a_flow(device, either_defaults, west, east, units):
    A = diagonal(1 / units) @ line(west, east) @ diagonal(units)
    right_or_says_why(device, A, (2 + noise(2000)) / units)


@pytest.mark.parametrize("span", [3, 4])
def test_a_mild_scaling_of_a_long_chain(device, either_defaults, span):
    units = 10 ** -(span * np.sin(np.linspace(0, np.pi, 5000)))
    A, exact = line(1.0, n=5000) @ diagonal(units), np.random.default_rng(0).uniform(1, 2, 5000)
    assert error(solve(device, A, A @ exact).x, exact) < 1e-4


def test_a_correction_that_has_not_gained_is_followed_by_another(device):
    units, K = np.logspace(-4, 4, 1200), line(1.0, n=1200) * (1 + 0.5j) + 1e-6j * sp.eye_array(1200)
    A, exact = diagonal(units) @ K @ diagonal(units), np.random.default_rng(0).uniform(1, 2, 1200)
    assert error(solve(device, A, A @ exact).x, exact) < 1e-4


def test_a_scaled_singular_matrix_needs_no_option(device, either_defaults):
    units = np.repeat(np.logspace(0, 5, 30), 30)
    A = diagonal(1 / units) @ neumann(30) @ diagonal(units)
    b = A @ ((2 + noise(900)) / units)
    assert relative_residual(A, solve(device, A, b).x, b) <= 1e-8


@pytest.mark.parametrize("seed", range(6))
def test_nor_does_one_with_uneven_columns(device, either_defaults, seed):
    A = (line(1.0) - diagonal(line(1.0).sum(1))) @ diagonal(decades(2000, 3, seed))
    b = A @ (1 + noise(2000))
    assert relative_residual(A, solve(device, A, b).x, b) <= 1e-8


def test_an_exact_guess_is_taken_under_a_hidden_scaling(device):
    A, exact = diagonal(1 / ARCH) @ line(1.0) @ diagonal(ARCH), (2 + noise(2000)) / ARCH
    assert solve(device, A, A @ exact, exact, maxiter=0).converged
    # Its residual lies where the unknowns are smallest.
    wrong = exact + 1e-2 * np.minimum(np.linspace(0, 1, 2000), np.linspace(1, 0, 2000)) / ARCH
    assert error(solve(device, A, A @ exact, wrong).x, exact) < 1e-5


def test_a_flow_whose_back_couplings_all_but_vanish(device):
    A = line(600.0, 1e-258) - 0.1 * sp.eye_array(2000)
    assert error(solve(device, A, np.ones(2000)).x, direct(A, np.ones(2000))) < 1e-6
    right_or_says_why(device, A - 8 * sp.eye_array(2000), np.ones(2000))


def test_a_shifted_vortex_is_not_taken_for_a_scaling(device):
    places, eye = np.linspace(-0.5, 0.5, 50)[1:-1], sp.eye_array(48)
    slope = sp.diags_array([-24.5, 24.5], offsets=[-1, 1], shape=(48, 48))
    flow = sp.kron(diagonal(places), slope) - sp.kron(slope, diagonal(places))
    A = sp.csr_array(7.2 * poisson5(48) + 2 * flow - 2 * sp.kron(eye, eye))
    assert error(solve(device, A, np.ones(2304)).x, direct(A, np.ones(2304))) < 1e-6


def test_rounding_is_not_taken_for_a_gain(device, either_defaults):
    units, K = 10 ** (12 * (0.5 - np.linspace(0, 1, 6000))), line(1.0, n=6000)
    A = sp.csr_array(diagonal(units) @ K @ diagonal(units))
    b = A @ (exact := np.random.default_rng(0).uniform(1, 2, 6000))
    # The rounding of b has moved the solution.
    exact += direct(K, (b - A.astype(np.longdouble) @ exact).astype(float) / units) / units
    result = solve(device, A, b, raise_on_failure=False)
    assert error(result.x, exact) < 1e-4 if result.converged else "uncertain" in result.cause


@pytest.mark.parametrize("rows", [1, 1e-10])
def test_multipliers_in_small_units(device, rows):
    B = sp.csr_array((np.ones(3), ([0, 1, 2], [3, 10, 20])), shape=(3, 400))
    A = sp.block_array([[poisson5(20), 1e-10 * B.T], [rows * B, None]])
    right_or_says_why(device, A, 1 + noise(403) / 4)


@pytest.mark.parametrize("peclet", [0.5, 1.5, 20])
def test_central_differences_are_not_taken_for_a_scaling(device, peclet):
    line = sp.diags_array([-1.0 - peclet, 2, peclet - 1.0], offsets=[-1, 0, 1], shape=(40, 40))
    A, x = sp.csr_array(sp.kronsum(line, line)), noise(1600)
    guess = on(device, x * (1 + 1e-10 * noise(1600, seed=1)))
    assert solve(device, A, A @ x, x0=guess).iterations == 0
