import numpy as np
import pytest
import scipy.sparse as sp
from support import as_matrix, assert_close, host, noise, ragged, scattered

from amg.gallery import poisson5
from amg.sparse import storage
from amg.sparse.comm import SELF
from amg.sparse.csr import Csr, double
from amg.sparse.matrix import Matrix
from amg.sparse.spmv import Blocks
from amg.sparse.sums import Dot, Sums
from amg.warp import current, empty, put, select


def band(n, seed=0):
    """Rows of nearly one length with no pattern in their columns."""
    rng = np.random.default_rng(seed)
    A = sp.csr_array(
        (noise(5 * n), (np.repeat(np.arange(n), 5), rng.integers(0, n, 5 * n))), (n, n)
    )
    return sp.diags_array(1.0 * (np.arange(n) != 3)) @ A


def varying(side):
    A = poisson5(side)
    A.data *= 1 + np.random.default_rng(0).random(A.nnz)
    return A


FORMS = {
    "csr": lambda side: sp.csr_array(ragged(40, 40)),
    "ell": lambda side: band(side**2),
    "repeated columns": varying,
    "repeated rows": poisson5,
}


def check_form(form, side, dtype):
    A = sp.csr_array(FORMS[form](side) * (1 + 0.5j if np.dtype(dtype).kind == "c" else 1))
    n = A.shape[0]
    scale = (1 / np.maximum(abs(A).sum(1), 1)).astype(A.dtype)
    x, b = noise(n, dtype), noise(n, dtype, 1)
    blocks = Blocks(as_matrix(A), put(scale))
    exact, scaled = blocks.operator(A.dtype), blocks.operator(dtype, put(scale))
    padded = form != "csr" if current().warp > 1 else form == "repeated rows"
    assert isinstance(scaled.owned, Csr) != padded
    product = exact.apply(empty(n, A.dtype), put(x, A.dtype))
    assert_close(product, A @ x)
    residual = scaled.apply(empty(n, dtype), put(x), put(b), gamma=-1)
    assert_close(residual, b - scale * (A @ x), dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("form", FORMS)
def test_product_and_residual_in_each_storage_form(lanes, monkeypatch, form, dtype):
    monkeypatch.setattr(storage, "FEWEST_ROWS", 8)
    check_form(form, 14 if lanes.forced_width < 32 else 7, dtype)


@pytest.mark.parametrize("form", FORMS)
def test_storage_forms_at_the_size_that_gets_them(device, form):
    with select(device).active():
        check_form(form, int(storage.FEWEST_ROWS**0.5) + 20, np.float32)


@pytest.mark.parametrize(
    ("dtype", "k"),
    [(np.float64, 1), (np.float32, 3), (np.complex64, 2), (np.float32, 8), (np.complex128, 4)],
)
def test_a_fused_sweep_and_its_dot_product(lanes, dtype, k):
    A, left, right = ragged(35, 35, double(dtype)), noise(35, seed=1), noise(35, seed=2)
    x, b, w = (noise((35, k), dtype, seed) for seed in (3, 4, 5))
    operator = Blocks(Matrix.serial(scattered(A))).operator(dtype, put(left), put(right))
    y, sums = put(b.ravel().copy()), Sums(2, double(dtype), SELF, k)
    dot = Dot(put(w.ravel()), sums, 1)
    operator.apply(y, put(x.ravel()), y, alpha=0.7, beta=0.3, gamma=-2, dot=dot, k=k)
    expected = 0.7 * x + 0.3 * b - 2 * (left[:, None] * A * right) @ x
    assert_close(y, expected.ravel(), dtype)
    assert_close(sums.read(), [np.zeros(k), (w.conj() * expected).sum(0)], dtype)


@pytest.mark.parametrize("fewest", [1, 10**6])
@pytest.mark.parametrize("shape", [(9, 40), (40, 3)])
def test_rectangular_matrices(lanes, monkeypatch, shape, fewest):
    monkeypatch.setattr(storage, "FEWEST_ROWS", fewest)
    A, x = noise(shape), noise(shape[1])
    operator = Blocks(Matrix.serial(scattered(A))).operator(A.dtype)
    assert_close(operator.apply(empty(shape[0], A.dtype), put(x)), A @ x)


def test_a_matrix_without_entries(lanes):
    operator = Blocks(Matrix.serial(scattered(np.zeros((5, 5))))).operator(np.float64)
    assert not host(operator.apply(empty(5, np.float64), put(np.ones(5)))).any()
