"""`ParCSR` without MPI: its kernels at every team width, and products under lowered limits."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from support import ROOT, host

import amg
from amg.sparse import csr, spgemm, storage
from amg.sparse.comm import Comm
from amg.sparse.global_rows import GlobalRows
from amg.sparse.localising import in_global_order, localised
from amg.sparse.partition import Partition
from amg.warp import select
from amg.warp.emulator import Emulator


def random_matrix(m, n, seed=0):
    rng = np.random.default_rng(seed)
    return sp.csr_array(rng.random((m, n)) * (rng.random((m, n)) < 0.25))


def test_a_middle_ranks_columns_go_local_and_back(lanes):
    middle = Comm()
    middle.rank, middle.size = 1, 3
    S, parts = random_matrix(6, 20), Partition(np.array([0, 7, 13, 20]), middle)
    A = localised(S.indptr, S.indices, S.data, parts, parts, "A")
    assert np.array_equal(A.ghosts, np.setdiff1d(S.indices, range(7, 13)))
    for matrix in (A, in_global_order(A)):
        found = GlobalRows.of(matrix)
        assert all(map(np.array_equal, found, (S.indptr, S.indices, S.data)))


def test_row_kernels_and_the_hook(lanes):
    a, b = random_matrix(9, 12), random_matrix(12, 14, 1)
    A, B = (amg.ParCSR(S, None, device=lanes) for S in (a, b))
    assert np.array_equal(host(A.diagonal()), a.diagonal())
    np.testing.assert_allclose(host(A.row_sums()), a.sum(1))
    full = (a @ b).toarray()
    kept = full * (full >= np.sort(full)[:, -3:-2]) * (full >= 0.4)
    kept *= full.sum(1, keepdims=True) / np.maximum(kept.sum(1, keepdims=True), 1e-300)
    found = A.matmul(B, threshold=0.4, max_elements=3, rescale=True).gather()
    np.testing.assert_allclose(found.toarray(), kept)


def test_a_nan_reaches_only_the_rows_that_touch_it(lanes, monkeypatch):
    monkeypatch.setattr(storage, "FEWEST_ROWS", 8)
    S = amg.gallery.poisson5(6)
    S = sp.csr_array(S - 4 * sp.eye_array(36))
    A, x = amg.ParCSR(S, None, device=lanes), np.ones(36)
    x[[0, 35]] = np.nan, np.inf
    np.testing.assert_array_equal(host(A @ x), S @ x)


def galerkin(device, monkeypatch, room=np.inf):
    """Check R A P, in which a product of more than `room` rows fails; give those that were made."""
    a, p = amg.gallery.poisson5(6), random_matrix(36, 16)
    factors, made = [amg.ParCSR(S, None, device=device) for S in (p.T, a, p)], []
    multiply, allocate = spgemm.multiply, device.empty

    def watched(A, B, **more):
        def scarce(size, dtype):
            if A.n_rows > room:
                raise MemoryError
            return allocate(size, dtype)

        with monkeypatch.context() as patch:
            patch.setattr(device, "empty", scarce)
            C = multiply(A, B, **more)
        made.append(C.n_rows)
        return C

    monkeypatch.setattr(spgemm, "multiply", watched)
    np.testing.assert_allclose(
        amg.rap(*factors).gather().toarray(), (p.T @ a @ p).toarray(), 0, 1e-12
    )
    return made


def test_the_cpu_never_stores_the_intermediate(monkeypatch):
    assert galerkin(select("cpu"), monkeypatch) == []


def test_a_failed_gpu_allocation_halves_the_block(monkeypatch):
    assert set(galerkin(Emulator(4), monkeypatch, room=3)) == {2}


def test_a_gpu_without_room_for_one_row_says_so(monkeypatch):
    with pytest.raises(MemoryError):
        galerkin(Emulator(4), monkeypatch, room=0)


def test_an_intermediate_past_the_index_limit_goes_in_blocks(monkeypatch):
    monkeypatch.setattr(csr, "INDEX_LIMIT", 500)
    assert 0 < max(galerkin(Emulator(4), monkeypatch)) < 16


def test_one_process_needs_no_mpi():
    code = (
        "import sys, amg; A = amg.ParCSR(amg.gallery.poisson5(3), None); "
        "sys.exit(A.nnz != 33 or 'mpi4py' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
