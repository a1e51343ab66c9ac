"""How much memory there is, and what to say when it runs out."""

import functools
from collections.abc import Callable

import numpy as np
import psutil

from amg.sparse.comm import Comm
from amg.warp import current

_ADVICE = (
    "amg ran out of memory, and has freed what it took. A hierarchy needs some five times the "
    "bytes of A; aggressive_levels=2 makes it smaller, cg and bicgstab need less than gmres, "
    "and more ranks share the load."
)


def free_bytes(comm: Comm) -> int:
    """What this rank may still allocate on the current device. Collective."""
    xp, neighbours = current().xp, comm.max(comm.place or 0) + 1
    if xp is np:
        return psutil.virtual_memory().available // neighbours
    pool = xp.get_default_memory_pool()
    free = xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
    return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free


def explained[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """NumPy's and CuPy's errors give the bytes that were needed. Add advice, and free the rest."""

    @functools.wraps(function)
    def call(*args: P.args, **keywords: P.kwargs) -> R:
        try:
            return function(*args, **keywords)
        except MemoryError as error:
            if _ADVICE not in getattr(error, "__notes__", ()):
                error.add_note(_ADVICE)
            # The traceback's frames would hold every array of the unfinished work.
            raise error.with_traceback(None) from None

    return call
