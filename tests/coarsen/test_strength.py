import numpy as np
import pyamg
import pytest
import scipy.sparse as sp
import textbook
from support import unpacked

from amg.gallery import anisotropic, tetrahedra


def graph(A, *args, **keywords):
    return unpacked(textbook.on_device(A, *args, **keywords)[2]) != 0


@pytest.mark.parametrize(("theta", "max_row_sum"), [(0.25, 1), (0.6, 0.9), (0, 1), (1, 1)])
@pytest.mark.parametrize("funcs", [None, textbook.kinds(36)], ids=["scalar", "dof_func"])
def test_against_the_formula(lanes, theta, max_row_sum, funcs):
    A = textbook.awkward()
    expected = textbook.strength(textbook.alike(A, funcs), theta, max_row_sum)
    np.testing.assert_array_equal(graph(A, theta, max_row_sum, funcs), expected)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_the_absolute_variant(lanes, dtype):
    A = textbook.awkward(dtype=dtype)
    np.testing.assert_array_equal(graph(A, absolute=True), textbook.strength(A, absolute=True))


@pytest.mark.parametrize("factor", [-1, 1e-60, 1e60])
def test_sign_and_scale_do_not_matter(lanes, factor):
    A = anisotropic(5).toarray()
    np.testing.assert_array_equal(graph(factor * A), textbook.strength(A))


def test_an_entry_on_the_threshold_is_weak_whatever_the_rounding(lanes):
    A = np.array([[3, -1, -0.25 * (1 + 1e-15), -0.25, -0.2501], *np.eye(5)[1:]])
    assert np.flatnonzero(graph(A)).tolist() == [1, 4]


def test_against_pyamg(lanes):
    A = sp.csr_array(tetrahedra(3).toarray())
    S = pyamg.strength.classical_strength_of_connection(A, 0.25, norm="min").toarray()
    np.testing.assert_array_equal(graph(A.toarray()), textbook.off_diagonal(S != 0))
