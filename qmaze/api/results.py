"""The public result classes: the core classes with plotting, DataFrame and notebook methods."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from qmaze.errors import InputError
from qmaze.maze.model import Maze as BaseMaze
from qmaze.sweeps.results import Sweep as BaseSweep
from qmaze.tasks.problem import Problem as BaseProblem
from qmaze.training.run import Run as BaseRun
from qmaze.utils.option_names import wrap_api_function
from qmaze.utils.optional_dependencies import make_dataframe
lazy from qmaze.api import notebook
lazy from qmaze.plotting import figures
lazy from qmaze.plotting.options import RUN_PLOT_KINDS, SWEEP_PLOT_KINDS, parse_plot_options

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Maze(BaseMaze):
    """A maze that a notebook displays as a grid."""

    def _repr_html_(self) -> str:
        return notebook.render_maze_html(self)


class Problem(BaseProblem):
    """A maze, an MDP or a Gymnasium environment, as `load_problem` returns it.

    Attributes:
        name: The file name, `sample:NAME` or `gym:ID` that identifies the problem in output.
        maze: The maze, with `rows`, `cols`, `cells` and `start`; None for any other problem.
        source: The maze or the MDP.
        gamma: The discount factor that an MDP file sets, or None.
        settings: The settings that the problem's file sets.
        simulator: The wrapper of an environment that has no transition table, or None.
    """

    def _repr_html_(self) -> str:
        return notebook.render_problem_html(self)

    @wrap_api_function
    def plot(self, **options: Any) -> Figure:
        """Plot the problem as `qmaze plot` does.

        Args:
            **options: The text options `title`, `xlabel` and `ylabel`.

        Returns:
            A matplotlib `Figure`.
        """
        return figures.plot_problem(self, parse_plot_options((), **options))


class Run(BaseRun):
    """The result of `train`, `resume`, `solve` or `load_run`.

    Attributes:
        q: The Q-table, indexed `[state, action]`. In a maze, the state is `row * cols + col`.
            A policy gradient method stores action probabilities here.
        problem: The `Problem`.
        settings: The resolved hyperparameters and task settings.
        status: `"done"`, `"gave up"` (the stopping criterion was not met) or `"interrupted"`.
        optimal: Whether the greedy policy is verified optimal; None without an exact solution.
        path: The greedy path as cells or state names; None if it reaches no goal.
        moves: The length of `path`, or None.
        verdict: The optimality report: `optimal`, `moves`, `optimal_moves`, the discounted
            returns `value` and `optimal_value`, `goal_chance` and `expected_moves`.
        trial: Without an exact solution, the evaluation rollouts: `greedy_return` (undiscounted)
            and its confidence interval. Otherwise None.
        held_out: For a run on a distribution of mazes, the optimality check on held-out mazes:
            `maze_count`, `optimal_count` and `optimal_rate`. Otherwise None.
        policy: The greedy action of each state.
        values: The value of each state.
        residuals: The Bellman residual of each iteration of `solve`.
        cost: The training statistics `episodes`, `steps`, `updates`, `train_seconds`,
            `mean_reward`, `first_optimal_step` and `start_episodes`.
        log: Arrays with one entry per episode: `reward` (the undiscounted return), `steps`,
            `epsilon`, `outcome` and DQN's `loss`. None unless the run was trained.
        greedy: Evaluations of the greedy policy during training, as arrays `episode`, `step` and
            `reward` (the undiscounted return), or None.
    """

    @cached_property
    def problem(self) -> Problem:
        return make_public_problem(self.task.problem)

    def _repr_html_(self) -> str:
        return notebook.render_run_html(self)

    @wrap_api_function
    def plot(self, kind: str | None = None, sweeps: Sequence[int] = (), **options: Any) -> Figure:
        """Plot the run as `qmaze plot` does.

        Args:
            kind: `"curve"`, `"policy"`, `"visits"`, `"error"` or `"sweeps"`. By default,
                an overview.
            sweeps: The Bellman iterations of `solve` to draw, for the kind `"sweeps"`.
            **options: The other options of `qmaze plot`, such as `x`, `y`, `ylim` and `title`.

        Returns:
            A matplotlib `Figure`.
        """
        plot_options = parse_plot_options(RUN_PLOT_KINDS, kind, sweeps=sweeps, **options)
        return figures.plot_runs({"the run": self}, plot_options)

    def to_frame(self) -> Any:
        """Return a pandas `DataFrame` with one row per episode."""
        if (log := self.log) is None:
            raise InputError("to_frame needs a trained run's episodes. The Q-table is run.q.")
        columns: dict[str, Any] = {"episode": np.arange(1, len(log.steps) + 1)}
        columns |= {name: getattr(log, name) for name in ("reward", "steps", "epsilon", "outcome")}
        if log.loss.size:
            columns["loss"] = log.loss
        if self.greedy:
            greedy_returns = np.full(len(log.steps) + 1, np.nan)
            greedy_returns[self.greedy.episode] = self.greedy.reward
            columns["greedy_reward"] = greedy_returns[1:]
        return make_dataframe(columns)


class Sweep(BaseSweep):
    """The results of a hyperparameter sweep, as `sweep` and `load_sweep` return them.

    Attributes:
        folder: The results directory.
        mazes: The names of the problems.
        varied: The values of each varied setting.
        seeds: The number of runs of each combination.
        rank_by: The ranking metric.
        summaries: The statistics of each combination, by maze and then in grid order.
        files: The name under which each results file was last saved, by its default name.
    """

    __slots__ = ()

    def _repr_html_(self) -> str:
        return notebook.render_sweep_html(self)

    @wrap_api_function
    def plot(self, kind: str | None = None, **options: Any) -> Figure:
        """Plot the sweep as `qmaze plot` does.

        Args:
            kind: `"curve"`, `"heatmap"` or `"ranking"`. By default, an overview.
            **options: The other options of `qmaze plot`, such as `x`, `y`, `ylim` and `title`.

        Returns:
            A matplotlib `Figure`.
        """
        return figures.plot_sweeps([self], parse_plot_options(SWEEP_PLOT_KINDS, kind, **options))

    def to_frame(self) -> Any:
        """Return a pandas `DataFrame` with one row per run."""
        return make_dataframe(list(self.rows()))


def convert_dataclass[T](value: Any, subclass: type[T]) -> T:
    """Return an instance of `subclass` that shares the fields of the dataclass `value`."""
    if isinstance(value, subclass):
        return value
    return subclass(**{field.name: getattr(value, field.name) for field in fields(value)})


def make_public_problem(problem: BaseProblem) -> Problem:
    if problem.maze and not isinstance(problem.maze, Maze):
        problem = replace(problem, source=convert_dataclass(problem.maze, Maze))
    return convert_dataclass(problem, Problem)
