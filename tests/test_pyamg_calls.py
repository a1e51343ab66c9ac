import numpy as np
import pytest
import scipy.sparse.linalg as sla
from support import on, relative_residual

import amg

A = amg.gallery.poisson5(24)
B = np.random.default_rng(0).random(576)
CONSTRUCTORS = ["ruge_stuben_solver", "smoothed_aggregation_solver"]


@pytest.mark.parametrize("constructor", CONSTRUCTORS)
@pytest.mark.parametrize("library", ["amg", "pyamg"])
def test_one_script_runs_on_both(library, constructor):
    ml = getattr(pytest.importorskip(library), constructor)(A, max_coarse=10, coarse_solver="splu")
    assert len(ml.levels) > 2
    assert 1 < ml.grid_complexity() < 2
    assert ml.operator_complexity() == sum(level.A.nnz for level in ml.levels) / A.nnz
    history, steps = [], []
    x = ml.solve(B, tol=1e-9, accel="cg", residuals=history, callback=steps.append)
    assert relative_residual(A, x, B) <= 1e-9
    assert history[0] == pytest.approx(np.linalg.norm(B))
    assert len(history) == len(steps) + 1
    assert ml.solve(B[:, None], cycle="W", accel=None).shape == (576,)
    assert ml.solve(B, tol=1e-12, maxiter=2, return_info=True)[1] == 2
    assert relative_residual(A, ml.solve(B, x0=B, tol=1e-7, accel=sla.cg), B) <= 1e-7
    x, info = sla.cg(A, B, M=ml.aspreconditioner(cycle="V"), rtol=1e-9, maxiter=30)
    assert info == 0


@pytest.mark.parametrize("constructor", CONSTRUCTORS)
def test_on_each_device(device, constructor):
    ml = getattr(amg, constructor)(on(device, A))
    assert isinstance(ml, amg.Hierarchy)
    assert ml.aspreconditioner("W").device == ml.device
    assert relative_residual(A, ml.solve(on(device, B), tol=1e-8), B) <= 1e-8


def test_keywords_are_obeyed():
    ml = amg.ruge_stuben_solver(
        A,
        strength=("classical", {"theta": 0.4}),
        CF=("RS", {"second_pass": False}),
        interpolation="direct",
        presmoother=("gauss_seidel", {"sweep": "forward", "iterations": 2}),
        postsmoother=None,
        max_levels=2,
    )
    ours = {"coarsen": "rs", "interp": "direct", "smoother": "gauss-seidel", "sweeps": (2, 0)}
    M = amg.setup(A, theta=0.4, max_levels=2, aggressive_levels=0, precision="double", **ours)
    assert ml.options == M.options
    assert np.array_equal(ml @ B, M @ B)


def test_another_cycle_and_the_near_null_space():
    vectors = np.c_[np.ones(576), np.arange(576) % 24]
    ml = amg.smoothed_aggregation_solver(A, vectors, max_coarse=10)
    W = amg.setup(A, near_nullspace=vectors, max_coarse=10, cycle="w", precision="double")
    assert np.array_equal(ml.aspreconditioner(cycle="W") @ B, W @ B)
    assert not np.allclose(ml.aspreconditioner() @ B, W @ B)


def test_a_missed_tolerance_warns():
    with pytest.warns(RuntimeWarning, match="no convergence"):
        amg.ruge_stuben_solver(A).solve(B, tol=1e-12, maxiter=1)


@pytest.mark.parametrize(
    ("constructor", "keywords", "words"),
    [
        (0, {"CF": "CLJP"}, "CF='CLJP' is not supported"),
        (0, {"CF": ("RS", {"second_pass": True})}, "leave second_pass out"),
        (0, {"CF": "RS", "coarsen": "pmis"}, "CF and coarsen both set"),
        (0, {"coarse_solver": "cg"}, "coarse_solver='cg'"),
        (0, {"presmoother": "jacobi"}, "presmoother and postsmoother alike"),
        (0, {"presmoother": ("jacobi", {"omega": 0.5}), "postsmoother": None}, "leave out omega"),
        (0, {"max_level": 3}, "did you mean 'max_levels'"),
        (0, {"method": "air"}, "both set method"),
        (1, {"strength": "evolution"}, "strength='evolution'"),
        (1, {"smooth": ("energy", {})}, "smooth="),
        (1, {"aggregate": "lloyd"}, "aggregate='lloyd'"),
        (1, {"BH": B}, "BH="),
    ],
)
def test_refused_by_name(constructor, keywords, words):
    with pytest.raises((TypeError, ValueError), match=words):
        getattr(amg, CONSTRUCTORS[constructor])(A, **keywords)


def test_solve_refuses_by_name():
    ml = amg.ruge_stuben_solver(A)
    for name, value in ("accel", "minres"), ("cycle", "AMLI"), ("cycles_per_level", 2):
        with pytest.raises(ValueError, match=name):
            ml.solve(B, **{name: value})


@pytest.mark.parametrize("accel", [None, "cg"])
def test_one_step_is_taken_though_it_raises_the_residual(accel):
    A, b, history, seen = amg.gallery.poisson5(40), np.ones(1600), [], []
    ml = amg.ruge_stuben_solver(A, precision="double")
    z = ml @ b
    expected = z if accel is None else z * (z @ b) / (z @ (A @ z))
    x, info = ml.solve(
        b, maxiter=1, accel=accel, residuals=history, callback=seen.append, return_info=True
    )
    np.testing.assert_allclose(x, expected, rtol=1e-10)
    np.testing.assert_allclose(history, [40, np.linalg.norm(b - A @ expected)], rtol=1e-10)
    assert history[1] > history[0] and info == len(seen) == 1


@pytest.mark.parametrize("library", ["amg", "pyamg"])
def test_a_convergence_factor_is_measured_on_a_zero_right_hand_side(library):
    ml, history, seen = pytest.importorskip(library).ruge_stuben_solver(A), [], []
    x = ml.solve(0 * B, B, 1e-9, accel=None, residuals=history, callback=lambda x: seen.append(+x))
    assert history[-1] <= 1e-9 < history[-2] and len(history) > 5
    np.testing.assert_allclose([np.linalg.norm(A @ v) for v in [B, *seen]], history, rtol=1e-3)
    np.testing.assert_array_equal(x, seen[-1])


def test_pyamgs_gmres_reaches_a_tight_tolerance():
    M = amg.ruge_stuben_solver(A).aspreconditioner()
    x, info = pytest.importorskip("pyamg.krylov").gmres(A, B, M=M, tol=1e-12)
    assert info == 0 and relative_residual(A, x, B) < 1e-9


def test_a_direct_coarse_solver_is_obeyed_where_max_levels_ends_the_hierarchy():
    S, keywords = amg.gallery.poisson5(40), {"max_coarse": 10, "coarse_solver": "splu"}
    ml, b = amg.ruge_stuben_solver(S, max_levels=1, **keywords), np.ones(1600)
    assert relative_residual(S, ml @ b, b) < 1e-10
    ml = amg.ruge_stuben_solver(S, max_levels=2, **keywords)
    assert (
        len(ml.levels) == 2 and relative_residual(S, ml.solve(b, maxiter=30, accel=None), b) < 1e-5
    )
    with pytest.raises(ValueError, match=r"coarse_solver='splu'.*6,400 rows"):
        amg.ruge_stuben_solver(amg.gallery.poisson5(80), max_levels=1, **keywords)
