"""Read pyamaze's CSV: one line per cell, indexed from 1, with 1 for each open side."""

import re

import numpy as np

from qmaze.errors import InputError
from qmaze.maze.readers.grid import (
    BLANK_CODE,
    SymbolEncoder,
    SymbolGrid,
    check_grid_size,
    find_first_true,
    normalize_symbol,
)
from qmaze.maze.readers.headers import TextLines, is_blank
from qmaze.utils.delimiters import detect_delimiter
from qmaze.utils.option_names import format_option

CELL_PATTERN = re.compile(r"[(\[](\d{1,8}) *[,;] *(\d{1,8})[)\]]")


def read_pyamaze(text_lines: TextLines, header_index: int) -> SymbolGrid:
    """Read the rows after `header_index`, the index of the line with the column names."""
    titles = [title.upper() for title in _split_fields(text_lines.lines[header_index])]
    if any(titles.count(side) != 1 for side in "NSWE"):
        raise text_lines.make_error(
            header_index, "the header of a pyamaze file names E, W, N and S once each."
        )
    columns, records = [titles.index(side) for side in "NSWE"], []
    for index, line in enumerate(text_lines.lines[header_index + 1 :], header_index + 1):
        if is_blank(line) or line.startswith("```"):
            continue
        cell, fields = CELL_PATTERN.search(line), _split_fields(CELL_PATTERN.sub("cell", line))
        sides = [fields[column] for column in columns if column < len(fields)]
        if not cell or len(sides) < 4 or not set(sides) <= {"0", "1"}:
            raise text_lines.make_error(
                index, 'expected a cell and 0 or 1 for each side: "(1, 2)",0,1,0,1.'
            )
        records.append([*cell.groups(), *sides])
    table = np.array(records, np.int64).reshape(-1, 6)
    rows, cols = table[:, :2].max(axis=0, initial=0).tolist()
    check_grid_size(rows, cols, text_lines.name)
    cells = (table[:, 0] - 1) * cols + table[:, 1] - 1
    if table[:, :2].min() < 1 or not len(cells) == len(np.unique(cells)) == rows * cols:
        raise InputError(
            f"{text_lines.name} must list each cell from (1, 1) to ({rows}, {cols}) once. "
            "Is the file truncated?"
        )
    walls = (table[np.argsort(cells), 2:] == 0).reshape(rows, cols, 4)
    for mismatches in (walls[:-1, :, 1] != walls[1:, :, 0], walls[:, :-1, 3] != walls[:, 1:, 2]):
        if mismatches.any():
            row, col = find_first_true(mismatches)
            raise InputError(
                f"{text_lines.name}: cell ({row + 1}, {col + 1}) and its neighbour disagree on the "
                "wall between them. Correct one of them."
            )
    return SymbolGrid(
        text_lines.name,
        "pyamaze maze",
        np.full((rows, cols), ord(BLANK_CODE), np.uint8),
        SymbolEncoder(text_lines.name).symbols,
        positions={"start": [(rows - 1, cols - 1)], "goal": [(0, 0)]},
        thin_walls=walls,
        notes=[
            "In pyamaze, the start is the last cell and the goal is the first "
            f"(see {format_option('start')} and {format_option('goal')})."
        ],
    )


def _split_fields(line: str) -> list[str]:
    delimiter = detect_delimiter([line]) or ","
    return [
        field if field in ("0", "1") else normalize_symbol(field) for field in line.split(delimiter)
    ]
