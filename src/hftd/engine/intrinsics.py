"""What Numba lacks: explicit SIMD vectors, prefetching, atomic counters and calls by address.

A vector holds eight doubles; LLVM maps it to the registers that the processor has. Indices are
flat offsets into contiguous arrays, and are neither checked nor wrapped around.
"""

import operator
import os
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 8
CAN_YIELD = os.name == "posix"
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INT = ir.IntType(32)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="float64x8")


vector = _VectorType()
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _define(typer: Callable[..., Any]) -> Callable[..., Any]:
    defined: Callable[..., Any] = intrinsic(typer)
    return defined


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(data, [arguments[1]], inbounds=True)


def _shuffle(builder: Any, value: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.VectorType(_INT, len(lanes))(lanes))


def _broadcast(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    return _shuffle(builder, builder.insert_element(_VECTOR(None), value, _INT(0)), [0] * WIDTH)


@_define
def load(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=8)

    return vector(array, types.intp), emit


@_define
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector, or one number eight times."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        target = builder.bitcast(address, _VECTOR.as_pointer())
        builder.store(_broadcast(builder, arguments[2]), target, align=8)

    return types.void(array, types.intp, value), emit


@_define
def total(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        for half in (4, 2, 1):
            low = list(range(half))
            high = list(range(half, 2 * half))
            sums = builder.fadd(_shuffle(builder, sums, low), _shuffle(builder, sums, high))
        return builder.extract_element(sums, _INT(0))

    return types.float64(vector), emit


@_define
def zeros(_: Any) -> Any:
    # Negative zero is the one value that the compiler may drop from a sum.
    return vector(), lambda *_: _VECTOR([-0.0] * WIDTH)


@_define
def prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        pointer = builder.bitcast(address, cgutils.voidptr_t)
        builder.call(function, [pointer, _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.intp), emit


@_define
def select(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose between integers without a branch, for conditions that are random."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.intp(types.boolean, types.intp, types.intp), emit


@_define
def folded_product(_: Any, left: Any, right: Any) -> Any:
    """The two halves of a 128-bit product, combined by exclusive or."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        narrow = ir.IntType(64)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), narrow)

    return types.uint64(types.uint64, types.uint64), emit


@_define
def call(_: Any, address: Any, numbers: Any) -> Any:
    """Call a `compiled_function` on a tuple of whole numbers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = cgutils.unpack_tuple(builder, arguments[1])
        kind = ir.FunctionType(ir.DoubleType(), [value.type for value in values])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), values)

    return types.float64(types.int64, types.UniTuple(types.int64, len(numbers))), emit


@_define
def atomic_read(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, arguments), "acquire", 8)

    return types.int64(array, types.intp), emit


def _atomic(operation: str) -> Callable[..., Any]:
    def typer(_: Any, array: Any, index: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = _address(context, builder, signature, arguments)
            return builder.atomic_rmw(operation, address, arguments[2], "acq_rel")

        return types.int64(array, types.intp, types.int64), emit

    return _define(typer)


atomic_add = _atomic("add")
atomic_swap = _atomic("xchg")


@_define
def yield_core(_: Any) -> Any:
    """Let another thread run, so that waiting costs little on a busy machine."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if CAN_YIELD:
            kind = ir.FunctionType(_INT, [])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, "sched_yield"), [])

    return types.void(), emit


def _define_operator(function: Any, instruction: str) -> None:
    @_define
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = (_broadcast(builder, argument) for argument in arguments)
            return getattr(builder, instruction)(*operands, flags=("contract",))

        return vector(left, right), emit

    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba compares the signatures.
        return (lambda left, right: apply(left, right)) if vector in (left, right) else None

    overload(function, jit_options={"forceinline": True, "no_cfunc_wrapper": True})(choose)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
