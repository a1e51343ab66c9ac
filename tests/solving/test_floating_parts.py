"""Stiff parts that are held only through a soft material, in regular and in singular systems."""

import numpy as np
import pytest
import scipy.sparse as sp
import skfem
from scipy.sparse.linalg import cg
from skfem.helpers import ddot, sym_grad
from support import host, on
from systems import diagonal, error, inclusions, membrane, noise, solve

import amg

KINDS = ["one", "many", "layers"]


def held(kind, contrast, n=40):
    """The matrix, and the b that makes x one everywhere."""
    edge = 1.0 * (np.arange(n * n) < n)
    return sp.csr_array(inclusions(n, kind, contrast) + diagonal(edge)), edge


@pytest.mark.parametrize("krylov", ["auto", "gmres", "bicgstab"])
@pytest.mark.parametrize("contrast", [1e7, 1e9, 1e10])
@pytest.mark.parametrize("kind", KINDS)
def test_their_levels_are_found(device, either_defaults, kind, contrast, krylov):
    A, exact = held(kind, contrast)[0], 1 + noise(1600)
    result = solve(device, A, A @ exact, krylov=krylov)
    assert error(result.x, exact) < 1e-4 and result.iterations < 60


@pytest.mark.parametrize("options", [{}, {"method": "aggregation"}, {"transpose": True}])
@pytest.mark.parametrize("n", [10, 100])
def test_as_closely_as_rounding_allows(device, either_defaults, n, options):
    A, exact = held("one", 1e11, n)[0], 1 + noise(n * n)
    assert error(solve(device, A, A @ exact, **options).x, exact) < 3e-3


@pytest.mark.parametrize("krylov", ["auto", "gmres"])
@pytest.mark.parametrize("contrast", [1e7, 1e9])
def test_in_cells_of_different_volumes(device, either_defaults, contrast, krylov):
    A, exact = diagonal(1 + noise(1600, seed=8)) @ held("one", contrast)[0], 1 + noise(1600)
    assert error(solve(device, A, A @ exact, krylov=krylov).x, exact) < 1e-4


@pytest.mark.parametrize("options", [{}, {"method": "air"}])
@pytest.mark.parametrize("contrast", [1e9, 1e10])
def test_and_nowhere_held(device, either_defaults, contrast, options):
    A, exact = diagonal(1 + noise(900, seed=8)) @ inclusions(30, "one", contrast), noise(900)
    assert np.std(solve(device, A, A @ exact, **options).x - exact) < 1e-4


@pytest.mark.parametrize("contrast", [1e7, 1e9])
def test_a_stiff_part_that_may_turn(device, either_defaults, contrast):
    @skfem.BilinearForm
    def stiffness(u, v, at):
        stiff = (abs(at.x - 0.5) < 0.25).all(0)
        return np.where(stiff, contrast, 1) * ddot(sym_grad(u), sym_grad(v))

    basis = skfem.Basis(skfem.MeshQuad().refined(5), skfem.ElementVector(skfem.ElementQuad1()))
    free = basis.complement_dofs(basis.get_dofs(lambda x: x[0] == 0))
    A, exact = sp.csr_array(stiffness.assemble(basis))[free][:, free], 1 + noise(free.size)
    assert error(solve(device, A, A @ exact, block_size=2).x, exact) < 1e-4


@pytest.mark.parametrize("n", [10, 40])
def test_a_part_inside_a_membrane(device, either_defaults, n):
    (A, edge), leaky = membrane(n, 1e-11), membrane(n, 1e-3)[0]
    assert error(solve(device, A, edge).x, np.ones(n * n)) < 3e-3
    (M := amg.setup(on(device, leaky))).update(on(device, A))
    assert error(M.solve(on(device, edge)).x, np.ones(n * n)) < 3e-3


def test_after_an_update_that_makes_them_stiff(device):
    M = amg.setup(on(device, held("one", 1e3)[0]))
    A, exact = held("one", 1e10)[0], 1 + noise(1600)
    M.update(on(device, A))
    assert error(M.solve(on(device, A @ exact)).x, exact) < 1e-4


@pytest.mark.parametrize("n", [10, 40])
@pytest.mark.parametrize("kind", ["one", "layers"])
def test_a_regular_system_is_not_called_inconsistent(device, either_defaults, kind, n):
    result = solve(device, *held(kind, 1e11, n), raise_on_failure=False)
    assert result.status == "stalled" and "rounding" in result.cause
    assert error(result.x, np.ones(n * n)) < 1e-3


@pytest.mark.parametrize("nullspace", [None, "constant"])
@pytest.mark.parametrize("contrast", [1e6, 1e7, 1e9])
@pytest.mark.parametrize("kind", KINDS)
def test_their_rounding_is_not_inverted(device, either_defaults, kind, contrast, nullspace):
    A, exact = inclusions(40, kind, contrast), noise(1600)
    result = solve(device, A, A @ exact, nullspace=nullspace)
    assert np.std(host(result.x) - exact) < 3e-5
    assert np.abs(result.x).max() < 10 and not result.fallbacks


def test_nor_in_the_preconditioner():
    A, exact = inclusions(40, "many", 1e7), noise(1600)
    x, failure = cg(A, A @ exact, rtol=1e-8, maxiter=20, M=amg.setup(A))
    assert not failure and np.std(x - exact) < 1e-4


@pytest.mark.parametrize("contrast", [1e5, 1e7, 1e9])
@pytest.mark.parametrize("kind", KINDS)
def test_a_source_in_the_soft_part_needs_a_sink(device, either_defaults, kind, contrast):
    A, source = inclusions(40, kind, contrast), held(kind, 1)[1]
    assert solve(device, A, source, raise_on_failure=False).status == "inconsistent"
    assert solve(device, A, source - source[::-1], raise_on_failure=False).status != "inconsistent"


@pytest.mark.parametrize("contrast", [1e5, 1e7])
def test_also_where_x_runs_off_around_a_direct_solve(device, contrast):
    A, b = inclusions(10, "one", contrast), np.random.default_rng(0).standard_normal(100)
    assert solve(device, A, b - b.mean() + 1e-3, raise_on_failure=False).status == "inconsistent"
