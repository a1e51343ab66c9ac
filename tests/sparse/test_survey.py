import numpy as np
import pytest
import textbook
from support import assert_close, noise, scattered

from amg.sparse.comm import SELF
from amg.sparse.matrix import Matrix
from amg.sparse.survey import is_own_transpose, row_norms, symmetry
from amg.sparse.vectors import extremes
from amg.warp import put


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_row_norms(lanes, dtype):
    A = textbook.awkward(dtype=dtype)
    norms, total = row_norms(scattered(A)), np.abs(A).sum(1)
    d = np.where(A.diagonal() == 0, 1, np.sign(A.diagonal())) * np.where(total == 0, 1, total)
    assert_close(norms.diagonal, A.diagonal())
    assert_close(norms.d, d)
    assert_close(norms.scale, 1 / d)


def test_symmetry_is_judged_to_rounding(lanes):
    def kind(A):
        local = scattered(A)
        return symmetry(Matrix.serial(local), row_norms(local).scale)

    Z = noise((8, 8), complex)
    A = (Z + Z.T).real
    assert kind(A * (1 + 1e-15 * noise((8, 8)))) == kind(Z + Z.conj().T) == "hermitian"
    assert kind(Z + Z.T) == "symmetric"
    A[0, 0], A[3, 4] = 1e30, A[3, 4] + 1e-6
    assert kind(A) == kind(Z) == "general"


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_exact_symmetry_is_judged_to_the_last_bit(lanes, dtype):
    def holds(A):
        return is_own_transpose(Matrix.serial(scattered(A)))

    Z = noise((8, 8), dtype) * (noise((8, 8), seed=1) > 0)
    A = Z + Z.T
    assert holds(A)
    assert holds(Z + Z.conj().T) == (dtype is np.float64)
    assert not holds(Z - Z.T) and not holds(np.triu(A)) and not holds(np.roll(np.eye(8), 1, 0))
    A[2, 5], A[5, 2] = 1, np.nextafter(1, 2)
    assert not holds(A)


def test_extremes(lanes):
    x = noise(200)
    assert extremes(put(x), SELF) == (np.abs(x).min(), np.abs(x).max())
    x[77] = np.nan
    assert np.isnan(extremes(put(x), SELF)[1])
