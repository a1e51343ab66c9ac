"""How much memory there is, and what to say when it runs out."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import psutil

from amg.sparse.comm import Comm
from amg.warp import current

_ADVICE = (
    "amg ran out of memory, and has freed what it took. A hierarchy needs some five times the "
    "bytes of A; aggressive_levels=2 makes it smaller, cg and bicgstab need less than gmres, and more "
    "ranks share the load."
)


def free_bytes(comm: Comm) -> int:
    """What this rank may still allocate on the current device. Collective."""
    xp, neighbours = current().xp, comm.max(comm.place or 0) + 1
    if xp is np:
        return psutil.virtual_memory().available // neighbours
    pool = xp.get_default_memory_pool()
    free = xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
    return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free


@contextmanager
def explained() -> Iterator[None]:
    """NumPy's and CuPy's errors give the bytes that were needed. Add advice, and free the rest."""
    try:
        yield
    except MemoryError as error:
        # The traceback would hold every array of the unfinished work while the error is handled.
        traceback.clear_frames(error.__traceback__)
        if _ADVICE not in getattr(error, "__notes__", ()):
            error.add_note(_ADVICE)
        raise
