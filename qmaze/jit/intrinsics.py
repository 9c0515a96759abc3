"""Numba typing and lowering for `StructArray` indexing, `copy_struct` and `select`."""

import operator
from typing import Any

from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global

from qmaze.jit.registry import select
from qmaze.jit.struct_type import (
    SLOT_TYPE,
    STRUCT_MEMBERS,
    StructArrayType,
    StructField,
    StructType,
)
from qmaze.jit.structs import ArraySpec, StructLayout, copy_struct


@infer_global(operator.getitem)
class StructArrayGetItem(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        array_type = arguments[0]
        return (
            array_type.element_type(array_type, types.intp)
            if isinstance(array_type, StructArrayType)
            else None
        )


@extending.lower_builtin(operator.getitem, StructArrayType, types.intp)  # type: ignore[untyped-decorator]
def emit_struct_array_getitem(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    base_pointer, index = arguments
    return builder.gep(base_pointer, [builder.mul(index, SLOT_TYPE(signature.args[0].slot_count))])


@extending.type_callable(copy_struct)  # type: ignore[untyped-decorator]
def infer_copy_struct_type(context: Any) -> Any:
    return lambda struct_type, source: types.none if struct_type == source else None


@extending.lower_builtin(copy_struct, StructType, StructType)  # type: ignore[untyped-decorator]
def emit_copy_struct(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    def emit_field_copies(struct_type: StructType, target: Any, source: Any) -> None:
        for name, field in STRUCT_MEMBERS[struct_type.name].items():
            if not isinstance(field, StructField):
                continue
            target_slot, source_slot = (
                builder.gep(pointer, [SLOT_TYPE(field.slot_offset)]) for pointer in (target, source)
            )
            if isinstance(field.spec, str):
                builder.store(builder.load(source_slot), target_slot)
            elif isinstance(field.spec, StructLayout):
                emit_field_copies(field.numba_type, target_slot, source_slot)
            elif isinstance(field.spec, ArraySpec) and field.spec.writeable:
                emit_getattr = context.get_getattr(struct_type, name)
                arrays = (
                    emit_getattr(context, builder, struct_type, pointer, name)
                    for pointer in (target, source)
                )
                target_array, source_array = (
                    context.make_array(field.numba_type)(context, builder, array)
                    for array in arrays
                )
                cgutils.raw_memcpy(
                    builder,
                    target_array.data,
                    source_array.data,
                    source_array.nitems,
                    source_array.itemsize,
                )

    emit_field_copies(signature.args[0], *arguments)
    return context.get_dummy_value()


@extending.type_callable(select)  # type: ignore[untyped-decorator]
def infer_select_type(context: Any) -> Any:
    return lambda condition, if_true, if_false: types.int64(types.boolean, types.int64, types.int64)


@extending.lower_builtin(select, types.boolean, types.int64, types.int64)  # type: ignore[untyped-decorator]
def emit_select(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = builder.select(*arguments)
    value.set_metadata("unpredictable", builder.module.add_metadata([]))
    return value
