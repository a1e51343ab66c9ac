import numpy as np
import pytest
import scipy.sparse as sp
from support import as_matrix, stored_rows

from amg import gallery
from amg.coarsen import greedy
from amg.coarsen.pmis import COARSE, FINE
from amg.coarsen.strength import strength
from amg.warp import put, select


def split(A, threads=1):
    """The strong connections, and the coarse points after one sweep and after two."""
    device = select("cpu")
    device.threads = threads
    with device.active():
        graph = strength(as_matrix(A), put(A.diagonal()), 0.25)[1]
        first = greedy.greedy(graph)
        second = greedy.greedy_again(graph, first)
    assert np.isin([first, second], (FINE, COARSE)).all()
    S = np.zeros(A.shape, int)
    for i, (cols, _) in enumerate(stored_rows(graph)):
        S[i, cols] = 1
    return S, first == COARSE, second == COARSE


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("name", "size"), [("poisson27", 6), ("anisotropic", 15), ("tetrahedra", 6), ("reservoir", 6)]
)
def test_a_point_is_coarse_unless_an_earlier_one_of_its_block_covers_it(
    name, size, threads, monkeypatch
):
    monkeypatch.setattr(greedy, "_ROWS_A_BLOCK", 50)
    monkeypatch.setattr(greedy, "_MOST_CUT", 1)
    S, first, second = split(gallery.load(name, size)[0], threads)
    block = np.arange(len(S)) * threads // len(S)
    S_block = S * np.equal.outer(block, block)
    np.testing.assert_array_equal(first, S.any(1) & (np.tril(S_block) @ first == 0))
    paths = np.tril(S_block + S_block @ S_block, -1)
    np.testing.assert_array_equal(second, first & (paths @ second == 0))
    assert 0 < second.sum() < first.sum()


def test_rows_without_order_are_swept_as_one_block(monkeypatch):
    monkeypatch.setattr(greedy, "_ROWS_A_BLOCK", 50)
    A = gallery.tetrahedra(6)
    np.testing.assert_array_equal(split(A, 3)[1:], split(A, 1)[1:])


def test_a_grid_gets_the_chequerboard():
    _, first, _ = split(gallery.poisson5(11))
    np.testing.assert_array_equal(first, np.arange(121) % 2 == 0)


def test_a_chain_keeps_every_second_point_and_then_every_fourth():
    _, first, second = split(sp.csr_array(2 * np.eye(21) - np.eye(21, k=1) - np.eye(21, k=-1)))
    np.testing.assert_array_equal([first, second], [np.arange(21) % step == 0 for step in (2, 4)])


def test_points_that_depend_on_none_are_fine():
    assert not split(sp.eye_array(5, format="csr"))[1].any()
