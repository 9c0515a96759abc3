"""Draw a policy, visit or error map of a run: on its grid if it has one, or else as a table."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import SubFigure

from qmaze.mdp.model import FloatArray
from qmaze.plotting import heatmap, layout
from qmaze.plotting.colormaps import MAP_STYLES, add_colorbar, compute_state_layer, make_color_scale
from qmaze.plotting.layout import LegendHandles, Size
from qmaze.plotting.maze_plot import MIN_CELL_SIZE_FOR_ARROWS, MazePlot, compute_maze_plot_size
from qmaze.plotting.style import sanitize_label
from qmaze.presentation.grid_view import GridView, build_grid_views
from qmaze.presentation.state_masks import get_learned_mask, get_listed_mask
from qmaze.solvers.greedy import find_tied_actions
from qmaze.solvers.trajectories import Trajectory
from qmaze.training.run import Run

# A maze with pickups (keys, coins or food) has one subplot, a tile, for each path segment.
# The horizontal gap between tiles and the caption height above each, in inches.
TILE_SPACING = Size(0.12, 0.24)
SEGMENT_AXES_GID = "segment"
TABLE_COLORBAR_LABELS = {"policy": "Q(s, a)", "error": "|Q \N{MINUS SIGN} Q*|"}


def compute_map_size(run: Run, max_size: Size) -> Size:
    """Return the size of the map of `run`, within `max_size`."""
    if not (views := build_grid_views(run)):
        state_count = int(np.count_nonzero(get_listed_mask(run)))
        return heatmap.compute_table_size(state_count, run.task.mdp.action_count, max_size)
    if views[0].layout.layer_count == 1:
        return compute_maze_plot_size(views[0].maze, max_size)
    column_count, tile = compute_tiling(views, max_size)
    return Size(
        column_count * (tile.width + TILE_SPACING.width) - TILE_SPACING.width,
        math.ceil(len(views) / column_count) * (tile.height + TILE_SPACING.height),
    )


def compute_tiling(views: list[GridView], max_size: Size) -> tuple[int, Size]:
    """Return the column count that maximises the tile size of `views`, and that size."""
    sizes = {}
    for column_count in range(1, len(views) + 1):
        width = (max_size.width + TILE_SPACING.width) / column_count - TILE_SPACING.width
        height = max_size.height / math.ceil(len(views) / column_count) - TILE_SPACING.height
        max_tile = Size(max(width, 0.05), max(height, 0.05))
        sizes[column_count] = compute_maze_plot_size(views[0].maze, max_tile)
    return max(sizes.items(), key=lambda item: round(item[1].width, 3))


def compute_map_values(run: Run, kind: str) -> FloatArray:
    """Return the array that determines the colours of the map of `kind`."""
    if run.problem.display_maze:
        return compute_state_layer(run, kind)
    return heatmap.compute_table_values(run, kind)


def get_colorbar_label(run: Run, kind: str) -> str:
    """Return the name of the quantity that the map of `kind` shows."""
    has_grid = bool(run.problem.display_maze)
    if kind == "policy" and not run.holds_values:
        return "Probability of the greedy action" if has_grid else "Action probability"
    if kind == "policy" and run.solving and has_grid:
        return "Value"
    label = MAP_STYLES[kind].colorbar_label
    return label if has_grid else TABLE_COLORBAR_LABELS.get(kind, label)


def get_map_title(run: Run, kind: str, values: FloatArray) -> str:
    """Return the panel title. An all-zero error map has one colour, so its title explains that."""
    if kind == "policy" and not run.holds_values:
        return "Policy"
    if kind == "policy" and run.solving and run.solving.request.policy_name:
        return "Policy values and their greedy actions"
    if kind != "error" or (values > 0).any() or not (values == 0).any():
        return MAP_STYLES[kind].title
    is_complete = get_learned_mask(run)[run.task.mdp.relevant_mask].all()
    return "Q equals Q*" if is_complete else "Q equals Q* where learned"


def draw_map_grid(
    subfigure: SubFigure, runs: Sequence[Run], kind: str, titles: Sequence[Sequence[str]] = ()
) -> float:
    """Draw a map of each of `runs`, titled with its lines in `titles`. Return the section height.

    Runs of the same problem share a colour scale, with a colour bar at the end of each row.
    """
    is_shared = len({(run.problem.name, run.q.shape, run.holds_values) for run in runs}) == 1
    row_count = math.ceil(len(runs) / (3 if is_shared else 2))
    column_count = math.ceil(len(runs) / row_count)
    colorbar_width = layout.COLORBAR_WIDTH * (1 if is_shared else column_count)
    column_width = (layout.get_section_width(subfigure) - colorbar_width) / column_count
    max_size = Size(column_width - layout.LABELS_WIDTH, 6 if len(runs) == 1 else 4)
    value_arrays = [compute_map_values(run, kind) for run in runs]
    shared_scale = make_color_scale(value_arrays, kind) if is_shared else None
    handles: LegendHandles = {}
    row_height = 0.0
    for index, (run, values) in enumerate(zip(runs, value_arrays, strict=True)):
        axes = subfigure.add_subplot(row_count, column_count, index + 1)
        size = compute_map_size(run, max_size)
        scale = shared_scale or make_color_scale([values], kind)
        handles |= draw_map(axes, size, run, kind, values, scale)
        if not is_shared or (index + 1) % column_count == 0 or index + 1 == len(runs):
            add_colorbar(axes, size, scale, get_colorbar_label(run, kind))
        if titles:
            line_length = int(13 * max(size.width, max_size.width * 0.8))
            lines = [textwrap.fill(sanitize_label(line), line_length) for line in titles[index]]
            axes.set_title("\n".join(lines), size=10)
        else:
            axes.set_title(get_map_title(run, kind, values))
        title_height = 0.17 * axes.get_title("left").count("\n")
        row_height = max(row_height, max(size.height, 1.1) + title_height + layout.LABELS_HEIGHT)
    return row_count * row_height + layout.add_legend(subfigure, handles)


def draw_map(
    axes: Axes, size: Size, run: Run, kind: str, values: FloatArray, scale: ScalarMappable
) -> LegendHandles:
    """Draw `values` from `compute_map_values` into `axes`, whose approximate size is `size`."""
    if not (views := build_grid_views(run)):
        return heatmap.draw_state_table(axes, size, run, kind, values, scale)
    if views[0].layout.layer_count == 1:
        return draw_maze_map(
            MazePlot(axes, size, trim_path(views[0], run)), run, kind, values, scale
        )
    axes.set_axis_off()
    axes.set_box_aspect(size.height / size.width)
    handles: LegendHandles = {}
    column_count, tile = compute_tiling(views, size)
    for index, view in enumerate(views):
        row, column = divmod(index, column_count)
        left = column * (tile.width + TILE_SPACING.width) / size.width
        bottom = 1 - (row + 1) * (tile.height + TILE_SPACING.height) / size.height
        bounds = left, bottom, tile.width / size.width, tile.height / size.height
        tile_axes = axes.inset_axes(bounds, gid=SEGMENT_AXES_GID)
        plot = MazePlot(tile_axes, tile, trim_path(view, run))
        handles |= draw_maze_map(plot, run, kind, values, scale)
        tile_axes.set(xticks=[], yticks=[], xlabel="", ylabel="")
        tile_axes.set_title(sanitize_label(view.caption), size=min(9, 4 + 4 * tile.width), pad=3)
    return handles


def trim_path(view: GridView, run: Run) -> GridView:
    """Return `view` with its trajectory ending at the first untrained state.

    A state is untrained if all its actions are tied in `run.q` but not in Q*.
    """
    states, actions = view.trajectory.states, view.trajectory.actions
    decision_states = np.array(states[:-1], np.intp)
    is_unavailable = ~run.task.mdp.available[decision_states]
    has_tie, has_optimal_tie = (
        (find_tied_actions(q[decision_states]) | is_unavailable).all(axis=1)
        for q in (run.q, run.task.solution.q)
    )
    untrained = np.flatnonzero(has_tie & ~has_optimal_tie)
    if not untrained.size:
        return view
    length = untrained[0]
    return replace(view, trajectory=Trajectory(states[: length + 1], actions[:length]))


def draw_maze_map(
    plot: MazePlot, run: Run, kind: str, values: FloatArray, scale: ScalarMappable
) -> LegendHandles:
    """Draw the per-state `values` into `plot`, with the greedy policy if `kind` is "policy"."""
    view = plot.view
    grid = view.to_grid(values, np.nan)
    visits = None if run.visits is None else view.to_grid(run.visits)
    plot.draw_cells(grid, scale, MAP_STYLES[kind].missing_label, visits)
    plot.annotate_values(grid, scale)
    if kind == "policy":
        if view.trajectory.actions:
            is_stochastic = run.task.mdp.is_stochastic
            plot.draw_path("most probable greedy path" if is_stochastic else "greedy path")
        if plot.cell_size >= MIN_CELL_SIZE_FOR_ARROWS:
            plot.draw_arrows(view.get_greedy_action_mask(run, ~np.isnan(values)), grid, scale)
    return plot.legend_handles
