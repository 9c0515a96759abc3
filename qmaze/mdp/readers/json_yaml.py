"""Read an MDP from JSON, YAML or a dict: named states and actions, and a list of transitions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qmaze import limits
from qmaze.config.validators import NULL_LITERALS, UNIT_INTERVAL
from qmaze.errors import InputError, quote_value, suggest_match
from qmaze.mdp.layout import NO_STATE, GridLayout, make_layout
from qmaze.mdp.model import MDP
from qmaze.mdp.readers.builder import build_mdp_from_table, reject_terminal_transitions
from qmaze.mdp.readers.format_detection import MDP_FORMATS
from qmaze.mdp.readers.transition_table import (
    RowLocator,
    TransitionTable,
    build_transition_table,
    parse_numeric_field,
    to_name,
)
from qmaze.mdp.readers.typos import reject_state_typos
from qmaze.utils.documents import parse_document
from qmaze.utils.fast_yaml import parse_flat_list_document
from qmaze.utils.unknown_keys import refuse_unknown_keys

EXAMPLE_TRANSITION = "- {from: s0, action: a0, to: s1, reward: -1}"
OPTIONAL_KEYS = ("terminal", "pits", "gamma", "states", "actions", "layout")
METADATA_KEYS = ("name", "title", "description", "comment", "note")
REQUIRED_TRANSITION_KEYS = ("from", "action", "to")
TRANSITION_DEFAULTS = {"reward": 0, "probability": 1}
# In a layout, these mark a cell that holds no state.
EMPTY_CELL_TOKENS = (*NULL_LITERALS, "#", ".", "-", "_", "x", "wall")


def parse_mdp_document(text: str, name: str) -> Any:
    document = parse_flat_list_document(text, "transitions", name, limits.MAX_MDP_YAML_BYTES)
    return document or parse_document(text, name, limits.MAX_MDP_YAML_BYTES)


def build_mdp_from_document(document: Any, name: str) -> tuple[MDP, float | None]:
    if isinstance(document, Mapping) and isinstance(document.get("transitions"), Mapping):
        raise InputError(
            f"{name}: transitions must be a list, with a line such as {EXAMPLE_TRANSITION}. "
            f"A nested mapping could be by state or by action. The MDP formats are {MDP_FORMATS}."
        )
    fields = validate_fields(document, f"{name}: ", ("start", "transitions"), OPTIONAL_KEYS)
    table = read_transitions(fields, name)
    state_indices = {state: index for index, state in enumerate(table.state_names)}

    def get_state_index(key: str, value: Any) -> int:
        if to_name(value) not in state_indices:
            raise InputError(
                f"{name}: {key} names {quote_value(value)}, which is in no transition. "
                + suggest_match(str(value), state_indices)
            )
        return state_indices[to_name(value)]

    def get_state_indices(key: str) -> list[int]:
        value = fields.get(key, [])
        if to_name(value) in state_indices:
            return [get_state_index(key, value)]
        if is_list(value):
            return [get_state_index(key, state) for state in value]
        return [] if str(value).lower() in NULL_LITERALS else [get_state_index(key, value)]

    pits = table.make_state_mask(get_state_indices("pits"))
    terminal = table.make_state_mask(get_state_indices("terminal")) | pits
    starts = set(get_state_indices("start"))
    if len(starts) != 1 or terminal[min(starts)]:
        raise InputError(f"{name}: start must name one state that is not terminal.")
    reject_terminal_transitions(table, terminal)
    mdp = build_mdp_from_table(table, terminal, starts.pop(), pits)
    if "states" not in fields:
        reject_state_typos(table, mdp.start, terminal, "list all state names under `states`")
    if "layout" in fields:
        mdp = replace(mdp, layout=read_layout(fields["layout"], table, state_indices))
    if str(fields.get("gamma")).lower() in NULL_LITERALS:
        return mdp, None
    return mdp, parse_numeric_field(fields["gamma"], "gamma", UNIT_INTERVAL, f"{name}: ")


def read_transitions(fields: dict[str, Any], name: str) -> TransitionTable:
    items = fields["transitions"]
    if not isinstance(items, list | tuple) or not items:
        raise InputError(
            f"{name}: transitions must be a list, with a line such as {EXAMPLE_TRANSITION}"
        )

    def locate_row(row: int) -> str:
        if line := getattr(items[row], "line", None):
            return f"{name}, line {line}: "
        return f"{name}, transition {row + 1:,}: "

    entries = normalize_keys(items, locate_row)
    columns: dict[str, Sequence[Any]] = {
        key: [entry[key] for entry in entries] for key in REQUIRED_TRANSITION_KEYS
    }
    for key, default in TRANSITION_DEFAULTS.items():
        columns[key] = [entry.get(key, default) for entry in entries]
    states, actions = (read_name_list(fields, key, name) for key in ("states", "actions"))
    return build_transition_table(name, columns, locate_row, states, actions)


def normalize_keys(entries: Sequence[Any], locate_row: RowLocator) -> Sequence[dict[str, Any]]:
    """Return `entries` with validated, lower-case keys. Valid entries are not copied."""
    required = set(REQUIRED_TRANSITION_KEYS)
    allowed = required | TRANSITION_DEFAULTS.keys()
    if all(isinstance(entry, dict) for entry in entries) and all(
        required <= set(keys) <= allowed for keys in set(map(tuple, entries))
    ):
        return entries
    return [
        validate_fields(
            entry, locate_row(row), REQUIRED_TRANSITION_KEYS, tuple(TRANSITION_DEFAULTS)
        )
        for row, entry in enumerate(entries)
    ]


def read_name_list(fields: dict[str, Any], key: str, name: str) -> list[str] | None:
    if key not in fields:
        return None
    # A set is unordered, so it cannot define indices.
    items = fields[key] if is_list(fields[key]) and not isinstance(fields[key], set) else []
    names = list(map(to_name, items))
    if not names or not all(names):
        raise InputError(f"{name}: {key} must be a list of names, not {quote_value(fields[key])}.")
    reject_duplicates(names, f"{name}: {key}")
    return names


def read_layout(value: Any, table: TransitionTable, state_indices: dict[str, int]) -> GridLayout:
    """Parse `value`: rows of state names, each a list or a space-separated string."""
    location = f"{table.name}: layout"
    lines = value.strip().splitlines() if isinstance(value, str) else value
    rows = [row.split() if isinstance(row, str) else row for row in lines] if is_list(lines) else []
    if not rows or not all(is_list(row) and len(row) for row in rows):
        raise InputError(f"{location} must be a list of rows, such as [[s0, s1], [s2, null]].")
    cells = []
    for row_number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise InputError(
                f"{location}: row {row_number} has {len(row)} cells, and row 1 has {len(rows[0])}. "
                "Write null for a cell that holds no state."
            )
        for cell in row:
            if to_name(cell) not in state_indices and str(cell).lower() not in EMPTY_CELL_TOKENS:
                raise InputError(
                    f"{location}: row {row_number} names {quote_value(cell)}, which is not a "
                    "state. Write null for an empty cell. "
                    f"{suggest_match(str(cell), state_indices)}"
                )
        cells.append([state_indices.get(to_name(cell), NO_STATE) for cell in row])
    layout_states = [
        table.state_names[state] for row in cells for state in row if state != NO_STATE
    ]
    if not layout_states:
        raise InputError(f"{location} names no state. Add state names, or omit it.")
    reject_duplicates(layout_states, location)
    return make_layout(cells, table.action_names)


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | set | range) or (
        isinstance(value, np.ndarray) and value.ndim > 0
    )


def reject_duplicates(names: list[str], location: str) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{location} names {quote_value(name)} more than once. Keep one.")


def validate_fields(
    entry: Any, location: str, required: tuple[str, ...], optional: tuple[str, ...]
) -> dict[str, Any]:
    if not isinstance(entry, Mapping):
        raise InputError(
            f"{location}expected {', '.join(required)}, but found {quote_value(entry)}."
        )
    fields = {str(key).strip().lower(): value for key, value in entry.items()}
    if len(fields) < len(entry):
        raise InputError(f"{location}a key appears twice, in different case. Keep one.")
    known_keys = required + optional
    unknown_keys = [key for key in fields if key not in known_keys + METADATA_KEYS]
    # Inside braces, YAML reads 0,5 as the value 0 and then a key 5. Ignoring it changes the number.
    for key in unknown_keys:
        if key[:1].isdigit() and fields[key] in ("", None):
            raise InputError(
                f"{location}unknown key {quote_value(key)}. Write a point for a decimal comma, and "
                "omit thousands separators."
            )
    hints = {key: suggest_match(key, known_keys) for key in unknown_keys}
    lines = {key.strip().lower(): line for key, line in getattr(entry, "lines", {}).items()}
    source = location.removesuffix(": ")
    refuse_unknown_keys(hints, source, lines if "transitions" in known_keys else None)
    for key in required:
        if key not in fields:
            raise InputError(f"{location}{key} is missing. Add it.")
    return fields
