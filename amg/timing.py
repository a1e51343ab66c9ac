"""Where a hierarchy's time goes, level by level."""

import copy
import time

import numpy as np

from amg.hierarchy import Hierarchy
from amg.warp import Program, current, put


def seconds_by_level(M: Hierarchy, repeats: int = 5) -> dict[str, np.ndarray]:
    """Under "setup", what making the next level took; under "cycle", one visit, measured now.

    Every rank must call this, and gets its own times.
    """
    levels, cycle = M._multigrid.levels, copy.copy(M._multigrid.forward.cycle)
    stages, cycle.kind = cycle.stages, "v"
    from_here = []
    with M._device.active():
        for depth, level in enumerate(levels):
            cycle.stages = stages[depth:]
            b = put(np.ones(level.A.rows.owned, cycle.dtype))
            program = Program(lambda b=b: cycle.apply(b))  # type: ignore[misc]
            from_here.append(min(_seconds(program) for _ in range(1 + repeats)))
    visits = np.maximum(-np.diff([*from_here, 0.0]), 0.0)
    return {"setup": np.array([level.seconds for level in levels]), "cycle": visits}


def _seconds(program: Program) -> float:
    current().synchronize()
    start = time.perf_counter()
    program()
    current().synchronize()
    return time.perf_counter() - start
