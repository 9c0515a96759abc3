"""Sufficient statistics of runs, and the means and 95% confidence intervals derived from them.

A `sums` array has three rows (count, sum, sum of squared deviations from the mean) and one column
per metric. A plain sum of squares would cancel catastrophically when the mean is large.
Floating-point addition is not associative, so runs are summed pairwise in a fixed tree ordered by
seed. The result is then bit-identical for any partition into batches.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qmaze.mdp.model import FloatArray
from qmaze.sweeps.results import IntervalEstimate
from qmaze.utils.student_t import compute_t_critical_value

NORMAL_CRITICAL_VALUE = 1.959963984540054
"""The 97.5th percentile of the standard normal distribution."""
MAX_BLOCK_SIZE = 2**17
"""The number of values that are summed at once, so that temporaries stay in the CPU cache."""
SUM_COLUMNS = (
    "optimal",
    "mean_reward",
    "censored_steps",
    "first_optimal_step",
    "censored_updates",
    "first_optimal_update",
    "greedy_return",
)
"""The leading columns of a combination's sums. The curve points follow them."""
SUM_SOURCE_METRICS = tuple(name.removeprefix("censored_") for name in SUM_COLUMNS)
"""The run metric from which each of `SUM_COLUMNS` is derived."""


def sum_runs(values: FloatArray) -> FloatArray:
    """Return the sums of a (run, metric) array, skipping NaN. The run count is a power of two."""
    if len(values) > 1 and values.size > MAX_BLOCK_SIZE:
        return merge_sums([sum_runs(half) for half in np.split(values, 2)])
    is_missing = np.isnan(values)
    counts = np.ones((len(values), 1))
    if is_missing.any():
        values, counts = np.where(is_missing, 0, values), counts - is_missing
    rows: Sequence[FloatArray] = counts, values, np.zeros((len(values), 1))
    while len(rows[0]) > 1:
        rows = merge_pair([row[::2] for row in rows], [row[1::2] for row in rows])
    return np.stack(np.broadcast_arrays(*(row[0] for row in rows)))


def merge_sums(blocks: Sequence[FloatArray]) -> FloatArray:
    """Return the sums over all the runs of `blocks`, merged from left to right."""
    rows: list[FloatArray] = functools.reduce(merge_pair, [list(block) for block in blocks])
    return np.stack(rows)


def merge_pair(left: Sequence[FloatArray], right: Sequence[FloatArray]) -> list[FloatArray]:
    """Apply the pairwise update of Chan, Golub and LeVeque (1983), which is symmetric."""
    count = left[0] + right[0]
    with np.errstate(invalid="ignore", over="ignore"):
        deviations = left[1] / left[0].clip(min=1)
        deviations -= right[1] / right[0].clip(min=1)
        deviations *= deviations
        deviations *= left[0] * right[0] / count.clip(min=1)
        deviations += left[2] + right[2]
        return [count, left[1] + right[1], deviations]


def compute_confidence_bands(sums: FloatArray) -> FloatArray:
    """Return (mean, low, high) for each column of `sums`. All columns must have the same count."""
    count, (_, total, deviations) = int(sums[0, 0]), sums
    mean = total / count
    variance = deviations / max(count - 1, 1)
    margin = compute_t_critical_value(count - 1) * np.sqrt(variance / count)
    with np.errstate(invalid="ignore"):  # an infinite mean makes one bound NaN
        return np.stack([mean, mean - margin, mean + margin])


def compute_mean_estimate(column: FloatArray) -> IntervalEstimate | None:
    if not column[0]:
        return None
    mean, low, high = compute_confidence_bands(column[:, None])[:, 0].tolist()
    return (
        IntervalEstimate(mean, low, high) if column[0] > 1 else IntervalEstimate(mean, None, None)
    )


def compute_censored_estimate(
    cost_sums: FloatArray, success_sums: FloatArray
) -> IntervalEstimate | None:
    """Return the expected cost to success from right-censored runs: total cost per success.

    `cost_sums` covers every run, up to its success or its end; `success_sums` covers only the
    successful runs. The estimate is the expected running time of restarting until success. The
    interval uses the delta method for a ratio, and is Student's t interval if all runs succeed.
    """
    run_count, total, squared_residuals = cost_sums.tolist()
    success_count, success_total, _ = success_sums.tolist()
    if not success_count:
        return None
    mean = total / success_count
    if success_count == 1:
        return IntervalEstimate(mean, None, None)
    if success_count < run_count:  # otherwise these terms cancel exactly
        squared_residuals += (
            total**2 / run_count - 2 * mean * success_total + mean**2 * success_count
        )
    margin = (
        compute_t_critical_value(int(success_count) - 1)
        * math.sqrt(squared_residuals * run_count / (run_count - 1))
        / success_count
    )
    return IntervalEstimate(mean, max(mean - margin, 0.0), mean + margin)


def compute_proportion_estimate(success_count: int, count: int) -> IntervalEstimate | None:
    """Return Wilson's score interval, which has a nonzero width even if all runs succeed."""
    if not count:
        return None
    centre = success_count + NORMAL_CRITICAL_VALUE**2 / 2
    margin = NORMAL_CRITICAL_VALUE * math.sqrt(
        success_count * (count - success_count) / count + NORMAL_CRITICAL_VALUE**2 / 4
    )
    low, high = ((centre + side * margin) / (count + NORMAL_CRITICAL_VALUE**2) for side in (-1, 1))
    return IntervalEstimate(
        success_count / count, low if success_count else 0.0, high if success_count < count else 1.0
    )


def is_significantly_above(upper: IntervalEstimate | None, lower: IntervalEstimate | None) -> bool:
    """Return whether the 95% confidence interval of `upper` minus `lower` lies above 0."""
    if not upper or not lower or upper.low is None or lower.high is None:
        return False
    return upper.mean - lower.mean > math.hypot(upper.mean - upper.low, lower.high - lower.mean)


def stack_run_metrics(metrics: Mapping[str, Any]) -> FloatArray:
    """Return a (run, `SUM_COLUMNS`) array from per-run `metrics`, with NaN for missing values."""
    optimal, reward, steps, first_step, updates, first_update, greedy_return = np.broadcast_arrays(
        *(np.asarray(metrics.get(name), float) for name in SUM_SOURCE_METRICS)
    )
    # The final evaluation of a run also counts as an optimality check.
    first_step = np.fmin(first_step, np.where(optimal == 1, steps, np.nan))
    first_update = np.fmin(first_update, np.where(optimal == 1, updates, np.nan))
    # A run's cost is counted up to the first optimality check that it passes, or else to its end.
    censored_steps, censored_updates = np.fmin(steps, first_step), np.fmin(updates, first_update)
    columns = (
        optimal,
        reward,
        censored_steps,
        first_step,
        censored_updates,
        first_update,
        greedy_return,
    )
    return np.stack(columns, -1)


def compute_summary_metrics(sums: FloatArray | None) -> dict[str, Any]:
    """Return the `CombinationSummary` fields that are computed from `sums`."""
    columns = np.zeros((len(SUM_COLUMNS), 3)) if sums is None else sums[:, : len(SUM_COLUMNS)].T
    optimal, reward, censored_steps, first_step, censored_updates, first_update, greedy_return = (
        columns
    )
    return {
        "runs": int(censored_steps[0]),
        "ever_optimal": int(first_step[0]),
        "share_optimal": compute_proportion_estimate(int(optimal[1]), int(optimal[0])),
        "steps_to_optimal": compute_censored_estimate(censored_steps, first_step),
        "updates_to_optimal": compute_censored_estimate(censored_updates, first_update),
        "training_reward": compute_mean_estimate(reward),
        "greedy_return": compute_mean_estimate(greedy_return),
    }
