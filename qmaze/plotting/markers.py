"""Markers for the features of a maze: start, terminal cells, rewards, pickups, portals and wind.

`cell_size` is the side of a cell in points, and `positions` has one (row, col) pair per row.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from qmaze.maze.cells import KEY_OUTLINE, CellKind, CellType
from qmaze.maze.model import Maze
from qmaze.plotting.layout import LegendHandles
from qmaze.plotting.style import TEXT_COLOR, sanitize_label
from qmaze.presentation.grid_view import GridView, format_cell_reward, get_key_color

HAZARD_COLOR, PORTAL_COLOR, WIND_COLOR = "#bdbdbd", "#b03fd6", "#1f6fd0"
FACE_COLORS = {
    CellKind.GOAL: "white",
    CellKind.FOOD: "white",
    CellKind.COIN: "gold",
    CellKind.PORTAL: PORTAL_COLOR,
}
MIN_CELL_SIZE_FOR_REWARDS, MIN_CELL_SIZE_FOR_HATCHING, MIN_CELL_SIZE_FOR_MARKERS = 22, 8, 4
MAX_MARKER_SIZE = 22
# Markers of one type are drawn larger than their cells only if there are at most this many.
MAX_ENLARGED_MARKERS = 8
SQUARE_VERTICES = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)]) / 2


def make_outline(linewidth: float) -> list[Any]:
    """Return the path effects for a white outline of total width `linewidth`."""
    return [withStroke(linewidth=linewidth, foreground="white")]


def draw_cell_markers(axes: Axes, view: GridView, cell_size: float) -> LegendHandles:
    """Mark the start and each special cell of `view`."""
    maze = view.maze
    handles: LegendHandles = {}
    if not view.inventory:
        style = {"marker": "o", "mfc": "none", "mew": 1.4, "path_effects": make_outline(3)}
        size = min(max(0.45 * cell_size, 8), MAX_MARKER_SIZE)
        handles |= plot_markers(axes, "start", np.array([maze.start]), size, style)
    for code, cell_type in enumerate(maze.cell_types):
        is_plain = cell_type.kind in (CellKind.FREE, CellKind.WALL) and cell_type.reward is None
        if is_plain or not len(positions := np.argwhere(maze.cells == code)):
            continue
        if cell_type.kind == CellKind.FREE:
            handles |= draw_hatching(axes, positions, cell_size)
        else:
            handles |= draw_cell_type(axes, maze, cell_type, positions, cell_size)
        if cell_size >= MIN_CELL_SIZE_FOR_REWARDS and cell_type.reward is not None:
            annotate_rewards(axes, cell_type, positions, cell_size)
        if cell_type.portal_target and len(positions) <= MAX_ENLARGED_MARKERS:
            draw_portal_links(axes, cell_type.portal_target, positions)
    return handles


def draw_cell_type(
    axes: Axes, maze: Maze, cell_type: CellType, positions: np.ndarray, cell_size: float
) -> LegendHandles:
    """Draw the marker of `cell_type` at `positions`, unless there are many and cells are tiny."""
    kind, name = cell_type.kind, cell_type.display_name
    is_hazard = kind in (CellKind.PIT, CellKind.CLIFF)
    is_enlarged = len(positions) <= MAX_ENLARGED_MARKERS and not is_hazard
    if not is_enlarged and cell_size < MIN_CELL_SIZE_FOR_MARKERS:
        return {"pit, cliff or goal": Patch(color=HAZARD_COLOR)} if kind <= CellKind.CLIFF else {}
    size = max(0.45 * cell_size, 8 if is_enlarged else 0)
    color = FACE_COLORS.get(kind, TEXT_COLOR)
    if cell_type.key_name:
        color = get_key_color(maze, cell_type.key_name)
    style: dict[str, Any] = {"marker": cell_type.traits.marker, "mfc": color}
    if kind == CellKind.DOOR:  # unfilled, so that a path through the door remains visible
        style |= {"mfc": "none", "mec": color, "mew": 2.5, "path_effects": make_outline(4)}
        return plot_markers(axes, name, positions, max(0.86 * cell_size, size), style)
    return plot_markers(axes, name, positions, min(size, MAX_MARKER_SIZE), style)


def plot_markers(
    axes: Axes, label: str, positions: np.ndarray, size: float, style: dict[str, Any]
) -> LegendHandles:
    """Draw markers of `size` points at `positions`, and return their legend entry."""
    scale = 1.45 if style["marker"] in ("*", KEY_OUTLINE) else 1  # thin shapes appear smaller
    style = {"linestyle": "", "mec": TEXT_COLOR} | style
    (rows, cols), label = positions.T, sanitize_label(label)
    axes.plot(
        cols, rows, ms=scale * size, zorder=5, clip_on=False, in_layout=False, gid=label, **style
    )
    return {label: Line2D([], [], ms=scale * 7.8, **style)}


def draw_hatching(axes: Axes, positions: np.ndarray, cell_size: float) -> LegendHandles:
    """Hatch the free cells at `positions`, which have their own reward."""
    if cell_size < MIN_CELL_SIZE_FOR_HATCHING:
        return {}
    style: dict[str, Any] = {"facecolor": "none", "edgecolor": "#00000055", "hatch": "//"}
    squares = list(positions[:, None, ::-1] + SQUARE_VERTICES)
    axes.add_collection(PolyCollection(squares, linewidth=0, gid="reward", **style), autolim=False)
    return {"free cell with a reward": Patch(**style)}


def annotate_rewards(
    axes: Axes, cell_type: CellType, positions: np.ndarray, cell_size: float
) -> None:
    """Write the reward of `cell_type` in the top right corner of each cell."""
    style: dict[str, Any] = {"ha": "right", "va": "top", "weight": "bold", "zorder": 6}
    style |= {"size": min(10.0, cell_size / 4), "path_effects": make_outline(2.2)}
    for row, col in positions.tolist():
        axes.text(col + 0.46, row - 0.45, format_cell_reward(cell_type), in_layout=False, **style)


def draw_portal_links(axes: Axes, target: tuple[int, int], positions: np.ndarray) -> None:
    """Draw an arc from each portal to `target`. It bends right, away from the cell values."""
    style = {"arrowstyle": "-|>", "color": PORTAL_COLOR, "linestyle": "--", "linewidth": 1.3}
    style |= {"shrinkA": 7, "shrinkB": 7, "path_effects": make_outline(2.6)}
    for row, col in positions.tolist():
        arrow = style | {"connectionstyle": f"arc3,rad={-0.2 if target[0] > row else 0.2}"}
        axes.annotate("", target[::-1], (col, row), arrowprops=arrow, zorder=4.5, gid="link")


def draw_wind(axes: Axes, maze: Maze, cell_size: float) -> LegendHandles:
    """Draw one triangle per unit of wind strength (up to four) in each free cell."""
    if not maze.wind or cell_size < MIN_CELL_SIZE_FOR_HATCHING:
        return {}
    style: dict[str, Any] = {"linestyle": "", "mfc": WIND_COLOR, "mec": "white", "mew": 0.5}
    for col, strength in enumerate(maze.wind):
        rows = np.flatnonzero(maze.floor_mask[:, col])
        y = (rows[:, None] - 0.37 + 0.17 * np.arange(min(abs(strength), 4))).ravel()
        marker, size = "^" if strength > 0 else "v", min(0.2 * cell_size, 9)
        axes.plot(np.full_like(y, col - 0.36), y, marker=marker, ms=size, gid="wind", **style)
    return {"wind (one cell per step)": Line2D([], [], marker="^", ms=8, **style)}
