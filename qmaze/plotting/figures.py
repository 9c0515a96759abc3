"""The entry points that turn runs, sweeps or a problem, and `PlotOptions`, into a figure."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from qmaze.plotting.chart import draw_chart
from qmaze.plotting.options import PlotOptions
from qmaze.plotting.problem_figures import draw_problem
from qmaze.plotting.run_figures import check_plot_kind, draw_runs
from qmaze.plotting.solver_figures import draw_iterations
from qmaze.plotting.sources import RunSource, make_sweep_sources
from qmaze.plotting.style import use_plot_style
from qmaze.plotting.sweep_figures import draw_sweep
from qmaze.sweeps.results import Sweep
from qmaze.tasks.problem import Problem
from qmaze.training.run import Run


def plot_runs(runs_by_file: dict[str, Run], options: PlotOptions) -> Figure:
    """Return a figure of the runs. The keys of `runs_by_file` name them in labels and errors."""
    check_plot_kind(runs_by_file, options.kind)
    with use_plot_style():
        if options.chart:
            sources = [RunSource(name, run) for name, run in runs_by_file.items()]
            return draw_chart(sources, options.chart, options.text)
        if options.kind == "sweeps":
            ((name, run),) = runs_by_file.items()
            return draw_iterations(run, name, options.iterations, options.text)
        return draw_runs(runs_by_file, options.kind, options.text)


def plot_sweeps(sweeps: Sequence[Sweep], options: PlotOptions) -> Figure:
    """Return a figure of one sweep, or a custom chart of several `sweeps`."""
    with use_plot_style():
        if options.chart:
            sources = [source for sweep in sweeps for source in make_sweep_sources(sweep)]
            return draw_chart(sources, options.chart, options.text)
        (sweep,) = sweeps
        return draw_sweep(sweep, options.kind, options.text)


def plot_problem(problem: Problem, options: PlotOptions) -> Figure:
    """Return a figure of `problem` alone."""
    with use_plot_style():
        return draw_problem(problem, options.text)
