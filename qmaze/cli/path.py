from typing import Annotated

import typer

from qmaze.cli import options
from qmaze.cli.output import CommandOutput, suppress_broken_pipe
from qmaze.config.schema import TASK_SETTINGS, Settings
from qmaze.tasks.diagnostics import collect_task_warnings
from qmaze.terminal.run_summary import (
    print_optimality_report,
    print_settings,
    select_primary_settings,
)
from qmaze.terminal.trajectory import print_problem, print_trajectory

EXAMPLES = """Examples:

qmaze path q.npy

qmaze path q.npy --start 2,0 --json

qmaze path mine.npy --maze maze.txt --action-order left,down,right,up
"""


@options.add_setting_options(TASK_SETTINGS)
def path(
    flags: Settings,
    table: Annotated[str, typer.Argument(metavar="Q", help="A saved table.", show_default=False)],
    maze: options.MazeOption = None,
    config: options.ConfigOption = None,
    start: options.StartOption = None,
    goal: options.GoalOption = None,
    legend: options.LegendOption = None,
    action_order: options.ActionOrderOption = None,
    as_json: options.JsonOption = False,
    quiet: options.QuietOption = False,
) -> None:
    """Print the greedy path of a saved table, and check it against the exact solution."""
    console_output = CommandOutput(as_json=as_json, quiet=quiet)
    table_loader = options.make_table_loader(
        maze, config, flags, (start, goal, legend), action_order
    )
    run = table_loader.load(table)
    if maze:
        console_output.print_reader_notes(run.problem)
    console_output.print_notes(collect_task_warnings(run.task, table_loader.overrides))
    with suppress_broken_pipe():
        console_output.print_json_summary(run, {}, input=table, maze=run.problem.name)
        if not (console := console_output.stdout).quiet:
            print_problem(console, run.problem)
            print_settings(console, select_primary_settings(run.settings) | run.task.settings)
            print_trajectory(console, run, full=True)
            print_optimality_report(console, run)
    if start and not run.optimal and run.settings.get("until", "") in ("path", None):
        console_output.print_notes(
            ["For a policy that is optimal in every state, train with --until policy."]
        )
    if run.moves is None and run.task.mdp.has_goal:
        raise typer.Exit(3)
