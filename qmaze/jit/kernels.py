"""Declare kernels, and dispatch each call to the interpreter or to Numba-compiled code.

Importing Numba takes longer than most small runs, so a job starts interpreted and is compiled
once it is long enough. Both modes give bit-identical results, provided that built-in kernels

- take only scalars, arrays, named tuples and structs (`structs.py`), and allocate no arrays;
- access named tuples by field name or unpacking, never by index;
- use only `len`, iteration and `array[i][j]` on arrays, because the interpreter converts small
  arrays to lists. Struct methods may also use `table[i, j]` and `table[i].max()`;
- keep integers below 2**63, and use `math` functions instead of `**`.

User code is exempt from these rules: it receives real arrays, and is compiled whenever possible.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from qmaze.jit.code_snapshot import CodeSnapshot
from qmaze.jit.interpreter import interpret_kernel
from qmaze.jit.registry import (
    CompilationError,
    Kernel,
    register_kernel,
    register_noinline_kernel,
    select,
)
from qmaze.jit.structs import PackedStruct, Struct
lazy from qmaze.jit.compiler import compile_kernel

__all__ = [
    "COMPILE_IN_PROGRESS",
    "CompilationError",
    "Kernel",
    "bind_kernel",
    "dispatch_kernel",
    "is_compiled",
    "register_kernel",
    "register_noinline_kernel",
    "select",
]

COMPILED_KERNELS: dict[object, Kernel | None] = {}
COMPILE_IN_PROGRESS = threading.Event()
"""Set during compilation, when no kernel is running and an interrupt is therefore safe."""


def dispatch_kernel(
    function: Kernel,
    example: tuple[Any, ...],
    *,
    should_compile: bool,
    snapshot: CodeSnapshot | None = None,
) -> Kernel:
    """Return a callable that runs `function`, either compiled or interpreted.

    Args:
        function: The kernel.
        example: Arguments with the types and struct layouts of all later calls.
        should_compile: Whether to compile. If False, an already loaded variant is still used.
        snapshot: If given, struct methods are taken from this snapshot and bounds-checked, so
            that an out-of-range index raises IndexError.

    Raises:
        CompilationError: If the user code in `snapshot` cannot be compiled.
    """
    if not should_compile and not COMPILED_KERNELS:
        return partial(interpret_kernel, function)
    packed = [PackedStruct(value) if isinstance(value, Struct) else value for value in example]
    layouts = tuple(value.layout for value in packed if isinstance(value, PackedStruct))
    key = function, layouts, snapshot and snapshot.digest
    if (compiled := COMPILED_KERNELS.get(key)) is None and should_compile:
        COMPILE_IN_PROGRESS.set()
        try:
            compiled = COMPILED_KERNELS[key] = compile_kernel(function, packed, snapshot)
        finally:
            COMPILE_IN_PROGRESS.clear()
    if compiled is None:
        return partial(interpret_kernel, function)
    return StructKernelCaller(compiled, packed) if layouts else compiled


@contextmanager
def bind_kernel(function: Kernel, instance: Struct, *example: Any) -> Iterator[Kernel]:
    """Yield `partial(function, instance)`, compiled, with `instance` packed once for all calls.

    `example` gives the types of the other arguments. Inside the block, the arrays of `instance`
    are shared with the compiled code, but its scalar fields are stale until the block exits.
    """
    caller = dispatch_kernel(function, (instance, *example), should_compile=True)
    if not isinstance(caller, StructKernelCaller):  # the JIT is disabled
        yield partial(function, instance)
        return
    packed = caller.packed_structs[0]
    packed.pack()
    try:
        yield partial(caller.compiled, packed.address)
    finally:
        packed.unpack()


def is_compiled(kernel: Kernel) -> bool:
    """Return whether `kernel`, a result of `dispatch_kernel`, runs machine code."""
    return getattr(kernel, "func", None) is not interpret_kernel


class StructKernelCaller:
    """Calls a compiled kernel with struct arguments, reusing their packed buffers across calls."""

    def __init__(self, compiled: Kernel, example: list[Any]) -> None:
        self.compiled = compiled
        self.packed_structs = {
            index: argument
            for index, argument in enumerate(example)
            if isinstance(argument, PackedStruct)
        }

    def __call__(self, *arguments: Any) -> Any:
        call_arguments = list(arguments)
        for index, packed in self.packed_structs.items():
            if not packed.matches_struct(arguments[index]):
                layout, packed = packed.layout, PackedStruct(arguments[index])
                if packed.layout != layout:
                    raise TypeError(f"the layout of argument {index} changed after dispatch")
                self.packed_structs[index] = packed
            packed.pack()
            call_arguments[index] = packed.address
        try:
            return self.compiled(*call_arguments)
        finally:
            for packed in self.packed_structs.values():
                packed.unpack()
