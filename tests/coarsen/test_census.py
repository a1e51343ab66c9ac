import numpy as np
import pytest
import textbook
from support import scattered

from amg.coarsen.census import census
from amg.gallery import poisson5
from amg.sparse.matrix import Matrix
from amg.warp import put


def counted(A, funcs=None):
    funcs = None if funcs is None else put(funcs)
    return census(Matrix.serial(scattered(A)), put(A.diagonal()), funcs)


@pytest.mark.parametrize("funcs", [None, textbook.kinds(36)], ids=["scalar", "dof_func"])
def test_against_the_definitions(lanes, funcs):
    A = textbook.awkward()
    A[11, 11] = 1
    off = textbook.off_diagonal(textbook.alike(A, funcs))
    coupled = off.any(1)
    shares = np.abs(off[coupled]) / np.abs(off[coupled]).sum(1, keepdims=True)
    opposing = (shares * (off * A.diagonal()[:, None] > 0)[coupled]).sum(1).mean()
    found = counted(A, funcs)
    # Means are summed in steps of 1/1024.
    assert found.opposing == pytest.approx(opposing, abs=1 / 2048)
    assert found.neighbours == pytest.approx((1 / (shares**2).sum(1)).mean(), abs=1 / 2048)
    assert found.weakest == pytest.approx(shares[shares > 0].min(), rel=1e-12)
    assert found.length == np.count_nonzero(A) / 36


@pytest.mark.parametrize("factor", [1, -1, 1e-60, 1e60])
def test_sign_scale_and_rounding_noise_do_not_matter(lanes, factor):
    A = poisson5(4).toarray()
    A[0, 15] = 1e-17
    assert counted(factor * A)[:3] == pytest.approx((0, 0.25, 3))


def test_a_matrix_without_couplings(lanes):
    assert counted(np.eye(5)) == (0, 1, 0, 1)
