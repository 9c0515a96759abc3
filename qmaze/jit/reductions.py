"""Inline `row.max()` and `row.argmax()` in compiled code. This module is only an optimisation.

Numba's implementations handle arrays of any shape, and double the time per step. The replacements
are emitted in the caller, where the action count is a compile-time constant and the loop unrolls.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils, ir
from numba.core.ir_utils import get_definition, guard
from numba.core.rewrites import Rewrite, register_rewrite
from numba.extending import intrinsic

REWRITE_TARGETS: set[Callable[..., Any]] = set()
"""The functions that qmaze compiles. Other Numba functions in the process are not rewritten."""


def make_reduction_intrinsic(numpy_function: Callable[..., Any], returns_index: bool) -> Any:
    """Return an intrinsic that inlines `numpy_function` for contiguous 1-D float arrays."""

    def emit_scan(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array_type = signature.args[0]
        row = context.make_array(array_type)(context, builder, arguments[0])
        length = builder.extract_value(row.shape, 0)
        with cgutils.if_unlikely(builder, builder.icmp_signed("==", length, length.type(0))):
            context.call_conv.return_user_exc(builder, ValueError, ("the array is empty",))
        best_pointer = cgutils.alloca_once_value(builder, builder.load(row.data))
        best_index = cgutils.alloca_once_value(builder, length.type(0))
        with cgutils.for_range(builder, length, start=length.type(1)) as loop:
            value, best_value = (
                builder.load(builder.gep(row.data, [loop.index])),
                builder.load(best_pointer),
            )
            is_greater = builder.fcmp_ordered(">", value, best_value)
            if context.enable_boundscheck:  # user code: propagate the first NaN, as NumPy does
                is_not_nan = builder.fcmp_ordered("==", best_value, best_value)
                is_greater = builder.and_(
                    builder.fcmp_unordered(">", value, best_value), is_not_nan
                )
            builder.store(builder.select(is_greater, value, best_value), best_pointer)
            builder.store(
                builder.select(is_greater, loop.index, builder.load(best_index)), best_index
            )
        return builder.load(best_index if returns_index else best_pointer)

    def emit_fallback(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.compile_internal(
            builder, lambda array: numpy_function(array), signature, arguments
        )

    def infer_type(context: Any, row: Any) -> Any:
        is_row = isinstance(row, types.Array) and (row.ndim, row.layout) == (1, "C")
        if is_row and isinstance(row.dtype, types.Float):
            return (types.intp if returns_index else row.dtype)(row), emit_scan
        fallback_signature = context.resolve_function_type(
            context.resolve_value_type(numpy_function), (row,), {}
        )
        return fallback_signature.return_type(row), emit_fallback

    return intrinsic(infer_type)


INLINE_REDUCTIONS = dict.fromkeys(("max", "amax"), make_reduction_intrinsic(np.max, False))
INLINE_REDUCTIONS["argmax"] = make_reduction_intrinsic(np.argmax, True)


@register_rewrite("before-inference")
class InlineReductionRewrite(Rewrite):  # type: ignore[misc]
    def match(self, function: Any, block: Any, typemap: Any, calltypes: Any) -> bool:
        self.block, self.matched_calls = block, {}
        if function.func_id.func not in REWRITE_TARGETS:
            return False
        for call in block.find_exprs("call"):
            callee = guard(get_definition, function, call.func)
            if getattr(callee, "op", None) != "getattr" or callee.attr not in INLINE_REDUCTIONS:
                continue
            receiver = guard(get_definition, function, callee.value)
            is_numpy = isinstance(receiver, ir.Global | ir.FreeVar) and receiver.value is np
            operands = list(call.args) if is_numpy else [callee.value, *call.args]
            if len(operands) == 1 and not call.kws and not call.vararg:
                self.matched_calls[id(call)] = callee.attr, operands
        return bool(self.matched_calls)

    def apply(self) -> Any:
        body = []
        for statement in self.block.body:
            call: Any = getattr(statement, "value", None)
            if id(call) in self.matched_calls:
                name, call.args = self.matched_calls[id(call)]
                call.func = self.block.scope.make_temp(call.loc)
                inline_function = ir.Global(name, INLINE_REDUCTIONS[name], statement.loc)
                body.append(ir.Assign(inline_function, call.func, statement.loc))
            body.append(statement)
        self.block.body = body
        return self.block
