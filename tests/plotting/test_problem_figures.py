"""Figures of a problem alone."""

import qmaze
from qmaze.plotting.figures import plot_problem
from qmaze.plotting.options import PlotOptions
from tests.helpers.figures import find_artists, get_cell_texts, get_positions
from tests.helpers.reference import make_mdp_text


def draw_panels(source):
    return plot_problem(qmaze.load_problem(source), PlotOptions()).axes


def test_maze_figure_shows_cells_without_solution():
    (axes,) = draw_panels("S#G\n..H\n")
    positions = [get_positions(axes, name) for name in ("start", "goal", "pit")]
    assert positions == [[(0, 0)], [(0, 2)], [(1, 2)]]
    assert axes.images[0].get_array()[:, 1, 0].tolist() == [32, 255]  # a wall, and a free cell
    assert not (find_artists(axes, "path") or find_artists(axes, "arrows") or axes.texts)


def test_changing_maze_figure_has_panel_per_stage():
    first, second = draw_panels("sample:blocking")
    assert second.get_title("left") == "From step 1,000"
    gaps = [axes.images[0].get_array()[3, :, 0].argmax() for axes in (first, second)]
    assert gaps == [8, 0]


def test_mdp_figure_shows_expected_rewards():
    transitions = [("s0", "go", "s0", -1, 0.75), ("s0", "go", "end", 8, 0.25)]
    (axes,) = draw_panels(make_mdp_text(transitions, terminal=["end"]))
    assert get_cell_texts(axes) == {(0, 0): "1.25"}
