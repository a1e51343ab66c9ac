import numpy as np
import pytest
from support import ragged, scattered, stored_rows, unpacked

from amg.sparse.algebra import transpose
from amg.sparse.matrix import Matrix
from amg.sparse.selection import first_columns, submatrix
from amg.sparse.sorting import sort_rows
from amg.sparse.stacking import stack
from amg.warp import put


def is_sorted(A):
    return all((np.diff(cols) > 0).all() for cols, _ in stored_rows(A))


@pytest.mark.parametrize(
    ("dtype", "conjugate"),
    [(np.float32, False), (np.float64, True), (np.complex128, False), (np.complex128, True)],
)
def test_transpose(lanes, dtype, conjugate):
    for A in (ragged(20, 45, dtype), ragged(20, 45, dtype).T, np.zeros((3, 2), dtype)):
        T = transpose(Matrix.serial(scattered(A)), conjugate)
        np.testing.assert_array_equal(unpacked(T), A.conj().T if conjugate else A.T)
        assert is_sorted(T) and T.dtype == dtype


def test_transpose_of_a_graph(lanes):
    A = ragged(20, 45)
    T = transpose(Matrix.serial(scattered(A)._replace(vals=None)))
    np.testing.assert_array_equal(unpacked(T), A.T != 0)


def test_many_threads_transpose_as_one_does(lanes):
    lanes.threads = 8 if lanes.warp == 1 else 1
    A = ragged(3, 700).T
    T = transpose(Matrix.serial(scattered(A)))
    np.testing.assert_array_equal(unpacked(T), A.T)
    assert is_sorted(T)


@pytest.mark.parametrize("m", [1, 70, 1500])
def test_sorting_rows_of_any_length(lanes, m):
    A = np.vstack([ragged(6, m), ragged(6, m, seed=1)])
    ordered = sort_rows(scattered(A))
    np.testing.assert_array_equal(unpacked(ordered), A)
    assert is_sorted(ordered)


def test_submatrix(lanes):
    A, rows = ragged(20, 45), np.array([10, 6, 0, 10, 19], np.int32)
    part = submatrix(scattered(A), put(rows), 3, 41)
    np.testing.assert_array_equal(unpacked(part), A[rows, 3:41])


def test_stacking(lanes):
    parts = [ragged(n, 9, seed=n) for n in (4, 11, 3)]
    whole = stack([scattered(part) for part in parts], 9)
    np.testing.assert_array_equal(unpacked(whole), np.vstack(parts))


@pytest.mark.parametrize("shuffled", [False, True])
def test_first_columns_shares_the_entries_where_it_can(lanes, shuffled):
    A = ragged(30, 50, length=9)
    given, beyond = scattered(A), A[:, 35:] != 0
    given = given if shuffled else sort_rows(submatrix(given))
    rows = put(np.flatnonzero(beyond.any(axis=1)), np.int32)
    part = first_columns(given, 35, rows, int(beyond.sum()))
    assert np.array_equal(unpacked(part), A[:, :35])
    assert (part.cols is given.cols) != shuffled
