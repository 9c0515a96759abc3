"""Detect the type of a problem source, and call its reader."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from qmaze import limits
from qmaze.config.schema import Settings, select_task_settings
from qmaze.errors import InputError
from qmaze.maze.model import Maze
from qmaze.maze.readers.legend import format_legend
from qmaze.maze.readers.loader import read_maze, read_maze_array
from qmaze.mdp.gym.labels import identify_toy_text_class
from qmaze.mdp.readers.format_detection import (
    MDP_FORMATS,
    is_array_pair,
    is_mdp_dict,
    is_nested_table,
)
from qmaze.mdp.readers.loader import try_read_mdp
from qmaze.tasks.problem import GymnasiumInfo, Location, Problem, to_position
from qmaze.tasks.task import Task, build_task
from qmaze.utils.files import check_size_limit, read_input_bytes
from qmaze.utils.option_names import format_option
from qmaze.utils.unknown_keys import IGNORED_KEYS, KeyNames, skip_keys
lazy from qmaze.mdp.gym.factory import find_time_limit, make_gym_environment
lazy from qmaze.mdp.gym.reader import (
    DEFAULT_GAMMA,
    NoExactModelError,
    build_mdp_from_gym,
    read_nested_table,
)
lazy from qmaze.mdp.gym.simulator import make_simulator
lazy from qmaze.mdp.gym.validation import get_space_start
lazy from qmaze.mdp.readers.arrays import build_mdp_from_arrays
lazy from qmaze.mdp.readers.json_yaml import build_mdp_from_document
lazy from qmaze.tasks.distribution_loader import load_directory_problem, load_random_problem

# The largest problem file whose task `load_task` caches.
MAX_CACHED_BYTES = 2000
# Errors of the maze reader that an MDP in an unsupported format also causes.
NUMERIC_ERROR = re.compile(r"number=|unknown symbol '-?[\d.]+'|no maze\.")


def load_problem(
    source: Any,
    *,
    start: Location | None = None,
    goal: Location | None = None,
    legend: str | Mapping[Any, str] | None = None,
    ignore_keys: KeyNames = None,
) -> Problem:
    """Load a problem from any supported source. `qmaze.load_problem` documents the arguments."""
    with skip_keys(ignore_keys):
        return read_source(source, start, goal, format_legend(legend))


def read_source(
    source: Any, start: Location | None, goal: Location | None, legend: str | None
) -> Problem:
    if legend is not None and isinstance(source, Problem | Maze):
        raise InputError("This problem is already loaded, so legend does not apply.")
    if isinstance(source, Problem):
        return source if start is None and goal is None else source.replace_start_goal(start, goal)
    if isinstance(source, Maze):
        return load_problem(Problem("maze", source), start=start, goal=goal)

    if hasattr(source, "unwrapped") or (isinstance(source, str) and source.startswith("gym:")):
        problem = load_gym_problem(source)
    elif isinstance(source, str) and source.startswith("random:"):
        problem = load_random_problem(source)
    elif is_directory(source):
        problem = load_directory_problem(Path(source), partial(load_problem, legend=legend))
        return problem.replace_start_goal(start, goal)
    elif is_mdp_dict(source):
        problem = Problem("dict", *build_mdp_from_document(source, "dict"))
    elif is_nested_table(source):
        problem = Problem("P", read_nested_table(source, "P"))
    elif is_array_pair(source):
        problem = Problem("arrays", build_mdp_from_arrays(source[0], source[1], "arrays"))
    elif not isinstance(source, str | Path):
        maze = read_maze_array(
            source, "array", start=to_position(start), goal=to_position(goal), legend=legend
        )
        return Problem("array", maze)
    else:
        return read_problem(*read_problem_source(source), start, goal, legend)
    return reject_legend(problem, legend).replace_start_goal(start, goal)


def is_directory(source: Any) -> bool:
    # Unlike `Path.is_dir`, this is False for an empty string.
    return isinstance(source, str | Path) and os.path.isdir(source)  # noqa: PTH112


def read_problem(
    name: str,
    content: bytes,
    start: Location | None = None,
    goal: Location | None = None,
    legend: str | None = None,
) -> Problem:
    if (mdp_and_gamma := try_read_mdp(content, name)) is not None:
        return reject_legend(Problem(name, *mdp_and_gamma), legend).replace_start_goal(start, goal)
    check_size_limit(content, name, limits.MAX_FILE_BYTES)
    try:
        maze = read_maze(
            content, name, start=to_position(start), goal=to_position(goal), legend=legend
        )
    except InputError as error:
        if legend is None and NUMERIC_ERROR.search(str(error)):
            error.args = (f"{error} It was read as a maze. An MDP must be {MDP_FORMATS}.",)
        raise
    return Problem(name, maze)


def reject_legend(problem: Problem, legend: str | None) -> Problem:
    if legend is not None:
        raise InputError(
            f"{problem.name} is not a maze, so {format_option('legend')} does not apply."
        )
    return problem


def load_task(source: Any, overrides: Settings) -> Task:
    """Load a task. The last small file is cached, so that a loop parses and solves it once."""
    is_file = isinstance(source, str | Path) and not is_directory(source)
    if not is_file or str(source).startswith(("gym:", "random:")):
        return build_task(load_problem(source), overrides)
    name, content = read_problem_source(source)
    task_settings = tuple(select_task_settings(overrides).items())
    read_task = (
        read_task_cached if len(content) <= MAX_CACHED_BYTES else read_task_cached.__wrapped__
    )
    return read_task(name, content, task_settings, IGNORED_KEYS.get())


@lru_cache(maxsize=1)
def read_task_cached(
    name: str,
    content: bytes,
    task_settings: tuple[tuple[str, Any], ...],
    ignored_keys: tuple[str, ...],
) -> Task:
    """Parse a problem and build its task. `ignored_keys` is only part of the cache key."""
    return build_task(read_problem(name, content), dict(task_settings))


def read_problem_source(source: str | Path) -> tuple[str, bytes]:
    """Return the name that messages use for `source`, and its content."""
    if "\n" in str(source):
        return "text", str(source).encode()
    name = "standard input" if source == "-" else str(source)
    return name, read_input_bytes(source, limit=limits.MAX_MDP_BYTES)


def load_gym_problem(source: Any) -> Problem:
    """Load `gym:ID`, or an environment object."""
    name, environment = (
        (source, make_gym_environment(source))
        if isinstance(source, str)
        else ("environment", source)
    )
    try:
        mdp, simulator = build_mdp_from_gym(environment, name), None
    except NoExactModelError as error:
        simulator = make_simulator(environment, name, error.reason)
        mdp = simulator.build_placeholder_mdp()
    problem = Problem(name, mdp, DEFAULT_GAMMA, simulator, identify_toy_text_class(environment))
    if simulator:
        return problem
    starts = (get_space_start(environment.unwrapped, name) for name in ("observation", "action"))
    return replace(problem, gym_info=GymnasiumInfo(find_time_limit(environment), *starts))
