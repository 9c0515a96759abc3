"""Import the object that `FILE.py:NAME` or `MODULE:NAME` names, and pickle it for a worker."""

import io
import marshal
import operator
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import CodeType, LazyImportType, ModuleType
from typing import Any

from qmaze.errors import InputError, quote_value, suggest_match
from qmaze.utils.files import resolve_path
from qmaze.utils.lazy_imports import resolve_lazy_imports


def load_object(text: str) -> Any:
    """Import the object that `text` names. This executes code, so never pass text from a file."""
    source, _, name = text.rpartition(":")
    try:
        module = (
            execute_module_file(resolve_path(source))
            if source.endswith(".py")
            else import_module(source)
        )
    except (Exception, SystemExit) as error:
        raise InputError(format_import_error(error, source)) from error
    if not hasattr(module, name):
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise InputError(
            f"{source} has no {quote_value(name)}. {suggest_match(name, classes or dir(module))}"
        )
    return getattr(module, name)


def execute_module_file(path: Path) -> ModuleType:
    """Execute `path` and its sibling imports without caching, so that edits take effect."""
    module, directory = ModuleType(f"users_{path.stem}"), path.resolve().parent
    module.__file__ = str(path)
    previous_modules, previous_bytecode_flag = set(sys.modules), sys.dont_write_bytecode
    sys.modules[module.__name__] = module
    sys.path.insert(0, str(directory))
    # Cached bytecode is validated by a timestamp in seconds, which can miss a quick edit.
    sys.dont_write_bytecode = True

    def find_local_modules() -> set[str]:
        names = set()
        for name in set(sys.modules) - previous_modules:
            package, file = name.partition(".")[0], getattr(sys.modules[name], "__file__", None)
            is_sibling = (
                file and Path(file).is_relative_to(directory / package) and package != "qmaze"
            )
            if is_sibling or file in (str(directory / f"{package}.py"), module.__file__):
                names.add(name)
        return names

    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        # A lazy import of a sibling module can resolve only while `directory` is on `sys.path`.
        resolved: set[str] = set()
        while pending := find_local_modules() - resolved:
            for name in sorted(pending):
                namespace = vars(sys.modules[name])
                resolve_lazy_imports(namespace, namespace)
            resolved |= pending
    finally:
        sys.dont_write_bytecode = previous_bytecode_flag
        sys.path.remove(str(directory))
        for name in find_local_modules():
            del sys.modules[name]
    return module


def format_import_error(error: BaseException, source: str) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if Path(frame.filename) == Path(source)]
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}: {error.msg}."
    location = f"{source}, line {lines[-1]}: " if lines else ""
    if isinstance(error, InputError):
        return f"{location}{error}"
    return f"{location or f'{source}: '}{type(error).__name__}: {error}"


def get_import_spec(code: Any) -> str:
    """Return the `FILE.py:NAME` or `MODULE:NAME` of the class or callable `code`."""
    code = code if hasattr(code, "__name__") else type(code)
    file = getattr(sys.modules.get(code.__module__), "__file__", None)
    return f"{Path(file).name if file else code.__module__}:{code.__name__}"


def serialize_by_value(code: Any, title: str = "") -> bytes:
    """Pickle a class or an object together with the user modules that a worker cannot import."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, CodeType):  # cloudpickle would drop the name of its file
                return marshal.loads, (marshal.dumps(value),)
            if isinstance(value, LazyImportType):  # unpickles as the imported object
                return operator.getitem, ([value.resolve()], 0)
            return super().reducer_override(value)

    library_prefixes = (sys.prefix, sys.base_prefix)
    user_modules = [
        module
        for name, module in list(sys.modules.items())
        if (isinstance(code, type) and name == code.__module__)
        or not (
            name.partition(".")[0] == "qmaze"
            or "-packages" in (file := str(getattr(module, "__file__", None) or sys.prefix))
            or file.startswith(library_prefixes)
        )
    ]
    user_modules = [module for module in user_modules if sys.modules.get(module.__name__) is module]
    for module in user_modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        Pickler(stream := io.BytesIO()).dump(code)
        return stream.getvalue()
    except Exception as error:
        title = title or code.__name__
        raise InputError(f"{title} cannot be sent to a worker process: {error}.") from error
    finally:
        for module in user_modules:
            with suppress(ValueError):
                cloudpickle.unregister_pickle_by_value(module)
