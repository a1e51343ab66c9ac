import numpy as np
import pytest
import scipy.sparse as sp
from support import host, on, relative_residual

import amg
from amg.gallery import convection, elasticity, poisson5, poisson7, reservoir
from amg.sparse import storage


def drifted(A, seed=1, by=0.3):
    """Each coupling times its own factor, alike in both directions, with the row sums kept."""
    factors = 1 + by * np.random.default_rng(seed).random(A.shape[0])
    B = sp.csr_array(A.astype(np.result_type(A.dtype, float)), copy=True)
    rows = np.repeat(np.arange(A.shape[0]), np.diff(B.indptr))
    B.data *= factors[rows] * factors[B.indices]
    B.data[rows == B.indices] += A.sum(1) - B.sum(1)
    return B


def check_galerkin(M, A):
    """Each level is R A P on its old pattern, with the rest on the diagonal."""
    expected = A.toarray()
    for level, below in zip(M.levels, [*M.levels[1:], None], strict=True):
        found = host(level.A).toarray()
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12 * abs(expected).max())
        if below:
            whole, coarse = host(level.R) @ found @ host(level.P).toarray(), host(below.A).tocoo()
            expected = np.zeros_like(whole)
            expected[coarse.row, coarse.col] = whole[coarse.row, coarse.col]
            expected += np.diag((whole - expected).sum(1))


def modes(n):
    return amg.rigid_body_modes(np.indices((n, n, n), float).reshape(3, -1).T)


def skewed(A):
    """Rows times factors that lie too close to 1 to look like a change of units."""
    B = A.copy()
    B.data *= np.repeat(1 + 0.2 * np.sin(np.arange(A.shape[0])), np.diff(A.indptr))
    return B


def congruent(A, factors):
    """D^H A D, on A's pattern."""
    B = sp.csr_array(A, dtype=np.result_type(A.dtype, factors.dtype), copy=True)
    B.data *= np.repeat(factors.conj(), np.diff(B.indptr)) * factors[B.indices]
    return B


CASES = {
    "default": (poisson7(9), {}),
    "dropped": (poisson7(9), {"aggressive_levels": 0, "drop_tolerance": 0.05}),
    "flow": (convection(8), {}),
    "air": (convection(8), {"method": "air"}),
    "aggregation": (poisson5(24), {"method": "aggregation"}),
    "complex": (poisson5(20) * (1 + 0.3j), {}),
    "one level": (poisson5(4), {}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_levels_are_galerkin_products_of_the_new_matrix(device, case):
    A, options = CASES[case]
    M = amg.setup(on(device, A), max_coarse=20, **options)
    transfers = [host(level.P).toarray() for level in M.levels[:-1]]
    b = np.random.default_rng(0).random(A.shape[0])
    for seed in (1, 2):
        B = drifted(A, seed)
        M.update(on(device, B))
        check_galerkin(M, B)
        result = M.solve(on(device, b), fallback=False)
        assert relative_residual(B, result.x, b) <= 1e-8
    for level, P in zip(M.levels, transfers, strict=False):
        np.testing.assert_array_equal(host(level.P).toarray(), P)


@pytest.mark.parametrize("padded", [False, True])
def test_update_at_every_width(lanes, padded, monkeypatch):
    monkeypatch.setattr(storage, "FEWEST_ROWS", 0 if padded else 1000)
    A = poisson5(6)
    M = amg.setup(A, device=lanes, max_coarse=8, aggressive_levels=0, drop_tolerance=0.1)
    M.update(drifted(A))
    check_galerkin(M, drifted(A))


def vectors(n, k):
    return np.c_[np.ones(n), np.random.default_rng(0).random((n, k - 1))]


PHASES = np.exp(0.1j * np.arange(192))
BLOCKS = {
    "rigid": (elasticity(6), {"near_nullspace": modes(6)}),
    "hermitian": (congruent(elasticity(4), PHASES), {"near_nullspace": modes(4) / PHASES[:, None]}),
    "symmetric": (elasticity(4) * (1 + 0.3j), {"near_nullspace": modes(4) + 0.1j * modes(4) ** 2}),
    "more columns than a vector": (
        elasticity(6),
        {"near_nullspace": np.c_[modes(6), modes(6)[:, 3:] ** 2]},
    ),
}


@pytest.mark.parametrize("case", BLOCKS)
def test_blocks_follow_values_with_and_without_symmetry(device, case):
    A, options = BLOCKS[case]
    M = amg.setup(on(device, A), max_coarse=12, **options)
    assert len(M.levels) > 1
    B = congruent(A, 1 + 0.2 * np.cos(np.arange(A.shape[0])))
    for matrix in (B, skewed(B), A):
        M.update(on(device, matrix))
        check_galerkin(M, matrix)


def test_blocks_at_every_width(lanes):
    A = poisson5(6)
    A = sp.csr_array(sp.kron(A, [[2, 1], [1, 2]]))
    M = amg.setup(A, device=lanes, max_coarse=6, block_size=2, near_nullspace=vectors(72, 3))
    for B in (drifted(A), skewed(A)):
        M.update(B)
        check_galerkin(M, B)


def test_blocks_store_no_entry_that_has_no_term(device):
    A = sp.csr_array(sp.kron(poisson5(12), sp.eye_array(3)))
    A.eliminate_zeros()
    M = amg.setup(on(device, A), method="aggregation", block_size=3, max_coarse=12)
    M.update(on(device, drifted(A)))
    check_galerkin(M, drifted(A))
    assert all(level.nnz == np.count_nonzero(host(level.A).data) for level in M.levels)


@pytest.mark.parametrize("options", [{}, {"drop_tolerance": 0.05}, {"method": "aggregation"}])
def test_symmetry_may_come_and_go(device, options):
    A = poisson7(9)
    M = amg.setup(on(device, A), max_coarse=20, **options)
    steps = [(drifted(A), "hermitian"), (skewed(A), "general"), (1e20 * drifted(A), "hermitian")]
    for B, symmetry in [*steps, (1e-20 * skewed(A), "general"), (A, "hermitian")]:
        M.update(on(device, B))
        check_galerkin(M, B)
        assert M._multigrid.levels[0].symmetry == symmetry


@pytest.mark.parametrize("smoother", ["chebyshev", "gauss-seidel"])
def test_what_updates_keep_leaves_no_trace(device, smoother, monkeypatch):
    """Rows repeat, repeat with other values, and cease to; Gauss-Seidel has several blocks."""
    if smoother == "gauss-seidel" and device != "cpu":
        pytest.skip("sequential")
    monkeypatch.setattr(storage, "FEWEST_ROWS", 0)
    monkeypatch.setattr("amg.smooth.gauss_seidel.count_blocks", lambda n: max(1, min(n, 3)))
    A, r = poisson5(40), np.random.default_rng(0).random(1600)
    one_row = A.copy()
    one_row.data[one_row.indptr[777] + 2] += 1
    M = amg.setup(on(device, A), smoother=smoother)
    for B in (A, 3 * A, one_row, drifted(A), drifted(A, 2), A):
        fresh = amg.setup(on(device, A), smoother=smoother)
        fresh._multigrid.levels[0].kept.clear()
        fresh.update(on(device, B))
        M.update(on(device, B))
        expected = host(fresh @ on(device, r))
        np.testing.assert_allclose(host(M @ on(device, r)), expected, atol=1e-5 * expected.max())
        assert relative_residual(B, M.solve(on(device, r), fallback=False).x, r) <= 1e-8


def test_a_large_update_of_the_same_values_changes_no_step(device):
    for A, options in ((reservoir(52), {}), (elasticity(24), {"block_size": 3})):
        dA, b = on(device, A), on(device, np.ones(A.shape[0]))
        M = amg.setup(dA, **options)
        before = M.solve(b)
        M.update(dA)
        after = M.solve(b)
        assert after.iterations == before.iterations
        np.testing.assert_allclose(after.residuals[:5], before.residuals[:5], rtol=1e-3)


def test_stored_zeros_are_part_of_the_pattern(device):
    A = poisson5(20)
    start = A.copy()
    start.data[(np.arange(A.nnz) % 7 == 0) & (A.data < 0)] = 0
    M = amg.setup(on(device, start), max_coarse=20)
    for B in (A, start, A):
        M.update(on(device, B))
        check_galerkin(M, B)


def test_the_preconditioner_follows_and_does_not_alias(device):
    A, r = poisson5(20), np.random.default_rng(0).random(400)
    M = amg.setup(on(device, A))
    before, B = host(M @ on(device, r)), on(device, 4 * A)
    M.update(B)
    B.data[:] = np.nan
    np.testing.assert_allclose(4 * host(M @ on(device, r)), before, rtol=1e-5)


def test_any_format_of_the_same_pattern_will_do():
    A = poisson5(20)
    M, B = amg.setup(A), drifted(A).tocoo()
    order = np.random.default_rng(0).permutation(B.nnz)
    M.update(sp.coo_array((B.data[order], (B.row[order], B.col[order]))))
    check_galerkin(M, B)


def test_a_stale_hierarchy_still_gives_the_right_answer(device):
    A, b = reservoir(14, seed=1), np.ones(14**3)
    M = amg.setup(on(device, A))
    for B in (reservoir(14, seed=2), convection(14, peclet=300.0), -A):
        M.update(on(device, B))
        assert relative_residual(B, M.solve(on(device, b)).x, b) <= 1e-8


def moved_entry(A):
    B = A.tolil()
    B[17, 18], B[17, 30] = 0, -1
    return B.tocsr()


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        (moved_entry, ValueError, "another pattern in row 17.*call amg.setup"),
        (lambda A: sp.triu(A, format="csr"), ValueError, "another pattern in row 1 .*amg.setup"),
        (lambda A: poisson5(5), ValueError, "another size.*amg.setup"),
        (lambda A: A * 1j, TypeError, "complex"),
        (lambda A: A * np.inf, ValueError, "A_next has .*inf"),
        (lambda A: A * np.nan, ValueError, "A_next has a NaN"),
    ],
)
def test_a_refused_update_leaves_the_hierarchy_as_it_was(device, change, error, words):
    A, r = poisson5(20), on(device, np.ones(400))
    M = amg.setup(on(device, A))
    before = host(M @ r)
    with pytest.raises(error, match=words):
        M.update(on(device, change(A)))
    np.testing.assert_array_equal(host(M @ r), before)


def test_a_null_space_has_to_stay_one(device):
    A = poisson5(20)
    singular = sp.csr_array(A - sp.diags_array(A.sum(1)))
    M = amg.setup(on(device, singular), nullspace="constant")
    M.update(on(device, drifted(singular)))
    with pytest.raises(ValueError, match="not a null space"):
        M.update(on(device, A))
