"""Make the environment that `gym:ID,NAME=VALUE,...` names."""

import inspect
import re
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from qmaze.errors import InputError, quote_value
from qmaze.utils.numbers import parse_number
from qmaze.utils.optional_dependencies import import_optional

TIME_LIMIT_NAME = "_max_episode_steps"
# MuJoCo is excluded, because its options can be file paths.
BUILTIN_ENV_PACKAGES = tuple(
    f"gymnasium.envs.{name}" for name in ("toy_text", "classic_control", "box2d")
)
OPTION_LITERALS = {
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **dict.fromkeys(("none", "null"), None),
}


def make_gym_environment(name: str, render_mode: str | None = None) -> Any:
    gymnasium = import_optional("gymnasium", "gym", name)
    # A comma starts the next option only if NAME= follows, so a value may be a list.
    environment_id, *assignments = re.split(r"\s*,\s*(?=[\w-]+\s*=)", name.removeprefix("gym:"))
    if "," in environment_id:
        raise InputError(f"{name}: write each option as NAME=VALUE, as in is_slippery=false.")
    options = {}
    for option in assignments:
        key, _, value = option.partition("=")
        key = key.strip().replace("-", "_")
        if key in options:
            raise InputError(f"{name}: {key} is set twice. Keep one.")
        options[key] = parse_option_value(value.strip())
    if render_mode:
        options["render_mode"] = render_mode
    # Add the working directory to `sys.path` only for gym:MODULE:ID, an explicit module import.
    search_directories = [str(Path.cwd())] if ":" in environment_id else []
    sys.path[:0] = search_directories
    try:
        with warnings.catch_warnings(action="ignore"):
            environment = gymnasium.make(environment_id, **options)
    except KeyError as error:
        raise InputError(f"{name}: the environment does not know the key {error}.") from None
    except Exception as error:  # the constructor may raise any exception for an invalid option
        cause = str(error).partition(" was raised from the environment creator")[0]
        raise InputError(f"{name}: {cause or type(error).__name__}") from None
    finally:
        for directory in search_directories:
            sys.path.remove(directory)
    check_boolean_options(environment, options, name)
    return environment


def find_time_limit(environment: Any) -> int | None:
    """Return the step limit of the `TimeLimit` wrapper of `environment`, if it has one."""
    if hasattr(environment, "has_wrapper_attr") and environment.has_wrapper_attr(TIME_LIMIT_NAME):
        return int(environment.get_wrapper_attr(TIME_LIMIT_NAME))
    return None


def is_builtin_environment(name: str) -> bool:
    """Return True if `name` is one of Gymnasium's own environments, which run no user code."""
    if not name.startswith("gym:"):
        return False
    registry = import_optional("gymnasium", "gym", name).registry
    spec = registry.get(name.removeprefix("gym:").partition(",")[0].strip())
    return bool(spec) and str(spec.entry_point).startswith(BUILTIN_ENV_PACKAGES)


def parse_option_value(text: str) -> Any:
    """Parse a boolean, None, a number, a string, or a list of them with optional brackets."""
    if "," in text or text.startswith(("[", "(")):
        return [parse_option_value(part.strip()) for part in text.strip("[](),").split(",")]
    if text.lower() in OPTION_LITERALS:
        return OPTION_LITERALS[text.lower()]
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        return parse_number(text)
    return text.strip("'\"")


def check_boolean_options(environment: Any, options: dict[str, Any], name: str) -> None:
    """Reject a non-boolean value for a boolean parameter: a misspelled `false` would be truthy."""
    parameters = inspect.signature(type(environment.unwrapped).__init__).parameters
    for key, value in options.items():
        is_boolean = key in parameters and isinstance(parameters[key].default, bool)
        if is_boolean and value not in (True, False):
            raise InputError(f"{name}: {key} takes true or false, not {quote_value(value)}.")
