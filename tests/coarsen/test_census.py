import numpy as np
import pytest
import textbook
from support import scattered

from amg.coarsen.census import census, one_sidedness
from amg.gallery import poisson5
from amg.sparse.algebra import transpose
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
    opposing = (shares * (off * A.diagonal()[:, None] > 0)[coupled]).sum(1)
    found = counted(A, funcs)
    # Means are summed in steps of 1/1024.
    assert found.opposing == pytest.approx(opposing.mean(), abs=1 / 2048)
    assert found.stretched == pytest.approx((opposing > 0.23).mean())
    assert found.neighbours == pytest.approx((1 / (shares**2).sum(1)).mean(), abs=1 / 2048)
    assert found.weakest == pytest.approx(shares[shares > 0].min(), rel=1e-12)
    sums = abs(off[coupled]).sum(1)
    assert found.contrast == pytest.approx(sums.max() / sums.min(), rel=1e-12)
    outweighed = (-off.sum(1) * np.sign(A.diagonal()) - 1e-3 * abs(off).sum(1))[coupled]
    assert found.outweighed == pytest.approx((outweighed > abs(A.diagonal())[coupled]).mean())
    assert found.length == np.count_nonzero(A) / 36


@pytest.mark.parametrize("factor", [1, -1, 1e-60, 1e60])
def test_sign_scale_and_rounding_noise_do_not_matter(lanes, factor):
    A = poisson5(4).toarray()
    A[0, 15] = 1e-17
    assert counted(factor * A) == pytest.approx((0, 0, 3, 0, 0, 0, 0.25, 2, 65 / 16))


def test_a_matrix_without_couplings(lanes):
    assert counted(np.eye(5)) == (0, 0, 0, 0, 0, 0, 1, 1, 1)


def test_scaled_unknowns_outweigh_diagonals(lanes):
    units = 1.0 + np.arange(25) % 2  # a chequerboard, whose 13 light squares have dark neighbours
    A = units[:, None] * poisson5(5).toarray() * units
    assert counted(A).outweighed == pytest.approx(9 / 25)  # two corner couplings only match it


def test_imaginary_couplings(lanes):
    A = np.array([[4, -1, -3j], [-1, 4, 1], [-3j, 1, 4]])
    found = counted(A)
    assert (found.imaginary, found.opposing) == pytest.approx((0.5, 0.75), abs=1 / 2048)


@pytest.mark.parametrize(("across", "share"), [([1, 0, 0], 1), ([1, -1, 0], 1 / 6)])
def test_couplings_between_kinds_that_do_not_cancel(lanes, across, share):
    pattern = sum(a * np.eye(6, k=k) for k, a in enumerate(across))
    A = np.kron(3 * np.eye(6), np.eye(2)) + np.kron(pattern, 1 - np.eye(2))
    assert counted(A, np.arange(12, dtype=np.int32) % 2).reacting == pytest.approx(share)


def test_one_sidedness(lanes):
    A = textbook.awkward()
    off = np.abs(textbook.off_diagonal(A))
    both = (off + off.T).sum(1)
    expected = (np.abs(off - off.T).sum(1) / np.where(both > 0, both, 1)).mean()
    found = one_sidedness(M := Matrix.serial(scattered(A)), transpose(M))
    assert found == pytest.approx(expected, abs=1 / 2048)
