import numpy as np
import pytest
from support import assert_close, exact_residual, host, noise, ragged, scattered

from amg.sparse.cancellation import magnitudes, precise_residual
from amg.sparse.matrix import Matrix
from amg.warp import put


def test_magnitudes(lanes):
    A, x, b = ragged(9, 9), noise(9), noise(9, seed=1)
    found = magnitudes(Matrix.serial(scattered(A)), put(x), put(b))
    assert_close(found, np.abs(A) @ np.abs(x) + np.abs(b))


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_a_residual_that_is_all_rounding_keeps_five_digits(lanes, dtype, unit):
    A = noise((12, 12), dtype) * (noise((12, 12), seed=3) > -0.5) * np.logspace(-3, 3, 12)
    A[4] = 0
    X = unit * noise((12, 2), dtype, seed=1)
    B = A @ X
    system = Matrix.serial(scattered(A)), put(X.ravel()), put(B.ravel())
    found = precise_residual(*system, magnitudes(*system, 2), 2)
    expected = np.column_stack([exact_residual(A, x, b) for x, b in zip(X.T, B.T, strict=True)])
    assert np.abs(host(found) - expected.ravel()).max() < 1e-5 * np.abs(expected).max()
