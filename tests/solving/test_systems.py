"""Complex systems, transposes, several right-hand sides, and the controls of a solve."""

import numpy as np
import pytest
import scipy.sparse as sp
from support import host, on, relative_residual
from systems import (
    KRYLOV,
    central_flow,
    complex_system,
    decades,
    diagonal,
    direct,
    error,
    neumann,
    noise,
    solve,
)

import amg
from amg.gallery import convection, poisson5
from amg.krylov import gmres


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("krylov", ["auto", "gmres"])
@pytest.mark.parametrize("kind", ["hermitian", "symmetric", "general"])
def test_complex_systems(device, kind, krylov, transpose):
    A, b = complex_system(kind), noise(576) + 1j * noise(576, seed=1)
    result = solve(device, A, b, krylov=krylov, transpose=transpose)
    assert error(result.x, direct(A.T if transpose else A, b)) < 1e-6
    assert (result.krylov == "cg") == (kind == "hermitian" and krylov == "auto")
    assert result.iterations < 40
    assert result.fallbacks == ()


@pytest.mark.parametrize("krylov", ["auto", "gmres", "none"])
def test_the_transpose_is_solved_on_the_same_hierarchy(device, either_defaults, krylov):
    A, b = convection(9), noise(729)
    M = amg.setup(on(device, A))
    forward, backward = (M.solve(on(device, b), transpose=t, krylov=krylov) for t in (False, True))
    assert error(backward.x, direct(A.T, b)) < 1e-6
    assert backward.fallbacks == ()
    assert backward.iterations <= 1.5 * forward.iterations + 2


@pytest.mark.parametrize("penalty", [1e15, 1e22, 1e30])
def test_the_transpose_where_a_penalty_hides_the_asymmetry(device, penalty):
    held = 1.0 * (np.arange(900) < 30)
    A = sp.csr_array(diagonal(1 - held) @ poisson5(30) + diagonal(penalty * held))
    for b in (np.ones(900), held):
        x = solve(device, A, b, transpose=True).x
        assert relative_residual(A.T, x, b) <= 1e-8
        assert error(x, direct(A.T, b)) < 1e-6
    M, u, v = amg.setup(on(device, A)), noise(900), noise(900, seed=1) * np.where(held, penalty, 1)
    assert v @ host(M.T @ on(device, u)) == pytest.approx(u @ host(M @ on(device, v)), rel=1e-4)


def test_the_transpose_where_the_asymmetry_is_like_rounding(device):
    drift = sp.diags_array([-1e-6, 1e-6], offsets=[-1, 1], shape=(3600, 3600))
    A, b = sp.csr_array(poisson5(60) + drift).astype(np.float32), np.ones(3600)
    assert relative_residual(A.T, solve(device, A, b, transpose=True).x, b) <= 1e-8


@pytest.mark.parametrize("side", ["rows", "columns"])
def test_the_transpose_of_a_badly_scaled_matrix(device, side):
    K, d, c = convection(9), decades(729, 12, 1), noise(729)
    y = direct(K.T, c)
    A, b, exact = (diagonal(d) @ K, c, y / d) if side == "rows" else (K @ diagonal(d), d * c, y)
    assert error(solve(device, A, b, transpose=True).x, exact) < 1e-4


@pytest.mark.parametrize(
    ("A", "krylov", "k"),
    [(poisson5(27), "cg", 10), (convection(9), "bicgstab", 2), (convection(9), "gmres", 3)],
)
def test_each_column_meets_its_own_tolerance(device, A, krylov, k):
    B = np.asfortranarray(noise(729, k) * np.logspace(-40, 40, k))
    result = solve(device, A, B, krylov=krylov)
    misses = np.linalg.norm(B - A @ result.x, axis=0)
    assert (misses <= 1e-8 * np.linalg.norm(B, axis=0)).all()
    assert result.residuals.shape == (result.iterations + 1, k)
    assert result.residuals[-1] == pytest.approx(misses, 1e-3, 0)


@pytest.mark.parametrize("A", [poisson5(27), convection(9)], ids=["cg", "bicgstab"])
@pytest.mark.parametrize("size", [0, 1])
def test_a_finished_column_is_left_alone(device, A, size):
    B = noise(729, 2) * [size, 1]
    X0 = np.column_stack([direct(A, B[:, 0]), np.zeros(729)])
    X = solve(device, A, B, X0).x
    assert np.array_equal(X[:, 0], X0[:, 0])
    assert relative_residual(A, X[:, 1], B[:, 1]) <= 1e-8


def test_one_bad_column_does_not_spoil_the_other(device):
    A = neumann(20)
    B = np.column_stack([A @ noise(400), noise(400)])
    result = solve(device, A, B, raise_on_failure=False)
    assert result.status == "inconsistent"
    assert relative_residual(A, result.x[:, 0], B[:, 0]) <= 1e-8


def in_odd_units():
    return poisson5(24) @ diagonal(decades(576, 6, 1))


def test_fallbacks_serve_several_columns(device):
    A, B = in_odd_units(), noise(576, 2)
    result = solve(device, A, B)
    assert result.fallbacks
    assert error(result.x, direct(A, B)) < 1e-6


def test_fallbacks_can_be_forbidden(device):
    with pytest.raises(amg.ConvergenceError, match="allow fallbacks") as caught:
        solve(device, central_flow(24, 8), noise(576), fallback=False, maxiter=20)
    assert caught.value.result.fallbacks == ()


def test_no_fallback_replaces_a_given_option(device):
    given = dict(smoother="chebyshev", precision="mixed", max_levels=9, method="classical")
    A, b = central_flow(24, 24), noise(576)
    result = solve(device, A, b, krylov="bicgstab", raise_on_failure=False, **given)
    assert result.fallbacks
    assert result.krylov == "bicgstab"
    assert not any(name in text for name in given for text in result.fallbacks)


def test_fallbacks_change_neither_the_cycle_nor_the_next_solve(device):
    M, b = amg.setup(on(device, in_odd_units())), on(device, noise(576))
    before, text = host(M @ b), str(M)
    first, second = M.solve(b), M.solve(b)
    assert first.fallbacks and first.fallbacks == second.fallbacks
    assert np.array_equal(host(first.x), host(second.x))
    assert np.array_equal(host(M @ b), before)
    assert str(M).splitlines()[:-1] == text.splitlines()[:-1]


@pytest.mark.parametrize("krylov", KRYLOV)
def test_callback_and_history_follow_the_steps(device, krylov):
    A, b, seen = poisson5(27), noise(729), []
    result = solve(device, A, b, krylov=krylov, callback=lambda x: seen.append(host(x)))
    true = [np.linalg.norm(b - A @ x) for x in [np.zeros(729), *seen]]
    assert len(seen) == result.iterations
    assert result.residuals == pytest.approx(true, rel=1e-3)
    assert np.array_equal(seen[-1], result.x)


@pytest.mark.parametrize("krylov", KRYLOV)
@pytest.mark.parametrize("maxiter", [0, 3])
def test_maxiter_is_obeyed(device, krylov, maxiter):
    A = poisson5(27)
    b = A @ noise(729)
    with pytest.raises(amg.ConvergenceError, match="raise maxiter") as caught:
        solve(device, A, b, krylov=krylov, maxiter=maxiter)
    result = caught.value.result
    assert (result.status, result.iterations) == ("maxiter", maxiter)
    assert result.relative_residual == pytest.approx(relative_residual(A, result.x, b))
    assert result.relative_residual < 1 or not maxiter


def test_an_absolute_tolerance(device):
    A, b = poisson5(27), noise(729)
    assert 1e-6 < np.linalg.norm(b - A @ solve(device, A, b, rtol=0, atol=1e-3).x) <= 1e-3


def test_single_precision_is_refined_to_a_double_tolerance(device):
    A, b = poisson5(27), noise(729)
    result = solve(device, A, b, precision="single", rtol=1e-11)
    assert relative_residual(A, result.x, b) <= 1e-11
    assert result.fallbacks == ()


def test_gmres_restarts_sooner_where_memory_is_short(device, monkeypatch):
    A, b = convection(9), noise(729)
    ample = solve(device, A, b, krylov="gmres", max_levels=1)
    sizes, empty = [], gmres.empty
    monkeypatch.setattr(gmres, "free_bytes", lambda comm: 2 * 6 * 12 * 729)
    monkeypatch.setattr(gmres, "empty", lambda n, dtype: sizes.append(n) or empty(n, dtype))
    short = solve(device, A, b, krylov="gmres", max_levels=1)
    assert sizes == [7 * 729, 6 * 729]
    assert short.iterations > ample.iterations
    assert relative_residual(A, short.x, b) <= 1e-8
