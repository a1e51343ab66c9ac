"""The exchange of vector entries between their owners and the ranks that hold them as ghosts."""

from typing import Any

import numpy as np

from amg.sparse.partition import Partition
from amg.warp import (
    Array,
    atomic_add,
    current,
    empty,
    grown,
    kernel,
    put,
    submit,
    teams,
    to_host,
)


@kernel
def _gather(n: int, places: Array, source: Array, target: Array, k: int) -> None:
    for i in teams(n):
        for r in range(k):
            target[i * k + r] = source[places[i] * k + r]


def gather(source: Array, places: Array, k: int = 1) -> Array:
    """`source[places]`, for k interleaved vectors."""
    target = empty(places.size * k, source.dtype)
    _gather(places.size, places, source, target, k)
    return target


@kernel
def _combine(n: int, places: Array, source: Array, target: Array, combine: Any) -> None:
    for i in teams(n):
        combine(target, places[i], source[i])


class Halo:
    """`sources` gives each owner's slice of the sorted ghosts, `targets` each reader's of `sent`.

    Making a halo, and every method, is collective.
    """

    def __init__(self, owners: Partition, ghosts: np.ndarray) -> None:
        self.comm, self.owned, self.n_ghosts = owners.comm, owners.owned, ghosts.size
        self.sources = owners.split(ghosts) if ghosts.size else {}
        asked = self.comm.deliver({rank: ghosts[part] for rank, part in self.sources.items()})
        self.targets: dict[int, slice] = {}
        at = 0
        for rank, numbers in asked.items():
            self.targets[rank] = slice(at, at := at + numbers.size)
        self.idle = not (self.sources or self.targets)
        if not self.idle:
            self.sent = put(np.concatenate([ghosts[:0], *asked.values()]) - owners.first, np.int32)

    def update(self, x: Array, k: int = 1) -> None:
        """Fill the ghost part of an [owned | ghost] vector."""
        if not self.idle:
            exchange = Exchange(self, x.dtype, k, x[self.owned * k :])
            exchange.start(x)
            exchange.finish()

    def extend(self, x: Array, k: int = 1) -> Array:
        """The [owned | ghost] form of an owned vector, which is x itself if there are no ghosts."""
        if self.n_ghosts:
            x = grown(x[: self.owned * k], (self.owned + self.n_ghosts) * k)
        self.update(x, k)
        return x

    def accumulate(self, x: Array, combine: Any = atomic_add) -> None:
        """Send the ghost part of an integer vector back, to be added to the owners' entries."""
        if not self.idle:
            ghosts = to_host(x[self.owned :])
            parts = {rank: ghosts[part] for rank, part in self.sources.items()}
            received = self.comm.deliver(parts, list(self.targets))
            source = put(np.concatenate([ghosts[:0], *received.values()]))
            _combine(source.size, self.sent, source, x, combine)


class Exchange:
    """The buffers to fill `ghosts` again and again, with other work between start and finish."""

    def __init__(self, halo: Halo, dtype: Any, k: int, ghosts: Array = None) -> None:
        device = current()
        self._halo, self._k = halo, k
        self.ghosts = empty(halo.n_ghosts * k, dtype) if ghosts is None else ghosts
        self._packed = empty(halo.sent.size * k, dtype)
        self._staged = device.xp is not np
        self._outbox = device.pinned(self._packed.size, dtype) if self._staged else self._packed
        self._inbox = device.pinned(self.ghosts.size, dtype) if self._staged else self.ghosts
        self._receives = self._messages(self._inbox, halo.sources)
        self._sends = self._messages(self._outbox, halo.targets)
        self._requests: list[Any] = []

    def _messages(self, buffer: Array, parts: dict[int, slice]) -> list[tuple[Array, int]]:
        k = self._k
        return [(buffer[p.start * k : p.stop * k].view(np.uint8), r) for r, p in parts.items()]

    def start(self, x: Array) -> None:
        _gather(self._halo.sent.size, self._halo.sent, x, self._packed, self._k)
        submit(self._post)

    def finish(self) -> None:
        submit(self._wait)

    def _post(self) -> None:
        mpi = self._halo.comm.mpi  # type: ignore[attr-defined]
        if self._staged:
            self._packed.get(out=self._outbox)
        self._requests = [mpi.Irecv(buffer, rank, 0) for buffer, rank in self._receives]
        self._requests += [mpi.Isend(buffer, rank, 0) for buffer, rank in self._sends]

    def _wait(self) -> None:
        self._halo.comm.MPI.Request.Waitall(self._requests)  # type: ignore[attr-defined]
        if self._staged:
            self.ghosts.set(self._inbox)
            current().synchronize()
