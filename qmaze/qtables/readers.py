"""Read a Q-table that another program saved. Reading a file never executes code."""

import json
import re
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from qmaze import limits
from qmaze.errors import InputError, quote_value
from qmaze.qtables.csv_reader import ExternalTable, parse_table_rows, read_csv_table
from qmaze.qtables.normalization import find_action_index, get_accepted_shapes
from qmaze.tasks.task import Task
from qmaze.utils.file_formats import FileFormat, read_file_format
from qmaze.utils.files import decode_text, read_input_bytes, resolve_path
from qmaze.utils.numpy_files import NumpyFileError, read_npz
from qmaze.utils.option_names import format_option

# The command does not contain the file's name, because users paste it into a shell.
PICKLE_CONVERSION_COMMAND = (
    'python -c "import json, numpy as n; '
    "q = n.array(n.load('q.pkl', allow_pickle=True)).tolist(); "
    "json.dump({str(s): q[s] for s in q} if isinstance(q, dict) else q, open('q.json', 'w'), "
    'default=lambda a: a.tolist())"'
)
TABLE_KEYS = ("q", "q_table", "qtable", "q_values", "table")
# The keys of a DataFrame that was saved with orient="split".
PANDAS_SPLIT_KEYS = {"columns", "index", "data"}
# A state-action key, such as `((0, 1), 'up')`, `(3, 1)` or `0,1|up`.
PAIR_KEY_PATTERN = re.compile(r"""['"]?(.+?)['"]?\s*[,|:]\s*['"]?([^,|:'"()]+)['"]?""")


def read_table_file(path: str | Path, task: Task) -> ExternalTable:
    """Read a table from a `.npz`, JSON or CSV file."""
    file_format = read_file_format(path)
    if file_format is FileFormat.PICKLE:
        raise InputError(
            f"{path} is a pickle, and opening one can run code. Its author can convert it, "
            f"as q.pkl, with: {PICKLE_CONVERSION_COMMAND}"
        )
    if file_format is FileFormat.ZIP:
        return _read_npz(path, task), None
    text = decode_text(read_input_bytes(path, limit=limits.MAX_CSV_TABLE_BYTES), path)
    text = re.sub(r"(?m)^(```|//).*", "", text)
    if not text.lstrip().startswith(("[", "{")):
        return read_csv_table(text, str(path), task)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
    return read_table_object(document, str(path), task)


def _read_npz(path: str | Path, task: Task) -> np.ndarray:
    """Return the array with an accepted shape. If several match, prefer a key in `TABLE_KEYS`."""
    try:
        arrays = read_npz(resolve_path(path), limits.MAX_FILE_BYTES, numeric_only=True)
    except NumpyFileError as error:
        raise InputError(f"{path} cannot be read: {error}. Save the table as .npy.") from None
    if not arrays:
        raise InputError(f"{path} holds no array of numbers. Save the table as .npy or as CSV.")
    matching_keys = [
        key for key, array in arrays.items() if array.shape in get_accepted_shapes(task)
    ]
    keys = (
        [key for key in matching_keys if key.lower() in TABLE_KEYS] or matching_keys or list(arrays)
    )
    if len(keys) > 1:
        raise InputError(f"{path} holds {len(keys)} arrays. Name the table `q`, or save it alone.")
    return arrays[keys[0]]


def read_table_object(value: Any, name: str, task: Task) -> ExternalTable:
    """Read an array, nested lists, a dict, a list of records or a DataFrame."""
    if hasattr(value, "to_csv"):
        return read_csv_table(value.to_csv(), name, task)
    if isinstance(value, dict) and {"columns", "data"} <= value.keys() <= PANDAS_SPLIT_KEYS:
        return parse_table_rows(_convert_split_to_rows(value, name), name, task)
    if isinstance(value, dict):
        table_keys = [key for key in value if str(key).lower() in TABLE_KEYS]
        # A table stored beside its settings, unless `q` is the name of a state.
        if len(table_keys) == 1 and table_keys[0] not in task.mdp.state_names:
            if action_keys := [key for key in value if "action" in str(key).lower()]:
                raise InputError(
                    f"{name} has {action_keys[0]!r} beside its table. Save the table alone, and "
                    f"give the order of its columns with {format_option('action_order')}."
                )
            value = value[table_keys[0]]
    if isinstance(value, dict) and all(isinstance(entry, Real) for entry in value.values()):
        return parse_table_rows(_convert_pairs_to_rows(value, name), name, task)
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        rows = _add_missing_actions(list(value.values()), task.mdp.action_names)
        return parse_table_rows(_convert_to_rows(list(map(str, value)), rows, name), name, task)
    try:
        return np.array(value, np.float64), None
    except ValueError, TypeError, OverflowError:
        raise InputError(f"{name} is not a table of numbers in rows of one length.") from None


def _convert_pairs_to_rows(values: dict[Any, Any], name: str) -> dict[int, list[str]]:
    """Convert a dict with (state, action) keys to the rows of a long-format table."""
    rows = [["state", "action", "value"]]
    for key, value in values.items():
        text = re.sub(r"np\.int\d+\((\d+)\)", r"\1", str(key))
        is_wrapped = text[:1] + text[-1:] in ("()", "[]")
        if not (pair := PAIR_KEY_PATTERN.fullmatch(text[1:-1] if is_wrapped else text)):
            raise InputError(
                f"{name}: {quote_value(key)} has a single value, but is not a (state, action) "
                "pair. Give each state a list of values, one for each action."
            )
        rows.append([*pair.groups(), str(value)])
    return dict(enumerate(rows))


def _add_missing_actions(rows: list[Any], action_names: tuple[str, ...]) -> list[Any]:
    """If `rows` are dicts by action, add each action that none of them names, with no value."""
    if not rows or not all(isinstance(row, dict) for row in rows):
        return rows
    keys = {str(key) for row in rows for key in row}
    actions = {find_action_index(key, action_names) for key in keys}
    if None in actions:
        return rows
    missing = [name for action, name in enumerate(action_names) if action not in actions]
    return [rows[0] | dict.fromkeys(missing), *rows[1:]]


def _convert_split_to_rows(parts: dict[str, Any], name: str) -> dict[int, list[str]]:
    if not all(isinstance(part, list) for part in parts.values()):
        raise InputError(f"{name}: {', '.join(parts)} must each be a list, as pandas saves them.")
    labels = parts.get("index", range(len(parts["data"])))
    if len(labels) != len(parts["data"]):
        raise InputError(f"{name}: its index and its data differ in length.")
    return _convert_to_rows(["", *map(str, labels)], [parts["columns"], *parts["data"]], name)


def _convert_to_rows(labels: list[str], rows: list[Any], name: str) -> dict[int, list[str]]:
    """Convert labelled rows to the cells of a CSV file, by line number."""
    if all(isinstance(row, dict) for row in rows):
        titles = list(dict.fromkeys(title for row in rows for title in row))
        if len(titles) * len(rows) > limits.MAX_CSV_TABLE_BYTES:
            raise InputError(f"{name}: its rows do not all name the same actions.")
        labels, rows = ["", *labels], [titles, *([row.get(key) for key in titles] for row in rows)]
    if not all(isinstance(row, list | tuple | np.ndarray) for row in rows):
        raise InputError(f"{name} must give each state a list of values, one for each action.")
    lines = enumerate(zip(labels, rows, strict=True), 1)
    return {line: [label, *map(str, row)] for line, (label, row) in lines}
