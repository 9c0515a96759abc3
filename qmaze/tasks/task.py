"""A task: a problem with its rewards and discount factor."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qmaze.config.schema import (
    SETTING_GROUPS,
    SETTINGS,
    Settings,
    apply_defaults,
    drop_auto_settings,
    select_task_settings,
)
from qmaze.envs.spec import TabularEnvSpec, build_env_spec
from qmaze.errors import InputError
from qmaze.maze.model import Maze
from qmaze.mdp.cell_effects import count_states
from qmaze.mdp.from_maze import build_mdp_from_maze
from qmaze.mdp.model import MDP
from qmaze.solvers.solution import Solution, solve_mdp
from qmaze.tasks.discount import choose_gamma, is_horizon_too_short, list_higher_gammas
from qmaze.tasks.maze_settings import resolve_maze_settings
from qmaze.tasks.problem import Problem
lazy from qmaze.envs.probe import EnvProbe, estimate_env_spec
lazy from qmaze.mdp.gym.reader import NoExactModelError

FROZEN_LAKE_HINT = (
    "Use its own options: reward_schedule=(GOAL,HOLE,STEP), is_slippery= and success_rate=, as in "
    '"gym:FrozenLake-v1,reward_schedule=(1,0,-1)".'
)


@dataclass(frozen=True, eq=False)
class Task:
    problem: Problem
    settings: Settings
    """Gamma and, for a maze, the rewards and dynamics."""

    @property
    def gamma(self) -> float:
        self.problem.reject_distribution()
        return float(self.settings["gamma"])

    @cached_property
    def mdp(self) -> MDP:
        self.problem.reject_distribution()
        source = self.problem.source
        return build_mdp_from_maze(source, self.settings) if isinstance(source, Maze) else source

    @cached_property
    def stages(self) -> list[tuple[int, MDP]]:
        """(first step, MDP) for each stage of a nonstationary maze. Evaluation uses the last."""
        if (maze := self.problem.maze) is None:
            return [(0, self.mdp)]
        previous_stages = [
            (stage.start_step, build_mdp_from_maze(stage, self.settings))
            for stage in maze.previous_stages
        ]
        return [*previous_stages, (maze.start_step, self.mdp)]

    @property
    def table_shape(self) -> tuple[int, int]:
        """The state and action counts, computed without building a maze's transitions."""
        if maze := self.problem.maze:
            return count_states(maze), self.settings.get("moves", SETTINGS["moves"].default)
        return self.mdp.state_count, self.mdp.action_count

    @property
    def has_model(self) -> bool:
        """True if the transition model is known, so that optimality can be checked exactly."""
        return self.problem.simulator is None and self.problem.distribution is None

    def require_model(self) -> None:
        self.problem.reject_distribution()
        if simulator := self.problem.simulator:
            raise NoExactModelError(self.problem.name, simulator.no_model_reason)

    @cached_property
    def probe(self) -> EnvProbe:
        """Properties of an environment without a transition table, estimated by sampling it."""
        return estimate_env_spec(self.problem.name, self.problem.simulator)

    @cached_property
    def solution(self) -> Solution:
        self.require_model()
        return solve_mdp(self.mdp, self.gamma)

    @cached_property
    def spec(self) -> TabularEnvSpec:
        if self.problem.distribution:
            example = Problem(self.problem.name, self.problem.source)
            return Task(example, resolve_task_settings(example, self.settings)).spec
        if not self.has_model:
            return self.probe.spec
        maze = self.problem.maze
        return build_env_spec(
            [mdp for _, mdp in self.stages], (maze.rows, maze.cols) if maze else None
        )

    def require_reachable_goal(self) -> None:
        start = self.mdp.start
        if self.mdp.has_goal and self.mdp.goal_distances[start] == np.inf:
            maze = self.problem.maze
            hint = maze and (maze.unreachable_hint or "qmaze show draws the maze as it was read.")
            hint = hint or "Check the transitions and terminal."
            raise InputError(
                f"{self.problem.name}: no goal can be reached from the start, "
                f"{self.problem.format_state(start)}. {hint}"
            )


def build_task(problem: Problem, overrides: Settings) -> Task:
    """Resolve gamma and the rewards. Raise InputError if no goal is reachable."""
    problem = problem.drop_settings({name for name in overrides if overrides[name] == "auto"})
    overrides = drop_auto_settings(overrides)
    task = Task(problem, resolve_task_settings(problem, overrides))
    if problem.distribution:
        return task
    task.require_reachable_goal()
    if "gamma" in overrides | problem.settings:
        return task
    return extend_discount_horizon(task, overrides)


def extend_discount_horizon(initial_task: Task, overrides: Settings) -> Task:
    """Increase gamma if slip or cell rewards make episodes longer than the state count implies."""
    maze = initial_task.problem.maze
    has_costs = maze and any(cell_type.reward is not None for cell_type in maze.cell_types)
    has_uneven_costs = initial_task.mdp.is_stochastic or has_costs
    if not (
        has_uneven_costs
        and initial_task.mdp.has_goal
        and is_horizon_too_short(initial_task.solution)
    ):
        return initial_task
    for gamma in list_higher_gammas(initial_task.gamma):
        task = Task(
            initial_task.problem,
            resolve_task_settings(initial_task.problem, overrides | {"gamma": gamma}),
        )
        if not is_horizon_too_short(task.solution):
            return task
    return initial_task  # the rewards are the cause, which `collect_task_warnings` reports


def resolve_task_settings(problem: Problem, overrides: Settings) -> Settings:
    """Return the task settings of `problem`. Other keys of `overrides` are ignored."""
    source = problem.source
    if problem.distribution:
        # Gamma and the default pit_reward are resolved for each maze.
        defaults = apply_defaults({}, ("step_reward", "goal_reward", "slip"))
        return select_task_settings(defaults | problem.settings | overrides)
    if isinstance(source, Maze):
        return resolve_maze_settings(source, overrides)
    if maze_settings := overrides.keys() & SETTING_GROUPS["world"]:
        hint = "Omit that setting."
        if problem.name.startswith("gym:FrozenLake"):
            hint = FROZEN_LAKE_HINT
        raise InputError(
            f"{min(maze_settings)} applies to mazes only: {problem.name} holds its own rewards and "
            f"probabilities. {hint}"
        )
    gamma = overrides.get("gamma", problem.gamma)
    if gamma is None:
        gamma = choose_gamma(int(source.nonterminal_mask.sum()) if source.has_goal else 1)
    return {"gamma": gamma}
