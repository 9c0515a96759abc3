"""Value and policy maps over two components of an observation.

`draw_value_policy_maps` takes plain arrays, so it serves Q-tables and function approximators.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import SubFigure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from qmaze.mdp.model import FloatArray
from qmaze.plotting import layout
from qmaze.plotting.colormaps import (
    MAP_STYLES,
    add_colorbar,
    make_color_scale,
    make_missing_handle,
)
from qmaze.plotting.layout import LegendHandles, Size
from qmaze.plotting.style import CATEGORY_COLORS, sanitize_label
from qmaze.presentation.state_masks import get_learned_mask
from qmaze.training.run import Run

MAX_SLICES, MAX_ACTIONS = 4, 20
MAX_PANEL_HEIGHT = 3.0
GRID_POINTS = 100


class MapAxis(NamedTuple):
    """One labelled axis of a map."""

    label: str
    centers: NDArray[Any]
    """The evenly spaced, increasing cell centres. An integer dtype gives integer ticks."""


class MapSlice(NamedTuple):
    """The map at one value of the other observation components. Arrays are indexed [y, x]."""

    title: str
    values: FloatArray
    """NaN leaves a cell blank in both the value map and the policy map."""
    actions: NDArray[np.integer] | None = None
    """The greedy action indices, or None for no policy map."""


def draw_value_policy_maps(
    subfigure: SubFigure,
    x_axis: MapAxis,
    y_axis: MapAxis,
    slices: Sequence[MapSlice],
    action_labels: Sequence[str],
    value_label: str = "Value, max Q",
    kind: str = "policy",
) -> float:
    """Draw a value map and a policy map of each slice. Bind the arguments to get a `Section`.

    Args:
        subfigure: The section to draw into.
        x_axis: The horizontal axis.
        y_axis: The vertical axis, which increases upwards.
        slices: One column of maps each. The two maps of a single slice are side by side.
        action_labels: The name of each action, at most `MAX_ACTIONS`.
        value_label: The label of the colour bar, which all slices share.
        kind: The key in `MAP_STYLES` of the colours of the value maps.

    Returns:
        The section height in inches.
    """
    maps_per_slice = 1 if slices[0].actions is None else 2
    row_count = 1 if len(slices) == 1 else maps_per_slice
    column_count = maps_per_slice * len(slices) // row_count
    panels = subfigure.subplots(row_count, column_count, squeeze=False).reshape(maps_per_slice, -1)
    width = (layout.get_section_width(subfigure) - layout.COLORBAR_WIDTH) / column_count
    size = Size(width - layout.LABELS_WIDTH, min(MAX_PANEL_HEIGHT, width - layout.LABELS_WIDTH))
    scale = make_color_scale([map_slice.values for map_slice in slices], kind)
    palette = CATEGORY_COLORS
    action_colors = to_rgba_array(
        palette if len(action_labels) <= len(palette) else colormaps["tab20"](range(MAX_ACTIONS))
    )
    handles: LegendHandles = {}
    for (title, values, actions), column in zip(slices, panels.T, strict=True):
        suffix, is_blank = f": {title}" if title else "", np.isnan(values)
        name = "Values" if kind == "policy" else MAP_STYLES[kind].title
        draw_grid_image(column[0], x_axis, y_axis, scale.to_rgba(values), name + suffix)
        if actions is not None:
            image = np.where(is_blank[..., None], 0, action_colors[actions])
            draw_grid_image(column[1], x_axis, y_axis, image, "Greedy policy" + suffix)
            for action, label in enumerate(action_labels):
                label = f"action {label}" if label.lstrip("-").isdigit() else label
                handles[label] = Patch(color=action_colors[action])
    if any(np.isnan(map_slice.values).any() for map_slice in slices):
        handles["not visited"] = make_missing_handle()
    add_colorbar(panels[0, -1], size, scale, value_label)
    return row_count * (size.height + layout.LABELS_HEIGHT) + layout.add_legend(subfigure, handles)


def draw_grid_image(
    axes: Axes, x_axis: MapAxis, y_axis: MapAxis, image: np.ndarray, title: str
) -> None:
    """Draw the RGBA `image`, indexed [y, x], with a pixel at each pair of axis centres."""
    extent: list[float] = []
    for axis, (label, centers) in ((axes.xaxis, x_axis), (axes.yaxis, y_axis)):
        half_step = (centers[1] - centers[0]) / 2 if len(centers) > 1 else 0.5
        extent += centers[0] - half_step, centers[-1] + half_step
        axis.set_label_text(sanitize_label(label))
        if np.issubdtype(centers.dtype, np.integer):
            axis.set_major_locator(MaxNLocator(10, integer=True, steps=[1, 2, 5], min_n_ticks=1))
    left, right, bottom, top = extent
    axes.imshow(
        image,
        origin="lower",
        extent=(left, right, bottom, top),
        aspect="auto",
        interpolation="none",
    )
    axes.set_title(sanitize_label(title), size=10)


def select_map_components(run: Run) -> list[int] | None:
    """Return the indices of the observation components in map order: the slices', then y, then x.

    The two components with the most values are y and x. Return None if `run` has scalar
    observations, or too many slices or actions to draw.
    """
    simulator = run.problem.simulator
    if simulator is None or len(ranges := simulator.observation_axes) < 2:
        return None
    indices_by_size = sorted(range(len(ranges)), key=lambda index: -len(ranges[index]))
    slice_count = math.prod(len(ranges[index]) for index in indices_by_size[2:])
    if slice_count > MAX_SLICES or run.task.mdp.action_count > MAX_ACTIONS:
        return None
    return sorted(indices_by_size[2:]) + sorted(indices_by_size[:2], reverse=bool(simulator.bins))


def draw_observation_maps(subfigure: SubFigure, run: Run, kind: str, title: str = "") -> float:
    """Draw the "policy" or "visits" maps of `run`, cropped to the visited observations."""
    simulator, order = run.problem.simulator, select_map_components(run)
    assert simulator and order
    ranges = [
        simulator.bins[index].compute_centers()
        if simulator.bins
        else np.array(simulator.observation_axes[index])
        for index in order
    ]
    labels = [run.problem.observation_labels[index] for index in order]

    def reshape_to_slices(array: np.ndarray) -> np.ndarray:
        grid = array.reshape([len(values) for values in simulator.observation_axes])
        return grid.transpose(order).reshape(-1, len(ranges[-2]), len(ranges[-1]))

    if kind == "visits":
        assert run.visits is not None
        state_values, value_label = run.visits.astype(float), MAP_STYLES[kind].colorbar_label
    else:
        state_values = run.q.max(axis=1)
        value_label = "Value, max Q" if run.holds_values else "Probability of the greedy action"
    is_visited = get_learned_mask(run) & np.isfinite(state_values)
    values = reshape_to_slices(np.where(is_visited, state_values, np.nan))
    actions = reshape_to_slices(run.policy)
    _, rows, cols = np.nonzero(~np.isnan(values) if is_visited.any() else np.isnan(values))
    crop = slice(rows.min(), rows.max() + 1), slice(cols.min(), cols.max() + 1)
    slices = []
    for index, offsets in enumerate(np.ndindex(*map(len, ranges[:-2]))):
        parts = [f"{labels[i].lower()} = {ranges[i][offset]:g}" for i, offset in enumerate(offsets)]
        slice_actions = actions[index][crop] if kind == "policy" else None
        slices.append(MapSlice(", ".join(parts), values[index][crop], slice_actions))
    y_axis = MapAxis(labels[-2], ranges[-2][crop[0]])
    x_axis = MapAxis(labels[-1], ranges[-1][crop[1]])
    return draw_title(subfigure, title) + draw_value_policy_maps(
        subfigure, x_axis, y_axis, slices, run.problem.action_labels, value_label, kind
    )


def draw_title(subfigure: SubFigure, title: str) -> float:
    """Draw `title`, if not empty, above `subfigure`. Return its height in inches."""
    if title:
        subfigure.suptitle(sanitize_label(title, 120), size=11, weight="bold")
    return 0.3 if title else 0


def has_approximator_map(run: Run) -> bool:
    """Return whether `run` has weights over observations with two components of known range."""
    bounds = run.weights.get("observation_bounds")
    return (
        bounds is not None and bounds.shape == (2, 2) and run.task.mdp.action_count <= MAX_ACTIONS
    )


def draw_approximator_maps(subfigure: SubFigure, run: Run, title: str = "") -> float:
    """Draw the values and greedy actions of `run.weights` on a grid of observations."""
    policy, weights = run.vector_policy, run.weights
    labels = run.problem.observation_labels or ("Observation[0]", "Observation[1]")
    x_centers, y_centers = (
        np.unique(np.linspace(low, high, GRID_POINTS).astype(int if is_categorical else float))
        for low, high, is_categorical in zip(
            *weights["observation_bounds"],
            weights["observation_is_categorical"].ravel(),
            strict=True,
        )
    )
    grid = np.stack(np.meshgrid(x_centers, y_centers), axis=-1)
    q_values = policy.compute_q_values(grid.reshape(-1, 2)).reshape(*grid.shape[:2], -1)
    return draw_title(subfigure, title) + draw_value_policy_maps(
        subfigure,
        MapAxis(labels[0], x_centers),
        MapAxis(labels[1], y_centers),
        [MapSlice("", q_values.max(axis=2), q_values.argmax(axis=2))],
        run.problem.action_labels,
    )
