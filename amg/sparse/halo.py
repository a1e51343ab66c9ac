"""The exchange of vector entries between their owners and the ranks that hold them as ghosts."""

from typing import Any

import numpy as np

from amg.sparse.partition import Partition
from amg.warp import Array, atomic_add, empty, grown, kernel, put, submit, teams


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


def channel_of(*arguments: Any) -> Any:
    from amg.sparse.channel import Channel  # one process needs no mpi4py

    return Channel(*arguments)


class Halo:
    """`sources` gives each owner's slice of the sorted ghosts, `targets` each reader's of `sent`.

    Making a halo, and every method, is collective.
    """

    def __init__(
        self, owners: Partition, ghosts: np.ndarray, asked: dict[int, np.ndarray] | None = None
    ) -> None:
        """`asked` has each reader's ghosts among this rank's numbers, if all ranks know those."""
        self.comm, self.owned, self.n_ghosts = owners.comm, owners.owned, ghosts.size
        self.sources = owners.split(ghosts) if ghosts.size else {}
        if asked is None:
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
            received = empty(self.sent.size, x.dtype)
            channel = channel_of(
                self.comm, x[self.owned :], self.sources, received, self.targets, 1
            )
            channel.start()
            channel.finish()
            _combine(received.size, self.sent, received, x, combine)


class Exchange:
    """The buffers to fill `ghosts` again and again, with other work between start and finish."""

    def __init__(self, halo: Halo, dtype: Any, k: int, ghosts: Array = None) -> None:
        self._sent, self._k = halo.sent, k
        self.ghosts = empty(halo.n_ghosts * k, dtype) if ghosts is None else ghosts
        self._packed = empty(halo.sent.size * k, dtype)
        self._channel = channel_of(
            halo.comm, self._packed, halo.targets, self.ghosts, halo.sources, k
        )

    def start(self, x: Array) -> None:
        _gather(self._sent.size, self._sent, x, self._packed, self._k)
        submit(self._channel.start)

    def finish(self) -> None:
        submit(self._channel.finish)
