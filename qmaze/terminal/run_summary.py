"""The summary of a finished run: settings, episodes, greedy path and optimality report."""

import math
from collections.abc import Collection

from qmaze.config.schema import EPSILON_DECAY_SETTINGS, SETTINGS, Settings, format_setting_value
from qmaze.errors import format_count
from qmaze.evaluation.rollout import RolloutResult
from qmaze.presentation.descriptions import (
    NO_OP_SETTING_VALUES,
    count_learning_episodes,
    describe_result,
    describe_rollout_result,
    format_percent,
)
from qmaze.terminal.console import SafeConsole
from qmaze.terminal.episodes import print_episode_table
from qmaze.terminal.trajectory import print_problem, print_trajectory
from qmaze.training.checkpoint import INITIAL_TABLE_KEY
from qmaze.training.config import TrainingConfig
from qmaze.training.run import Run
from qmaze.utils.formatting import format_number

# The settings that are listed without --verbose, in display order.
PRIMARY_SETTINGS = (
    *("algorithm", "alpha", "alpha_decay", "alpha_visits", "learning_rate", "gamma"),
    *("epsilon", *EPSILON_DECAY_SETTINGS, "decay_per", "temperature", "temperature_decay"),
    *("ucb_c", "lambda", "planning_steps", "kappa", "n_steps", "hidden", "features"),
    *("episodes", "steps", "target_return"),
    *("step_reward", "goal_reward", "pit_reward", "slip", "seed"),
)
# Below this probability of reaching a goal, the drawn path is flagged as unrepresentative.
LOW_GOAL_PROBABILITY = 0.5


def select_primary_settings(settings: Settings, overrides: Collection[str] = ()) -> Settings:
    """Return the PRIMARY_SETTINGS, then those in `overrides` or declared by a user's class."""
    extra_names = [name for name in settings if name in overrides or name not in SETTINGS]
    return {name: settings[name] for name in (*PRIMARY_SETTINGS, *extra_names) if name in settings}


def print_settings(
    console: SafeConsole, settings: Settings, auto_settings: Collection[str] = ()
) -> None:
    """Print the `settings` that have an effect, with `*` after those in `auto_settings`."""
    items = [
        f"{name} {format_setting_value(value)}{'*' if name in auto_settings else ''}"
        for name, value in settings.items()
        if (value is not None or name == "max_steps")
        and NO_OP_SETTING_VALUES.get(name, "") != value
    ]
    if any(item.endswith("*") for item in items):
        items[-1] += " (* auto)"
    console.print_list("Settings", items, ", ")


def print_run(console: SafeConsole, run: Run) -> None:
    """Print the summary of `run` without its config, so with no settings marked as `auto`."""
    print_problem(console, run.problem)
    print_settings(console, select_primary_settings(run.settings))
    print_result(console, run, None)


def print_training_summary(
    console: SafeConsole,
    run: Run,
    config: TrainingConfig,
    overrides: Collection[str],
    episode_interval: int | None,
    verbose: bool,
) -> None:
    """Print the output of `qmaze train`. `overrides` names the settings that the user set."""
    settings = run.settings
    print_problem(console, run.problem)
    listed_settings = settings if verbose else select_primary_settings(settings, overrides)
    print_settings(console, listed_settings, config.auto_settings)
    if config.algorithm_reason and (verbose or settings["algorithm"] != "q-learning"):
        console.print_message(f"Chose {settings['algorithm']}: {config.algorithm_reason}.", "dim")
    hints = []
    if settings.get("epsilon") == 0 and {"epsilon", "q_init"} <= config.auto_settings:
        hints.append("Optimistic initial values drive exploration.")
    if not verbose:
        hints.append("-v lists every setting.")
    if hints:
        console.print_message(" ".join(hints), "dim")
    print_result(console, run, episode_interval)


def print_result(console: SafeConsole, run: Run, episode_interval: int | None) -> None:
    if INITIAL_TABLE_KEY in run.checkpoint:
        console.print_message("Warm start: training began from an initial table.")
    if run.log:
        console.print_message()
        print_episode_table(console, run, episode_interval)
        console.print_message()
    print_trajectory(console, run, full=False)
    print_optimality_report(console, run)
    if run.log:
        print_training_stats(console, run)


def print_optimality_report(console: SafeConsole, run: Run) -> None:
    """Compare the greedy policy with the optimal one, and print its rollouts, where each exists."""
    if run.problem.distribution:
        is_optimal = run.held_out and run.held_out.optimal_rate == 1
        style = "bold green" if is_optimal else "bold yellow"
        console.print_message(describe_result(run), style, "Verdict")
        return
    if run.task.has_model:
        print_exact_comparison(console, run)
    if not run.task.has_model or run.trial:
        print_rollout_result(console, run.trial)


def print_exact_comparison(console: SafeConsole, run: Run) -> None:
    report, mdp = run.verdict, run.task.mdp
    if mdp.is_stochastic and report.moves is not None and report.goal_chance < LOW_GOAL_PROBABILITY:
        percent = format_percent(report.goal_chance)
        console.print_message(f"This path is atypical: {percent} of episodes reach a goal.")
    style = "bold green" if report.optimal else "bold yellow"
    console.print_message(describe_result(run), style, "Verdict")

    def print_metric(title: str, value: float, optimal_value: float, digits: int) -> None:
        qualifier = "" if mdp.start_distribution is None else ", mean over start states"
        text, optimal_text = (
            "infinite" if number == math.inf else format_number(number, digits)
            for number in (value, optimal_value)
        )
        console.print_message(f"{title}{qualifier}: {text} (exact solution: {optimal_text})")

    print_metric("Greedy policy's discounted return", report.value, report.optimal_value, 6)
    if mdp.has_single_trajectory:
        return
    if mdp.has_goal:
        title = "Probability of reaching a goal"
        print_metric(title, report.goal_chance, report.optimal_goal_chance, 4)
    if not mdp.nonterminal_mask.all():
        title = "Expected episode length"
        print_metric(title, report.expected_moves, report.optimal_expected_moves, 4)


def print_rollout_result(console: SafeConsole, result: RolloutResult | None) -> None:
    console.print_message(describe_rollout_result(result), "bold", "Result")
    if result:
        length = format_number(result.greedy_steps, 3)
        truncated = f"; {result.eval_truncated:,} were truncated" if result.eval_truncated else ""
        console.print_message(f"Mean episode length: {length} steps{truncated}.")


def print_training_stats(console: SafeConsole, run: Run) -> None:
    stats = run.cost
    if run.log and (episode_count := count_learning_episodes(run)) < stats.episodes:
        mean = format_number(run.log.reward[:episode_count].mean(), 4)
        episodes = format_count(episode_count, "episode")
        console.print_message(f"Mean undiscounted return of the first {episodes}: {mean}")
    elif stats.mean_reward is not None:
        mean = format_number(stats.mean_reward, 4)
        console.print_message(f"Mean undiscounted return during training: {mean}")
    counts = [format_count(stats.episodes, "episode"), format_count(stats.steps, "step")]
    if stats.updates != stats.steps:
        counts.append(format_count(stats.updates, "update"))
    console.print_message(
        f"{', '.join(counts)} in {format_number(stats.train_seconds, 2)} s", label="Trained"
    )
