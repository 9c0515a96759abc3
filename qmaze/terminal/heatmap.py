"""The state-value heatmap of the live view, scaled to the terminal size."""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from qmaze.maze.cells import CellKind
from qmaze.maze.model import Maze
from qmaze.maze.moves import CARDINAL_MOVES
from qmaze.mdp.model import BoolArray, FloatArray
from qmaze.presentation.grid_view import GridView, compute_block_means, sum_blocks
from qmaze.presentation.state_masks import (
    compute_value_range,
    get_converged_mask,
    get_display_values,
    get_learned_mask,
)
from qmaze.solvers.trajectories import Trajectory
from qmaze.terminal import glyphs
from qmaze.terminal.cell_buffer import CellBuffer, StyledLine, TextImage, can_fit
from qmaze.terminal.console import SafeConsole
from qmaze.terminal.glyphs import HEATMAP_COLORS, HEATMAP_STYLES
from qmaze.training.run import Run

# A tile is one displayed cell or block of cells. Its code is a color level or one of these.
VISITED, UNVISITED, WALL, HAZARD, GOAL, AGENT = range(len(HEATMAP_COLORS), len(HEATMAP_COLORS) + 6)
BACKGROUND_COLORS = (
    *HEATMAP_COLORS,
    *("#9e9e9e", "#585858", "#000000", "#870000", "#ffffff", "#ff0000"),
)
FOREGROUND_COLORS = ("#000000", "#ffffff", "#000000", "#ffffff", "#000000", "#ffffff")
TILE_STYLES = (
    *HEATMAP_STYLES,
    *map("bold {} on {}".format, FOREGROUND_COLORS, BACKGROUND_COLORS[VISITED:]),
)
TILE_GLYPHS = "01234567. #HG@"
# One entry for each (upper, lower) tile pair. The last `lower` pads an odd number of rows.
HALF_BLOCK_PALETTE = [
    ("▀", f"{upper} on {lower}" if lower else upper)
    for upper in BACKGROUND_COLORS
    for lower in (*BACKGROUND_COLORS, "")
]
# A cell of this width is two lines tall, and shows its value under its arrow.
WIDE_CELL_WIDTH = 6

TileArray = NDArray[np.intp]


class LiveHeatmap:
    """Renders `maze` within `width` and `height`: with arrows if they fit, else as pixels."""

    def __init__(self, maze: Maze, console: SafeConsole, width: int, height: int) -> None:
        self.maze, self.ascii_only = maze, console.ascii_only
        # A half block displays two pixels as its foreground and background colors.
        self.uses_half_blocks = (
            not (console.ascii_only or console.no_color) and console.color_system is not None
        )
        self.cell_width = select_cell_width(maze, width, height)
        if self.uses_half_blocks:
            height *= 2
        self.draws_thin_walls = (
            maze.thin_walls is not None and 2 * maze.rows < height and 2 * maze.cols < width
        )
        self.scale = max(
            math.ceil(maze.cols / max(1, width)), math.ceil(maze.rows / max(1, height))
        )
        self.resolution_rank = self.scale, -self.cell_width, not self.draws_thin_walls
        """A sort key: a lower value means a more detailed image."""

        def downsample_mask(mask: BoolArray) -> BoolArray:
            return sum_blocks(mask, self.scale) > 0

        self.background = np.where(downsample_mask(maze.kinds != CellKind.WALL), HAZARD, WALL)
        self.background[downsample_mask(maze.floor_mask)] = UNVISITED
        self.goal_mask = downsample_mask(maze.kinds == CellKind.GOAL)

    def render(self, run: Run, agent_state: int) -> tuple[TextImage, tuple[float, float] | None]:
        """Return the image and the value range of its color scale."""
        layout, scale = run.task.mdp.layout, self.scale
        assert layout
        inventory, converged_mask = layout.get_inventory(agent_state), get_converged_mask(run)
        maze = self.maze.remove_collected_pickups(inventory)
        view, values = (
            GridView(maze, layout, Trajectory([], []), inventory),
            get_display_values(run),
        )
        converged_values = view.to_grid(np.where(converged_mask, values, np.nan), np.nan)
        means = compute_block_means(converged_values, scale)
        tiles = self.background.copy()
        if run.visits is not None:
            tiles[sum_blocks(view.to_grid(run.visits), scale) > 0] = VISITED
        tiles = np.where(np.isnan(means), tiles, glyphs.compute_color_levels(means))
        tiles[self.goal_mask] = GOAL
        tiles[self.background == WALL] = WALL  # a new stage can put a wall on a learned state
        if position := layout.get_position(agent_state):
            tiles[position[0] // scale, position[1] // scale] = AGENT
        if self.cell_width:
            learned_values = view.to_grid(np.where(get_learned_mask(run), values, np.nan), np.nan)
            action_mask = view.get_greedy_action_mask(run, converged_mask)
            lines = self.render_arrows(view, tiles, action_mask, learned_values)
        else:
            lines = self.render_pixels(
                self.insert_thin_walls(tiles) if self.draws_thin_walls else tiles
            )
        return TextImage(lines, scale), compute_value_range(means)

    def render_arrows(
        self, view: GridView, tiles: TileArray, action_mask: BoolArray, values: FloatArray
    ) -> list[StyledLine]:
        cell_width, is_wide = self.cell_width, self.cell_width == WIDE_CELL_WIDTH
        labels = glyphs.get_cell_labels(view.maze, self.ascii_only, show_rewards=is_wide)
        cell_height = 2 if is_wide else 1
        buffer = CellBuffer(labels, view.maze.cells.repeat(cell_height, axis=0))
        for (row, col), tile in np.ndenumerate(tiles):
            text, style = buffer[row * cell_height, col][0], TILE_STYLES[tile]
            if tile == AGENT:
                text = "@"
            elif tile == VISITED:
                text = text or "."
            elif tile < len(HEATMAP_COLORS):
                moves = list(itertools.compress(view.layout.moves, action_mask[row, col]))
                text += glyphs.format_arrows(moves, self.ascii_only, cell_width - len(text) - 1)
            buffer[row * cell_height, col] = text, style
            if is_wide:
                value = float(values[row, col])
                number = "" if math.isnan(value) else glyphs.format_short_number(value)
                buffer[2 * row + 1, col] = text if tile == WALL else number, style
        return buffer.render_maze(self.maze, cell_width, self.ascii_only)

    def insert_thin_walls(self, tiles: TileArray) -> TileArray:
        """Insert a pixel between cells: WALL for a thin wall, else an adjacent cell's tile."""
        assert self.maze.thin_walls is not None
        rows, cols = tiles.shape
        grid = np.full((2 * rows + 1, 2 * cols + 1), WALL)
        grid[1::2, 1::2] = tiles
        for action, (row_offset, col_offset) in enumerate(CARDINAL_MOVES):
            gaps = grid[1 + row_offset :: 2, 1 + col_offset :: 2][:rows, :cols]
            is_open = ~self.maze.thin_walls[:, :, action] & (tiles != WALL)
            gaps[is_open] = np.where(gaps == WALL, tiles, np.minimum(gaps, tiles))[is_open]
        return grid

    def render_pixels(self, tiles: TileArray) -> list[StyledLine]:
        if not self.uses_half_blocks:
            return CellBuffer(list(zip(TILE_GLYPHS, TILE_STYLES, strict=True)), tiles).rows
        padding_code = len(BACKGROUND_COLORS)
        tiles = np.pad(tiles, ((0, len(tiles) % 2), (0, 0)), constant_values=padding_code)
        return CellBuffer(HALF_BLOCK_PALETTE, tiles[::2] * (padding_code + 1) + tiles[1::2]).rows


def select_cell_width(maze: Maze, width: int, height: int) -> int:
    """Return the widest cell, in characters, at which `maze` fits; 0 if only pixels fit."""
    has_thin_walls = maze.thin_walls is not None
    frame_height = 4 if maze.wind else 2  # the lines of the border and of the wind labels
    line_count = 2 * maze.rows + 1 if has_thin_walls else maze.rows + frame_height
    cell_widths = [3, 2] if line_count <= height else []
    if not has_thin_walls and 2 * maze.rows + frame_height <= height:
        cell_widths.insert(0, WIDE_CELL_WIDTH)
    return next((cell_width for cell_width in cell_widths if can_fit(maze, cell_width, width)), 0)
