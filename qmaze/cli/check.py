import json
import logging
from typing import Annotated

import typer

from qmaze.cli import options
from qmaze.cli.output import CommandOutput, export_csv, suppress_broken_pipe, validate_csv_output
from qmaze.config.loader import load_overrides
from qmaze.config.schema import TASK_SETTINGS, Settings
from qmaze.evaluation.grading import Grade
from qmaze.qtables.gradebook import Gradebook, find_table_files
from qmaze.qtables.loader import QTableLoader
from qmaze.terminal.grades import print_grades

EXAMPLES = """Examples:

qmaze check submissions --maze maze.txt -c course.yaml --csv grades.csv

qmaze check mine.csv --maze maze.txt --gamma 0.9 --require values
"""
TABLES_HELP = "Tables (.npy, .npz, CSV or JSON), or directories of them."
MAZE_HELP = "The problem, or a directory with a maze for each table's file stem or directory name."
REQUIRE_HELP = "What must be optimal to pass: path, policy (in every state) or values."
CSV_HELP = "Write the gradebook to this file, or without a file name to standard output."


@options.add_setting_options((*TASK_SETTINGS, "tolerance"))
def check(
    flags: Settings,
    tables: Annotated[
        list[str], typer.Argument(metavar="Q...", help=TABLES_HELP, show_default=False)
    ],
    maze: Annotated[str | None, options.make_option(metavar="FILE|DIR", help=MAZE_HELP)] = None,
    config: options.ConfigOption = None,
    require: Annotated[str, typer.Option(metavar="NAME", help=REQUIRE_HELP)] = "path",
    csv: Annotated[str | None, options.make_option(metavar="FILE", help=CSV_HELP)] = None,
    action_order: options.ActionOrderOption = None,
    start: options.StartOption = None,
    goal: options.GoalOption = None,
    legend: options.LegendOption = None,
    force: options.ForceOption = False,
    as_json: options.JsonOption = False,
    quiet: options.QuietOption = False,
) -> None:
    """Grade Q-tables, from qmaze or from other programs, against the exact solution."""
    console_output = CommandOutput(as_json=as_json or csv == "-", quiet=quiet)

    def make_loader(problem: str | None) -> QTableLoader:
        maze_options = start, goal, legend
        return options.make_table_loader(problem, config, flags, maze_options, action_order)

    gradebook = Gradebook(
        make_loader, maze, require, load_overrides(config, flags).get("tolerance")
    )
    tables, skipped_files = find_table_files(tables, (maze, config, csv))
    validate_csv_output(csv, Grade._fields, force, (*tables, maze, config))

    grades = gradebook.grade_tables(tables)
    console_output.print_notes(gradebook.notes)
    if skipped_files:
        suffix = f" and {len(skipped_files) - 3} more" if len(skipped_files) > 3 else ""
        # Logged at ERROR level, which --quiet still prints, as a skipped file may be a submission.
        logging.getLogger(__name__).error(
            "Not graded, because the file extension is not that of a Q-table: %s%s.",
            ", ".join(skipped_files[:3]),
            suffix,
        )
    if csv:
        export_csv(csv, [Grade._fields, *grades])
    with suppress_broken_pipe():
        if as_json:
            for grade in grades:
                status = {"status": "error"} if grade.error else {}
                print(json.dumps({"input": grade.input} | status | grade._asdict()))
        print_grades(console_output.stdout, grades, require)
    raise typer.Exit(0 if all(grade.passed for grade in grades) else 3)
