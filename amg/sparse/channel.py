"""Parts of one array sent to other ranks and parts of another received, any number of times."""

import math
import weakref
from collections.abc import Callable
from typing import Any

from mpi4py import MPI

from amg.sparse import mpi
from amg.warp import Array, current
from amg.warp.stream import stream_of

Parts = dict[int, slice]
_WORDS = {1: MPI.BYTE, 2: MPI.INT16_T, 4: MPI.INT32_T, 8: MPI.INT64_T}
"""Messages are counted in the longest word that fits, since some libraries count in int32."""


def _outlast(marks: list[Callable[[], None]], *_pinned: Array) -> None:
    """Wait for the last copy, before its memory goes back to a pool where the host may write it."""
    for wait in marks:
        wait()


class Channel(mpi.Transfer):
    """The parts count rows of k entries. `start` comes after the work that fills `outgoing`.

    A CPU sends in `start`. A GPU only marks its stream there, so that more kernels can be queued;
    `finish` waits for that mark and moves the messages while they run.
    """

    def __init__(
        self, comm: Any, outgoing: Array, targets: Parts, incoming: Array, sources: Parts, k: int
    ) -> None:
        super().__init__()
        self._requests: list[Any] = []
        self._copied: list[Callable[[], None]] = []
        self._comm, self._epoch, self._stream = comm, -1, stream_of(current())
        self._targets, self._sources, self._row = targets, sources, k * outgoing.itemsize
        self._outgoing = self._outbox = outgoing
        self._incoming = self._inbox = incoming
        self._staged = self._stream is not None and not mpi.takes_device_buffers()
        if self._staged:
            self._outbox, self._inbox = (
                current().pinned(array.size, array.dtype) if array.size else array
                for array in (outgoing, incoming)
            )
            # Held from outside: in a cycle of garbage, the mark could be destroyed before the wait.
            weakref.finalize(self, _outlast, self._copied, self._outbox, self._inbox).atexit = False

    def _messages(self, make: Any, box: Array, parts: Parts) -> list[Any]:
        if not parts:
            return []
        # A bare address, since mpi4py would have CuPy export the array for every message.
        on_gpu = hasattr(box, "__cuda_array_interface__")
        memory = MPI.buffer.fromaddress(box.data.ptr, box.nbytes) if on_gpu else MPI.buffer(box)
        row, tag = self._row, self._comm.tag(mpi.VECTORS)
        return [
            make([memory[part.start * row : part.stop * row], _WORDS[math.gcd(row, 8)]], rank, tag)
            for rank, part in parts.items()
        ]

    def _post(self) -> None:
        comm = self._comm
        if self._epoch != comm.epoch:
            self._epoch = comm.epoch
            self._free()
            self.receives = self._messages(comm.mpi.Recv_init, self._inbox, self._sources)
            self.sends = self._messages(comm.mpi.Send_init, self._outbox, self._targets)
            self._requests = self.receives + self.sends
        comm.under_way.append(self)
        MPI.Prequest.Startall(self._requests)

    def start(self) -> None:
        if not self._stream:
            self._post()
            return
        if self._staged and self._outbox.size:
            self._stream.download(self._outbox, self._outgoing)
        self._ready = self._stream.mark()
        self._copied[:] = [self._ready]

    def finish(self) -> None:
        if self._stream:
            self._ready()
            self._post()
        self._comm.wait(self._requests)
        self._comm.under_way.remove(self)
        if self._stream and self._staged and self._inbox.size:
            self._stream.upload(self._incoming, self._inbox)
            self._copied[:] = [self._stream.mark()]

    def _free(self) -> None:
        for request in self._requests:
            request.free()  # unlike Free, harmless once MPI has ended

    def __del__(self) -> None:
        self._free()
