"""The ways in which a product reads large matrices, against SciPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from support import as_matrix, assert_close, noise, ragged

from amg import gallery
from amg.sparse import storage, strands
from amg.sparse.comm import SELF
from amg.sparse.spmv import Blocks
from amg.sparse.sums import Dot, Sums
from amg.warp import empty, put, select


def holed(side):
    """A stencil with rows of the identity here and there, which break its runs."""
    held = np.random.default_rng(0).random(side**2) < 0.03
    return sp.csr_array(sp.diags_array(1.0 - held) @ gallery.poisson5(side) + sp.diags(1.0 * held))


def one_sided(side):
    return gallery.stencil_matrix(np.array([[0, -1.0, 0], [-2, 3, 0], [0, -0.5, -0.25]]), side)


@pytest.mark.parametrize(
    ("dtype", "k"), [(np.float32, 1), (np.float64, 1), (np.float64, 3), (np.float32, 8)]
)
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("make", "side"), [(gallery.poisson5, 96), (holed, 131), (one_sided, 101)])
def test_runs_of_equal_rows(make, side, threads, dtype, k):
    A, device = make(side), select("cpu")
    device.threads, n = threads, side**2
    scale, b = 1 / abs(A).sum(1), noise(n * k, dtype, 1)
    # Whatever is read beyond the ends of x would show.
    x = np.full(3 * n * k, np.nan, dtype)[n * k : -n * k]
    x[:] = noise(n * k, dtype)
    with device.active():
        operator = Blocks(as_matrix(A), scale).operator(dtype, scale)
        assert operator.runs
        y, sums = b.copy(), Sums(1, np.dtype(np.float64), SELF, k)
        operator.apply(y, x, y, alpha=0.7, beta=0.3, gamma=-2, dot=Dot(b, sums, 0), k=k)
        expected = 0.7 * x + 0.3 * b - 2 * (scale[:, None] * (A @ x.reshape(n, k))).ravel()
        assert_close(y, expected, dtype)
        assert_close(sums.read().ravel(), (b * expected).reshape(n, k).sum(0), dtype)


@pytest.mark.parametrize(
    ("stored", "dtype"),
    [(np.float32, np.float32), (np.float64, np.float64), (np.float64, np.float32)],
)
@pytest.mark.parametrize("repeats", [False, True])
def test_eight_columns_at_once(device, repeats, stored, dtype):
    A = gallery.poisson5(182) if repeats else sp.csr_array(ragged(35, 35))
    n = A.shape[0]
    X, B = noise((n, 8), dtype), noise((n, 8), dtype, 1)
    with select(device).active():
        scale = put(np.ones(n))
        blocks = Blocks(as_matrix(A), scale)
        assert blocks.layout.repeats == repeats
        operator = blocks.operator(stored, scale)
        Y = operator.apply(empty(8 * n, dtype), put(X.ravel()), put(B.ravel()), gamma=-1, k=8)
        assert_close(Y, (B - A @ X).ravel(), dtype)


@pytest.mark.parametrize(("reach", "kind"), [(2**15 - 1, np.int16), (2**15, np.int32)])
def test_columns_take_16_bits_where_they_fit(lanes, monkeypatch, reach, kind):
    monkeypatch.setattr(storage, "FEWEST_ROWS", 8)
    monkeypatch.setattr(storage, "find_patterns", lambda *_: None)
    n, m, rng = 40, 2**15 + 50, np.random.default_rng(0)
    offsets = np.column_stack([np.full(n, reach), rng.integers(50, reach, n), -np.arange(n)])
    rows = np.repeat(np.arange(n), 3)
    A = sp.csr_array((noise(3 * n), (rows, rows + offsets.ravel())), (n, m))
    x = noise(m)
    scale = put(np.ones(n))
    operator = Blocks(as_matrix(A), scale).operator(np.float64, scale)
    if lanes.warp > 1:
        assert operator.owned.cols.dtype == kind
    assert_close(operator.apply(empty(n, np.float64), put(x)), A @ x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("make", [gallery.poisson5, one_sided])
@pytest.mark.parametrize("side", [32, 34, 37])
def test_strands_of_equal_rows(lanes, monkeypatch, make, side, dtype):
    if lanes.warp == 1:
        pytest.skip("a CPU has runs")
    monkeypatch.setattr(storage, "FEWEST_ROWS", 8)
    monkeypatch.setattr(strands, "FEWEST_ROWS", 8)
    monkeypatch.setattr(strands, "_SAMPLE", 8)
    monkeypatch.setattr(strands, "_SUITED", 0.3)
    A, n = sp.lil_array(make(side)), side**2
    A[n - 5, n - 5] = A[n // 2 + 7, n // 2 + 7] = 9
    A = sp.csr_array(A)
    scale, b, x = 1 / abs(A).sum(1), noise(n, dtype, 1), noise(n, dtype)
    operator = Blocks(as_matrix(A), put(scale)).operator(dtype, put(scale))
    assert operator.runs.stride == side
    y, sums = put(b.copy()), Sums(1, np.dtype(np.float64), SELF, 1)
    operator.apply(y, put(x), y, alpha=0.7, beta=0.3, gamma=-2, dot=Dot(put(b), sums, 0))
    expected = 0.7 * x + 0.3 * b - 2 * scale * (A @ x)
    assert_close(y, expected, dtype)
    assert_close(sums.read().ravel(), [b @ expected], dtype)
