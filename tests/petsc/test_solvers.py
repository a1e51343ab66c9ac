"""The preconditioner under KSP, SNES and fieldsplit."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve
from support import assert_close, has_gpu, noise
from systems import chain, direct, error, held_by_rows, neumann

import amg
from amg.gallery import convection, elasticity, poisson5, poisson7

EVERYWHERE_ALIKE = dict(coarsen="pmis", smoother="chebyshev", precision="double")


def hierarchy(ksp):
    return ksp.pc.getPythonContext().hierarchy


def diagonal(M):
    return M.levels[0].A.diagonal()


def modes(n):
    return amg.rigid_body_modes(np.indices((n, n, n)).reshape(3, -1).T)


@pytest.fixture
def space(PETSc, vector):
    def space(mat, columns):
        return PETSc.NullSpace().create(
            vectors=[vector(mat, v) for v in np.linalg.qr(columns)[0].T]
        )

    return space


def test_by_name_on_the_command_line(matrix, solver, iterations):
    A = poisson7(14)
    ksp = solver(matrix(A))
    assert iterations(ksp, A) < 25 and len(hierarchy(ksp).levels) > 1


def test_apply_and_its_transpose_are_our_cycle(PC, matrix, solver, vector, gathered):
    A, r = convection(9), noise(729)
    M, mat = amg.setup(A, **EVERYWHERE_ALIKE), matrix(A)
    pc = solver(mat, context=PC(**EVERYWHERE_ALIKE)).pc
    x, y = vector(mat, r), vector(mat, np.full(729, np.nan))
    pc.apply(x, y)
    assert_close(gathered(y), M @ r)
    pc.applyTranspose(x, y)
    assert_close(gathered(y), M.rmatvec(r))
    np.testing.assert_array_equal(gathered(x), r)


@pytest.mark.parametrize("method", ["bicg", "bcgs", "gmres", "richardson"])
def test_a_nonsymmetric_system(matrix, solver, iterations, method):
    A = convection(9)
    assert iterations(solver(matrix(A), f"-ksp_type {method}"), A) < 60


def test_default_gmres_reaches_the_tolerance_that_it_reports(
    PETSc, matrix, vector, gathered, configure
):
    A, expected, ksp = convection(9), noise(729), PETSc.KSP().create()
    ksp.setOperators(mat := matrix(A))
    configure(ksp, "-ksp_rtol 1e-12 -pc_type python -pc_python_type amg.petsc.PC")
    ksp.solve(vector(mat, A @ expected), x := mat.createVecRight())
    assert np.abs(gathered(x) - expected).max() < 1e-10


def test_the_cycle_is_float32_only_under_a_ksp_that_bears_it(matrix, solver, iterations):
    A = convection(9)
    ksp = solver(matrix(A), "-ksp_type fgmres")
    ksp.setUp()
    first = hierarchy(ksp)
    for kind, precision in ("fgmres", "mixed"), ("gmres", "double"), ("gcr", "mixed"):
        ksp.setType(kind)
        assert iterations(ksp, A) < 30
        assert hierarchy(ksp) is first and first.options.precision == precision
        r = noise(first.shape[0])
        nonlinear = abs(first @ (r + 1) - first @ r - first @ np.ones_like(r)).max()
        assert (nonlinear < 1e-11) == (precision == "double")


def test_contrasts_beyond_float32_get_a_cycle_in_float64(matrix, solver):
    A = chain(3000, 12)
    ksp = solver(mat := matrix(A), "-ksp_type cg")
    x, b = mat.createVecs()
    x.set(1)
    mat.mult(x, b)
    ksp.solve(b, x)
    assert hierarchy(ksp).options.precision == "double"
    assert ksp.getConvergedReason() > 0 and ksp.getIterationNumber() < 80


@pytest.mark.parametrize("kind", ["baij", "sbaij"])
def test_blocked_matrices_stay_as_they_are(PETSc, matrix, solver, iterations, kind):
    A = elasticity(5)
    plain = matrix(A, 3)
    plain.setOption(PETSc.Mat.Option.SYMMETRIC, True)
    mat = plain.convert(kind, PETSc.Mat())
    ksp = solver(mat)
    assert iterations(ksp, A) == iterations(solver(plain), A)
    assert hierarchy(ksp).options.block_size == 3 and mat.getType()[3:] == kind


def test_a_nest(PETSc, matrix, solver, iterations):
    K, B = poisson5(16), -0.01 * sp.eye_array(256)
    mat = PETSc.Mat().createNest([[matrix(K), matrix(B)], [matrix(B), matrix(2 * K)]])
    mat.assemble()
    parts = np.arange(512).reshape(2, mat.comm.size, -1)  # each rank holds a part of each field
    order = parts.transpose(1, 0, 2).ravel()
    A = sp.block_array([[K, B], [B, 2 * K]], format="csr")[order][:, order]
    assert iterations(solver(mat), A) < 25 and mat.getType() == "nest"


def test_a_rank_without_rows(PETSc, solver, iterations):
    A, comm = poisson5(20), PETSc.COMM_WORLD
    mine = A if comm.rank == comm.size - 1 else A[:0]
    sizes = (mine.shape[0], 400)
    mat = PETSc.Mat().createAIJ((sizes, sizes), csr=(mine.indptr, mine.indices, mine.data))
    assert iterations(solver(mat), A) < 25


def test_a_matrix_free_operator_needs_an_assembled_one(PETSc, matrix, solver, iterations, refused):
    A = poisson5(20)
    mat = matrix(A)

    class Action:
        def mult(self, _, x, y):
            mat.mult(x, y)

    shell = PETSc.Mat().createPython(mat.getSizes(), Action())
    shell.setUp()
    refused(solver(shell).setUp, "'python'", "assembled")
    ksp = solver(shell)
    ksp.setOperators(shell, mat)
    assert iterations(ksp, A) < 25


def test_a_nan_on_one_rank_is_an_error_on_all(matrix, solver, refused):
    A = poisson5(20).tolil()
    A[399, 398] = np.nan
    refused(solver(matrix(A)).setUp, "NaN", "row 399")


@pytest.mark.parametrize("constant", [True, False])
def test_the_null_space_is_taken_from_the_matrix(
    PETSc, matrix, solver, iterations, space, constant
):
    A = poisson5(24)
    A = A - sp.diags_array(A.sum(1))
    mat = matrix(A)
    mat.setNullSpace(PETSc.NullSpace().create(True) if constant else space(mat, np.ones((576, 1))))
    ksp = solver(mat)
    assert iterations(ksp, A) < 25
    assert np.shape(hierarchy(ksp).options.nullspace) == (mat.getLocalSize()[0], 1)


@pytest.mark.parametrize("holder", [0, 1])
def test_a_regular_matrix_preconditions_a_singular_one(
    PETSc, PC, matrix, solver, iterations, refused, holder
):
    A = poisson5(24)
    A = A - sp.diags_array(A.sum(1))
    operators = matrix(A), matrix(A + 0.01 * sp.eye_array(576))
    operators[holder].setNullSpace(PETSc.NullSpace().create(True))
    (ksp := solver(operators[0])).setOperators(*operators)
    assert iterations(ksp, A) < 25
    refused(solver(operators[1], context=PC(nullspace="constant")).setUp, "not a null space")


def test_one_context_serves_two_solvers(PC, matrix, solver, iterations):
    context, systems = PC(), [poisson5(27), poisson7(9)]
    alone = [iterations(solver(matrix(A)), A) for A in systems]
    shared = [solver(matrix(A), context=context) for A in systems]
    assert list(map(iterations, shared * 2, systems * 2)) == alone * 2
    shared[1].destroy()
    assert context.hierarchy.levels[0].nnz == systems[0].nnz


def test_reuse_coarsens_once_the_time_step_has_grown(matrix, solver, iterations):
    A = poisson5(40)
    ksp = solver(matrix(first := sp.eye_array(1600) + 1e-6 * A), "-pc_amg_reuse")
    assert iterations(ksp, first) < 5 and len(hierarchy(ksp).levels) == 1
    ksp.setOperators(matrix(A))
    assert iterations(ksp, A) < 25


@pytest.mark.parametrize(
    ("line", "method"),
    [
        ("", "aggregation"),
        ("-pc_amg_smoother chebyshev -pc_hypre_boomeramg_max_levels 9", "aggregation"),
        ("-pc_amg_interp ext+i", "classical"),
        ("-pc_amg_method classical", "classical"),
        ("-pc_hypre_boomeramg_strong_threshold 0.5", "classical"),
        ("-pc_amg_method aggregation -pc_hypre_boomeramg_P_max 4", "aggregation"),
    ],
)
def test_near_null_vectors_select_aggregation(matrix, solver, iterations, space, line, method):
    A = elasticity(6)
    mat = matrix(A, 3)
    mat.setNearNullSpace(space(mat, modes(6)))
    ksp = solver(mat, line)
    assert iterations(ksp, A) < 60
    options = hierarchy(ksp).options
    assert options.method == method and (options.near_nullspace is None) == (method == "classical")


def test_elasticity_under_fieldsplit(PETSc, matrix, configure, iterations):
    """Three displacements and a temperature at each node."""
    n = 8
    nodes, last = n**3, np.diag([0.0, 0, 0, 1])
    spread = sp.kron(sp.eye_array(nodes), np.eye(4, 3))
    coupling = sp.kron(sp.eye_array(nodes), 1e-3 * np.outer([1, 1, 1, 0], [0, 0, 0, 1]))
    A = spread @ elasticity(n) @ spread.T + sp.kron(poisson7(n), last) + coupling + coupling.T
    mat = matrix(A, 4)
    rows = np.arange(*mat.getOwnershipRange(), dtype=PETSc.IntType).reshape(-1, 4)
    u, t = (PETSc.IS().createGeneral(part.ravel()) for part in (rows[:, :3], rows[:, 3]))
    u.setBlockSize(3)
    mine = np.linalg.qr(modes(n))[0].reshape(nodes, 3, 6)[rows[:, 0] // 4].reshape(-1, 6)
    vectors = [PETSc.Vec().createWithArray(column.copy()) for column in mine.T]
    u.compose("nearnullspace", PETSc.NullSpace().create(vectors=vectors))
    ksp = PETSc.KSP().create()
    ksp.setOperators(mat)
    ksp.pc.setType("fieldsplit")
    ksp.pc.setFieldSplitIS(("u", u), ("t", t))
    configure(ksp, "-ksp_type fgmres -ksp_rtol 1e-8")
    options = PETSc.Options()
    for field in "ut":
        options[f"fieldsplit_{field}_pc_type"] = "python"
        options[f"fieldsplit_{field}_pc_python_type"] = "amg.petsc.PC"
    options["fieldsplit_t_pc_amg_theta"] = 0.3
    assert iterations(ksp, A) < 35
    solid, heat = (hierarchy(sub).options for sub in ksp.pc.getFieldSplitSubKSP())
    assert (solid.method, solid.block_size, solid.near_nullspace.shape[1]) == ("aggregation", 3, 6)
    assert (heat.method, heat.theta) == ("classical", 0.3) and solid.theta != 0.3


def test_newton_on_the_bratu_problem(PETSc, matrix, vector, gathered, configure):
    L, c = poisson5(20), 6 / 21**2
    laplace, J = matrix(L), matrix(L)

    def residual(snes, u, f):
        laplace.mult(u, f)
        f.array -= c * np.exp(u.array_r)

    def jacobian(snes, u, J, P):
        P.setDiagonal(vector(P, 4 - c * np.exp(gathered(u))))

    snes, u = PETSc.SNES().create(), vector(J, np.zeros(400))
    snes.setFunction(residual, J.createVecLeft())
    snes.setJacobian(jacobian, J)
    configure(snes, "-snes_rtol 1e-10 -pc_type python -pc_python_type amg.petsc.PC")
    snes.solve(None, u)
    expected = np.zeros(400)
    for _ in range(8):
        source = c * np.exp(expected)
        expected -= spsolve(sp.csc_array(L - sp.diags_array(source)), L @ expected - source)
    assert snes.getConvergedReason() > 0
    np.testing.assert_allclose(gathered(u), expected, atol=1e-8)
    assert_close(diagonal(hierarchy(snes.ksp)), J.getDiagonal().array)


def test_setup_happens_again_only_when_the_matrix_changes(matrix, solver, iterations):
    A = poisson5(20)
    mat = matrix(A)
    ksp = solver(mat)
    count, first = iterations(ksp, A), hierarchy(ksp)
    assert iterations(ksp, A) == count and hierarchy(ksp) is first
    mat.shift(1.0)
    assert iterations(ksp, A + sp.eye_array(400)) <= count and hierarchy(ksp) is not first
    ksp.reset()
    ksp.setOperators(matrix(B := poisson5(15)))
    assert iterations(ksp, B) < 25


def test_reuse_updates_while_the_pattern_stays(PETSc, matrix, solver, iterations):
    A = poisson5(20)
    mat = matrix(A)
    ksp = solver(mat, "-pc_amg_reuse")
    iterations(ksp, A)
    first = hierarchy(ksp)
    mat.shift(0.1)
    A = (A + 0.1 * sp.eye_array(400)).tolil()
    assert iterations(ksp, A) < 25 and hierarchy(ksp) is first
    assert diagonal(first) == pytest.approx(4.1)
    A[399, 390] = A[390, 399] = -0.01  # on the last rank alone
    ksp.setOperators(matrix(A))
    assert iterations(ksp, A) < 25 and hierarchy(ksp) is not first


def test_a_second_set_from_options_leaves_a_working_preconditioner(
    matrix, solver, iterations, configure
):
    A = poisson5(20)
    ksp = solver(matrix(A))
    iterations(ksp, A)
    configure(ksp, "-pc_python_type amg.petsc.PC -pc_amg_cycle w")
    assert iterations(ksp, A) < 25 and hierarchy(ksp).options.cycle == "w"
    configure(ksp, "-pc_amg_theta 0.1")
    iterations(ksp, A)
    assert (hierarchy(ksp).options.cycle, hierarchy(ksp).options.theta) == ("w", 0.1)


def test_view_before_and_after_setup(PETSc, matrix, solver, tmp_path):
    ksp = solver(matrix(poisson5(20)))
    path = ksp.comm.tompi4py().bcast(tmp_path / "view.txt")
    viewer = PETSc.Viewer().createASCII(str(path))
    ksp.view(viewer)
    ksp.setUp()
    ksp.view(viewer)
    viewer.destroy()
    ksp.comm.barrier()
    text = path.read_text()
    assert text.count("not set up yet") == text.count("operator complexity") == 1
    assert "1,920" in text


@pytest.mark.skipif(has_gpu(), reason="there is a GPU")
def test_without_a_gpu_there_is_no_fall_back(PETSc, matrix, solver):
    with pytest.raises(PETSc.Error) as caught:
        solver(matrix(poisson5(5)), "-pc_amg_device cuda").setUp()
    assert "device 'cuda'" in str(caught.value.__cause__)


@pytest.mark.parametrize("n", [40, 50, 70])
@pytest.mark.parametrize("stiffness", [1, 1e4, 1e5, 1e6])
def test_cg_with_zeroed_rows_is_right_or_fails(matrix, solver, vector, gathered, n, stiffness):
    held, whole = np.arange(n * n) < n, np.ones(n * n)
    A = held_by_rows(stiffness * neumann(n), held)
    ksp, exact = solver(mat := matrix(A), "-ksp_norm_type preconditioned"), direct(A, whole)
    ksp.solve(b := vector(mat, whole), x := b.duplicate())
    assert ksp.getConvergedReason() < 0 or error(gathered(x), exact) < 1e-6
    ksp.setInitialGuessNonzero(True)
    ksp.solve(b, x := vector(mat, 1.0 * held))
    assert ksp.getConvergedReason() > 0 and error(gathered(x), exact) < 1e-6


def test_rows_that_are_zeroed_later_under_reuse(PETSc, matrix, solver, iterations):
    A, held = poisson5(70), noise(4900) > 0.9
    ksp = solver(mat := matrix(A), "-pc_amg_reuse")
    iterations(ksp, A)
    mat.setOption(PETSc.Mat.Option.KEEP_NONZERO_PATTERN, True)
    mat.zeroRows(np.flatnonzero(held).astype(PETSc.IntType))
    assert iterations(ksp, held_by_rows(A, held)) < 20
