"""Stored digests of user code, which are independent of the Python version."""

import ast
import hashlib
import io
import linecache
import pickle
from types import FunctionType, ModuleType
from typing import Any

from qmaze.errors import InputError
from qmaze.jit.code_snapshot import CodeSnapshot


class SourceSnapshot(CodeSnapshot):
    """Hashes syntax trees instead of bytecode, and omits this package's identifiers."""

    def hash_reference(self, value: Any, description: object) -> None:
        module = (
            value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
        )
        if str(module).partition(".")[0] != "qmaze":
            self.update_hash(description)

    def hash_body(self, function: FunctionType) -> None:
        if definitions := find_definitions(function):
            self.update_hash(serialize_tree(definitions))
        else:  # code from `exec` has no source
            super().hash_body(function)


class DigestPickler(pickle.Pickler):
    """Writes each class, function and module as a digest of its source."""

    def persistent_id(self, value: Any) -> str | None:
        return (
            hash_definition(value) if isinstance(value, type | FunctionType | ModuleType) else None
        )


def hash_definition(value: Any) -> str:
    """Return a digest of the source of a class, a module or a callable."""
    snapshot = SourceSnapshot([])
    snapshot.in_user_code = True
    for definition in value.__mro__ if isinstance(value, type) else [value]:
        snapshot.copy_value(definition, set())
    return snapshot.hasher.hexdigest()


def hash_environment(environment: Any) -> str:
    """Return a digest of the attributes and code of a `gymnasium.Env` instance."""
    try:
        DigestPickler(stream := io.BytesIO(), protocol=5).dump(environment)
    except Exception as error:
        raise InputError(f"The environment cannot be sent to a worker process: {error}.") from error
    return hashlib.sha256(stream.getvalue()).hexdigest()[:16]


def find_definitions(function: FunctionType) -> list[ast.AST]:
    """Return the definition of `function`, or nothing if its source is missing or ambiguous."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return []
    definitions: list[ast.AST] = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and getattr(node, "name", "<lambda>") == code.co_name
        and [*getattr(node, "decorator_list", ()), node][0].lineno == code.co_firstlineno
    ]
    return definitions if len(definitions) == 1 else []


def serialize_tree(node: Any) -> Any:
    """Unlike `ast.dump`, omit every empty field: new Python versions add optional ones."""
    if isinstance(node, list):
        return list(map(serialize_tree, node))
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = sorted(ast.iter_fields(node))
    return type(node).__name__, [
        (name, serialize_tree(value)) for name, value in fields if value not in (None, [])
    ]
