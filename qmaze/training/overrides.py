"""Collect the training settings that the user set, and load any user code that they name."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from qmaze.agents.base import Agent
from qmaze.agents.policy import Policy
from qmaze.agents.registry import (
    BUILTIN_PACKAGES,
    list_builtin_names,
    load_builtin_class,
    resolve_class,
)
from qmaze.config.loader import filter_explicit_settings, parse_settings, read_config
from qmaze.config.schema import (
    EPSILON_DECAY_SETTINGS,
    LENGTH_SETTINGS,
    SETTINGS,
    TASK_SETTINGS,
    USER_CODE_SETTINGS,
    Setting,
    Settings,
    infer_custom_setting,
    normalize_setting_name,
)
from qmaze.config.synonyms import describe_ambiguous_value
from qmaze.config.validators import (
    UserCodeReference,
    Validator,
    make_choice_validator,
    normalize_keyword,
)
from qmaze.errors import InputError, quote_value
from qmaze.training.config_resolver import get_supported_settings
lazy from qmaze.utils.user_code import get_import_spec, load_object

EXTENSION_BASES = {"algorithm": (Agent, "@qmaze.rule"), "exploration": (Policy, "@qmaze.policy")}


def load_training_overrides(config: str | Path | None, values: Mapping[str, Any]) -> Settings:
    """Return the settings of the file `config`, overridden by the flags or keywords `values`.

    User code is loaded only if `values` names it.
    """
    values = {key: resolve_user_code(key, value) for key, value in values.items()}
    document = read_config(config) if config else {}
    schema = build_settings_schema([*values.items(), *document.items()])
    file_settings, flags = (
        parse_settings(document, str(config), schema),
        parse_settings(values, "", schema),
    )
    return filter_explicit_settings(merge_overrides(file_settings, flags))


def merge_overrides(
    file_settings: Settings, flags: Settings, varied_algorithms: Sequence[str] = ()
) -> Settings:
    """Return `file_settings` overridden by `flags`, without the settings that a flag supersedes.

    A flag supersedes the file's run length, its epsilon schedule, or the hyperparameters that
    only the file's algorithm or policy uses. `learning_rate` becomes `alpha` unless one of the
    algorithms, including a sweep's `varied_algorithms`, has a setting of that name.
    """
    for name, value in flags.items():
        if message := describe_ambiguous_value(name, value):
            raise InputError(message)
    algorithms = [*varied_algorithms, flags.get("algorithm"), file_settings.get("algorithm")]
    used_names = {
        name
        for algorithm in list(filter(None, algorithms)) or ["auto"]
        for name in get_used_setting_names({"algorithm": algorithm}, ["learning_rate"])
    }
    if "alpha" in used_names and "learning_rate" not in used_names:
        file_settings, flags = rename_learning_rate(file_settings), rename_learning_rate(flags)
    merged = file_settings | flags
    dropped: set[str] = set()
    for group in (LENGTH_SETTINGS, EPSILON_DECAY_SETTINGS):
        if any(flags.get(name) not in (None, "auto") for name in group):
            dropped |= set(group)
    if any(name in flags and flags[name] != file_settings.get(name) for name in USER_CODE_SETTINGS):
        dropped |= get_used_setting_names(
            file_settings, file_settings.keys()
        ) - get_used_setting_names(merged, merged.keys())
    return {name: value for name, value in merged.items() if name in flags or name not in dropped}


def rename_learning_rate(settings: Settings) -> Settings:
    """Return `settings` with `learning_rate` as `alpha`, its name in tabular algorithms."""
    settings = dict(settings)
    if (rate := settings.pop("learning_rate", "auto")) == "auto":
        return settings
    if settings.get("alpha", "auto") not in ("auto", rate):
        raise InputError(
            f"alpha ({settings['alpha']}) and learning_rate ({rate}) are the same setting for a "
            "tabular algorithm. Keep one."
        )
    return settings | {"alpha": rate}


def get_used_setting_names(settings: Settings, fallback: Iterable[str]) -> set[str]:
    """Return the setting names of the algorithm and policy, or `fallback` if one is not loaded."""
    classes = {
        name: settings[name] for name in USER_CODE_SETTINGS if settings.get(name, "auto") != "auto"
    }
    with suppress(InputError):
        return set(get_supported_settings({"algorithm": "q-learning"} | classes))
    return set(fallback)


def resolve_user_code(key: str, value: Any) -> Any:
    """Return `value`, as a `UserCodeReference` if `key` selects user code."""
    if (setting := normalize_setting_name(key)) not in USER_CODE_SETTINGS:
        return value
    if isinstance(value, UserCodeReference):
        resolve_class(setting, value)  # raises if the reference came from a file
    is_path = type(value) is str and (":" in value or value.endswith(".py"))
    if not (is_path or callable(value)):
        return value
    if is_path and not value.rpartition(":")[2].isidentifier():
        raise InputError(f"{setting}: add the name of the function or class, as in {value}:NAME.")
    code = load_object(value) if is_path else value
    name = quote_value(value if is_path else getattr(value, "__name__", value))
    if setting in EXTENSION_BASES:
        base, decorator = EXTENSION_BASES[setting]
        if not (isinstance(code, type) and issubclass(code, base)):
            raise InputError(f"{setting}: {name} needs {decorator} on the line above it.")
    elif not callable(code):
        raise InputError(f"{setting}: {name} must be a function of (observation, action).")
    return UserCodeReference(value if is_path else get_import_spec(code), code)


def build_settings_schema(items: Iterable[tuple[str, Any]]) -> dict[str, Setting]:
    """Return the schema with the hyperparameters of each algorithm and policy in `items`."""
    schema = SETTINGS | {setting: build_class_name_setting(setting) for setting in BUILTIN_PACKAGES}
    for key, value in items:
        if (setting := normalize_setting_name(key)) not in BUILTIN_PACKAGES:
            continue
        code = getattr(value, "code", None)
        if normalize_keyword(value) in list_builtin_names(setting):
            code = load_builtin_class(setting, normalize_keyword(value))
        for name, default in code.settings.items() if code else ():
            if name in TASK_SETTINGS or name != normalize_setting_name(name):
                cause = (
                    "belongs to the problem" if name in TASK_SETTINGS else "must be in lower case"
                )
                raise InputError(f"{value}: the setting {name} {cause}.")
            schema.setdefault(name, infer_custom_setting(default))
    return schema


def build_class_name_setting(setting: str) -> Setting:
    """Return the `Setting` of "algorithm" or "exploration", validated against the registry."""
    builtin_validator = make_choice_validator(*list_builtin_names(setting))

    def parse(value: Any) -> Any:
        name = SETTINGS[setting].validator.parse(value)
        return name if isinstance(name, UserCodeReference) else builtin_validator.parse(name)

    return SETTINGS[setting]._replace(
        validator=Validator(f"{builtin_validator.description}, or FILE.py:NAME", parse)
    )
