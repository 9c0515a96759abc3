"""The `qmaze plot` command."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from qmaze import limits
from qmaze.cli import options
from qmaze.cli.output import CommandOutput, suppress_broken_pipe
from qmaze.config.validators import make_integer_validator
from qmaze.errors import InputError
from qmaze.plotting.metrics import CHART_METRICS
from qmaze.plotting.options import RUN_PLOT_KINDS, SWEEP_PLOT_KINDS, PlotOptions, parse_plot_options
from qmaze.storage.output_validation import validate_output_path
from qmaze.storage.run_file import load_run
from qmaze.storage.run_writer import DEFAULT_RUN_FILENAME, is_qmaze_output
from qmaze.tasks.loader import load_problem
from qmaze.tasks.problem import Problem
from qmaze.terminal.progress import ProgressReporter
from qmaze.training.overrides import load_training_overrides
from qmaze.training.run import Run
lazy from qmaze.plotting.animation import render_animation
lazy from qmaze.plotting.export import has_valid_signature, save_animation, save_figure
lazy from qmaze.plotting.figures import plot_problem, plot_runs, plot_sweeps
lazy from qmaze.sweeps.results import load_sweep

EXAMPLES = """Examples:

qmaze plot q.npy

qmaze plot maze.txt --title "The maze"

qmaze plot q.npy sarsa.npy --kind curve --labels Q-learning,SARSA -o both.pdf

qmaze plot q.npy -o learn.gif

qmaze plot results --x alpha --y reward --ylim -160..0 -o alphas.png
"""
OUTPUT_SUFFIXES = (".png", ".svg", ".pdf", ".gif")
TABLE_SUFFIXES = (".npy", ".npz", ".csv", ".json", ".pkl", ".pickle")
SOURCE_HELP = "Saved runs, Q-tables, sweep directories, or one problem. Default: q.npy."
KIND_HELP = "curve, policy, visits, error or sweeps; for a sweep, curve, heatmap or ranking."
OUTPUT_HELP = "A .png (default), .svg or .pdf figure, or a .gif animation of the training."
OUTPUT_OPTION = options.make_option("-o", "--output", metavar="FILE", help=OUTPUT_HELP)
USER_CODE_OPTION = options.make_option(
    metavar="FILE:NAME", help="The custom code that the run used, required to repeat its training."
)
SWEEPS_OPTION = options.make_option(
    metavar="K,K,...", help="The iterations to show, for the output of qmaze solve."
)


def make_panel_option(flag: str, metavar: str, help_text: str, panel: str = "Chart") -> Any:
    """Return an option that `--help` lists under the heading `panel`."""
    return typer.Option(
        flag, metavar=metavar, help=help_text, show_default=False, rich_help_panel=panel
    )


X_OPTION = make_panel_option("--x", "NAME", "episodes, steps, sweeps, size, or a varied setting.")
Y_OPTION = make_panel_option("--y", "NAME", f"The metric to chart: {', '.join(CHART_METRICS)}.")
XSCALE_OPTION, YSCALE_OPTION = (
    make_panel_option(f"--{axis}scale", "NAME", "linear (default) or log.") for axis in "xy"
)
XLIM_OPTION, YLIM_OPTION = (
    make_panel_option(f"--{axis}lim", "LOW..HIGH", "Axis limits. Either bound may be omitted.")
    for axis in "xy"
)
SMOOTH_OPTION = make_panel_option("--smooth", "N", "Moving-average window; 1 disables smoothing.")
TITLE_OPTION = make_panel_option("--title", "TEXT", "The figure's title.", "Text")
XLABEL_OPTION, YLABEL_OPTION = (
    make_panel_option(f"--{axis}label", "TEXT", f"The label of the {axis} axis.", "Text")
    for axis in "xy"
)
LABELS_OPTION = make_panel_option(
    "--labels", "A,B,...", "A label for each run, line or sweep combination, in order.", "Text"
)


def plot(
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="Q...|DIR|PROBLEM", help=SOURCE_HELP, show_default=False),
    ] = None,
    output: Annotated[str | None, OUTPUT_OPTION] = None,
    kind: Annotated[str | None, options.make_option(metavar="NAME", help=KIND_HELP)] = None,
    sweeps: Annotated[str | None, SWEEPS_OPTION] = None,
    title: Annotated[str | None, TITLE_OPTION] = None,
    xlabel: Annotated[str | None, XLABEL_OPTION] = None,
    ylabel: Annotated[str | None, YLABEL_OPTION] = None,
    labels: Annotated[str | None, LABELS_OPTION] = None,
    x: Annotated[str | None, X_OPTION] = None,
    y: Annotated[str | None, Y_OPTION] = None,
    xscale: Annotated[str | None, XSCALE_OPTION] = None,
    yscale: Annotated[str | None, YSCALE_OPTION] = None,
    xlim: Annotated[str | None, XLIM_OPTION] = None,
    ylim: Annotated[str | None, YLIM_OPTION] = None,
    smooth: Annotated[int | None, SMOOTH_OPTION] = None,
    algorithm: Annotated[str | None, USER_CODE_OPTION] = None,
    exploration: Annotated[str | None, USER_CODE_OPTION] = None,
    maze: options.MazeOption = None,
    config: options.ConfigOption = None,
    action_order: options.ActionOrderOption = None,
    start: options.StartOption = None,
    goal: options.GoalOption = None,
    legend: options.LegendOption = None,
    force: options.ForceOption = False,
    quiet: options.QuietOption = False,
) -> None:
    """Plot runs, a sweep or a problem: learning curves, value and policy maps, or an animation."""
    console_output = CommandOutput(quiet=quiet)
    sources = list(dict.fromkeys(sources or [DEFAULT_RUN_FILENAME]))
    is_sweep = any(Path(name).is_dir() for name in sources)
    saved_runs = {name for name in sources if Path(name).is_file() and is_qmaze_output(Path(name))}
    if maze:  # a run trained on a maze distribution is loaded like an external Q-table
        saved_runs = {
            name for name in saved_runs if not load_run(name, resumable=False).problem.distribution
        }
    problem = None
    if len(sources) == 1 and not (is_sweep or saved_runs or maze or config or action_order):
        problem = load_plotted_problem(sources[0], start, goal, legend)
    elif (is_sweep or len(saved_runs) == len(sources)) and any(
        (maze, config, action_order, start, goal, legend)
    ):
        raise InputError(
            "A saved run or sweep is plotted with its own problem and settings. --maze, --config, "
            "--action-order, --start, --goal and --legend apply only to external Q-tables."
        )
    plot_options = parse_plot_options(
        () if problem else SWEEP_PLOT_KINDS if is_sweep else RUN_PLOT_KINDS,
        kind,
        sweeps=parse_iterations(sweeps),
        title=title,
        xlabel=xlabel,
        ylabel=ylabel,
        labels=labels,
        **{"x": x, "y": y, "xscale": xscale, "yscale": yscale},
        **{"xlim": xlim, "ylim": ylim, "smooth": smooth},
    )
    path = get_default_output_path(sources, plot_options) if output is None else Path(output)
    validate_plot_arguments(sources, path, plot_options, has_runs=not (is_sweep or problem))
    inputs = (*sources, maze, config)
    validate_output_path(output or path, has_valid_signature, force=force, inputs=inputs)
    if problem:
        saved_path = save_figure(plot_problem(problem, plot_options), path)
    elif is_sweep:
        saved_path = save_figure(plot_sweeps(list(map(load_sweep, sources)), plot_options), path)
    else:
        loader = options.make_table_loader(maze, config, {}, (start, goal, legend), action_order)
        runs = {
            name: load_run(name, resumable=False) if name in saved_runs else loader.load(name)
            for name in sources
        }
        if algorithm or exploration:
            flags = {"algorithm": algorithm or "auto", "exploration": exploration or "auto"}
            user_code_settings = load_training_overrides(None, flags)
            runs = {
                name: replace(run, settings=run.settings | user_code_settings)
                for name, run in runs.items()
            }
        saved_path = save_run_plot(runs, plot_options, path, console_output)
    with suppress_broken_pipe():
        console_output.stdout.print_message(str(saved_path), label="Saved")


def load_plotted_problem(
    source: str, start: str | None, goal: str | None, legend: str | None
) -> Problem:
    """Load `source` as a problem. If that fails and it may be a Q-table, mention --maze."""
    try:
        return load_problem(source, start=start, goal=goal, legend=legend)
    except InputError as error:
        if Path(source).suffix.lower() not in TABLE_SUFFIXES or not Path(source).is_file():
            raise
        raise InputError(
            f"{source} is not a saved run. If it is a Q-table from other code, name its problem "
            f"with --maze. Reading it as a problem failed: {error}"
        ) from None


def get_default_output_path(sources: list[str], plot_options: PlotOptions) -> Path:
    """Return a path next to the source, such as q.policy.png, or comparison.png for several."""
    source = Path(sources[0])
    qualifier = (plot_options.chart.y or "chart") if plot_options.chart else plot_options.kind
    if len(sources) > 1:
        source = Path("comparison")
    elif sources[0].startswith(("sample:", "gym:", "random:")):
        source = Path(re.sub(r"[^\w-]+", "-", sources[0].partition(":")[2]))
    elif sources[0] == "-":
        source = Path("problem")
    elif source.name in ("", ".."):
        source = source.resolve() / "sweep"
    elif source.suffix.lower() == ".png":  # a maze image, which must not be overwritten
        qualifier = "problem"
    stem = source.name if source.is_dir() else source.stem
    return source.parent / (f"{stem}.{qualifier}.png" if qualifier else f"{stem}.png")


def parse_iterations(text: str | None) -> list[int]:
    """Parse the comma-separated value of --sweeps."""
    validator = make_integer_validator(0, 10**9)
    try:
        return [validator.parse(count) for count in text.split(",")] if text else []
    except ValueError as error:
        raise InputError(f"--sweeps: {error}. Expected integers, such as 1,2,10.") from None


def validate_plot_arguments(
    sources: list[str], path: Path, plot_options: PlotOptions, *, has_runs: bool
) -> None:
    """Raise InputError if the sources, options and output format are incompatible."""
    kind, chart, suffix = plot_options.kind, plot_options.chart, path.suffix.lower()
    directory_count = sum(Path(name).is_dir() for name in sources)
    if suffix not in OUTPUT_SUFFIXES:
        raise InputError(f"{path}: unsupported extension. Use {', '.join(OUTPUT_SUFFIXES)}.")
    if 0 < directory_count < len(sources):
        raise InputError("Pass sweep directories or Q-tables, but not both.")
    if directory_count > 1 and not chart:
        raise InputError("To plot several sweeps together, select a metric with --y.")
    if kind == "sweeps" and len(sources) > 1:
        raise InputError("--kind sweeps plots one Q-table. To compare several, try --y residual.")
    if not chart and len(sources) > limits.MAX_PLOTTED_RUNS:
        raise InputError(
            f"A figure can show at most {limits.MAX_PLOTTED_RUNS} runs, got {len(sources)}. "
            "To compare more, run qmaze sweep and plot its directory."
        )
    is_one_map = has_runs and len(sources) == 1 and kind != "curve" and not chart
    if suffix == ".gif" and (plot_options.iterations or not is_one_map):
        raise InputError(
            "A .gif animates the map of one run, and accepts no --sweeps or chart options. "
            "Save a .png, .svg or .pdf instead."
        )


def save_run_plot(
    runs: dict[str, Run], plot_options: PlotOptions, path: Path, streams: CommandOutput
) -> Path:
    """Save a figure of `runs`, or an animation if `path` is a .gif. Return the path written."""
    if path.suffix.lower() != ".gif":
        return save_figure(plot_runs(runs, plot_options), path)
    ((name, run),) = runs.items()
    with ProgressReporter(streams.stderr) as progress:
        frames, durations = render_animation(
            run,
            name,
            plot_options,
            lambda steps: progress.update(steps, run.cost.steps, "steps replayed"),
        )
    return save_animation(frames, durations, path)
