"""The primitive words for CuPy's transpiler, and the only use of its private interface."""

import linecache
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cupy
import numpy as np
from cupy.cuda.compiler import _NVRTCProgram
from cupyx import jit
from cupyx.jit import _compile, _cuda_types
from cupyx.jit._internal_types import BuiltinFunc, Data

from amg.warp.device import Shape

_Types = list[np.dtype]


class _Intrinsic(BuiltinFunc):
    """One line of CUDA with the arguments in its braces."""

    def __init__(self, template: str | Callable[..., str], dtype: Any) -> None:
        self._template, self._dtype = template, dtype

    def call(self, env: Any, *args: Any) -> Any:
        data = [Data.init(arg, env) for arg in args]
        types = [getattr(d.ctype, "child_type", d.ctype).dtype for d in data]
        template = self._template
        if callable(template):
            template = template(types[0].kind == "c", getattr(args[-1], "_obj", None))
        dtype = self._dtype(types) if self._dtype in _RULES else self._dtype
        ctype = _cuda_types.void if dtype is None else _cuda_types.Scalar(dtype)
        return Data(template.format(*(d.code for d in data), T=ctype), ctype)


def _first(types: _Types) -> np.dtype:
    return types[0]


def _real(types: _Types) -> np.dtype:
    return types[0].type(0).real.dtype


def _widest(types: _Types) -> np.dtype:
    """C's rule for the last two arguments, where an integer never widens a float."""
    return max(types[-2:], key=lambda dtype: "?bBhHiIlqfdFD".index(dtype.char))


_RULES = (_first, _real, _widest)


def _mask(span: int) -> str:
    """The bits of this thread's run of `span` in its warp."""
    return "0xffffffffu" if span == 32 else f"({(1 << span) - 1}u << (threadIdx.x & {32 - span}))"


def _collective(call: str, span: int) -> str:
    """`call` with a mask for its %s.

    A mask that differs within a warp costs a slow match instruction. So where only whole teams
    have arrived, which is the rule, they all name the one mask of the threads that are there.
    """
    if span == 32:
        return call % _mask(span)
    team = (1 << span) - 1
    whole = f"(m & {0xFFFFFFFF // team}u) * {team}u == m"
    either = f"{whole} ? {call % 'm'} : {call % _mask(span)}"
    return f"[&](unsigned m) {{{{ return {either}; }}}}(__activemask())"


def _shuffle(is_complex: bool, span: int) -> str:
    parts = ("({0}).real()", "({0}).imag()") if is_complex else ("{0}",)
    moves = (_collective(f"__shfl_sync(%s, {part}, {{1}}, {span})", span) for part in parts)
    return f"{{T}}({', '.join(moves)})" if is_complex else next(moves)


def _vote(_: bool, span: int) -> str:
    ballot = _collective("__ballot_sync(%s, {0})", span)
    return f"(({ballot} >> (threadIdx.x & {32 - span})) & {(1 << span) - 1}u)"


def _barrier(_: bool, span: int) -> str:
    return "__syncthreads()" if span > 32 else _collective("__syncwarp(%s)", span)


class _Offset(BuiltinFunc):
    def call(self, env: Any, array: Any, start: Any) -> Any:
        return Data(f"({array.code} + {Data.init(start, env).code})", array.ctype)


class _Aligned(BuiltinFunc):
    def call(self, env: Any, array: Any) -> Any:
        return Data(f"(({array.ctype})__builtin_assume_aligned({array.code}, 16))", array.ctype)


class _AtomicAdd(BuiltinFunc):
    def call(self, env: Any, array: Any, *args: Any) -> Any:
        wide = array.ctype.child_type.dtype.itemsize == 8
        bits = "unsigned long long" if wide else "int"
        template = f"({{T}})atomicAdd(({bits}*)({{0}} + {{1}}), ({bits})({{2}}))"
        return _Intrinsic(template, _first).call(env, array, *args)


def _words(shape: Shape) -> dict[str, Any]:
    first_item = f"(int)((blockIdx.x * {shape.group}ull + threadIdx.x) / {shape.width})"
    types = "int8 int16 int32 int64 uint8 uint16 uint32 float32 float64 complex64 complex128"
    return {name: getattr(np, name) for name in types.split()} | {
        "thread": _Intrinsic("(int)threadIdx.x", np.int32),
        "group": _Intrinsic("(int)blockIdx.x", np.int32),
        "worker": _Intrinsic(first_item, np.int32),
        "first_item": _Intrinsic(first_item, np.int32),
        "last_item": _Intrinsic("{0}", np.int32),
        "item_stride": _Intrinsic(f"(int)(gridDim.x * {shape.group // shape.width})", np.int32),
        "shuffle": _Intrinsic(_shuffle, _first),
        "vote": _Intrinsic(_vote, np.uint32),
        "barrier": _Intrinsic(_barrier, None),
        "shared": jit.shared_memory,
        "offset": _Offset(),
        "aligned": _Aligned(),
        "atomic_add": _AtomicAdd(),
        "atomic_max": _Intrinsic("atomicMax({0} + {1}, ({T})({2}))", _first),
        "compare_and_swap": _Intrinsic("atomicCAS({0} + {1}, (int)({2}), (int)({3}))", np.int32),
        "fresh": _Intrinsic("((volatile {T}*){0})[{1}]", _first),
        "popcount": _Intrinsic("__popc({0})", np.int32),
        "lowest_bit": _Intrinsic("(__ffs({0}) - 1)", np.int32),
        "float_bits": _Intrinsic("__double_as_longlong({0})", np.int64),
        "quotient": _Intrinsic("({0} / {1})", _widest),
        "remainder": _Intrinsic("({0} % {1})", _widest),
        "choose": _Intrinsic("({0} ? ({T})({1}) : ({T})({2}))", _widest),
        "min": _Intrinsic("min(({T})({0}), ({T})({1}))", _widest),
        "max": _Intrinsic("max(({T})({0}), ({T})({1}))", _widest),
        "abs": _Intrinsic("abs({0})", _real),
        "sqrt": _Intrinsic("sqrt({0})", _first),
        "log": _Intrinsic("log({0})", _first),
        "conj": _Intrinsic(lambda is_complex, _: "conj({0})" if is_complex else "{0}", _first),
        "real": _Intrinsic(lambda is_complex, _: "({0}).real()" if is_complex else "{0}", _real),
    }


def transpile(
    source: str, parameters: list[tuple[str, str, bool]], shape: Shape, spends: bool = False
) -> str:
    """CUDA source for the one function that `source` defines. One that `spends` registers may
    take 64 of them."""
    filename = f"<kernel {hash(source)}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    defined: dict[str, Any] = {}
    exec(compile(source, filename, "exec"), _words(shape), defined)
    # Every argument is passed as 64 bits.
    types = [
        _cuda_types.Ptr(_cuda_types.Scalar(dtype))
        if is_array
        else _cuda_types.Scalar("int64" if dtype == "int32" else dtype)
        for _, dtype, is_array in parameters
    ]
    bounds = f"{shape.group}, {1024 // shape.group}" if spends else shape.group
    attributes = ['extern "C"', "__global__", f"__launch_bounds__({bounds})"]
    code = _compile.transpile(*defined.values(), attributes, "cuda", types, _cuda_types.void).code
    # Its headers would take ten times as long to compile as the kernel does.
    code = code.split("\n", 1)[1]
    return "#include <cupy/complex.cuh>\n" + code if "complex<" in code else code


def compile_cubin(code: str, arch: str) -> bytes:
    """Machine code for an architecture such as "90". This needs NVRTC, but no GPU."""
    include = Path(cupy.__file__).parent / "_core" / "include"
    folders = [include, *(include / "cupy" / "_cccl" / part for part in ("thrust", "libcudacxx"))]
    options = (f"-arch=sm_{arch}", "--std=c++17", "--device-as-default-execution-space")
    includes = tuple(f"-I{folder}" for folder in folders)
    # CuPy takes the last byte of the cubin for the end of a string.
    return _NVRTCProgram(code, method="cubin").compile(options + includes)[0] + b"\0"


def load(path: Path, name: str, group: int) -> tuple[Any, int]:
    """The kernel in a cubin file, and how many of its groups the GPU runs at once."""
    function = cupy.RawModule(path=str(path)).get_function(name).kernel
    each = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(function.ptr, group, 0)
    return function, each * cupy.cuda.Device().attributes["MultiProcessorCount"]
