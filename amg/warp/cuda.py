"""The GPU: CuPy transpiles each kernel and NVRTC compiles it. Work goes to the current stream."""

import functools
import itertools
import struct
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cupy
import cupyx
import numpy as np
from cupy.cuda import driver, runtime

from amg.warp import cache, cupy_words, language, teamwork
from amg.warp.arguments import Variants
from amg.warp.device import MAX_GROUPS, SPARE_GROUPS, Action, Activation, Device, Launch, Shape
from amg.warp.kernel import Kernel
from amg.warp.lane_device import LaneDevice
from amg.warp.language import Array
from amg.warp.lowering import Lowering
from amg.warp.stream import Stream

_WORDS = 512  # of a launch's arguments, or of a quick read


class _Arguments:
    """Words, and the pointers to them that the driver takes."""

    def __init__(self, count: int = _WORDS) -> None:
        self.words = np.empty(count, np.int64)
        self._pointers = self.words.ctypes.data + 8 * np.arange(count)
        self.parameters = self._pointers.ctypes.data


class _Buffers(_Arguments, threading.local):
    """Each thread's own staging memory: CuPy's calls take longer than a small kernel runs."""

    @functools.cached_property
    def pinned(self) -> tuple[memoryview, int]:
        memory = cupyx.empty_pinned(8 * _WORDS, np.uint8)
        return memory.data, memory.ctypes.data


_buffers = _Buffers()


@functools.cache
def _toolchain() -> str:
    versions = f"{cupy.__version__} {cupy.cuda.nvrtc.getVersion()}"
    return cache.digest(Path(cupy_words.__file__).read_text(), versions)


def build(kernel: Kernel, args: tuple[Any, ...], shape: Shape, arch: str) -> tuple[Path, bool, str]:
    """The kernel's cubin, whether it sums, and its arguments' layout. This needs no GPU."""
    words = (language.width, language.warp_size, language.group_size)
    known: dict[Callable[..., Any], int] = dict(zip(words, shape, strict=True))
    lowering = Lowering(known, "choose({flag}, {yes}, {no})")
    parameters = kernel.lower(args, lowering)
    narrow = [name for name, dtype, is_array in parameters if dtype == "int32" and not is_array]
    names = [f"{name}_wide" if name in narrow else name for name, _, _ in parameters]
    lines = [f"def {kernel.name}_({', '.join(names)}):"]
    lines += [f"    {name} = int32({name}_wide)" for name in narrow]
    source = "\n".join([*lines, *lowering.lines, ""])
    recipe = source, parameters, shape, teamwork.spend_registers in lowering.inlined

    def make() -> bytes:
        return cupy_words.compile_cubin(cupy_words.transpile(*recipe), arch)

    layout = "".join("d" if p[1:] == ("float64", False) else "q" for p in parameters)
    key = cache.digest(repr(recipe), arch, _toolchain())
    with cache.entry(kernel.name, f"{kernel.name}_{key}.cubin", make) as path:
        return path, bool({teamwork.group_sum, teamwork.tally_max} & lowering.inlined), layout


def _load(kernel: Kernel, args: tuple[Any, ...], shape: Shape) -> tuple[Any, ...]:
    """The function's handle, its group, its most groups, its arguments' layout, the function."""
    path, reduces, layout = build(kernel, args, shape, cupy.cuda.Device().compute_capability)
    function, resident = cupy_words.load(path, f"{kernel.name}_", shape.group)
    # A kernel that sums gets one wave of groups, which strides through the rows.
    most = min(resident, MAX_GROUPS - SPARE_GROUPS) if reduces else 2**31 - 1
    return function.ptr, shape.group, most, struct.Struct(layout), function


def _single(launch: Launch, ports: dict[int, int]) -> Callable[[int, Any], None]:
    """A launch whose arguments are packed once. `ports` numbers the addresses that change."""
    (function, group, _, layout, _), groups = launch.code, launch.groups
    buffers = _Arguments(len(launch.values))
    words, parameters = buffers.words.data, buffers.parameters
    layout.pack_into(words, 0, *launch.values)
    places = [(at, ports[value]) for at, value in enumerate(launch.values) if value in ports]

    def run(stream: int, arrays: Any, _alive: Any = buffers) -> None:
        for at, port in places:
            words[at] = arrays[port].data.ptr
        driver.launchKernel(function, groups, 1, 1, group, 1, 1, 0, stream, parameters, 0)

    return run


class _OnCard(Activation):
    device: "Cuda"

    def __enter__(self) -> Device:
        self._callers = runtime.getDevice()
        runtime.setDevice(self.device.index)  # a new thread has no context for the driver yet
        return super().__enter__()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        if self._callers != self.device.index:
            runtime.setDevice(self._callers)


class Cuda(LaneDevice):
    xp = cupy

    def __init__(self, index: int) -> None:
        self.index = index
        self.name = f"cuda:{index}"

    def active(self) -> Activation:
        return _OnCard(self)

    def prepare(
        self,
        kernel: Kernel,
        args: tuple[Any, ...],
        length: float,
        width: int,
        group: int,
        groups: int,
    ) -> Launch:
        n = args[0]
        width, group = self.sizes(n, length, width, group)
        if (variants := kernel.variants.get(key := (self.index, width, group))) is None:
            variants = kernel.variants[key] = Variants(cupy.ndarray, "{}.data.ptr")
        code, values = variants.find(args) or variants.add(
            args, lambda: _load(kernel, args, Shape(width, self.warp, group))
        )
        return Launch(code, groups or min(-(-n * width // group), code[2]), values, args)

    def run(self, launch: Launch) -> None:
        function, group, _, layout, _ = launch.code
        layout.pack_into(_buffers.words, 0, *launch.values)
        stream, parameters = cupy.cuda.get_current_stream().ptr, _buffers.parameters
        driver.launchKernel(function, launch.groups, 1, 1, group, 1, 1, 0, stream, parameters, 0)

    def is_ready_for(self, array: Any) -> bool:
        if type(array) is not cupy.ndarray or not array.flags.c_contiguous:
            return False
        if is_ready := array.data.device_id == runtime.getDevice() == self.index:
            runtime.setDevice(self.index)  # for a new thread, as in `_OnCard`
        return is_ready

    def read(self, array: Any, meanwhile: Action | None = None) -> np.ndarray:
        if not 0 < (size := array.nbytes) <= 8 * _WORDS:
            return super().read(array, meanwhile)
        (memory, address), stream = _buffers.pinned, cupy.cuda.get_current_stream().ptr
        runtime.memcpyAsync(address, array.data.ptr, size, runtime.memcpyDeviceToHost, stream)
        if meanwhile:
            arrived = Stream(cupy).mark()
            try:
                meanwhile()
            finally:
                arrived()
        else:
            runtime.streamSynchronize(stream)
        return np.frombuffer(bytearray(memory[:size]), array.dtype)

    def empty(self, size: int, dtype: Any) -> Any:
        return cupy.ndarray(size, dtype)

    def zeros(self, size: int, dtype: Any) -> Any:
        array = cupy.ndarray(size, dtype)
        runtime.memsetAsync(array.data.ptr, 0, array.nbytes, self.queue())
        return array

    def fuse(self, launches: list[Launch], ports: Sequence[Array] = ()) -> Action:
        """A graph's addresses are fixed, so a launch that has a port stays out of it."""
        numbers = {port.data.ptr: k for k, port in enumerate(ports)}
        steps: list[Callable[[int, tuple[Array, ...]], None]] = []
        for is_fixed, run in itertools.groupby(
            launches, lambda x: numbers.keys().isdisjoint(x.values)
        ):
            part = list(run)
            if is_fixed and len(part) > 2:
                steps.append(self._graph(part))
            else:
                steps += [_single(launch, numbers) for launch in part]

        def run_all(*arrays: Array, _alive: Any = launches) -> None:
            stream = cupy.cuda.get_current_stream().ptr
            for step in steps:
                step(stream, arrays)

        return run_all

    def _graph(self, launches: list[Launch]) -> Callable[[int, Any], None]:
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                for launch in launches:
                    self.run(launch)
            finally:
                graph = stream.end_capture()
        return lambda *_: graph.launch()

    def copy(self, target: Any, source: Any) -> None:
        if type(source) is np.ndarray:
            # From pageable memory, CUDA has taken the data by the time the call returns.
            kind, stream = runtime.memcpyHostToDevice, self.queue()
            runtime.memcpyAsync(target.data.ptr, source.ctypes.data, source.nbytes, kind, stream)
        else:
            target.data.copy_from_device_async(source.data, source.nbytes)

    def put(self, array: Any, dtype: Any = None) -> Any:
        if not isinstance(array, cupy.ndarray):
            array = np.ascontiguousarray(array, dtype)
            if not 0 < array.nbytes <= 2**20 or not array.dtype.isnative:
                return cupy.asarray(array)
            self.copy(result := cupy.ndarray(array.shape, array.dtype), array)
            return result
        if array.device.id != self.index:
            array = array.copy()
        return cupy.ascontiguousarray(array, dtype)

    def pinned(self, size: int, dtype: Any) -> np.ndarray:
        return cupyx.empty_pinned(size, dtype)

    def queue(self) -> int:
        return cupy.cuda.get_current_stream().ptr

    def synchronize(self) -> None:
        cupy.cuda.get_current_stream().synchronize()
