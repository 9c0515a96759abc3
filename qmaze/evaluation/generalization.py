"""Apply a value iteration network (`vin`) to mazes that it was not trained on."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from qmaze.agents.algorithms.vin.model import GridModel, deserialize_model, serialize_model
from qmaze.agents.algorithms.vin.planning import UnknownCellTypeError, compute_plan
from qmaze.errors import InputError
from qmaze.maze.cells import CellKind, CellType
from qmaze.maze.local_rules import MAX_TYPE_COUNT, UnseenCellTypeError, encode_cells
from qmaze.tasks.problem import Problem
from qmaze.tasks.task import Task, build_task
from qmaze.training.run import ResultKind, Run


def serialize_weights(model: GridModel, cell_types: tuple[CellType, ...]) -> dict[str, np.ndarray]:
    """Return `Run.weights`: the model, and the cell type that each of its indices identifies."""
    return serialize_model(model) | {
        "cell_kinds": np.array([cell_type.kind for cell_type in cell_types], np.uint8),
        "cell_rewards": np.array([cell_type.reward for cell_type in cell_types], float),
    }


def deserialize_weights(weights: dict[str, np.ndarray]) -> tuple[GridModel, tuple[CellType, ...]]:
    try:
        model = deserialize_model(weights)
        kinds, rewards = weights["cell_kinds"], weights["cell_rewards"]
        is_aligned = kinds.shape == rewards.shape == model.terminal.shape
        if not is_aligned or len(kinds) > MAX_TYPE_COUNT or np.isinf(rewards).any():
            raise ValueError("The cell types do not match the model.")
        return model, tuple(
            CellType(CellKind(kind), None if np.isnan(reward) else reward)
            for kind, reward in zip(kinds.tolist(), rewards.tolist(), strict=True)
        )
    except LookupError, TypeError, ValueError:
        raise InputError("The model's weights are corrupt. Train it again.") from None


def plan_task(run: Run, task: Task) -> Run:
    """Return a run with the Q-table that the model of `run` computes for the maze of `task`."""
    name, maze = task.problem.name, task.problem.maze
    if maze is None:
        raise InputError(f"{name} is not a maze, and a vin model applies only to mazes.")
    model, cell_types = deserialize_weights(run.weights)
    grid = encode_cells(maze, name, cell_types)
    if (action_count := len(model.attempt_probabilities)) != task.table_shape[1]:
        raise InputError(
            f"The model has {action_count} moves, and {name} has {task.table_shape[1]}. Train a "
            f"model with moves {task.table_shape[1]}."
        )
    try:
        plan = compute_plan(model, grid, task.gamma)
    except UnknownCellTypeError as error:
        raise UnseenCellTypeError(name, cell_types[error.cell_type]) from None
    if not plan.converged:
        logging.getLogger("qmaze").warning(
            f"The model's value iteration did not converge on {name} at gamma {task.gamma:.15g}, "
            "so its Q-values are approximate."
        )
    agent_settings = {
        key: run.settings[key] for key in ("algorithm", "seed") if key in run.settings
    }
    return replace(
        run,
        task=task,
        q=plan.q,
        kind=ResultKind.ACTION_VALUES,
        settings=agent_settings | task.settings,
        log=None,
        checkpoint={},
        held_out=None,
    )


def iter_test_tasks(task: Task, count: int, seed: int) -> Iterator[Task]:
    """Yield a task for each of `count` test mazes of the distribution of `task`."""
    assert task.problem.distribution
    for maze in task.problem.distribution.iter_test_mazes(count, seed):
        name = f"{task.problem.name} ({maze.format_description})"
        yield build_task(Problem(name, replace(maze, settings={})), task.settings)


def select_held_out_task(task: Task) -> Task:
    """Return `task` with only the mazes of its distribution that training never uses."""
    assert task.problem.distribution
    problem = replace(task.problem, distribution=task.problem.distribution.held_out)
    return Task(problem, task.settings)
