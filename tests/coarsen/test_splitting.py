import numpy as np
import pyamg
import pytest
import scipy.sparse as sp
import textbook
from support import as_matrix, host

from amg import gallery
from amg.coarsen.aggressive import coarsen_again
from amg.coarsen.pmis import COARSE, FINE, pmis
from amg.coarsen.ruge_stuben import hmis, ruge_stuben
from amg.coarsen.splitting import Splitting
from amg.coarsen.strength import strength
from amg.warp import put, select

MATRICES = {
    "awkward": textbook.awkward(),
    "poisson": gallery.poisson5(6).toarray(),
    "convection": gallery.convection(3).toarray(),
    "chain": np.eye(20) - np.eye(20, k=-1),
    "diagonal": np.eye(4),
}


def flags(states):
    states = host(states)
    assert np.isin(states, (FINE, COARSE)).all()
    return states == COARSE


def split_by_pmis(A):
    return flags(pmis(textbook.on_device(A)[2]))


@pytest.mark.parametrize("name", MATRICES)
def test_pmis_covers_the_graph_with_an_independent_set(lanes, name):
    S, C = textbook.strength(MATRICES[name]), split_by_pmis(MATRICES[name])
    takes_part = S.any(1) & S.any(0)
    assert not C[~takes_part].any()
    assert not (S & S.T)[np.ix_(C, C)].any()
    assert (S & C).any(1)[takes_part & ~C].all()
    with select("cpu").active():
        np.testing.assert_array_equal(C, split_by_pmis(MATRICES[name]))


def test_pmis_prefers_the_point_on_which_most_depend(lanes):
    for hub in (0, 4, 8):
        A = 9 * np.eye(9)
        A[hub] = A[:, hub] = -1
        A[hub, hub] = 9
        assert np.flatnonzero(split_by_pmis(A)).tolist() == [hub]


def test_coarse_points_are_numbered_in_the_order_of_their_rows(lanes):
    C = textbook.kinds(36) == 1
    splitting = textbook.split(textbook.on_device(MATRICES["awkward"])[0], C)
    np.testing.assert_array_equal(host(splitting.points), np.flatnonzero(C))
    np.testing.assert_array_equal(host(splitting.index), np.where(C, C.cumsum() - 1, -1))


@pytest.mark.parametrize("paths", [1, 2])
@pytest.mark.parametrize("name", ["poisson", "convection", "awkward"])
def test_aggressive_coarsening_thins_the_coarse_points(lanes, name, paths):
    A, _, graph = textbook.on_device(MATRICES[name])
    S, states = textbook.strength(MATRICES[name]).astype(int), pmis(graph)
    first = flags(states)
    second = flags(coarsen_again(A.local, graph, Splitting(A, states), pmis, paths))
    assert second.any() and not (second & ~first).any()
    links = textbook.off_diagonal((S + S @ S)[np.ix_(first, first)] >= paths)
    kept = second[first]
    assert kept[~links.any(1)].all()
    assert not (links & links.T)[np.ix_(kept, kept)].any()
    assert (links & kept).any(1)[~kept & links.any(0)].all()


def sequential(coarsen, A, threads=1):
    """The strong connections as PyAMG finds them, and our splitting."""
    device = select("cpu")
    device.threads = threads
    with device.active():
        C = flags(coarsen(strength(as_matrix(A), put(A.diagonal()), 0.25)[1]))
    S = pyamg.strength.classical_strength_of_connection(A, 0.25 + 1e-9, norm="min")
    S.setdiag(0)
    S.eliminate_zeros()
    return sp.csr_array(S != 0).astype(float), C


LARGER = [("poisson5", 120), ("anisotropic", 120), ("tetrahedra", 12), ("reservoir", 24)]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("name", "size"), LARGER)
def test_hmis_covers_the_graph_about_as_sparsely_as_pyamg(name, size, threads):
    S, C = sequential(hmis, gallery.load(name, size)[0], threads)
    takes_part = (S.sum(0) > 0) & (S.sum(1) > 0)
    assert (S @ C > 0)[takes_part & ~C].all()
    assert C.sum() == pytest.approx(pyamg.classical.split.RS(S).sum(), rel=0.15)


def test_hmis_finds_the_chequerboard():
    _, C = sequential(hmis, gallery.poisson5(11))
    assert (C[1:] != C[:-1]).all()


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("name", "size"), LARGER)
def test_strongly_linked_fine_points_share_a_coarse_one_after_rs(name, size, threads):
    S, C = sequential(ruge_stuben, gallery.load(name, size)[0], threads)
    sources, fine = S @ sp.diags_array(1.0 * C), ~C & (S.sum(1) > 0)
    linked, sharing = S[fine][:, fine], (sources @ sources.T)[fine][:, fine]
    assert linked.multiply(sharing).nnz == linked.nnz
    assert C.sum() == pytest.approx(pyamg.classical.split.RS(S, True).sum(), rel=0.15)
