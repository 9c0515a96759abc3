"""Import optional dependencies, with an error that says how to install them."""

from importlib import import_module
from typing import Any

from qmaze.errors import InputError


def make_dataframe(table: Any) -> Any:
    """Return a pandas DataFrame from a dict of columns or a list of rows."""
    return import_optional("pandas", "notebook", "to_frame").DataFrame(table)


def import_optional(module: str, extra: str, needed_by: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        # The package is named directly, since qmaze itself is installed from its source.
        raise InputError(
            f"{needed_by} needs {module} (the extra {extra}). Install it with: pip install {module}"
        ) from None
