"""The hierarchy inside other libraries' solvers."""

import numpy as np
import pytest
import scipy.sparse.linalg as linalg
from support import has_gpu, host, on, relative_residual
from systems import (
    complex_system,
    decades,
    diagonal,
    direct,
    error,
    neumann,
    noise,
    resistors,
    shifted,
)

import amg
from amg import defaults
from amg.gallery import convection, poisson5
from amg.warp import Device

SYSTEMS = {"poisson": poisson5(40), "convection": convection(11)}


@pytest.mark.parametrize(
    ("solver", "name"),
    [("cg", "poisson"), *((s, n) for s in ("gmres", "bicgstab", "bicg") for n in SYSTEMS)],
)
def test_scipys_solvers(device, solver, name):
    A, steps = SYSTEMS[name], []
    b, extra = noise(A.shape[0]), {"callback_type": "pr_norm"} if solver == "gmres" else {}
    M = amg.setup(A, device=device)
    x, info = getattr(linalg, solver)(A, b, rtol=1e-8, M=M, callback=steps.append, **extra)
    assert info == 0
    assert relative_residual(A, x, b) <= 2e-8
    assert len(steps) < 35


@pytest.mark.parametrize(("side", "shift"), [(12, 1e-9), (100, 1e-10)])
def test_cg_on_a_nearly_singular_matrix(device, either_defaults, side, shift):
    A, b = shifted(neumann(side), shift), noise(side**2)
    x, info = linalg.cg(A, b, rtol=1e-8, M=amg.setup(A, device=device), maxiter=40)
    assert info == 0
    assert error(x, direct(A, b)) < 1e-4


def test_lobpcg(device):
    A, M = SYSTEMS["poisson"], amg.setup(SYSTEMS["poisson"], device=device)
    values, _ = linalg.lobpcg(A, noise(1600, 2), M=M, largest=False, tol=1e-6, maxiter=40)
    line = 2 - 2 * np.cos(np.pi * np.array([1, 2]) / 41)
    assert np.sort(values) == pytest.approx(line[0] + line, rel=1e-7)


@pytest.mark.gpu
@pytest.mark.skipif(not has_gpu(), reason="needs a GPU")
@pytest.mark.parametrize(("solver", "name"), [("cg", "poisson"), *(("gmres", n) for n in SYSTEMS)])
def test_cupys_solvers(solver, name):
    import cupyx.scipy.sparse.linalg

    A, b = SYSTEMS[name], noise(SYSTEMS[name].shape[0])
    given, run = on("cuda", A), getattr(cupyx.scipy.sparse.linalg, solver)
    x, info = run(given, on("cuda", b), rtol=1e-10, M=amg.setup(given), maxiter=60)
    assert info == 0
    assert relative_residual(A, x, b) <= 2e-10
    x, info = run(given.T, on("cuda", b), rtol=1e-10, M=amg.setup(given).T, maxiter=60)
    assert info == 0
    assert relative_residual(A.T, x, b) <= 2e-10


@pytest.mark.parametrize("name", SYSTEMS)
def test_on_a_gpu_the_operator_is_linear_to_double_precision(device, either_defaults, name):
    A = SYSTEMS[name]
    M, (u, v) = amg.setup(A, device=device), noise(A.shape[0], 2).T
    with M._device.active():
        tolerance = 1e-13 if defaults.current().warp > 1 else 1e-5
    for apply in M.matvec, M.rmatvec:
        assert error(apply(u + 3 * v), apply(u) + 3 * apply(v)) < tolerance
    assert u @ M.matvec(v) == pytest.approx(v @ M.rmatvec(u), rel=1e-5)
    assert relative_residual(A, M.solve(u).x, u) <= 1e-8


def test_a_cycle_reads_nothing_back(device, monkeypatch):
    M, r = amg.setup(on(device, SYSTEMS["poisson"])), on(device, noise(1600))
    first = M @ r
    for kind in (Device, type(M._device)):
        monkeypatch.setattr(kind, "read", None)
        monkeypatch.setattr(kind, "synchronize", None)
    again = M @ r
    assert type(again) is type(r) and again is not first
    assert np.array_equal(host(again), host(first))


@pytest.mark.parametrize(
    "A",
    [convection(9), diagonal(decades(729, 1, 0)) @ convection(9), complex_system("general", 27)],
    ids=["real", "scaled", "complex"],
)
def test_rmatvec_is_the_adjoint(device, either_defaults, A):
    M = amg.setup(A, device=device)
    u, v = ((noise(729, seed=s) - 0.5) * (1 + 2j * s if A.dtype.kind == "c" else 1) for s in (0, 1))
    size = np.linalg.norm(M @ u) * np.linalg.norm(v)
    assert abs(np.vdot(v, M @ u) - np.vdot(M.rmatvec(v), u)) < 1e-5 * size
    assert np.array_equal(host(M.H @ on(device, v)), M.rmatvec(v))
    assert np.array_equal(host(M.T @ on(device, v.conj())), M.rmatvec(v).conj())
    for back in M.H.rmatvec(u), M.T.T @ u, M.H.H @ u, M.T.rmatvec(u.conj()).conj():
        assert np.array_equal(back, M @ u)


def test_shapes_and_types_follow_the_vector(device):
    M, R = amg.setup(SYSTEMS["poisson"], device=device), np.asfortranarray(noise(1600, 2))
    Z = M @ R
    assert (M @ R[:, :1]).shape == (1600, 1)
    assert error(M @ R[:, 1], Z[:, 1]) < 1e-6
    assert error(M @ (R[:, 0] + 1j * R[:, 1]), Z[:, 0] + 1j * Z[:, 1]) < 1e-6
    assert error(M @ (1e-200 * R[:, 1]) * 1e200, Z[:, 1]) < 1e-6
    for size in 10.0 ** np.arange(-45, 46, 3):
        assert error((M @ (R * [size, 1])) / [size, 1], Z) < 1e-6
    assert not (M @ np.zeros(1600)).any()


@pytest.mark.parametrize("nullspace", [None, "constant"])
@pytest.mark.parametrize("columns", [(), (1,), (8,), (11,)])
def test_single_precision_and_blocks(device, either_defaults, nullspace, columns):
    A = (neumann(40) if nullspace else SYSTEMS["poisson"]).astype(np.float32)
    M, R = amg.setup(on(device, A), nullspace=nullspace), noise(1600, *columns).astype(np.float32)
    exact = amg.setup(A, device=device, nullspace=nullspace, precision="double") @ R.astype(float)
    Z = M @ on(device, R)
    assert (Z.shape, Z.dtype) == (R.shape, np.float32)
    assert error(Z, exact) < 1e-4
    assert error(M @ np.repeat(R, 2, 0)[::2], host(Z)) < 1e-5


def test_a_null_space_is_taken_out_before_the_rounding(device):
    A = resistors(100).astype(np.float32)
    M, r = amg.setup(on(device, A), nullspace="constant"), noise(10**4).astype(np.float32)
    assert error(M @ on(device, r), M @ r.astype(float)) < 1e-7


@pytest.mark.parametrize("nullspace", [None, "constant"])
def test_each_call_reads_its_own_vector_and_keeps_earlier_results(
    device, either_defaults, nullspace
):
    A, r = neumann(40) if nullspace else SYSTEMS["poisson"], on(device, noise(1600))
    M = amg.setup(on(device, A), nullspace=nullspace)
    found = [M @ r, M @ (2 * r), 1e150 * (1e160 * (M @ (r * 1e-310)))]
    assert np.array_equal(host(r), noise(1600))
    for x, factor in zip(found, [1, 2, 1], strict=True):
        assert error(host(x), factor * host(found[0])) < 1e-5
    assert not nullspace or abs(float(found[0].sum())) < 1e-10 * float(abs(found[0]).sum())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["poisson7", "poisson5", "anisotropic", "reservoir", "elasticity"])
def test_the_defaults_of_large_systems_give_a_symmetric_linear_cycle(device, either_defaults, name):
    A, _, case = amg.gallery.load(name, "cpu")
    M = amg.setup(A, device=device, block_size=case.unknowns_per_node, precision="double")
    u, v = noise(A.shape[0], 2).T - 0.5
    assert error(M @ (u + 3 * v), M @ u + 3 * (M @ v)) < 1e-11
    assert abs(u @ (M @ v) - v @ (M @ u)) < 1e-11 * np.sqrt((u @ (M @ u)) * (v @ (M @ v)))
