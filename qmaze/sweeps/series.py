"""Metric series of a sweep: cumulative metrics by step, and the snapshot metrics of `record`."""

from typing import NamedTuple

import numpy as np

from qmaze.agents.registry import get_algorithm_class
from qmaze.config.schema import Settings
from qmaze.envs.base import UNFINISHED
from qmaze.errors import InputError
from qmaze.mdp.model import FloatArray
from qmaze.training import snapshots
from qmaze.training.episode_loop import EpisodeLog
from qmaze.training.trainer import Trainer

MAX_STEP_POINTS = 500
CUMULATIVE_METRICS = ("cumulative-reward", "episodes")


class SeriesSpec(NamedTuple):
    """A metric to record after each of `counts` episodes or steps, depending on `unit`."""

    metric: str
    unit: str
    counts: np.ndarray


def build_series_specs(settings: Settings, recorded_metrics: tuple[str, ...]) -> list[SeriesSpec]:
    """Return the series to record. The list is empty unless `settings` fix the run length."""
    length_units = [unit for unit in ("episodes", "steps") if settings.get(unit)]
    if settings["until"] or len(length_units) != 1:
        if recorded_metrics:
            raise InputError("record needs a fixed run length: episodes or steps, and no until.")
        return []
    if "error" in recorded_metrics and not get_algorithm_class(settings).learns_q_values:
        raise InputError(f"{settings['algorithm']} learns no Q-values. Record only return.")
    (unit,) = length_units
    specs = [
        SeriesSpec(name, unit, snapshots.compute_snapshot_counts(settings[unit]))
        for name in recorded_metrics
    ]
    if unit == "steps":
        specs += [
            SeriesSpec(
                name, unit, snapshots.compute_snapshot_counts(settings[unit], MAX_STEP_POINTS)
            )
            for name in CUMULATIVE_METRICS
        ]
    return specs


def train_and_record_series(trainer: Trainer, specs: list[SeriesSpec]) -> FloatArray:
    """Run `trainer` to completion, and return the concatenated points of `specs`."""
    snapshot_specs = [series for series in specs if series.metric in snapshots.SNAPSHOT_METRICS]
    points: dict[str, list[float]] = {series.metric: [] for series in snapshot_specs}
    if snapshot_specs:
        for snapshot in snapshots.iter_snapshots(
            trainer, snapshot_specs[0].unit, snapshot_specs[0].counts
        ):
            for metric, scores in points.items():
                scores.append(snapshots.SNAPSHOT_METRICS[metric](snapshot))
    log = trainer.run().log
    assert log is not None
    series_values = [
        points.get(series.metric) or compute_cumulative_series(log, series) for series in specs
    ]
    return np.concatenate([[], *series_values])


def compute_cumulative_series(log: EpisodeLog, series: SeriesSpec) -> FloatArray:
    """Return the count or total reward of the episodes finished by each step in `series`."""
    episode_end_steps = log.steps[log.outcome_code != UNFINISHED].cumsum()
    episodes = np.searchsorted(episode_end_steps, series.counts, side="right")
    if series.metric == "episodes":
        return episodes.astype(float)
    return np.asarray(np.concatenate([[0], log.reward.cumsum()])[episodes])
