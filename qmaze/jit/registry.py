"""The registry of kernels: plain Python functions that compiled code may call."""

from collections.abc import Callable
from typing import Any

Kernel = Callable[..., Any]

KERNEL_REGISTRY: dict[Kernel, bool] = {}
"""Maps each kernel to whether it is inlined. Methods of a `Struct` need no registration."""


class CompilationError(Exception):
    """User code cannot be compiled. The message gives the source location and the cause."""


def register_kernel[Function: Kernel](function: Function) -> Function:
    """Allow compiled code to call and inline `function`, which is returned unchanged."""
    KERNEL_REGISTRY[function] = True
    return function


def register_noinline_kernel[Function: Kernel](function: Function) -> Function:
    """Allow compiled code to call `function`, which is too large to inline at each call site."""
    KERNEL_REGISTRY[function] = False
    return function


def select(condition: bool, if_true: int, if_false: int) -> int:
    """Return `if_true` or `if_false`. Compiles to LLVM's branchless `select` instruction."""
    return if_true if condition else if_false
