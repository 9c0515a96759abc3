"""Serialize a Run to the records of a run file, and back."""

import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from qmaze.config.loader import parse_settings
from qmaze.config.schema import extend_schema
from qmaze.envs.base import OUTCOMES
from qmaze.errors import InputError
from qmaze.evaluation.rollout import RolloutResult
from qmaze.storage.compression import compress_arrays, decompress_arrays
from qmaze.storage.problem_records import deserialize_problem, serialize_problem
from qmaze.storage.records import (
    FileFormatError,
    check_array,
    check_format,
    read_records,
    write_records,
)
from qmaze.tasks.task import Task, resolve_task_settings
from qmaze.training.episode_loop import EpisodeLog
from qmaze.training.run import GreedyCurve, HeldOutResult, ResultKind, Run, TrainingStats
from qmaze.utils.arrays import is_in_range
from qmaze.utils.file_formats import SIGNATURE_BYTES, FileFormat, detect_file_format
from qmaze.utils.files import resolve_path
from qmaze.utils.option_names import format_option
lazy from qmaze.storage.migrations import migrate_v1_state
lazy from qmaze.storage.solver_records import deserialize_solver_result, serialize_solver_result

LOG_COLUMNS = ("reward", "steps", "epsilon", "outcome", "loss")
# Stored keys, in the order of the fields of GreedyCurve, TrainingStats and RolloutResult.
GREEDY_COLUMNS = ("episode", "step", "reward")
TRAINING_STATS_KEYS = (
    *("episodes", "steps", "updates", "train_seconds", "mean_reward"),
    *("first_optimal_step", "first_optimal_update", "start_episodes"),
)
ROLLOUT_KEYS = (
    *("greedy_return", "greedy_return_low", "greedy_return_high", "greedy_steps"),
    *("eval_episodes", "eval_truncated"),
)
HELD_OUT_KEYS = ("mazes", "optimal", "unseen_type")
# The exceptions that arise when a file's records do not match its header.
DESERIALIZATION_ERRORS = (
    ValueError,
    KeyError,
    TypeError,
    IndexError,
    AttributeError,
    RecursionError,
    zlib.error,
)


def write_run(stream: BinaryIO, run: Run, sidecar_digests: dict[str, str]) -> None:
    problem, arrays = serialize_problem(run.problem)
    arrays["visits"] = run.visits
    arrays |= {
        f"log.{name}": column for name, column in zip(LOG_COLUMNS, run.log or (), strict=False)
    }
    if run.greedy:
        arrays |= {
            f"greedy.{key}": column for key, column in zip(GREEDY_COLUMNS, run.greedy, strict=True)
        }
    arrays |= {f"learner.{name}": array for name, array in run.checkpoint.items()}
    arrays |= {f"weights.{name}": array for name, array in run.weights.items()}
    header: dict[str, Any] = {
        "made_by": run.origin,
        "status": run.status,
        "table": run.kind.value,
        "problem": problem,
        "settings": run.settings,
        "results": run.get_metrics() | dict(zip(TRAINING_STATS_KEYS, run.cost, strict=True)),
        "companion_digests": sidecar_digests,
    }
    if run.trial:
        header["results"] |= dict(zip(ROLLOUT_KEYS, run.trial, strict=True))
    if run.held_out:
        header["held_out"] = dict(zip(HELD_OUT_KEYS, run.held_out, strict=True))
    if run.solving:
        header["solving"], solver_arrays = serialize_solver_result(run.solving)
        arrays |= solver_arrays
    stored_arrays = {name: array for name, array in arrays.items() if array is not None}
    table = np.zeros(0) if run.kind == ResultKind.PARAMETERS else run.q
    if descriptors := compress_arrays(stored_arrays, len(table)):
        header["packed"] = descriptors
    write_records(stream, table, header, stored_arrays)


def read_run_or_array(path: str | Path, *, resumable: bool = False) -> Run | np.ndarray:
    """Return a saved run, or the raw array if another program wrote the file."""
    with resolve_path(path).open("rb") as stream:
        if detect_file_format(stream.read(SIGNATURE_BYTES)) is not FileFormat.NPY:
            raise InputError(f"{path} is not a .npy table. Pass a file that qmaze train wrote.")
        stream.seek(0)
        try:
            table, header, arrays = read_records(
                stream, lambda name: resumable or not name.startswith("learner.")
            )
            return table if header is None else deserialize_run(table, header, arrays)
        except DESERIALIZATION_ERRORS as error:
            cause = error if isinstance(error, FileFormatError) else FileFormatError()
            raise InputError(f"{path} cannot be read: {cause}") from None


def load_run(path: str | Path, *, resumable: bool = True) -> Run:
    """Load a run that `train` or `solve` saved. The checkpoint is read only if `resumable`."""
    loaded = read_run_or_array(path, resumable=resumable)
    if not isinstance(loaded, Run):
        raise InputError(
            f"{path} is a raw Q-table, without its maze. Specify it with {format_option('maze')}."
        )
    return loaded


def read_sidecar_digests(path: Path) -> dict[str, str]:
    """Return the SHA-256 of each CSV file as saved, by role. Empty if `path` records none."""
    with suppress(OSError, *DESERIALIZATION_ERRORS), path.open("rb") as stream:
        _, header, _ = read_records(stream, lambda name: False)
        return dict((header or {})["companion_digests"])
    return {}


def deserialize_run(q: np.ndarray, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Run:
    decompress_arrays(arrays, header.get("packed", {}))
    settings = parse_settings(header["settings"], schema=extend_schema(header["settings"]))
    check_format("auto" not in settings.values())
    problem = deserialize_problem(header["problem"], arrays)
    task = Task(problem, resolve_task_settings(problem, settings))
    kind = ResultKind(header.get("table", ResultKind.ACTION_VALUES))
    has_table = kind != ResultKind.PARAMETERS
    check_array(q, np.float64, task.table_shape if has_table else (0,))
    check_format(not np.isnan(q).any())

    log, visits = None, arrays.get("visits")
    if "log.steps" in arrays:
        log = EpisodeLog(*(arrays[f"log.{name}"] for name in LOG_COLUMNS))
        for column, dtype in zip(log, ("f8", "i8", "f8", "u1", "f8"), strict=True):
            check_array(
                column, dtype, (0,) if column is log.loss and not column.size else log.steps.shape
            )
        check_format(log.steps.ndim == 1 and is_in_range(log.outcome_code, 0, len(OUTCOMES)))
    check_format(visits is None or visits.shape == (len(q),))
    stats = TrainingStats._make(header["results"].get(key) for key in TRAINING_STATS_KEYS)
    check_format(all(isinstance(value, int | float | None) for value in stats))
    check_format(None not in (stats.episodes, stats.steps, stats.updates, stats.train_seconds))
    check_format(stats.start_episodes is None or isinstance(stats.start_episodes, int))
    checkpoint = {
        record_name.removeprefix("learner."): record
        for record_name, record in arrays.items()
        if record_name.startswith("learner.")
    }
    origin_and_status = str(header["made_by"]), str(header["status"])
    solver_result = (
        deserialize_solver_result(header["solving"], arrays, q.shape)
        if "solving" in header
        else None
    )
    greedy = deserialize_greedy_curve(arrays, log) if log and "greedy.reward" in arrays else None
    weights = {
        record_name.removeprefix("weights."): record
        for record_name, record in arrays.items()
        if record_name.startswith("weights.")
    }
    table, checkpoint = q if has_table else None, migrate_v1_state(checkpoint)
    run = Run(
        task,
        table,
        settings,
        *origin_and_status,
        stats,
        log,
        visits,
        checkpoint,
        solver_result,
        greedy,
        kind,
        weights=weights,
    )
    if problem.distribution:
        check_format(not has_table)
        return replace(run, held_out=deserialize_held_out_result(header.get("held_out")))
    return (
        run
        if task.has_model
        else replace(run, saved_rollout_result=deserialize_rollout_result(header["results"]))
    )


def deserialize_held_out_result(counts: dict[str, Any] | None) -> HeldOutResult | None:
    if counts is None:
        return None
    result = HeldOutResult(*(counts[key] for key in HELD_OUT_KEYS))
    check_format(
        all(isinstance(count, int) and 0 <= count <= result.maze_count for count in result)
    )
    check_format(result.maze_count > 0)
    return result


def deserialize_rollout_result(results: dict[str, Any]) -> RolloutResult | None:
    if results["eval_episodes"] is None:
        return None
    result = RolloutResult(*(results[name] for name in ROLLOUT_KEYS))
    check_format(all(isinstance(value, int | float) and np.isfinite(value) for value in result))
    check_format(result.greedy_return_low <= result.greedy_return_high)
    return result


def deserialize_greedy_curve(arrays: dict[str, np.ndarray], log: EpisodeLog) -> GreedyCurve:
    curve = GreedyCurve(*(arrays[f"greedy.{name}"] for name in GREEDY_COLUMNS))
    for column, dtype in zip(curve, ("i8", "i8", "f8"), strict=True):
        check_array(column, dtype, (max(curve.reward.size, 1),))
    check_format(is_in_range(curve.episode, 0, len(log.steps) + 1))
    return curve
