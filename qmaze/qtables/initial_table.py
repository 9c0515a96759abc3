"""Load the Q-table from which a warm-started run begins."""

from pathlib import Path
from typing import Any

import numpy as np

from qmaze.errors import InputError
from qmaze.mdp.model import FloatArray
from qmaze.qtables.loader import QTableLoader, read_run_if_saved
from qmaze.qtables.normalization import count_table_rows, normalize_table
from qmaze.tasks.task import Task
from qmaze.training.run import Run


def load_initial_table(source: Any, task: Task) -> FloatArray:
    """Return the Q-values of `source` in the layout of `task`, with -inf for missing entries.

    Args:
        source: A file, a run, an array, a dict or a pandas DataFrame, as for `qmaze.check`.
        task: The task to train on. It may differ from that of `source`, except in shape.
    """
    name = str(source) if isinstance(source, str | Path) else "initial_table"
    loaded = read_run_if_saved(source)
    if isinstance(loaded, Run):
        table = convert_run_table(loaded, task, name)
    else:
        table = QTableLoader(task.problem).read_external_table(loaded, name, task)
    if np.isposinf(table).any():
        raise InputError(f"{name} holds +inf, so training cannot start from it.")
    return table


def convert_run_table(run: Run, task: Task, name: str) -> FloatArray:
    """Return the table of `run`, without the states that were walls or terminals in its task."""
    run.require_q_values("An initial table")
    old_maze, new_maze = run.problem.maze, task.problem.maze
    if old_maze and new_maze and old_maze.cells.shape != new_maze.cells.shape:
        raise InputError(
            f"{name} is for a {old_maze.rows}x{old_maze.cols} maze, but {task.problem.name} is "
            f"{new_maze.rows}x{new_maze.cols}. An initial table needs the same shape."
        )
    table = run.q
    if run.task.has_model:
        table = np.where(run.task.spec.nonterminal[:, None], table, -np.inf)
    if old_maze and new_maze:
        table = table[: count_table_rows(run.task)]
    elif run.task.has_model and task.has_model:
        old_mdp, new_mdp = run.task.mdp, task.mdp
        table = table[find_permutation(old_mdp.state_names, new_mdp.state_names)]
        table = table[:, find_permutation(old_mdp.action_names, new_mdp.action_names)]
    return normalize_table(table, task, name, None)


def find_permutation(old_names: tuple[str, ...], new_names: tuple[str, ...]) -> list[int] | slice:
    """Return the index that reorders `old_names` to `new_names`, if they are the same names."""
    if not new_names or sorted(old_names) != sorted(new_names):
        return slice(None)
    indices = {name: index for index, name in enumerate(old_names)}
    return [indices[name] for name in new_names]
