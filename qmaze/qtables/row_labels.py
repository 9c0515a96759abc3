"""Map the row labels of a table to state indices."""

import re

import numpy as np
from numpy.typing import NDArray

from qmaze.errors import InputError, quote_value, suggest_match
from qmaze.mdp.model import WALL
from qmaze.tasks.task import Task

LabelColumn = tuple[str, list[str]]
"""A column's title in lower case, and its cells."""
StateArray = NDArray[np.int64]

LABEL_COLUMN_ALIASES = (
    dict.fromkeys(("state", "s", "cell", "position", "pos"), "state")
    | dict.fromkeys(("row", "r", "y"), "row")
    | dict.fromkeys(("col", "column", "c", "x"), "col")
    | {"held": "held"}
)
INTEGER_PATTERN = re.compile(r"(?<!\d)(\d{1,9})(?:\.0)?(?!\d)")


def resolve_row_states(
    columns: list[LabelColumn], lines: list[int], task: Task, name: str
) -> StateArray | None:
    """Return the state of each row, or None if no column labels the rows."""
    cells_by_role = {
        LABEL_COLUMN_ALIASES[title]: cells
        for title, cells in columns
        if title in LABEL_COLUMN_ALIASES
    }
    if task.problem.maze and {"row", "col"} <= cells_by_role.keys():
        label_columns = [
            cells_by_role[role] for role in ("held", "row", "col") if role in cells_by_role
        ]
    elif "state" in cells_by_role:
        label_columns = [cells_by_role["state"]]
    else:
        # In a maze, prefer the last two numeric columns, (row, col), to a leading index column.
        label_columns = [cells for _, cells in columns if _parse_numeric_labels(cells) is not None]
        label_columns = (
            label_columns[-2:] if task.problem.maze else [cells for _, cells in columns][-1:]
        )
    if not label_columns:
        return None
    states = _match_state_names(label_columns[0], lines, task, name)
    if states is None:
        numbers = [_parse_numeric_labels(cells) for cells in label_columns]
        if any(part is None for part in numbers):
            return None
        states = _match_state_indices(
            np.hstack([part for part in numbers if part is not None]), task, name
        )
    first_indices = np.unique(states, return_index=True)[1]
    if len(first_indices) < len(states):
        duplicate_index = np.setdiff1d(np.arange(len(states)), first_indices)[0]
        label = task.problem.format_state(int(states[duplicate_index]))
        raise InputError(
            f"{name}, line {lines[duplicate_index]}: a second row for {label}. Keep one."
        )
    return states


def _match_state_names(
    labels: list[str], lines: list[int], task: Task, name: str
) -> StateArray | None:
    index = {state: number for number, state in enumerate(task.mdp.state_names)}
    # A spreadsheet keeps a name such as `-1` as text by a leading apostrophe.
    states = [index.get(label, index.get(label.removeprefix("'"), -1)) for label in labels]
    if -1 not in states:
        return np.array(states)
    if max(states) >= 0 and not all(label.isdigit() for label in labels):
        unknown_index = states.index(-1)
        raise InputError(
            f"{name}, line {lines[unknown_index]}: {task.problem.name} has no state "
            f"{quote_value(labels[unknown_index])}. {suggest_match(labels[unknown_index], index)}"
        )
    return None


def _parse_numeric_labels(labels: list[str]) -> StateArray | None:
    """Return the integers in labels of one pattern, such as `7`, `s7` or `(1, 2)`."""
    try:
        floats = np.array(labels, np.float64)  # as numpy.savetxt writes them
        if ((floats >= 0) & (floats < 1e9)).all() and (floats == floats.round()).all():
            return floats.astype(np.int64)[:, None]
        return None
    except ValueError:
        stripped_labels = [re.sub(r"np\.int\d+\((\d+)\)", r"\1", label) for label in labels]
    patterns = {INTEGER_PATTERN.sub("0", label) for label in stripped_labels}
    if len(patterns) > 1 or not INTEGER_PATTERN.search(stripped_labels[0]):
        return None
    return np.array([INTEGER_PATTERN.findall(label) for label in stripped_labels], np.int64)


def _match_state_indices(numbers: StateArray, task: Task, name: str) -> StateArray:
    """Return the state of each row of `numbers`: an index or (row, col), 0-based or 1-based."""
    mdp, maze = task.mdp, task.problem.maze
    shapes: dict[int, tuple[int, ...]] = {1: (mdp.state_count,)}
    if maze:
        shapes[2] = maze.rows, maze.cols
        shapes[3] = maze.layer_count, maze.rows, maze.cols
    elif mdp.layout and mdp.layout.state_grid is not None:
        shapes[2] = mdp.layout.shape
    shape, interpretations = shapes.get(numbers.shape[1]), []
    for zero_based in (numbers, numbers - 1):
        if shape and (zero_based >= 0).all() and (zero_based < shape).all():
            states = np.ravel_multi_index(tuple(zero_based.T), shape)
            if not maze and len(shape) == 2 and mdp.layout and mdp.layout.state_grid is not None:
                states = mdp.layout.state_grid.ravel()[states]
            if states.min() >= 0:
                interpretations.append(states.astype(np.int64))

    def count_mismatches(states: StateArray) -> tuple[int, int]:
        """Return the counts of omitted nonterminal states and of listed walls."""
        omitted_count = np.count_nonzero(mdp.relevant_mask) - np.count_nonzero(
            mdp.relevant_mask[np.unique(states)]
        )
        return int(omitted_count), int(np.count_nonzero(mdp.kind[states] == WALL))

    if not interpretations:
        raise InputError(
            f"{name}: the labels of its rows are not states of {task.problem.name}. "
            "Is it the table of another maze?"
        )
    if len(interpretations) == 2 and count_mismatches(interpretations[0]) == count_mismatches(
        interpretations[1]
    ):
        raise InputError(f"{name}: its rows may count from 0 or from 1. Give every state a row.")
    best_states: StateArray = min(interpretations, key=count_mismatches)
    return best_states
