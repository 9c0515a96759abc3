"""Rank the combinations of each maze. docs/sweeps.md specifies the ranking rules."""

import itertools
import math
from collections.abc import Callable, Iterator

from qmaze.config.schema import format_setting_value
from qmaze.mdp.model import FloatArray
from qmaze.sweeps.grid import Combination, SweepGrid, format_label
from qmaze.sweeps.results import CombinationSummary, IntervalEstimate
from qmaze.sweeps.statistics import (
    compute_proportion_estimate,
    compute_summary_metrics,
    is_significantly_above,
)


def summarize_grid(
    grid: SweepGrid, read_sums: Callable[[int], FloatArray | None]
) -> list[CombinationSummary]:
    """Return a ranked summary of each combination. `read_sums` takes a combination index."""
    unranked = [
        summarize_combination(combination, read_sums(index))
        for index, combination in enumerate(grid.combinations)
    ]
    by_maze = itertools.groupby(unranked, lambda summary: summary.maze)
    return [
        ranked for _, group in by_maze for ranked in assign_ranks(list(group), grid.request.rank_by)
    ]


def summarize_combination(combination: Combination, sums: FloatArray | None) -> CombinationSummary:
    label = format_label(combination.varied) or combination.settings["algorithm"]
    metrics = compute_summary_metrics(sums)
    metrics["size"] = combination.nonterminal_count
    return CombinationSummary(
        combination.maze,
        combination.varied,
        label,
        combination.settings,
        rank=0,
        tied=False,
        **metrics,
    )


def assign_ranks(summaries: list[CombinationSummary], rank_by: str) -> Iterator[CombinationSummary]:
    order = sorted(
        range(len(summaries)),
        key=lambda index: compute_rank_key(summaries[index], rank_by),
        reverse=True,
    )
    ranks = {index: rank for rank, index in enumerate(order, 1)}
    for index, summary in enumerate(summaries):
        tied = summary.runs > 0 and not is_significantly_worse(
            summary, summaries[order[0]], rank_by
        )
        yield summary._replace(rank=ranks[index], tied=tied)


def compute_rank_key(summary: CombinationSummary, rank_by: str) -> tuple[float, ...]:
    """Return a lexicographic sort key for `summary`, where higher is better."""
    if not summary.runs:
        return (-math.inf,)
    cost, training_return = get_cost_to_optimal(summary, rank_by), summary.training_reward
    optimal_fraction = get_significant_optimal_fraction(summary)
    cost_score = -cost.mean if cost else -math.inf
    return_score = training_return.mean if training_return else -math.inf
    if greedy_return := summary.greedy_return:
        return (
            (return_score, greedy_return.mean)
            if rank_by == "reward"
            else (greedy_return.mean, return_score)
        )
    if rank_by == "optimal":
        return optimal_fraction, cost_score, return_score
    if rank_by == "reward":
        return return_score, optimal_fraction, cost_score
    return cost_score, optimal_fraction, return_score


def get_significant_optimal_fraction(summary: CombinationSummary) -> float:
    """Return the fraction of optimal runs, or 0 if it is a minority not significantly above 0."""
    optimal_fraction = summary.share_optimal
    if optimal_fraction and (
        optimal_fraction.mean > 0.5
        or is_significantly_above(optimal_fraction, compute_proportion_estimate(0, summary.runs))
    ):
        return optimal_fraction.mean
    return 0.0


def get_cost_to_optimal(summary: CombinationSummary, rank_by: str) -> IntervalEstimate | None:
    """Return the steps or updates to optimality, or None if at most half the runs reached it."""
    if 2 * (summary.ever_optimal or 0) <= summary.runs:
        return None
    return summary.updates_to_optimal if rank_by == "updates" else summary.steps_to_optimal


def is_significantly_worse(
    summary: CombinationSummary, best: CombinationSummary, rank_by: str
) -> bool:
    has_lower_return = is_significantly_above(best.training_reward, summary.training_reward)
    if rank_by == "reward":
        return has_lower_return
    if best.greedy_return:
        return is_significantly_above(best.greedy_return, summary.greedy_return)
    has_lower_optimal_fraction = is_significantly_above(best.share_optimal, summary.share_optimal)
    cost, best_cost = get_cost_to_optimal(summary, rank_by), get_cost_to_optimal(best, rank_by)
    if cost and best_cost:
        return is_significantly_above(cost, best_cost) or (
            rank_by == "optimal" and has_lower_optimal_fraction
        )
    ever_optimal_fractions = (
        compute_proportion_estimate(candidate.ever_optimal or 0, candidate.runs)
        for candidate in (best, summary)
    )
    return (
        has_lower_optimal_fraction
        or is_significantly_above(*ever_optimal_fractions)
        or has_lower_return
    )


def find_auto_setting_differences(
    summaries: list[CombinationSummary],
) -> dict[str, dict[str, list[str]]]:
    """Return {setting: {value: labels}} for unvaried settings whose `auto` values differ."""
    varied = {name for summary in summaries for name in summary.varied}
    labels: dict[str, dict[str, list[str]]] = {}
    for summary in summaries:
        for name, value in summary.settings.items():
            labels.setdefault(name, {}).setdefault(format_setting_value(value), []).append(
                summary.label
            )
    return {name: labels[name] for name in labels if name not in varied and len(labels[name]) > 1}
