"""Heat maps with named rows and columns, such as the Q-table of a problem that has no grid."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from qmaze.mdp.model import FloatArray
from qmaze.plotting.colormaps import (
    choose_text_colors,
    compute_q_errors,
    format_cell_value,
    make_missing_handle,
)
from qmaze.plotting.layout import LegendHandles, Size
from qmaze.plotting.maze_plot import PATH_COLOR
from qmaze.plotting.style import TEXT_COLOR, sanitize_label
from qmaze.presentation.state_masks import get_learned_mask, get_listed_mask
from qmaze.training.run import Run

MAX_ROW_NAME_LENGTH = 20


def draw_annotated_heatmap(
    axes: Axes,
    size: Size,
    values: FloatArray,
    scale: ScalarMappable,
    row_names: Sequence[str],
    column_names: Sequence[str],
) -> None:
    """Draw the 2-D array `values` as coloured cells, with their numbers if they fit in `size`."""
    axes.imshow(scale.to_rgba(values), aspect="auto", interpolation="none")
    set_tick_labels(axes.yaxis, row_names, size.height / 0.17, MAX_ROW_NAME_LENGTH)
    column_width = size.width / len(column_names)
    name_length = min(12, max(map(len, column_names)))
    max_ticks = size.width / (0.07 * name_length + 0.05)
    set_tick_labels(axes.xaxis, column_names, max_ticks, max(name_length, int(13 * column_width)))
    if max_ticks < len(column_names) <= 12:  # stagger the labels over two lines
        labels = [
            "\n" * (index % 2) + sanitize_label(name, int(26 * column_width))
            for index, name in enumerate(column_names)
        ]
        axes.set_xticks(range(len(labels)), labels, size=8, linespacing=0.9)
    if size.height / len(row_names) > 0.16 and column_width > 0.4:
        colors = choose_text_colors(scale, values)
        for row, col in np.argwhere(~np.isnan(values)).tolist():
            text, color = format_cell_value(values[row, col]), colors[row, col]
            axes.text(col, row, text, ha="center", va="center", size=8.5, c=color, in_layout=False)


def set_tick_labels(axis: Axis, names: Sequence[str], max_ticks: float, max_length: int) -> None:
    """Label `axis` with at most `max_ticks` evenly spaced `names`, shortened to `max_length`."""
    indices = range(0, len(names), 1 + int(len(names) / max_ticks))
    axis.set_ticks(indices, [sanitize_label(names[index], max_length) for index in indices])


def compute_table_size(row_count: int, column_count: int, max_size: Size) -> Size:
    """Return the size of a heat map with this many rows and columns, within `max_size`."""
    width, height = 2.0 + 0.8 * column_count, 0.8 + 0.3 * row_count
    return Size(min(max_size.width, width), min(max_size.height, height))


def compute_table_values(run: Run, kind: str) -> FloatArray:
    """Return the values of `kind` by listed state and action, or one column of visit counts."""
    listed_mask = get_listed_mask(run)
    if kind == "visits":
        assert run.visits is not None
        return np.where(run.visits > 0, run.visits, np.nan)[listed_mask, None]
    values = run.q if kind == "policy" else compute_q_errors(run)
    is_defined = get_learned_mask(run)[:, None] & np.isfinite(values)
    return np.where(is_defined, values, np.nan)[listed_mask]


def draw_state_table(
    axes: Axes, size: Size, run: Run, kind: str, values: FloatArray, scale: ScalarMappable
) -> LegendHandles:
    """Draw `values` from `compute_table_values`, with a row for each listed state."""
    states = [run.task.mdp.state_names[state] for state in np.flatnonzero(get_listed_mask(run))]
    actions = ["all"] if kind == "visits" else run.problem.action_labels
    draw_annotated_heatmap(axes, size, values, scale, states, actions)
    axes.set(xlabel="Action", ylabel="State")
    handles = mark_greedy_actions(axes, size, run, values) if kind == "policy" else {}
    if np.isnan(values).any():
        handles["unavailable or not visited"] = make_missing_handle()
    return handles


def mark_greedy_actions(axes: Axes, size: Size, run: Run, values: FloatArray) -> LegendHandles:
    """Mark the greedy action in each row of `values`, highlighting the greedy trajectory."""
    states = np.flatnonzero(get_listed_mask(run))
    actions, row_height = run.policy[states], 72 * size.height / len(values)
    rows = np.flatnonzero(~np.isnan(values).all(axis=1))
    on_path = np.isin(states[rows], run.verdict.trajectory.states if run.task.has_model else [])
    outline = withStroke(linewidth=min(3.0, row_height / 3), foreground="white")
    handles: LegendHandles = {}
    for label, marked_rows, marker, color in (
        ("greedy action", rows[~on_path], "o", TEXT_COLOR),
        ("greedy action on the path", rows[on_path], "D", PATH_COLOR),
    ):
        if len(marked_rows):
            axes.plot(
                actions[marked_rows] - 0.38,
                marked_rows,
                marker,
                color=color,
                markersize=min(7.0, max(1.5, 0.4 * row_height)),
                path_effects=[outline] if row_height > 4 else [],
                gid=label,
            )
            handles[label] = Line2D([], [], color=color, marker=marker, linestyle="")
    return handles
