"""Resolve `lazy import` proxies, which a read of a namespace dict does not trigger."""

from collections.abc import Iterable
from contextlib import suppress
from types import LazyImportType
from typing import Any


def resolve_lazy_imports(namespace: dict[str, Any], names: Iterable[str]) -> None:
    """Replace each proxy among `names` in `namespace` with the object that it imports."""
    for name in sorted(names):
        if isinstance(proxy := namespace.get(name), LazyImportType):
            # A failed import stays lazy, and raises again at the line that uses it, if any.
            with suppress(Exception):
                namespace[name] = proxy.resolve()
