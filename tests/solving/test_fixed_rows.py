"""Rows of the identity whose columns have stayed, against the system with those eliminated."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from support import host, on, relative_residual
from systems import KRYLOV, diagonal, direct, error, held_by_rows, neumann, noise, solve

import amg
from amg.gallery import convection, poisson5

N = 60
HELD = np.arange(N * N) < N
A, B = held_by_rows(neumann(N), HELD), HELD * (1 + np.sin(np.arange(N * N) / 20))


@pytest.mark.parametrize("factor", [1.0, -3.0])
def test_they_take_the_steps_of_the_eliminated_system(device, either_defaults, factor):
    ours = solve(device, factor * A, B)
    eliminated = solve(device, factor * A[N:, N:], -A[N:, :N] @ B[:N])
    assert (ours.krylov, ours.fallbacks) == (eliminated.krylov, ())
    assert ours.iterations <= eliminated.iterations + 1
    assert ours.residuals[0] == pytest.approx(np.linalg.norm(B))
    assert error(ours.x, direct(factor * A, B)) < 1e-6


@pytest.mark.parametrize("krylov", KRYLOV)
@pytest.mark.parametrize("transpose", [False, True])
def test_every_method_with_a_guess_and_columns(device, krylov, transpose):
    if transpose and krylov == "cg":
        krylov = "auto"
    rhs, x0 = np.c_[B, noise(N * N), 0 * B], on(device, noise(N * N, 3))
    result = solve(device, A, rhs, x0=x0, krylov=krylov, transpose=transpose)
    assert (
        error(result.x, np.column_stack([direct(A.T if transpose else A, b) for b in rhs.T])) < 1e-5
    )
    assert np.array_equal(host(x0), noise(N * N, 3)) and not result.fallbacks


@pytest.mark.parametrize(
    "options",
    [
        *({"coarsen": name} for name in ("pmis", "greedy", "hmis", "rs")),
        *({"interp": name} for name in ("direct", "one-point", "classical", "ext+i")),
        {"aggressive_levels": 2, "aggressive_interp": "ext+e"},
        {"method": "classical", "block_size": 2},
        {"method": "aggregation", "block_size": 2},
    ],
    ids=str,
)
def test_coarse_levels_are_galerkin_products(options):
    scattered = held_by_rows(poisson5(30), held := noise(900) < 0.1)
    M = amg.setup(scattered, max_coarse=20, **options)
    for fine, coarse in itertools.pairwise(M.levels):
        assert abs(fine.R @ fine.A @ fine.P - coarse.A).max() < 1e-12 * abs(coarse.A).max()
    result = M.solve(noise(900), fallback=False)
    if options.get("method") != "aggregation":
        assert result.krylov == "cg" and not M.levels[0].P[held].count_nonzero()


def test_the_transposed_cycle_is_the_transpose(device):
    M, (u, v) = amg.setup(on(device, A), precision="double"), noise(2, N * N)
    assert u @ host(M @ on(device, v)) == pytest.approx(v @ host(M.T @ on(device, u)), rel=1e-10)


def test_flow_starts_from_the_fixed_values_too(device):
    flow, seen = held_by_rows(convection(12), held := np.arange(12**3) < 144), []
    result = solve(device, flow, 1.0 * held, callback=lambda x: seen.append(host(x)[held]))
    assert result.krylov == "bicgstab" and abs(seen[0] - 1).max() < 1e-12


def test_a_solve_that_stops_early_is_no_worse_than_its_guess(device):
    steel = held_by_rows(1e11 * neumann(N), HELD)
    for maxiter in 0, 1:
        result = solve(device, steel, B, maxiter=maxiter, raise_on_failure=False)
        assert relative_residual(steel, result.x, B) == pytest.approx(result.relative_residual)
        assert result.relative_residual <= 1


def test_a_residual_that_is_all_rounding_does_not_discard_x(device):
    steel = held_by_rows(1e8 * neumann(N), HELD).astype(np.float32)
    result = solve(device, steel, B.astype(np.float32), raise_on_failure=False)
    assert result.status == "stalled" and error(result.x, direct(A, B)) < 1e-4


def test_fixed_values_may_be_all_that_is_missing(device):
    lone = held_by_rows(sp.block_diag([sp.eye_array(1), A], "csr"), np.r_[True, HELD])
    result = solve(device, lone, b := np.eye(1, N * N + 1)[0])
    assert np.array_equal(host(result.x), b) and result.relative_residual == 0


def test_updates_that_change_the_rows_or_the_symmetry(device):
    K = sp.csr_array(poisson5(30))
    rows = K.tocoo().row

    def stored(held, skew=0.0):
        """With K's pattern."""
        S = K.copy()
        S.data = np.where(held[rows], K.indices == rows, K.data * (1 + skew * (K.indices > rows)))
        return S

    side, others = np.arange(900) < 30, noise(900) < 0.05
    M = amg.setup(on(device, stored(side)), max_coarse=20)
    for S, krylov in [
        (2 * stored(side), "cg"),
        (stored(side | others), "bicgstab"),
        (stored(side, -0.1), "bicgstab"),
        (K + diagonal(np.ones(900)), "cg"),
    ]:
        M.update(on(device, S))
        result = M.solve(on(device, noise(900)), fallback=False)
        assert result.krylov == krylov and error(result.x, direct(S, noise(900))) < 1e-6
        for fine, coarse in itertools.pairwise(M.levels):
            expected = host(fine.R) @ host(fine.A) @ host(fine.P)
            assert abs(expected - host(coarse.A)).max() < 1e-12 * abs(expected).max()
