"""Run encoded launches on threads. `cpu` imports a copy of this file from the cache."""

import numpy as np
from numba import njit, prange

from amg.warp.numba_words import atomic_add, call_entry, offset, pointer_to

_LINE = 16  # words between two threads' counters, which keeps them on separate cache lines


@njit(cache=True, nogil=True, parallel=True)
def run(words: np.ndarray, threads: int) -> None:
    taken = np.empty(threads * _LINE, np.int64)
    at = 0
    while at < words.size:
        code, groups, n = words[at + 1], words[at + 2], words[at + 3]
        if groups == 1:
            call_entry(code, offset(pointer_to(words), at + 3), 0, n, 0, 0)
        else:
            workers = min(threads, groups)
            for owner in range(workers):
                taken[owner * _LINE] = groups * owner // workers
            for worker in prange(workers):
                # A thread starts on its own rows, which its cache holds, then helps the others.
                args = offset(pointer_to(words), at + 3)
                for turn in range(workers):
                    share = (np.int64(worker) + turn) % workers
                    group = atomic_add(pointer_to(taken), share * _LINE, 1)
                    while group < groups * (share + 1) // workers:
                        first, last = n * group // groups, n * (group + 1) // groups
                        call_entry(code, args, first, last, group, worker)
                        group = atomic_add(pointer_to(taken), share * _LINE, 1)
        at += words[at]
