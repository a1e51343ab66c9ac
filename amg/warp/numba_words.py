"""The primitive words for Numba. Generated CPU kernels import everything here."""

import builtins
import operator
from collections.abc import Callable
from math import log, sqrt  # noqa: F401
from typing import Any

from llvmlite import ir
from numba import cfunc, extending, types
from numba.core import cgutils
from numpy import (  # noqa: F401
    complex64,
    complex128,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
)

from amg.warp.language import VECTOR

intrinsic: Any = extending.intrinsic
_WORDS = types.CPointer(types.int64)
_ENTRY = types.void(_WORDS, types.int64, types.int64, types.int64, types.int64)
_I64 = ir.IntType(64)


def entry_point(function: Callable[..., None]) -> Any:
    """Compile `function(arguments, first item, last item, group, worker)`."""
    # No reassociation: sums keep their order, and short rows stay free of vector gathers.
    return cfunc(_ENTRY, cache=True, error_model="numpy", fastmath={"contract"})(function)


def _word(result: Any, emit: Callable[..., Any], *argument_types: Any) -> Any:
    return result(*argument_types), lambda context, builder, _, args: emit(context, builder, *args)


@intrinsic
def array_data(_: Any, address: Any, dtype: Any) -> Any:
    """The data of the NumPy array whose `id` is given, read as `PyArray_DATA` reads it.

    Asking each array in Python would cost more than a small kernel does.
    """
    pointer = types.CPointer(dtype.instance_type)

    def emit(context: Any, builder: Any, address: Any, _: Any) -> Any:
        field = builder.add(address, _I64(object.__basicsize__))
        return builder.load(builder.inttoptr(field, context.get_value_type(pointer).as_pointer()))

    return _word(pointer, emit, types.int64, dtype)


@intrinsic
def call_entry(
    _: Any, code: Any, words: Any, first: Any, last: Any, group: Any, worker: Any
) -> Any:
    def emit(_: Any, builder: Any, code: Any, *args: Any) -> None:
        signature = ir.FunctionType(ir.VoidType(), [arg.type for arg in args])
        builder.call(builder.inttoptr(code, signature.as_pointer()), args)

    return _word(types.void, emit, types.int64, _WORDS, *[types.int64] * 4)


@intrinsic
def bits_float(_: Any, bits: Any) -> Any:
    return _word(types.float64, lambda _, b, x: b.bitcast(x, ir.DoubleType()), types.int64)


@intrinsic
def float_bits(_: Any, value: Any) -> Any:
    return _word(types.int64, lambda _, b, x: b.bitcast(x, _I64), types.float64)


@intrinsic(prefer_literal=True)
def shared(_: Any, dtype: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, *_: Any) -> Any:
        item = context.get_data_type(dtype.instance_type)
        return cgutils.alloca_once(builder, item, size=size.literal_value)

    return _word(types.CPointer(dtype.instance_type), emit, dtype, size)


@intrinsic
def offset(_: Any, array: Any, start: Any) -> Any:
    return _word(array, lambda _, b, p, k: b.gep(p, [k]), array, types.int64)


def _atomic(operation: str, result: Any, array: Any, order: str = "monotonic") -> Any:
    def emit(_: Any, builder: Any, pointer: Any, index: Any, value: Any) -> Any:
        return builder.atomic_rmw(operation, builder.gep(pointer, [index]), value, order)

    return _word(result, emit, array, types.int64, array.dtype)


@intrinsic
def atomic_add(_: Any, array: Any, index: Any, value: Any) -> Any:
    return _atomic("add", array.dtype, array)


@intrinsic
def atomic_max(_: Any, array: Any, index: Any, value: Any) -> Any:
    return _atomic("max", array.dtype, array)


@intrinsic
def release(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`atomic_add`, after which a thread that `acquire`s the sum sees all that this one wrote."""
    return _atomic("add", array.dtype, array, "release")


@intrinsic
def acquire(_: Any, array: Any, index: Any) -> Any:
    def emit(_: Any, builder: Any, pointer: Any, index: Any) -> Any:
        return builder.load_atomic(builder.gep(pointer, [index]), "acquire", 8)

    return _word(array.dtype, emit, array, types.int64)


give_way = types.ExternalFunction("sched_yield", types.int32())


@intrinsic
def compare_and_swap(_: Any, array: Any, index: Any, expected: Any, value: Any) -> Any:
    def emit(_: Any, builder: Any, pointer: Any, index: Any, expected: Any, value: Any) -> Any:
        outcome = builder.cmpxchg(builder.gep(pointer, [index]), expected, value, "monotonic")
        return builder.extract_value(outcome, 0)

    return _word(array.dtype, emit, array, types.int64, array.dtype, array.dtype)


@intrinsic
def fresh(_: Any, array: Any, index: Any) -> Any:
    return _word(array.dtype, lambda _, b, p, k: b.load(b.gep(p, [k])), array, types.int64)


@intrinsic
def add_products(_: Any, sums: Any, a: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, sums: Any, a: Any, x: Any) -> None:
        wide, own = (ir.VectorType(context.get_value_type(t), VECTOR) for t in kinds)
        entries = builder.load(builder.bitcast(x, own.as_pointer()), align=4)
        entries = entries if own == wide else builder.fpext(entries, wide)
        lane = ir.IntType(32)
        factor = builder.insert_element(wide(None), a, lane(0))
        factor = builder.shuffle_vector(factor, factor, ir.VectorType(lane, VECTOR)(None))
        place = builder.bitcast(sums, wide.as_pointer())
        product = builder.fmul(factor, entries, flags=["contract"])
        builder.store(
            builder.fadd(builder.load(place, align=4), product, flags=["contract"]), place, align=4
        )

    kinds = sums.dtype, x.dtype
    return _word(types.void, emit, sums, sums.dtype, x)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(_: Any, builder: Any, pointer: Any, index: Any) -> None:
        byte, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [byte, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        address = builder.bitcast(builder.gep(pointer, [index]), byte)
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # to read, into L1, as data

    return _word(types.void, emit, array, types.int64)


@intrinsic
def popcount(_: Any, bits: Any) -> Any:
    return _word(types.int64, lambda _, b, x: b.ctpop(x), types.int64)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    return _word(types.int64, lambda _, b, x: b.cttz(x, cgutils.true_bit), types.int64)


@intrinsic
def quotient(_: Any, a: Any, b: Any) -> Any:
    return _word(types.int64, lambda _, builder, x, y: builder.udiv(x, y), types.int64, types.int64)


@intrinsic
def remainder(_: Any, a: Any, b: Any) -> Any:
    return _word(types.int64, lambda _, builder, x, y: builder.urem(x, y), types.int64, types.int64)


@intrinsic
def real(_: Any, value: Any) -> Any:
    if isinstance(value, types.Complex):
        return _word(value.underlying_float, lambda _, b, z: b.extract_value(z, 0), value)
    return _word(value, lambda _, b, x: x, value)


@intrinsic
def abs(typing: Any, value: Any) -> Any:
    """The builtin, but a complex number goes to the slow `hypot` only if its square is extreme."""
    signature = typing.resolve_function_type(builtins.abs, (value,), {})

    def emit(context: Any, builder: Any, x: Any) -> Any:
        careful = context.get_function(builtins.abs, signature)
        if value != types.complex128:
            return careful(builder, [x])
        re, im = (builder.extract_value(x, k) for k in range(2))
        square, number = builder.fadd(builder.fmul(re, re), builder.fmul(im, im)), re.type
        root = builder.module.declare_intrinsic("llvm.sqrt", [number])
        result = cgutils.alloca_once_value(builder, builder.call(root, [square]))
        small = builder.fcmp_unordered("<", square, number(1e-290))
        large = builder.fcmp_unordered(">", square, number(1e290))
        with builder.if_then(builder.or_(small, large), likely=False):
            builder.store(careful(builder, [x]), result)
        return builder.load(result)

    return _word(signature.return_type, emit, *signature.args)


@intrinsic
def times(typing: Any, x: Any, y: Any) -> Any:
    """x * y. Numba's own complex product recovers infinities from NaN, which halves its speed."""
    signature = typing.resolve_function_type(operator.mul, (x, y), {})
    if not isinstance(result := signature.return_type, types.Complex):
        return signature, _builtin_product

    def emit(_: Any, builder: Any, *factors: Any) -> Any:
        z, w = sorted(factors, key=lambda factor: not isinstance(factor.type, ir.BaseStructType))
        a, b = (builder.extract_value(z, k) for k in range(2))
        if w.type == z.type:
            c, d = (builder.extract_value(w, k) for k in range(2))
            re = builder.fsub(builder.fmul(a, c), builder.fmul(b, d))
            im = builder.fadd(builder.fmul(a, d), builder.fmul(b, c))
        else:
            re, im = builder.fmul(a, w), builder.fmul(b, w)
        return builder.insert_value(builder.insert_value(z, re, 0), im, 1)

    kinds = (result if isinstance(t, types.Complex) else result.underlying_float for t in (x, y))
    return _word(result, emit, *kinds)


def _builtin_product(context: Any, builder: Any, signature: Any, factors: Any) -> Any:
    return context.get_function(operator.mul, signature)(builder, factors)


@intrinsic
def conj(_: Any, value: Any) -> Any:
    def emit(_: Any, builder: Any, z: Any) -> Any:
        return builder.insert_value(z, builder.fneg(builder.extract_value(z, 1)), 1)

    return _word(value, emit if isinstance(value, types.Complex) else lambda _, b, x: x, value)


@intrinsic
def pointer_to(_: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, value: Any) -> Any:
        return context.make_array(array)(context, builder, value).data

    return _word(types.CPointer(array.dtype), emit, array)
