"""Run a kernel in the interpreter, with small arrays converted to lists for faster indexing."""

import ast
import linecache
import opcode
import re
from collections.abc import Callable
from functools import cache
from operator import attrgetter
from types import FunctionType
from typing import Any

import numpy as np

from qmaze.jit.code_snapshot import get_class_members, iter_code_objects
from qmaze.jit.structs import Struct

# Arrays are copied to lists and back, which is only worthwhile below these sizes.
MAX_LIST_LENGTH = 256
MAX_NESTED_LIST_SIZE = 50_000
BUILD_TUPLE = opcode.opmap["BUILD_TUPLE"]


class ListIndexingTransformer(ast.NodeTransformer):
    """Rewrites `table[i, j]` as `table[i][j]`, and `row.max()` as `max(row)`."""

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.slice, ast.Tuple):
            *leading_indices, node.slice = node.slice.elts
            for index in leading_indices:
                node.value = ast.copy_location(ast.Subscript(node.value, index, ast.Load()), node)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.func, ast.Attribute) and node.func.attr == "max" and not node.args:
            node.args = [node.func.value]
            node.func = ast.copy_location(ast.Name("max", ast.Load()), node)
        return node


@cache
def rewrite_for_lists(method: FunctionType) -> FunctionType:
    """Return a version of `method` that accepts nested lists in place of arrays."""
    code = method.__code__
    if code.co_freevars or not ("max" in code.co_names or BUILD_TUPLE in code.co_code[::2]):
        return method
    first_line, last_line = (
        code.co_firstlineno,
        max(end or start or 0 for start, end, *_ in code.co_positions()),
    )
    source = "".join(linecache.getlines(code.co_filename)[first_line - 1 : last_line])
    if not re.search(r"\w\[[^]]*,|\.max\(\)", source):
        return method
    # The `if` makes an indented method parse, and the blank lines preserve its line numbers.
    tree = ast.parse("\n" * (first_line - 2) + ("if 1:\n" if source[0] == " " else "\n") + source)
    definition: Any = getattr(tree.body[0], "body", None) if source[0] == " " else tree.body
    definition[0].body = [
        ListIndexingTransformer().visit(statement) for statement in definition[0].body
    ]
    # Annotations and lambdas also compile to code objects, so select the method by name.
    code_objects = iter_code_objects(compile(tree, code.co_filename, "exec"))
    rewritten = next(candidate for candidate in code_objects if candidate.co_name == code.co_name)
    return FunctionType(rewritten, method.__globals__, None, method.__defaults__)


@cache
def make_slotted_class(base: type, names: tuple[str, ...]) -> type:
    """Return a proxy class for the struct or named tuple `base`, with `names` as `__slots__`."""
    if issubclass(base, Struct):
        members = get_class_members(base).items()
        methods = {
            name: rewrite_for_lists(member)
            for name, member in members
            if isinstance(member, FunctionType)
        }
        return type(base.__name__, (base,), methods | {"__slots__": names})
    get_fields = attrgetter(*names)
    return type(
        base.__name__, (), {"__slots__": names, "__iter__": lambda self: iter(get_fields(self))}
    )


def interpret_kernel(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` on proxies of `arguments`, then copy mutations back to the originals."""
    if any(isinstance(value, Struct) and not value.supports_interpreter for value in arguments):
        return function(*arguments)
    arrays: list[tuple[np.ndarray, list[Any]]] = []
    scalar_fields: list[tuple[Struct, object, str]] = []

    def make_proxy(value: Any) -> Any:
        if isinstance(value, Struct) or hasattr(value, "_fields"):
            fields = vars(value) if isinstance(value, Struct) else value._asdict()
            base: type = type(value)
            proxy: Any = object.__new__(make_slotted_class(base, tuple(fields)))
            for name, field in fields.items():
                setattr(proxy, name, make_proxy(field))
                if isinstance(value, Struct) and isinstance(field, int | float | np.generic):
                    scalar_fields.append((value, proxy, name))
            return proxy
        if not isinstance(value, np.ndarray):
            return value
        if value.ndim == 1 and value.size > MAX_LIST_LENGTH:
            return value.data
        if value.size > MAX_NESTED_LIST_SIZE:
            return value
        list_copy = value.tolist()
        if value.flags.writeable and value.size:
            arrays.append((value, list_copy))
        return list_copy

    result = function(*map(make_proxy, arguments))
    for array, list_copy in arrays:
        array[...] = list_copy
    for struct, proxy, name in scalar_fields:
        setattr(struct, name, getattr(proxy, name))
    return result
