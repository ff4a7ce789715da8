"""A prefetch instruction, which lets a pass compute on one tile while the next arrives from memory."""

from typing import Any

from .kernel import Intrinsic, helper


@Intrinsic
def prefetch_line(_: Any, array: Any, byte: Any) -> Any:
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [args[1]])
        int32 = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        for_reading, second_level_cache, data_cache = int32(0), int32(2), int32(1)
        instruction = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(instruction, [address, for_reading, second_level_cache, data_cache])

    return types.void(array, types.intp), generate


@helper
def prefetch(array: Any, start: int, count: int) -> None:
    """Ask for `array[start : start + count]`. Positions past the end are harmless."""
    for offset in range(0, count * array.itemsize, 64):
        prefetch_line(array, start * array.itemsize + offset)
