"""Render a maze as text, with a path, a policy or state values."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qmaze.maze.cells import CELL_TRAITS, CellKind, Position
from qmaze.maze.model import Maze
from qmaze.maze.moves import Move
from qmaze.mdp.layout import NO_STATE
from qmaze.mdp.model import BoolArray, FloatArray
from qmaze.presentation.grid_view import (
    GridView,
    compute_block_means,
    get_pass_through_mask,
    sum_blocks,
)
from qmaze.presentation.state_masks import compute_value_range
from qmaze.terminal import glyphs
from qmaze.terminal.cell_buffer import (
    MAX_HEIGHT,
    CellBuffer,
    StyledLine,
    TextImage,
    can_fit,
    find_positions,
    join_horizontally,
    measure_line,
)
from qmaze.terminal.console import SafeConsole
from qmaze.terminal.glyphs import HEATMAP_STYLES, StyledText
from qmaze.utils.formatting import escape_control_characters, format_number

START_CELL, GOAL_CELL = ("S", "bold yellow"), ("G", CELL_TRAITS[CellKind.GOAL].style)
PATH_STYLE = "bold cyan"
# Indexed by `ascii_only`. The density glyphs are in order of increasing wall fraction.
DENSITY_GLYPHS, PATH_GLYPHS = (" ░▒▓█", " .:%#"), "●*"
# In a downsampled maze, goals are drawn over the path up to this count, and under it otherwise.
MAX_FOREGROUND_GOALS = 4


def print_grid_views(
    console: SafeConsole, views: Sequence[GridView], images: Sequence[TextImage]
) -> None:
    """Print each image under its view's caption, side by side as far as the width allows."""
    rows: list[list[StyledLine]] = []
    for view, image in zip(views, images, strict=True):
        lines = image.lines
        if view.caption:
            lines = [[(escape_control_characters(view.caption), "bold")], *lines]
        joined = join_horizontally(rows[-1], lines) if rows else None
        if joined and max(map(measure_line, joined)) <= console.drawing_width:
            rows[-1] = joined
        else:
            rows.append(lines)
    note = " ".join(dict.fromkeys(image.note for image in images if image.note))
    TextImage(list(itertools.chain(*rows)), images[0].scale, note).print_to(console)


def render_grid_view(
    view: GridView, console: SafeConsole, action_mask: BoolArray | None = None
) -> TextImage:
    """Render `view` with arrows for its trajectory and for `action_mask` [row, col, action]."""
    maze, max_width, ascii_only = view.maze, console.drawing_width, console.ascii_only
    widths = (2, 1) if maze.thin_walls is None else (3, 2, 1)
    if not (cell_width := next((width for width in widths if can_fit(maze, width, max_width)), 0)):
        return render_downsampled(view, console)

    moves, path_cells = group_moves_by_cell(view, action_mask)
    buffer = draw_arrows(view, moves, path_cells, ascii_only, None)
    has_ties = any(1 < len(tied) <= glyphs.MAX_TIED_ARROWS for tied in moves.values())
    reward_labels = glyphs.get_cell_labels(maze, ascii_only, show_rewards=True)
    has_rewards = reward_labels != glyphs.get_cell_labels(maze, ascii_only)
    full_width = buffer.measure_longest_text() + 1 if has_ties or has_rewards else cell_width
    if can_fit(maze, full_width, max_width):
        cell_width = max(cell_width, full_width)
    else:
        buffer = draw_arrows(view, moves, path_cells, ascii_only, cell_width)
    has_tie_glyph = any(buffer[position][0].endswith(glyphs.TIE_GLYPH) for position in moves)
    note = f"{glyphs.TIE_GLYPH} marks several tied actions." if has_tie_glyph else ""
    return TextImage(buffer.render_maze(maze, cell_width, ascii_only), note=note)


def group_moves_by_cell(
    view: GridView, action_mask: BoolArray | None
) -> tuple[dict[Position, list[Move | None]], set[Position]]:
    """Return the moves to draw in each cell, and the cells on the trajectory of `view`."""
    moves: dict[Position, list[Move | None]] = {}
    for row, col, action in [] if action_mask is None else np.argwhere(action_mask).tolist():
        moves.setdefault((row, col), []).append(view.layout.moves[action])
    path_cells, pass_through_mask = set(), get_pass_through_mask(view.maze)
    cells = view.get_trajectory_cells().tolist()
    for cell, action in zip(cells, view.trajectory.actions, strict=False):
        position = divmod(cell, view.maze.cols)
        if cell != NO_STATE and not pass_through_mask[position]:
            path_cells.add(position)
            if view.layout.moves[action] not in moves.get(position, ()):
                moves[position] = [view.layout.moves[action]]
    return moves, path_cells


def draw_arrows(
    view: GridView,
    moves: dict[Position, list[Move | None]],
    path_cells: set[Position],
    ascii_only: bool,
    cell_width: int | None,
) -> CellBuffer:
    """Draw each cell's label followed by its arrows, abbreviated to `cell_width` unless None."""
    labels = glyphs.get_cell_labels(view.maze, ascii_only, show_rewards=cell_width is None)
    buffer = CellBuffer(labels, view.maze.cells)
    if not view.inventory:
        buffer[view.maze.start] = START_CELL
    for position, tied_moves in moves.items():
        label, style = buffer[position]
        max_width = cell_width - len(label) if cell_width else len(tied_moves)
        text = label + glyphs.format_arrows(tied_moves, ascii_only, max_width)
        buffer[position] = text, style or (PATH_STYLE if position in path_cells else "")
    return buffer


def compute_downsampling_factor(shape: tuple[int, ...], width: int, height: int = 40) -> int:
    """Return the smallest factor at which `shape` and a border fit in `width` and `height`."""
    return max(math.ceil(shape[1] / max(1, width - 2)), math.ceil(shape[0] / height))


def render_downsampled(view: GridView, console: SafeConsole) -> TextImage:
    """Shade each block of cells by its wall fraction, and mark the path, start and goals."""
    maze, max_width, ascii_only = view.maze, console.drawing_width, console.ascii_only
    scale = compute_downsampling_factor(maze.cells.shape, max_width)
    cell_width = 2 if 2 * math.ceil(maze.cols / scale) + 2 <= max_width else 1
    cell_counts = sum_blocks(np.ones_like(maze.cells), scale)
    wall_fractions = sum_blocks(maze.kinds == CellKind.WALL, scale) / cell_counts
    palette = [(glyph * cell_width, glyphs.WALL_STYLE) for glyph in DENSITY_GLYPHS[ascii_only]]
    buffer = CellBuffer(palette, ((len(palette) - 1) * wall_fractions).round().astype(int))

    def mark_cells(cells: NDArray[np.intp], marker: StyledText) -> None:
        mask = np.zeros(wall_fractions.shape, bool)
        mask[cells // maze.cols // scale, cells % maze.cols // scale] = True
        for position in find_positions(mask):
            buffer[position] = marker

    goals, path = np.flatnonzero(maze.kinds == CellKind.GOAL), view.get_trajectory_cells()[:-1]
    mark_cells(goals, GOAL_CELL)
    mark_cells(path[path != NO_STATE], (PATH_GLYPHS[ascii_only], PATH_STYLE))
    labels = glyphs.get_cell_labels(maze, ascii_only)
    for row, col in maze.pickups:
        buffer[row // scale, col // scale] = labels[maze.cells[row, col]]
    if not view.inventory:
        buffer[maze.start[0] // scale, maze.start[1] // scale] = START_CELL
    if len(goals) <= MAX_FOREGROUND_GOALS:
        mark_cells(goals, GOAL_CELL)
    return TextImage(buffer.render_with_border(cell_width, ascii_only), scale)


def render_value_grid(
    console: SafeConsole, maze: Maze, values: FloatArray, unconverged_mask: BoolArray
) -> TextImage:
    """Render the [row, col] `values` (NaN for none) as numbers or, if too wide, as color levels."""
    converged_values = np.where(unconverged_mask, np.nan, values)
    if can_fit(maze, 3, console.drawing_width):
        labels = glyphs.get_cell_labels(maze, console.ascii_only, show_rewards=True)
        levels = glyphs.compute_color_levels(converged_values)
        numbers = {
            position: (f"({format_number(values[position], 3)})", "dim")
            if unconverged_mask[position]
            else (format_number(values[position], 4), HEATMAP_STYLES[levels[position]])
            for position in find_positions(~np.isnan(values))
        }
        cell_width = max(2, *(len(text) + 1 for text, _ in (*numbers.values(), *labels)))
        if can_fit(maze, cell_width, console.drawing_width):
            buffer = CellBuffer(labels, maze.cells)
            for position, (text, style) in numbers.items():
                buffer[position] = text.rjust(cell_width), style
            note = "Values in parentheses have not converged." if unconverged_mask.any() else ""
            return TextImage(buffer.render_maze(maze, cell_width, console.ascii_only), note=note)
    image = render_value_levels(console, maze, converged_values)
    if unconverged_mask.any():
        return image._replace(note=f"{image.note} Blank cells have not converged.")
    return image


def render_value_levels(console: SafeConsole, maze: Maze, values: FloatArray) -> TextImage:
    """Render the mean of each block of `values` as the digit and color of its level."""
    scale = compute_downsampling_factor(values.shape, console.drawing_width, MAX_HEIGHT // 2)
    means, level_count = compute_block_means(values, scale), len(HEATMAP_STYLES)
    cell_types = maze.cells.astype(int) if scale == 1 else np.zeros(means.shape, int)
    palette = [(str(level), style) for level, style in enumerate(HEATMAP_STYLES)]
    palette += glyphs.get_cell_labels(maze, console.ascii_only)
    levels = glyphs.compute_color_levels(means)
    buffer = CellBuffer(palette, np.where(np.isnan(means), level_count + cell_types, levels))
    note = ""
    if value_range := compute_value_range(means):
        low, high = map(format_number, value_range)
        note = f"Values range from {low} (0) to {high} ({level_count - 1})."
    return TextImage(buffer.render_with_border(1, console.ascii_only), scale, note)
