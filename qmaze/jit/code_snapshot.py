"""Snapshots of functions, together with the helper functions and globals that they reference.

Numba freezes globals as compile-time constants. User code is therefore compiled from a snapshot
and cached under the snapshot's digest, so that an edit to any dependency invalidates the cache.
"""

import dis
import hashlib
import inspect
import random
import sys
from collections.abc import Iterable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from qmaze.utils.lazy_imports import resolve_lazy_imports

LIBRARY_PACKAGES = {"numba", "numpy", "scipy", *sys.stdlib_module_names} - {"__main__"}
# Functions, by module, that compiled code replaces with a Numba extension.
INTRINSICS = {
    "qmaze.jit.registry": ("select",),
    "qmaze.jit.linalg": (
        "compute_sum_and_dot",
        "get_matrix_view",
        "multiply_matrices",
        "transpose_matrix",
    ),
    "qmaze.jit.structs": ("copy_struct",),
}


def is_defined_in_qmaze(value: Any) -> bool:
    return str(value.__module__).startswith("qmaze.")


def get_class_members(cls: type) -> dict[str, Any]:
    """Return the members of `cls` and its base classes, excluding dunder names."""
    merged = {name: member for base in cls.__mro__[::-1] for name, member in vars(base).items()}
    return {name: member for name, member in merged.items() if not name.startswith("__")}


class CodeSnapshot:
    """Copies of the methods of `classes` and their dependencies, with a digest of the user code."""

    def __init__(self, classes: Iterable[type]) -> None:
        self.copies: dict[Any, Any] = {}
        self.referenced_names: dict[FunctionType, set[str]] = {}
        """The global and attribute names that each function references."""
        self.user_functions: set[FunctionType] = set()
        self.uses_global_rng = False
        """Whether the code uses `random` or `numpy.random`, which the run's seed does not seed."""
        self.hasher = hashlib.sha256()
        self.in_user_code = False
        """Whether the current function is user code. Only user code contributes to the digest."""
        for cls in sorted(classes, key=lambda cls: cls.__qualname__):
            user_member_names = {
                name
                for base in cls.__mro__[:-1]
                if not is_defined_in_qmaze(base)
                for name in vars(base)
            }
            for name, member in sorted(get_class_members(cls).items()):
                self.in_user_code = name in user_member_names
                self.update_hash(name)
                self.copy_value(member, set())
        self.digest = self.hasher.hexdigest()[:16]
        for copy in self.copies.values():  # machine code is linked by name
            copy.__qualname__ += f"_{self.digest}"

    def update_hash(self, value: object) -> None:
        if self.in_user_code:
            self.hasher.update(repr(value).encode())

    def hash_reference(self, value: Any, description: object) -> None:
        """Hash the `description` of a `value` that the code references."""
        self.update_hash(description)

    def hash_body(self, function: FunctionType) -> None:
        """Hash the bytecode, names and literals of `function`."""
        for code in iter_code_objects(function.__code__):
            literals = [value for value in code.co_consts if not inspect.iscode(value)]
            self.update_hash(
                (code.co_code, code.co_names, code.co_varnames, to_canonical_form(literals))
            )

    def copy_value(self, value: Any, names: set[str]) -> Any:
        """Return a snapshot of `value`. `names` are the attributes that the code may read."""
        if type(value).__module__.startswith("numba.") and hasattr(value, "py_func"):
            value = value.py_func
        if isinstance(value, ModuleType):
            return self.copy_module(value, names)
        if isinstance(value, FunctionType) and should_copy_function(value):
            self.hash_reference(value, value.__qualname__)
            return self.copies.get(value) or self.copy_function(value)
        if isinstance(getattr(value, "__self__", None), random.Random | np.random.RandomState):
            self.uses_global_rng = True
        if self.in_user_code:
            self.hash_reference(value, to_canonical_form(value))
            self.hash_contents(value)
        return value

    def hash_contents(self, value: Any) -> None:
        """Hash the functions and scalars in a function wrapper, user class or user object."""
        contents = {"__wrapped__": getattr(value, "__wrapped__", None)}
        cls = value if isinstance(value, type) else type(value)
        if is_user_class(cls) or cls is SimpleNamespace:
            contents |= {**vars(cls), **getattr(value, "__dict__", {})}
        for name, member in contents.items():
            if isinstance(member, FunctionType):
                self.copy_value(member, set())
            elif isinstance(member, int | float | str) and not name.startswith("__"):
                self.update_hash((name, member))

    def copy_module(self, module: ModuleType, names: set[str]) -> ModuleType:
        self.hash_reference(module, module.__name__)
        if self.in_user_code and (
            module in (random, np.random) or (module is np and "random" in names)
        ):
            self.uses_global_rng = True
        if is_library_module(module.__name__):
            return module
        copy = ModuleType(module.__name__)
        resolve_lazy_imports(vars(module), names)
        for name in sorted(names & set(dir(module))):
            setattr(copy, name, self.copy_value(getattr(module, name), names - {name}))
        return copy

    def copy_function(self, function: FunctionType) -> FunctionType:
        was_in_user_code, self.in_user_code = self.in_user_code, not is_defined_in_qmaze(function)
        code_objects = list(iter_code_objects(function.__code__))
        names = self.referenced_names[function] = {
            name for code in code_objects for name in code.co_names
        }
        # Numba imports a function's module when loading the cache; a user module may be absent.
        namespace = {"__name__": __name__, "__builtins__": __builtins__}
        cells = tuple(CellType() for _ in function.__closure__ or ())
        copy = FunctionType(function.__code__, namespace, None, function.__defaults__, cells)
        self.copies[function], copy.__kwdefaults__ = copy, function.__kwdefaults__
        if self.in_user_code:
            self.user_functions.add(function)
            self.update_hash(to_canonical_form((function.__defaults__, function.__kwdefaults__)))
            self.hash_body(function)
            # A string literal may be the attribute name in a `getattr` call.
            names |= {
                constant
                for code in code_objects
                for constant in code.co_consts
                if isinstance(constant, str)
            }
            if names & {"random", "numpy.random"} and any(map(has_import, code_objects)):
                self.uses_global_rng = True
        resolve_lazy_imports(function.__globals__, names)
        for name in sorted(names & function.__globals__.keys()):
            namespace[name] = self.copy_value(function.__globals__[name], names)
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self.copy_value(original.cell_contents, names)
        self.in_user_code = was_in_user_code
        return copy


def has_import(code: CodeType) -> bool:
    return any(instruction.opname == "IMPORT_NAME" for instruction in dis.get_instructions(code))


def should_copy_function(function: FunctionType) -> bool:
    """Return False for library functions and intrinsics, which have their own compiled versions."""
    return not is_library_module(function.__module__) and function.__name__ not in INTRINSICS.get(
        function.__module__, ()
    )


def is_user_class(cls: type) -> bool:
    file = str(getattr(sys.modules.get(cls.__module__), "__file__", None))
    return not (
        is_defined_in_qmaze(cls) or is_library_module(cls.__module__) or "-packages" in file
    )


def is_library_module(module: str | None) -> bool:
    return str(module).partition(".")[0] in LIBRARY_PACKAGES


def iter_code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for value in code.co_consts:
        if inspect.iscode(value):
            yield from iter_code_objects(value)


def to_canonical_form(value: Any) -> Any:
    """Return a representation of `value` whose `repr` is identical in every process."""
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, dict):
        return to_canonical_form(list(value.items()))
    if isinstance(value, set | frozenset):
        return sorted(map(repr, map(to_canonical_form, value)))
    if isinstance(value, list | tuple):
        return getattr(value, "_fields", None), [to_canonical_form(item) for item in value]
    if isinstance(value, int | float | complex | str | bytes | np.generic | None):
        return repr(value)
    if isinstance(value, type) and hasattr(value, "__members__"):  # an Enum
        return [
            (name, to_canonical_form(member.value)) for name, member in value.__members__.items()
        ]
    return getattr(value, "__qualname__", getattr(value, "__name__", type(value).__qualname__))
