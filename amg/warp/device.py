"""Where arrays live and kernels run. One device is current in each thread."""

from __future__ import annotations

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from amg.warp.language import Array
from amg.warp.symbols import rebuild

if TYPE_CHECKING:
    from amg.warp.kernel import Kernel

MAX_GROUPS = 4096
"""The most groups that may leave their parts of one sum."""
SPARE_GROUPS = 256
"""Those of them that a launch leaves to a second one."""

Action = Callable[..., Any]
_current: ContextVar[Device] = ContextVar("device")
_zeroed: ContextVar[list[Any]] = ContextVar("zeroed")
_tape: ContextVar[list[Any] | None] = ContextVar("tape", default=None)


class Shape(NamedTuple):
    """Threads in a team, a warp and a group."""

    width: int
    warp: int
    group: int

    def groups_for(self, n: int) -> int:
        return -(-n * self.width // self.group)


@dataclass(slots=True)
class Launch:
    """A compiled kernel with its arguments, ready to run any number of times."""

    code: Any
    groups: int
    values: Sequence[Any]
    args: tuple[Any, ...]  # keeps the arrays alive
    shared: int = 0
    """The entries that a CPU's threads could share out."""


class Device(ABC):
    name: str
    xp: Any = np
    warp = 1
    threads = 1
    forced_width = 0
    """For tests: the width of every launch that leaves it to the device."""

    @abstractmethod
    def prepare(
        self,
        kernel: Kernel,
        args: tuple[Any, ...],
        length: float,
        width: int,
        group: int,
        groups: int,
    ) -> Launch:
        """Compile if need be. Zero for `width`, `group` or `groups` leaves it to the device."""

    @abstractmethod
    def run(self, launch: Launch) -> None: ...

    def fuse(self, launches: list[Launch], ports: Sequence[Array] = ()) -> Action:
        """One call that runs all the launches in order, with its arguments for the `ports`."""

        def run_all(*arrays: Array) -> None:
            given = {id(port): x.reshape(-1) for port, x in zip(ports, arrays, strict=True)}

            def bound(x: Any) -> Any:
                return rebuild(x, map(bound, x)) if isinstance(x, tuple) else given.get(id(x), x)

            for launch in launches:
                self.run(replace(launch, args=bound(launch.args)))

        return run_all

    def empty(self, size: int, dtype: Any) -> Array:
        return self.xp.empty(size, dtype)

    def zeros(self, size: int, dtype: Any) -> Array:
        return self.xp.zeros(size, dtype)

    def shrunk(self, array: Array, size: int) -> Array:
        """The start of an array. The rest of its memory is freed, and no other view stays valid."""
        whole = array if array.base is None else array.base
        whole.resize(size, refcheck=False)
        return whole

    def copy(self, target: Array, source: Array) -> None:
        """Fill the start of `target` from an array of the same type, here or on the host."""
        target[: source.size] = source

    def put(self, array: Array, dtype: Any = None) -> Array:
        """A contiguous array on this device, not copied if it already is one."""
        return np.ascontiguousarray(to_host(array), dtype)

    def is_ready_for(self, array: Any) -> bool:
        """Whether a program of launches can take this as it is, even outside `active`."""
        return type(array) is np.ndarray and array.flags.c_contiguous

    def read(self, array: Array, meanwhile: Action | None = None) -> np.ndarray:
        """A copy on the host of a few numbers, once all work before has ended.

        What `meanwhile` launches comes after the copy, and is not waited for.
        """
        numbers = to_host(array).copy()
        if meanwhile:
            meanwhile()
        return numbers

    def pinned(self, size: int, dtype: Any) -> np.ndarray:
        """Host memory that the device copies to and from quickly."""
        return np.empty(size, dtype)

    def queue(self) -> int:
        """The stream that work goes to; work space may be reused only within one."""
        return 0

    def synchronize(self) -> None:  # noqa: B027
        """Wait for all work that has been launched."""

    def active(self) -> Activation:
        return Activation(self)


class Activation:
    """A block in which a device is current. A generator would cost as much as a small cycle."""

    def __init__(self, device: Device) -> None:
        self.device = device

    def __enter__(self) -> Device:
        self._tokens = _current.set(self.device), _zeroed.set([])
        return self.device

    def __exit__(self, *_: object) -> None:
        _current.reset(self._tokens[0])
        _zeroed.reset(self._tokens[1])


current: Callable[[], Device] = _current.get


def to_host(array: Array) -> np.ndarray:
    return array.get() if hasattr(type(array), "__cuda_array_interface__") else array


def empty(size: int, dtype: Any) -> Array:
    return _current.get().empty(size, dtype)


def nothing(dtype: Any) -> Array:
    """An array without entries, for an argument that a kernel will not read."""
    return _nothing(_current.get().xp, dtype)


@functools.cache
def _nothing(xp: Any, dtype: Any) -> Array:
    return xp.empty(0, dtype)


def zeros(size: int, dtype: Any) -> Array:
    return _current.get().zeros(size, dtype)


def counters(count: int) -> Array:
    """A few int64 zeros. They are cut from a block, since each `zeros` is a launch on a GPU."""
    spare = _zeroed.get()
    if not spare or spare[1] + count > spare[0].size:
        spare[:] = zeros(max(count, 4096), np.int64), 0
    spare[1] += count
    return spare[0][spare[1] - count : spare[1]]


def read(array: Array, meanwhile: Action | None = None) -> np.ndarray:
    return _current.get().read(array, meanwhile)


def put(array: Array, dtype: Any = None) -> Array:
    return _current.get().put(array, dtype)


def grown(array: Array, size: int) -> Array:
    """A new array of `size` entries that starts with those of `array`."""
    result = empty(size, array.dtype)
    _current.get().copy(result, array)
    return result


def copied(array: Array) -> Array:
    return grown(array, array.size)


def recording() -> bool:
    return _tape.get() is not None


def submit(step: Launch | Action) -> None:
    """Run a launch or a host action now, or add it to the recording."""
    if (tape := _tape.get()) is not None:
        tape.append(step)
    elif isinstance(step, Launch):
        _current.get().run(step)
    else:
        step()


class Program:
    """The steps that a function submits, recorded once, without running them, and then replayed.

    Each run of launches between host actions is fused, into CUDA graphs or one compiled call.
    The function gets a stand-in for an array of each of the types `ports`, which it may only pass
    whole to kernels. A replay is given the arrays themselves, contiguous and of any shape.
    """

    def __init__(self, function: Action, *ports: Any) -> None:
        tape: list[Any] = []
        stand_ins = [empty(1, dtype) for dtype in ports]
        token = _tape.set(tape)
        try:
            self.result = function(*stand_ins)
        finally:
            _tape.reset(token)
        self._actions: list[tuple[Action, bool]] = []
        for launches, run in itertools.groupby(tape, lambda step: isinstance(step, Launch)):
            steps = list(run)
            actions = [current().fuse(steps, stand_ins)] if launches else steps
            self._actions += [(action, launches) for action in actions]

    def __call__(self, *arrays: Array) -> Any:
        for action, takes_arrays in self._actions:
            action(*arrays) if takes_arrays else action()
        return self.result
