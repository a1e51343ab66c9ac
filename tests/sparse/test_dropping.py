import numpy as np
import pytest
import textbook
from support import assert_close, noise, scattered, unpacked

from amg.sparse.dropping import without_small_entries
from amg.sparse.matrix import Matrix
from amg.warp import put


def dropped(A, tolerance, funcs=None):
    funcs = None if funcs is None else put(funcs)
    return unpacked(without_small_entries(Matrix.serial(scattered(A)), tolerance, funcs))


@pytest.mark.parametrize("funcs", [None, textbook.kinds(36)], ids=["scalar", "dof_func"])
def test_small_entries_go_to_the_diagonal(lanes, funcs):
    A = textbook.awkward()
    A = A + A.T
    size = np.abs(A.diagonal())
    small = textbook.off_diagonal(np.abs(A) < 0.1 * np.minimum.outer(size, size))
    lumped = textbook.alike(A * small, funcs)
    assert np.count_nonzero(lumped) > 10
    found = dropped(A, 0.1, funcs)
    assert_close(found, A - lumped + np.diag(lumped.sum(1)))
    assert_close(found.sum(1), A.sum(1))
    np.testing.assert_array_equal(found, found.T)


def test_entries_on_the_bound_keep_symmetry_although_rounding_parts_them(lanes):
    A = (np.full((12, 12), -0.01) + 1.01 * np.eye(12)) * (1 + 1e-15 * noise((12, 12)))
    kept = dropped(A, 0.01) != 0
    np.testing.assert_array_equal(kept, kept.T)


def test_a_nonsymmetric_matrix_keeps_its_row_sums(lanes):
    A = textbook.awkward(dtype=np.complex128)
    found = dropped(A, 0.1)
    assert np.count_nonzero(found) < np.count_nonzero(A)
    assert_close(found.sum(1), A.sum(1))
