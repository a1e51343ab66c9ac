"""A fault on one rank raises one error on all, and leaves the communicator fit for use."""

import itertools
import resource
import time
from unittest import mock

import numpy as np
import psutil
import pytest
from harness import DEVICE, host, local, main, mine, raises_everywhere, solution_error

import amg
from amg.sparse import csr, mpi
from amg.warp import Program, select

OPTIONS = {"coarsen": "pmis", "smoother": "chebyshev", "max_coarse": 20}
S, B, _ = amg.gallery.load("poisson5", 12)


def system(comm):
    A = amg.ParCSR.scatter(S, comm, device=DEVICE)
    return A, mine(A, B), comm.rank == comm.size - 1


def check_bad_matrices(comm):
    A, _, culprit = system(comm)
    for array, value, words in [
        ("data", np.nan, "a NaN or an infinity in row 143"),
        ("indices", 144, "a column index out of range in row 143"),
        ("indices", -1, "a column index out of range in row 143"),
        ("indptr", 10**6, "a broken row pointer in row 143"),
    ]:
        rows = A.local_rows()
        if culprit:
            getattr(rows, array)[-1] = value
        with raises_everywhere(comm, ValueError, words):
            amg.ParCSR(tuple(map(local, (rows.data, rows.indices, rows.indptr))), comm)
    rows = A.local_rows()
    with raises_everywhere(comm, TypeError, "rows must be a sparse matrix"):
        amg.ParCSR("A" if culprit else rows, comm)
    with raises_everywhere(comm, ValueError, "the number of columns must be the same"):
        amg.ParCSR(rows[:, :100] if culprit else rows, comm)
    with raises_everywhere(comm, ValueError, "partitioned like its rows"):
        amg.ParCSR(rows, comm, owned_columns=144 * culprit)
    with raises_everywhere(comm, ValueError, "owned_rows adds up to"):
        amg.ParCSR.scatter(S, comm, owned_rows=1)
    with raises_everywhere(comm, ValueError, "root must be the same"):
        amg.ParCSR.scatter(S, comm, comm.rank)
    with raises_everywhere(comm, TypeError, "A must be a sparse matrix"):
        amg.ParCSR.scatter(None, comm)
    with raises_everywhere(comm, ValueError, "names row 5"):
        amg.ParCSR.from_coo([5 * culprit], [0], [1.0], (5, 5), comm)
    with raises_everywhere(comm, ValueError, "out of range in row 0"):
        amg.ParCSR.from_coo([0], [-1 * culprit], [1.0], (5, 5), comm)
    with raises_everywhere(comm, ValueError, "values must have the shape"):
        amg.ParCSR.from_padded([[0]], [[1.0] * (1 + culprit)], comm)
    with raises_everywhere(comm, TypeError, "cannot pickle"):
        amg.ParCSR.scatter(S, comm, owned_rows=(n for n in [48]) if culprit else 48)
    tracked = mock.Mock(["requires_grad", "__dlpack__"])
    with raises_everywhere(comm, TypeError, "gradients"):
        amg.ParCSR(tracked if culprit else rows, comm)
    with raises_everywhere(comm, TypeError, "gradients"):
        amg.ParCSR.scatter(tracked, comm)
    with pytest.raises(TypeError, match="comm must be an mpi4py communicator"):
        amg.ParCSR(rows, "world")


def check_bad_operands(comm):
    A, b, culprit = system(comm)
    wide = amg.ParCSR.scatter(S[:100], comm, device=DEVICE)
    with raises_everywhere(comm, ValueError, "x must have the shape"):
        A @ b[culprit:]
    with raises_everywhere(comm, ValueError, "the number of columns of x must be the same"):
        A @ np.ones((len(b), 1 + culprit))
    with raises_everywhere(comm, ValueError, "the dtype of x must be the same"):
        A.ghost_values(b.astype(np.int8 if culprit else float))
    with raises_everywhere(comm, ValueError, "cannot be multiplied"):
        A @ wide
    with raises_everywhere(comm, ValueError, "max_elements"):
        A.matmul(A, max_elements=-1 * culprit)
    with raises_everywhere(comm, ValueError, "max_elements must be the same"):
        A.matmul(A, max_elements=2 * culprit)
    with raises_everywhere(comm, ValueError, "conjugate must be the same"):
        A.transpose(culprit)
    M = amg.setup(amg.ParCSR.scatter(S * (1 + 0.1j), comm, device=DEVICE), max_levels=1)
    assert (host(M.rmatvec(b.tolist() if culprit else b)) == host(M.rmatvec(b))).all()
    with raises_everywhere(comm, TypeError, "a factor must be a ParCSR"):
        amg.rap(A, S if culprit else A, A)
    with raises_everywhere(comm, OSError, "No such file"):
        A.dump("no/such/folder/A")
    with raises_everywhere(comm, ValueError, "must be square"):
        amg.setup(wide)


def check_bad_options_and_vectors(comm):
    A, b, culprit = system(comm)
    for kind, words, bad in [
        (TypeError, "unknown option 'thta'", {"thta": 0.5}),
        (ValueError, "theta must be from", {"theta": 2}),
        (ValueError, "theta must be the same on all ranks", {"theta": 0.5}),
        (ValueError, "dof_func must be the same on all ranks", {"dof_func": np.zeros(len(b), int)}),
        (ValueError, "device must be", {"device": "tpu"}),
        (ValueError, "rtol must be the same on all ranks", {"rtol": 1e-3}),
        (ValueError, "x0 must be the same on all ranks", {"x0": b}),
        (ValueError, "b must have the shape", {"b": b[1:]}),
        (ValueError, "b has a NaN", {"b": b * np.nan}),
    ]:
        with raises_everywhere(comm, kind, words):
            amg.solve(A, **{"b": b} | OPTIONS | (bad if culprit else {}))


def check_no_convergence_gives_each_rank_its_own_part(comm):
    A, b, _ = system(comm)
    M = amg.setup(A, **OPTIONS)
    with pytest.raises(amg.ConvergenceError) as caught:
        M.solve(b, maxiter=2)
    expected = M.solve(b, maxiter=2, raise_on_failure=False)
    assert (caught.value.result.x == expected.x).all()


def check_a_callback_that_fails(comm):
    A, b, culprit = system(comm)
    M = amg.setup(A, **OPTIONS)
    with raises_everywhere(comm, ZeroDivisionError, "division"):
        M.solve(b, callback=lambda x: 1 / (1 - culprit))
    assert solution_error(S, M.solve(b).x, B, comm) <= 1e-8


def check_a_fault_while_another_rank_ends_the_call_before(comm):
    A, _, culprit = system(comm)
    count_failures = mpi.MpiComm._count_failures

    def lingering(self, failed):
        count = count_failures(self, failed)
        until = time.monotonic() + 0.2
        while not culprit and time.monotonic() < until:
            comm.Iprobe()  # which lets MPI match what has come
        return count

    with raises_everywhere(comm, TypeError, "a factor must be a ParCSR"):
        with mock.patch.object(mpi.MpiComm, "_count_failures", lingering):
            A.transpose()
        amg.rap(A, S if culprit else A, A)


def check_a_fault_after_the_last_message_of_a_cycle(comm):
    A = amg.ParCSR.scatter(amg.gallery.convection(6), comm, device=DEVICE)
    r, replay = mine(A, np.ones(216)), Program.__call__
    M, expected = amg.setup(A, **OPTIONS), amg.setup(A, **OPTIONS).T @ r

    def failing(*arguments):
        replay(*arguments)
        return 1 / comm.rank

    with raises_everywhere(comm, ZeroDivisionError, "division"):
        with mock.patch.object(Program, "__call__", failing):
            M.T @ r
    assert (M.T @ r == expected).all()


def check_memory_that_runs_out_anywhere(comm):
    A, b, _ = system(comm)
    device = type(select(DEVICE))
    M, allocate = amg.setup(A, **OPTIONS), device.empty
    expected = M @ b
    for limit in itertools.count(0, 7):
        calls = itertools.count()

        def scarce(*arguments, limit=limit, calls=calls):
            if comm.rank == limit % comm.size and next(calls) >= limit:
                raise MemoryError("no memory left")
            return allocate(*arguments)

        try:
            with mock.patch.object(device, "empty", scarce):
                outcome = amg.solve(A, b, **OPTIONS).status
        except MemoryError as error:
            outcome = str(error)
        assert set(comm.allgather(outcome)) == {outcome}
        assert (M @ b == expected).all()
        if outcome == "converged":
            break
    assert limit > 50


def check_memory_that_runs_out_while_a_message_comes(comm):
    if DEVICE != "cpu":
        return  # the messages are the same, and CUDA needs address space of its own
    ranks, culprit, large = mpi.attached(comm), comm.rank == comm.size - 1, np.ones(2**24)
    before = resource.getrlimit(resource.RLIMIT_AS)
    for exchange in (
        lambda: ranks.deliver({} if comm.rank else {comm.size - 1: large}, [0] * culprit),
        lambda: ranks.deliver({} if comm.rank else {comm.size - 1: large}),
        lambda: ranks.deliver({0: large} if culprit else {}),
        lambda: ranks.allgather(None if comm.rank else large),
    ):
        with raises_everywhere(comm, MemoryError, "nable to allocate"), ranks.guarded():
            if culprit:
                room = psutil.Process().memory_info().vms + large.nbytes // 4
                resource.setrlimit(resource.RLIMIT_AS, (room, before[1]))
            try:
                exchange()
            finally:
                resource.setrlimit(resource.RLIMIT_AS, before)
    assert ranks.allgather(comm.rank) == list(range(comm.size))


def check_counts_past_the_index_limit(comm):
    arrow = np.eye(60)
    arrow[0] = arrow[:, 0] = 1
    A = amg.ParCSR.scatter(arrow, comm, device=DEVICE)
    with mock.patch.object(csr, "INDEX_LIMIT", 1000):
        with raises_everywhere(comm, ValueError, "past the limit of 1,000; use more ranks"):
            A @ A
        with raises_everywhere(comm, ValueError, "past the limit of 1,000; use more ranks"):
            amg.ParCSR.scatter(np.ones((60, 60)), comm, device=DEVICE)


def check_a_freed_communicator(comm):
    other = comm.Dup()
    A, b, _ = system(other)
    other.Free()
    with raises_everywhere(comm, ValueError, "has been freed"):
        A @ b


main(globals())
