"""Train a batch of seeds for one combination. A `Batch` references no local files."""

import functools
import json
import pickle
import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from qmaze.config.schema import Settings, select_task_settings
from qmaze.mdp.model import FloatArray
from qmaze.sweeps.results import METRIC_PARSERS
from qmaze.sweeps.series import build_series_specs, train_and_record_series
from qmaze.sweeps.statistics import stack_run_metrics, sum_runs
from qmaze.tasks.task import Task, build_task
from qmaze.training.config import TrainingConfig
from qmaze.training.config_resolver import resolve_config
from qmaze.training.factory import create_trainer
from qmaze.training.run import GAVE_UP
from qmaze.training.snapshots import compute_snapshot_counts
from qmaze.utils.option_names import IN_API_CALL
lazy from qmaze.sweeps.batched.trainer import BatchTrainer, create_batch_trainer

MAX_CURVE_POINTS = 1000
COLUMNS = ("status", *METRIC_PARSERS)
# Of the runs that a `BatchTrainer` leaves unfinished, this many do not justify another compilation.
MAX_INTERPRETED_RUNS = 2
# The threads of a Dask worker share the cached `BatchTrainer` and the global random generators.
BATCH_LOCK = threading.Lock()


class Batch(NamedTuple):
    """The unit of work of a worker: consecutive seeds of one combination of settings."""

    pickled_problem: bytes
    overrides: Settings
    seeds: range
    should_compile: bool
    """Whether the remaining work justifies the cost of compiling."""
    recorded_metrics: tuple[str, ...] = ()
    uses_batch_trainer: bool = False
    """Whether the combination has enough runs to justify setting up a `BatchTrainer`."""
    is_api_call: bool = False
    """Whether error messages should name Python arguments instead of command-line flags."""


class BatchResult(NamedTuple):
    csv_rows: str
    """One results.csv line per run, starting at the `status` column."""
    sums: FloatArray
    """See statistics.py. Columns: `SUM_COLUMNS`, the return and length curves, then each series."""
    gave_up_count: int
    seconds: float


def get_curve_episodes(settings: Settings) -> np.ndarray:
    """Return the episode numbers of the curve's points; empty unless the episode count is fixed."""
    episodes: int = 0 if settings["until"] or settings.get("steps") else settings["episodes"]
    return compute_snapshot_counts(episodes, MAX_CURVE_POINTS)


def run_batch(batch: Batch) -> BatchResult:
    """Call `train_batch` under `BATCH_LOCK`. This is the entry point of every worker."""
    with BATCH_LOCK, IN_API_CALL.set(batch.is_api_call):
        return train_batch(batch)


def train_batch(batch: Batch) -> BatchResult:
    """Train each seed of `batch`, with a `BatchTrainer` where possible and otherwise one by one."""
    task_settings = select_task_settings(batch.overrides)
    config = get_cached_config(
        get_cached_task(batch.pickled_problem, json.dumps(task_settings)),
        pickle.dumps(batch.overrides),
    )
    curve_episodes = get_curve_episodes(config.settings)
    bin_widths = np.diff(curve_episodes, prepend=0)
    series_specs = build_series_specs(config.settings, batch.recorded_metrics)
    episode_bins = np.repeat(np.arange(len(curve_episodes), dtype=np.int32), bin_widths)
    batch_trainer = (
        get_cached_batch_trainer(config) if batch.uses_batch_trainer and not series_specs else None
    )
    run_count, start_time = len(batch.seeds), time.perf_counter()
    metrics: dict[str, list[Any]] = {name: [None] * run_count for name in COLUMNS}
    if batch_trainer:
        batched_metrics, curves = batch_trainer.train_seeds(batch.seeds, episode_bins)
        metrics |= batched_metrics
    else:
        curves = np.empty((run_count, 2, len(curve_episodes)))
    series_values = np.empty((run_count, sum(len(spec.counts) for spec in series_specs)))

    remaining_indices = [index for index, status in enumerate(metrics["status"]) if status is None]
    chunk_steps = 0
    for index in remaining_indices:
        trainer = create_trainer(
            config.replace_seed(batch.seeds[index]), records_greedy_curve=False
        )
        runner = trainer.runner
        runner.should_compile |= batch.should_compile and (
            not batch_trainer or len(remaining_indices) > MAX_INTERPRETED_RUNS
        )
        runner.chunk_steps = chunk_steps or runner.chunk_steps
        if series_specs:
            series_values[index] = train_and_record_series(trainer, series_specs)
        run, chunk_steps = trainer.run(), runner.chunk_steps
        run_metrics = run.get_metrics() | {"status": run.status}
        for name, column in metrics.items():
            column[index] = run_metrics.get(name)
        if len(curve_episodes) and run.log:
            curves[index] = [np.bincount(episode_bins, column) for column in run.log[:2]]

    if len(episode_bins) > len(curve_episodes):
        curves = curves / bin_widths
    value_arrays = stack_run_metrics(metrics), curves.reshape(run_count, -1), series_values
    lines = map(",".join, zip(*(format_column(metrics[name]) for name in COLUMNS), strict=True))
    sums, gave_up_count = (
        np.hstack(list(map(sum_runs, value_arrays))),
        metrics["status"].count(GAVE_UP),
    )
    return BatchResult("\n".join(lines), sums, gave_up_count, time.perf_counter() - start_time)


def format_column(values: list[Any]) -> Iterator[str]:
    """Return the CSV cells of `values`, formatting each distinct value only once."""
    return map({value: format_cell(value) for value in set(values)}.__getitem__, values)


def format_cell(value: Any) -> str:
    return "" if value is None else str(value).lower()


# Batches arrive in grid order, so a one-entry cache lets a worker solve each task only once.
@functools.lru_cache(maxsize=1)
def get_cached_task(pickled_problem: bytes, task_settings: str) -> Task:
    return build_task(pickle.loads(pickled_problem), json.loads(task_settings))


@functools.lru_cache(maxsize=1)
def get_cached_config(task: Task, pickled_overrides: bytes) -> TrainingConfig:
    return resolve_config(task, pickle.loads(pickled_overrides))


@functools.lru_cache(maxsize=1)
def get_cached_batch_trainer(config: TrainingConfig) -> BatchTrainer | None:
    return create_batch_trainer(config)
