"""The ranks that share a matrix. One process is a `Comm` too, and needs no MPI."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

import numpy as np


class Comm:
    """A single process."""

    rank = 0
    size = 1
    place: int | None = None
    """This rank's number on its node."""
    share = 0
    """This rank's share of the node's cores; 0 for all of them."""

    def sum(self, local: Any) -> Any:
        return local

    def max(self, local: Any) -> Any:
        return local

    def allgather(self, item: Any) -> list[Any]:
        return [item]

    def deliver(self, outgoing: dict[int, Any], senders: list[int] | None = None) -> dict[int, Any]:
        """Send an object to each rank named, and return what came, in the order of the ranks."""
        return outgoing

    @contextmanager
    def agreeing(self) -> Iterator[None]:
        """A block without communication whose error, on any rank, is raised on all."""
        yield


def _cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


class MpiComm(Comm):
    """Our own duplicate of a user's communicator; `wrap` gives it."""

    def __init__(self, comm: Any) -> None:
        from mpi4py import MPI

        self.MPI, self.mpi = MPI, comm.Dup()
        self.rank, self.size = comm.rank, comm.size
        node = comm.Split_type(MPI.COMM_TYPE_SHARED)
        claims = Counter(core for cores in node.allgather(_cores()) for core in cores)
        self.place = node.rank
        self.share = max(1, int(sum(Fraction(1, claims[core]) for core in _cores())))
        node.Free()
        self._deliveries = 0

    def _reduce(self, local: Any, op: Any) -> Any:
        result = np.array(local)
        self.mpi.Allreduce(self.MPI.IN_PLACE, result, op)
        return result if result.ndim else result.item()

    def sum(self, local: Any) -> Any:
        return self._reduce(local, self.MPI.SUM)

    def max(self, local: Any) -> Any:
        return self._reduce(local, self.MPI.MAX)

    def allgather(self, item: Any) -> list[Any]:
        return self.mpi.allgather(item)

    def deliver(self, outgoing: dict[int, Any], senders: list[int] | None = None) -> dict[int, Any]:
        if senders is not None:
            sends = [self.mpi.isend(item, rank, 1) for rank, item in outgoing.items()]
            incoming = {rank: self.mpi.recv(source=rank, tag=1) for rank in senders}
            self.MPI.Request.waitall(sends)
            return incoming
        # Nobody knows who writes to them: receive until every rank's messages have been taken.
        # A fast rank may be one delivery ahead, hence the alternating tag.
        self._deliveries += 1
        tag, status, incoming = 2 + self._deliveries % 2, self.MPI.Status(), {}
        sends = [self.mpi.issend(item, rank, tag) for rank, item in outgoing.items()]
        barrier = None
        while barrier is None or not barrier.Test():
            if message := self.mpi.improbe(tag=tag, status=status):
                incoming[status.source] = message.recv()
            elif barrier is None and self.MPI.Request.Testall(sends):
                barrier = self.mpi.Ibarrier()
            else:
                time.sleep(0)
        return dict(sorted(incoming.items()))

    @contextmanager
    def agreeing(self) -> Iterator[None]:
        failure = None
        try:
            yield
        except Exception as error:
            failure = error
        if self.max(int(failure is not None)):
            raise next(error for error in self.allgather(failure) if error is not None)


SELF = Comm()
_keys: list[int] = []


def wrap(comm: Any) -> Comm:
    """The `Comm` of an mpi4py communicator: one for each, freed along with it."""
    if comm is None or isinstance(comm, Comm):
        return comm or SELF
    if comm.size == 1:
        return SELF
    if not _keys:
        _keys.append(comm.Create_keyval(delete_fn=lambda _comm, _key, ours: ours.mpi.Free()))
    if (ours := comm.Get_attr(_keys[0])) is None:
        comm.Set_attr(_keys[0], ours := MpiComm(comm))
    return ours
