"""Compile kernels with Numba, and summarise compilation errors in user code."""

import functools
import gc
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from qmaze.jit import intrinsics, matmul  # noqa: F401 (registers Numba extensions)
from qmaze.jit.cache import add_interpreted_seconds, has_cached_code, use_cache_entry
from qmaze.jit.code_snapshot import CodeSnapshot
from qmaze.jit.linker import defer_code_generation
from qmaze.jit.reductions import REWRITE_TARGETS
from qmaze.jit.registry import KERNEL_REGISTRY, CompilationError, Kernel
from qmaze.jit.struct_type import JIT_OPTIONS, StructType, build_struct_type, get_jit_options
from qmaze.jit.structs import PackedStruct, Struct

# Array accessors that bypass Numba's bounds checking.
UNCHECKED_ACCESSORS = {"flat", "ctypes", "as_strided"}

# The typical CPU time to compile a training loop.
COMPILE_SECONDS = 2.5

registered_helpers: set[Kernel] = set()


@functools.cache
def log_compile_notice() -> None:
    """Log a notice, once per process."""
    logging.getLogger("qmaze").info("Compiling for this machine; later runs skip this.")


def compile_kernel(
    function: Kernel, example_arguments: list[Any], snapshot: CodeSnapshot | None
) -> Kernel | None:
    """Compile `function` for the types of `example_arguments`; return None if JIT is disabled.

    Raises:
        CompilationError: If the user code in `snapshot` cannot be compiled.
    """
    if numba.config.DISABLE_JIT:
        return None
    if snapshot:
        reject_unchecked_indexing(snapshot)
    argument_types = build_argument_types(example_arguments, snapshot)
    register_helpers(snapshot)
    if snapshot:
        # Cached user code may link to symbols that any of Numba's implementations define.
        with global_compiler_lock:
            cpu_target.target_context.refresh()
    variant_name = format_variant_name(function, argument_types)
    try:
        try:
            with use_cache_entry(variant_name):
                return build_dispatcher(function, argument_types, cache=True)
        except OSError:
            return build_dispatcher(function, argument_types, cache=False)
    except Exception as error:  # Numba raises many exception types for unsupported code
        if snapshot and snapshot.user_functions:
            raise CompilationError(summarize_compile_error(error, snapshot)) from None
        raise


def is_compile_worthwhile(function: Kernel, example: tuple[Any, ...], seconds: float) -> bool:
    """Return whether to stop interpreting `function`, whose remaining work is unknown.

    Cached code is always used. Otherwise a variant is compiled once all processes together have
    interpreted it for `COMPILE_SECONDS`, which costs at most twice the offline optimum.

    Args:
        function: The kernel.
        example: Arguments with the types and struct layouts of the variant.
        seconds: The CPU time spent interpreting the variant since the previous call.
    """
    if numba.config.DISABLE_JIT:
        return True  # `compile_kernel` then returns at once
    packed = [PackedStruct(value) if isinstance(value, Struct) else value for value in example]
    name = format_variant_name(function, build_argument_types(packed, None))
    return has_cached_code(name) or add_interpreted_seconds(name, seconds) >= COMPILE_SECONDS


def build_argument_types(arguments: list[Any], snapshot: CodeSnapshot | None) -> tuple[Any, ...]:
    return tuple(
        build_struct_type(value.layout, snapshot)
        if isinstance(value, PackedStruct)
        else numba.typeof(value)
        for value in arguments
    )


def format_variant_name(function: Kernel, argument_types: tuple[Any, ...]) -> str:
    return repr((function.__qualname__, argument_types))


def reject_unchecked_indexing(snapshot: CodeSnapshot) -> None:
    for function in snapshot.user_functions:
        if names := snapshot.referenced_names[function] & UNCHECKED_ACCESSORS:
            raise CompilationError(
                f"{function.__name__}: compiled code cannot bounds-check {min(names)}"
            )


def register_helpers(snapshot: CodeSnapshot | None) -> None:
    helpers = {helper: get_jit_options(helper, None) for helper in KERNEL_REGISTRY}
    if snapshot:
        helpers |= {
            copy: get_jit_options(helper, snapshot) for helper, copy in snapshot.copies.items()
        }
    for helper in helpers.keys() - registered_helpers:
        register_jitable(**helpers[helper])(helper)
        registered_helpers.add(helper)
        REWRITE_TARGETS.add(helper)


def summarize_compile_error(error: Exception, snapshot: CodeSnapshot) -> str:
    """Return the user's source location and the innermost cause from a Numba `error`."""
    report = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    files = {Path(function.__code__.co_filename).name for function in snapshot.user_functions}
    locations = [
        (Path(file).name, line) for file, line in re.findall(r'File "(.*)", line (\d+)', report)
    ]
    location = next((f"{file}, line {line}: " for file, line in locations if file in files), "")
    causes = re.findall(
        r"(?:Error: (?!Failed in)|\(step: .*\)\n|^)(?!- Res|Failed in) *(\w.*)", report
    )
    cause = re.sub(r" at 0x\w+", "", causes[-1]) if causes else type(error).__name__
    return location + cause.removesuffix(" found for signature:").rstrip(".:")[:160]


def build_dispatcher(function: Kernel, argument_types: tuple[Any, ...], *, cache: bool) -> Kernel:
    # Without the GIL, another thread can handle a signal while a kernel loops forever.
    dispatcher = numba.njit(cache=cache, nogil=True, **JIT_OPTIONS)(function)
    with pause_garbage_collection():
        if not (cache and load_cached_code(dispatcher, argument_types)):
            log_compile_notice()
            suppress_warnings = warnings.catch_warnings(
                action="ignore", category=numba.NumbaWarning
            )
            with suppress_warnings, defer_code_generation():
                dispatcher.compile(argument_types)
    entry_point: Kernel = dispatcher.get_overload(argument_types)
    if any(isinstance(argument_type, StructType) for argument_type in argument_types):
        return entry_point  # the dispatcher would type a struct's address as an integer
    # Other signatures must go through `compile_kernel`, which keeps the cache checksum current.
    dispatcher.disable_compile()
    return dispatcher  # type: ignore[no-any-return]


def load_cached_code(dispatcher: Any, argument_types: tuple[Any, ...]) -> bool:
    """Add the cached code for `argument_types` to `dispatcher`. Return False on a cache miss.

    Numba's public `load_overload` first imports all of its implementations, and SciPy, which
    takes longer than importing Numba. Built-in kernels need only the runtime library.
    """
    with global_compiler_lock:
        rtsys.initialize(dispatcher.targetctx)
        result = dispatcher._cache._load_overload(argument_types, dispatcher.targetctx)
        if result is not None:
            dispatcher.add_overload(result)
    return result is not None


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the cyclic garbage collector, which would take a tenth of the compile time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
