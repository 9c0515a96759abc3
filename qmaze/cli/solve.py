from typing import Annotated

import typer

from qmaze.cli import options
from qmaze.cli.output import CommandOutput, suppress_broken_pipe
from qmaze.config.loader import load_overrides
from qmaze.config.schema import TASK_SETTINGS, Settings
from qmaze.qtables.loader import attach_policy
from qmaze.solvers.solver_result import SolveRequest
from qmaze.storage.run_writer import RunWriter
from qmaze.tasks.diagnostics import collect_task_warnings
from qmaze.tasks.loader import load_problem
from qmaze.tasks.task import build_task
from qmaze.terminal.run_summary import print_optimality_report, print_settings
from qmaze.terminal.solver_report import print_solver_report
from qmaze.terminal.trajectory import print_problem, print_trajectory
from qmaze.training.run import GAVE_UP
from qmaze.training.solve import solve_task

EXAMPLES = """Examples:

qmaze solve sample:diamond -o exact.npy

qmaze solve sample:4x3 -c sample:4x3 --method policy

qmaze solve sample:corners --policy random --sweeps 3
"""
METHOD_HELP = "value or policy iteration. By default value, or a faster solver on large problems."
SWEEPS_HELP = "Stop after this many Bellman iterations, starting from zeros."
THRESHOLD_HELP = "Stop when the Bellman residual falls below this value."
POLICY_HELP = "Evaluate the uniform random policy, or a table's greedy policy."


@options.add_setting_options(TASK_SETTINGS)
def solve(
    flags: Settings,
    file: options.FileArgument,
    config: options.ConfigOption = None,
    method: Annotated[str | None, options.make_option(metavar="NAME", help=METHOD_HELP)] = None,
    sweeps: Annotated[int | None, options.make_option(metavar="K", help=SWEEPS_HELP)] = None,
    threshold: Annotated[
        float | None, options.make_option(metavar="X", help=THRESHOLD_HELP)
    ] = None,
    policy: Annotated[str | None, options.make_option(metavar="random|Q", help=POLICY_HELP)] = None,
    output: options.OutputOption = None,
    start: options.StartOption = None,
    goal: options.GoalOption = None,
    legend: options.LegendOption = None,
    force: options.ForceOption = False,
    as_json: options.JsonOption = False,
    quiet: options.QuietOption = False,
) -> None:
    """Compute the optimal Q-table by dynamic programming, and save it as a run."""
    console_output, overrides = (
        CommandOutput(as_json=as_json, quiet=quiet),
        load_overrides(config, flags),
    )
    writer = RunWriter(
        output, force=force, inputs=(file, config, policy), keep_numbered_copy=as_json
    )
    problem = load_problem(file, start=start, goal=goal, legend=legend)
    console_output.print_reader_notes(problem)
    task = build_task(problem, overrides)
    run = solve_task(task, attach_policy(SolveRequest(method, sweeps, threshold), policy, task))
    assert run.solving
    console_output.print_notes(collect_task_warnings(task, overrides))
    files = writer.save(run)
    with suppress_broken_pipe():
        if as_json:
            console_output.print_json_summary(run, files, **run.solving.to_dict())
        if not (console := console_output.stdout).quiet:
            print_problem(console, problem)
            print_settings(console, run.settings)
            print_solver_report(console, run, run.solving)
            print_trajectory(console, run, full=False)
            print_optimality_report(console, run)
        console_output.print_saved_files(writer, files)
    if run.status == GAVE_UP:
        console_output.print_notes(
            ["Omit --method and --threshold to use a solver that converges."]
        )
        raise typer.Exit(3)
