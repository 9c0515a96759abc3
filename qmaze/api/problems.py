"""Public functions that load, generate and wrap problems."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from qmaze.api.results import Maze, Problem, convert_dataclass, make_public_problem
from qmaze.errors import InputError
from qmaze.tasks import loader
from qmaze.tasks.problem import Location
from qmaze.tasks.problem import Problem as BaseProblem
from qmaze.utils.option_names import wrap_api_function
from qmaze.utils.optional_dependencies import import_optional
from qmaze.utils.unknown_keys import KeyNames
lazy from qmaze import environment
lazy from qmaze.maze import generator


@wrap_api_function
def load_problem(
    source: Any,
    *,
    start: Location | None = None,
    goal: Location | None = None,
    legend: str | Mapping[Any, str] | None = None,
    ignore_keys: KeyNames = None,
) -> Problem:
    """Load a maze, an MDP or an environment, and log the reader's notes to the logger "qmaze".

    Args:
        source: A path, `sample:NAME`, `gym:ID`, text that contains a line break, an array or list
            of rows, a generated maze, a dict in the format of a problem file, a pair `(P, R)`,
            a Gymnasium environment, or a distribution of mazes: `random:ROWSxCOLS` or a directory.
        start: The start cell as `(row, col)`, or the name of an MDP's start state.
        goal: The goal cell as `(row, col)`.
        legend: The meaning of a maze's symbols, such as `"0=wall,1=free"` or `{"x": "pit"}`.
        ignore_keys: Unknown keys of the file to skip. Any other unknown key is an error.

    Returns:
        The problem.
    """
    problem = loader.load_problem(
        source, start=start, goal=goal, legend=legend, ignore_keys=ignore_keys
    )
    log_reader_notes(source, problem)
    return make_public_problem(problem)


@wrap_api_function
def generate(
    rows: int, cols: int, *, seed: int, style: str = "corridors", loops: float = 0.0
) -> Maze:
    """Generate a solvable maze that starts at the top left and ends at the bottom right.

    Args:
        rows: The number of rows.
        cols: The number of columns.
        seed: The random seed. The same arguments give the same maze.
        style: `"corridors"` (long passages), `"branches"` (short ones) or `"obstacles"`.
        loops: The fraction of inner walls to remove, which adds alternative paths.

    Returns:
        The maze, which every function accepts as a problem.
    """
    maze = generator.generate(rows, cols, seed=seed, style=style, loops=loops)
    return convert_dataclass(maze, Maze)


@wrap_api_function
def make_env(
    problem: Any,
    config: str | Path | None = None,
    *,
    render_mode: str | None = None,
    max_episode_steps: int | None = None,
    ignore_keys: KeyNames = None,
    **settings: Any,
) -> environment.MazeEnv:
    """Make a Gymnasium environment from a maze or an MDP.

    Args:
        problem: Anything that `load_problem` accepts.
        config: A YAML config. Only its task settings and `max_steps` are used.
        render_mode: The Gymnasium render mode.
        max_episode_steps: Truncate episodes at this length. The same setting as `max_steps`.
        ignore_keys: Unknown keys of the config or problem file to skip.
        **settings: Task settings, such as `slip`, and `max_steps`. They override `config`.

    Returns:
        The unwrapped environment.
    """
    gymnasium = import_optional("gymnasium", "gym", "make_env")
    if max_episode_steps is not None:
        if "max_steps" in settings:
            raise InputError("max_episode_steps and max_steps are the same setting. Keep one.")
        settings["max_steps"] = max_episode_steps
    maze_env: environment.MazeEnv = gymnasium.make(
        environment.ENV_ID,
        problem=load_problem(problem, ignore_keys=ignore_keys),
        config=config,
        render_mode=render_mode,
        ignore_keys=ignore_keys,
        **settings,
    ).unwrapped
    return maze_env


def log_warnings(messages: Iterable[str]) -> None:
    for message in messages:
        logging.getLogger("qmaze").warning(message)


def log_reader_notes(source: Any, problem: BaseProblem) -> None:
    """Log the notes of `problem`, unless `source` is a Problem, which was logged when loaded."""
    if problem.maze and not isinstance(source, BaseProblem):
        log_warnings(problem.maze.notes)
