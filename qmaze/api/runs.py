"""Public functions that train, solve, grade, save and load runs."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, Unpack, overload

from qmaze.api.problems import load_problem, log_reader_notes, log_warnings
from qmaze.api.results import Run, convert_dataclass
from qmaze.config.keywords import TaskSettings, TrainingSettings
from qmaze.config.loader import load_overrides, parse_settings
from qmaze.config.schema import TASK_SETTINGS, Settings, select_task_settings
from qmaze.errors import InputError
from qmaze.solvers.solver_result import SolveRequest
from qmaze.tasks import loader
from qmaze.tasks.maze_settings import get_unused_setting_warnings
from qmaze.tasks.task import build_task
from qmaze.terminal.progress import ProgressCallback
from qmaze.training.config_resolver import resolve_config
from qmaze.training.discretization import discretize_task
from qmaze.training.factory import create_trainer
from qmaze.training.overrides import load_training_overrides
from qmaze.training.trainer import Trainer
from qmaze.utils.option_names import wrap_api_function
from qmaze.utils.unknown_keys import KeyNames, skip_keys
lazy from qmaze.evaluation.grading import Grade
lazy from qmaze.qtables.gradebook import Gradebook
lazy from qmaze.qtables.initial_table import load_initial_table
lazy from qmaze.qtables.loader import QTableLoader, attach_policy
lazy from qmaze.storage import run_file
lazy from qmaze.storage.run_writer import RunWriter, is_qmaze_output
lazy from qmaze.training.resume import (
    attach_feature_function,
    make_not_resumable_error,
    restore_trainer,
)
lazy from qmaze.training.solve import solve_task


# The first overload lets editors complete built-in settings; the second accepts custom ones.
@overload
def train(
    problem: Any,
    config: str | Path | None = None,
    *,
    initial_table: Any = None,
    ignore_keys: KeyNames = None,
    **settings: Unpack[TrainingSettings],
) -> Run: ...
@overload
def train(
    problem: Any,
    config: str | Path | None = None,
    *,
    initial_table: Any = None,
    ignore_keys: KeyNames = None,
    **settings: Any,
) -> Run: ...
@wrap_api_function
def train(
    problem: Any,
    config: str | Path | None = None,
    *,
    initial_table: Any = None,
    ignore_keys: KeyNames = None,
    **settings: Any,
) -> Run:
    """Train an agent. Warnings go to the logger "qmaze".

    Args:
        problem: Anything that `load_problem` accepts.
        config: A YAML config file, or `sample:NAME`.
        initial_table: A Q-table to start from, in any form that `check` accepts. It may be from
            another problem of the same shape. Missing entries start at `q_init`.
        ignore_keys: Unknown keys of the config or problem file to skip.
        **settings: Hyperparameters and task settings, named as in a config (`lambda_` for
            `lambda`). They override `config`.

    Returns:
        The trained run.
    """
    with skip_keys(ignore_keys):
        overrides = load_training_overrides(config, settings)
        task = discretize_task(loader.load_task(problem, overrides), overrides)
    log_reader_notes(problem, task.problem)
    table = None if initial_table is None else load_initial_table(initial_table, task)
    training_config = resolve_config(task, overrides, table)
    log_warnings(training_config.warnings)
    return train_with_progress(create_trainer(training_config))


@wrap_api_function
def resume(run: Run | str | Path, environment: Any = None, **stops: Any) -> Run:
    """Resume training from a run or its file.

    Args:
        run: A trained run, or the path of a saved one.
        environment: The Gymnasium environment, for a saved run without a transition table. A file
            does not store code.
        **stops: New stopping settings. `episodes` and `steps` count from where `run` stopped.

    Returns:
        The continued run.
    """
    if not isinstance(run, Run) and Path(run).is_file() and not is_qmaze_output(Path(run)):
        raise make_not_resumable_error(str(run))
    saved_run, name = (run, "the run") if isinstance(run, Run) else (load_run(run), str(run))
    overrides = load_training_overrides(None, stops)
    return train_with_progress(restore_trainer(saved_run, overrides, name, environment))


def train_with_progress(trainer: Trainer) -> Run:
    return convert_dataclass(trainer.run([ProgressCallback()]), Run)


@wrap_api_function
def solve(
    problem: Any,
    config: str | Path | None = None,
    *,
    method: str | None = None,
    sweeps: int | None = None,
    threshold: float | None = None,
    policy: Any = None,
    ignore_keys: KeyNames = None,
    **settings: Unpack[TaskSettings],
) -> Run:
    """Compute the optimal action values Q* by dynamic programming.

    Args:
        problem: Anything that `load_problem` accepts.
        config: A YAML config. Only its task settings are used.
        method: `"value"` or `"policy"` iteration. By default, the fastest for the problem.
        sweeps: Stop after this many Bellman iterations, starting from zeros.
        threshold: Stop when the Bellman residual falls below this value.
        policy: `"random"` or a table, to evaluate that policy instead of finding the optimum.
        ignore_keys: Unknown keys of the config or problem file to skip.
        **settings: Task settings, such as `gamma` and `slip`. They override `config`.

    Returns:
        A run whose `q`, `values` and `residuals` hold the result.
    """
    reject_unused_settings("solve", dict(settings), TASK_SETTINGS)
    with skip_keys(ignore_keys):
        overrides = load_overrides(config, settings)
        task = build_task(load_problem(problem), overrides)
    log_warnings(get_unused_setting_warnings(overrides, task.settings))
    return convert_dataclass(
        solve_task(task, attach_policy(SolveRequest(method, sweeps, threshold), policy, task)), Run
    )


@wrap_api_function
def check(
    table: Any,
    problem: Any = None,
    config: str | Path | None = None,
    *,
    require: str = "path",
    action_order: str | Sequence[str] | None = None,
    ignore_keys: KeyNames = None,
    **settings: Any,
) -> Grade:
    """Grade a Q-table against the exact solution.

    Args:
        table: A file, a run, an array, a dict or a pandas DataFrame.
        problem: Anything that `load_problem` accepts, or a directory that has a maze with the
            table's file stem or directory name. By default, the problem of a saved run.
        config: A YAML config. Only its task settings and `tolerance` are used.
        require: What must be optimal to pass: `"path"`, `"policy"` or `"values"`.
        action_order: The action of each column, if not up, down, left, right.
        ignore_keys: Unknown keys of the config or problem file to skip.
        **settings: Task settings and `tolerance`. They override `config`.

    Returns:
        The grade. If `table` cannot be read, its `error` gives the cause.
    """
    reject_unused_settings("check", settings, (*TASK_SETTINGS, "tolerance"))
    with skip_keys(ignore_keys):
        overrides = load_overrides(config, settings)
    column_order = action_order if isinstance(action_order, str | None) else ",".join(action_order)

    def make_loader(source: Any) -> QTableLoader:
        return QTableLoader(
            None if source is None else loader.load_problem(source, ignore_keys=ignore_keys),
            select_task_settings(overrides),
            ignore_saved_settings=config is not None,
            action_order=column_order,
        )

    gradebook = Gradebook(make_loader, problem, require, overrides.get("tolerance"))
    (grade,) = gradebook.grade_tables([table])
    log_warnings(gradebook.notes)
    return grade


def reject_unused_settings(function_name: str, settings: Settings, used: Collection[str]) -> None:
    if unused := parse_settings(settings).keys() - used:
        raise InputError(f"{function_name} does not use {min(unused)}. It takes {', '.join(used)}.")


@wrap_api_function
def save_run(run: Run, path: str | Path, *, force: bool = False) -> dict[str, str]:
    """Save a run, with its path and its episodes as CSV files beside it.

    Args:
        run: The run to save.
        path: The `.npy` file to write.
        force: Overwrite a file that qmaze did not write.

    Returns:
        The names of the files written, under the keys `"table"`, `"path"` and `"episodes"`.
    """
    return RunWriter(path, force=force).save(run)


@wrap_api_function
def load_run(path: str | Path, *, features: Any = None) -> Run:
    """Load a run that `train`, `solve` or `save_run` saved.

    Args:
        path: The `.npy` file.
        features: The run's feature function or its `FILE.py:NAME`, for `predict` and `evaluate`.

    Returns:
        The run.
    """
    return convert_dataclass(attach_feature_function(run_file.load_run(path), features), Run)
