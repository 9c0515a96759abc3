"""Predicates that distinguish an MDP from a maze. They run on every load, so they are cheap."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from qmaze.utils.delimiters import detect_delimiter
lazy from qmaze.maze.readers.json_yaml import GRID_KEYS

MAX_HEADER_LINES = 20
TRANSITIONS_KEY_PATTERN = re.compile(r"""transitions["']?\s*:""", re.IGNORECASE)
TRANSITION_ENTRY_PATTERN = re.compile(
    r"""\b(from|action)["']?\s*:.*\n?.*\b(action|from)["']?\s*:""", re.I
)
MDP_FORMATS = (
    "a CSV with the header state,action,next_state,probability,reward; YAML or JSON with start "
    "and a list of transitions; numStates text; or arrays P and R in an .npz"
)
COLUMN_ALIASES = {
    "from": ("state", "s", "from", "fromstate", "statefrom", "currentstate", "source"),
    "action": ("action", "a"),
    "to": ("next_state", "next", "to", "tostate", "stateto", "newstate", "s'", "s2", "sprime"),
    "probability": ("probability", "prob", "p", "chance"),
    "reward": ("reward", "r"),
    "done": ("done", "terminated", "terminal"),
    "note": ("note", "notes", "comment", "comments", "remarks", "description"),
}
ALIAS_TO_COLUMN = {
    title.replace("_", ""): role for role, titles in COLUMN_ALIASES.items() for title in titles
}
ALIAS_TO_COLUMN |= {"idstatefrom": "from", "idaction": "action", "idstateto": "to"}


class CsvHeader(NamedTuple):
    line_number: int
    delimiter: str


def has_transition_keys(text: str) -> bool:
    """Return True if `text` may be an MDP document. `is_mdp_document` confirms it once parsed."""
    return bool(
        TRANSITIONS_KEY_PATTERN.search(text) or TRANSITION_ENTRY_PATTERN.search(text[:5000])
    )


def resolve_column_name(title: str) -> str | None:
    return ALIAS_TO_COLUMN.get(re.sub(r'[\s_"-]', "", title.lower()))


def find_csv_header(prefix: str) -> CsvHeader | None:
    """Return the header of a transition CSV, or else the first incomplete header, in `prefix`."""
    lines = re.split(r"\r\n?|\n", prefix)[:MAX_HEADER_LINES]
    for is_header in (is_complete_header, is_partial_header):
        for line_number, line in enumerate(lines, 1):
            if delimiter := detect_delimiter([line], ",;\t|", is_header):
                return CsvHeader(line_number, delimiter)
    return None


def find_column_roles(line: str, delimiter: str, min_length: int) -> set[str]:
    """Return the canonical name (role) of each header in `line` of `min_length` or more letters."""
    titles = (title for title in line.split(delimiter) if len(title.strip(' "')) >= min_length)
    return set(filter(None, map(resolve_column_name, titles)))


def is_complete_header(line: str, delimiter: str) -> bool:
    # A line of single letters could be a maze row.
    has_word = bool(find_column_roles(line, delimiter, min_length=2))
    return has_word and len(find_column_roles(line, delimiter, min_length=1)) >= 3


def is_partial_header(line: str, delimiter: str) -> bool:
    roles = find_column_roles(line, delimiter, min_length=2) - {"note"}
    return len(roles) >= 2 and line.count(delimiter) >= 2 and not line.startswith("#")


def is_mdp_dict(source: Any) -> bool:
    return isinstance(source, Mapping) and is_mdp_document(source)


def is_mdp_document(document: Any) -> bool:
    """Return True if `document` has transitions, even under a misspelled key, and no maze grid."""
    if not isinstance(document, Mapping):
        return is_transition_list(document)
    keys = {str(key).strip().lower() for key in document}
    # An MDP can have a `layout` too.
    if keys.intersection(GRID_KEYS) - {"layout"}:
        return any(map(is_transition_list, document.values()))
    return "transitions" in keys or any(map(is_transition_list, document.values()))


def is_transition_list(value: Any) -> bool:
    first_entry = value[0] if isinstance(value, list | tuple) and value else None
    return isinstance(first_entry, Mapping) and {"from", "action"} <= {
        str(key).lower() for key in first_entry
    }


def is_nested_table(source: Any) -> bool:
    """Return True if `source` is shaped like Gymnasium's P: {state index: {action: outcomes}}."""
    if not isinstance(source, dict) or not source:
        return False
    return all(
        isinstance(state, int | np.integer) and isinstance(actions, Mapping)
        for state, actions in source.items()
    )


def is_array_pair(source: Any) -> bool:
    """Return True if `source` is (P, R). P has three dimensions, and a maze row has one."""
    return (
        isinstance(source, tuple | list) and len(source) == 2 and count_dimensions(source[0]) == 3
    )


def count_dimensions(array: Any) -> int:
    """Return the dimension count of `array`, which may be nested lists of sparse matrices."""
    count = 0
    while is_nested(array) and len(array) and count < 5:
        array, count = array[0], count + 1
    return count + int(getattr(array, "ndim", 0))


def is_nested(array: Any) -> bool:
    is_object_array = isinstance(array, np.ndarray) and array.dtype == object and array.ndim > 0
    return is_object_array or isinstance(array, list | tuple)
