"""Resolve a maze's gamma, rewards and dynamics from overrides, its file and the defaults."""

from collections.abc import Container

import numpy as np

from qmaze.config.schema import SETTINGS, TASK_SETTINGS, Settings, apply_defaults
from qmaze.maze.cells import CellKind
from qmaze.maze.model import Maze
from qmaze.tasks.discount import choose_gamma

# The reason that a setting can have no effect on a maze.
UNUSED_SETTING_REASONS = {
    "goal_reward": "the maze has no goal that uses the default reward",
    "pit_reward": "the maze has no pit that uses the default reward",
    "cliff_reward": "the maze has no cliff that uses the default reward",
    "diagonal_cost": "there are no diagonal moves unless moves is 8 or 9",
    "gusts": "the maze has no wind",
}


def get_unused_setting_warnings(overrides: Settings, used: Container[str]) -> list[str]:
    """Return a warning, not an error, for each unused setting: mazes may share a config."""
    return [
        f"{name} is not used: {reason}."
        for name, reason in UNUSED_SETTING_REASONS.items()
        if name not in used and overrides.get(name, "auto") not in ("auto", SETTINGS[name].default)
    ]


def resolve_maze_settings(maze: Maze, overrides: Settings) -> Settings:
    """Return the task settings that affect `maze`."""
    overrides = maze.settings | overrides
    settings = apply_defaults(overrides, TASK_SETTINGS)
    # The longest path may visit each free cell once for each pickup (key, coin or food).
    free_cell_count = max(np.count_nonzero(stage.kinds == CellKind.FREE) for stage in maze.stages)
    max_path_length = max(int(free_cell_count), 1) * (len(maze.pickups) + 1)
    settings.setdefault("gamma", choose_gamma(max_path_length))
    settings.setdefault("bump_reward", settings["step_reward"])
    settings.setdefault("pit_reward", choose_pit_reward(maze, settings, max_path_length))
    is_used_by_name = {
        "goal_reward": uses_default_reward(maze, CellKind.GOAL)
        or uses_food_completion_reward(maze),
        "pit_reward": uses_default_reward(maze, CellKind.PIT),
        "cliff_reward": uses_default_reward(maze, CellKind.CLIFF),
        "slip_to": "slip_to" in overrides,
        "moves": "moves" in overrides,
        "diagonal_cost": settings["moves"] > 4,
        "gusts": bool(maze.wind),
    }
    return {name: settings[name] for name in TASK_SETTINGS if is_used_by_name.get(name, True)}


def uses_default_reward(maze: Maze, kind: CellKind) -> bool:
    """Return True if some cell of this `kind` has no explicit reward."""
    return any(
        code in stage.cells
        for code, cell_type in enumerate(maze.cell_types)
        if cell_type.kind == kind and cell_type.reward is None
        for stage in maze.stages
    )


def uses_food_completion_reward(maze: Maze) -> bool:
    return any(
        CellKind.FOOD in stage.kinds and CellKind.GOAL not in stage.kinds for stage in maze.stages
    )


def choose_pit_reward(maze: Maze, settings: Settings, max_path_length: int) -> float:
    """Return a reward below the return of any path to the goal, so that a pit is never optimal."""
    gamma, step_reward = settings["gamma"], settings["step_reward"]
    is_stochastic = settings["slip"] or (maze.wind and settings["gusts"])
    step_rewards = [
        0,
        step_reward,
        step_reward * settings["diagonal_cost"],
        settings["bump_reward"],
    ]
    step_rewards += [
        cell_type.reward or 0
        for cell_type in maze.cell_types
        if cell_type.kind not in (CellKind.GOAL, CellKind.PIT)
    ]
    horizon = 1 / (1 - gamma) if gamma < 1 else max_path_length * (100 if is_stochastic else 1)
    goal_rewards = [
        cell_type.reward or 0 for cell_type in maze.cell_types if cell_type.kind == CellKind.GOAL
    ]
    worst_return = min(step_rewards) * horizon + min(0, settings["goal_reward"], *goal_rewards)
    # With slip the pit reward equals the return of never terminating. With a lower reward, the
    # optimal policy would never terminate, to avoid the risk.
    return float(
        min(-100, round(worst_return if is_stochastic and gamma < 1 else 2 * worst_return))
    )
