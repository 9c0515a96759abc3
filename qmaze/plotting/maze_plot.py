"""Draw a maze: cell colours, walls, markers, values, action arrows and the greedy path."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from qmaze.maze.cells import CellKind
from qmaze.maze.model import Maze
from qmaze.maze.moves import CARDINAL_MOVES, STAY
from qmaze.mdp.layout import NO_STATE
from qmaze.mdp.model import BoolArray, FloatArray
from qmaze.plotting import markers
from qmaze.plotting.colormaps import (
    MISSING_COLOR,
    choose_text_colors,
    format_cell_value,
    make_missing_handle,
)
from qmaze.plotting.layout import LegendHandles, Size
from qmaze.presentation.grid_view import GridView, compute_block_means, sum_blocks

WALL_COLOR, VISITED_COLOR, PATH_COLOR = "#202020", "#d5dfec", "#e03c12"
# The minimum cell size, in points, at which each feature is drawn.
MIN_CELL_SIZE_FOR_VALUES, MIN_CELL_SIZE_FOR_ARROWS, MIN_CELL_SIZE_FOR_THIN_WALLS = 34, 6, 2
MIN_CELL_SIZE_FOR_GRID_LINES = 10
# An arrow along the positive x axis, in cell units.
ARROW_VERTICES = (
    np.array([(-5, 0.7), (0.5, 0.7), (0.5, 3.2), (5.5, 0), (0.5, -3.2), (0.5, -0.7), (-5, -0.7)])
    / 14
)
# The marker of the stay action, with the same vertex count as an arrow.
DOT_VERTICES = 0.16 * np.array(
    [(math.cos(angle), math.sin(angle)) for angle in np.arange(7) * math.tau / 7]
)
# Where values are written, arrows stay within this distance of the cell centre, in cell units.
ARROW_RADIUS_WITH_VALUES = 0.27
MAX_ASPECT_RATIO = 6
MAX_CELL_INCHES = 1.3
# A downsampled path longer than this (in typographic points) is drawn as a thin line.
LONG_PATH_POINTS = 10_000


def compute_maze_plot_size(maze: Maze, max_size: Size) -> Size:
    """Return the plot size within `max_size`. Cells are square up to `MAX_ASPECT_RATIO`."""
    aspect_ratio = min(max(maze.cols / maze.rows, 1 / MAX_ASPECT_RATIO), MAX_ASPECT_RATIO)
    width = min(
        max_size.width,
        max_size.height * aspect_ratio,
        MAX_CELL_INCHES * max(maze.cols, maze.rows * aspect_ratio),
    )
    return Size(width, width / aspect_ratio)


def downsample_walls(walls: BoolArray, block_size: int) -> BoolArray:
    """Return a mask of the blocks that are all wall or, if walls are sparse, contain a wall."""
    wall_fractions = sum_blocks(walls, block_size) / sum_blocks(np.ones_like(walls), block_size)
    return wall_fractions >= min(1.0, max(1 / block_size, 4 * float(walls.mean())))


class MazePlot:
    """Draws `view` into `axes`, whose approximate size is `size`. Arrays are indexed [row, col]."""

    def __init__(self, axes: Axes, size: Size, view: GridView) -> None:
        maze = view.maze
        self.axes, self.view, self.maze = axes, view, maze
        self.cell_dimensions = 72 * np.array([size.width / maze.cols, size.height / maze.rows])
        self.cell_size = float(self.cell_dimensions.min())
        """The shorter side of a cell, in points."""
        self.block_size = math.ceil(1.95 / (self.cell_size / 72 * axes.figure.dpi))
        """Colours are averaged over blocks of this many cells per side, to avoid aliasing."""
        self.outline_width = min(1.5, 0.6 + self.cell_size / 20)
        """The width of the white outline that distinguishes the path in greyscale."""
        self.legend_handles: LegendHandles = {}
        axes.set_box_aspect(size.height / size.width)
        axes.set(xlim=(-0.5, maze.cols - 0.5), ylim=(maze.rows - 0.5, -0.5), ylabel="Row")
        if self.block_size > 1 and size.width > 3:
            axes.set_xlabel(f"Column (colours: means of {self.block_size}x{self.block_size} cells)")
        else:
            axes.set_xlabel("Column")
        for axis, inches, length in zip(
            (axes.xaxis, axes.yaxis), size, (maze.cols, maze.rows), strict=True
        ):
            bins = max(3, int(inches * (2.6 if self.cell_size > 20 else 1.6)))
            axis.set_major_locator(
                MaxNLocator(bins, integer=True, steps=[1, 2, 5, 10], min_n_ticks=min(2, length))
            )

    def draw_cells(
        self,
        values: FloatArray,
        scale: ScalarMappable,
        missing_label: str,
        visits: np.ndarray | None,
    ) -> None:
        """Colour the cells by `values`, distinguishing visited cells among those that are NaN."""
        cells, block_size = self.maze.kinds, self.block_size
        means = compute_block_means(values, block_size)
        has_free_cell = sum_blocks(self.maze.floor_mask, block_size) > 0
        colors = scale.to_rgba(means)
        colors[np.isnan(means)] = to_rgba(MISSING_COLOR)
        is_blank = np.isnan(means) & (sum_blocks(cells == CellKind.FREE, block_size) > 0)
        if visits is not None:
            is_visited = np.isnan(means) & (sum_blocks(visits, block_size) > 0)
            colors[is_visited] = to_rgba(VISITED_COLOR)
            is_blank &= ~is_visited
            if is_visited.any():
                self.legend_handles["visited, not converged"] = Patch(color=VISITED_COLOR)
        colors[~has_free_cell & np.isnan(means)] = to_rgba(markers.HAZARD_COLOR)
        if is_blank.any():
            self.legend_handles[missing_label] = make_missing_handle()
        self.draw_maze(colors)

    def draw_empty_cells(self) -> None:
        """Draw the maze with no values, and with grid lines if they fit."""
        has_free_cell = sum_blocks(self.maze.floor_mask, self.block_size) > 0
        colors = np.where(
            has_free_cell[..., None], to_rgba(MISSING_COLOR), to_rgba(markers.HAZARD_COLOR)
        )
        self.draw_maze(colors)
        if self.cell_size >= MIN_CELL_SIZE_FOR_GRID_LINES:
            rows, cols = self.maze.rows, self.maze.cols
            style: dict[str, Any] = {"color": "#80808060", "linewidth": 0.5, "zorder": 1}
            self.axes.hlines(np.arange(1, rows) - 0.5, -0.5, cols - 0.5, **style)
            self.axes.vlines(np.arange(1, cols) - 0.5, -0.5, rows - 0.5, **style)

    def draw_maze(self, colors: np.ndarray) -> None:
        """Draw the RGBA `colors` of the blocks, with walls and markers on top."""
        wall_mask = downsample_walls(self.maze.kinds == CellKind.WALL, self.block_size)
        colors[wall_mask] = to_rgba(WALL_COLOR)
        bottom, right = (self.block_size * length - 0.5 for length in wall_mask.shape)
        self.axes.imshow(
            (255 * colors).round().astype(np.uint8),
            extent=(-0.5, right, bottom, -0.5),
            aspect="auto",
            interpolation="none",
        )
        if self.maze.thin_walls is not None and self.cell_size >= MIN_CELL_SIZE_FOR_THIN_WALLS:
            self.draw_thin_walls(self.maze.thin_walls)
        self.legend_handles |= markers.draw_cell_markers(self.axes, self.view, self.cell_size)
        self.legend_handles |= markers.draw_wind(self.axes, self.maze, self.cell_size)

    def draw_thin_walls(self, walls: BoolArray) -> None:
        """Draw `walls` as one NaN-separated line, which is much faster than one line per wall."""
        segments = []
        for action, (down, right) in enumerate(CARDINAL_MOVES):
            midpoints = np.argwhere(walls[:, :, action]) + np.array([down, right]) / 2
            half_edge = np.array([right, down]) / 2
            segments.append(
                np.stack([midpoints - half_edge, midpoints + half_edge, midpoints * np.nan], axis=1)
            )
        rows, cols = np.concatenate(segments).reshape(-1, 2).T
        width = min(3.0, self.cell_size / 7)
        self.axes.plot(cols, rows, color=WALL_COLOR, linewidth=width, gid="walls")

    def annotate_values(self, values: FloatArray, scale: ScalarMappable) -> None:
        """Write each value in the bottom left corner of its cell, in front of any line."""
        if self.cell_size < MIN_CELL_SIZE_FOR_VALUES:
            return
        style: dict[str, Any] = {"size": min(12.0, self.cell_size / 5), "zorder": 6}
        text_colors, cell_colors = choose_text_colors(scale, values), scale.to_rgba(values)
        for row, col in np.argwhere(~np.isnan(values)).tolist():
            self.axes.text(
                col - 0.46,
                row + 0.43,
                format_cell_value(values[row, col], narrow=self.cell_size < 70),
                color=text_colors[row, col],
                bbox={"facecolor": cell_colors[row, col], "linewidth": 0, "pad": 0.2},
                in_layout=False,
                **style,
            )

    def draw_arrows(
        self, greedy_mask: BoolArray, values: FloatArray, scale: ScalarMappable
    ) -> None:
        """Draw an arrow for each action in `greedy_mask`, which is indexed [row, col, action]."""
        moves = self.view.layout.moves
        greedy_mask = greedy_mask & np.array([move is not None for move in moves])
        rows, cols, actions = np.nonzero(greedy_mask)
        directions = np.array([move or STAY for move in moves], float)[actions]
        is_stay = ~directions.any(axis=1)
        directions[is_stay] = 0, 1
        down, right = (directions / np.hypot(*directions.T)[:, None]).T
        rotations = np.array([[right, down], [-down, right]]).transpose(2, 0, 1)
        path_pairs = self.view.get_trajectory_cells()[:-1] * len(moves) + np.array(
            self.view.trajectory.actions, int
        )
        on_path = np.isin((rows * self.maze.cols + cols) * len(moves) + actions, path_pairs)
        is_tied = greedy_mask.sum(axis=2)[rows, cols] > 1
        # Tied arrows and those on the path start at the cell centre. Others are centred on it.
        outlines = ARROW_VERTICES + (on_path | is_tied)[:, None, None] * np.array([0.3, 0])
        outlines[is_tied] *= 1.1, 0.65
        outlines[is_stay] = DOT_VERTICES
        arrow_scale = min(1.0, (12 / self.cell_size) ** 0.42)
        arrow_scales = np.where(is_tied, min(arrow_scale, 0.62), arrow_scale)[:, None, None]
        if self.cell_size >= MIN_CELL_SIZE_FOR_VALUES:
            lengths = arrow_scales * outlines[:, :, :1].max(axis=1, keepdims=True)
            outlines[:, :, :1] *= np.minimum(1, ARROW_RADIUS_WITH_VALUES / lengths)
        centers = np.stack([cols, rows], axis=1)
        shapes = (
            centers[:, None]
            + arrow_scales * outlines @ rotations * self.cell_size / self.cell_dimensions
        )
        colors = np.where(on_path, PATH_COLOR, choose_text_colors(scale, values[rows, cols]))
        arrows = PolyCollection(list(shapes), facecolors=colors.tolist(), zorder=4, gid="arrows")
        edges = PolyCollection(
            list(shapes[on_path]), color="white", linewidth=self.outline_width, zorder=2.5
        )
        for collection in (edges, arrows):
            self.axes.add_collection(collection, autolim=False)

    def compute_path_coordinates(self) -> tuple[FloatArray, FloatArray]:
        """Return the rows and columns of the path, with NaN where the agent is teleported."""
        cells, maze = self.view.get_trajectory_cells(), self.maze
        rows, cols = np.divmod(np.where(cells == NO_STATE, np.nan, cells), maze.cols)
        points, insert_indices = [], []
        is_teleport = abs(np.diff(cols)) > 1
        if not maze.wind:
            is_teleport |= abs(np.diff(rows)) > 1
        for step in np.flatnonzero(is_teleport).tolist():
            # A cliff or a portal moves the agent without crossing the cells in between.
            down, right = self.view.layout.moves[self.view.trajectory.actions[step]] or STAY
            next_cell = int(rows[step] + down), int(cols[step] + right)
            is_inside = 0 <= next_cell[0] < maze.rows and 0 <= next_cell[1] < maze.cols
            enters_portal = is_inside and maze.kinds[next_cell] == CellKind.PORTAL
            for point in [next_cell, (np.nan, np.nan)] if enters_portal else [(np.nan, np.nan)]:
                points.append(point)
                insert_indices.append(step + 1)
        extra_rows, extra_cols = np.reshape(points, (-1, 2)).T
        return np.insert(rows, insert_indices, extra_rows), np.insert(
            cols, insert_indices, extra_cols
        )

    def draw_path(self, label: str) -> None:
        """Draw the trajectory of the view, with `label` in the legend."""
        trajectory, (rows, cols) = self.view.trajectory, self.compute_path_coordinates()
        width = max(1.0, min(0.25 * self.cell_size, 1.5 + 0.045 * self.cell_size))
        outline = [withStroke(linewidth=width + self.outline_width, foreground="white")]
        if trajectory.length * self.cell_size > LONG_PATH_POINTS and self.block_size > 1:
            width, outline = 0.3, []
        style: dict[str, Any] = {"color": PATH_COLOR, "solid_capstyle": "round"}
        self.axes.plot(cols, rows, lw=width, path_effects=outline, zorder=3, gid="path", **style)
        self.legend_handles[label] = Line2D([], [], linewidth=3, **style)
