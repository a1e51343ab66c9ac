"""Odd but ordinary input, and bad input."""

import numpy as np
import pytest
import scipy.sparse as sp
from support import host, on, relative_residual
from systems import KRYLOV, diagonal, direct, error, noise, solve

import amg
from amg.gallery import poisson5

A, B = poisson5(20), noise(400)


@pytest.mark.parametrize("krylov", KRYLOV)
@pytest.mark.parametrize("n", [0, 1, 2])
def test_the_fewest_rows(device, n, krylov):
    dense, b = np.array([[2.0, -1], [-1, 3]])[:n, :n], np.array([1.0, 2])[:n]
    result = amg.solve(sp.csr_array(dense), b, device=device, krylov=krylov)
    assert result.x == pytest.approx(np.linalg.solve(dense, b), rel=1e-7)
    M = amg.setup(sp.csr_array(dense), device=device)
    assert M @ b == pytest.approx(result.x, rel=1e-6)
    assert "level" in str(M)


def test_a_diagonal_matrix(device):
    d = noise(5000) + 0.1
    result = solve(device, diagonal(d), np.ones(5000))
    assert error(result.x, 1 / d) < 1e-8
    assert result.iterations <= 2


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float32, np.longdouble])
def test_values_of_any_type(device, dtype):
    b = (10 * B).astype(int)
    result = amg.solve(A.astype(dtype), b.astype(dtype), device=device)
    assert result.x.dtype == (np.float32 if dtype is np.float32 else np.float64)
    assert error(result.x, direct(A, b)) < (1e-4 if dtype is np.float32 else 1e-7)


def test_boolean_values(device):
    U = sp.csr_array(sp.eye_array(300) + sp.eye_array(300, k=150))
    b = noise(300) < 0.5
    assert error(amg.solve(U.astype(bool), b, device=device).x, direct(U, 1.0 * b)) < 1e-7


def untidy(seed=0):
    """A's entries out of order, in exact halves, among stored zeros."""
    coo, rng = A.tocoo(), np.random.default_rng(seed)
    rows = np.concatenate([coo.row, coo.row, rng.integers(400, size=99)])
    cols = np.concatenate([coo.col, coo.col, rng.integers(400, size=99)])
    vals = np.concatenate([coo.data / 2, coo.data / 2, np.zeros(99)])
    order = rng.permutation(rows.size)
    order = order[np.argsort(rows[order], kind="stable")]
    indptr = np.searchsorted(rows[order], np.arange(401))
    return sp.csr_array((vals[order], cols[order].astype(np.int64), indptr), A.shape)


FORMS = {
    **{name: A.asformat(name) for name in ("csc", "coo", "dia", "lil", "dok")},
    "bsr": A.tobsr((1, 1)),
    "matrix": sp.csr_matrix(A),
    "dense": A.toarray(),
    "lists": A.toarray().tolist(),
    "untidy": untidy(),
    "untidy coo": untidy().tocoo(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_bits(device, form):
    clean = amg.solve(A, B, device=device)
    assert np.array_equal(amg.solve(FORMS[form], B, device=device).x, clean.x)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "dia", "dense"])
def test_every_form_of_the_device_gives_the_same_bits(device, form):
    if form == "dense":
        given = on(device, A.toarray())
    elif form == "dia" and device == "cuda":
        import cupyx.scipy.sparse

        given = cupyx.scipy.sparse.dia_matrix(sp.dia_matrix(A))
    else:
        given = on(device, A).asformat(form)
    x = amg.solve(given, on(device, B)).x
    assert type(x) is type(on(device, B))
    assert np.array_equal(host(x), solve(device, A, B).x)


@pytest.mark.parametrize("matrix", [A, untidy()], ids=["clean", "untidy"])
def test_the_callers_arrays_are_neither_changed_nor_kept(device, matrix):
    given, b, x0 = on(device, matrix.copy()), on(device, B.copy()), on(device, np.ones(400))
    arrays = given.data, given.indices, given.indptr, b, x0
    copies = [host(array).copy() for array in arrays]
    once, M = amg.solve(given, b, x0), amg.setup(given)
    first = M.solve(b, x0)
    assert all(map(np.array_equal, map(host, arrays), copies))
    for array in (*arrays[:3], first.x):
        array[:] = 0
    assert np.array_equal(host(M.solve(b, x0).x), host(once.x))
    assert not host(first.x).any()


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    "b",
    [
        B.tolist(),
        np.repeat(B, 2)[::2],
        B[::-1].copy()[::-1],
        read_only(B),
        B[:, None],
        B.astype(">f8"),
    ],
    ids=["list", "strided", "reversed", "read-only", "column", "big-endian"],
)
def test_b_in_any_form(device, b):
    x = amg.solve(A, b, device=device).x
    assert x.shape == np.shape(b)
    assert np.array_equal(x.ravel(), amg.solve(A, B, device=device).x)


def test_a_complex_b_for_a_real_matrix(device):
    b = B + 1j * noise(400, seed=1)
    result = solve(device, A, b)
    assert error(result.x, direct(A.astype(complex), b)) < 1e-7
    assert result.residuals[0] == pytest.approx(np.linalg.norm(b))


@pytest.mark.parametrize("x0", [None, B])
def test_a_zero_b(device, x0):
    result = solve(device, A, np.zeros(400), x0)
    assert (result.iterations, result.x.any()) == (0, False)


def test_no_columns(device):
    assert amg.solve(A, np.zeros((400, 0)), device=device).x.shape == (400, 0)


@pytest.mark.parametrize("penalty", [0.0, 1e20])
def test_an_exact_guess_is_kept(device, penalty):
    matrix = A + diagonal(penalty * (np.arange(400) < 20))
    result = solve(device, matrix, matrix @ B, B)
    assert result.iterations == 0
    assert np.array_equal(result.x, B)


@pytest.mark.parametrize("size", [1e30, 1e307])
def test_a_wild_guess(device, size):
    assert error(solve(device, A, B, size * noise(400, seed=1)).x, direct(A, B)) < 1e-6


@pytest.mark.filterwarnings("error")
def test_a_huge_guess_for_a_tiny_b(device):
    assert error(1e200 * solve(device, A, 1e-200 * B, 1e200 * B).x, direct(A, B)) < 1e-6


def test_a_callback_keeps_the_callers_floating_point_errors(device):
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        solve(device, A, B, callback=lambda x: np.ones(1) / 0)


@pytest.mark.parametrize("symmetric", [True, False])
def test_half_the_rows_are_the_identity(device, either_defaults, symmetric):
    free = diagonal(1.0 * (noise(1600) < 0.5))
    matrix = free @ poisson5(40) @ (free if symmetric else sp.eye_array(1600))
    matrix, b = sp.csr_array(matrix + sp.eye_array(1600) - free), noise(1600, seed=1)
    result = solve(device, matrix, b)
    assert error(result.x, direct(matrix, b)) < 1e-6
    assert result.iterations < 20


@pytest.mark.parametrize("weight", [1e-3, 1.0])
def test_a_row_and_column_that_touch_everything(device, either_defaults, weight):
    n = 100**2
    link = sp.csr_array(np.full((1, n), -weight))
    blocks = [[poisson5(100) + weight * sp.eye_array(n), link.T], [link, [[n * weight]]]]
    matrix, b = sp.block_array(blocks, format="csr"), noise(n + 1)
    M = amg.setup(on(device, matrix))
    result = M.solve(on(device, b))
    assert M.operator_complexity < 4
    assert result.iterations < 40
    assert relative_residual(matrix, result.x, b) <= 1e-8


def test_many_rows_that_do_not_coarsen(device):
    n = 400_000
    matrix = sp.diags_array([1.0, 4, 1], offsets=[-1, 0, 1], shape=(n, n), format="csr")
    M, b = amg.setup(on(device, matrix)), noise(n)
    assert len(M.levels) == 1
    assert "only smoothed" in str(M)
    assert relative_residual(matrix, M.solve(on(device, b)).x, b) <= 1e-8


def spoilt(array, value):
    array = array.copy()
    (array.data if sp.issparse(array) else array)[7] = value
    return array


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((spoilt(A, np.nan), B), {}, "A has a NaN or an infinity in row 2"),
        ((spoilt(A, -np.inf), B), {}, "A has a NaN or an infinity in row 2"),
        ((A, spoilt(B, np.inf)), {}, "b has a NaN or an infinity in row 7"),
        ((A, B, spoilt(B, np.nan)), {}, "x0 has a NaN or an infinity in row 7"),
        ((A[:, :399], B), {}, "A must be square"),
        ((A, B[1:]), {}, r"b must have the shape \(400,\)"),
        ((A, B, B[1:]), {}, r"x0 must have the shape \(400,\)"),
        ((A, B, noise(400, 2)), {}, "x0 has the shape"),
        ((A, B, 1j * B), {}, "x0 is complex"),
        ((A, ["1"] * 400), {}, "b must hold numbers"),
        (("A.mtx", B), {}, "A must be a sparse matrix"),
        ((A, B), {"tol": 1e-3}, "unknown option 'tol'"),
        ((A, B), {"krylov": "gmers"}, "did you mean 'gmres'"),
        ((A, B), {"rtol": np.nan}, "rtol must be from"),
        ((A, B), {"maxiter": 2.5}, "maxiter must be a whole number"),
    ],
)
def test_bad_input_is_named(device, arguments, keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        amg.solve(*arguments, device=device, **keywords)


def test_a_keyword_of_the_other_call_is_sent_there(device):
    with pytest.raises(TypeError, match=r"rtol is an argument of M\.solve"):
        amg.setup(A, device=device, rtol=1e-3)
    with pytest.raises(TypeError, match=r"theta is an option of amg\.setup"):
        amg.setup(A, device=device).solve(B, theta=0.5)
