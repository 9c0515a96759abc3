"""Convert external tables, flat or grid-shaped and in any action order, to qmaze's layout."""

import re
from pathlib import Path

import numpy as np

from qmaze.errors import InputError, quote_value
from qmaze.maze.moves import parse_move
from qmaze.mdp.model import FloatArray
from qmaze.solvers.greedy import reorder_actions
from qmaze.tasks.task import Task
from qmaze.utils.file_formats import FileFormat, read_file_format
from qmaze.utils.option_names import format_option


def is_numeric_npy(path: str | Path) -> bool:
    """Return True for a .npy file of numbers, and False for one of pickled Python objects."""
    file_format = read_file_format(path)
    if file_format in (FileFormat.PICKLE, FileFormat.ZIP):
        return False
    return file_format is FileFormat.NPY or Path(path).suffix.lower() == ".npy"


def find_action_index(word: str, names: tuple[str, ...]) -> int | None:
    """Return the index of the action named `word`, or of the one that moves in that direction."""
    if word in names:
        return names.index(word)
    for action, name in enumerate(names):
        if word.lower() == name.lower() or parse_move(word) == (parse_move(name) or ()):
            return action
    return None


def parse_action_order(text: str, names: tuple[str, ...]) -> list[int]:
    """Return the action of each column, from `left,down,right,up`, `LDRU` or `NESW`."""
    words = re.split(r"[\s,]+", text.strip())
    if len(words) == 1 and len(names) > 1:
        words = list(words[0])
    order = [action for word in words if (action := find_action_index(word, names)) is not None]
    if len(order) != len(words) or sorted(order) != list(range(len(names))):
        raise InputError(
            f"{format_option('action_order', quote_value(text))} must name each action once: "
            f"{','.join(names)}."
        )
    return order


def count_table_rows(task: Task) -> int:
    """Return the state count, without the terminal states that qmaze adds for exit actions."""
    maze = task.problem.maze
    return maze.layer_count * maze.cells.size if maze else task.mdp.state_count


def get_accepted_shapes(task: Task) -> dict[tuple[int, ...], int]:
    """Return each accepted table shape, with the index of its action axis."""
    mdp, maze = task.mdp, task.problem.maze
    grids: list[tuple[int, ...]] = [(mdp.state_count,), (count_table_rows(task),)]
    if maze:
        grids.append(
            maze.cells.shape if maze.layer_count == 1 else (maze.layer_count, *maze.cells.shape)
        )
    elif mdp.layout and mdp.layout.state_grid is not None:
        is_row_major = np.array_equal(mdp.layout.state_grid.ravel(), np.arange(mdp.state_count))
        grids += [mdp.layout.shape] if is_row_major else []
    transposed = {(mdp.action_count, *grid): 0 for grid in grids}
    return transposed | {(*grid, mdp.action_count): -1 for grid in grids}


def normalize_table(
    table: np.ndarray, task: Task, name: str, columns: list[int] | None
) -> FloatArray:
    """Return `table` in qmaze's shape and action order. `columns` is the action of each column."""
    mdp, shapes = task.mdp, get_accepted_shapes(task)
    if table.shape not in shapes:
        expected_shapes = [str(shape) for shape, axis in shapes.items() if axis == -1]
        raise InputError(
            f"{name} has shape {table.shape}, but {task.problem.name} needs "
            f"{' or '.join(expected_shapes)}. Is it the table of another maze? "
            "If rows are omitted, label the rest."
        )
    source_table = np.moveaxis(table, shapes[table.shape], -1).reshape(-1, mdp.action_count)
    q = np.zeros((mdp.state_count, mdp.action_count))
    q[: len(source_table)] = source_table
    columns = columns or list(range(mdp.action_count))
    q[~mdp.available[:, columns]] = -np.inf
    for state in np.flatnonzero(np.isnan(q).any(axis=1) & mdp.relevant_mask)[:1]:
        raise InputError(
            f"{name} holds NaN at {task.problem.format_state(state)}, so there is no greedy "
            "action. Training may have diverged. For an action that is not allowed, use -inf."
        )
    q[np.isnan(q)] = 0
    q = reorder_actions(q, columns)
    q[~mdp.nonterminal_mask] = 0
    return q
