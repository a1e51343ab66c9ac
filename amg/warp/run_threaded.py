"""Run encoded launches on threads. `cpu` imports a copy of this file from the cache.

Waking threads takes longer than a small kernel runs, so they wake once and stay for all the
launches. A thread waits only for groups that another has begun, never for another to arrive.
"""

import numpy as np
from numba import njit, prange

from amg.warp.numba_words import (
    acquire,
    atomic_add,
    call_entry,
    give_way,
    offset,
    pointer_to,
    release,
)

_LINE = 16  # words between two threads' counters, which keeps them on separate cache lines
_SPINS = 100_000  # looks at a counter, after which a waiting thread offers its core to others


@njit(cache=True, nogil=True, parallel=True)
def run(words: np.ndarray, launches: int, threads: int) -> None:
    # For each launch, the groups that are done, then those taken from each thread's share.
    stride = launches + _LINE
    counts = np.empty((threads + 1) * stride, np.int64)
    for k in range(counts.size):
        counts[k] = 0
    for _ in prange(threads):
        done, at = pointer_to(counts), 0
        # Numbered as they come, so that the one with a share of every launch is sure to run.
        worker = np.int64(atomic_add(done, launches, 1))
        for launch in range(launches):
            code, groups, n = words[at + 1], words[at + 2], words[at + 3]
            args, workers = offset(pointer_to(words), at + 3), min(threads, groups)
            # A thread starts on its own rows, which its cache holds, then helps the others.
            for turn in range(workers if worker < workers else 0):
                if turn and acquire(done, launch) == groups:
                    break
                share = (worker + turn) % workers
                taken, mine = offset(done, (share + 1) * stride), 0
                start, stop = groups * share // workers, groups * (share + 1) // workers
                group = start + atomic_add(taken, launch, 1)
                while group < stop:
                    first, last = n * group // groups, n * (group + 1) // groups
                    call_entry(code, args, first, last, group, worker)
                    group, mine = start + atomic_add(taken, launch, 1), mine + 1
                if mine:
                    release(done, launch, mine)
            spins = 0
            while launch + 1 < launches and acquire(done, launch) < groups:
                spins += 1
                if spins > _SPINS:
                    give_way()
            at += words[at]
