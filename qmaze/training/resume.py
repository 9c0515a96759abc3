"""Restore a trainer from a saved run."""

from dataclasses import replace
from typing import Any

from qmaze import limits
from qmaze.config.schema import (
    LENGTH_SETTINGS,
    STOPPING_SETTINGS,
    Settings,
    drop_auto_settings,
    format_setting_value,
    has_run_length,
)
from qmaze.config.validators import UserCodeReference
from qmaze.errors import InputError, quote_value
from qmaze.tasks.bins import copy_bins
from qmaze.tasks.loader import load_problem
from qmaze.tasks.task import Task
from qmaze.training import checkpoint
from qmaze.training.config_resolver import resolve_config
from qmaze.training.episode_loop import NOT_REACHED, STATUS_DONE
from qmaze.training.factory import create_trainer
from qmaze.training.overrides import resolve_user_code
from qmaze.training.run import DONE, Run
from qmaze.training.trainer import Trainer
from qmaze.utils.option_names import format_option
from qmaze.utils.shell import quote_shell_argument
lazy from qmaze.mdp.gym.factory import is_builtin_environment


def restore_trainer(run: Run, overrides: Settings, name: str, environment: Any = None) -> Trainer:
    """Resume `run`. `episodes`, `steps` and `step_budget` are added to its completed counts."""
    if run.log is None or checkpoint.POSITION_KEY not in run.checkpoint:
        raise make_not_resumable_error(name)
    task, overrides = restore_task(run.task, environment, name), drop_auto_settings(overrides)
    for key in sorted(overrides.keys() - STOPPING_SETTINGS):
        if not is_same_setting(overrides[key], run.settings.get(key)):
            raise InputError(
                f"A resumed run keeps its settings, and {name} has {key} "
                f"{format_setting_value(run.settings.get(key))}. "
                f"Only {', '.join(STOPPING_SETTINGS)} can be changed."
            )
    settings = {
        key: value
        for key, value in (run.settings | overrides).items()
        if key not in STOPPING_SETTINGS
    }
    stopping_settings = {key: overrides[key] for key in STOPPING_SETTINGS if key in overrides}
    if not has_run_length(stopping_settings) and not stopping_settings.get("until"):
        # An unfinished run continues to its original length. A finished one repeats that length.
        stopping_settings = {
            key: run.settings[key] for key in STOPPING_SETTINGS if key in run.settings
        } | stopping_settings
    initial_table = run.checkpoint.get(checkpoint.INITIAL_TABLE_KEY)
    config = resolve_config(task, settings | stopping_settings, initial_table)
    totals, stats = config.settings, run.cost
    trainer = create_trainer(config)
    checkpoint.restore_checkpoint(trainer.runner, run.checkpoint, run.log, name)
    state, stopping_rule = trainer.state, trainer.stopping_rule
    state.train_seconds = stats.train_seconds
    milestones = stats.first_optimal_step, stats.first_optimal_update, stats.start_episodes
    state.first_optimal_step, state.first_optimal_update, state.start_episodes = (
        NOT_REACHED if count is None else int(count) for count in milestones
    )
    for callback in trainer.callbacks:
        callback.restore(run)

    for key, completed_count in zip(
        LENGTH_SETTINGS, (state.episode_count, trainer.step_count), strict=True
    ):
        if totals.get(key) and (overrides.get(key) or totals[key] <= completed_count):
            totals[key] += completed_count
    if "step_budget" in totals:
        totals["step_budget"] += trainer.step_count
    if (totals["episodes"] or state.episode_count + 1) > limits.MAX_EPISODES:
        raise InputError(
            f"Resuming would exceed the limit of {limits.MAX_EPISODES:,} episodes in a run."
        )
    stopping_rule.episode_limit, stopping_rule.step_limit = config.episode_limit, config.step_limit
    if (
        stopping_rule.has_criterion
        and run.status == DONE
        and stopping_rule.check_criterion(*trainer.runner.structs)
    ):
        state.status = STATUS_DONE
    return trainer


def make_not_resumable_error(name: str) -> InputError:
    return InputError(
        f"{name} was not made by qmaze train, so there is nothing to resume. To start from its "
        "values, train on its problem with "
        f"{format_option('initial_table', quote_shell_argument(name))}."
    )


def restore_task(task: Task, environment: Any, name: str) -> Task:
    """Attach `environment` to `task`. A file neither stores code nor causes code to be imported."""
    saved_problem = task.problem
    if saved_problem.simulator is None:
        if environment is not None:
            raise InputError("A resumed run takes the maze from the saved run. Omit the problem.")
        return task
    if environment is None:
        if saved_problem.simulator.environment is not None:
            return task
        if not is_builtin_environment(saved_problem.name):
            raise InputError(
                f"{name} does not hold its environment, and qmaze never runs code because a file "
                f"names it. Give {quote_value(saved_problem.name)} again yourself: "
                f"qmaze train gym:ID --resume {quote_shell_argument(name)}, "
                "or qmaze.resume(run, environment)."
            )
    problem = copy_bins(
        saved_problem, load_problem(saved_problem.name if environment is None else environment)
    )
    both_have_ids = problem.name.startswith("gym:") and saved_problem.name.startswith("gym:")
    has_same_spaces = (
        problem.simulator and problem.simulator.spaces == saved_problem.simulator.spaces
    )
    if not has_same_spaces or (both_have_ids and problem.name != saved_problem.name):
        raise InputError(
            f"{name} was trained on another environment, {quote_value(saved_problem.name)}."
        )
    return Task(problem, task.settings)


def attach_feature_function(run: Run, features: Any) -> Run:
    """Return `run` with the code of its feature function: `features`, unless that is None."""
    if features is None:
        return run
    reference, saved = resolve_user_code("features", features), run.settings.get("features")
    if not (isinstance(saved, UserCodeReference) and is_same_setting(reference, saved)):
        raise InputError(
            f"The run has features {format_setting_value(saved)}, not {quote_value(reference)}."
        )
    return replace(run, settings=run.settings | {"features": reference})


def is_same_setting(overrides: object, saved: object) -> bool:
    """Compare user code by name only, since its file may have moved."""
    if isinstance(overrides, UserCodeReference) and isinstance(saved, UserCodeReference):
        return overrides.rpartition(":")[2] == saved.rpartition(":")[2]
    return overrides == saved
