"""Read drawings with walls between cells: `+--+`, micromouse `o---o`, or without corner posts."""

import re
from collections.abc import Iterable
from copy import copy

import numpy as np
from numpy.typing import NDArray

from qmaze.maze.readers.grid import (
    BLANK_CODE,
    SymbolEncoder,
    SymbolGrid,
    check_grid_size,
    find_first_true,
)
from qmaze.maze.readers.headers import SIZE_LINE_PATTERN, TextLines, apply_numeric_header
from qmaze.maze.readers.line_art import normalize_line_art
from qmaze.utils.option_names import format_option

POST_BORDER_PATTERN = re.compile(r"([+o])(?=.*-)(?:[^+o|]++\1)++")
POSTLESS_BORDER_PATTERN = re.compile(r"(?: -++)++")

IndexArray = NDArray[np.intp]


def read_thin_wall_maze(text_lines: TextLines, legend: Iterable[str]) -> SymbolGrid | None:
    """Return the grid of a thin-wall drawing, or None if `text_lines` has another format."""
    text_lines, header_lines = copy(text_lines), []
    if SIZE_LINE_PATTERN.fullmatch(text_lines.lines[0][:99]):
        header_lines.append((text_lines.line_numbers[0], text_lines.lines[0]))
        text_lines.select_lines(slice(1, None))
    is_converted_line_art = normalize_line_art(text_lines, legend)
    lines = text_lines.lines
    if len(lines) < 3:
        return None
    first_line = lines[0].rstrip()
    if POST_BORDER_PATTERN.fullmatch(first_line.lstrip()) and (
        first_line[-1] == "+" or any("|" in line for line in lines[:9])
    ):
        post, indent = first_line[-1], len(first_line) - len(first_line.lstrip())
        check_grid_size(len(lines) // 2, first_line.count(post) - 1, text_lines.name)
        post_rows = [y for y, line in enumerate(lines) if line.startswith(post, indent)]
        post_cols = [x for x, character in enumerate(first_line) if character == post]
    elif POSTLESS_BORDER_PATTERN.fullmatch(first_line) and lines[1].startswith("|"):
        post = " "
        check_grid_size(len(lines) // 2, first_line.count(post), text_lines.name)
        post_rows = list(range(0, len(lines), 2))
        post_cols = [x for x, character in enumerate(f"{first_line} ") if character == post]
    else:
        return None
    grid = _ThinWallParser(text_lines, post_rows, post_cols, post).parse_grid(
        require_full_walls=is_converted_line_art
    )
    apply_numeric_header(text_lines, header_lines, *grid.codes.shape)
    grid.positions, grid.positions_are_row_col = text_lines.positions, False
    if not grid.positions and _is_micromouse(grid, post):
        _apply_micromouse_defaults(grid)
    return grid


def _is_micromouse(grid: SymbolGrid, post: str) -> bool:
    """Return True for an enclosed 16x16 maze with `o` posts or the micromouse start and centre."""
    walls = grid.thin_walls
    if walls is None or walls.shape[:2] != (16, 16):
        return False
    up, down, left, right = np.moveaxis(walls, -1, 0)
    is_enclosed = up[0].all() and down[-1].all() and left[:, 0].all() and right[:, -1].all()
    open_centre = not (down[7, 7:9].any() or right[7:9, 7].any())
    return bool(is_enclosed and (post == "o" or (open_centre and right[15, 0])))


def _apply_micromouse_defaults(grid: SymbolGrid) -> None:
    markers = set(grid.symbol_counts) - {" ", "."}
    if markers <= {"S"}:
        grid.positions = {"goal": [(7, 7), (7, 8), (8, 7), (8, 8)]}
        grid.positions_are_row_col = True
        if not markers:
            grid.positions["start"] = [(15, 0)]
        start_text = "" if markers else "the start is 15,0 and "
        grid.notes.append(
            f"In a micromouse maze, {start_text}the goal is the centre "
            f"(see {format_option('start')} and {format_option('goal')})."
        )


class _ThinWallParser:
    """Parses a drawing, given the rows and columns of its posts (the corners of cells)."""

    def __init__(
        self, text_lines: TextLines, post_rows: list[int], post_cols: list[int], post: str
    ) -> None:
        self.text_lines, self.encoder = text_lines, SymbolEncoder(text_lines.name)
        self.post_rows, self.post_cols = np.array(post_rows), np.array(post_cols)
        self.post_symbol = post
        width = post_cols[-1] + 1
        if post_rows[-1] != len(text_lines.lines) - 1:
            raise text_lines.make_error(
                -1, "the drawing must end with a line of walls. Is it truncated?"
            )
        if (is_adjacent := np.diff(self.post_rows) == 1).any():
            raise text_lines.make_error(
                post_rows[is_adjacent.argmax() + 1], "a line of cells is missing here."
            )
        for index, line in enumerate(text_lines.lines):
            if len(line.rstrip()) > width:
                raise text_lines.make_error(
                    index, "this line is longer than the top wall. Align them."
                )
        # A cell spans several characters, so check the estimated cell count, not the text size.
        check_grid_size(len(text_lines.lines) // 2, -(-width // 4), text_lines.name)
        rows = [
            self.encoder.encode(line.rstrip()).ljust(width, BLANK_CODE) for line in text_lines.lines
        ]
        self.codes = np.frombuffer(b"".join(rows), np.uint8).reshape(-1, width)

    def parse_grid(self, require_full_walls: bool) -> SymbolGrid:
        """Return the grid. Set `require_full_walls` if the post positions were inferred."""
        post_rows, post_cols = self.post_rows, self.post_cols
        on_post_row, on_post_col = (
            np.zeros((len(self.codes), 1), bool),
            np.zeros(self.codes.shape[1], bool),
        )
        on_post_row[post_rows], on_post_col[post_cols] = True, True
        dashes = self.get_mask("-") & on_post_row & ~on_post_col
        bars = self.get_mask("|") & on_post_col & ~on_post_row
        self.raise_if_any(
            on_post_row & on_post_col & ~self.get_mask(self.post_symbol),
            "a corner is missing or misaligned",
        )
        markers = ~(self.get_mask(" ") | dashes | bars | (on_post_row & on_post_col))
        self.raise_if_any(
            markers & (self.get_mask("|") | self.get_mask("-")), "this wall is misaligned"
        )
        # A cell symbol, such as S, may be in a gap of the outer wall, not on an inner wall.
        on_post_row[post_rows[[0, -1]]], on_post_col[post_cols[[0, -1]]] = False, False
        self.raise_if_any(
            markers & (on_post_row | on_post_col), "only a wall or a space can be between cells"
        )

        horizontal_walls = np.logical_or.reduceat(dashes[post_rows], post_cols[:-1], axis=1)
        vertical_walls = np.logical_or.reduceat(bars[:, post_cols], post_rows[:-1], axis=0)
        if require_full_walls:
            filled = np.zeros_like(markers)
            filled[post_rows, post_cols[0] : post_cols[-1]] = horizontal_walls.repeat(
                np.diff(post_cols), axis=1
            )
            filled[post_rows[0] : post_rows[-1], post_cols] |= vertical_walls.repeat(
                np.diff(post_rows), axis=0
            )
            self.raise_if_any(
                filled & self.get_mask(" "), "a wall stops partway along this side of a cell"
            )
        walls = np.stack(
            [
                horizontal_walls[:-1],
                horizontal_walls[1:],
                vertical_walls[:, :-1],
                vertical_walls[:, 1:],
            ],
            axis=-1,
        )

        def locate(row: int, col: int) -> tuple[int, int]:
            inside = markers[
                post_rows[row] + 1 : post_rows[row + 1], post_cols[col] + 1 : post_cols[col + 1]
            ]
            down, right = find_first_true(inside)
            return self.text_lines.line_numbers[post_rows[row] + 1 + down], int(
                post_cols[col]
            ) + right + 2

        return SymbolGrid(
            self.text_lines.name,
            "thin-wall drawing",
            self.extract_cell_codes(markers),
            self.encoder.symbols,
            locate,
            thin_walls=walls,
            notes=self.text_lines.notes,
        )

    def extract_cell_codes(self, markers: NDArray[np.bool_]) -> NDArray[np.uint8]:
        """Return the symbol code of each cell."""
        codes = np.full(
            (len(self.post_rows) - 1, len(self.post_cols) - 1), ord(BLANK_CODE), np.uint8
        )
        y, x = np.nonzero(markers)
        cell = _find_cell_indices(self.post_rows, y), _find_cell_indices(self.post_cols, x)
        codes[cell] = self.codes[y, x]
        conflicts = np.zeros_like(markers)
        conflicts[y, x] = codes[cell] != self.codes[y, x]
        self.raise_if_any(conflicts, "this cell holds two different symbols")
        return codes

    def get_mask(self, symbol: str) -> NDArray[np.bool_]:
        mask: NDArray[np.bool_] = self.codes == self.encoder[symbol]
        return mask

    def raise_if_any(self, error_mask: NDArray[np.bool_], cause: str) -> None:
        if error_mask.any():
            y, x = find_first_true(error_mask)
            raise self.text_lines.make_error(y, f"{cause}. Correct the drawing.", column=x + 1)


def _find_cell_indices(posts: IndexArray, positions: IndexArray) -> IndexArray:
    """Return the cell index of each of `positions`. An outer wall belongs to the adjacent cell."""
    return np.searchsorted(posts[1:-1], positions)
