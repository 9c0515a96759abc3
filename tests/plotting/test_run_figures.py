"""Learning curves, overviews and comparisons of runs."""

from dataclasses import replace

import numpy as np
import pytest

import qmaze
from qmaze.envs.base import UNFINISHED
from qmaze.plotting.captions import label_runs
from qmaze.plotting.series import MAX_POINTS, Series, smooth_series
from tests.helpers.figures import U_MAZE, find_artists, get_legend_labels, plot_runs, replace_log


def get_y_values(axes, gid):
    return [list(line.get_ydata()) for line in find_artists(axes, gid)]


def test_curves_show_raw_values_moving_average_and_baseline(u_maze_run):
    returns, lengths = [0, 30] * 20, list(range(10, 50))
    figure = plot_runs(replace_log(u_maze_run, returns, lengths), kind="curve")
    return_axes, length_axes = figure.axes
    assert get_y_values(return_axes, "band") == [returns]
    assert list(find_artists(return_axes, "band")[0].get_xdata()) == list(range(1, 41))
    assert get_y_values(return_axes, "mean") == [[0, 30, *[20, 10] * 18, 20, 15]]
    assert get_y_values(length_axes, "band") == [lengths]
    assert get_y_values(return_axes, "optimum") == [[97, 97]]  # undiscounted; V* is 70.19
    assert get_y_values(length_axes, "optimum") == [[4, 4]]


def test_curves_omit_unfinished_episode(u_maze_run):
    run = replace_log(u_maze_run, [5, 6, -1])
    run.log.outcome_code[-1] = UNFINISHED
    assert get_y_values(plot_runs(run, kind="curve").axes[0], "mean") == [[5, 6]]


def test_smooth_series_downsampling_keeps_extremes():
    values = np.zeros(1_000_000)
    values[[123_456, 999_998]] = -50, 70
    series = Series(np.arange(len(values)), values)
    smoothed = smooth_series(series, 100, log_spacing=True, keep_range=True)
    assert len(smoothed.x) <= MAX_POINTS
    assert (smoothed.low.min(), smoothed.high.max()) == (-50, 70)
    assert smoothed.x[[0, 1, -1]].tolist() == [0, 1, 999_999]


def test_overview_has_panel_for_each_supported_kind(u_maze_run):
    def get_first_words(run):
        return [axes.get_title("left").split()[0] for axes in plot_runs(run).axes]

    inexact_run = replace(u_maze_run, q=u_maze_run.q + 1)
    assert get_first_words(inexact_run) == ["Undiscounted", "Steps", "Values", "Visits", "Q-value"]
    assert get_first_words(qmaze.solve(U_MAZE)) == ["Values"]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"alpha": 0.1, "seed": 5}, {"alpha": 0.5}, ["alpha 0.1", "alpha 0.5"]),
        ({"algorithm": "sarsa"}, {}, ["sarsa", "q-learning"]),
        ({"seed": 5}, {}, ["seed 5", "seed 1"]),
        ({}, {}, ["A.npy", "B.npy"]),
    ],
)
def test_label_runs_uses_differing_settings(u_maze_run, first, second, expected):
    runs = {
        file: replace(u_maze_run, settings=u_maze_run.settings | overrides)
        for file, overrides in (("A.npy", first), ("B.npy", second))
    }
    assert label_runs(runs) == expected


def test_comparison_shares_axes_and_color_scale(u_maze_run):
    first, second = replace_log(u_maze_run, [1, 2, 3]), replace_log(u_maze_run, [4, 5])
    second = replace(second, q=second.q - 50, settings=second.settings | {"seed": 2})
    figure = plot_runs(first, second)
    assert get_y_values(figure.axes[0], "mean") == [[1, 2, 3], [4, 5]]
    assert len({line.get_linestyle() for line in find_artists(figure.axes[0], "mean")}) == 2
    assert get_legend_labels(figure)[:2] == ["seed 1", "seed 2"]
    assert figure.axes[-1].child_axes[0].get_ylim() == pytest.approx((20.19, 100))
