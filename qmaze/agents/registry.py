"""Look up algorithms and exploration policies. A built-in class is named after its module."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import Any

from qmaze.agents.base import Agent
from qmaze.agents.policy import Policy
from qmaze.config.schema import Settings
from qmaze.config.validators import UserCodeReference
from qmaze.errors import InputError, quote_value, suggest_match
from qmaze.utils.option_names import format_option

BUILTIN_PACKAGES = {"algorithm": "qmaze.agents.algorithms", "exploration": "qmaze.agents.policies"}
DEFAULT_POLICY = "epsilon-greedy"


@cache
def list_builtin_names(setting: str) -> tuple[str, ...]:
    """Return the built-in values of `setting`, which is "algorithm" or "exploration"."""
    modules = pkgutil.iter_modules(import_module(BUILTIN_PACKAGES[setting]).__path__)
    return tuple(sorted(module.name.replace("_", "-") for module in modules))


@cache
def load_builtin_class(setting: str, name: str) -> Any:
    """Import the module of the built-in `name`, and return the last class that it defines."""
    if name not in (names := list_builtin_names(setting)):
        raise InputError(f"There is no {setting} {quote_value(name)}. {suggest_match(name, names)}")
    module = import_module(f"{BUILTIN_PACKAGES[setting]}.{name.replace('-', '_')}")
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    return [candidate for candidate in classes if candidate.__module__ == module.__name__][-1]


def resolve_class(setting: str, name: str) -> Any:
    """Return the built-in or user-defined class that the value `name` of `setting` refers to."""
    if not isinstance(name, UserCodeReference):
        return load_builtin_class(setting, name)
    if name.code is None:
        raise InputError(
            f"The {setting} {quote_value(name)} is code, and qmaze never runs code because a file "
            "names it. If you trust it, name it yourself, with "
            f"{format_option(setting, 'FILE.py:NAME')}."
        )
    return name.code


def get_algorithm_class(settings: Settings) -> type[Agent]:
    """Return the class of `algorithm`, or its linear variant if `features` is set."""
    name = settings["algorithm"]
    linear_classes = {}
    if settings.get("features", "auto") != "auto":
        linear_classes = import_module("qmaze.agents.linear.agents").LINEAR_CLASSES
    return linear_classes.get(name) or resolve_class("algorithm", name)  # type: ignore[no-any-return]


def get_policy_class(settings: Settings) -> type[Policy]:
    return resolve_class("exploration", settings.get("exploration", DEFAULT_POLICY))  # type: ignore[no-any-return]


def get_builtin_algorithm_or_default(settings: Settings) -> type[Agent]:
    """Return the algorithm of a saved run if it is built in, and otherwise Q-learning."""
    name = settings.get("algorithm")
    return get_algorithm_class(
        {"algorithm": name if name in list_builtin_names("algorithm") else "q-learning"}
    )
