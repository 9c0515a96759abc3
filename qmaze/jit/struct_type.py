"""The Numba extension type for `Struct`. Its runtime value is a pointer to the packed slots."""

import hashlib
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba import extending, types
from numba.core.errors import TypingError
from numba.core.ir import SetAttr
from numba.core.rewrites import Rewrite, register_rewrite
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate

from qmaze.jit.code_snapshot import CodeSnapshot, get_class_members
from qmaze.jit.reductions import REWRITE_TARGETS
from qmaze.jit.registry import KERNEL_REGISTRY
from qmaze.jit.structs import (
    ArraySpec,
    ConstantSpec,
    DelegatedAttribute,
    FieldSpec,
    StructArraySpec,
    StructLayout,
    get_scalar_kind,
    iter_slot_formats,
)

# Kernels allocate nothing, so reference counting (_nrt) would only slow their inner loops.
JIT_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
BOUNDS_CHECKED_OPTIONS = JIT_OPTIONS | {"boundscheck": True}
USER_CODE_OPTIONS = BOUNDS_CHECKED_OPTIONS | {"_nrt": True}
SCALAR_TYPES = {"b": types.boolean, "i": types.int64, "u": types.int64, "f": types.float64}
SLOT_TYPE = ir.IntType(64)


class StructType(types.Type):  # type: ignore[misc]
    """Stores only a name, a key of `STRUCT_MEMBERS`, because Numba pickles types into the cache."""


class StructArrayType(types.Type):  # type: ignore[misc]
    """A pointer to contiguous structs, each of which occupies `slot_count` slots."""

    def __init__(self, struct_type: StructType, slot_count: int) -> None:
        super().__init__(f"StructArray_{struct_type}")
        self.element_type, self.slot_count = struct_type, slot_count


class StructField(NamedTuple):
    slot_offset: int
    spec: FieldSpec
    numba_type: Any


class StructMethod(NamedTuple):
    function: Callable[..., Any]
    options: dict[str, Any]


# The fields and methods of each `StructType`, by its name.
STRUCT_MEMBERS: dict[str, dict[str, StructField | StructMethod]] = {}


def get_jit_options(function: Callable[..., Any], snapshot: CodeSnapshot | None) -> dict[str, Any]:
    options = JIT_OPTIONS
    if snapshot:
        options = (
            USER_CODE_OPTIONS if function in snapshot.user_functions else BOUNDS_CHECKED_OPTIONS
        )
    return options | {"forceinline": KERNEL_REGISTRY.get(function, True)}


def build_struct_type(layout: StructLayout, snapshot: CodeSnapshot | None) -> StructType:
    """Return the Numba type for `layout`. With `snapshot`, use its bounds-checked methods."""
    members: dict[str, StructField | StructMethod] = {}
    slot = 0
    for name, spec in layout.fields:
        members[name] = StructField(slot, spec, get_field_type(spec, snapshot))
        slot += len(list(iter_slot_formats(spec)))
    signature_parts = [
        snapshot and snapshot.digest,
        layout.struct_class.__module__,
        layout.struct_class.__qualname__,
    ]
    for name, field in members.items():
        assert isinstance(field, StructField)
        signature_parts.append(
            repr((name, field.slot_offset, field.numba_type if is_nested(field) else field.spec))
        )

    for name, member in get_class_members(layout.struct_class).items():
        if name in members:
            continue
        if isinstance(member, FunctionType):
            function = snapshot.copies[member] if snapshot else member
            members[name] = StructMethod(function, get_jit_options(member, snapshot))
        elif isinstance(member, DelegatedAttribute):
            owner: Any = members[member.owner]
            if isinstance(
                delegated_field := STRUCT_MEMBERS[owner.numba_type.name].get(member.name),
                StructField,
            ):
                members[name] = delegated_field._replace(
                    slot_offset=owner.slot_offset + delegated_field.slot_offset
                )
        elif get_scalar_kind(member):
            members[name] = StructField(0, ConstantSpec(member), numba.typeof(member))
    digest = hashlib.sha256(repr(signature_parts).encode()).hexdigest()[:12]
    name = f"{layout.struct_class.__name__}_{digest}"
    STRUCT_MEMBERS.setdefault(name, members)
    return StructType(name)


def get_field_type(spec: FieldSpec, snapshot: CodeSnapshot | None) -> Any:
    if isinstance(spec, str):
        return SCALAR_TYPES[spec]
    if isinstance(spec, ConstantSpec):
        return numba.typeof(spec.value)
    if isinstance(spec, ArraySpec):
        element = numba.from_dtype(spec.dtype)
        return types.Array(element, len(spec.static_shape), "C", readonly=not spec.writeable)
    if isinstance(spec, StructArraySpec):
        return StructArrayType(
            build_struct_type(spec.layout, snapshot), len(list(iter_slot_formats(spec.layout)))
        )
    return build_struct_type(spec, snapshot)


def is_nested(field: StructField) -> bool:
    return isinstance(field.spec, StructLayout | StructArraySpec)


@extending.register_model(StructArrayType)
@extending.register_model(StructType)
class StructModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, struct_type: StructType) -> None:
        super().__init__(manager, struct_type, SLOT_TYPE.as_pointer())


@extending.unbox(StructType)  # type: ignore[untyped-decorator]
def convert_address_to_struct(struct_type: StructType, address: Any, boxer: Any) -> Any:
    pointer = boxer.builder.inttoptr(boxer.pyapi.long_as_longlong(address), SLOT_TYPE.as_pointer())
    return extending.NativeValue(pointer)


@extending.infer_getattr
class StructAttributeTemplate(AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, struct_type: StructType, name: str) -> Any:
        member = STRUCT_MEMBERS[struct_type.name].get(name)
        if member is None:
            raise TypingError(f"compiled code cannot read the attribute {name}")
        return (
            member.numba_type
            if isinstance(member, StructField)
            else make_bound_method_type(struct_type, name, member)
        )


def get_slot_pointer(context: Any, builder: Any, pointer: Any, slot: int, numba_type: Any) -> Any:
    return builder.bitcast(
        builder.gep(pointer, [SLOT_TYPE(slot)]), context.get_data_type(numba_type).as_pointer()
    )


@extending.lower_getattr_generic(StructType)  # type: ignore[untyped-decorator]
def emit_getattr(
    context: Any, builder: Any, struct_type: StructType, pointer: Any, name: str
) -> Any:
    field: Any = STRUCT_MEMBERS[struct_type.name][name]
    if isinstance(field.spec, ConstantSpec):
        return context.get_constant(field.numba_type, field.spec.value)
    if is_nested(field):
        return builder.gep(pointer, [SLOT_TYPE(field.slot_offset)])
    if isinstance(field.spec, str):
        slot_pointer = get_slot_pointer(
            context, builder, pointer, field.slot_offset, field.numba_type
        )
        value = context.unpack_value(builder, field.numba_type, slot_pointer)
        if field.spec == "u":
            value.set_metadata(
                "range", builder.module.add_metadata([SLOT_TYPE(0), SLOT_TYPE(2**62)])
            )
        return value

    def load_slot(offset: int) -> Any:
        value = builder.load(builder.gep(pointer, [SLOT_TYPE(field.slot_offset + offset)]))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    lengths = enumerate(field.spec.static_shape, 1)
    shape = [load_slot(axis) if length is None else SLOT_TYPE(length) for axis, length in lengths]
    strides = [SLOT_TYPE(field.spec.dtype.itemsize)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(field.numba_type)(context, builder)
    data = builder.inttoptr(load_slot(0), array.data.type)
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
    )
    return array._getvalue()


@extending.lower_setattr_generic(StructType)  # type: ignore[untyped-decorator]
def emit_setattr(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (pointer, value), field = arguments, STRUCT_MEMBERS[signature.args[0].name][name]
    assert isinstance(field, StructField)
    slot_pointer = get_slot_pointer(context, builder, pointer, field.slot_offset, field.numba_type)
    context.pack_value(builder, field.numba_type, value, slot_pointer)


@register_rewrite("after-inference")
class FieldAssignmentValidator(Rewrite):  # type: ignore[misc]
    """Rejects assignments that differ from Python's, such as truncating 0.5 to fit an int field."""

    def match(self, function: Any, block: Any, typemap: Any, calltypes: Any) -> bool:
        for statement in block.find_insts(SetAttr):
            if isinstance(struct_type := typemap[statement.target.name], StructType):
                field: Any = STRUCT_MEMBERS[struct_type.name][statement.attr]
                value_type = types.unliteral(typemap[statement.value.name])
                if not isinstance(field.spec, str):
                    raise TypingError(
                        f"compiled code cannot reassign {statement.attr}", statement.loc
                    )
                if field.spec != "f" and isinstance(value_type, types.Float):
                    cause = f"{statement.attr} starts as an int, but is assigned a float"
                    raise TypingError(cause, statement.loc)
                if field.spec == "b" and value_type != types.boolean:
                    cause = f"{statement.attr} starts as a bool, but is assigned a number"
                    raise TypingError(cause, statement.loc)
        return False


@cache
def get_dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    REWRITE_TARGETS.add(function)
    return numba.njit(no_cpython_wrapper=True, **options)(function)


def make_bound_method_type(struct_type: StructType, name: str, method: StructMethod) -> Any:
    """Return the type of `struct.name`, which calls `method` with the struct as `self`."""

    class MethodCallTemplate(AbstractTemplate):  # type: ignore[misc]
        key = register_method_lowering(name)

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            function = numba.typeof(get_dispatcher(method.function, **method.options))
            argument_types = (struct_type, *map(types.unliteral, arguments))
            return function.get_call_type(self.context, argument_types, keywords).as_method()

    return types.BoundFunction(MethodCallTemplate, struct_type)


@cache
def register_method_lowering(name: str) -> object:
    @extending.lower_builtin((StructType, name), StructType, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def emit_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        method: Any = STRUCT_MEMBERS[signature.args[0].name][name]
        function = numba.typeof(get_dispatcher(method.function, **method.options))
        return context.get_function(function, signature)(builder, arguments)

    return StructType, name
