"""A GPU in slow motion, for tests: kernels run as plain Python, with a greenlet for each thread.

Threads run one at a time, in a shuffled order, from one collective word to the next. So a missing
`sync`, a collective that some lanes skip, a read of unwritten memory or an index out of bounds
shows without a GPU.
"""

import random
from typing import Any

import greenlet
import numpy as np

from amg.warp.device import Launch, Shape
from amg.warp.kernel import Kernel
from amg.warp.lane_device import LaneDevice
from amg.warp.language import running_lane
from amg.warp.symbols import rebuild


class _Checked(np.ndarray):
    """An array on which a negative index is an error, as it is on a pointer."""

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice) and index < 0:
            raise IndexError(f"index {index} is negative")
        return super().__getitem__(index)

    def __setitem__(self, index: Any, value: Any) -> None:
        if index < 0:
            raise IndexError(f"index {index} is negative")
        super().__setitem__(index, np.asarray(value).astype(self.dtype))


def _checked(value: Any) -> Any:
    if isinstance(value, tuple):
        return rebuild(value, map(_checked, value))
    if isinstance(value, np.ndarray):
        assert value.ndim == 1 and value.flags.c_contiguous, "kernels take flat arrays"
        return value.view(_Checked)
    return value


def _poisoned(size: int, dtype: Any) -> np.ndarray:
    dtype = np.dtype(dtype)
    return np.full(size, np.nan if dtype.kind in "fc" else np.iinfo(dtype).max - 1, dtype)


class _Lane:
    def __init__(
        self, shape: Shape, thread: int, group: int, groups: int, memory: list[Any]
    ) -> None:
        self.shape, self.thread, self.group, self.groups = shape, thread, group, groups
        self._memory, self._allocations = memory, 0
        self._scheduler = greenlet.getcurrent()

    def meet(self, word: str, value: Any, span: int) -> list[Any]:
        """Wait for the run of `span` threads, and return each one's value."""
        return self._scheduler.switch((word, span, value))

    def shared(self, dtype: Any, size: int) -> np.ndarray:
        if self._allocations == len(self._memory):
            self._memory.append(_checked(_poisoned(size, dtype)))
        self._allocations += 1
        return self._memory[self._allocations - 1]


class Emulator(LaneDevice):
    name = "emulator"
    group = largest_group = 64

    def __init__(self, forced_width: int = 0, seed: int = 0) -> None:
        self.forced_width = forced_width
        self._random = random.Random(seed)

    def empty(self, size: int, dtype: Any) -> np.ndarray:
        return _poisoned(size, dtype)

    def prepare(
        self,
        kernel: Kernel,
        args: tuple[Any, ...],
        length: float,
        width: int,
        group: int,
        groups: int,
    ) -> Launch:
        shape = self.shape(args[0], length, width, group)
        groups = groups or min(3, shape.groups_for(args[0]))
        return Launch((kernel, shape), groups, [], args)

    def run(self, launch: Launch) -> None:
        for group in self._random.sample(range(launch.groups), launch.groups):
            self._run_group(launch, group)

    def _run_group(self, launch: Launch, group: int) -> None:
        kernel, shape = launch.code
        args, memory = _checked(launch.args), list[Any]()

        def work(lane: _Lane) -> None:
            running_lane.set(lane)
            with np.errstate(all="ignore"):
                kernel.function(*args)

        threads = [greenlet.greenlet(work) for _ in range(shape.group)]
        ready: list[tuple[int, Any]] = [
            (t, _Lane(shape, t, group, launch.groups, memory)) for t in range(shape.group)
        ]
        waiting: dict[tuple[str, int, int], dict[int, Any]] = {}
        while ready:
            pick = self._random.randrange(len(ready))
            ready[pick], ready[-1] = ready[-1], ready[pick]
            thread, answer = ready.pop()
            if request := threads[thread].switch(answer):
                word, span, value = request
                arrived = waiting.setdefault(meeting := (word, span, thread // span), {})
                arrived[thread] = value
                if len(arrived) == span:
                    values = [arrived[t] for t in sorted(arrived)]
                    ready += [(t, values) for t in waiting.pop(meeting)]
        if waiting:
            raise RuntimeError(f"{kernel.name}: not every thread reached {next(iter(waiting))}")
