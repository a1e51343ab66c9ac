"""`M.update` on ranks."""

import itertools
from unittest import mock

import numpy as np
from harness import (
    DEVICE,
    distribute,
    host,
    local,
    main,
    merging_below,
    mine,
    part_of,
    raises_everywhere,
    solution_error,
    whole,
)
from test_update import congruent, drifted, modes, skewed

import amg
from amg import updating
from amg.gallery import convection, elasticity, poisson7


def with_stored_zeros(S):
    S, entries = S.copy(), S.tocoo()
    S.data[abs(entries.row - entries.col) == 100] = 0
    return S


def check_levels_follow_the_new_values(comm):
    S, rng = poisson7(10), np.random.default_rng(0)
    cases = [
        (S, drifted(S), {}),
        (with_stored_zeros(S), drifted(S), {}),
        (S, drifted(S), {"method": "aggregation"}),
        (S, drifted(S), {"aggressive_levels": 0, "drop_tolerance": 0.05}),
        (convection(10), drifted(convection(10)), {"method": "air"}),
        (elasticity(7), 2 * elasticity(7), {"method": "aggregation", "block_size": 3}),
    ]
    for (first, second, options), rows_a_rank in itertools.product(cases, (500, 10)):
        rows, b = part_of(first.shape[0], comm, rng), np.ones(first.shape[0])
        A, B = (amg.ParCSR(matrix[rows], comm, device=DEVICE) for matrix in (first, second))
        with merging_below(rows_a_rank):
            M = amg.setup(A, max_coarse=20, **options)
        for _ in range(2):
            M.update(B)
        assert solution_error(second, M.solve(mine(A, b), fallback=False).x, b, comm) <= 1e-8
        for level, below in itertools.pairwise(M.levels):
            expected, found = (
                level.R.gather() @ level.A.gather() @ level.P.gather(),
                below.A.gather(),
            )
            wrong = (found - expected).sum(1) if level.options.drop_tolerance else found - expected
            assert abs(wrong).max() <= 1e-12 * abs(expected).max(), options


def check_an_updated_cycle_is_that_of_one_process(comm):
    options = {"coarsen": "pmis", "smoother": "chebyshev", "precision": "double"}
    for S in poisson7(12), convection(10):
        n, r = S.shape[0], np.random.default_rng(0).standard_normal(S.shape[0])
        rows = slice(n * comm.rank // comm.size, n * (comm.rank + 1) // comm.size)
        alone = amg.setup(local(S), **options)
        M = amg.setup(amg.ParCSR(S[rows], comm, device=DEVICE), **options)
        for seed in 1, 2:  # the first update makes the plans, and the second uses them
            B = drifted(S, seed)
            alone.update(local(B))
            M.update(amg.ParCSR(B[rows], comm, device=DEVICE))
            found, expected = whole(M @ local(r[rows]), comm), host(alone @ local(r))
            assert abs(found - expected).max() <= 1e-10 * abs(expected).max()
            assert solution_error(B, M.solve(local(r[rows]), fallback=False).x, r, comm) <= 1e-8
        assert M.device.startswith(DEVICE)


def check_blocks_on_partitions_that_cut_nodes(comm):
    S, rng = elasticity(7), np.random.default_rng(2)
    second = congruent(S, 1 + 0.2 * rng.random(S.shape[0]))
    for options, rows_a_rank in itertools.product((modes(7), None), (500, 10)):
        rows = part_of(S.shape[0], comm, rng)
        vectors = None if options is None else options[rows]
        with merging_below(rows_a_rank):
            A = amg.ParCSR(S[rows], comm, device=DEVICE)
            M = amg.setup(A, max_coarse=20, near_nullspace=vectors)
        for B in (second, second, skewed(second), S):
            M.update(amg.ParCSR(B[rows], comm, device=DEVICE))
            expected = B
            for level, below in itertools.pairwise(M.levels):
                expected = level.R.gather() @ expected @ level.P.gather()
                assert abs(below.A.gather() - expected).max() <= 1e-12 * abs(expected).max()
        b = np.ones(S.shape[0])
        assert solution_error(S, M.solve(mine(A, b), fallback=False).x, b, comm) <= 1e-8


def check_a_failure_on_one_rank_leaves_the_plans_alike(comm):
    S, b = poisson7(10), np.ones(1000)
    A = distribute(S, comm, np.random.default_rng(1))
    M, build = amg.setup(A, max_coarse=20), updating.plan_galerkin

    def scarce(*arguments):
        plan = build(*arguments)
        if comm.rank == 0:
            raise MemoryError("no memory left")
        return plan

    with (
        raises_everywhere(comm, MemoryError, ""),
        mock.patch.object(updating, "plan_galerkin", scarce),
    ):
        M.update(A)
    assert len(set(comm.allgather(len(M._plans)))) == 1
    M.update(A)
    assert solution_error(S, M.solve(mine(A, b)).x, b, comm) <= 1e-8


def check_parts_without_order_coarsen_as_one_process_does(comm):
    order = np.random.default_rng(0).permutation(16**3)
    S = poisson7(16)[order][:, order]
    M = amg.setup(amg.ParCSR.scatter(S, comm, device=DEVICE))
    assert M.operator_complexity < 1.5


if __name__ == "__main__":
    main(globals())
