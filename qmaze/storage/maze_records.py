"""Serialize a Maze to the records of a saved run, and back. Empty fields are omitted."""

from dataclasses import replace
from typing import Any

import numpy as np

from qmaze import limits
from qmaze.config.loader import parse_settings
from qmaze.config.schema import TASK_SETTINGS
from qmaze.config.validators import REWARD
from qmaze.maze.cells import BASE_CELL_TYPES, CellKind, CellType, Position
from qmaze.maze.model import Maze
from qmaze.storage.records import check_array, check_format
from qmaze.utils.arrays import is_in_range

# Stored keys, in the order of the fields of CellType.
CELL_TYPE_KEYS = ("kind", "reward", "on_leave", "lock", "to", "symbol")


def serialize_maze(maze: Maze) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the header fields and the arrays of `maze`."""
    optional_fields = {
        "types": [
            dict(zip(CELL_TYPE_KEYS, item, strict=True))
            for item in maze.cell_types[len(BASE_CELL_TYPES) :]
        ],
        "wind": maze.wind,
        "settings": maze.settings,
        "since": maze.start_step,
        "earlier": [
            {"since": stage.start_step, "start": stage.start} for stage in maze.previous_stages
        ],
    }
    header = {"form": maze.format_description, "notes": maze.notes} | {
        key: value for key, value in optional_fields.items() if value
    }
    arrays = {"maze.cells": maze.cells, "maze.thin_walls": maze.thin_walls}
    arrays |= {
        f"maze.earlier.{number}": stage.cells for number, stage in enumerate(maze.previous_stages)
    }
    return header, arrays


def deserialize_maze(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Maze:
    cells, thin_walls = arrays["maze.cells"], arrays.get("maze.thin_walls")
    rows, cols = cells.shape
    if thin_walls is not None:
        check_array(thin_walls, np.bool_, (rows, cols, 4))
    template = Maze(
        cells,
        (0, 0),
        thin_walls,
        str(header["form"]),
        tuple(map(str, header["notes"])),
        cell_types=(
            *BASE_CELL_TYPES,
            *(deserialize_cell_type(item, cells) for item in header.get("types", ())),
        ),
        wind=tuple(map(int, header.get("wind", ()))),
        settings=parse_settings(header.get("settings", {})),
    )
    check_format(cells.size <= limits.MAX_MAZE_CELLS and len(template.cell_types) <= 256)
    check_format(
        len(template.wind) in (0, cols)
        and all(abs(item) <= limits.MAX_WIND for item in template.wind)
    )
    check_format(
        template.settings.keys() <= set(TASK_SETTINGS) and "auto" not in template.settings.values()
    )
    previous_stages = tuple(
        deserialize_stage(template, stage, arrays[f"maze.earlier.{number}"])
        for number, stage in enumerate(header.get("earlier", ()))
    )
    maze = replace(deserialize_stage(template, header, cells), previous_stages=previous_stages)
    check_format(all(stage.pickups == maze.pickups for stage in previous_stages))
    check_format(maze.layer_count == 1 or maze.layer_count * cells.size <= limits.MAX_PICKUP_STATES)
    return maze


def deserialize_stage(template: Maze, header: dict[str, Any], cells: np.ndarray) -> Maze:
    check_array(cells, np.uint8, template.cells.shape)
    check_format(is_in_range(cells, 0, len(template.cell_types)))
    start, start_step = deserialize_position(header["start"], cells), int(header.get("since", 0))
    stage = replace(template, cells=cells, start=start, start_step=start_step)
    check_format(stage.get_cell_type(start).kind in (CellKind.FREE, CellKind.PORTAL))
    return stage


def deserialize_cell_type(header: dict[str, Any], cells: np.ndarray) -> CellType:
    reward, portal_target = header["reward"], header["to"]
    return CellType(
        CellKind(header["kind"]),
        None if reward is None else REWARD.parse(reward),
        bool(header["on_leave"]),
        str(header["lock"]),
        None if portal_target is None else deserialize_position(portal_target, cells),
        str(header["symbol"]),
    )


def deserialize_position(pair: list[int], cells: np.ndarray) -> Position:
    row, col = map(int, pair)
    check_format(0 <= row < cells.shape[0] and 0 <= col < cells.shape[1])
    return row, col
