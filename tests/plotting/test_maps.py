"""Policy, visit and error maps."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib import colormaps

import qmaze
from qmaze.plotting.colormaps import MAP_STYLES, compute_state_layer
from qmaze.plotting.maps import SEGMENT_AXES_GID
from tests.helpers.figures import (
    U_MAZE,
    find_artists,
    get_cell_texts,
    get_legend_labels,
    get_positions,
    plot_runs,
)

THIN_WALL_MAZE = "+--+--+\n|S |G |\n+  +  +\n|     |\n+--+--+\n"
KEY_DOOR_MAZE = "maze: |\n  k.S.D.G\nlegend: {k: {key: red}, D: {door: red}}\n"
WHITE, WALL_RGB, VIRIDIS_MAXIMUM = [255, 255, 255], [32, 32, 32], [253, 231, 37]


def draw_map(run, kind="policy"):
    (axes,) = plot_runs(run, kind=kind).axes
    return axes


def get_columns(axes, gid):
    return [col for _, col in get_positions(axes, gid)]


def test_policy_map_shows_path_arrows_values_and_walls(u_maze_run):
    axes = draw_map(u_maze_run)
    assert get_positions(axes, "path") == [(0, 0), (1, 0), (1, 1), (1, 2), (0, 2)]
    assert (get_positions(axes, "start"), get_positions(axes, "goal")) == ([(0, 0)], [(0, 2)])
    # Each value is -1 + 0.9 times that of the next cell.
    assert get_cell_texts(axes) == {(1, 2): "100", (1, 1): "89", (1, 0): "79.1", (0, 0): "70.2"}

    directions = {}
    for arrow in find_artists(axes, "arrows")[0].get_paths():
        tail, tip = arrow.vertices[[0, 6]].mean(axis=0), arrow.vertices[3]
        directions[tuple(tail.round()[::-1])] = tuple(np.sign((tip - tail).round(6))[::-1])
    assert directions == {(0, 0): (1, 0), (1, 0): (0, 1), (1, 1): (0, 1), (1, 2): (-1, 0)}

    pixels = axes.images[0].get_array()[:, :, :3].tolist()
    assert (pixels[0][1], pixels[0][4], pixels[1][2]) == (WALL_RGB, WHITE, VIRIDIS_MAXIMUM)
    assert axes.child_axes[0].get_ylim() == pytest.approx((70.19, 100))


@pytest.mark.parametrize("problem", ["sample:gridworld", "sample:corners", "sample:cliff"])
def test_policy_map_arrows_do_not_overlap_values(problem):
    axes = draw_map(qmaze.solve(problem))
    axes.get_figure(root=True).canvas.draw()
    arrows = find_artists(axes, "arrows")[0].get_paths()
    arrow_boxes = [arrow.get_extents(axes.transData) for arrow in arrows]
    value_boxes = [text.get_window_extent() for text in axes.texts if text.get_bbox_patch()]
    assert len(value_boxes) >= 14
    assert not any(box.count_overlaps(arrow_boxes) for box in value_boxes)


def test_policy_map_path_stops_at_first_untrained_state(u_maze_run):
    q = u_maze_run.q.copy()
    q[6] = 0  # cell 1,1
    assert get_positions(draw_map(replace(u_maze_run, q=q)), "path") == [(0, 0), (1, 0), (1, 1)]
    figure = plot_runs(replace(u_maze_run, q=np.zeros_like(q)), kind="policy")
    assert not find_artists(figure.axes[0], "path")
    assert "greedy path" not in get_legend_labels(figure)


def test_policy_map_tied_actions_each_have_arrow():
    (arrows,) = find_artists(draw_map(qmaze.solve("S.\n.G\n")), "arrows")
    assert len(arrows.get_paths()) == 4


def test_policy_map_thin_walls_lie_between_cells():
    segments = np.reshape(get_positions(draw_map(qmaze.solve(THIN_WALL_MAZE)), "walls"), (-1, 3, 2))
    midpoints = {tuple(point) for point in segments[:, :2].mean(axis=1)}
    assert {point for point in midpoints if not {-0.5, 1.5} & set(point)} == {(0, 0.5)}
    assert len(midpoints) == 9


def test_policy_map_path_breaks_at_cliff():
    always_right = np.tile([0.0, 0, 0, 1], (8, 1))
    axes = draw_map(replace(qmaze.solve("S..C\n.H.G\n"), q=always_right))
    assert (get_positions(axes, "pit"), get_positions(axes, "cliff")) == ([(1, 1)], [(0, 3)])
    expected = [(0, 0), (0, 1), (0, 2), (np.nan, np.nan), (0, 0)]
    np.testing.assert_equal(get_positions(axes, "path"), expected)


def test_policy_map_path_enters_portal_and_resumes_at_target():
    columns = get_columns(draw_map(qmaze.solve("sample:portal")), "path")
    np.testing.assert_equal(columns, [0, 1, np.nan, 3, 4, 5])


def test_policy_map_with_pickups_has_axes_per_path_segment():
    first, second = find_artists(draw_map(qmaze.solve(KEY_DOOR_MAZE)), SEGMENT_AXES_GID)
    assert (get_columns(first, "path"), get_columns(second, "path")) == ([2, 1, 0], list(range(7)))
    assert (get_columns(first, "red key"), get_columns(first, "red door")) == ([0], [4])


def test_policy_map_of_large_maze_averages_blocks_and_keeps_path():
    axes = draw_map(qmaze.solve("S" + "." * 1198 + "G\n"))
    assert axes.images[0].get_array().shape[1] == 600
    assert "2x2" in axes.get_xlabel()
    assert get_positions(axes, "path") == [(0, col) for col in range(1200)]


def test_policy_map_without_grid_is_table_with_greedy_markers():
    axes = draw_map(qmaze.solve("sample:three-states"))
    assert get_cell_texts(axes) == {(0, 0): "1.7", (0, 1): "2", (1, 0): "3", (1, 1): "2.8"}
    assert [tick.get_text() for tick in axes.get_yticklabels()] == ["s0", "s1"]
    assert np.round(get_positions(axes, "greedy action on the path")).tolist() == [[0, 1]]
    assert np.round(get_positions(axes, "greedy action")).tolist() == [[1, 0]]


def test_visit_and_error_maps_show_cell_values(u_maze_run):
    q, visits = u_maze_run.q.copy(), np.zeros(10, int)
    q[5, 1] -= 7
    visits[[0, 5, 6]] = 3, 20, 1
    run = replace(u_maze_run, q=q, visits=visits)
    assert get_cell_texts(draw_map(run, "visits")) == {(0, 0): "3", (1, 0): "20", (1, 1): "1"}
    assert get_cell_texts(draw_map(run, "error")) == {(0, 0): "0", (1, 0): "7", (1, 1): "0"}


def test_error_map_title_distinguishes_partly_learned_table(u_maze_run):
    exact_run = replace(u_maze_run, q=qmaze.solve(U_MAZE, gamma=0.9).q)
    assert draw_map(exact_run, "error").get_title("left") == "Q equals Q*"
    partial_run = replace(exact_run, visits=np.eye(10, dtype=int)[0])
    assert draw_map(partial_run, "error").get_title("left") == "Q equals Q* where learned"


def test_state_layer_omits_explore_sweep_placeholders():
    run = qmaze.train("sample:small", algorithm="explore-sweep", seed=1, gamma=0.9)
    assert run.q[run.visits > 0].min() < -10  # some action is untried
    assert np.nanmax(compute_state_layer(run, "error")) == 0
    assert np.nanmin(compute_state_layer(run, "policy")) > -10


@pytest.mark.parametrize("style", MAP_STYLES.values())
def test_colormap_luminance_is_monotonic(style):
    colors = colormaps[style.colormap](np.linspace(*style.colormap_range, 16))
    luminance = colors[:, :3] @ (0.3, 0.59, 0.11)
    assert len(set(np.sign(np.diff(luminance)))) == 1
    assert luminance.min() > 0.2 and luminance.max() < 0.92
