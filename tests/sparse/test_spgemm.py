import numpy as np
import pytest
import scipy.sparse as sp
import textbook
from support import as_matrix, assert_close, host, noise, ragged, scattered, stored_rows, unpacked

from amg.sparse import csr, spgemm
from amg.sparse.algebra import multiply, triple_product
from amg.sparse.assembly import Work, assemble
from amg.sparse.canonical import to_library
from amg.sparse.matrix import Matrix
from amg.sparse.partition import Numbering
from amg.sparse.truncation import Truncation
from amg.warp import put, select
from amg.warp.emulator import Emulator


def matrices(*dense):
    return [Matrix.serial(scattered(A)) for A in dense]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_product(lanes, dtype):
    A, B = ragged(14, 35, dtype), ragged(35, 40, dtype, 1)
    C = multiply(*matrices(A, B))
    assert C.dtype == dtype
    assert_close(unpacked(C), A @ B, dtype)


def test_products_without_entries(lanes):
    assert multiply(*matrices(np.zeros((4, 3)), noise((3, 5)))).local.nnz == 0
    assert multiply(*matrices(noise((4, 3)), np.zeros((3, 5)))).local.nnz == 0
    assert multiply(*matrices(np.array([[1.0, -1.0]]), np.ones((2, 5)))).local.nnz == 0


@pytest.mark.parametrize("m", [512, 5000])
def test_a_row_that_overflows_its_table_is_built_again(lanes, m):
    A, B = np.array([[1.0, 0, 2], [0, 3, 0], [0, 0, 0], [1, -1, 1]]), ragged(3, m)
    assert_close(unpacked(multiply(*matrices(A, B))), A @ B)


def test_rows_that_find_no_room_are_built_again(lanes):
    # The estimate of one term a row leaves room for a small part of the product.
    n, m = (100, 300) if lanes.warp == 1 else (12, 40)
    A, B = ragged(n, 4, length=2), noise((4, m))
    C = assemble(spgemm.Product(scattered(A), scattered(B)), (n, m), A.dtype, Work(1, 1))
    assert_close(unpacked(C), A @ B)


def test_listed_rows_are_built_onto_a_matrix(lanes):
    A, B, C = ragged(12, 9), ragged(9, 20), None
    recipe, expected = spgemm.Product(scattered(A), scattered(B)), np.zeros((12, 20))
    for rows in ([6, 1, 4], [], [11, 0]):
        C = assemble(recipe, (12, 20), A.dtype, Work(16, 4), None, put(rows, np.int32), C)
        expected[rows] = (A @ B)[rows]
        assert_close(unpacked(C), expected)


@pytest.mark.parametrize(
    "limits", [(3, 0.0, True), (0, 0.4, True), (2, 0.7, True), (4, 0.1, False), (50, 0.0, True)]
)
def test_the_hook_truncates_each_finished_row(lanes, limits):
    A, B = ragged(10, 12), ragged(12, 40, seed=1)
    most, factor, rescale = limits

    def hook(columns):
        return Truncation(most, factor, columns, rescale)

    C = multiply(*matrices(A, B), hook, most or np.inf)
    assert_close(unpacked(C), textbook.truncated(A @ B, *limits))


def test_a_row_is_truncated_only_once_it_is_whole(lanes):
    A, B = np.array([[1.0, 2, 0]]), ragged(3, 600) if lanes.warp > 1 else ragged(3, 5000)
    C = multiply(*matrices(A, B), lambda columns: Truncation(2, 0.0, columns), 2)
    assert_close(unpacked(C), textbook.truncated(A @ B, 2))


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_triple_product(lanes, dtype):
    R, A, P = ragged(7, 20, dtype), ragged(20, 20, dtype, 1), ragged(20, 9, dtype, 2, 2)
    assert_close(unpacked(triple_product(*matrices(R, A, P))), R @ A @ P)


def test_triple_product_in_blocks_of_rows(lanes, monkeypatch):
    R, A, P = ragged(7, 20), ragged(20, 20, seed=1), ragged(20, 9, seed=2, length=2)
    whole = spgemm.multiply

    def short_of_memory(A, B, **more):
        if A.n_rows > 3:
            raise MemoryError
        return whole(A, B, **more)

    monkeypatch.setattr(spgemm, "multiply", short_of_memory)
    assert_close(unpacked(triple_product(*matrices(R, A, P))), R @ A @ P)


def test_a_product_past_the_index_limit_is_refused(lanes, monkeypatch):
    A, B = matrices(noise((12, 2)), noise((2, 12)))
    monkeypatch.setattr(csr, "INDEX_LIMIT", 100)
    with pytest.raises(ValueError, match="use more ranks"):
        multiply(A, B)


def test_no_race_decides_a_bit():
    A, B, results = ragged(10, 12), ragged(12, 40, seed=1), set()
    for seed in range(3):
        with Emulator(8, seed).active():
            rows = stored_rows(multiply(*matrices(A, B)))
        results.add(b"".join(cols.tobytes() + vals.tobytes() for cols, vals in rows))
    assert len(results) == 1


def test_a_large_product_with_rows_that_no_sample_foresees(device):
    n, rng = 30_000, np.random.default_rng(0)
    lengths = rng.integers(0, 7, n)
    lengths[[1001, 17_002, 29_998]] = 300, 3000, 20_000
    rows = np.repeat(np.arange(n), lengths)
    A = sp.csr_array((rng.random(rows.size), (rows, rng.integers(0, n, rows.size))), (n, n))
    with select(device).active():
        C = host(to_library(multiply(as_matrix(A), as_matrix(A)).local))
    expected = A @ A
    assert C.nnz == expected.nnz and abs(C - expected).max() < 1e-11


def test_columns_that_agree_in_32_bits_do_not_overfill_a_row(lanes):
    ghosts = put(2**32 * np.arange(1, 5))
    wide = Numbering(np.int64(0), 2, ghosts, np.int64(5 * 2**32))
    B = np.array([[1.0, 0.5, 1, 1, 1, 3]] * 3)
    C = spgemm.multiply(scattered(np.eye(3)), scattered(B), Truncation(2, 0.0, wide, False), 2)
    np.testing.assert_array_equal(unpacked(C), [[0, 0, 0, 0, 1, 3]] * 3)
