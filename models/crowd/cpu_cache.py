"""Lets a kernel ask for memory some steps before it is needed, and so not wait for it."""

from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable
from numpy.typing import NDArray

_HINTS = 0, 3, 1  # LLVM's codes for: to be read, kept in every level of cache, and not code.


def will_need(array: NDArray[Any], row: int) -> None:
    """Start loading a row into the CPU's cache. One that is out of bounds does no harm."""


def _typer(_: Any) -> Any:
    return lambda array, row: types.none


def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    offset = builder.mul(row, builder.extract_value(array.strides, 0))
    address = cgutils.pointer_add(builder, array.data, offset, cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(prefetch, [address, *map(cgutils.int32_t, _HINTS)])
    return context.get_dummy_value()


type_callable(will_need)(_typer)
lower_builtin(will_need, types.Array, types.Integer)(_prefetch)
