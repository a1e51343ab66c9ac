"""Each interpolation, entry by entry, against dense arithmetic."""

import functools

import numpy as np
import pyamg
import pytest
import scipy.sparse as sp
import textbook
from support import assert_close, scattered, unpacked

from amg.gallery import poisson5, reservoir
from amg.interp.direct import direct
from amg.interp.extended import classical, extended
from amg.interp.multipass import multipass
from amg.interp.truncation import Limits, truncated
from amg.interp.two_stage import two_stage
from amg.sparse.matrix import Matrix
from amg.warp import put, select

DIRECT = {
    "direct": textbook.direct,
    "direct-bamg": textbook.direct_bamg,
    "one-point": textbook.one_point,
}
EXTENDED = ["ext", "ext+i", "ext+e"]
FORMULAS = {
    **DIRECT,
    **{kind: functools.partial(textbook.extended, kind=kind) for kind in EXTENDED},
    "classical": textbook.classical,
    "multipass": textbook.multipass,
}


def coarse_points(n, share=0.35, seed=3):
    """Any splitting must do, also one that leaves points without a coarse neighbour."""
    C = np.random.default_rng(seed).random(n) < share
    C[[1, 2, 5, 7, 9, 11]] = False  # the odd rows of the awkward matrix
    return C


def interpolation(kind, A, C, limits=(), **strength):
    matrix, test, _ = textbook.on_device(A, **strength)
    splitting, limits = textbook.split(matrix, C), Limits(*limits)
    if kind in DIRECT:
        return unpacked(truncated(direct(matrix, test, splitting, kind), limits))
    if kind == "multipass":
        return unpacked(multipass(matrix, test, splitting, limits))
    if kind == "classical":
        return unpacked(classical(matrix, test, splitting, put(A.diagonal()), limits))
    return unpacked(extended(matrix, test, splitting, kind, limits))


@pytest.mark.parametrize("funcs", [None, textbook.kinds(36)], ids=["scalar", "dof_func"])
@pytest.mark.parametrize("kind", FORMULAS)
def test_weights(lanes, kind, funcs):
    A, C = textbook.awkward(), coarse_points(36)
    alike = textbook.alike(A, funcs)
    expected = FORMULAS[kind](alike, textbook.strength(alike), C)
    assert np.count_nonzero(expected[~C]) >= 10
    assert_close(interpolation(kind, A, C, funcs=funcs), expected)


@pytest.mark.parametrize("kind", FORMULAS)
def test_weights_of_many_matrices(kind):
    for seed in range(1, 12):
        A, C = textbook.awkward(50, seed), coarse_points(50, 0.05 * seed + 0.1, seed)
        S = textbook.strength(A, 0.05 * seed, 0.9)
        with select("cpu").active():
            P = interpolation(kind, A, C, theta=0.05 * seed, max_row_sum=0.9)
        assert_close(P, FORMULAS[kind](A, S, C))


@pytest.mark.parametrize("kind", ["direct", "direct-bamg", "one-point", "ext+i", "multipass"])
def test_complex_weights(lanes, kind):
    A, C = textbook.awkward(20, dtype=np.complex128), coarse_points(20, 0.5)
    assert_close(interpolation(kind, A, C), FORMULAS[kind](A, textbook.strength(A), C))


def test_direct_weighs_each_sign_apart(lanes):
    A, C = textbook.awkward(), coarse_points(36)
    S = textbook.strength(A, 0.05, absolute=True)
    assert (S & C & (A > 0))[~C].any()
    P = interpolation("direct", A, C, theta=0.05, absolute=True)
    assert_close(P, textbook.direct(A, S, C))


def test_one_point_takes_the_highest_column_on_a_tie(lanes):
    A, C = poisson5(5).toarray(), np.arange(25) % 2 == 1
    assert_close(interpolation("one-point", A, C), textbook.one_point(A, textbook.strength(A), C))


@pytest.mark.parametrize("kind", FORMULAS)
def test_constants_are_reproduced_where_rows_sum_to_zero(kind):
    A = textbook.off_diagonal(reservoir(4).toarray())
    A, C = A - np.diag(A.sum(1)), np.indices((4, 4, 4)).sum(0).ravel() % 3 == 0
    with select("cpu").active():
        for limits in [(), (2, 0.2)]:
            P = interpolation(kind, A, C, limits, theta=0.01)
            assert_close(P.sum(1), np.ones(64))
            assert_close(interpolation(kind, -1e60 * A, C, limits, theta=0.01), P)


@pytest.mark.parametrize("kind", ["direct", "classical"])
def test_against_pyamg(kind):
    A = sp.csr_array(reservoir(4).toarray())
    S = pyamg.strength.classical_strength_of_connection(A, 0.25, norm="min")
    C = pyamg.classical.split.RS(S, second_pass=True)
    expected = getattr(pyamg.classical.interpolate, f"{kind}_interpolation")(A, S, C)
    with select("cpu").active():
        assert_close(interpolation(kind, A.toarray(), C == 1), expected.toarray())


@pytest.mark.parametrize("kind", ["direct", "ext+e", "classical", "multipass"])
def test_rows_are_truncated_as_they_are_built(lanes, kind):
    A, C, limits = textbook.awkward(20), coarse_points(20, 0.5), (2, 0.3)
    S = textbook.strength(A)
    if kind == "multipass":
        expected = textbook.multipass(A, S, C, *limits)
    else:
        expected = textbook.truncated(FORMULAS[kind](A, S, C), *limits)
    assert_close(interpolation(kind, A, C, limits), expected)


def test_multipass_goes_as_far_as_the_graph(lanes):
    n = 300 if lanes.warp == 1 else 12
    A = 2 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)
    C = np.arange(n) == n // 2
    assert_close(interpolation("multipass", A, C), textbook.multipass(A, textbook.strength(A), C))


@pytest.mark.parametrize(
    ("kind", "limits"), [("ext", ()), ("ext+i", (3, 0.0)), ("ext+e", (0, 0.2))]
)
def test_two_stages(lanes, kind, limits):
    A, first = textbook.awkward(24), coarse_points(24, 0.7)
    S, second = textbook.strength(A), first & coarse_points(24, 0.5, 4)
    P1, P2 = (textbook.truncated(FORMULAS[kind](A, S, C), *limits) for C in (first, second))
    matrix, test, _ = textbook.on_device(A)
    splittings = [textbook.split(matrix, C) for C in (first, second)]
    P = two_stage(matrix, test, *splittings, kind, Limits(*limits))
    assert_close(unpacked(P), textbook.truncated(P1 @ P2[first], *limits))


def test_truncation_breaks_ties_by_column_and_guards_a_vanishing_sum(lanes):
    P = np.array([[0.2, 0.2 + 1e-16, 0.2, 0.2, 0.2], [1, -1, 0.3, 0.2, 0], [0, 0, 0, 0, 0]])
    for seed in range(3):
        cut = truncated(Matrix.serial(scattered(P, seed)), Limits(2))
        assert_close(unpacked(cut), [[0, 0, 0, 0.5, 0.5], [1, -1, 0, 0, 0], [0, 0, 0, 0, 0]])
