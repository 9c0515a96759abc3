import json
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from qmaze.cli import options
from qmaze.cli.output import CommandOutput, suppress_broken_pipe
from qmaze.cli.signals import InterruptHandler
from qmaze.config.schema import Settings
from qmaze.errors import InputError, format_count, quote_value
from qmaze.sweeps.grid import build_grid
from qmaze.sweeps.request import DEFAULT_SEED_COUNT, build_sweep_request
from qmaze.sweeps.results import IntervalEstimate
from qmaze.sweeps.runner import SweepReport, run_sweep
from qmaze.terminal.progress import ProgressReporter
from qmaze.terminal.ranking import print_rankings
from qmaze.utils.unknown_keys import format_ignored_keys

EXAMPLES = """Examples:

qmaze sweep maze.txt --vary alpha=0.1,0.5,1 --vary epsilon=0.1,0.3 --seeds 30 -o tuning

qmaze sweep maze.txt --vary alpha=0.1..1/10 --episodes 100 --rank-by reward -o alphas

qmaze sweep -c sample:cliff-sweep -o cliff
"""
FILES_HELP = "Mazes or MDP files, globs, or sample:NAME. By default the config's mazes."
VARY_HELP = "Try each value of a setting: alpha=0.1,0.5 or 0.1..1/10 or 0.001..1/4/log. Repeatable."
RANK_HELP = "The ranking metric: optimal (the default), steps, updates or reward."
RECORD_HELP = "Metrics to record during training: return (of the greedy policy), error (from Q*)."
SEEDS_HELP = f"Runs of each combination; --seed sets the first. Default {DEFAULT_SEED_COUNT}."


@options.add_setting_options()
def sweep(
    flags: Settings,
    output: Annotated[
        str, options.make_option("-o", "--output", metavar="DIR", help="The results directory.")
    ],
    files: Annotated[
        list[str] | None, options.make_problem_argument("[FILE]...", FILES_HELP)
    ] = None,
    config: options.ConfigOption = None,
    vary: Annotated[
        list[str] | None, options.make_option(metavar="NAME=V,V", help=VARY_HELP)
    ] = None,
    rank_by: Annotated[str | None, options.make_option(metavar="NAME", help=RANK_HELP)] = None,
    record: Annotated[
        str | None, options.make_option(metavar="NAME,NAME", help=RECORD_HELP)
    ] = None,
    seeds: Annotated[str | None, options.make_option(metavar="N", help=SEEDS_HELP)] = None,
    jobs: Annotated[
        int | None,
        options.make_option(
            "-j", "--jobs", metavar="N", help="Worker processes. Default: all cores."
        ),
    ] = None,
    scheduler: Annotated[
        str | None, options.make_option(metavar="tcp://HOST:PORT", help="Run on a Dask cluster.")
    ] = None,
    start: options.StartOption = None,
    goal: options.GoalOption = None,
    legend: options.LegendOption = None,
    as_json: options.JsonOption = False,
    quiet: options.QuietOption = False,
) -> None:
    """Run a hyperparameter sweep and rank the results. Repeat the command to resume it."""
    console_output, start_time = CommandOutput(as_json=as_json, quiet=quiet), time.monotonic()
    varied = parse_vary_options(vary or [])
    request = build_sweep_request(files or (), config, flags, varied, seeds, rank_by, record)
    ignore_keys = format_ignored_keys()
    grid = build_grid(request, start=start, goal=goal, legend=legend, ignore_keys=ignore_keys)
    output_directory = Path(output)
    console_output.print_notes(grid.warnings)

    with (
        InterruptHandler() as interrupt_handler,
        ProgressReporter(console_output.stderr) as reporter,
    ):

        def report_progress(finished_count: int, total: int) -> int:
            reporter.update(finished_count, total, "runs")
            return interrupt_handler.exit_code

        report = run_sweep(grid, output_directory, jobs, scheduler, report_progress)

    with suppress_broken_pipe():
        if as_json:
            print(
                json.dumps(serialize_report(report, interrupted=bool(interrupt_handler.exit_code)))
            )
        print_rankings(console_output.stdout, report.sweep)
        console_output.stdout.print_message(
            format_run_count(report, time.monotonic() - start_time), label="Trained"
        )
        saved_files = [str(report.sweep.get_file_path(name)) for name in report.sweep.files]
        console_output.stdout.print_list("Saved", saved_files, ", ")
    if interrupt_handler.exit_code:
        console_output.print_notes(["Interrupted. The same command resumes the sweep."])
    if report.failed_count:
        console_output.print_notes(
            [f"{format_count(report.failed_count, 'run')} failed. The same command retries them."]
        )
    if report.gave_up_count:
        console_output.print_notes(
            [
                f"{format_count(report.gave_up_count, 'run')} did not meet the "
                "stopping criterion (until)."
            ]
        )
    raise typer.Exit(
        interrupt_handler.exit_code or (3 if report.failed_count or report.gave_up_count else 0)
    )


def parse_vary_options(items: list[str]) -> dict[str, str]:
    vary: dict[str, str] = {}
    for item in items:
        name, equals, values = item.partition("=")
        if not equals:
            raise InputError(f"--vary {quote_value(item)} has no values. Write it as alpha=0.1,0.5")
        vary[name] = f"{vary.get(name, '')},{values}"
    return vary


def format_run_count(report: SweepReport, seconds: float) -> str:
    run_count = sum(summary.runs for summary in report.sweep.summaries) - report.resumed_count
    text = f"{format_count(run_count, 'run')} in {seconds:.1f} s"
    return f"{text}, besides {report.resumed_count:,} from before" if report.resumed_count else text


def serialize_report(report: SweepReport, interrupted: bool) -> dict[str, Any]:
    sweep, maze_indices = (
        report.sweep,
        {maze: index for index, maze in enumerate(report.sweep.mazes)},
    )
    ranking = [
        {
            key: value._asdict() if isinstance(value, IntervalEstimate) else value
            for key, value in summary._asdict().items()
        }
        for summary in sorted(
            sweep.summaries, key=lambda item: (maze_indices[item.maze], item.rank)
        )
    ]
    return {
        "status": "interrupted" if interrupted else "done",
        "folder": str(sweep.folder),
        "files": {Path(name).stem: str(sweep.get_file_path(name)) for name in sweep.files},
        "mazes": sweep.mazes,
        "varied": sweep.varied,
        "seeds": sweep.seeds,
        "runs": sum(summary.runs for summary in sweep.summaries),
        "failed": report.failed_count,
        "gave_up": report.gave_up_count,
        "rank_by": sweep.rank_by,
        "ranking": ranking,
    }
