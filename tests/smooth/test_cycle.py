"""The cycle and its smoothers against the same steps on the levels that a user sees."""

from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve_triangular
from support import assert_close, host, noise

import amg
from amg.gallery import convection, poisson5
from amg.smooth.polynomial import chebyshev_weights
from amg.sparse import storage
from amg.sparse.partition import block_bounds, count_blocks
from amg.warp import select

PLAIN = dict(
    method="classical",
    coarsen="pmis",
    interp="ext+e",
    aggressive_levels=0,
    drop_tolerance=0,
    max_row_sum=1,
    max_coarse=8,
    precision="double",
)


def smooth(A, x, b, smoother, sweeps, forward):
    sign = np.sign(A.diagonal())
    if smoother == "gauss-seidel":
        n, blocks = len(b), count_blocks(min(len(b), A.nnz // 7))
        bounds = [block_bounds(block, blocks, n) for block in range(blocks)]
        inside = sp.block_diag([A[first:last, first:last] for first, last in bounds])
        triangle = sp.tril(inside) if forward else sp.triu(inside)
        T = sp.csr_array(triangle + sp.diags_array(0.5 * sign * abs(A - inside).sum(1)))
        for _ in range(sweeps):
            x = x + spsolve_triangular(T, b - A @ x, lower=forward)
        return x
    symmetric = abs(A - A.T.conj()).max() <= 1e-12 * abs(A).max()
    for omega in chebyshev_weights(sweeps, symmetric) if smoother == "chebyshev" else [1] * sweeps:
        x = x + omega * (b - A @ x) / (sign * abs(A).sum(1))[:, None]
    return x


def cycle(levels, x, b, kind, smoother, sweeps):
    (A, P, R), *coarser = levels
    if P is None:
        return np.linalg.solve(A.toarray(), b)
    x = smooth(A, x, b, smoother, sweeps[0], True)
    coarse_b = R @ (b - A @ x)
    coarse_x = 0 * coarse_b
    for visit in {"v": "v", "w": "ww", "f": "fv"}[kind]:
        coarse_x = cycle(coarser, coarse_x, coarse_b, visit, smoother, sweeps)
    return smooth(A, x + P @ coarse_x, b, smoother, sweeps[1], False)


def check(A, device, kind, smoother, sweeps, k=1, **more):
    options = PLAIN | more
    M = amg.setup(A, device=device, cycle=kind, smoother=smoother, sweeps=sweeps, **options)
    levels = [
        [m if m is None else sp.csr_array(host(m)) for m in (v.A, v.P, v.R)] for v in M.levels
    ]
    assert len(levels) >= 3
    for (fine, P, R), (coarse, _, _) in pairwise(levels):
        assert abs(R @ fine @ P - coarse).max() <= 1e-13 * abs(coarse).max()
    b = noise((A.shape[0], k), A.dtype)
    with device.active():
        expected = cycle(levels, 0 * b, b, kind, smoother, sweeps)
    assert_close(M @ b, expected, np.float64 if options["precision"] == "double" else np.float32)
    return M


@pytest.mark.parametrize(
    ("kind", "smoother", "sweeps", "precision"),
    [("v", "chebyshev", (2, 2), "mixed"), ("w", "l1-jacobi", (1, 3), "double")],
)
def test_polynomial_cycles(lanes, monkeypatch, kind, smoother, sweeps, precision):
    monkeypatch.setattr(storage, "FEWEST_ROWS", 20)
    check(poisson5(5), lanes, kind, smoother, sweeps, precision=precision)


@pytest.mark.parametrize("sweeps", [(1, 1), (3, 2), (0, 1), (2, 0)])
@pytest.mark.parametrize("kind", ["v", "w", "f"])
@pytest.mark.parametrize("smoother", ["chebyshev", "l1-jacobi", "gauss-seidel"])
def test_each_cycle_and_its_transpose(smoother, kind, sweeps):
    A = sp.diags_array(np.where(np.arange(343) % 5, 1.0, -3.0)) @ convection(7)
    M = check(A, select("cpu"), kind, smoother, sweeps)
    if kind != "f":
        u, v = noise(343), noise(343, seed=1)
        assert u @ (M @ v) == pytest.approx(v @ M.rmatvec(u), rel=1e-10)


@pytest.mark.parametrize("smoother", ["chebyshev", "gauss-seidel"])
def test_complex_cycles_on_several_vectors(smoother):
    A = sp.csr_array(convection(6) + 0.5j * sp.eye_array(216))
    check(A, select("cpu"), "v", smoother, (2, 1), k=2)


@pytest.mark.parametrize(("kind", "sweeps"), [("v", (1, 1)), ("f", (2, 2))])
def test_gauss_seidel_in_a_block_for_each_thread(kind, sweeps):
    device = select("cpu")
    device.threads = 3
    with device.active():
        assert count_blocks(24**3) == 3
    check(convection(24), device, kind, "gauss-seidel", sweeps, max_coarse=500)


@pytest.mark.parametrize("smoother", ["chebyshev", "l1-jacobi", "gauss-seidel"])
def test_the_cycle_of_a_definite_matrix_is_definite_and_contracts(smoother):
    A = poisson5(12)
    M = amg.setup(A, smoother=smoother, sweeps=2, cycle="v", **PLAIN)
    B = np.column_stack([M @ e for e in np.eye(144)])
    assert_close(B, B.T)
    assert np.abs(1 - np.linalg.eigvals(B @ A)).max() < 0.6


@pytest.mark.parametrize("smoother", ["chebyshev", "gauss-seidel"])
def test_a_last_level_that_is_too_large_to_invert_is_smoothed(smoother):
    A, b = convection(5), noise((125, 1))
    M = amg.setup(A, smoother=smoother, sweeps=(2, 1), max_levels=1, **PLAIN)
    with select("cpu").active():
        x = smooth(A, 0 * b, b, smoother, 2, True)
        assert_close(M @ b, smooth(A, x, b, smoother, 1, False))


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("degree", [2, 3, 6])
def test_chebyshev_weights_are_the_inverse_nodes_of_an_interval_that_ends_at_one(degree, symmetric):
    nodes = np.sort(1 / np.array(chebyshev_weights(degree, symmetric)))
    unit = np.polynomial.chebyshev.chebpts1
    radius, centre = np.polyfit(unit(degree), nodes, 1)
    assert_close(nodes, centre + radius * unit(degree))
    assert centre + radius == pytest.approx(1) and centre > radius
