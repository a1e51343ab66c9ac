"""hypre, through PETSc, as the oracle: one command line, and only the PC type changes."""

import pytest

from amg import gallery

SETTINGS = [
    "coarsen_type PMIS, interp_type ext+i-mm, P_max 4, relax_type_all l1scaled-Jacobi",
    "coarsen_type PMIS, interp_type direct, P_max 0, relax_type_all l1scaled-Jacobi",
    "coarsen_type HMIS, interp_type ext+i, P_max 4, relax_type_all symmetric-SOR/Jacobi",
    "coarsen_type Ruge-Stueben, interp_type classical, P_max 0, relax_type_all l1scaled-Jacobi",
    "coarsen_type HMIS, interp_type ext+i, P_max 4, relax_type_all l1scaled-Jacobi, agg_nl 1",
]


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize(
    ("name", "size"),
    [("poisson7", 20), ("anisotropic", 80), ("reservoir", 20), ("convection", 20)],
)
def test_as_few_iterations_as_hypre(matrix, solver, iterations, name, size, setting):
    A, _, case = gallery.load(name, size)
    shared = "agg_nl 0, agg_num_paths 1, no_CF, strong_threshold 0.25, max_coarse_size 100"
    line = " ".join(f"-pc_hypre_boomeramg_{part}" for part in f"{shared}, {setting}".split(", "))
    line += "" if case.symmetric else " -ksp_type fgmres"
    mat = matrix(A)
    ours, theirs = (iterations(solver(mat, line + more), A) for more in ("", " -pc_type hypre"))
    assert ours <= 1.1 * theirs + 1
