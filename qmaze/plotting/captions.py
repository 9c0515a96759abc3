"""The text of a figure: titles, settings, results, and labels that distinguish runs."""

from collections.abc import Sequence
from pathlib import Path

from qmaze.config.schema import SETTINGS, Settings, format_setting_value
from qmaze.errors import format_count
from qmaze.maze.model import Maze
from qmaze.presentation.descriptions import (
    NO_OP_SETTING_VALUES,
    describe_optimality,
    format_mean_return,
    is_longer_than_shortest,
)
from qmaze.tasks.problem import Problem
from qmaze.training.run import GAVE_UP, INTERRUPTED, Run
from qmaze.utils.formatting import format_number

# The most informative settings, in the order in which captions list them.
PRIMARY_SETTINGS = (
    *("algorithm", "features", "bins", "alpha", "gamma", "epsilon", "temperature", "ucb_c"),
    *("planning_steps", "kappa", "n_steps", "lambda", "slip"),
)
SCHEDULE_SETTINGS = {
    "alpha": ("alpha_decay", "alpha_visits", "alpha_min"),
    "epsilon": ("epsilon_decay", "epsilon_decay_rate", "epsilon_decay_duration", "epsilon_min"),
    "temperature": ("temperature_decay", "temperature_min"),
}
HEADING_SETTINGS = (
    *(name for base in PRIMARY_SETTINGS for name in (base, *SCHEDULE_SETTINGS.get(base, ()))),
    *("decay_per", "slip_to", "moves", "diagonal_cost", "gusts", "starts", "seed"),
)
# Usually derived from other settings, so they label runs only if no other setting differs.
SECONDARY_SETTINGS = (
    *("max_steps", "step_budget", "tolerance", "alpha_visits"),
    *("episodes", "until", "seed", "file"),
)
MAX_LABEL_SETTINGS = 4


def format_setting(name: str, value: object) -> str:
    """Return a label such as "alpha 0.5". For maze, algorithm and file, `name` is omitted."""
    if name == "maze" and str(value).startswith(("sample:", "gym:")):
        return format_problem_name(str(value))
    if name in ("maze", "algorithm", "file"):
        return str(value)
    if isinstance(value, float) and name != "gamma":
        return f"{name} {format_number(value)}"
    return f"{name} {format_setting_value(value)}"


def format_problem_name(name: str) -> str:
    """Return `name` without its directory or prefix: "sample:four-rooms" is "Four rooms"."""
    if name.startswith("sample:"):
        return name.removeprefix("sample:").replace("-", " ").capitalize()
    return name.removeprefix("gym:") if name.startswith("gym:") else Path(name).name


def format_problem_title(problem: Problem) -> str:
    """Return the name of `problem` with its grid size or state count."""
    if problem.distribution or (problem.simulator and not problem.simulator.is_enumerable):
        return format_problem_name(problem.name) or problem.name
    source = problem.display_maze or problem.source
    if isinstance(source, Maze):
        return f"{format_problem_name(problem.name)} ({source.rows}x{source.cols})"
    return f"{format_problem_name(problem.name)} ({format_count(source.state_count, 'state')})"


def format_seed_counts(counts: Sequence[int]) -> str:
    """Return "5 seeds", or "3 to 5 seeds" if `counts` differ."""
    prefix = f"{min(counts):,} to " if min(counts) < max(counts) else ""
    return prefix + format_count(max(counts), "seed")


def format_shared_settings(all_settings: Sequence[Settings]) -> str:
    """List the heading settings that have an effect and are equal in `all_settings`."""
    first = all_settings[0]
    return ", ".join(
        format_setting(name, first[name])
        for name in HEADING_SETTINGS
        if name in first
        and NO_OP_SETTING_VALUES.get(name) != first[name]
        and all(settings.get(name) == first[name] for settings in all_settings)
    )


def format_outcome(run: Run) -> str:
    """Describe the performance of the greedy policy of `run`."""
    if result := run.held_out:
        return f"optimal on {result.optimal_count:,} of {result.maze_count:,} held-out mazes"
    if not run.task.has_model:
        if run.trial is None:
            return "not evaluated"
        return f"undiscounted greedy return {format_mean_return(run.trial)}"
    report = run.verdict
    if not (run.task.mdp.has_single_trajectory and run.task.mdp.has_goal):
        discounting = "undiscounted" if run.task.gamma == 1 else "discounted"
        value, optimum = format_number(report.value, 4), format_number(report.optimal_value, 4)
        comparison = f"{discounting} return {value} (optimum {optimum})"
        return f"{describe_optimality(run)}, {comparison}" if report.optimal else comparison
    if report.moves is None:
        return "optimal, but reaches no goal" if report.optimal else "no path to a goal"
    length = format_count(report.moves, "step")
    if report.optimal and is_longer_than_shortest(run):
        return f"optimal return in {length} (shortest path: {report.optimal_moves:,})"
    if report.optimal:
        return f"optimal path, {length}"
    return f"{length} (shortest path: {report.optimal_moves:,})" if report.optimal_moves else length


def format_run_summary(run: Run) -> str:
    """Describe the origin, training length and outcome of `run` in one line."""
    if run.solving and (policy_name := run.solving.request.policy_name):
        return f"Evaluation of policy: {Path(policy_name).name}"
    if run.origin != "train":
        return f"{'Solved' if run.origin else 'External Q-table'}: {format_outcome(run)}"
    prefix = {GAVE_UP: "Gave up after", INTERRUPTED: "Interrupted after"}.get(run.status, "After")
    episodes = format_count(run.cost.episodes, "episode")
    return f"{prefix} {episodes} and {format_count(run.cost.steps, 'step')}: {format_outcome(run)}"


def label_runs(runs_by_file: dict[str, Run]) -> list[str]:
    """Return a distinct label for each run, made of the settings in which the runs differ."""
    origins = {"solve": "exact solution", "": "external Q-table"}
    records = [
        {"maze": run.problem.name, "algorithm": origins.get(run.origin), "file": file}
        | run.settings
        for file, run in runs_by_file.items()
    ]

    def build_labels(names: list[str]) -> list[str]:
        return [
            ", ".join(format_setting(name, record[name]) for name in names if name in record)
            for record in records
        ]

    other_settings = [
        name for name in SETTINGS if name not in PRIMARY_SETTINGS + SECONDARY_SETTINGS
    ]
    selected: list[str] = []
    for name in ("maze", *PRIMARY_SETTINGS, *other_settings, *SECONDARY_SETTINGS):
        differs = len({str(record[name]) for record in records if name in record}) > 1
        is_informative = differs and name not in SECONDARY_SETTINGS
        splits_runs = len(set(build_labels([*selected, name]))) > len(set(build_labels(selected)))
        if splits_runs or (is_informative and len(selected) < MAX_LABEL_SETTINGS):
            selected.append(name)
    return build_labels(selected)
