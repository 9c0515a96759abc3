"""The characters and colors that represent cells, actions and values in a terminal."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qmaze.maze.cells import BASE_CELL_TYPES, CELL_TRAITS, CellKind, CellType
from qmaze.maze.model import Maze
from qmaze.maze.moves import MOVES, Move
from qmaze.mdp.model import FloatArray
from qmaze.presentation.grid_view import format_cell_reward, get_key_color
from qmaze.presentation.state_masks import compute_value_range
from qmaze.utils.formatting import format_number

# Indexed by `ascii_only`, in the order of MOVES. An ASCII diagonal is its numeric keypad digit.
ARROWS = {False: "↑↓←→↖↗↙↘•", True: "^v<>7913o"}
WALL_GLYPHS = ("█", "#")
WALL_STYLE = CELL_TRAITS[CellKind.WALL].style
# An action without a direction, and more tied actions than fit in a cell.
NON_MOVE_GLYPH, TIE_GLYPH = "*", "+"
MAX_TIED_ARROWS = 3
# Viridis, which stays monotonic in grayscale and for color-blind readers.
HEATMAP_COLORS = (
    *("#472d7b", "#3b528b", "#2c728e", "#21918c"),
    *("#28ae80", "#5ec962", "#addc30", "#fde725"),
)
HEATMAP_STYLES = [
    f"{'#ffffff' if level < 4 else '#000000'} on {color}"
    for level, color in enumerate(HEATMAP_COLORS)
]

StyledText = tuple[str, str]
"""Text and its rich style."""


def get_arrow(move: Move | None, ascii_only: bool) -> str:
    return NON_MOVE_GLYPH if move is None else ARROWS[ascii_only][list(MOVES.values()).index(move)]


def format_arrows(moves: Sequence[Move | None], ascii_only: bool, max_width: int) -> str:
    """Return one arrow for each of the tied `moves`, or TIE_GLYPH if they do not fit."""
    if len(moves) > max(1, min(max_width, MAX_TIED_ARROWS)):
        return TIE_GLYPH
    return "".join(get_arrow(move, ascii_only) for move in moves)


def get_cell_label(cell_type: CellType, ascii_only: bool, show_rewards: bool) -> str:
    """Return one character or, with `show_rewards`, a goal, hazard or numeric cell's reward."""
    if cell_type.kind == CellKind.WALL:
        return WALL_GLYPHS[ascii_only]
    if cell_type == BASE_CELL_TYPES[CellKind.FREE]:
        return ""
    is_goal_or_hazard = cell_type.kind in (CellKind.GOAL, CellKind.PIT, CellKind.CLIFF)
    has_symbol = cell_type.ascii_symbol == cell_type.symbol and not cell_type.symbol.isdigit()
    if show_rewards and cell_type.reward is not None and (is_goal_or_hazard or not has_symbol):
        return format_cell_reward(cell_type)
    return cell_type.traits.symbol if is_goal_or_hazard else cell_type.ascii_symbol


def get_cell_labels(maze: Maze, ascii_only: bool, show_rewards: bool = False) -> list[StyledText]:
    """Return the styled label of each of `maze.cell_types`."""
    labels = []
    for cell_type in maze.cell_types:
        text, style = get_cell_label(cell_type, ascii_only, show_rewards), cell_type.traits.style
        if cell_type.key_name:
            style += f" {get_key_color(maze, cell_type.key_name)}"
        labels.append((text, style if text else ""))
    return labels


def compute_color_levels(values: FloatArray) -> NDArray[np.intp]:
    """Map `values` linearly to indices into HEATMAP_COLORS. NaN maps to 0."""
    low, high = compute_value_range(values) or (0.0, 1.0)
    normalized = np.nan_to_num((values - low) / ((high - low) or 1)).clip(0, 1)
    return np.asarray((normalized * (len(HEATMAP_COLORS) - 1)).round(), np.intp)


def format_short_number(value: float) -> str:
    """Format `value` in five characters, with an exponent if necessary."""
    texts = (format_number(round(value, decimals), 3) for decimals in (3, 2))
    return next((text for text in texts if len(text) <= 5), f"{value:.0e}".replace("e+0", "e"))
