import numpy as np
import pytest
import scipy.sparse as sp
from support import as_matrix

import amg
from amg.coarsen.aggregates import aggregate
from amg.warp import select, to_host


def labels_of(graph, sequential=False):
    S = as_matrix(sp.csr_array(graph.astype(float)))
    members = aggregate(S.holding(S.local._replace(vals=None)), sequential)
    start, stop, cols = map(to_host, members.local[:3])
    assert (stop - start <= 1).all()
    labels = np.full(len(graph), -1)
    labels[start < stop] = cols[start[start < stop]]
    assert set(labels) - {-1} == set(range(members.columns.total))
    return labels


def random_graph(seed, symmetric):
    graph = np.random.default_rng(seed).random((60, 60)) < 0.04
    np.fill_diagonal(graph, False)
    return graph | graph.T if symmetric else graph


def check(graph, labels):
    """Every linked node lies in an aggregate that has a root at most two links away."""
    np.testing.assert_array_equal(labels >= 0, graph.any(1))
    for label in range(labels.max() + 1):
        inside = (graph | graph.T | np.eye(len(graph), dtype=bool))[labels == label]
        inside = inside[:, labels == label]
        assert (inside @ inside).all(1).any()


@pytest.mark.parametrize("symmetric", [True, False])
def test_aggregates_are_compact_and_the_same_on_every_device(lanes, symmetric):
    graph = random_graph(0, symmetric)
    labels = labels_of(graph)
    check(graph, labels)
    with select("cpu").active():
        np.testing.assert_array_equal(labels, labels_of(graph))


@pytest.mark.parametrize("sequential", [False, True])
def test_random_graphs(sequential):
    with select("cpu").active():
        for seed in range(20):
            graph = random_graph(seed, seed % 2)
            check(graph, labels_of(graph, sequential))


def test_the_sequential_pass_tiles_a_mesh():
    graph = amg.gallery.poisson27(8).toarray() < 0
    with select("cpu").active():
        labels = labels_of(graph, sequential=True)
    x, y, z = (np.indices((8, 8, 8)).reshape(3, -1) + 1) // 3
    np.testing.assert_array_equal(labels, 9 * x + 3 * y + z)
