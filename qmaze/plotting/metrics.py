"""The registry of metrics that figures of runs and sweeps can plot."""

from typing import Any, NamedTuple


class Metric(NamedTuple):
    """The labels of a metric, and its location in a sweep's summary."""

    label: str
    """The full name: a chart's axis label, or a panel's title."""
    unit: str
    """The axis label of a panel that has `label` as its title."""
    summary_field: str | None = None
    """The field of `CombinationSummary` that holds the estimate, if there is one."""
    lower_is_better: bool = False


ROLLOUT_RETURN = "rollout-return"
"""Replaces `return` for an environment with no model, where only rollouts are available."""

METRICS = {
    "reward": Metric("Undiscounted return per episode", "Return", "training_reward"),
    "steps": Metric("Steps per episode", "Steps"),
    "cumulative-reward": Metric("Cumulative reward (undiscounted)", "Reward"),
    "regret": Metric("Cumulative regret (undiscounted)", "Regret", lower_is_better=True),
    "episodes": Metric("Episodes completed", "Episodes"),
    "return": Metric("Discounted return of the greedy policy", "Return"),
    ROLLOUT_RETURN: Metric("Undiscounted return of the greedy policy", "Return", "greedy_return"),
    "error": Metric("Q-value error", "Mean of max |Q \N{MINUS SIGN} Q*|", lower_is_better=True),
    "residual": Metric("Bellman residual", "Maximum value change", lower_is_better=True),
    "optimal": Metric("Fraction of runs ending optimal", "Fraction of runs", "share_optimal"),
    "steps-to-optimal": Metric(
        "Steps to an optimal path", "Steps per success", "steps_to_optimal", lower_is_better=True
    ),
    "updates-to-optimal": Metric(
        "Updates to an optimal path",
        "Updates per success",
        "updates_to_optimal",
        lower_is_better=True,
    ),
    "seconds": Metric("Time (seconds)", "Seconds", lower_is_better=True),
    "sweeps": Metric("Iterations", "Iterations", lower_is_better=True),
}
CHART_METRICS = tuple(name for name in METRICS if name != ROLLOUT_RETURN)
"""The values that the `y` option accepts."""

TIME_AXIS_LABELS = {"episodes": "Episode", "steps": "Step", "sweeps": "Iteration"}
"""On these x axes a run is a series. Against a setting or the problem size, it is one point."""


def extract_metric(metric: str, row: dict[str, Any]) -> float | None:
    """Return one run's `metric` from `row`: its JSON summary, or its row of results.csv."""
    values = {
        "return": row.get("value"),
        ROLLOUT_RETURN: row.get("greedy_return"),
        "optimal": row.get("optimal"),
        "seconds": row["train_seconds"],
        "steps-to-optimal": row.get("first_optimal_step"),
        "updates-to-optimal": row.get("first_optimal_update"),
    }
    if episode_count := row["episodes"]:
        values |= {
            "reward": row["mean_reward"],
            "steps": row["steps"] / episode_count,
            "cumulative-reward": row["mean_reward"] * episode_count,
            "episodes": episode_count,
        }
    return None if values.get(metric) is None else float(values[metric])
