"""Read a Q-table from CSV, as NumPy, pandas, R, a spreadsheet or `qmaze show` writes it."""

import csv
import math
import re
from collections.abc import Callable

import numpy as np

from qmaze.errors import InputError, quote_value
from qmaze.qtables.normalization import count_table_rows, find_action_index
from qmaze.qtables.row_labels import LABEL_COLUMN_ALIASES, resolve_row_states
from qmaze.tasks.task import Task
from qmaze.utils.delimiters import detect_delimiter

CsvRows = dict[int, list[str]]
"""Cells by line number."""
ExternalTable = tuple[np.ndarray, list[int] | None]
"""The values, and the action of each column if a header names the columns."""

# The prefix and brackets around an action name in `# left`, `Q_left` or `Q(left)`.
ACTION_HEADER_PATTERN = re.compile(r"(?i)^(# +)?(?:q[_ ]|q[(\[](.*)[)\]]$)?")
MISSING_VALUE_TOKENS = {"", "na", "n/a", "#n/a", "<na>", "none", "null"}
# Titles of the columns of a long-format table, which has a row for each state-action pair.
ACTION_TITLES = {"action", "a"}
VALUE_TITLES = {"q", "q_value", "q value", "q-value", "qvalue", "q_val", "value", "q(s,a)"}
# Labels of a row that represents all terminal states.
TERMINAL_LABELS = {"terminal", "end", "done", "goal"}


def read_csv_table(text: str, name: str, task: Task) -> ExternalTable:
    lines = {
        line_number: line.strip(" ")
        for line_number, line in enumerate(text.replace("\N{MINUS SIGN}", "-").splitlines(), 1)
        if line.strip(" ") and not line.startswith("sep=")
    }
    nonempty_lines = [line for line in lines.values() if line.strip(" \t,;")]
    if not nonempty_lines or "\0" in text:
        raise InputError(f"{name} holds no table. Save one as .npy or as CSV.")
    separator = detect_delimiter(nonempty_lines[-1:]) or " "
    try:
        rows = {
            line_number: [cell.strip() for cell in row]
            for line_number, line in lines.items()
            for row in csv.reader([line], delimiter=separator, skipinitialspace=True)
        }
    except csv.Error as error:
        raise InputError(f"{name} is not a CSV table: {error}.") from None
    return parse_table_rows(rows, name, task, decimal_commas=separator != ",")


def parse_table_rows(
    rows: CsvRows, name: str, task: Task, decimal_commas: bool = False
) -> ExternalTable:
    """Parse cells into a table. A missing value becomes -inf, so that it is never greedy."""

    def parse_number(cell: str) -> float | None:
        try:
            return float(cell.replace(",", ".") if decimal_commas else cell)
        except ValueError:
            return -np.inf if cell.lower() in MISSING_VALUE_TOKENS else None

    rows = _transpose_if_needed(_pivot_long_format(rows, name, task), task)
    titles, rows = _split_header(rows, task, parse_number)
    terminal_labels = TERMINAL_LABELS - {state.lower() for state in task.mdp.state_names}
    rows = {line: row for line, row in rows.items() if row[0].lower() not in terminal_labels}
    nonempty_rows = {line: row for line, row in rows.items() if any(row)}
    if not nonempty_rows:
        raise InputError(f"{name} holds no rows of numbers. Save a table as .npy or as CSV.")
    width = len(next(iter(nonempty_rows.values())))
    for line, row in nonempty_rows.items():
        if len(row) != width:
            cause = f"{len(row)} values, but the first row has {width}"
            raise InputError(f"{name}, line {line}: {cause}.")

    # R and a printed DataFrame omit the title above the labels.
    titles = [""] * (width - len(titles)) + titles[:width]
    action_by_column = _find_action_columns(titles, task, name)
    used_columns = [
        index for index in range(width) if any(row[index] for row in nonempty_rows.values())
    ]
    value_columns = list(action_by_column) or used_columns[-task.mdp.action_count :]
    table = np.empty((len(nonempty_rows), len(value_columns)))
    for row_index, (line, row) in enumerate(nonempty_rows.items()):
        cells = [parse_number(row[index]) for index in value_columns]
        if None in cells:
            cell = row[value_columns[cells.index(None)]]
            raise InputError(f"{name}, line {line}: {quote_value(cell)} is not a number.")
        table[row_index] = cells

    labels = [
        (titles[index].lower(), [row[index] for row in nonempty_rows.values()])
        for index in used_columns
        if index < value_columns[0]
        or (index not in value_columns and titles[index].lower() in LABEL_COLUMN_ALIASES)
    ]
    try:
        states = resolve_row_states(labels, list(nonempty_rows), task, name)
    except InputError:
        # A column with an unknown title may hold a statistic, such as a visit count.
        known_labels = [
            (title, cells) for title, cells in labels if title in ("", *LABEL_COLUMN_ALIASES)
        ]
        states = resolve_row_states(known_labels, list(nonempty_rows), task, name)
    if states is None and len(nonempty_rows) < count_table_rows(task) <= len(rows):
        # A line of only separators is the row of a wall.
        states = np.flatnonzero([any(row) for row in rows.values()])
    if states is not None and states.max() < task.mdp.state_count:
        listed_rows, table = table, np.full((task.mdp.state_count, len(value_columns)), -np.inf)
        table[states] = listed_rows
    return table, list(action_by_column.values()) or None


def _pivot_long_format(rows: CsvRows, name: str, task: Task) -> CsvRows:
    """Return a row for each state, if `rows` has one for each state-action pair."""
    header, *records = [(line, row) for line, row in rows.items() if any(row)] or [(0, [])]
    titles = [title.lower() for title in header[1]]
    action_columns = [index for index, title in enumerate(titles) if title in ACTION_TITLES]
    q_columns = [index for index, title in enumerate(titles) if title in VALUE_TITLES]
    label_columns = [index for index, title in enumerate(titles) if title in LABEL_COLUMN_ALIASES]
    if not (label_columns and len(action_columns) == len(q_columns) == 1):
        return rows
    action_names = task.mdp.action_names
    action_numbers = tuple(map(str, range(len(action_names))))
    for line, row in records:
        if len(row) != len(titles):
            cause = f"{len(row)} values, but the header has {len(titles)}"
            raise InputError(f"{name}, line {line}: {cause}.")
    # Numbered actions stay numbered, so that action_order applies to them.
    if not set(action_numbers) & set(action_names) and all(
        row[action_columns[0]] in action_numbers for _, row in records
    ):
        action_names = action_numbers
    values_by_label: dict[tuple[str, ...], tuple[int, dict[int, str]]] = {}
    for line, row in records:
        label, action_text = tuple(row[index] for index in label_columns), row[action_columns[0]]
        if (action := find_action_index(action_text, action_names)) is None:
            raise InputError(
                f"{name}, line {line}: {quote_value(action_text)} is not an action. "
                f"The actions are {', '.join(task.mdp.action_names)}."
            )
        _, values = values_by_label.setdefault(label, (line, {}))
        if action in values:
            raise InputError(f"{name}, line {line}: a second value for this state and action.")
        values[action] = row[q_columns[0]]
    return {header[0]: [*(titles[index] for index in label_columns), *action_names]} | {
        line: [*label, *(values.get(action) or "-inf" for action in range(len(action_names)))]
        for label, (line, values) in values_by_label.items()
    }


def _transpose_if_needed(rows: CsvRows, task: Task) -> CsvRows:
    """Return a row for each state, if `rows` has a column for each state."""
    nonempty = [row for row in rows.values() if any(row)]
    widths, state_count = {len(row) for row in nonempty}, np.count_nonzero(task.mdp.relevant_mask)
    has_row_per_action = (
        len(nonempty) - task.mdp.action_count in (0, 1) and len(nonempty) < state_count
    )
    if not (has_row_per_action and min(widths) >= state_count and max(widths) - min(widths) <= 1):
        return rows
    padded = [[""] * (max(widths) - len(row)) + row for row in nonempty]
    return dict(enumerate(map(list, zip(*padded, strict=True)), 1))


def _split_header(
    rows: CsvRows, task: Task, parse_number: Callable[[str], float | None]
) -> tuple[list[str], CsvRows]:
    """Return the column titles, if any, and the rows below the header lines."""
    titles: list[str] = []
    last_header_line = 0
    for count, (line, row) in enumerate(rows.items()):
        values = [value for value in map(parse_number, row) if value is not None]
        is_header = _is_header(row, task, len(rows) - count)
        if not is_header and any(map(math.isfinite, values)):
            break
        word_count = len(row) - len(values)
        if is_header or word_count:
            last_header_line = line
        # A single non-numeric cell is a caption, or the label of a row that has no values.
        if is_header or word_count > 1:
            titles = [
                ACTION_HEADER_PATTERN.sub(r"\2", cell)
                for cell in (row[1:] if row[0] == "#" else row)
            ]
    return titles, {line: row for line, row in rows.items() if line > last_header_line}


def _is_header(row: list[str], task: Task, row_count: int) -> bool:
    """Return True for a comment line, or for the column numbers that pandas writes."""
    if row[0] == "#" or row[0].startswith("# "):
        return True
    column_numbers = list(map(str, range(task.mdp.action_count)))
    has_index_title = len(row) > len(column_numbers) and row[0].lower() in (
        "",
        *LABEL_COLUMN_ALIASES,
    )
    return sorted(row[-len(column_numbers) :]) == column_numbers and (
        has_index_title or row_count > count_table_rows(task)
    )


def _find_action_columns(titles: list[str], task: Task, name: str) -> dict[int, int]:
    """Return the action of each column that `titles` names, from left to right."""
    names = task.mdp.action_names
    # Of two columns for one action, the first is a label: `s` for the state, or `r` for the row.
    columns = {find_action_index(title, names): index for index, title in enumerate(titles)}
    action_by_column = {index: action for action, index in columns.items() if action is not None}
    if len(action_by_column) == len(names):
        return dict(sorted(action_by_column.items()))
    if any(len(titles[index]) > 1 for index in action_by_column) or len(action_by_column) > 2:
        raise InputError(f"{name}: the header must name each action once: {', '.join(names)}.")
    return {}
