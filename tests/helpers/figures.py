"""Build figures, and read back the data that they show."""

from dataclasses import replace

import numpy as np

from qmaze.plotting import figures
from qmaze.plotting.options import RUN_PLOT_KINDS, SWEEP_PLOT_KINDS, parse_plot_options
from qmaze.training.episode_loop import EpisodeLog

# The only shortest path is down, right, right, up. Cell 0,4 is unreachable.
U_MAZE = "S#G#.\n...##\n"


def plot_runs(*runs, **options):
    runs_by_file = {f"{index}.npy": run for index, run in enumerate(runs)}
    return figures.plot_runs(runs_by_file, parse_plot_options(RUN_PLOT_KINDS, **options))


def plot_sweep(sweep, **options):
    return figures.plot_sweeps([sweep], parse_plot_options(SWEEP_PLOT_KINDS, **options))


def find_artists(axes, gid):
    """Return the Matplotlib artists of `axes` whose group ID is `gid`."""
    return [artist for artist in axes.get_children() if artist.get_gid() == gid]


def get_positions(axes, gid):
    """Return the (row, col) of each point of the line `gid`."""
    (line,) = find_artists(axes, gid)
    return [(row, col) for col, row in line.get_xydata().tolist()]


def get_cell_texts(axes):
    """Return the text in each cell by (row, col), with ASCII minus signs."""
    return {
        tuple(map(round, text.get_position()[::-1])): text.get_text().replace("\N{MINUS SIGN}", "-")
        for text in axes.texts
    }


def get_legend_labels(figure):
    legends = [legend for subfigure in figure.subfigs for legend in subfigure.legends]
    return [text.get_text() for legend in legends for text in legend.get_texts()]


def get_title(figure):
    return figure.subfigs[0].texts[0].get_text()


def replace_log(run, returns, lengths=None):
    """Return `run` with terminated episodes of these returns and lengths."""
    count = len(returns)
    lengths = np.ones(count, int) if lengths is None else np.array(lengths)
    outcomes = np.ones(count, np.uint8)
    log = EpisodeLog(np.array(returns, float), lengths, np.zeros(count), outcomes, np.zeros(0))
    return replace(run, log=log)
