"""Run encoded launches in the calling thread. `cpu` imports a copy of this file from the cache."""

import numpy as np
from numba import njit

from amg.warp.numba_words import call_entry, offset, pointer_to


@njit(cache=True, nogil=True)
def run(words: np.ndarray) -> None:
    at = 0
    while at < words.size:
        code, groups, n = words[at + 1], words[at + 2], words[at + 3]
        args = offset(pointer_to(words), at + 3)
        for group in range(groups):
            call_entry(code, args, n * group // groups, n * (group + 1) // groups, group, 0)
        at += words[at]
