"""PETSc's host matrices and vectors, with the hierarchy on each device."""

import numpy as np
import scipy.sparse as sp
from support import noise

import amg
from amg.gallery import convection, poisson5, poisson7


def hierarchy(ksp):
    return ksp.pc.getPythonContext().hierarchy


def test_the_cycle_is_that_of_one_process(matrix, solver, vector, gathered, device):
    A, r = convection(9), noise(729)
    M = amg.setup(A, device=device, coarsen="pmis", smoother="chebyshev", precision="double")
    line = f"-pc_amg_device {device} -pc_amg_coarsen pmis -pc_amg_smoother chebyshev"
    ksp = solver(mat := matrix(A), f"{line} -ksp_type gmres")
    x, y = vector(mat, r), vector(mat, np.full(729, np.nan))
    for apply, expected in (ksp.pc.apply, M @ r), (ksp.pc.applyTranspose, M.rmatvec(r)):
        apply(x, y)
        np.testing.assert_allclose(gathered(y), expected, rtol=0, atol=1e-10 * abs(expected).max())
    np.testing.assert_array_equal(gathered(x), r)
    assert hierarchy(ksp).device.startswith(device)


def test_cg_before_and_after_an_update(matrix, solver, iterations, device):
    A = poisson7(16)
    ksp = solver(mat := matrix(A), f"-pc_amg_device {device} -pc_amg_reuse -ksp_type gmres")
    ksp.setType("cg")  # after the options, so the first solve converts the levels
    assert iterations(ksp, A) < 30
    first = hierarchy(ksp)
    mat.shift(0.1)
    assert iterations(ksp, A + 0.1 * sp.eye_array(16**3)) < 30
    assert hierarchy(ksp) is first and first.device.startswith(device)
    assert first.options.precision == "mixed"


def test_a_singular_system(PETSc, matrix, solver, iterations, device):
    A = poisson5(24)
    mat = matrix(A := A - sp.diags_array(A.sum(1)))
    mat.setNullSpace(PETSc.NullSpace().create(True))
    assert iterations(solver(mat, f"-pc_amg_device {device}"), A) < 30
