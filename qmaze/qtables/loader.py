"""Load any table as a Run, on its saved task or on a task that the user names."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from qmaze.config.schema import (
    TASK_SETTINGS,
    Settings,
    apply_defaults,
    drop_auto_settings,
    format_setting_value,
)
from qmaze.errors import InputError, MissingOptionError
from qmaze.mdp.model import BoolArray, FloatArray
from qmaze.qtables.normalization import is_numeric_npy, normalize_table, parse_action_order
from qmaze.qtables.readers import read_table_file, read_table_object
from qmaze.solvers.solver_result import RANDOM_POLICY, SolveRequest
from qmaze.storage.run_file import read_run_or_array
from qmaze.tasks.bins import copy_bins
from qmaze.tasks.loader import load_problem
from qmaze.tasks.problem import Location, Problem
from qmaze.tasks.task import Task, build_task
from qmaze.training.run import Run
from qmaze.utils.option_names import format_option
lazy from qmaze.evaluation.generalization import plan_task, select_held_out_task

# A `vin` model learns these dynamics, so they apply even with `ignore_saved_settings`.
DYNAMICS_SETTINGS = ("slip", "slip_to", "moves", "diagonal_cost")


class MissingStateError(InputError):
    """The greedy policy of a table reaches a state for which the table has no values."""

    def __init__(self, name: str, state_label: str) -> None:
        super().__init__(f"{name} has no values at {state_label}, which its greedy policy reaches.")
        self.state_label = state_label


@dataclass
class QTableLoader:
    """Loads tables. Its problem and settings override those saved with a table."""

    problem: Problem | None = None
    overrides: Settings = field(default_factory=dict)
    ignore_saved_settings: bool = False
    """`overrides` defines the whole task: saved settings are not used as defaults."""
    start: Location | None = None
    goal: Location | None = None
    action_order: str | None = None
    cached_task: Task | None = None
    allows_distribution: bool = False
    """Whether a `vin` model may be loaded on a distribution of mazes, where it has no Q-table."""

    def load(self, source: Any) -> Run:
        """Load a file, a Run, or a table in memory: an array, a list, a dict or a DataFrame."""
        return self.load_with_missing_states(source)[0]

    def load_with_missing_states(self, source: Any) -> tuple[Run, BoolArray | None]:
        """As `load`, with a mask of the states that an external table omits. Their rows are 0."""
        name = str(source) if isinstance(source, str | Path) else "table"
        loaded = read_run_if_saved(source)
        if isinstance(loaded, Run) and loaded.problem.distribution:
            return self.apply_model(loaded, name), None
        if self.problem:
            self.problem.reject_distribution()
        if isinstance(loaded, Run):
            return self.apply_overrides(loaded, name), None
        return self.load_external_table(loaded, name)

    def apply_overrides(self, loaded: Run, name: str) -> Run:
        if not (
            self.problem or self.overrides or self.ignore_saved_settings or self.start or self.goal
        ):
            return loaded
        problem = self.problem or load_problem(loaded.problem, start=self.start, goal=self.goal)
        problem = copy_bins(loaded.problem, problem)
        task = self.get_task(problem, self.get_saved_settings(loaded, problem))
        if loaded.q is None:
            saved, named = loaded.problem.simulator, task.problem.simulator
            if not (saved and named and saved.spaces == named.spaces):
                raise InputError(
                    f"{name} has weights for {loaded.problem.name}, whose observations or actions "
                    f"differ from those of {problem.name}."
                )
            return replace(loaded, task=task)
        agent_settings = {
            name: value for name, value in loaded.settings.items() if name not in TASK_SETTINGS
        }
        has_same_states = not (self.problem or self.goal) and loaded.q.shape == task.table_shape
        q = loaded.q if has_same_states else normalize_table(loaded.q, task, name, None)
        return replace(
            loaded,
            task=task,
            q=q,
            settings=agent_settings | self.get_known_settings(task, loaded.settings),
        )

    def apply_model(self, model: Run, name: str) -> Run:
        """Return the `vin` run `model` on the loader's problem, with a Q-table for one maze."""
        if self.problem is None and not self.allows_distribution:
            raise MissingOptionError(
                f"{name} is a model for any maze, and has no table of its own. Name a maze with "
                f"{format_option('maze')}."
            )
        problem = self.problem or select_held_out_task(model.task).problem.replace_start_goal(
            self.start, self.goal
        )
        trained = model.task.settings
        kept_names = DYNAMICS_SETTINGS if self.ignore_saved_settings else TASK_SETTINGS
        saved_settings = {
            key: trained[key] for key in kept_names if key in trained and problem.maze
        }
        task = self.get_task(problem, saved_settings | problem.settings)
        if problem.distribution and self.allows_distribution:
            run = replace(model, task=task)
        else:
            problem.reject_distribution()
            run = plan_task(model, task)
        for key, value in apply_defaults(trained, TASK_SETTINGS).items():
            if task.settings.get(key, value) != value:
                logging.getLogger("qmaze").warning(
                    f"{name} was trained with {key} {format_setting_value(value)} and plans for "
                    f"that, but is checked with {key} {format_setting_value(task.settings[key])}."
                )
        return run

    def load_external_table(self, source: Any, name: str) -> tuple[Run, BoolArray]:
        """Load a table that another program made, from a file or from memory."""
        if self.problem is None:
            raise MissingOptionError(
                f"{name} is not a run that qmaze saved. If it is a table from other code, "
                f"name its maze with {format_option('maze')}."
            )
        task = self.get_task(self.problem, {})
        q, mdp = self.read_external_table(source, name, task), task.mdp
        missing_mask = np.isneginf(q).all(axis=1)
        q[missing_mask[:, None] & mdp.available] = 0
        run = Run(task, q, self.get_known_settings(task, {}), origin="")
        if missing_mask.any():
            require_values_on_policy(run, missing_mask, name)
        return run, missing_mask

    def read_external_table(self, source: Any, name: str, task: Task) -> FloatArray:
        """Return the table `source` in the layout of `task`, with -inf for missing entries."""
        if isinstance(source, str | Path):
            table, columns = read_table_file(source, task)
        else:
            table, columns = read_table_object(source, name, task)
        if self.action_order and not columns:
            columns = parse_action_order(self.action_order, task.mdp.action_names)
        return normalize_table(table, task, name, columns)

    def get_saved_settings(self, run: Run, problem: Problem) -> Settings:
        """Return the task settings of `run` that apply to `problem`."""
        if self.ignore_saved_settings or (problem.maze is None) != (run.problem.maze is None):
            return {}
        if self.problem and self.problem.maze:  # the named maze's own settings take precedence
            return run.task.settings | self.problem.settings
        return run.task.settings

    def get_known_settings(self, task: Task, saved_settings: Settings) -> Settings:
        """Return the task's settings, without gamma if the table's own gamma is unknown."""
        is_gamma_given = "gamma" in drop_auto_settings(self.overrides) | task.problem.settings
        is_gamma_guessed = not is_gamma_given and saved_settings.get("gamma") != task.gamma
        return {
            name: value
            for name, value in task.settings.items()
            if name != "gamma" or not is_gamma_guessed
        }

    def get_task(self, problem: Problem, saved_settings: Settings) -> Task:
        if problem is not self.problem or saved_settings:
            return build_task(problem, saved_settings | self.overrides)
        # All tables of a gradebook share one task, which is solved once.
        self.cached_task = self.cached_task or build_task(problem, self.overrides)
        return self.cached_task


def read_run_if_saved(source: Any) -> Any:
    """Return the run or array in `source` if it names a numeric .npy file; otherwise `source`."""
    is_npy_file = isinstance(source, str | Path) and is_numeric_npy(source)
    return read_run_or_array(source) if is_npy_file else source


def require_values_on_policy(run: Run, missing_mask: BoolArray, name: str) -> None:
    """Raise MissingStateError if the greedy policy can reach a state of `missing_mask`."""
    mdp = run.task.mdp
    frontier = np.flatnonzero(mdp.start_mask).tolist()
    visited = set(frontier)
    for state in frontier:
        if missing_mask[state]:
            raise MissingStateError(name, run.problem.format_state(state))
        pair = state, run.policy[state]
        successors = set(mdp.next_state[pair][mdp.probability[pair] > 0].tolist()) - visited
        visited |= successors
        frontier += sorted(successor for successor in successors if mdp.nonterminal_mask[successor])


def attach_policy(request: SolveRequest, source: Any, task: Task) -> SolveRequest:
    """Return `request` with the policy to evaluate: None, "random", or a table's greedy policy."""
    if source is None:
        return request
    if isinstance(source, str) and source.lower() == RANDOM_POLICY:
        return request._replace(policy_name=RANDOM_POLICY)
    table_loader = QTableLoader(task.problem, ignore_saved_settings=True, cached_task=task)
    run, missing_mask = table_loader.load_with_missing_states(source)
    name = str(source) if isinstance(source, str | Path) else "table"
    if missing_mask is not None and (missing_mask & task.mdp.relevant_mask).any():
        state = int((missing_mask & task.mdp.relevant_mask).argmax())
        raise InputError(f"{name} has no values at {task.problem.format_state(state)}.")
    return request._replace(policy_name=name, policy=run.policy)
