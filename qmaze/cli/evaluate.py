import json
from pathlib import Path
from typing import Annotated

import typer

from qmaze.cli import options
from qmaze.cli.output import CommandOutput, suppress_broken_pipe
from qmaze.config.schema import TASK_SETTINGS, Settings
from qmaze.errors import InputError, format_count
from qmaze.evaluation.episodes import DEFAULT_EPISODES, Evaluation, attach_environment, evaluate_run
from qmaze.storage.output_validation import validate_output_path
from qmaze.terminal.console import SafeConsole
from qmaze.training.resume import attach_feature_function
from qmaze.utils.formatting import format_number
lazy from qmaze.plotting.export import has_valid_signature
lazy from qmaze.plotting.video import save_episode_video

EXAMPLES = """Examples:

qmaze evaluate q.npy

qmaze evaluate q.npy --episodes 1000 --seed 1 --video episode.gif

qmaze evaluate mine.npy --maze gym:FrozenLake-v1 --json
"""
TABLE_HELP = "A saved run, or a table from other code."
MAX_STEPS_HELP = "Truncate episodes after this many steps. A Gymnasium time limit applies too."
SEED_HELP = "The seed of the episodes. By default a random one."
FEATURES_HELP = "The feature function of a saved run, which the file does not hold."
VIDEO_HELP = "Write one greedy episode to this GIF file."


@options.add_setting_options(TASK_SETTINGS)
def evaluate(
    flags: Settings,
    table: Annotated[str, typer.Argument(metavar="Q", help=TABLE_HELP, show_default=False)],
    episodes: Annotated[
        int, typer.Option(metavar="N", help="The number of episodes.")
    ] = DEFAULT_EPISODES,
    max_steps: Annotated[int | None, options.make_option(metavar="N", help=MAX_STEPS_HELP)] = None,
    seed: Annotated[int | None, options.make_option(metavar="N", help=SEED_HELP)] = None,
    video: Annotated[str | None, options.make_option(metavar="FILE", help=VIDEO_HELP)] = None,
    features: Annotated[
        str | None, options.make_option(metavar="FILE.py:NAME", help=FEATURES_HELP)
    ] = None,
    maze: options.MazeOption = None,
    config: options.ConfigOption = None,
    start: options.StartOption = None,
    goal: options.GoalOption = None,
    legend: options.LegendOption = None,
    action_order: options.ActionOrderOption = None,
    force: options.ForceOption = False,
    as_json: options.JsonOption = False,
    quiet: options.QuietOption = False,
) -> None:
    """Run the greedy policy, and print the mean and standard deviation of its return."""
    console_output = CommandOutput(as_json=as_json, quiet=quiet)
    if video is not None:
        if Path(video).suffix.lower() != ".gif":
            raise InputError(f"--video writes a GIF, so {video} must end in .gif.")
        validate_output_path(video, has_valid_signature, force=force, inputs=(table, maze, config))
    table_loader = options.make_table_loader(
        maze, config, flags, (start, goal, legend), action_order
    )
    table_loader.allows_distribution = True
    run = attach_feature_function(attach_environment(table_loader.load(table)), features)
    if video is not None and run.problem.distribution:
        raise InputError("--video shows one maze. Name a maze file with --maze.")
    if maze:
        console_output.print_reader_notes(run.problem)
    evaluation, files = evaluate_run(run, episodes, max_steps, seed), {}
    if video is not None:
        path = save_episode_video(run, evaluation, Path(video), is_named_by_user=bool(maze))
        files["video"] = str(path)

    with suppress_broken_pipe():
        if as_json:
            inputs = {"input": table, "maze": run.problem.name}
            print(json.dumps(inputs | evaluation.summary() | {"files": files}))
        print_evaluation(console_output.stdout, run.problem.name, evaluation)
        if files:
            console_output.stdout.print_list("Saved", files.values())


def print_evaluation(console: SafeConsole, problem_name: str, evaluation: Evaluation) -> None:
    episodes = format_count(evaluation.episodes, "greedy episode")
    mean, deviation = format_number(evaluation.mean_return), format_number(evaluation.std_return, 4)
    lines = {
        "Evaluation": f"{episodes} of {problem_name}, seed {evaluation.seed}",
        "Return": f"{mean} +/- {deviation} (undiscounted; mean +/- standard deviation)",
    }
    low, high = evaluation.return_low, evaluation.return_high
    if low is not None and high is not None and evaluation.std_return:
        lines["Interval"] = f"{format_number(low)} to {format_number(high)} (95%, of the mean)"
    lines["Length"] = (
        f"{format_number(evaluation.mean_length)} steps on average; "
        f"{evaluation.truncated:,} truncated (limit {evaluation.max_steps:,} steps)"
    )
    if evaluation.success_rate is not None:
        lines["Success"] = f"{format_number(100 * evaluation.success_rate)}% reached a goal"
    if evaluation.optimal_rate is not None and evaluation.mazes:
        percent = format_number(100 * evaluation.optimal_rate)
        lines["Optimal"] = (
            f"{percent}% of {format_count(evaluation.mazes, 'maze')}, by the optimality check"
        )
    for label, text in lines.items():
        console.print_message(text, label=label.ljust(10))
