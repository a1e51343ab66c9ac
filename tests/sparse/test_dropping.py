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
    too_much = (np.abs(A) * (np.abs(A) < 0.1 * size[:, None])).sum(1) > size / 2
    assert too_much.any()
    bounds = size * np.where(too_much, 0.5 / np.maximum(1, (A != 0).sum(1)), 0.1)
    small = textbook.off_diagonal(np.abs(A) < np.minimum.outer(bounds, bounds))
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


def test_a_long_row_keeps_half_of_its_diagonal(lanes):
    W = np.triu(noise((36, 36)).real ** 2, 1)
    A = np.diag((W + W.T).sum(1) + 1e-3) - W - W.T
    found = dropped(A, 0.2)
    assert np.count_nonzero(found) < np.count_nonzero(A)
    assert (found.diagonal() >= A.diagonal() / 2).all()
    assert np.linalg.eigvalsh(found).min() > 0
    np.testing.assert_array_equal(found, found.T)


def test_a_nonsymmetric_matrix_keeps_its_row_sums(lanes):
    A = textbook.awkward(dtype=np.complex128)
    found = dropped(A, 0.1)
    assert np.count_nonzero(found) < np.count_nonzero(A)
    assert_close(found.sum(1), A.sum(1))
