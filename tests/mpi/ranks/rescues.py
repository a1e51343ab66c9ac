"""Fallbacks, diagnoses and null spaces, whose decisions all ranks have to take alike."""

from unittest import mock

import numpy as np
import scipy.sparse as sp
from harness import local, main, mine, raises_everywhere, whole
from systems import (
    central_flow,
    decades,
    diagonal,
    direct,
    error,
    inclusions,
    membrane,
    neumann,
    noise,
    penalised,
)

import amg
from amg.gallery import poisson5
from amg.krylov import gmres


def spread(S, comm):
    """The second rank has no rows."""
    weights = [0 if rank == 1 else rank + 2 for rank in range(comm.size)]
    cuts = np.cumsum([0, *weights]) * S.shape[0] // sum(weights)
    return amg.ParCSR(local(sp.csr_array(S)[cuts[comm.rank] : cuts[comm.rank + 1]]), comm)


def solved(S, b, comm, **keywords):
    A = spread(S, comm)
    result = amg.solve(A, mine(A, b), **keywords)
    assert len(set(comm.allgather((result.iterations, result.fallbacks, result.removed)))) == 1
    return whole(result.x, comm), result


def check_penalties_and_scales(comm):
    S, b = penalised(24, 1e30)
    assert error(solved(S, b, comm)[0], direct(S, b)) < 1e-6
    K, c, u, v = poisson5(24), noise(576), decades(576, 12, 1), decades(576, 12, 2)
    for left, right in ((u, u), (u, v)):
        S = diagonal(left) @ K @ diagonal(right)
        x, result = solved(S, left * c, comm)
        assert error(x, direct(K, c) / right) < 1e-5 and "equilibrated" in result.fallbacks[0]
    assert error(solved(S, v * c, comm, transpose=True)[0], direct(K, c) / u) < 1e-5


def check_floating_parts(comm):
    exact, edge = noise(6400), diagonal(1.0 * (np.arange(6400) < 80))
    S = inclusions(80, "one", 1e10) + edge
    assert error(solved(S, S @ exact, comm)[0], exact) < 1e-4
    S = inclusions(80, "many", 1e7)
    x, result = solved(S, S @ exact, comm)
    assert np.std(x - exact) < 1e-4 and not result.fallbacks
    S, b = membrane(40, 1e-11)
    assert error(solved(S, b, comm)[0], np.ones(1600)) < 3e-3


def check_scalings_that_leave_little_sign(comm):
    units, B = np.repeat(np.logspace(-4.5, 4.5, 24), 24), sp.eye_array(3, 576, k=30)
    graded = diagonal(1 / units) @ poisson5(24) @ diagonal(units)
    for S in (graded, sp.block_array([[poisson5(24), 1e-9 * B.T], [B, None]])):
        exact = 1 + noise(S.shape[0]) / 4
        assert error(solved(S, S @ exact, comm)[0], exact) < 1e-5


def check_a_gradual_scaling_along_a_chain(comm):
    units = 10 ** (12 * np.sin(np.linspace(0, np.pi, 2000)) - 6)
    # One-way entries give A and its transpose different ghosts.
    K = sp.diags_array([-1, 2, -1, -1e-9], offsets=[-1, 0, 1, 7], shape=(2000, 2000))
    S, exact = diagonal(1 / units) @ K @ diagonal(units), (2 + noise(2000)) / units
    assert error(solved(S, S @ exact, comm)[0], exact) < 1e-5
    M = amg.setup(spread(S, comm))
    with M._device.active():
        assert abs(np.log10(M._multigrid.similarity(False).trace) + 12) < 1e-3


def check_transposes_that_count_as_symmetric(comm):
    held, b = 1.0 * (np.arange(576) < 24), np.ones(576)
    for S in (poisson5(24), diagonal(1 - held) @ poisson5(24) + diagonal(1e30 * held)):
        x, _ = solved(S, b, comm, transpose=True)
        assert np.linalg.norm(b - S.T @ x) <= 1e-8 * np.linalg.norm(b)
    M = amg.setup(spread(poisson5(24), comm))
    with M._device.active():
        assert M._multigrid.backward is M._multigrid.forward


def check_fallbacks_with_one_rank_short_of_memory(comm):
    S, b = central_flow(24, 3), noise(576)
    with mock.patch.object(gmres, "free_bytes", lambda _: 10**9 if comm.rank else 2 * 10**5):
        x, result = solved(S, b, comm)
    assert result.fallbacks and error(x, direct(S, b)) < 1e-6


def check_a_hub_on_the_last_rank(comm):
    link = sp.csr_array(np.where(np.arange(900) < 450, -1, -0.01)[None])
    grid = poisson5(30) - diagonal(link.sum(0))
    S, b = sp.block_array([[grid, link.T], [link, [[1 - link.sum()]]]]), noise(901)
    for coarsen in ("pmis", "greedy"):
        A = spread(S, comm)
        M = amg.setup(A, coarsen=coarsen, max_elements=0)
        assert whole(M.levels[0].splitting, comm)[-1] and M.operator_complexity < 2
        assert error(whole(M.solve(mine(A, b)).x, comm), direct(S, b)) < 1e-6


def check_singular_systems(comm):
    S, b = neumann(24), noise(576)
    x, _ = solved(S, b, comm, nullspace="constant")
    assert error(x, np.linalg.pinv(S.toarray(), 1e-10, True) @ b) < 1e-6
    rows = diagonal(1 + noise(576, seed=1)) @ S
    assert error(solved(rows, rows @ b, comm, nullspace="constant")[0], b - b.mean()) < 1e-6
    with raises_everywhere(comm, amg.ConvergenceError, "b is inconsistent"):
        solved(S, b, comm)
    with raises_everywhere(comm, amg.ConvergenceError, "below what rounding"):
        solved(S, S @ b, comm, rtol=0)
    with raises_everywhere(comm, ValueError, "not a null space"):
        solved(poisson5(24), b, comm, nullspace="constant")


def check_a_residual_that_rounds_to_zero(comm):
    A = spread(np.array([[1.0, 0, -1], [0, 1, -1], [-1, -1, 2]]), comm)
    b = np.array([0.0, 1, 0])
    with raises_everywhere(comm, amg.ConvergenceError, "b is inconsistent"):
        amg.solve(A, mine(A, b), x0=mine(A, b - 7026054547107266))


def check_extreme_sizes_on_one_rank(comm):
    S, b = poisson5(24), noise(576) * np.where(np.arange(576) < 10, 1e300, 1)
    assert error(solved(S, b, comm)[0] / 1e300, direct(S, b / 1e300)) < 1e-6
    with raises_everywhere(comm, ValueError, "change the units"):
        solved(diagonal(np.where(np.arange(576) < 10, 1e200, 1)) @ S, noise(576), comm)


if __name__ == "__main__":
    main(globals())
