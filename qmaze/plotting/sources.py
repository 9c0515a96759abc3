"""Extract the series and point estimates of a metric from a run or a sweep combination."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from qmaze.config.schema import Settings
from qmaze.envs.base import UNFINISHED
from qmaze.errors import InputError
from qmaze.plotting.baseline import compute_optimal_return, load_sweep_task
from qmaze.plotting.metrics import METRICS, extract_metric
from qmaze.plotting.series import Series
from qmaze.presentation.descriptions import count_learning_episodes
from qmaze.sweeps import results
from qmaze.sweeps.results import CombinationSummary, IntervalEstimate, Sweep
from qmaze.sweeps.statistics import compute_mean_estimate
from qmaze.training import snapshots
from qmaze.training.run import Run
from qmaze.utils.option_names import format_option

type DataSource = RunSource | SweepSource


def count_completed_episodes(run: Run) -> int:
    """Return the number of logged episodes of `run` that terminated or were truncated."""
    if run.log is None or not len(run.log.steps):
        return 0
    return len(run.log.steps) - int(run.log.outcome_code[-1] == UNFINISHED)


def count_plotted_episodes(run: Run) -> int:
    """Return the completed episode count, limited to `count_learning_episodes`."""
    return min(count_completed_episodes(run), count_learning_episodes(run))


def make_metric_error(name: str, metric: str, unit: str, hint: str | None = None) -> InputError:
    """Return the error for a source `name` that has no series of `metric` against `unit`."""
    hint = hint or f"Plot it against a setting, or size, with {format_option('x')}."
    return InputError(f"Cannot plot {metric} against {unit} for {name}. {hint}")


def derive_series(source: DataSource, metric: str, unit: str) -> Series:
    """Derive `metric` against `unit` from the episode returns and lengths of `source`."""
    returns, lengths = source.get_episode_series()
    episodes = returns.x
    bin_sizes = np.diff(episodes, prepend=0)
    x = episodes if unit == "episodes" else (lengths.y * bin_sizes).cumsum()
    match metric if unit != "sweeps" else None:
        case "reward":
            return returns._replace(x=x)
        case "steps":
            return lengths._replace(x=x)
        case "episodes":
            return Series(x, episodes)
        case "cumulative-reward":
            return Series(x, (returns.y * bin_sizes).cumsum())
        case "regret":
            return Series(x, ((source.compute_optimal_return() - returns.y) * bin_sizes).cumsum())
    raise make_metric_error(source.name, metric, unit)


def estimate_mean(values: list[float]) -> IntervalEstimate | None:
    """Return the mean of `values` with its 95% confidence interval, or None if it is empty."""
    if not values:
        return None
    return compute_mean_estimate(np.array([len(values), sum(values), np.var(values) * len(values)]))


class RunSource:
    """The metrics of one run. `metadata` holds its settings, problem name and size."""

    varied_settings: tuple[str, ...] = ()
    run_count = 1

    def __init__(self, name: str, run: Run) -> None:
        self.name, self.run, self.has_model = name, run, run.task.has_model
        self.time_unit = "sweeps" if run.solving else "episodes"
        size = run.task.spec.nonterminal_count
        self.metadata: Settings = {"maze": run.problem.name, "file": name, "size": size}
        if run.solving:
            self.metadata["algorithm"] = run.solving.method
        self.metadata |= run.settings

    def get_series(self, metric: str, unit: str) -> Series:
        """Return `metric` against `unit`, which is "episodes", "steps" or "sweeps"."""
        run = self.run
        if run.solving:
            return self.get_solver_series(metric, unit)
        if not (episode_count := count_completed_episodes(run)):
            raise InputError(
                f"{self.name} has no completed episodes. Try {format_option('kind', 'policy')}."
            )
        if metric in snapshots.SNAPSHOT_METRICS and unit != "sweeps":
            total = episode_count if unit == "episodes" else run.cost.steps
            counts = snapshots.compute_snapshot_counts(total)
            replayed = snapshots.replay_training(run, self.name, unit, counts)
            return Series(counts, np.array(list(map(snapshots.SNAPSHOT_METRICS[metric], replayed))))
        series = derive_series(self, metric, unit)
        if metric == "regret" and (count := run.cost.start_episodes):
            # Later episodes have another start-state distribution, so the baseline does not apply.
            return Series(series.x[:count], series.y[:count])
        return series

    def get_solver_series(self, metric: str, unit: str) -> Series:
        """Return the residual or the elapsed time at each iteration of `solve`."""
        result = self.run.solving
        assert result
        columns = {"residual": result.residuals, "seconds": result.sweep_seconds.cumsum()}
        if unit != "sweeps" or metric not in columns:
            hint = (
                f"Try {format_option('y', 'residual')}, or {format_option('x', 'size')} "
                f"{format_option('y', 'seconds')}."
            )
            raise make_metric_error(self.name, metric, unit, hint)
        if not len(result.residuals):
            raise InputError(
                f"{self.name} has no recorded iterations. Solve with {format_option('method')} "
                f"or {format_option('sweeps')}."
            )
        return Series(np.arange(1.0, len(result.residuals) + 1), columns[metric])

    def get_episode_series(self) -> tuple[Series, Series]:
        """Return the undiscounted return and the length of each plotted episode."""
        log, count = self.run.log, count_plotted_episodes(self.run)
        assert log
        episodes = np.arange(1.0, count + 1)
        returns, lengths = log.reward[:count].astype(float), log.steps[:count].astype(float)
        return Series(episodes, returns), Series(episodes, lengths)

    def compute_optimal_return(self) -> float:
        """Return the baseline of regret."""
        return compute_optimal_return(self.name, self.run.task, self.run.settings)

    def get_estimate(self, metric: str) -> IntervalEstimate | None:
        """Return `metric` for the whole run, or None if it is undefined."""
        value = extract_metric(metric, self.run.get_metrics())
        if metric == "error":
            value = snapshots.compute_mean_q_error(self.run)
        elif metric == "regret":
            value = float(self.get_series(metric, "episodes").y[-1])
        elif metric == "sweeps" and self.run.solving:
            value = self.run.solving.sweeps
        return None if value is None else IntervalEstimate(value, None, None)


class SweepDataCache:
    """The files of a sweep, each read on first use. Curves are keyed by `id(summary)`."""

    def __init__(self, sweep: Sweep) -> None:
        self.sweep = sweep
        self.values_by_metric: dict[str, dict[str, list[float]]] = {}

    @cached_property
    def learning_curves(self) -> dict[int, results.LearningCurve]:
        return {id(curve.summary): curve for curve in self.sweep.curves()}

    @cached_property
    def metric_curves(self) -> dict[tuple[int, str], results.MetricCurve]:
        curves = self.sweep.read_metric_curves()
        return {(id(curve.summary), curve.metric): curve for curve in curves}

    def get_metric_values(self, summary: CombinationSummary, metric: str) -> list[float]:
        """Return `metric` for each run of the combination `summary` that defines it."""
        if metric not in self.values_by_metric:
            self.values_by_metric[metric] = self.read_metric_values(metric)
        varied = [summary.varied.get(name) for name in self.sweep.varied]
        return self.values_by_metric[metric][repr([summary.maze, *varied])]

    def read_metric_values(self, metric: str) -> dict[str, list[float]]:
        """Read `metric` from results.csv, grouped by maze and varied settings."""
        values = defaultdict(list)
        for row in self.sweep.rows():
            value = None if row["status"] == results.FAILED else extract_metric(metric, row)
            if value is not None:
                prefix = results.SETTING_COLUMN_PREFIX
                varied = [row.get(prefix + name, row[name]) for name in self.sweep.varied]
                values[repr([row["maze"], *varied])].append(value)
        return values


class SweepSource:
    """The metrics of one combination of a sweep, averaged over its seeds."""

    def __init__(self, cache: SweepDataCache, summary: CombinationSummary) -> None:
        self.cache, self.summary, self.run_count = cache, summary, summary.runs
        self.name, self.varied_settings = str(cache.sweep.folder), tuple(cache.sweep.varied)
        self.has_model = summary.greedy_return is None
        self.time_unit = "steps" if summary.settings.get("steps") else "episodes"
        self.metadata: Settings = {"maze": summary.maze, "file": self.name}
        if summary.size:
            self.metadata["size"] = summary.size
        self.metadata |= summary.settings | summary.varied

    def get_recorded_series(self, metric: str) -> Series | None:
        """Return the curve that the sweep recorded for `metric`, if any."""
        curve = self.cache.metric_curves.get((id(self.summary), metric))
        return curve and Series(curve.counts, *curve.band)

    def get_series(self, metric: str, unit: str) -> Series:
        """Return the mean of `metric` against `unit`, which is "episodes" or "steps"."""
        if unit == self.time_unit and (series := self.get_recorded_series(metric)):
            return series
        if metric in snapshots.SNAPSHOT_METRICS:
            hint = (
                f"Sweep into a new directory with {format_option(unit, 'N')} "
                f"{format_option('record', metric)}."
            )
            raise make_metric_error(self.name, metric, unit, hint)
        return derive_series(self, metric, unit)

    def get_episode_series(self) -> tuple[Series, Series]:
        """Return the mean undiscounted return and the mean length, by episode."""
        if curve := self.cache.learning_curves.get(id(self.summary)):
            # A confidence interval can extend below the minimum episode length of 1.
            lengths = (column.clip(min=1) for column in curve.steps)
            return Series(curve.episode, *curve.reward), Series(curve.episode, *lengths)
        # Runs with a fixed step count record only totals: divide their increments.
        rewards, episodes = map(self.get_recorded_series, ("cumulative-reward", "episodes"))
        if not (rewards and episodes):
            raise InputError(
                f"{self.name} has no learning curves, because its runs differ in length. Sweep "
                f"with {format_option('episodes')} or {format_option('steps')}."
            )
        has_increased = np.diff(episodes.y, prepend=0) > 0
        counts = episodes.y[has_increased]
        returns, steps = (
            np.diff(totals[has_increased], prepend=0) / np.diff(counts, prepend=0)
            for totals in (rewards.y, rewards.x)
        )
        return Series(counts, returns), Series(counts, steps)

    def compute_optimal_return(self) -> float:
        """Return the baseline of regret."""
        if self.summary.settings.get("starts") == "fixed-first":
            raise InputError(
                f"Regret requires one start distribution, but {self.name} changes it during each "
                f"run. Sweep with {format_option('starts', 'fixed')}."
            )
        task = load_sweep_task(self.cache.sweep, self.summary)
        return compute_optimal_return(self.name, task, self.summary.settings)

    def get_estimate(self, metric: str) -> IntervalEstimate | None:
        """Return the mean over seeds of `metric` for a whole run, or None if it is undefined."""
        if field := METRICS[metric].summary_field:
            estimate: IntervalEstimate | None = getattr(self.summary, field)
            return estimate
        if metric == "error":
            _, *columns = self.get_series(metric, self.time_unit)
            return IntervalEstimate(
                *(float(column[-1]) for column in columns if column is not None)
            )
        if metric == "regret":
            counts, totals = (
                np.array(self.cache.get_metric_values(self.summary, name))
                for name in ("episodes", "cumulative-reward")
            )
            return estimate_mean((self.compute_optimal_return() * counts - totals).tolist())
        return estimate_mean(self.cache.get_metric_values(self.summary, metric))


def make_sweep_sources(sweep: Sweep) -> list[SweepSource]:
    """Return a source for each combination of `sweep` that has a completed run, in grid order."""
    cache = SweepDataCache(sweep)
    sources = [SweepSource(cache, summary) for summary in sweep.summaries if summary.runs]
    if not sources:
        raise InputError(f"{sweep.folder} has no completed runs. Rerun the sweep to resume it.")
    return sources
