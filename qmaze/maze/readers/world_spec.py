"""Parse the keys of a world file: legend, wind, settings and changes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from qmaze import limits
from qmaze.config.loader import parse_settings
from qmaze.config.schema import (
    TASK_SETTINGS,
    Settings,
    drop_auto_settings,
    normalize_setting_name,
    parse_setting,
)
from qmaze.config.validators import BOOLEAN
from qmaze.errors import InputError, quote_value, suggest_match
from qmaze.maze.cells import CellKind, CellType
from qmaze.maze.readers import legend as legends
from qmaze.maze.readers.grid import SymbolGrid
from qmaze.utils.numbers import parse_number
from qmaze.utils.unknown_keys import refuse_unknown_keys

WORLD_KEYS = ("legend", "wind", "settings", "changes")
LEGEND_ENTRY_KEYS = ("kind", "reward", "when", "once", "key", "door", "to")
# Legend entry keys that determine the cell kind.
KEY_TO_CELL_KIND = {
    "once": CellKind.COIN,
    "key": CellKind.KEY,
    "door": CellKind.DOOR,
    "to": CellKind.PORTAL,
}


class LegendEntry(NamedTuple):
    """One entry of a world file's legend."""

    meaning: str
    """KIND or KIND:REWARD, as in `--legend`."""
    cell_type: CellType
    portal_target: Any
    """The unresolved portal target: a symbol, or [row, col]."""
    location: str


class LayoutChange(NamedTuple):
    """An entry of `changes`: `grid` replaces the layout from training step `step`."""

    step: int
    grid: SymbolGrid
    location: str


@dataclass
class WorldSpec:
    """The parsed content of a world file."""

    grid: SymbolGrid
    legend_entries: dict[str, LegendEntry] = field(default_factory=dict)
    wind: tuple[int, ...] = ()
    settings: Settings = field(default_factory=dict)
    changes: list[LayoutChange] = field(default_factory=list)


def format_key_location(mapping: Any, key: Any, name: str) -> str:
    """Return the file `name`, with the line of `key` if it is known."""
    line = getattr(mapping, "lines", {}).get(key)
    return f"{name}, line {line}" if line else name


def parse_legend_entries(legend: Any, name: str, location: str) -> dict[str, LegendEntry]:
    if isinstance(legend, str):
        legend = legends.parse_legend(legend, f"{location}: legend")
    if not isinstance(legend, Mapping):
        raise InputError(
            f'{location}: legend must map each symbol to a cell type, such as "~": {{reward: -5}}'
        )
    entries = {}
    for key, value in legend.items():
        symbol = legends.parse_symbol(key)
        entry_location = f"{format_key_location(legend, key, name)}: legend {quote_value(symbol)}"
        if symbol in entries:
            raise InputError(f"{entry_location} has two meanings. Keep one.")
        entries[symbol] = parse_legend_entry(symbol, value, entry_location)
    return entries


def parse_legend_entry(symbol: str, value: Any, location: str) -> LegendEntry:
    fields = {"kind": value} if not isinstance(value, Mapping) else dict(value)
    unknown = [str(key) for key in fields if key not in LEGEND_ENTRY_KEYS]
    refuse_unknown_keys({key: suggest_match(key, LEGEND_ENTRY_KEYS) for key in unknown}, location)
    fields = {key: field_value for key, field_value in fields.items() if key in LEGEND_ENTRY_KEYS}
    for key, field_value in fields.items():
        if field_value is None or field_value == "":
            raise InputError(
                f"{location}: {key} is empty. Give it a value, in quotes if it has a #."
            )
    raw_value = str(fields.get("kind", "free"))
    if "reward" in fields:
        raw_value += f":{fields['reward']}"
    meaning = legends.parse_meaning(symbol, raw_value, location)
    if symbol == legends.NUMBER_WILDCARD:
        if extra_keys := fields.keys() - {"kind"}:
            raise InputError(
                f"{location} takes only a kind. For {min(extra_keys)}, give each number a line of "
                "its own."
            )
        return LegendEntry(meaning, CellType(CellKind.FREE), None, location)

    cell_type = legends.parse_cell_type(meaning)
    if "once" in fields and not parse_once_flag(fields["once"], location):
        del fields["once"]
    if kind_keys := [key for key in KEY_TO_CELL_KIND if key in fields]:
        if len(kind_keys) > 1 or legends.get_kind_name(meaning) != "free":
            other = kind_keys[1] if len(kind_keys) > 1 else f"kind {legends.get_kind_name(meaning)}"
            raise InputError(
                f"{location}: {kind_keys[0]} cannot be combined with {other}. Keep one."
            )
        key_name = str(fields.get("key", fields.get("door", "")))
        cell_type = cell_type._replace(kind=KEY_TO_CELL_KIND[kind_keys[0]], key_name=key_name)
        meaning = cell_type.kind.label
    if cell_type.kind == CellKind.COIN and cell_type.reward is None:
        raise InputError(f"{location}: once needs a reward, as in {{reward: 5, once: true}}.")
    on_leave = parse_on_leave(fields.get("when", "enter"), cell_type, location)
    return LegendEntry(meaning, cell_type._replace(on_leave=on_leave), fields.get("to"), location)


def parse_once_flag(value: Any, location: str) -> bool:
    try:
        return bool(BOOLEAN.parse(value))
    except ValueError:
        raise InputError(
            f"{location}: once is {quote_value(value)}. Write true or false."
        ) from None


def parse_on_leave(when: Any, cell_type: CellType, location: str) -> bool:
    if when not in ("enter", "leave"):
        raise InputError(f"{location}: when is {quote_value(when)}. Write enter or leave.")
    only_on_entry = cell_type.traits.is_pickup or cell_type.kind in (CellKind.WALL, CellKind.DOOR)
    if when == "leave" and only_on_entry:
        raise InputError(
            f"{location}: a {cell_type.kind.label} cannot act on leaving. Remove when."
        )
    return bool(when == "leave")


def parse_bounded_int(value: Any, low: int, high: int) -> int | None:
    try:
        number = parse_number(value)
    except ValueError:
        return None
    return int(number) if number == int(number) and low <= number <= high else None


def parse_wind(value: Any, cols: int, location: str) -> tuple[int, ...]:
    raw_value = re.findall(r"[^\s,]+", value) if isinstance(value, str) else value
    if isinstance(raw_value, Mapping) or not hasattr(raw_value, "__len__"):
        raise InputError(f"{location}: wind must be a list with a number for each column.")
    if len(raw_value) != cols:
        raise InputError(
            f"{location}: wind has {len(raw_value)} numbers, but the maze has {cols} columns. "
            "Give one for each column, with 0 for no wind."
        )
    wind = []
    for number in raw_value:
        if (strength := parse_bounded_int(number, -limits.MAX_WIND, limits.MAX_WIND)) is None:
            raise InputError(
                f"{location}: wind holds {quote_value(number)}. Write integer cell counts, up to "
                f"{limits.MAX_WIND} in magnitude. For stochastic wind, set gusts."
            )
        wind.append(strength)
    return tuple(wind) if any(wind) else ()


def parse_world_settings(value: Any, name: str, location: str) -> Settings:
    if not isinstance(value, Mapping):
        raise InputError(f"{location}: settings must name each one, as in {{gamma: 1, slip: 0.2}}.")
    settings = parse_settings(value, name)
    for key in value:
        if normalize_setting_name(key) in settings.keys() - TASK_SETTINGS:
            raise InputError(
                f"{format_key_location(value, key, name)}: {key} is a training setting, so it "
                f"goes in a config or a flag. A world file may set {', '.join(TASK_SETTINGS)}."
            )
    return drop_auto_settings(settings)


def add_top_level_settings(
    settings: Settings, document: Mapping[Any, Any], keys: list[str], name: str
) -> None:
    """Add to `settings` the environment parameters under the top-level `keys` of `document`."""
    for key in keys:
        location = format_key_location(document, key, name)
        value = parse_setting(key, document[key], f"{location}: ")
        if value != "auto" and settings.setdefault(normalize_setting_name(key), value) != value:
            raise InputError(f"{location}: {key} is set twice, with different values. Keep one.")


def parse_change_steps(changes: Any, name: str, location: str) -> list[int]:
    """Validate `changes`, and return the training step of each."""
    example = "Write each as - {step: 1000, maze: ...}"
    if not isinstance(changes, list | tuple) or len(changes) > limits.MAX_STAGE_CHANGES:
        raise InputError(
            f"{location}: changes must list up to {limits.MAX_STAGE_CHANGES}. {example}"
        )
    steps = [0]
    for change in changes:
        if not isinstance(change, Mapping) or set(change) != {"step", "maze"}:
            raise InputError(
                f"{location}: a change must have exactly the keys step and maze. {example}"
            )
        if (step := parse_bounded_int(change["step"], steps[-1] + 1, 10**15)) is None:
            raise InputError(
                f"{format_key_location(change, 'step', name)}: step is "
                f"{quote_value(change['step'])}. Write an integer above {steps[-1]}, with the "
                "changes in order."
            )
        steps.append(step)
    return steps[1:]
