"""The order and number of messages, threads, and communicators."""

import gc
import os
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np
import scipy.sparse as sp
from harness import assert_close, main, mine, raises_everywhere, whole

import amg
from amg.krylov.cg import Cg
from amg.krylov.driver import iterate
from amg.krylov.frame import Frame
from amg.krylov.job import Job
from amg.sparse import channel, mpi
from amg.sparse.spmv import Blocks
from amg.sparse.vectors import scaled_rows
from amg.warp import cpu, select

OPTIONS = {"coarsen": "pmis", "smoother": "chebyshev", "max_coarse": 20}
S, B, _ = amg.gallery.load("poisson5", 12)


@contextmanager
def logging(log, *methods):
    """Note each call of the methods, given as (class, name, label)."""

    def noting(method, label):
        def noted(*arguments):
            log.append(label(*arguments) if callable(label) else label)
            return method(*arguments)

        return noted

    with ExitStack() as stack:
        for owner, name, label in methods:
            stack.enter_context(mock.patch.object(owner, name, noting(getattr(owner, name), label)))
        yield


def steps_of_a_product(comm, log):
    """Kernels appear as their number of items."""
    A = amg.ParCSR.scatter(S, comm)
    A @ mine(A, B)
    log.clear()
    kernels = cpu.Cpu, "run", lambda _, launch: launch.args[0]
    with logging(log, kernels, (channel.Channel, "_post", "post"), (mpi.MpiComm, "wait", "wait")):
        y = A @ mine(A, B)
    assert_close(whole(y, comm), S @ B)
    return log[log.index(12) :]


def check_interior_work_comes_before_the_wait(comm):
    assert steps_of_a_product(comm, []) == [12, "post", 72, "wait", 12]


class LateStream:
    """A GPU's stream on the host: a copy to the host happens only once it is waited for."""

    def __init__(self, log):
        self.log, self.copies = log, []

    def download(self, pinned, source):
        self.log.append("download")
        pinned[:] = np.nan
        self.copies.append((pinned, source.copy()))

    def upload(self, target, pinned):
        self.log.append("upload")
        target[:] = pinned

    def mark(self):
        copies, self.copies = self.copies, []

        def reach():
            self.log.append("mark")
            for pinned, source in copies:
                pinned[:] = source

        return reach


@contextmanager
def on_stream(stream, aware=False):
    with (
        mock.patch.object(channel, "stream_of", lambda _: stream),
        mock.patch.object(mpi, "takes_device_buffers", lambda: aware),
    ):
        yield


def check_a_gpu_queues_interior_work_before_it_waits(comm):
    for aware, expected in [
        (False, [12, "download", 72, "mark", "post", "wait", "upload", 12, "mark"]),
        (True, [12, 72, "mark", "post", "wait", 12]),
    ]:
        log = []
        with on_stream(LateStream(log), aware):
            assert steps_of_a_product(comm, log) == expected


def check_an_abandoned_exchange_waits_for_its_copy(comm):
    """Or the copy would land in pinned memory that has a new owner."""
    stream = LateStream([])
    with on_stream(stream), select("cpu").active():
        channel.Channel(mpi.attached(comm), np.ones(3), {}, np.ones(0), {}, 1).start()
    assert stream.log == ["download", "mark"]


def check_a_mark_outlives_the_garbage_that_waits_for_it(comm):
    log = []

    class Mark:
        def __call__(self):
            log.append("wait")

        def __del__(self):
            log.append("destroy")

    gc.collect()
    stream = mock.Mock(mark=[Mark()].pop)  # made first, so that the collector comes to it first
    with on_stream(stream), select("cpu").active():
        owner = [channel.Channel(mpi.attached(comm), np.ones(3), {}, np.ones(0), {}, 1)]
        owner[0].start()
    owner.append(owner)
    del owner
    gc.collect()
    assert log == ["wait", "destroy"]


def check_objects_travel_in_pieces(comm):
    ranks, other = mpi.attached(comm), 1 - comm.rank
    with mock.patch.object(mpi, "_PIECE", 16), ranks.guarded():
        for size in range(40):  # among them, some whole numbers of pieces
            for senders in [other], None:
                found = ranks.deliver({other: str(comm.rank) * size}, senders)
                assert found == {other: str(other) * size}


def check_the_setting_for_device_buffers(comm):
    ask = mpi.takes_device_buffers.__wrapped__
    for setting in "01":
        with mock.patch.dict(os.environ, AMG_GPU_AWARE_MPI=setting):
            assert ask() == (setting == "1")
    with (
        mock.patch.dict(os.environ, AMG_GPU_AWARE_MPI="yes"),
        raises_everywhere(comm, ValueError, "must be 0 or 1"),
    ):
        ask()


def check_a_krylov_step_takes_two_reductions_at_most(comm):
    A = amg.ParCSR.scatter(S, comm)
    M = amg.setup(A, **OPTIONS)
    for krylov in ("cg", "gmres", "fgmres", "bicgstab", "none"):
        log = []
        with logging(log, (mpi.MpiComm, "_begin", "r")):
            M.solve(mine(A, B), krylov=krylov, callback=lambda _, log=log: log.append("|"))
        steps = "".join(log).split("|")[1:-1]
        assert steps and max(map(len, steps)) <= 2, (krylov, steps)


def check_a_rank_without_rows_sees_an_indefinite_cycle(comm):
    """Only r'Mr changes its sign here. Ranks that differ on that stop at different steps."""
    n = 0 if comm.rank else 36
    A = amg.ParCSR(sp.csr_array(amg.gallery.poisson5(6))[:n], comm, device="cpu")._matrix
    signs, b = (-1.0) ** np.arange(n), np.random.default_rng(0).standard_normal(n)

    def cycle(r, k, dot):
        dot.sums.dot(dot.w, z := scaled_rows(signs, r), dot.slot)
        return z

    with select("cpu").active():
        operator, job = Blocks(A).operator(b.dtype), Job(b, None, b.dtype, 1e-8, 0, False, 10)
        frame = Frame(operator, np.ones(n), cycle, b.dtype, b.dtype, A.rows, 1)
        iterate(operator, Cg(frame), job, np.inf)
    assert all(comm.allgather(job.indefinite))


def check_threads_are_a_share_of_the_cores(comm):
    variables = {f"{prefix}_NUM_THREADS": "" for prefix in ("AMG", "NUMBA", "OMP")}
    for cores, threads in [(set(range(8)), 4), ({comm.rank, comm.rank + 2}, 2), ({0}, 1)]:
        with mock.patch.object(mpi, "_cores", cores.copy), mock.patch.dict(os.environ, variables):
            other = comm.Dup()
            M = amg.setup(amg.ParCSR.scatter(S[:4, :4], other), **OPTIONS)
            assert M._device.threads == threads
            other.Free()


main(globals())
