"""Titles, axis labels and legend labels, and their positions in the figure."""

from dataclasses import replace

import pytest

import qmaze
from qmaze.plotting.captions import format_problem_name
from qmaze.plotting.style import sanitize_label
from tests.helpers.figures import U_MAZE, get_legend_labels, get_title, plot_runs

INVALID_MATHTEXT = r"_a$b_[1]\frac$"


@pytest.mark.parametrize("options", [{"kind": "curve"}, {"y": "regret"}])
def test_text_options_appear_verbatim(u_maze_run, options):
    text = {name: f"{INVALID_MATHTEXT} {name}" for name in ("title", "xlabel", "ylabel")}
    labels = f'{INVALID_MATHTEXT}, "b, c"'
    figure = plot_runs(u_maze_run, u_maze_run, labels=labels, **text, **options)
    figure.canvas.draw()
    axes = figure.axes[0]
    assert [get_title(figure), axes.get_xlabel(), axes.get_ylabel()] == list(text.values())
    assert get_legend_labels(figure)[:2] == [INVALID_MATHTEXT, "b, c"]


def test_axis_labels_replace_only_same_quantity(u_maze_run):
    _, length_axes, map_axes, *_ = plot_runs(u_maze_run, xlabel="Trial", ylabel="Score").axes
    assert (length_axes.get_xlabel(), length_axes.get_ylabel()) == ("Trial", "Steps")
    assert (map_axes.get_xlabel(), map_axes.get_ylabel()) == ("Column", "Row")


def test_labels_title_compared_maps(u_maze_run):
    figure = plot_runs(u_maze_run, u_maze_run, kind="policy", labels=["before", "after"])
    assert [axes.get_title("left").split("\n")[0] for axes in figure.axes] == ["before", "after"]


def test_problem_name_with_mathtext_appears_verbatim():
    run = qmaze.solve(replace(qmaze.load_problem(U_MAZE), name="a$b_[1]^$.txt"))
    figure = plot_runs(run)
    figure.canvas.draw()
    assert get_title(figure) == "a$b_[1]^$.txt (2x5)"


def test_sanitize_label_escapes_and_shortens():
    assert sanitize_label("é\x1b\u8ff7") == r"é\x1b\u8ff7"
    assert sanitize_label("warehouse_17", 7) == "war…_17"


def test_format_problem_name_removes_prefix_and_directory():
    names = "sample:four-rooms", "gym:Taxi-v4", "mazes/my-maze.txt"
    assert list(map(format_problem_name, names)) == ["Four rooms", "Taxi-v4", "my-maze.txt"]


@pytest.mark.parametrize("run_count", [1, 3])
def test_layout_keeps_panels_inside_figure_without_overlap(u_maze_run, run_count):
    figure = plot_runs(*[u_maze_run] * run_count)
    figure.canvas.draw()
    boxes = [axes.get_tightbbox() for axes in figure.axes]
    for subfigure in figure.subfigs:
        boxes += [artist.get_window_extent() for artist in (*subfigure.legends, *subfigure.texts)]
    for box in boxes:
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)
        assert box.count_overlaps(boxes) == 1
