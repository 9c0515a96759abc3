"""Mazes whose transitions depend only on the 3x3 neighbourhood, and their shared cell types."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from qmaze.errors import InputError
from qmaze.maze.cells import BASE_CELL_TYPES, CellKind, CellType
from qmaze.maze.model import Maze

LOCAL_KINDS = (CellKind.FREE, CellKind.WALL, CellKind.GOAL, CellKind.PIT)
MAX_TYPE_COUNT = 256


def find_local_cell_types(maze: Maze, name: str) -> dict[int, CellType]:
    """Return the type of each code in `maze.cells`, without its symbol.

    Raises:
        InputError: If `maze` has a feature that a 3x3 neighbourhood of cells does not determine.
    """
    features = {
        "wind": any(maze.wind),
        "walls between cells": maze.thin_walls is not None and maze.thin_walls.any(),
        "a layout that changes": bool(maze.previous_stages),
    }
    cell_types = {}
    for code in np.flatnonzero(np.bincount(maze.cells.ravel())).tolist():
        cell_type = maze.cell_types[code]
        is_local = cell_type.kind in LOCAL_KINDS and not cell_type.on_leave
        features[f"cells of type '{cell_type.describe()}'"] = not is_local
        cell_types[code] = CellType(cell_type.kind, cell_type.reward)
    if unsupported := [feature for feature, is_present in features.items() if is_present]:
        raise InputError(
            f"{name} has {unsupported[0]}, which vin does not support: a move must depend only on "
            "the 3x3 neighbourhood of cells. Train a table on this maze instead."
        )
    return cell_types


def merge_cell_types(cell_types: Iterable[CellType], name: str) -> tuple[CellType, ...]:
    """Return the base types, followed by each other type of `cell_types` once."""
    merged = tuple(dict.fromkeys([*BASE_CELL_TYPES, *cell_types]))
    if len(merged) > MAX_TYPE_COUNT:
        raise InputError(f"{name} has {len(merged):,} cell types; the limit is {MAX_TYPE_COUNT}.")
    return merged


class UnseenCellTypeError(InputError):
    """A maze has a cell type whose effect a model did not observe in training."""

    def __init__(self, name: str, cell_type: CellType) -> None:
        super().__init__(
            f"{name} has cells of type '{cell_type.describe()}', which the model did not observe "
            "in training. Train it on mazes that contain this type, or for more episodes."
        )


def encode_cells(maze: Maze, name: str, cell_types: tuple[CellType, ...]) -> NDArray[np.uint8]:
    """Return the cells of `maze` as indices into `cell_types`."""
    indices = np.zeros(len(maze.cell_types), np.uint8)
    for code, cell_type in find_local_cell_types(maze, name).items():
        if cell_type not in cell_types:
            raise UnseenCellTypeError(name, cell_type)
        indices[code] = cell_types.index(cell_type)
    return indices[maze.cells]
