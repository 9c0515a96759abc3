"""Sweep result types, and loading them from disk. docs/sweeps.md specifies the format."""

import csv
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qmaze.config.schema import (
    SETTINGS,
    USER_CODE_SETTINGS,
    Settings,
    infer_custom_setting,
    parse_setting,
)
from qmaze.config.validators import parse_class_name
from qmaze.errors import InputError
from qmaze.mdp.model import FloatArray
from qmaze.storage.csv_export import escape_formula

FORMAT_NAME = "qmaze sweep"
FORMAT_VERSION = 3
OLDEST_RESUMABLE_VERSION = 2
"""Increased whenever new runs are not comparable with stored ones (see resume.py)."""
MANIFEST_FILE, JOURNAL_FILE = "sweep.json", "journal.sqlite"
RESULTS_FILE, SUMMARY_FILE, CURVES_FILE = "results.csv", "summary.csv", "curves.csv"
PROGRESS_FILE = "progress.csv"
FAILED = "failed"
"""The status of a run that raised an error, or whose process died."""

METRIC_PARSERS: dict[str, Any] = {
    "optimal": {"true": True, "false": False}.__getitem__,
    **dict.fromkeys(("moves", "optimal_moves"), int),
    **dict.fromkeys(("value", "optimal_value", "goal_chance", "optimal_goal_chance"), float),
    **dict.fromkeys(("episodes", "steps", "updates"), int),
    **dict.fromkeys(("train_seconds", "mean_reward"), float),
    "first_optimal_step": int,
    **dict.fromkeys(("expected_moves", "optimal_expected_moves"), float),
    "first_optimal_update": int,
    "greedy_return": float,
}
"""The metric columns of results.csv, each with its parser."""
SETTING_COLUMN_PREFIX = "asked_"
"""The column prefix for a varied setting, such as `episodes`, that is also a metric name."""
SUMMARY_METRICS = (
    "share_optimal",
    "steps_to_optimal",
    "training_reward",
    "updates_to_optimal",
    "greedy_return",
)


class IntervalEstimate(NamedTuple):
    """A mean with its 95% confidence interval. The bounds are None for a single sample."""

    mean: float
    low: float | None
    high: float | None


class CombinationSummary(NamedTuple):
    """The statistics over all seeds of one combination of settings on one maze."""

    maze: str
    varied: Settings
    """The varied settings that this combination uses."""
    label: str
    """The varied settings as text, such as "sarsa, alpha 0.5"."""
    settings: Settings
    """All resolved settings except the seed."""
    runs: int
    """The number of finished runs, excluding failed runs."""
    rank: int
    """The 1-based rank among the combinations of the same maze."""
    tied: bool
    """Whether this combination is not significantly worse than the best."""
    share_optimal: IntervalEstimate | None
    """The fraction of runs whose final greedy policy is optimal."""
    steps_to_optimal: IntervalEstimate | None
    """Total steps per success. Runs that were never optimal add their steps, but no success."""
    training_reward: IntervalEstimate | None
    """The mean undiscounted return of training episodes."""
    updates_to_optimal: IntervalEstimate | None = None
    ever_optimal: int | None = None
    """The number of runs that passed any optimality check. None in format version 1."""
    size: int | None = None
    """The number of non-terminal states. None in format version 1."""
    greedy_return: IntervalEstimate | None = None
    """The greedy policy's mean return. Replaces the optimality metrics if there is no model."""


def encode_estimate(estimate: IntervalEstimate | None) -> list[float | None] | None:
    return [estimate.mean, estimate.low, estimate.high] if estimate else None


def decode_estimate(stored: list[Any] | None) -> IntervalEstimate | None:
    return IntervalEstimate(mean=stored[0], low=stored[1], high=stored[2]) if stored else None


def encode_summary(summary: CombinationSummary) -> dict[str, Any]:
    """Return `summary` under its stored keys, which sweep.json and summary.csv share."""
    return {
        "maze": summary.maze,
        "varied": summary.varied,
        "label": summary.label,
        "settings": summary.settings,
        "runs": summary.runs,
        "rank": summary.rank,
        "tied": summary.tied,
        "share_optimal": encode_estimate(summary.share_optimal),
        "steps_to_optimal": encode_estimate(summary.steps_to_optimal),
        "training_reward": encode_estimate(summary.training_reward),
        "updates_to_optimal": encode_estimate(summary.updates_to_optimal),
        "ever_optimal": summary.ever_optimal,
        "size": summary.size,
        "greedy_return": encode_estimate(summary.greedy_return),
    }


def decode_summary(entry: dict[str, Any]) -> CombinationSummary:
    return CombinationSummary(
        maze=entry["maze"],
        varied=entry["varied"],
        label=entry["label"],
        settings=entry["settings"],
        runs=entry["runs"],
        rank=entry["rank"],
        tied=entry["tied"],
        share_optimal=decode_estimate(entry.get("share_optimal")),
        steps_to_optimal=decode_estimate(entry.get("steps_to_optimal")),
        training_reward=decode_estimate(entry.get("training_reward")),
        updates_to_optimal=decode_estimate(entry.get("updates_to_optimal")),
        ever_optimal=entry.get("ever_optimal"),
        size=entry.get("size"),
        greedy_return=decode_estimate(entry.get("greedy_return")),
    )


class ConfidenceBand(NamedTuple):
    """The mean and 95% confidence interval at each curve point. Bounds are NaN for one run."""

    mean: FloatArray
    low: FloatArray
    high: FloatArray


class LearningCurve(NamedTuple):
    """The mean return and length of training episodes for one combination."""

    summary: CombinationSummary
    episode: FloatArray
    """1-based episode numbers. Each point averages the episodes since the previous point."""
    reward: ConfidenceBand
    steps: ConfidenceBand


class MetricCurve(NamedTuple):
    """One metric of one combination, measured after `counts` episodes or steps."""

    summary: CombinationSummary
    metric: str
    counts: FloatArray
    band: ConfidenceBand


class Sweep(NamedTuple):
    """The results of a hyperparameter sweep, stored in the directory `folder`."""

    folder: Path
    mazes: list[str]
    varied: dict[str, list[Any]]
    seeds: int
    summaries: list[CombinationSummary]
    """In grid order: by maze, then with the last varied setting changing fastest."""
    rank_by: str
    files: dict[str, str]
    """Maps each default file name to the name under which the file was last saved."""

    def __repr__(self) -> str:
        varied = f" of {', '.join(self.varied)}" if self.varied else ""
        size = f"{len(self.summaries):,} x {self.seeds:,} runs"
        return f"<Sweep{varied}: {size}, in {str(self.folder)!r}>"

    def get_file_path(self, name: str) -> Path:
        return self.folder / Path(self.files.get(name, name)).name

    def ranking(self, maze: str | None = None) -> list[CombinationSummary]:
        """Return the combination summaries of one maze, best first.

        Args:
            maze: One of `mazes`. By default, the first.
        """
        summaries = [
            candidate for candidate in self.summaries if candidate.maze == (maze or self.mazes[0])
        ]
        return sorted(summaries, key=lambda summary: summary.rank)

    def rows(self) -> Iterator[dict[str, Any]]:
        """Yield each row of results.csv as a dict of parsed values. Empty cells are None."""
        names = {escape_formula(name): name for name in self.mazes}
        with open_csv(self.get_file_path(RESULTS_FILE)) as lines:
            header = next(lines)
            for line in lines:
                row = {key: parse_cell(key, text) for key, text in zip(header, line, strict=True)}
                yield row | {"maze": names.get(row["maze"], row["maze"])}

    def curves(self) -> list[LearningCurve]:
        """Return the learning curve of each combination that has a fixed episode count."""
        return [
            LearningCurve(
                summary, columns[0], ConfidenceBand(*columns[1:4]), ConfidenceBand(*columns[4:])
            )
            for summary, _, columns in self.read_points(CURVES_FILE, 7)
        ]

    def read_metric_curves(self) -> list[MetricCurve]:
        """Return the curves in progress.csv: step-based curves and the `record` metrics."""
        return [
            MetricCurve(summary, metric, columns[0], ConfidenceBand(*columns[1:]))
            for summary, metric, columns in self.read_points(PROGRESS_FILE, 4)
        ]

    def read_points(
        self, name: str, column_count: int
    ) -> list[tuple[CombinationSummary, str, FloatArray]]:
        """Read the last `column_count` columns of `name`, grouped by combination and label."""
        if not self.get_file_path(name).exists():
            return []
        points: dict[tuple[int, str], list[list[float]]] = {}
        with open_csv(self.get_file_path(name)) as lines:
            next(lines)
            for line in lines:
                row = [float(text) if text else math.nan for text in line[-column_count:]]
                points.setdefault((int(line[0]), line[-column_count - 1]), []).append(row)
            return [
                (self.summaries[number - 1], label, np.array(rows).T)
                for (number, label), rows in points.items()
            ]


def parse_cell(column: str, text: str) -> Any:
    if not text or column in ("maze", "status"):
        return text or None
    if column in METRIC_PARSERS:
        return METRIC_PARSERS[column](text)
    name = column.removeprefix(SETTING_COLUMN_PREFIX)
    with suppress(InputError):
        return parse_setting(name, text, schema={name: infer_custom_setting(0)} | SETTINGS)
    return text  # a string setting of a user-defined algorithm


@contextmanager
def translate_parse_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except ValueError, LookupError, TypeError, StopIteration, RecursionError, csv.Error:
        hint = "Use a new directory" if path.name == MANIFEST_FILE else "Run the same sweep again"
        raise InputError(f"{path} is corrupt. {hint}.") from None


@contextmanager
def open_csv(path: Path) -> Iterator[Iterator[list[str]]]:
    if not path.exists():
        raise InputError(f"{path} is not written yet. Run the same sweep again to finish it.")
    with translate_parse_errors(path), path.open(encoding="utf-8-sig", newline="") as stream:
        yield csv.reader(stream)


def read_manifest(directory: Path) -> dict[str, Any]:
    path = directory / MANIFEST_FILE
    if not path.is_file():
        raise InputError(f"{directory} holds no sweep. Name a directory that qmaze sweep -o wrote.")
    with translate_parse_errors(path):
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        if manifest["format"] != FORMAT_NAME:
            raise ValueError
        if manifest["version"] > FORMAT_VERSION:
            raise InputError(
                f"{directory} has format version {manifest['version']}, and this qmaze reads up to "
                f"{FORMAT_VERSION}. Upgrade qmaze to open it."
            )
    return manifest


def load_sweep(directory: str | Path) -> Sweep:
    """Load the sweep in `directory`. Rows and curves are read on demand."""
    directory = Path(directory)
    manifest = read_manifest(directory)
    with translate_parse_errors(directory / MANIFEST_FILE):
        summaries = list(map(decode_summary, manifest["summaries"]))
        varied = dict(manifest["vary"])
        # Convert to plain names, so that passing them to `train` or `sweep` never executes a file.
        for name in USER_CODE_SETTINGS:
            if name in varied:
                varied[name] = list(map(parse_class_name, varied[name]))
            for summary in summaries:
                for settings in (summary.settings, summary.varied):
                    if name in settings:
                        settings[name] = parse_class_name(settings[name])
        grid = manifest["mazes"], varied, manifest["seeds"]
        rank_by, files = manifest.get("rank_by", "optimal"), dict(manifest.get("files", {}))
        return Sweep(directory, *grid, summaries, rank_by, files)
