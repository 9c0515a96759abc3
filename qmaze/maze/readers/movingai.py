"""Read the `.map` files of the Moving AI pathfinding benchmarks."""

import re

from qmaze.errors import InputError
from qmaze.maze.readers.grid import SymbolEncoder, SymbolGrid, check_grid_size, stack_rows
from qmaze.maze.readers.headers import TextLines

# In this format, G and S are terrain types, not the goal and the start.
TERRAIN_LEGEND = dict.fromkeys(".GS", "free") | dict.fromkeys("@OTW", "wall")


def read_movingai_map(text_lines: TextLines) -> SymbolGrid:
    header_length = next(
        (index + 1 for index, line in enumerate(text_lines.lines) if line.strip().lower() == "map"),
        0,
    )
    header = "\n".join(text_lines.lines[:header_length]).lower()
    size = dict(re.findall(r"(height|width)\s+(\d{1,18})\b", header))
    if len(size) < 2:
        raise InputError(f"{text_lines.name}: a .map file needs `height`, `width` and `map` lines.")
    height, width = int(size["height"]), int(size["width"])
    check_grid_size(height, width, text_lines.name)

    rows = {
        text_lines.line_numbers[index]: line.strip()
        for index, line in enumerate(text_lines.lines)
        if index >= header_length
    }
    line_numbers = [line_number for line_number, row in rows.items() if row]
    for line_number in line_numbers:
        if len(rows[line_number]) != width:
            cause = (
                f"this row has {len(rows[line_number])} cells, but the header says width {width}"
            )
            raise text_lines.make_error(line_number - 1, f"{cause}. Correct one of them.")
    if len(line_numbers) != height:
        raise InputError(
            f"{text_lines.name} has {len(line_numbers)} rows, but the header says height {height}. "
            "Is the file truncated?"
        )
    encoder = SymbolEncoder(text_lines.name)
    codes = stack_rows(
        [encoder.encode(rows[line_number]) for line_number in line_numbers], text_lines.name
    )

    def locate(row: int, col: int) -> tuple[int, int]:
        return line_numbers[row], col + 1

    return SymbolGrid(
        text_lines.name, "Moving AI map", codes, encoder.symbols, locate, TERRAIN_LEGEND
    )
