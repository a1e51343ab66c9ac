"""The ranks that share a matrix. One process is a `Comm` too, and needs no MPI."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from functools import cached_property
from typing import Any

import numpy as np

newly_cached: ContextVar[list[tuple[Any, str]] | None] = ContextVar("cached", default=None)


class collective_property[T](cached_property[T]):
    """A cached value that ranks compute together. It is forgotten if the call that made it fails,
    since only some ranks may have got that far."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is not None and (cached := newly_cached.get()) is not None:
            cached.append((instance, str(self.attrname)))
        return super().__get__(instance, owner)


class Agreement:
    """What a block of checks wants settled among the ranks, in the message that ends it."""

    def __init__(self) -> None:
        self.same: dict[str, Any] = {}
        """Values, by name, that must print alike on all ranks."""
        self.dtype: Any = None
        """A floating-point type or None, which becomes the ranks' common type."""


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

    def counts(self, count: int) -> np.ndarray:
        """Every rank's number."""
        mine = np.zeros(self.size, np.int64)
        mine[self.rank] = count
        return self.sum(mine)

    def allgather(self, item: Any) -> list[Any]:
        return [item]

    def deliver(self, outgoing: dict[int, Any], senders: list[int] | None = None) -> dict[int, Any]:
        """Send an object to each rank named, and return what came, in the order of the ranks.

        What a rank sends to itself need not be copied.
        """
        return outgoing

    def agreeing(self) -> AbstractContextManager[Agreement]:
        """A block without communication whose error, on any rank, is raised on all."""
        return nullcontext(Agreement())

    def guarded(self, *joint: type[Exception]) -> AbstractContextManager[None]:
        """A whole collective call: an error on one rank stops the others wherever they wait.

        The `joint` errors are those that all ranks raise together, each its own.
        """
        return nullcontext()


SELF = Comm()


def wrap(comm: Any) -> Comm:
    """The `Comm` of an mpi4py communicator, or of None for one process."""
    if comm is None or isinstance(comm, Comm):
        return comm or SELF
    from amg.sparse.mpi import attached

    return attached(comm)
