"""The same hierarchy and the same convergence on any number of ranks."""

import numpy as np
from harness import DEVICE, distribute, host, local, main, mine, solution_error, whole

import amg

OPTIONS = {"coarsen": "pmis", "smoother": "chebyshev"}


def check_pmis_and_chebyshev_do_not_see_the_partition(comm):
    for seed, (name, n) in enumerate([("poisson7", 18), ("anisotropic", 50), ("convection", 12)]):
        S, b, _ = amg.gallery.load(name, n)
        alone = amg.setup(local(S), **OPTIONS)
        expected = alone.solve(local(b))
        A = distribute(S, comm, np.random.default_rng([seed, comm.size]))
        M = amg.setup(A, **OPTIONS)
        assert M.device.startswith(DEVICE)
        assert np.array_equal(whole(M.levels[0].splitting, comm), host(alone.levels[0].splitting))
        result = M.solve(mine(A, b))
        assert abs(result.iterations - expected.iterations) <= 1
        assert solution_error(S, result.x, b, comm) <= 1e-8
        ranks = [level.ranks for level in M.levels]
        assert ranks == sorted(ranks, reverse=True) and ranks[-1] == 1


def check_all_rows_on_the_last_rank(comm):
    S, b, _ = amg.gallery.load("poisson7", 10)
    rows = slice(0, 1000 * (comm.rank == comm.size - 1))
    result = amg.solve(amg.ParCSR(local(S[rows]), comm), local(b[rows]), **OPTIONS)
    assert result.iterations == amg.solve(local(S), local(b), **OPTIONS).iterations
    assert solution_error(S, result.x, b, comm) <= 1e-8


main(globals())
