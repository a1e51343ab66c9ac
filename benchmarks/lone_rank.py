"""One of two ranks with the device to itself, against one process that solves the whole system.

    mpiexec -n 2 python -m mpi4py benchmarks/lone_rank.py [--device cuda] [--sizes 5e3 1e5]

Two ranks on one card wait for their turns on it, which hides what they would cost on two. So the
first rank notes all that it receives in one solve, and repeats that solve alone from its notes.
Such a time leaves out the network and the waits for the other rank.
"""

import argparse
import pickle
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import interfaces
import numpy as np
from measures import on_device, table
from mpi4py import MPI

import amg
from amg.sparse.channel import Channel
from amg.sparse.mpi import MpiComm

COLLECTIVES = ("_reduce", "allgather", "deliver", "_count_failures")


def inbox(comm: MpiComm, requests: list[Any]) -> np.ndarray:
    """Of the channel that these requests belong to; nothing if they are a collective's."""
    owners = (x for x in comm.under_way if isinstance(x, Channel) and x._requests is requests)
    return next((owner._inbox for owner in owners), np.empty(0))


@contextmanager
def noting(notes: deque) -> Iterator[None]:
    def noted(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            before, result = len(notes), method(*arguments)
            while len(notes) > before:  # those of the calls that this one has made
                notes.pop()
            notes.append(pickle.dumps(result))
            return result

        return call

    def wait(comm: MpiComm, requests: list[Any], real: Any = MpiComm.wait) -> None:
        real(comm, requests)
        notes.append(inbox(comm, requests).copy())

    methods = {name: noted(getattr(MpiComm, name)) for name in COLLECTIVES}
    with mock.patch.multiple(MpiComm, wait=wait, **methods):
        yield


@contextmanager
def replaying(notes: deque) -> Iterator[None]:
    def take() -> Any:
        notes.rotate(-1)
        return notes[-1]

    def wait(comm: MpiComm, requests: list[Any]) -> None:
        if (arrived := take()).size:
            inbox(comm, requests)[:] = arrived

    def deliver(comm: MpiComm, outgoing: dict[int, Any], *_: Any) -> Any:
        pickle.dumps(outgoing)
        return pickle.loads(take())

    methods = dict.fromkeys(COLLECTIVES, lambda *_: pickle.loads(take())) | {"deliver": deliver}
    with (
        mock.patch.multiple(MpiComm, wait=wait, **methods),
        mock.patch.object(Channel, "_post", lambda self: self._comm.under_way.append(self)),
    ):
        yield


def times(feature: str, rows: int, device: str) -> list[float]:
    """Of two ranks, and on the first also of itself alone and of one process."""
    comm, s = MPI.COMM_WORLD, interfaces.system(feature, rows)
    mine = interfaces.part_on_a_rank(s, comm, device)
    work = interfaces.solver(mine._replace(b=on_device(device, mine.b)), feature, device)
    found = [interfaces.best(work, device, lambda value: comm.allreduce(value, max))]
    with noting(notes := deque[Any]()):
        expected = work().x
    if comm.rank == 0:
        ours = amg.sparse.comm.wrap(comm)
        with replaying(notes), mock.patch.object(ours, "_calls", ours._calls):
            assert (work().x == expected).all()
            found.append(interfaces.best(work, device))
        whole = interfaces.solver(interfaces.placed(s, device), feature, device)
        found.append(interfaces.best(whole, device))
    comm.Barrier()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument("--sizes", nargs="+", type=float, default=[5e3, 1e5, 1e6], help="rows")
    parser.add_argument("--feature", choices=interfaces.METHODS, default="classical")
    given = parser.parse_args()
    found = {int(size): times(given.feature, int(size), given.device) for size in given.sizes}
    if MPI.COMM_WORLD.rank == 0:
        rows = [[f"{n:,}", *(f"{1e3 * time:.1f}" for time in row)] for n, row in found.items()]
        table(["rows", "two ranks, ms", "one of them alone", "one process"], rows)


if __name__ == "__main__":
    main()
