import numpy as np
import pytest
import scipy.sparse as sp
from numpy.linalg import norm
from support import exact_residual, host, on, relative_residual
from systems import KRYLOV, complex_system, components, diagonal, error, neumann, noise, solve

import amg

GRAPH, LABELS = components(20, 1, 2, 3, 1, 12, 2, 2, 5, 1)
INDICATORS = (LABELS[:, None] == np.unique(LABELS)).astype(float)
MARKOV = sp.csr_array(neumann(24) @ diagonal(1 + 0.2 * noise(576)))
SINGULAR = {"neumann": neumann(30), "small": neumann(5), "graph": GRAPH, "markov": MARKOV}


@pytest.mark.parametrize("krylov", ["auto", "gmres", "bicgstab"])
@pytest.mark.parametrize("name", SINGULAR)
def test_a_consistent_b_needs_no_option(device, either_defaults, name, krylov):
    A = SINGULAR[name]
    b = A @ noise(A.shape[0])
    result = solve(device, A, b, krylov=krylov)
    assert relative_residual(A, result.x, b) <= 1e-8
    assert np.abs(result.x).max() < 1e3  # a null part that costs the rest few digits
    assert result.iterations < 30
    assert result.fallbacks == ()


@pytest.mark.parametrize("krylov", ["auto", "gmres", "bicgstab", "none"])
@pytest.mark.parametrize("offset", [1, 1e-5])
@pytest.mark.parametrize("name", SINGULAR)
def test_an_inconsistent_b_is_called_so(device, either_defaults, name, offset, krylov):
    A = SINGULAR[name]
    b = A @ noise(A.shape[0]) + offset
    with pytest.raises(amg.ConvergenceError, match=r"inconsistent.*nullspace") as caught:
        solve(device, A, b, krylov=krylov)
    result = caught.value.result
    assert (result.status, result.fallbacks) == ("inconsistent", ())
    assert relative_residual(A, result.x, b) <= 1


@pytest.mark.parametrize("size", [2, 3, 5, 12])
def test_the_x_of_an_inconsistent_b_is_no_worse_than_zero(device, size):
    """Around a direct solve, CG's recurrence falls while x runs off along the constants."""
    A = neumann(size)
    for seed in range(10):
        b = np.random.default_rng(seed).standard_normal(size**2) + 1
        result = solve(device, A, b, raise_on_failure=False)
        assert result.status == "inconsistent"
        assert relative_residual(A, result.x, b) <= 1
        assert norm(exact_residual(A, result.x, b)) <= (1 + 1e-9) * norm(b)


@pytest.mark.parametrize("beside", [0, 3])
@pytest.mark.parametrize("factor", [1, 1 + 1j])
def test_an_x_so_large_that_its_residual_rounds_to_zero_is_no_answer(device, beside, factor):
    """Point sources on trees, whose whole numbers make that likely."""
    for seed in range(16):
        rng, n = np.random.default_rng(seed), 3 + seed % 4
        nodes = rng.permutation(n)
        W = sp.coo_array((np.ones(n - 1), (nodes[1:], nodes[rng.integers(range(1, n))])), (n, n))
        A = factor * sp.block_diag([sp.eye_array(beside), sp.csgraph.laplacian(W + W.T)], "csr")
        M, sources = amg.setup(on(device, A)), np.eye(beside + n)[beside:]
        for b in sources:
            result = M.solve(on(device, b), raise_on_failure=False)
            assert result.status == "inconsistent"
            assert n**-0.5 * 0.999 < result.relative_residual < 1.001
            assert result.relative_residual > 0.9 * norm(exact_residual(A, result.x, b))
        result = M.solve(on(device, sources.T.copy()), raise_on_failure=False)
        assert result.status == "inconsistent"


def test_a_guess_whose_residual_rounds_to_zero_is_no_answer(device):
    A = sp.csr_array([[1.0, 0, -1], [0, 1, -1], [-1, -1, 2]])
    b, x0 = np.array([0.0, 1, 0]), np.array([0, 1, 0]) - 7026054547107266.0
    assert solve(device, A, b, x0=on(device, x0), raise_on_failure=False).status == "inconsistent"


@pytest.mark.parametrize("A", [sp.csr_array((200, 200)), diagonal(np.arange(200.0))], ids=range(2))
def test_an_empty_row_cannot_meet_its_b(device, A):
    assert solve(device, A, np.ones(200), raise_on_failure=False).status == "inconsistent"


@pytest.mark.parametrize("krylov", KRYLOV)
def test_the_constant_is_projected(device, krylov):
    A, b = neumann(24), noise(576)
    result = solve(device, A, b, np.full(576, 7.0), nullspace="constant", krylov=krylov)
    assert error(result.x, np.linalg.pinv(A.toarray(), 1e-10, True) @ b) < 1e-6
    assert abs(result.x.mean()) < 1e-14 * np.abs(result.x).max()
    assert result.removed == pytest.approx(b.mean() * 24 / np.linalg.norm(b))
    assert result.relative_residual == pytest.approx(relative_residual(A, result.x, b - b.mean()))


def test_any_spanning_vectors_serve(device):
    vectors = INDICATORS @ (noise(10, 12) * np.logspace(-8, 8, 12))
    B = noise(len(LABELS)) + 1j * noise(len(LABELS), seed=1)
    result = solve(device, GRAPH, B, nullspace=on(device, vectors))
    assert error(result.x, np.linalg.pinv(GRAPH.toarray(), 1e-10, True) @ B) < 1e-6


@pytest.mark.parametrize("transpose", [False, True])
def test_a_complex_null_space(device, transpose):
    phases = np.exp(0.01j * np.arange(400))
    A, b = diagonal(phases) @ neumann(20) @ diagonal(phases.conj()), noise(400)
    result = solve(device, A, b, nullspace=phases, transpose=transpose)
    dense = (A.T if transpose else A).toarray()
    assert error(result.x, np.linalg.pinv(dense, 1e-10, True) @ b) < 1e-6


def test_null_vectors_that_are_not_those_of_the_transpose(device):
    A, c = sp.csr_array(MARKOV.T), noise(576)
    M = amg.setup(on(device, neumann(24)), nullspace="constant")
    M.update(on(device, A))
    for result in (solve(device, A, A @ c, nullspace="constant"), M.solve(on(device, A @ c))):
        assert error(result.x, c - c.mean()) < 1e-6 and result.removed == 0
    result = solve(device, A, c, nullspace="constant", transpose=True)
    assert error(A.T @ result.x, c - c.mean()) < 1e-6
    assert result.removed > 0.5 and not result.fallbacks
    with pytest.raises(amg.ConvergenceError, match="inconsistent"):
        solve(device, A, c, nullspace="constant")


def test_a_b_wholly_in_the_null_space(device):
    result = solve(device, neumann(20), np.full(400, 0.1), nullspace="constant")
    assert not result.x.any()
    assert (result.iterations, result.removed) == (0, pytest.approx(1))


def test_the_preconditioner_keeps_off_the_null_space(device):
    M = amg.setup(on(device, neumann(20)), nullspace="constant")
    z, moved = (host(M @ on(device, noise(400) + shift)) for shift in (0, 5))
    assert abs(z.mean()) < 1e-14 * np.abs(z).max()
    assert error(moved, z) < 1e-5


@pytest.mark.parametrize("columns", [(), (3,), (8,)])
def test_the_preconditioner_projects_off_several_vectors(device, either_defaults, columns):
    R = noise(len(LABELS), *columns) + 5
    off = np.eye(len(R)) - INDICATORS @ np.linalg.pinv(INDICATORS)
    M, plain = (amg.setup(on(device, GRAPH), nullspace=V) for V in (INDICATORS, None))
    assert error(M @ on(device, R), off @ host(plain @ on(device, off @ R))) < 1e-5


def test_too_small_a_null_space_is_called_so(device):
    with pytest.raises(amg.ConvergenceError, match="does not span"):
        solve(device, GRAPH, noise(len(LABELS)), nullspace="constant")


@pytest.mark.parametrize(
    ("A", "nullspace", "message"),
    [
        (amg.gallery.poisson5(5), "constant", "not a null space"),
        (complex_system("hermitian", 5), np.ones(25), "not a null space"),
        (neumann(5), "ones", "'constant' or an array"),
        (neumann(5), np.ones(24), "nullspace must have the shape"),
        (neumann(5), np.full(25, np.nan), "nullspace has a NaN"),
        (neumann(5), np.full(25, 1j), "nullspace is complex"),
    ],
)
def test_a_bad_null_space_is_refused(device, A, nullspace, message):
    with pytest.raises((ValueError, TypeError), match=message):
        amg.setup(on(device, A), nullspace=nullspace)


@pytest.mark.parametrize("skew", [1e-8, 1e-5, 1e-3])
def test_a_consistent_b_is_not_projected_off_what_is_nearly_a_left_null_vector(device, skew):
    A, x = diagonal(1 + skew * np.linspace(0, 1, 900)) @ neumann(30), np.cos(np.arange(900) / 300)
    result = solve(device, sp.csr_array(A), A @ x, nullspace="constant")
    assert error(result.x, x - x.mean()) < 1e-6 and result.removed < 1e-8


@pytest.mark.parametrize("penalty", [1e10, 1e30])
def test_nor_off_one_that_only_a_penalty_row_tells_from_it(device, penalty):
    link = sp.csr_array(-1.0 * (np.arange(900) < 30)[:, None])
    A = sp.block_array([[neumann(30), link], [None, sp.csr_array([[penalty]])]], format="csr")
    v, x = np.append(np.ones(900), 0), np.append(np.cos(np.linspace(0, np.pi, 900)), 1)
    assert error(solve(device, A, A @ x, nullspace=on(device, v)).x, x) < 1e-6


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_b_is_projected_if_rounding_alone_spoils_the_symmetry(device, dtype):
    A = neumann(30).astype(dtype)
    A.data *= (1 + np.finfo(dtype).eps * noise(A.nnz)).astype(dtype)
    result = solve(device, A, 1 + noise(900).astype(dtype), nullspace="constant", rtol=1e-4)
    assert result.removed > 0.5


def test_b_is_projected_if_the_asymmetry_is_below_the_tolerance(device):
    A = sp.csr_array(diagonal(1 + 1e-10 * noise(900)) @ neumann(30))
    assert solve(device, A, 1 + noise(900), nullspace="constant").removed > 0.5
