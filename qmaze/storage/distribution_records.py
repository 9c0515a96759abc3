"""Serialize a distribution of mazes. A saved run holds a directory's mazes, not its path."""

from dataclasses import replace
from typing import Any

import numpy as np

from qmaze.errors import InputError
from qmaze.maze.distribution import MazeDistribution, MazeSet
from qmaze.maze.local_rules import find_local_cell_types
from qmaze.maze.model import Maze
from qmaze.storage.maze_records import deserialize_stage
from qmaze.storage.records import FileFormatError, check_array, check_format
from qmaze.tasks.distribution_loader import parse_random_mazes

RANDOM_KIND, SET_KIND = "random", "set"
CELLS_KEY, SHAPES_AND_STARTS_KEY = "distribution.cells", "distribution.layouts"


def serialize_distribution(distribution: MazeDistribution) -> tuple[str, dict[str, Any]]:
    """Return the kind and the arrays of `distribution`. Its name defines a random one."""
    if not isinstance(distribution, MazeSet):
        return RANDOM_KIND, {}
    mazes = distribution.mazes
    return SET_KIND, {
        CELLS_KEY: np.concatenate([maze.cells for maze in mazes], axis=None),
        SHAPES_AND_STARTS_KEY: np.array(
            [(maze.rows, maze.cols, *maze.start) for maze in mazes], np.int64
        ),
    }


def deserialize_distribution(
    kind: str, name: str, example: Maze, arrays: dict[str, np.ndarray]
) -> MazeDistribution:
    """Return the distribution whose mazes have the cell types and settings of `example`."""
    try:
        if kind == RANDOM_KIND:
            distribution = parse_random_mazes(name)
            check_format((distribution.rows, distribution.cols) == example.cells.shape)
            return distribution
        return deserialize_maze_set(example, arrays[CELLS_KEY], arrays[SHAPES_AND_STARTS_KEY])
    except InputError:
        raise FileFormatError from None


def deserialize_maze_set(
    example: Maze, cells: np.ndarray, shapes_and_starts: np.ndarray
) -> MazeSet:
    check_array(shapes_and_starts, np.int64, (max(len(shapes_and_starts), 1), 4))
    mazes: list[Maze] = []
    offset = 0
    for rows, cols, *start in shapes_and_starts.tolist():
        check_format(min(rows, cols) > 0)
        grid = cells[offset : (offset := offset + rows * cols)].reshape(rows, cols)
        template = replace(example, cells=grid, format_description=f"maze {len(mazes) + 1}")
        mazes.append(deserialize_stage(template, {"start": start}, grid))
        find_local_cell_types(mazes[-1], "")
    return MazeSet(tuple(mazes))
