"""A `Comm` over mpi4py, on which a failing rank cannot leave the others waiting.

Within `guarded` every wait also listens for an alarm, which a failing rank sends to all on a second
communicator. There they then meet, settle what was under way, and raise the one error.
"""

from __future__ import annotations

import copyreg
import ctypes
import functools
import io
import os
import pickle
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

import numpy as np
from mpi4py import MPI

from amg.sparse.comm import SELF, Agreement, Comm, newly_cached

VECTORS, _EXPECTED, _UNEXPECTED = range(3)
"""Kinds of message. The last takes two tags."""
_TAGS, _EPOCHS = 4, 8191
_PIECE = 2**22
"""The most bytes of an object in one message."""
_OPERATIONS = {"sum": MPI.SUM, "max": MPI.MAX}


class _Alarm(BaseException):
    """Another rank has failed."""


class Transfer:
    """Requests between two points, which keep their buffers alive."""

    def __init__(self) -> None:
        self.receives: list[Any] = []
        self.sends: list[Any] = []


class MpiComm(Comm):
    """Our own duplicates of a user's communicator; `wrap` gives it."""

    _latest_epoch = 0

    def __init__(self, comm: Any) -> None:
        self.mpi, self._side = comm.Dup(), comm.Dup()
        self.rank, self.size = comm.rank, comm.size
        node, mine = comm.Split_type(MPI.COMM_TYPE_SHARED), _cores()
        claims = Counter(core for cores in node.allgather(mine) for core in cores)
        self.place = node.rank
        self.share = max(1, int(sum(Fraction(1, claims[core]) for core in mine)))
        node.Free()
        self.epoch = self._side.allreduce(self._latest_epoch, MPI.MAX)
        """Each failure changes the tags, so that no stray message is taken later."""
        self.under_way: list[Transfer] = []
        self._inbox = np.empty(_PIECE, np.uint8).data
        self._alarm: Any = None
        self._reduction: Any = None
        self._reductions = self._deliveries = self._calls = 0

    def free(self) -> None:
        self.mpi.Free()
        self._side.Free()

    def tag(self, kind: int) -> int:
        return self.epoch % _EPOCHS * _TAGS + kind

    def wait(self, requests: list[Any]) -> None:
        if self._alarm is None:
            MPI.Request.Waitall(requests)
            return
        watched, left = [self._alarm, *requests], len(requests)
        while left:
            done: Any = MPI.Request.Waitsome(watched)
            if 0 in done:
                raise _Alarm
            left -= len(done)

    def _listen(self) -> None:
        if self._alarm is not None and self._alarm.Test():
            raise _Alarm

    def _begin(self, values: np.ndarray, operation: str) -> Any:
        request = self.mpi.Iallreduce(MPI.IN_PLACE, values, _OPERATIONS[operation])
        self._reductions += 1
        self._reduction = request, values, operation
        return request

    def _reduce(self, local: Any, operation: str) -> Any:
        self.wait([self._begin(result := np.array(local, order="C"), operation)])
        return result if result.ndim else result.item()

    def sum(self, local: Any) -> Any:
        return self._reduce(local, "sum")

    def max(self, local: Any) -> Any:
        return self._reduce(local, "max")

    def allgather(self, item: Any) -> list[Any]:
        sizes = self.counts(len(mine := _pickled(item)))
        everything = np.empty(sizes.sum(), np.uint8)
        self.max(0)  # the call that blocks is entered only when all are known to come
        self.mpi.Allgatherv(mine, (everything, sizes))
        return [pickle.loads(part.data) for part in np.split(everything, sizes.cumsum()[:-1])]

    def _send(self, outgoing: dict[int, Any], send: Any, tag: int) -> list[Any]:
        """Each object goes in pieces, the last of which is short."""
        self.under_way.append(transfer := Transfer())
        for rank, item in outgoing.items():
            data = _pickled(item)
            for start in range(0, len(data) + 1, _PIECE):
                transfer.sends.append(send(data[start : start + _PIECE], rank, tag))
        return transfer.sends

    def _receive(self, source: int, tag: int, begun: dict[int, bytearray], whole: Any) -> bool:
        """Take a piece, if one has come."""
        if not (message := self.mpi.Improbe(source, tag, status := MPI.Status())):
            return False
        # Nothing is allocated first: a message left half taken would never let its sender go.
        message.Recv(piece := self._inbox[: status.count])
        size = len(begun.get(status.source, b"")) + len(piece)
        try:
            if size >= _PIECE:
                begun.setdefault(status.source, bytearray()).extend(piece)
            if len(piece) < _PIECE:
                whole[status.source] = pickle.loads(begun.pop(status.source, piece))
        except MemoryError:
            raise _no_room(size) from None
        return True

    def deliver(self, outgoing: dict[int, Any], senders: list[int] | None = None) -> dict[int, Any]:
        if senders is None:
            return self._deliver_unexpected(outgoing)
        tag, begun, incoming = self.tag(_EXPECTED), dict[int, Any](), dict[int, Any]()
        away = {rank: item for rank, item in outgoing.items() if rank != self.rank}
        sends = self._send(away, self.mpi.Isend, tag)
        for rank in senders:
            if rank == self.rank:
                incoming[rank] = outgoing[rank]
            while rank not in incoming:
                if not self._receive(rank, tag, begun, incoming):
                    self._listen()
        self.wait(sends)
        self.under_way.pop()
        return incoming

    def _deliver_unexpected(self, outgoing: dict[int, Any]) -> dict[int, Any]:
        """Nobody knows who writes to them: receive until every rank's messages have been taken."""
        # A fast rank may be one delivery ahead, hence the alternating tag.
        self._deliveries += 1
        tag = self.tag(_UNEXPECTED + self._deliveries % 2)
        sends, barrier = self._send(outgoing, self.mpi.Issend, tag), None
        begun, incoming = dict[int, Any](), dict[int, Any]()
        while barrier is None or not barrier.Test():
            if self._receive(MPI.ANY_SOURCE, tag, begun, incoming):
                continue
            if barrier is None and MPI.Request.Testall(sends):
                barrier = self._begin(np.zeros(1, np.int64), "max")
            else:
                self._listen()
        self.under_way.pop()
        return dict(sorted(incoming.items()))

    @contextmanager
    def agreeing(self) -> Iterator[Agreement]:
        self._check_alive()
        agreement, failure = Agreement(), None
        try:
            yield agreement
        except Exception as error:
            failure = error
        same = {name: str(value) for name, value in agreement.same.items()}
        digest = zlib.crc32(repr(sorted(same.items())).encode())
        char = "-" if agreement.dtype is None else np.dtype(agreement.dtype).char
        flags = [failure is not None, digest, -digest, char != "-", char in "dD", char in "FD"]
        failed, highest, lowest, typed, is_double, is_complex = self.max(flags).tolist()
        if failed:
            raise self._first(self.allgather(_portable(failure)), failure)
        if highest != -lowest:
            raise ValueError(_difference(self.allgather(same)))
        agreement.dtype = np.dtype("fdFD"[is_double + 2 * is_complex]) if typed else None

    def _check_alive(self) -> None:
        if not self.mpi:
            raise ValueError("the communicator of this matrix has been freed")

    def _first(self, errors: list[Any], mine: BaseException | None) -> BaseException:
        rank, error = next((r, e) for r, e in enumerate(errors) if e is not None)
        if mine is not None and (type(mine), str(mine)) == (type(error), str(error)):
            return mine
        error.add_note(f"raised on rank {rank}")
        return error

    @contextmanager
    def guarded(self, *joint: type[Exception]) -> Iterator[None]:
        if self._alarm is not None:
            yield
            return
        self._check_alive()
        # A fast rank may fail in its next call while a slow one still listens in this one.
        self._calls += 1
        tag = self._calls % 2
        self._alarm = alarm = self._side.Irecv(bytearray(), tag=tag)
        failure, alarms, cached = None, [], list[tuple[Any, str]]()
        token = newly_cached.set(cached)
        try:
            yield
        except BaseException as error:
            failure = error
        newly_cached.reset(token)
        self._alarm = None
        alone = failure is not None and not isinstance(failure, (_Alarm, *joint))
        if alone:
            alarms = [self._side.Isend(b"", rank, tag) for rank in range(self.size)]
        senders = self._count_failures(alone)
        if not senders:
            alarm.Cancel()
        alarm.Wait()
        if senders:
            for _ in range(senders - 1):
                self._side.Recv(bytearray(), tag=tag)
            MPI.Request.Waitall(alarms)
            self._settle()
            self._drain()
            for owner, name in cached:
                vars(owner).pop(name, None)
            failure = self._first(
                self._side.allgather(_portable(failure) if alone else None), failure
            )
        if failure is not None:
            try:
                raise failure
            finally:
                del failure  # a cycle through the traceback would keep a failed setup's memory

    def _count_failures(self, failed: bool) -> int:
        self._side.Allreduce(MPI.IN_PLACE, count := np.array([int(failed)]))
        return int(count[0])

    def _settle(self) -> None:
        """A reduction cannot be cancelled, so the ranks that never came to it join it now."""
        last = None
        if self._reduction:
            request, values, operation = self._reduction
            last = np.zeros_like(values), operation
        count, last = max(self._side.allgather((self._reductions, last)), key=lambda pair: pair[0])
        if self._reduction:
            request.Wait()
        if self._reductions < count:
            self._begin(*last).Wait()

    def _drain(self) -> None:
        """Take and discard messages until every rank's sends are done; then give up receiving."""
        sends = [request for transfer in self.under_way for request in transfer.sends]
        barrier, status = None, MPI.Status()
        while barrier is None or not barrier.Test():
            if message := self.mpi.Improbe(status=status):
                message.Recv(self._inbox if status.count <= _PIECE else bytearray(status.count))
            elif barrier is None and MPI.Request.Testall(sends):
                barrier = self._side.Ibarrier()
        for request in (request for transfer in self.under_way for request in transfer.receives):
            if not request.Test():
                request.Cancel()
                request.Wait()
        self.under_way, self.epoch, self._deliveries = [], self.epoch + 1, 0
        MpiComm._latest_epoch = max(MpiComm._latest_epoch, self.epoch)


def _no_room(size: int) -> MemoryError:
    return MemoryError(f"unable to allocate a message of {size:,} bytes or more")


def _reduced(array: np.ndarray) -> Any:
    """NumPy takes longer to pickle a dtype than a small message takes to arrive."""
    if array.ndim == 1 and array.dtype.kind in "iufc" and array.flags.c_contiguous:
        return np.frombuffer, (pickle.PickleBuffer(array.data), array.dtype.str)
    return array.__reduce_ex__(pickle.HIGHEST_PROTOCOL)


class _Pickler(pickle.Pickler):
    dispatch_table = copyreg.dispatch_table | {np.ndarray: _reduced}


def _pickled(item: Any) -> memoryview:
    try:
        _Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(item)
        return file.getbuffer()
    except MemoryError:
        arrays: list[pickle.PickleBuffer] = []
        pickle.dumps(item, pickle.HIGHEST_PROTOCOL, buffer_callback=arrays.append)
        raise _no_room(sum(array.raw().nbytes for array in arrays)) from None


def _portable(error: BaseException | None) -> BaseException | None:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")


def _difference(values: list[dict[str, str]]) -> str:
    rank, other = next((r, theirs) for r, theirs in enumerate(values) if theirs != values[0])
    name = next(name for name in values[0] | other if values[0].get(name) != other.get(name))
    return (
        f"{name} must be the same on all ranks, but is {values[0].get(name)} on rank 0 "
        f"and {other.get(name)} on rank {rank}"
    )


def _cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


@functools.cache
def takes_device_buffers() -> bool:
    """Whether MPI reads and writes GPU memory: `AMG_GPU_AWARE_MPI`, or the library's own word."""
    if setting := os.environ.get("AMG_GPU_AWARE_MPI"):
        if setting not in ("0", "1"):
            raise ValueError(f"AMG_GPU_AWARE_MPI must be 0 or 1, not {setting!r}")
        return setting == "1"
    query = getattr(ctypes.CDLL(MPI.__file__), "MPIX_Query_cuda_support", None)
    return bool(query and query())


@functools.cache
def _key() -> int:
    return MPI.Comm.Create_keyval(delete_fn=lambda _comm, _key, ours: ours.free())


def attached(comm: Any) -> Comm:
    """One `MpiComm` for each of the user's communicators, freed along with it."""
    if not isinstance(comm, MPI.Intracomm) or not comm:
        raise TypeError(f"comm must be an mpi4py communicator such as MPI.COMM_WORLD, not {comm!r}")
    if comm.size == 1:
        return SELF
    ours: Any = comm.Get_attr(_key())
    if ours is None:
        comm.Set_attr(_key(), ours := MpiComm(comm))
    return ours
