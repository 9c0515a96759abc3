"""Read a transition CSV: a header, then one row per transition."""

import csv
import io
import logging
import re
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from qmaze.config.validators import BOOLEAN, REWARD
from qmaze.errors import InputError, quote_value, suggest_match
from qmaze.mdp.model import MDP, BoolArray
from qmaze.mdp.readers.builder import (
    build_mdp_from_table,
    find_absorbing_states,
    reject_terminal_transitions,
)
from qmaze.mdp.readers.format_detection import COLUMN_ALIASES, CsvHeader, resolve_column_name
from qmaze.mdp.readers.transition_table import (
    RowLocator,
    TransitionTable,
    build_transition_table,
    parse_numeric_column,
    parse_numeric_field,
)
from qmaze.mdp.readers.typos import reject_state_typos
from qmaze.utils.option_names import format_option
from qmaze.utils.unknown_keys import refuse_unknown_keys

EXAMPLE_HEADER = "state,action,next_state,probability,reward"
MAX_LISTED_TERMINALS = 20
IGNORED_LINE_PATTERN = re.compile(r"\s*(#|```|$)")
MARKDOWN_SEPARATOR = re.compile(r"[\s|:]*-[-\s|:]*")
GROUPED_INTEGER = re.compile(r"[-+\N{MINUS SIGN}]?[1-9]\d{0,2}[.,]\d{3}")
SETTING_LINE_PATTERN = re.compile(r"\W*(gamma|discount|start|initial|terminal)\b", re.IGNORECASE)


def read_csv_mdp(text: str, name: str, header: CsvHeader) -> MDP:
    """Return the MDP in `text`. The start is the first nonterminal state that has a row."""
    columns, locate_row = split_columns(text, name, header)
    if "reward" not in columns:
        logging.getLogger("qmaze").info(f"{name} has no reward column, so every reward is 0.")
    if header.delimiter == ";":  # the delimiter of decimal-comma locales
        convert_decimal_commas(columns, locate_row)
    for role, default in (("reward", "0"), ("probability", "1")):
        columns[role] = [cell or default for cell in columns.get(role, [""] * len(columns["from"]))]
    columns, locate_row, terminal_names = split_terminal_rows(columns, locate_row)
    table = build_transition_table(name, columns, locate_row)
    declared_terminal = np.array([state in terminal_names for state in table.state_names])
    reject_terminal_transitions(table, declared_terminal)
    terminal = find_absorbing_states(table)
    if "done" in columns:
        done = parse_numeric_column(columns["done"], "done", BOOLEAN, locate_row) > 0
        declared_terminal |= find_terminals_from_done(
            table, done | declared_terminal[table.next_state]
        )
    terminal |= declared_terminal
    start = int(table.state[terminal[table.state].argmin()])
    hint = "make the names more distinct, or declare a terminal state in a row with no action"
    reject_state_typos(table, start, declared_terminal, hint)
    reject_commented_rows(table)
    if terminal_names:
        reject_undeclared_terminals(table, declared_terminal)
    elif "done" not in columns:
        log_inferred_terminals(table)
    return build_mdp_from_table(table, terminal, start)


def convert_decimal_commas(columns: dict[str, Sequence[Any]], locate_row: RowLocator) -> None:
    """Replace decimal commas in `columns`. Reject a possible thousands separator."""
    roles = [role for role in ("reward", "probability") if role in columns]
    cells = {cell for role in roles for cell in columns[role]}
    unambiguous = "".join(cell for cell in cells if not GROUPED_INTEGER.fullmatch(cell))
    decimal_separators = {separator for separator in ".," if separator in unambiguous} or {","}
    for row, cell in enumerate(columns.get("reward", ())):
        if GROUPED_INTEGER.fullmatch(cell) and decimal_separators != {cell[-4]}:
            raise InputError(
                f"{locate_row(row)}the reward {quote_value(cell)} is ambiguous: "
                f"{quote_value(cell[-4])} could be a thousands separator or a decimal mark. Write "
                f"{cell[:-4]}{cell[-3:]} for the first, or {cell}0 for the second."
            )
    for role in roles:
        columns[role] = [cell.replace(",", ".") for cell in columns[role]]


def split_terminal_rows(
    columns: dict[str, Sequence[Any]], locate_row: RowLocator
) -> tuple[dict[str, Sequence[Any]], RowLocator, set[str]]:
    """Remove the rows that declare a terminal state: no action, no other next state, no reward."""
    is_transition = np.ones(len(columns["from"]), bool)
    for row, action in enumerate(columns["action"]):
        if not action and columns["to"][row] in ("", columns["from"][row]):
            reward = parse_numeric_field(columns["reward"][row], "reward", REWARD, locate_row(row))
            done = columns["done"][row] if "done" in columns else ""
            is_done = parse_numeric_field(done or "true", "done", BOOLEAN, locate_row(row))
            is_transition[row] = reward != 0 or not is_done
    if is_transition.all() or not is_transition.any():
        return columns, locate_row, set()
    rows = np.flatnonzero(is_transition)
    transitions: dict[str, Sequence[Any]] = {
        role: list(compress(column, is_transition)) for role, column in columns.items()
    }
    return (
        transitions,
        lambda row: locate_row(rows[row]),
        set(compress(columns["from"], ~is_transition)),
    )


def split_columns(
    text: str, name: str, header: CsvHeader
) -> tuple[dict[str, Sequence[Any]], RowLocator]:
    """Return the cells of each column by role (a key of `COLUMN_ALIASES`), and a row locator."""
    stream = io.StringIO(text, newline=None)
    for line_number in range(1, header.line_number):
        if SETTING_LINE_PATTERN.match(line := stream.readline()):
            raise InputError(
                f"{name}, line {line_number}: {quote_value(line.strip())} is above the header, and "
                f"would not be used. Remove it, and give {format_option('gamma')} or "
                f"{format_option('start')}."
            )
    reader = csv.reader(stream, delimiter=header.delimiter, skipinitialspace=True)
    cells: list[str] = []
    line_numbers: list[int] = []
    skipped_line_count = header.line_number - 1
    try:
        titles = next(reader)
        for row in reader:
            if not any(row) or (len(row) == 1 and IGNORED_LINE_PATTERN.match(row[0])):
                continue
            if header.delimiter == "|" and MARKDOWN_SEPARATOR.fullmatch("|".join(row)):
                continue
            line_numbers.append(skipped_line_count + reader.line_num)
            if len(row) != len(titles):
                row = trim_row(row, titles, f"{name}, line {line_numbers[-1]}: ")
            cells += row
    except csv.Error as error:
        raise InputError(f"{name}, line {skipped_line_count + reader.line_num}: {error}.") from None
    if not line_numbers:
        raise InputError(f"{name} has a header, but no transitions. Add a row for each.")

    columns: dict[str, Sequence[Any]] = {}
    location = f"{name}, line {header.line_number}: "
    hints = {}
    for index, title in enumerate(titles):
        column, role = list(map(str.strip, cells[index :: len(titles)])), resolve_column_name(title)
        if role in columns:
            raise InputError(f"{location}{quote_value(title)} repeats an earlier column. Keep one.")
        if role:
            columns[role] = column
        elif title.strip():
            hints[title.strip()] = f"The column names are {EXAMPLE_HEADER}."
        elif index > 0 and any(column):  # pandas and R number the rows first
            raise InputError(f"{location}column {index + 1} has no name. Name it, or remove it.")
    for role in ("from", "action", "to"):
        if role not in columns:
            unknown = "".join(
                f"unknown column {quote_value(title)}; " for title in list(hints)[:10]
            )
            raise InputError(
                f"{location}{unknown}the column {COLUMN_ALIASES[role][0]} is missing. "
                f"Use {EXAMPLE_HEADER}."
            )
    refuse_unknown_keys(hints, location.removesuffix(": "), noun="column")
    return columns, lambda row: f"{name}, line {line_numbers[row]}: "


def trim_row(row: list[str], titles: list[str], location: str) -> list[str]:
    """Drop empty cells past the last column."""
    width = len(titles)
    # A decimal comma splits a number, and shifts its fraction into an ignored last column.
    has_unread_last_column = resolve_column_name(titles[-1]) in ("note", None)
    is_shifted = has_unread_last_column and row[width - 1 : width] != [""]
    if len(row) < width or is_shifted or any(map(str.strip, row[width:])):
        raise InputError(
            f"{location}this row has {len(row)} cells, and the header has {width}. "
            "Give each column one, with a point as the decimal mark."
        )
    return row[:width]


def reject_commented_rows(table: TransitionTable) -> None:
    """Reject a row that starts with #, unless a transition enters a state with such a name."""
    has_hash = np.array([name.startswith("#") for name in table.state_names])
    if not has_hash[table.next_state].any():
        for row in np.flatnonzero(has_hash[table.state])[:1]:
            raise InputError(
                f"{table.locate_row(row)}this row starts with #, so it could be a comment or a "
                "transition. Delete the row, or the #."
            )


def reject_undeclared_terminals(table: TransitionTable, declared_terminal: BoolArray) -> None:
    is_undefined = ~declared_terminal & ~table.make_state_mask(table.state)
    for row in np.flatnonzero(is_undefined[table.next_state])[:1]:
        name = quote_value(table.state_names[table.next_state[row]])
        raise InputError(
            f"{table.locate_row(row)}{name} has no rows. "
            "Correct its spelling, or give it a row with no action, like the other terminal states."
        )


def log_inferred_terminals(table: TransitionTable) -> None:
    """Log the states without rows, because a misspelled next state also becomes terminal."""
    terminal_states = np.flatnonzero(~table.make_state_mask(table.state))
    if len(terminal_states):
        names = ", ".join(
            quote_value(table.state_names[state])
            for state in terminal_states[:MAX_LISTED_TERMINALS]
        )
        if len(terminal_states) > MAX_LISTED_TERMINALS:
            names += f" and {len(terminal_states) - MAX_LISTED_TERMINALS:,} more"
        logging.getLogger("qmaze").info(f"States with no rows are treated as terminal: {names}.")


def find_terminals_from_done(table: TransitionTable, done: BoolArray) -> BoolArray:
    """Return the mask of the states that the `done` column makes terminal."""
    is_possible = table.probability > 0
    terminal = table.make_state_mask(table.next_state[done & is_possible])
    is_continuing = ~done & is_possible & ~terminal[table.state]
    for row in np.flatnonzero(is_continuing & terminal[table.next_state])[:1]:
        name = table.state_names[table.next_state[row]]
        raise InputError(
            f"{table.locate_row(row)}entering {quote_value(name)} ends "
            "some episodes and not others. Add a separate terminal state."
        )
    for row in np.flatnonzero(
        is_continuing & ~table.make_state_mask(table.state)[table.next_state]
    )[:1]:
        name = table.state_names[table.next_state[row]]
        defined_states = (table.state_names[state] for state in np.unique(table.state))
        raise InputError(
            f"{table.locate_row(row)}{quote_value(name)} has no rows, but this row is not done. "
            f"Mark it as done, or name a state that has rows. {suggest_match(name, defined_states)}"
        )
    return terminal
