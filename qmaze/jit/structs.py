"""Python objects whose scalar fields, arrays and methods are also usable from compiled code.

For a compiled call, a struct is packed into a buffer of 8-byte slots: one per scalar, and the
address and shape for each array. After the call, the scalars are copied back.
"""

import struct
from collections.abc import Iterator
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

# Trailing axes up to this length, such as the action axis, are constants, so loops unroll.
MAX_STATIC_AXIS_LENGTH = 9
# The `struct` format of each scalar kind: bool, int, non-negative int and float.
SCALAR_FORMATS = {"b": "?7x", "i": "q", "u": "q", "f": "d"}
SCALAR_KINDS: dict[type, str] = {bool: "b", int: "i", float: "f"} | {
    np.dtype(code).type: np.dtype(code).kind.replace("u", "i") for code in "?bhilqBHILQefd"
}


class Struct:
    """Base class whose fields may be scalars, numeric arrays, structs or `StructArray`s."""

    supports_interpreter: ClassVar[bool] = True
    """False if lists cannot replace the arrays. The struct is then compiled whenever possible."""
    constant_fields: ClassVar[tuple[str, ...]] = ()
    """Immutable fields, which become compile-time constants."""
    unsigned_fields: ClassVar[tuple[str, ...]] = ()
    """Non-negative integer fields, for which compiled code skips negative-index wraparound."""
    specializes_shapes: ClassVar[bool] = True
    """If False on the outermost struct, no axis length is a constant, so all shapes share code."""

    def is_state_valid(self) -> bool:
        """Return whether the values loaded from a checkpoint are in range."""
        return True


class StructArray(list[Any]):
    """A list of structs with identical layouts, which compiled code can index."""


def copy_struct(target: Struct, source: Struct) -> None:
    """Copy the fields of `source` into `target`, whose arrays must have the same shapes."""
    for name, value in vars(source).items():
        if isinstance(value, Struct):
            copy_struct(getattr(target, name), value)
        elif get_scalar_kind(value):
            setattr(target, name, value)
        elif is_contiguous_numeric_array(value) and value.flags.writeable:
            getattr(target, name)[...] = value


class DelegatedAttribute:
    """A descriptor that forwards to the attribute `name` of the nested struct `owner`."""

    def __init__(self, owner: str, name: str) -> None:
        self.owner, self.name = owner, name

    def __get__(self, instance: Any, _: object) -> Any:
        return getattr(getattr(instance, self.owner), self.name) if instance else self

    def __set__(self, instance: Any, value: Any) -> None:
        setattr(getattr(instance, self.owner), self.name, value)


class ConstantSpec(NamedTuple):
    value: bool | int | float


class ArraySpec(NamedTuple):
    dtype: np.dtype[Any]
    static_shape: tuple[int | None, ...]
    """The length of each axis, or None if the length is only known at run time."""
    writeable: bool


class StructLayout(NamedTuple):
    """The class and field types of a struct, on which compiled code is specialised."""

    struct_class: type[Struct]
    fields: tuple[tuple[str, FieldSpec], ...]


class StructArraySpec(NamedTuple):
    layout: StructLayout
    length: int


FieldSpec = str | ConstantSpec | ArraySpec | StructLayout | StructArraySpec
"""The type of a field. A string is the NumPy kind code of a scalar."""


class PackedStruct:
    """The slot buffer through which a struct is passed to compiled code."""

    def __init__(self, instance: Struct) -> None:
        self.root = instance
        self.slot_values: list[Any] = []
        self.scalar_fields: list[tuple[dict[str, Any], str, int]] = []
        """(owner's `__dict__`, field name, slot index) for each scalar field."""
        self.reference_fields: list[tuple[dict[str, Any], str, Any]] = []
        self.layout = self.add_struct(instance)
        self.slot_format = build_slot_format(self.layout)
        self.slots = np.empty(len(self.slot_values), np.int64)
        self.address = self.slots.ctypes.data

    def add_struct(self, instance: Struct) -> StructLayout:
        fields: list[tuple[str, Any]] = []
        members = vars(instance)
        for name, value in members.items():
            if name not in instance.constant_fields and (kind := get_scalar_kind(value)):
                fields.append((name, "u" if name in instance.unsigned_fields else kind))
                self.scalar_fields.append((members, name, len(self.slot_values)))
                self.slot_values.append(value)
                continue
            self.reference_fields.append((members, name, value))
            if name in instance.constant_fields:
                fields.append((name, ConstantSpec(value)))
            elif is_contiguous_numeric_array(value):
                max_length = MAX_STATIC_AXIS_LENGTH if self.root.specializes_shapes else -1
                trailing_shape = [
                    length if length <= max_length else None for length in value.shape[1:]
                ]
                fields.append(
                    (name, ArraySpec(value.dtype, (None, *trailing_shape), value.flags.writeable))
                )
                self.slot_values += (value.ctypes.data, *value.shape)
            elif isinstance(value, Struct):
                fields.append((name, self.add_struct(value)))
            elif isinstance(value, StructArray):
                (layout,) = {self.add_struct(element) for element in value}
                fields.append((name, StructArraySpec(layout, len(value))))
        return StructLayout(type(instance), tuple(fields))

    def matches_struct(self, instance: object) -> bool:
        """Return whether `instance` is the packed struct, with no non-scalar field reassigned."""
        is_unchanged = [members[name] is value for members, name, value in self.reference_fields]
        return instance is self.root and all(is_unchanged)

    def pack(self) -> None:
        values = self.slot_values
        for members, name, slot in self.scalar_fields:
            values[slot] = members[name]
        self.slot_format.pack_into(self.slots.data, 0, *values)

    def unpack(self) -> None:
        values = self.slot_format.unpack_from(self.slots.data)
        for members, name, slot in self.scalar_fields:
            members[name] = values[slot]


def get_scalar_kind(value: Any) -> str | None:
    return SCALAR_KINDS.get(type(value))


def is_contiguous_numeric_array(value: Any) -> bool:
    if not isinstance(value, np.ndarray):
        return False
    return value.ndim > 0 and value.dtype.kind in SCALAR_FORMATS and value.flags.c_contiguous


def iter_slot_formats(field: FieldSpec) -> Iterator[str]:
    if isinstance(field, str):
        yield SCALAR_FORMATS[field]
    elif isinstance(field, ArraySpec):
        yield from "q" * (1 + len(field.static_shape))
    elif isinstance(field, StructLayout):
        for _, nested in field.fields:
            yield from iter_slot_formats(nested)
    elif isinstance(field, StructArraySpec):
        yield from list(iter_slot_formats(field.layout)) * field.length


@cache
def build_slot_format(layout: StructLayout) -> struct.Struct:
    return struct.Struct("=" + "".join(iter_slot_formats(layout)))


def iter_structs(instance: Struct) -> Iterator[Struct]:
    """Yield `instance` and, recursively, its nested structs."""
    yield instance
    for value in vars(instance).values():
        if isinstance(value, Struct):
            yield from iter_structs(value)
        elif isinstance(value, StructArray):
            yield from (nested for element in value for nested in iter_structs(element))


def iter_attributes(instance: Struct, prefix: str = "") -> Iterator[tuple[str, Struct, str, Any]]:
    """Yield (dotted path, owning struct, name, value) for each attribute, recursively."""
    for name, value in vars(instance).items():
        if isinstance(value, Struct):
            yield from iter_attributes(value, f"{prefix}{name}.")
        else:
            yield prefix + name, instance, name, value
