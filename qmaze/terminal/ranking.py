"""Print the ranking of a hyperparameter sweep, with one table for each maze."""

import itertools
from collections.abc import Callable

from qmaze.config.schema import TASK_SETTINGS
from qmaze.errors import format_count
from qmaze.sweeps.ranking import (
    find_auto_setting_differences,
    get_cost_to_optimal,
    get_significant_optimal_fraction,
)
from qmaze.sweeps.results import CombinationSummary, IntervalEstimate, Sweep
from qmaze.terminal.console import SafeConsole
from qmaze.terminal.run_summary import print_settings
from qmaze.utils.formatting import escape_control_characters, format_number

MAX_ROWS = 20
MAX_LISTED_ITEMS = 4


def print_rankings(console: SafeConsole, sweep: Sweep) -> None:
    for maze, group in itertools.groupby(sweep.summaries, lambda summary: summary.maze):
        summaries = sorted(group, key=lambda summary: summary.rank)
        size = (
            f"{format_count(len(summaries), 'combination')} x {format_count(sweep.seeds, 'seed')}"
        )
        console.print_message(f"{maze}: {size}", label="Maze")
        print_sweep_settings(console, summaries)
        console.print_message()
        print_ranking_table(console, summaries[:MAX_ROWS], sweep)
        if len(summaries) > MAX_ROWS:
            console.print_message(f"... and {len(summaries) - MAX_ROWS:,} more, in summary.csv")
        console.print_message()
    console.print_message("Returns are undiscounted. Brackets hold 95% confidence intervals.")
    console.print_message("*: the best, or not significantly different from the best.")
    if sweep.rank_by != "optimal":
        console.print_message(f"Ranked by {sweep.rank_by}.")
    if any(
        is_optimal_rate_uncertain(summary) or is_cost_uncertain(summary)
        for summary in sweep.summaries
    ):
        console.print_message("~: based on too few runs to count in the ranking.")
    if sweep.varied.keys() & TASK_SETTINGS and any(
        summary.share_optimal for summary in sweep.summaries
    ):
        console.print_message(
            "Gamma, rewards and slip define the task, so each row has its own optimum."
        )


def print_sweep_settings(console: SafeConsole, summaries: list[CombinationSummary]) -> None:
    """Print the shared settings, then the `auto` settings that differ between combinations."""
    differences = find_auto_setting_differences(summaries)
    differing_names = differences.keys() | {
        name for summary in summaries for name in summary.varied
    }
    settings = {name: value for summary in summaries for name, value in summary.settings.items()}
    print_settings(
        console, {name: value for name, value in settings.items() if name not in differing_names}
    )
    for name, labels_by_value in differences.items():
        values = [
            f"{value} ({join_truncated(labels)})" for value, labels in labels_by_value.items()
        ]
        console.print_message(f"{name}: {join_truncated(values)}", "yellow", label="Differs")


def join_truncated(items: list[str]) -> str:
    if len(items) > MAX_LISTED_ITEMS:
        items = [*items[:MAX_LISTED_ITEMS], f"{len(items) - MAX_LISTED_ITEMS:,} more"]
    return "; ".join(items)


def print_ranking_table(
    console: SafeConsole, summaries: list[CombinationSummary], sweep: Sweep
) -> None:
    cost_unit = "updates" if sweep.rank_by == "updates" else "steps"
    columns = {
        "#": [f"*{summary.rank}" if summary.tied else str(summary.rank) for summary in summaries],
        "combination": [escape_control_characters(summary.label) for summary in summaries],
    }
    if any(summary.greedy_return for summary in summaries):
        columns["greedy return"] = [
            format_estimate(summary.greedy_return, format_return) for summary in summaries
        ]
    else:
        columns["% optimal"] = [
            format_estimate(
                summary.share_optimal, format_percent, is_optimal_rate_uncertain(summary)
            )
            for summary in summaries
        ]
        columns[f"{cost_unit} to optimal"] = [
            format_estimate(
                getattr(summary, f"{cost_unit}_to_optimal"),
                "{:.0f}".format,
                is_cost_uncertain(summary),
            )
            for summary in summaries
        ]
    columns["training return"] = [
        format_estimate(summary.training_reward, format_return) for summary in summaries
    ]
    if any(summary.runs != sweep.seeds for summary in summaries):
        columns["runs"] = [f"{summary.runs:,}" for summary in summaries]
    console.print_table(list(columns), list(columns.values()), left_aligned=[1])


def is_optimal_rate_uncertain(summary: CombinationSummary) -> bool:
    """Return whether the fraction of optimal runs exceeds the one that the ranking uses."""
    return bool(
        summary.share_optimal
        and summary.share_optimal.mean > get_significant_optimal_fraction(summary)
    )


def is_cost_uncertain(summary: CombinationSummary) -> bool:
    """Return whether some runs became optimal, but too few to rank by steps to optimal."""
    return bool(summary.ever_optimal) and not get_cost_to_optimal(summary, "steps")


def format_estimate(
    estimate: IntervalEstimate | None,
    format_value: Callable[[float], str],
    is_uncertain: bool = False,
) -> str:
    if estimate is None:
        return "-"
    mean, low, high = estimate
    bounds = "" if low is None or high is None else f" [{format_value(low)}, {format_value(high)}]"
    return ("~" if is_uncertain else "") + format_value(mean) + bounds


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage, which is never rounded to 0 or 100."""
    return (
        f"{100 * fraction:.0f}"
        if fraction in (0, 1) or 0.01 <= fraction <= 0.99
        else f"{100 * fraction:.4g}"
    )


def format_return(value: float) -> str:
    return format_number(value, 3)
