"""Read a config file, validate its settings and merge them with flags or keyword arguments."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qmaze import limits
from qmaze.config.schema import (
    SETTINGS,
    TASK_SETTINGS,
    USER_CODE_SETTINGS,
    Settings,
    SettingsSchema,
    Unset,
    extend_schema,
    normalize_setting_name,
    parse_setting,
    suggest_setting,
)
from qmaze.config.sections import (
    ConfigEntry,
    find_section_algorithm,
    find_setting_name,
    iter_entries,
)
from qmaze.config.synonyms import describe_ambiguous_value
from qmaze.errors import InputError
from qmaze.utils.files import decode_text, read_input_bytes
from qmaze.utils.unknown_keys import format_ignore_option, is_key_ignored, refuse_unknown_keys
lazy from qmaze.utils.documents import parse_document


def read_config(name: str | Path) -> dict[str, Any]:
    """Return the unvalidated contents of the config file or sample `name`."""
    text = decode_text(read_input_bytes(name, "configs", limits.MAX_YAML_BYTES), name)
    document = parse_document(text, str(name))
    if document and not isinstance(document, dict):
        raise InputError(
            f"{name} is not a config. Write one setting per line, with a colon and a space: "
            "alpha: 0.1"
        )
    return document or {}


def load_overrides(config: str | Path | None, values: Mapping[str, Any]) -> Settings:
    """Return the settings of the file `config`, overridden by the flags or keywords `values`."""
    file_settings = parse_settings(read_config(config), str(config)) if config else {}
    return filter_explicit_settings(file_settings | parse_settings(values))


def filter_explicit_settings(settings: Settings) -> Settings:
    """Drop the "auto" values, except those that override a task setting of a world file."""
    return {
        name: value
        for name, value in settings.items()
        if value != "auto" or (name in TASK_SETTINGS and not isinstance(value, Unset))
    }


def parse_settings(
    values: Mapping[str, Any], source: str = "", schema: SettingsSchema = SETTINGS
) -> Settings:
    """Return the validated `values` by setting name.

    Args:
        values: Flags, keyword arguments or the contents of a config.
        source: The name of the config, if any. A config may have sections and synonyms.
        schema: The valid settings.

    Raises:
        InputError: With one message for all the invalid keys and values.
    """
    if source:
        return parse_config(values, source, schema)
    settings: Settings = {}
    errors = []
    for key, value in values.items():
        if (name := normalize_setting_name(key)) in settings:
            errors.append(f"{name} is set twice. Keep one.")
        try:
            settings[name] = parse_setting(key, value, "", schema)
        except InputError as error:
            errors.append(str(error))
    if errors:
        raise InputError(" ".join(errors))
    return settings


def parse_config(document: Mapping[str, Any], source: str, schema: SettingsSchema) -> Settings:
    """Return the settings in all sections of `document`, the contents of the file `source`."""
    entries = [
        entry
        for entry in iter_entries(document)
        if len(entry.path) == 1 or not is_key_ignored(entry.key)
    ]
    if any(is_user_code_entry(entry, schema) for entry in entries):
        # User code can declare settings, but a config never loads it, so accept every key.
        schema = extend_schema((entry.path[-1] for entry in entries), schema)
    settings: Settings = {}
    origins: dict[str, ConfigEntry] = {}
    errors, known_entries, unknown_entries = [], [], []
    for entry in entries:
        if not (name := find_setting_name(entry.path, schema)):
            unknown_entries.append(entry)
            continue
        known_entries.append(entry)
        location = f"{source}, line {entry.line}: " if entry.line else f"{source}: "
        try:
            parsed = parse_entry(entry, name, schema)
        except InputError as error:
            errors.append(f"{location}{error}")
            continue
        for name, value in parsed.items():
            first_entry = origins.setdefault(name, entry)
            if settings.setdefault(name, value) != value:
                errors.append(
                    f"{location}{name} is set twice, to {first_entry.value} by {first_entry.key} "
                    f"and to {entry.value} by {entry.key}. Keep one."
                )
    try:
        settings |= select_section_algorithm(known_entries, settings, source)
    except InputError as error:
        errors.append(str(error))
    try:
        refuse_unknown_entries(unknown_entries, known_entries, source, schema)
    except InputError as error:
        errors.append(str(error))
    if errors:
        raise InputError(" ".join(errors))
    return settings


def select_section_algorithm(
    entries: list[ConfigEntry], settings: Settings, source: str
) -> Settings:
    """Return the `algorithm` setting that a section such as `sarsa:` implies, if there is one.

    Raises:
        InputError: If another section, or `settings`, names a different algorithm.
    """
    algorithms_by_key = {
        entry.key: name for entry in entries if (name := find_section_algorithm(entry.path))
    }
    if not algorithms_by_key:
        return {}
    selected = settings.get("algorithm", "auto")
    if selected == "auto":
        selected = next(iter(algorithms_by_key.values()))
    if other_keys := [key for key, name in algorithms_by_key.items() if name != selected]:
        other_names = ", ".join(dict.fromkeys(algorithms_by_key[key] for key in other_keys))
        raise InputError(
            f"{source} configures {selected}, but also has a section for {other_names}. "
            f"To use only {selected}, pass {format_ignore_option(other_keys)}"
        )
    return {"algorithm": selected}


def is_user_code_entry(entry: ConfigEntry, schema: SettingsSchema) -> bool:
    """Return whether `entry` selects user code, with a value of the form FILE.py:NAME."""
    name = find_setting_name(entry.path, schema)
    return name in USER_CODE_SETTINGS and ":" in str(entry.value)


def parse_entry(entry: ConfigEntry, name: str, schema: SettingsSchema) -> Settings:
    """Return the setting `name` with the value of `entry`, and any unit that its key implies."""
    key = normalize_setting_name(entry.path[-1])
    if key == "hidden_layers" and name == "hidden" and str(entry.value).isdigit():
        raise InputError(f"{entry.key} may be a count or a size. Use a list: hidden: [64, 64].")
    value = parse_setting(name, entry.value, "" if key == name else f"{entry.key} sets ", schema)
    if message := describe_ambiguous_value(name, value):
        raise InputError(message)
    if name == "epsilon_decay_duration" and key.endswith(("steps", "episodes")):
        return {name: value, "decay_per": "step" if key.endswith("steps") else "episode"}
    return {name: value}


def refuse_unknown_entries(
    unknown_entries: list[ConfigEntry],
    known_entries: list[ConfigEntry],
    source: str,
    schema: SettingsSchema,
) -> None:
    """Raise `InputError` for the `unknown_entries` that `--ignore-keys` does not cover.

    The flag may name an entry's key, its dotted path or an enclosing section. The error lists a
    top-level section instead of its keys if it contains none of `known_entries`.
    """
    used_sections = {entry.path[:1] for entry in known_entries}
    hints: dict[str, str] = {}
    lines: dict[str, int] = {}
    for entry in unknown_entries:
        key, name = entry.key, normalize_setting_name(entry.path[-1])
        prefixes = [".".join(entry.path[:length]) for length in range(1, len(entry.path))]
        if name.isdigit():  # probably the 5 of a decimal comma (0,5), so it cannot be ignored
            key = name
        elif any(map(is_key_ignored, [*prefixes, entry.path[-1]])):
            continue
        if name in schema or find_setting_name((name,), schema):
            hint = "Its section makes it ambiguous. If it is for training, move it to the top."
        else:
            hint = suggest_setting(name, schema)
            if prefixes and entry.path[:1] not in used_sections and not hint and key != name:
                key = entry.path[0]
        hints.setdefault(key, hint)
        if entry.line:
            lines.setdefault(key, entry.line)
    refuse_unknown_keys(hints, source, lines, "setting")
