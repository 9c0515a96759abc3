"""Detect a maze whose wall and floor symbols may be inverted.

Many numeric mazes use 0 for walls, and the default legend would give a path along the walls. Both
interpretations are scored. If the file marks a start or goal, the default must not score lower;
otherwise it must score higher.
"""

import re
from typing import NamedTuple

import numpy as np

from qmaze.errors import InputError, quote_value
from qmaze.maze.readers.grid import Mask, SymbolGrid, label_connected_components
from qmaze.maze.readers.legend import format_legend_option

# Default (wall, floor) symbols that are also commonly used inverted.
INVERTIBLE_SYMBOL_PAIRS = (("1", "0"), ("dark", "light"))
ZERO_IS_WALL = re.compile(
    r"(?i)(?<![\w.,])0 *(?:=|:|is|are|means) *(?:a |the )?wall|\bwalls? *[=:] *0\b(?![.,]\d| *[=:])"
)
# Below this wall fraction, a grid is an open area with obstacles.
MIN_WALL_FRACTION = 0.25
# Scores that are closer than this are a tie.
SCORE_TOLERANCE = 0.1


class _MazeFeatures(NamedTuple):
    """The features by which one interpretation of a grid is scored."""

    is_enclosed: bool
    """Whether the border is a wall with at most two gaps."""
    coverage: float
    """The fraction of the grid that the start's connected component spans."""
    connects_corners: bool
    """Whether that component contains the top left and bottom right cells."""
    reaches_goal: bool
    """Whether that component contains a goal."""

    @property
    def score(self) -> float:
        score = self.coverage
        # A small component is enclosed in any interpretation, so the bonus needs coverage.
        if self.is_enclosed and self.coverage > 1 / 3:
            score += 1
        if self.connects_corners:
            score += 0.25
        return score


def check_wall_inversion(grid: SymbolGrid, legend: dict[str, str], markers: Mask) -> str:
    """Return a hint with the inverted legend, if one applies. Raise if inversion is likely.

    `markers` is the mask of cells that the file marks as a start or goal.
    """
    for wall, floor in INVERTIBLE_SYMBOL_PAIRS:
        if wall not in grid.symbol_counts or wall in legend or floor in legend:
            continue
        inverted_option = format_legend_option(legend | {floor: "wall", wall: "free"})
        has_no_markers = not (markers.any() or grid.positions)
        if floor in grid.symbol_counts and (
            cause := _explain_inversion(
                grid.get_mask(wall), grid.get_mask(floor), markers, has_no_markers
            )
        ):
            raise grid.make_error(
                grid.find_first(floor),
                f"{floor} usually means floor, but here it may be the wall: "
                f"{cause.format(wall=wall, floor=floor)}. If so, use {inverted_option}; "
                f"if not, {format_legend_option(legend | {floor: 'free', wall: 'wall'})}.",
            )
        return f"If {floor} is the wall in this maze, use {inverted_option}."
    return ""


def reject_declared_inversion(
    content: bytes | str, grid: SymbolGrid, legend: dict[str, str]
) -> None:
    """Reject a numeric grid whose title or comment says that 0 is the wall, without a legend."""
    if grid.format_name != "numeric grid" or legend.keys() & {"0", "1"}:
        return
    text = content if isinstance(content, str) else content.decode("latin-1")
    if match := ZERO_IS_WALL.search(f"{text[:2000]}\n{text[-2000:]}"):
        raise InputError(
            f"{grid.name} says {quote_value(match[0])}, but 0 is floor by default. "
            f"If 0 is the wall, use {format_legend_option(legend | {'0': 'wall', '1': 'free'})}; "
            f"if not, {format_legend_option(legend | {'0': 'free', '1': 'wall'})}."
        )


def _explain_inversion(walls: Mask, floor: Mask, markers: Mask, has_no_markers: bool) -> str:
    """Return the evidence that `walls` is the floor, as a message template, or ""."""
    if walls.mean() < MIN_WALL_FRACTION or (_is_enclosed(floor) and floor.mean() > 0.45):
        return ""
    if markers[1:-1, 1:-1].any() and floor.sum() == floor[1:-1, 1:-1].sum():
        return ""  # `walls` encloses the floor and a marker, which is evidence at any size
    default, inverted = (
        _compute_maze_features(floor, markers),
        _compute_maze_features(walls, markers),
    )
    if not inverted.reaches_goal or default.score - inverted.score >= (
        SCORE_TOLERANCE if has_no_markers else -SCORE_TOLERANCE
    ):
        return ""
    if inverted.is_enclosed:
        return "{floor} encloses the grid, and {wall} makes a maze inside it"
    # If the default legend has no path to the goal, the later "unreachable" error is clearer.
    # `reaches_goal` assumes the first or last free cell, but a border gap takes precedence.
    has_outer_wall = floor.sum() - floor[1:-1, 1:-1].sum() <= sum(floor.shape) - 2
    if not default.reaches_goal and (markers.sum() > 1 or (markers.any() and not has_outer_wall)):
        return ""
    return "a flood fill of {wall} reaches at least as much of the grid"


def _compute_maze_features(floor: Mask, markers: Mask) -> _MazeFeatures:
    labels = label_connected_components(floor | markers)
    # An unmarked start or goal defaults to the first or last free cell.
    endpoint_labels = labels[markers]
    if len(endpoint_labels) < 2:
        free_labels = labels[floor]
        endpoint_labels = np.array(
            [endpoint_labels[0] if len(endpoint_labels) else free_labels[-1], free_labels[0]]
        )
    component = labels == endpoint_labels[0]
    is_enclosed = _is_enclosed(floor | markers)
    rows, cols = (side - 2 if is_enclosed else side for side in floor.shape)
    coverage = min(component.any(axis=0).sum() * component.any(axis=1).sum() / (rows * cols), 1)
    reaches_goal = (endpoint_labels[1:] == endpoint_labels[0]).any()
    return _MazeFeatures(
        is_enclosed,
        float(coverage),
        bool(component[0, 0] and component[-1, -1]),
        bool(reaches_goal),
    )


def _is_enclosed(floor: Mask) -> bool:
    gap_count = np.count_nonzero(floor) - np.count_nonzero(floor[1:-1, 1:-1])
    # Most cells of a grid up to 4x4 are on the border, so a uniform border is not evidence.
    return min(floor.shape) > 2 and max(floor.shape) > 4 and int(gap_count) <= 2
