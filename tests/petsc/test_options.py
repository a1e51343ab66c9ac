"""Our options and hypre's, from PETSc's database."""

import pytest

from amg.gallery import poisson5

A = poisson5(20)


def hypre(**options):
    return " ".join(f"-pc_hypre_boomeramg_{name} {value}" for name, value in options.items())


@pytest.fixture
def in_force(matrix, solver, iterations):
    def in_force(line, expected, context=None):
        ksp = solver(matrix(A), f"-ksp_type fgmres {line}", context)
        iterations(ksp, A)
        options = ksp.pc.getPythonContext().hierarchy.options
        assert {name: getattr(options, name) for name in expected} == expected

    return in_force


def test_our_options(in_force):
    line = "-pc_amg_theta 3e-1 -pc_amg_sweeps 1,3 -pc_amg_coarsen PMIS -pc_amg_MAX_coarse 20"
    in_force(line, dict(theta=0.3, sweeps=(1, 3), coarsen="pmis", max_coarse=20))


def test_the_database_overrides_keywords(PC, in_force):
    context = PC(theta=0.1, cycle="w", max_elements=2)
    expected = dict(theta=0.4, cycle="w", max_elements=3)
    in_force(f"-pc_amg_theta 0.4 {hypre(P_max=3)}", expected, context)


def test_only_options_under_the_prefix_count_and_all_are_marked_used(PETSc, PC, matrix):
    database, pc = PETSc.Options(), PETSc.PC().create()
    database.insertString("-a_pc_amg_theta 0.3 -pc_amg_theta 0.6 -b_pc_amg_x 1")
    database.insertString("-a_pc_hypre_type boomeramg -a_pc_hypre_boomeramg_P_max 3")
    pc.setOptionsPrefix("a_")
    pc.setOperators(matrix(A))
    pc.setType("python")
    pc.setPythonContext(context := PC())
    pc.setUp()
    assert (context.hierarchy.options.theta, context.hierarchy.options.max_elements) == (0.3, 3)
    if not hasattr(database, "used"):
        pytest.skip("this petsc4py cannot tell whether an option was used")
    assert database.used("a_pc_hypre_type") and database.used("a_pc_hypre_boomeramg_P_max")
    assert not database.used("pc_amg_theta")


def test_a_script_written_for_hypre(in_force):
    line = hypre(
        strong_threshold=0.7,
        max_row_sum=0.8,
        coarsen_type="HMIS",
        interp_type="ext+i",
        P_max=3,
        truncfactor=0.3,
        agg_nl=1,
        agg_num_paths=2,
        no_CF="",
        relax_type_all="l1scaled-Jacobi",
        grid_sweeps_all=2,
        cycle_type="W",
        max_levels=7,
        max_iter=1,
        tol=0.0,
    )
    expected = dict(
        theta=0.7,
        max_row_sum=0.8,
        coarsen="hmis",
        interp="ext+i",
        max_elements=3,
        trunc_factor=0.3,
        aggressive_levels=1,
        aggressive_paths=2,
        smoother="l1-jacobi",
        sweeps=(2, 2),
        cycle="w",
        max_levels=7,
    )
    in_force(f"-pc_hypre_type boomeramg {line}", expected)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (hypre(no_CF="false"), dict(smoother="cf-jacobi")),
        (hypre(no_CF="True", relax_type_all="jacobi"), dict(smoother="jacobi")),
        (
            hypre(relax_type_all="symmetric-SOR/Jacobi"),
            dict(smoother="gauss-seidel", sweeps=(2, 2)),
        ),
        (hypre(grid_sweeps_all=2, grid_sweeps_up=3), dict(sweeps=(2, 3))),
        (
            hypre(coarsen_type="Ruge-Stueben", interp_type="ext+e-mm"),
            dict(coarsen="rs", interp="ext+e"),
        ),
        (hypre(interp_type="direct"), dict(interp="direct", aggressive_levels=0)),
        (hypre(agg_nl=0, agg_num_paths=2), dict(aggressive_levels=0)),
        (f"-pc_amg_theta 0.1 {hypre(strong_threshold=0.7)}", dict(theta=0.1)),
        (f"-pc_amg_coarsen pmis {hypre(coarsen_type='Falgout')}", dict(coarsen="pmis")),
        (
            f"-pc_amg_aggressive_levels 0 {hypre(agg_nl=2, agg_num_paths=2)}",
            dict(aggressive_levels=0),
        ),
        (f"-pc_amg_sweeps 1 {hypre(relax_type_all='symmetric-SOR/Jacobi')}", dict(sweeps=(1, 1))),
    ],
)
def test_translations_and_conflicts(in_force, line, expected):
    in_force(line, expected)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-pc_amg_thetta 0.3", ["-pc_amg_thetta", "'theta'"]),
        ("-pc_amg_theta", ["-pc_amg_theta", "number"]),
        ("-pc_amg_theta 7", ["-pc_amg_theta", "from 0 to 1"]),
        ("-pc_amg_max_levels 2.5", ["-pc_amg_max_levels", "whole number"]),
        ("-pc_amg_smoother chebychev", ["'chebyshev'"]),
        ("-pc_amg_reuse maybe", ["-pc_amg_reuse", "true or false"]),
        ("-pc_amg_near_nullspace 3", ["setNearNullSpace"]),
        ("-pc_hypre_type ams", ["-pc_hypre_type", "boomeramg"]),
        (hypre(coarsen_type="Falgout"), ["'Falgout'", "'Ruge-Stueben'"]),
        (hypre(interp_type="ext+i-cc"), ["interp_type", "'ext+i'"]),
        (hypre(relax_type_all="FCF-Jacobi"), ["'Jacobi'"]),
        (hypre(relax_type_up="Jacobi"), ["relax_type_up", "relax_type_all"]),
        (hypre(relax_type_all="Chebyshev", no_CF=0), ["no_cf", "'Jacobi'"]),
        (hypre(strong_treshold=0.5), ["'strong_threshold'"]),
        (hypre(strong_threshold=-1), ["strong_threshold", "from 0 to 1"]),
        (hypre(nodal_coarsen=1), ["nodal_coarsen", "aggregation"]),
        (hypre(max_iter=2), ["max_iter", "nearest value is 1"]),
        (hypre(tol=1e-3), ["tol", "nearest value is 0"]),
    ],
)
def test_what_we_lack_is_refused_with_the_nearest_named(matrix, solver, refused, line, words):
    refused(lambda: solver(matrix(A), line), *words)


def test_a_wrong_keyword_is_refused_at_once(PC):
    with pytest.raises(TypeError, match="did you mean 'theta'"):
        PC(thetta=0.3)


@pytest.mark.parametrize(("value", "tables"), [("", 1), (2, 1), (0, 0)])
def test_print_statistics(matrix, solver, capfd, value, tables):
    ksp = solver(matrix(A), hypre(print_statistics=value))
    ksp.setUp()
    assert capfd.readouterr().out.count("operator complexity") == tables * (ksp.comm.rank == 0)
