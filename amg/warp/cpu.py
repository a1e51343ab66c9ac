"""The CPU: Numba compiles each kernel once, serially, and one driver spreads it over threads.

How a launch is cut into groups depends on its size alone, so sums do not depend on the threads.
"""

import ctypes
import functools
import importlib.metadata
import importlib.util
import os
import struct
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from amg.warp import cache, language
from amg.warp.arguments import Variants
from amg.warp.device import Action, Device, Launch, recording
from amg.warp.kernel import Kernel
from amg.warp.language import Array
from amg.warp.lowering import Lowering
from amg.warp.symbols import Symbol

_WAKE = 24_000  # entries that are worth waking the threads for
_GRAIN = _WAKE // 2  # entries that are worth a group of their own
_RECORDED_GRAIN = 4_000  # the same where the threads stay awake from launch to launch
_MOST_GROUPS = 128
_KNOWN: dict[Any, Any] = {
    language.width: 1,
    language.warp_size: 1,
    language.group_size: 1,
    language.thread: 0,
    language.item_stride: 1,
    language.group: Symbol("group"),
    language.worker: Symbol("worker"),
    language.first_item: Symbol("first"),
    language.last_item: Symbol("last"),
}
_HERE = Path(__file__).parent
# Not every threading layer of Numba takes two callers, so a second caller runs its kernels
# serially. A forked child does too, by finding the threads taken for good. A lock would not do:
# Ctrl-C could leave it held, while a caller can take up its own claim again.
_claim: dict[str, int | None] = {}
os.register_at_fork(after_in_child=lambda: _claim.update(caller=None))


@functools.cache
def _toolchain() -> str:
    return cache.digest((_HERE / "numba_words.py").read_text(), importlib.metadata.version("numba"))


def _load(name: str, source: str) -> ModuleType:
    """Import `source` from a file in the cache, beside which Numba keeps the machine code."""
    stem = f"amg_{name}_{cache.digest(source, _toolchain())}"
    with cache.entry(name, f"{stem}.py", source.encode) as path:
        if stem not in sys.modules:
            spec = importlib.util.spec_from_file_location(stem, path)
            assert spec and spec.loader
            module = sys.modules[stem] = importlib.util.module_from_spec(spec)
            try:
                spec.loader.exec_module(module)
            except BaseException:
                del sys.modules[stem]
                raise
    return sys.modules[stem]


@functools.cache
def _driver(name: str) -> ModuleType:
    return _load(name, (_HERE / f"{name}.py").read_text())


@functools.cache
def _threaded_driver() -> ModuleType:
    # Numba prefers TBB, whose threads share cores well with those of BLAS, but finds a copy in a
    # virtual environment only once it is loaded.
    if (tbb := Path(sys.prefix, "lib", "libtbb.so.12")).exists():
        ctypes.CDLL(str(tbb))
    return _driver("run_threaded")


def _is_complex(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_is_complex, value))
    return isinstance(value, np.ndarray) and value.dtype.kind == "c"


def _compile(kernel: Kernel, args: tuple[Any, ...]) -> tuple[Any, int, struct.Struct]:
    lowering = Lowering(
        _KNOWN, "({yes} if {flag} else {no})", "times" if _is_complex(args) else "*"
    )
    parameters = kernel.lower(args, lowering)
    lines = ["from amg.warp.numba_words import *", "@entry_point"]
    lines.append(f"def {kernel.name}_(words, first, last, group, worker):")
    layout = "qqq"
    for k, (name, dtype, is_array) in enumerate(parameters):
        word = f"words[{k}]"
        is_float = dtype == "float64" and not is_array
        value = f"array_data({word}, {dtype})" if is_array else word
        lines.append(f"    {name} = {f'bits_float({word})' if is_float else value}")
        layout += "d" if is_float else "q"
    entry = getattr(_load(kernel.name, "\n".join([*lines, *lowering.lines, ""])), f"{kernel.name}_")
    return entry, entry.address, struct.Struct(layout)


def requested_threads() -> int:
    """`AMG_NUM_THREADS`, `NUMBA_NUM_THREADS` or `OMP_NUM_THREADS` if set, else 0."""
    for variable in ("AMG_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        if setting := os.environ.get(variable, "").split(",")[0].strip():
            if not setting.isdecimal() or int(setting) < 1:
                raise ValueError(f"{variable} must be a positive whole number, not {setting!r}")
            return int(setting)
    return 0


def cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Cpu(Device):
    name = "cpu"

    def __init__(self, share: int = 0) -> None:
        """`share` is the number of threads to use unless the environment sets one."""
        self.threads = requested_threads() or share or cores()

    def prepare(
        self,
        kernel: Kernel,
        args: tuple[Any, ...],
        length: float,
        width: int,
        group: int,
        groups: int,
    ) -> Launch:
        if (variants := kernel.variants.get("cpu")) is None:
            variants = kernel.variants["cpu"] = Variants(np.ndarray, "id({})")
        code, values = variants.find(args) or variants.add(args, lambda: _compile(kernel, args))
        n = args[0]
        # Blocks that the caller has cut, without saying how long they are, are worth the threads.
        entries = _WAKE * groups if groups and not length else int(n * (length + 1))
        grain = _RECORDED_GRAIN if recording() else _GRAIN
        groups = groups or max(1, min(n, _MOST_GROUPS, entries // grain))
        return Launch(code, groups, values, args, entries if groups > 1 else 0)

    def run(self, launch: Launch) -> None:
        self._execute(np.frombuffer(_encode(launch), np.int64), 1, launch.shared >= _WAKE)

    def fuse(self, launches: list[Launch], ports: Sequence[Array] = ()) -> Action:
        entries = memoryview(bytearray().join(map(_encode, launches))).cast("q")
        words = np.frombuffer(entries.toreadonly(), np.int64)  # typed like a single launch's
        threaded = sum(launch.shared - _RECORDED_GRAIN for launch in launches) >= _WAKE
        places = [
            (at, k) for k, x in enumerate(ports) for at in np.flatnonzero(words == id(x)).tolist()
        ]

        def run_all(*arrays: Array) -> None:
            for at, port in places:
                entries[at] = id(arrays[port])
            self._execute(words, len(launches), threaded)

        return run_all

    def _execute(self, words: np.ndarray, count: int, threaded: bool) -> None:
        me = threading.get_ident()
        if threaded and self.threads > 1 and _claim.setdefault("caller", me) == me:
            try:
                _threaded_driver().run(words, count, self.threads)
            finally:
                _claim.clear()
        else:
            _driver("run_serial").run(words)


def _encode(launch: Launch) -> bytes:
    """Words: the length of this record, the entry point, the groups, then the arguments."""
    _, address, layout = launch.code
    return layout.pack(layout.size // 8, address, launch.groups, *launch.values)
