"""Every option under MPI, on levels that stay spread out and with ranks that have no rows."""

from typing import get_args
from unittest import mock

import numpy as np
import scipy.sparse as sp
from harness import (
    DEVICE,
    assert_matrix,
    host,
    local,
    main,
    merging_below,
    mine,
    random_values,
    solution_error,
    whole,
)
from systems import circuit, held_by_rows, random_walk, reaction, rescaled

import amg
from amg import controls, levels, options

PLAIN = {"coarsen": "pmis", "smoother": "chebyshev", "aggressive_levels": 0, "max_coarse": 20}
SEQUENTIAL = {"greedy", "hmis", "rs", "gauss-seidel"} if DEVICE == "cuda" else set()


def spread(S, comm, empty=None):
    """Uneven parts that cut through nodes; the rank `empty` has none."""
    weights = [0 if rank == empty else rank + 4 for rank in range(comm.size)]
    cuts = np.cumsum([0, *weights]) * S.shape[0] // sum(weights)
    return amg.ParCSR(local(S[cuts[comm.rank] : cuts[comm.rank + 1]]), comm)


def solves(S, comm, empty=None, **keywords):
    """Solve, in about as many steps as one process takes. Arrays among the options are cut."""
    A, b = spread(S, comm, empty), S @ random_values(np.random.default_rng(0), S.shape[0], S.dtype)
    cut = {k: mine(A, v) if isinstance(v, np.ndarray) else v for k, v in keywords.items()}
    result, alone = amg.solve(A, mine(A, b), **cut), amg.solve(local(S), local(b), **keywords)
    assert solution_error(S, result.x, b, comm) <= keywords.get("rtol", 1e-8), keywords
    assert result.iterations <= 1.3 * alone.iterations + 2, (keywords, result, alone)
    assert result.fallbacks == alone.fallbacks, keywords
    return whole(result.x, comm)


def irregular(n):
    """No two entries alike, so that rounding decides no tie."""
    S = amg.gallery.tetrahedra(n)
    return sp.csr_array(S + 0.2 * sp.triu(S, 1) + 0.2 * sp.diags_array(S.diagonal()) / 2)


def check_interpolations_entry_by_entry(comm):
    S = irregular(7)
    A, funcs = spread(S, comm), np.random.default_rng(0).integers(0, 2, S.shape[0])
    kinds = [{"interp": name} for name in get_args(options.Interpolation)]
    for name in get_args(options.AggressiveInterpolation):
        kinds.append({"aggressive_levels": 1, "aggressive_interp": name})
    for kind in kinds:
        for dof_func, most in ((None, 4), (funcs, 0)):
            given = PLAIN | kind | {"max_levels": 2, "max_elements": most}
            expected = amg.setup(local(S), dof_func=dof_func, **given).levels
            found = amg.setup(A, dof_func=None if most else mine(A, funcs), **given).levels
            assert_matrix(found[0].P, host(expected[0].P))
            assert_matrix(found[0].R, host(expected[0].R))
            assert_matrix(found[1].A, host(expected[1].A))


def check_levels_are_galerkin_products(comm):
    S = amg.gallery.poisson5(16)
    M = amg.setup(spread(S, comm), drop_tolerance=0, **PLAIN)
    assert_matrix(M.levels[0].A, S)
    assert len(M.levels) > 2 and M.levels[-1].P is None
    for fine, coarse in zip(M.levels, M.levels[1:], strict=False):
        assert_matrix(amg.rap(fine.R, fine.A, fine.P), coarse.A.gather())


def check_a_level_moves_without_its_transfers(comm):
    """Or the rank that takes it would be sent the whole fine residual in every cycle."""
    S, r = irregular(10), random_values(np.random.default_rng(0), (1000, 2))
    A, given = spread(S, comm), PLAIN | {"precision": "double"}
    with mock.patch.multiple(
        levels, ROWS_A_RANK=10 if DEVICE == "cuda" else 500, FOR_ONE_GPU=10**6
    ):
        M, alone = amg.setup(A, **given), amg.setup(local(S), **given)
    assert [level.ranks for level in M.levels[:3]] == [comm.size, 1, 1]
    assert M._multigrid.levels[0].R.ghosts.size <= 400
    assert M.levels[0].R.row_range == M.levels[0].P.column_range == M.levels[1].A.row_range
    for ours, theirs in (M, alone), (M.T, alone.T):
        np.testing.assert_allclose(whole(ours @ mine(A, r), comm), host(theirs @ local(r)))


def check_one_rank_may_print_alone(comm):
    A = spread(amg.gallery.poisson5(16), comm)
    M = amg.setup(A, **PLAIN)
    if comm.rank == 0:
        assert f"{comm.size} ranks" in str(M) and M.operator_complexity > 1
        assert "1216 entries" in repr(A)


def check_the_cycle_is_that_of_one_process(comm):
    S, r, _ = amg.gallery.load("tetrahedra", 7)
    A = spread(S, comm)
    M, alone = amg.setup(A, **PLAIN), amg.setup(local(S), **PLAIN)
    np.testing.assert_allclose(whole(M @ mine(A, r), comm), host(alone @ local(r)), rtol=1e-4)


def check_defaults_that_follow_the_census(comm):
    for empty in None, 1:
        solves(rescaled(amg.gallery.poisson5(40), 1), comm, empty)
        solves(reaction(30, 10), comm, empty, block_size=2)
        solves(circuit(30), comm, empty)
        solves(held_by_rows(amg.gallery.poisson5(30), np.arange(900) < 30), comm, empty)


def check_every_named_choice(comm):
    S = amg.gallery.poisson5(18)
    choices = {
        "method": options.Method,
        "coarsen": options.Coarsening,
        "smoother": options.Smoothing,
        "cycle": options.CycleKind,
        "precision": options.Precision,
        "krylov": controls.Krylov,
        "criterion": controls.Criterion,
    }
    for name, kind in choices.items():
        for value in (value for value in get_args(kind) if value not in SEQUENTIAL):
            extra = {"block_size": 2} if value == "block-jacobi" else {}
            for empty in (None, 0):
                solves(S, comm, empty, max_coarse=20, **extra, **{name: value})


def check_every_number(comm):
    S = amg.gallery.poisson5(18)
    for given in [
        {"theta": 0.5, "max_row_sum": 1, "trunc_factor": 0.2, "drop_tolerance": 0.02},
        {"aggressive_levels": 2, "aggressive_paths": 2, "sweeps": (0, 2)},
        {"max_levels": 1},
        {"max_coarse": 0},
        {"max_coarse": 400},
    ]:
        for empty in (None, comm.size - 1):
            solves(S, comm, empty, **PLAIN | given)


def check_systems(comm):
    S = amg.gallery.elasticity(4)
    modes = amg.rigid_body_modes(np.indices((4, 4, 4)).reshape(3, -1).T + np.array([1.0, 0, 0]))
    for given in ({"block_size": 3}, {"near_nullspace": modes}):
        for empty in (None, 1):
            solves(S, comm, empty, max_coarse=40, smoother="chebyshev", **given)


def check_aggregation_is_that_of_one_process(comm):
    S = amg.gallery.elasticity(6)
    modes = amg.rigid_body_modes(np.indices((6, 6, 6)).reshape(3, -1).T)
    A = spread(S, comm, 1)
    ours = amg.setup(A, near_nullspace=mine(A, modes), **PLAIN)
    alone = amg.setup(local(S), near_nullspace=modes, **PLAIN)
    aggregates = whole(ours.levels[0].aggregates, comm)
    np.testing.assert_array_equal(aggregates, host(alone.levels[0].aggregates))
    b = np.random.default_rng(0).random(S.shape[0])
    expected = host(alone @ local(b))
    assert abs(whole(ours @ mine(A, b), comm) - expected).max() < 1e-4 * abs(expected).max()


def check_null_spaces(comm):
    S = amg.gallery.poisson5(14)
    S = sp.csr_array(S - sp.diags_array(S.sum(1)))
    for nullspace in ("constant", np.ones((196, 1))):
        for empty in (None, 0):
            x = solves(S, comm, empty, nullspace=nullspace, **PLAIN)
            assert abs(x.mean()) < 1e-12


def check_a_conservative_matrix_is_coarsened_by_its_adjoint(comm):
    S, _ = random_walk(16, 0.3)
    ours, adjoint = amg.setup(spread(S, comm, 1), **PLAIN), local(sp.csr_array(S.T))
    alone = amg.setup(adjoint, **PLAIN | {"aggressive_levels": ours.options.aggressive_levels})
    assert abs(ours.levels[1].A.gather() - host(alone.levels[1].A).T).max() < 1e-12
    solves(S, comm, 1, **PLAIN)


def check_fallbacks(comm):
    """Columns in wild units defeat the first attempt."""
    rng = np.random.default_rng(0)
    S = sp.csr_array(amg.gallery.poisson5(18) * 10 ** rng.uniform(-4, 4, 324))
    A, b = spread(S, comm, 1), rng.random(324)
    result = amg.solve(A, mine(A, b), max_coarse=20)
    assert result.fallbacks and solution_error(S, result.x, b, comm) <= 1e-8


def check_transposed_solves_of_several_columns(comm):
    S = amg.gallery.convection(7)
    A, (B, X0) = spread(S, comm), random_values(np.random.default_rng(0), (2, 343, 2))
    steps = []
    callback = steps.append if comm.rank == 0 else None
    M = amg.setup(A, **PLAIN)
    result = M.solve(mine(A, B), mine(A, X0), transpose=True, callback=callback)
    assert solution_error(S.T, result.x, B, comm) <= 1e-8
    assert len(steps) == (result.iterations if callback else 0)


def check_a_rank_without_rows_may_pass_any_type(comm):
    S, b, _ = amg.gallery.load("poisson5", 12)
    A = spread(S.astype(np.float32), comm, 0)
    result = amg.solve(A, mine(A, b.astype(np.float32)) if comm.rank else [], **PLAIN)
    assert result.x.dtype == np.float32 and solution_error(S, result.x, b, comm) <= 1e-5


with merging_below(10):
    main(globals())
