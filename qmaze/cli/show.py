from pathlib import Path
from typing import Annotated

from qmaze.cli import options
from qmaze.cli.output import CommandOutput, export_csv, suppress_broken_pipe, validate_csv_output
from qmaze.errors import InputError, require_choice
from qmaze.storage.run_writer import is_qmaze_output
from qmaze.tasks.diagnostics import collect_task_warnings
from qmaze.tasks.loader import load_problem
from qmaze.terminal.q_table import VIEWS, iter_csv_rows, print_transitions, print_view
from qmaze.terminal.trajectory import print_maze_stages, print_problem

EXAMPLES = """Examples:

qmaze show maze.txt

qmaze show q.npy --view values

qmaze show q.npy --view policy --csv policy.csv
"""
VIEW_HELP = "For a table: table (the default), policy or values."
CSV_HELP = "Export the view to this file, or without a file name to standard output."


def show(
    file: Annotated[
        str, options.make_problem_argument("FILE_OR_Q", "A maze, an MDP file or a table.")
    ],
    view: Annotated[str | None, options.make_option(metavar="NAME", help=VIEW_HELP)] = None,
    csv: Annotated[str | None, options.make_option(metavar="FILE", help=CSV_HELP)] = None,
    maze: options.MazeOption = None,
    action_order: options.ActionOrderOption = None,
    start: options.StartOption = None,
    goal: options.GoalOption = None,
    legend: options.LegendOption = None,
    force: options.ForceOption = False,
) -> None:
    """Print a problem as it was parsed, or a table as Q-values, a policy or state values."""
    console_output = CommandOutput()
    console = console_output.stdout
    if not maze and not (Path(file).is_file() and is_qmaze_output(Path(file))):
        problem = load_problem(file, start=start, goal=goal, legend=legend)
        if view or csv:
            raise InputError(
                f"{file} is not a saved table, which --view and --csv need. "
                "Make one with qmaze train or qmaze solve; a raw Q-table needs --maze."
            )
        console_output.print_reader_notes(problem)
        with suppress_broken_pipe():
            print_problem(console, problem)
            if problem.distribution:
                console.print_message("One example:", "dim")
            if problem.display_maze:
                print_maze_stages(console, problem.display_maze)
            if not (problem.maze or problem.simulator):
                print_transitions(console, problem)
        return

    view = view or "table"
    require_choice("--view", view, VIEWS)
    run = options.make_table_loader(maze, None, {}, (start, goal, legend), action_order).load(file)
    run.require_table("show")
    if view == "values":
        run.require_q_values("--view values")
    console_output.print_notes(collect_task_warnings(run.task))
    if csv:
        validate_csv_output(csv, next(iter_csv_rows(run, view)), force, (file, maze))
        export_csv(csv, iter_csv_rows(run, view))
        return
    with suppress_broken_pipe():
        print_problem(console, run.problem)
        print_view(console, run, view)
