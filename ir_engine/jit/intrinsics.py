"""Machine operations that numba lacks, as LLVM intrinsics, and integer helpers for kernels.

An intrinsic's first parameter is numba's typing context, which callers do not pass.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ir_engine.jit.decorators import inline_function

GOLDEN_RATIO_64 = np.uint64(0x9E3779B97F4A7C15)  # 2**64 / phi, the multiplier of Fibonacci hashing.

to_int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]  # Mixing signed with uint64 gives a float.

# numba's decorator, with the result types that a type checker should see.
_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic
_integer_intrinsic: Callable[[Any], Callable[..., int]] = intrinsic


def _get_element_pointer(context: Any, builder: Any, signature: Any, args: Any, pointee_type: Any) -> Any:
    """Emit the address of `args[0][args[1]]`, where `args[0]` is an array or a pointer."""
    is_array = isinstance(signature.args[0], types.Array)
    data = context.make_array(signature.args[0])(context, builder, args[0]).data if is_array else args[0]
    return builder.bitcast(builder.gep(data, [args[1]]), pointee_type.as_pointer())


@_intrinsic
def load_uint64(typing_context: Any, array: Any, index: Any) -> Any:
    """Load eight unaligned bytes from `array[index]`. The array must be padded for it."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_get_element_pointer(context, builder, signature, args, ir.IntType(64)), align=1)

    return types.uint64(array, types.int64), generate_code


@_intrinsic
def match_bytes(typing_context: Any, array: Any, index: Any, mask: Any, value: Any) -> Any:
    """Compare 64 bytes at once. Bit `i` of the result is set if `array[index + i] & mask == value`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), 64)

        def broadcast_byte(byte: Any) -> Any:
            first = builder.insert_element(vector(None), builder.trunc(byte, vector.element), ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), 64)(None))

        block = builder.load(_get_element_pointer(context, builder, signature, args, vector), align=1)
        is_equal = builder.icmp_unsigned("==", builder.and_(block, broadcast_byte(args[2])), broadcast_byte(args[3]))
        return builder.bitcast(is_equal, ir.IntType(64))

    return types.uint64(array, types.int64, types.int64, types.int64), generate_code


@_intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading element `index` of the flattened `array` into the CPU cache."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, int32 = _get_element_pointer(context, builder, signature, args, ir.IntType(8)), ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
        builder.call(function, [address, int32(0), int32(3), int32(1)])  # A read, highest locality, data cache.
        return context.get_dummy_value()

    return types.void(array, types.int64), generate_code


@_integer_intrinsic
def count_trailing_zeros(typing_context: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit of a uint64, or 64 if there is none."""
    return types.int64(types.uint64), lambda context, builder, signature, args: builder.cttz(args[0], ir.IntType(1)(0))


@_integer_intrinsic
def popcount(typing_context: Any, bits: Any) -> Any:
    """Count the set bits of a uint64."""
    return types.int64(types.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@_intrinsic
def as_pointer(typing_context: Any, address: Any, element_type: Any) -> Any:
    """Cast an integer `address` to an indexable pointer to the numpy scalar type `element_type`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return types.CPointer(element_type.instance_type)(types.int64, element_type), generate_code


@inline_function
def mix_bits(value: Any) -> Any:
    """Apply the SplitMix64 finalizer, a bijection on 64 bits."""
    bits = np.uint64(value)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
