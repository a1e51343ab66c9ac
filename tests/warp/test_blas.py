"""BLAS has one thread during a solve of SciPy's around M, and its own number at any other time."""

import time

import numpy as np
import pytest
import scipy.sparse.linalg as linalg
import threadpoolctl
from systems import neumann

import amg


def threads():
    libraries = threadpoolctl.threadpool_info()
    return {library["num_threads"] for library in libraries if library["user_api"] == "blas"}


OWN = threads()


@pytest.fixture
def system(monkeypatch):
    monkeypatch.setenv("AMG_NUM_THREADS", "2")
    A = amg.gallery.poisson5(101)
    if max(OWN) == 1:
        pytest.skip("BLAS has only one thread")
    return A, np.ones(A.shape[0]), amg.setup(A)


@pytest.mark.parametrize("solver", [linalg.cg, linalg.bicgstab])
@pytest.mark.parametrize("wrapped", [False, True])
def test_the_limit_lasts_as_long_as_the_solver(system, solver, wrapped):
    A, b, M = system
    seen, operator = [], linalg.LinearOperator(A.shape, lambda r: M @ r) if wrapped else M
    x, info = solver(A, b, rtol=1e-8, M=operator, callback=lambda _: seen.append(threads()))
    assert threads() == OWN and seen and all(counts == {1} for counts in seen)
    assert info == 0 and np.linalg.norm(b - A @ x) <= 2e-8 * np.linalg.norm(b)


@pytest.mark.parametrize("turned", [False, True])
def test_the_limit_comes_before_the_solvers_first_norm(system, monkeypatch, turned):
    A, b, M = system
    seen, norm = [], np.linalg.norm
    monkeypatch.setattr(np.linalg, "norm", lambda x: seen.append(threads()) or norm(x))
    linalg.cg(A, b, M=M.T if turned else M, maxiter=1)
    assert seen[0] == {1} and threads() == OWN


def test_a_plain_product_sets_no_limit(system):
    _, b, M = system
    x = M @ b
    assert threads() == OWN and x.shape == b.shape


def test_a_traceback_does_not_keep_the_limit(system):
    A, b, M = system
    with pytest.raises(ZeroDivisionError) as kept:
        linalg.cg(A, b, M=M, callback=lambda _: 1 / 0)
    for _ in range(600):
        if threads() == OWN:
            break
        time.sleep(0.05)
    assert threads() == OWN and kept.tb


def test_the_pseudo_inverse_of_a_small_last_level_wakes_no_threads(monkeypatch):
    seen, pinv = [], np.linalg.pinv
    monkeypatch.setattr(np.linalg, "pinv", lambda *args: seen.append(threads()) or pinv(*args))
    amg.setup(neumann(6))
    assert seen == [{1}]
