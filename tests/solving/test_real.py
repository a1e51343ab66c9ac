"""Public matrices and finite elements, with default options."""

import numpy as np
import pytest
import scipy.sparse as sp
import skfem
from skfem.helpers import curl, dd, ddot, dot, grad
from skfem.models import laplace, mass, vector_laplace
from skfem.models.elasticity import lame_parameters, linear_elasticity
from skfem.models.general import divergence
from support import real_matrix, relative_residual
from systems import direct, error, noise, solve

STEPS = {
    "1138_bus": 30,
    "aft01": 80,
    "bcsstk16": 70,
    "beam_tet_2475": 200,
    "ca-GrQc_lap": 40,
    "ford2_lap": 40,
    "hazmath_A3": 20,
    "helmholtz_2D": 300,
    "ldg_diffusion_p5": 70,
    "orsreg_1": 50,
    "recirc_flow": 80,
    "sherman1": 25,
    "sherman5": 150,
    "tucker21935": 50,
}


@pytest.mark.parametrize("name", STEPS)
def test_public_matrices(device, either_defaults, name):
    A = real_matrix(name)
    exact = noise(A.shape[0])
    result = solve(device, A, A @ exact)
    assert relative_residual(A, result.x, A @ exact) <= 1e-8
    assert result.iterations <= STEPS[name]
    assert name.endswith("_lap") or np.abs(result.x - exact).max() < 1e-4


def test_recirculating_flow_on_more_levels(device, either_defaults):
    A, b = real_matrix("recirc_flow"), noise(225)
    assert relative_residual(A, solve(device, A, b, max_coarse=20).x, b) <= 1e-8


def clamped(element, form, refinements=4, mesh=skfem.MeshTri):
    basis = skfem.Basis(mesh().refined(refinements), element)
    inner = basis.complement_dofs(basis.get_dofs())
    form = form if isinstance(form, skfem.BilinearForm) else skfem.BilinearForm(form)
    return sp.csr_array(form.assemble(basis)[inner][:, inner])


def stokes():
    velocity = skfem.Basis(skfem.MeshTri().refined(3), skfem.ElementVector(skfem.ElementTriP2()))
    inner = velocity.complement_dofs(velocity.get_dofs())
    B = divergence.assemble(velocity, velocity.with_element(skfem.ElementTriP1()))[1:, inner]
    return sp.block_array([[vector_laplace.assemble(velocity)[inner][:, inner], B.T], [B, None]])


def flow(u, v, _):
    return 3e-3 * dot(grad(u), grad(v)) + (u.grad[0] + 0.5 * u.grad[1]) * v


P2 = skfem.ElementTriP2()
ELEMENTS = {
    "quartic": lambda: clamped(skfem.ElementTriP4(), laplace, 3),
    "helmholtz": lambda: clamped(P2, laplace) - 500 * clamped(P2, mass),
    "flow": lambda: clamped(skfem.ElementTriP1(), flow, 5),
    "rubber": lambda: clamped(
        skfem.ElementVector(P2), linear_elasticity(*lame_parameters(1e7, 0.499)), 3
    ),
    "plate": lambda: clamped(skfem.ElementTriMorley(), lambda u, v, _: ddot(dd(u), dd(v))),
    "maxwell": lambda: clamped(
        skfem.ElementTetN1(), lambda u, v, _: dot(curl(u), curl(v)) + dot(u, v), 2, skfem.MeshTet
    ),
    "stokes": stokes,
}


@pytest.mark.parametrize("name", ELEMENTS)
def test_finite_elements(device, either_defaults, name):
    A = sp.csr_array(ELEMENTS[name]())
    b = noise(A.shape[0])
    assert error(solve(device, A, b).x, direct(A, b)) < 1e-5
