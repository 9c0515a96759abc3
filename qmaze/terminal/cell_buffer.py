"""A grid of styled text cells, and the lines of styled text that it renders to."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.cells import cell_len
from rich.segment import Segment, Segments
from rich.style import Style

from qmaze.maze.cells import Position
from qmaze.maze.model import Maze
from qmaze.mdp.model import BoolArray
from qmaze.terminal.console import SafeConsole
from qmaze.terminal.glyphs import WALL_GLYPHS, WALL_STYLE, StyledText, get_arrow

# The maximum height of a grid in lines, and the characters between adjacent grids.
MAX_HEIGHT = 210
COLUMN_GAP = 2

StyledLine = list[StyledText]


class TextImage(NamedTuple):
    """A rendered grid as lines of styled text, with a `note` to print below it."""

    lines: list[StyledLine]
    scale: int = 1
    """The downsampling factor: one character represents `scale` x `scale` maze cells."""
    note: str = ""

    def to_segments(self) -> Segments:
        segments = []
        for line in self.lines:
            for style, spans in itertools.groupby(line, key=lambda span: span[1]):
                text = "".join(text for text, _ in spans)
                segments.append(Segment(text, Style.parse(style or "none")))
            segments.append(Segment.line())
        return Segments(segments)

    def print_to(self, console: SafeConsole) -> None:
        console.print(self.to_segments(), crop=False)
        if self.scale > 1:
            block = f"{self.scale}x{self.scale}"
            console.print_message(f"Downsampled to fit: a character is {block} cells.", "dim")
        if self.note:
            console.print_message(self.note, "dim")


class CellBuffer:
    """A mutable [row, col] grid of styled text, initialized to `palette[indices[row, col]]`."""

    def __init__(self, palette: Sequence[StyledText], indices: NDArray[Any]) -> None:
        self.rows: list[StyledLine] = [
            [palette[index] for index in row] for row in indices.tolist()
        ]

    def __getitem__(self, position: Position) -> StyledText:
        return self.rows[position[0]][position[1]]

    def __setitem__(self, position: Position, cell: StyledText) -> None:
        self.rows[position[0]][position[1]] = cell

    def measure_longest_text(self) -> int:
        return max(len(text) for row in self.rows for text, _ in row)

    def render(self, cell_width: int) -> list[StyledLine]:
        """Return one line for each row, with every cell padded or truncated to `cell_width`."""
        return [[(pad_cell(text, cell_width), style) for text, style in row] for row in self.rows]

    def render_with_border(self, cell_width: int, ascii_only: bool) -> list[StyledLine]:
        horizontal, vertical, *corners = tuple("-|++++" if ascii_only else "─│┌┐└┘")
        edge, side = horizontal * cell_width * len(self.rows[0]), (vertical, WALL_STYLE)
        return [
            [(corners[0] + edge + corners[1], WALL_STYLE)],
            *([side, *line, side] for line in self.render(cell_width)),
            [(corners[2] + edge + corners[3], WALL_STYLE)],
        ]

    def render_maze(self, maze: Maze, cell_width: int, ascii_only: bool) -> list[StyledLine]:
        """Return the lines with the thin walls of `maze`, or with a border and its wind."""
        if maze.thin_walls is not None:
            return list(add_thin_walls(self.render(cell_width), maze.thin_walls, cell_width))
        wind_lines = render_wind(maze, cell_width, ascii_only)
        return [*self.render_with_border(cell_width, ascii_only), *wind_lines]


def find_positions(mask: BoolArray) -> list[Position]:
    return [(row, col) for row, col in np.argwhere(mask).tolist()]


def pad_cell(text: str, width: int) -> str:
    """Center `text` in `width` characters. A wall glyph is repeated to fill the cell."""
    return text * width if text in WALL_GLYPHS else text[:width].center(width)


def can_fit(maze: Maze, cell_width: int, max_width: int) -> bool:
    """Return whether `CellBuffer.render_maze` stays within `max_width` and MAX_HEIGHT."""
    if maze.thin_walls is not None:
        return maze.cols * (cell_width + 1) + 1 <= max_width and maze.rows <= MAX_HEIGHT // 2
    return maze.cols * cell_width + 2 <= max_width and maze.rows <= MAX_HEIGHT


def add_thin_walls(
    lines: list[StyledLine], thin_walls: BoolArray, cell_width: int
) -> Iterator[StyledLine]:
    """Interleave `lines` with `thin_walls`, which is indexed [row, col, up/down/left/right]."""

    def render_horizontal(walls: BoolArray) -> StyledLine:
        text = "".join("+" + ("-" if is_wall else " ") * cell_width for is_wall in walls)
        return [(text + "+", WALL_STYLE)]

    def render_vertical(is_wall: bool) -> StyledText:
        return "|" if is_wall else " ", WALL_STYLE

    for line, walls in zip(lines, thin_walls, strict=True):
        yield render_horizontal(walls[:, 0])
        left_walls = map(render_vertical, walls[:, 2].tolist())
        yield [*itertools.chain(*zip(left_walls, line, strict=True)), render_vertical(walls[-1, 3])]
    yield render_horizontal(thin_walls[-1, :, 1])


def render_wind(maze: Maze, cell_width: int, ascii_only: bool) -> Iterator[StyledLine]:
    """Yield a line with each column's wind direction, then a line with its strength."""
    if not maze.wind:
        return
    arrows = [
        get_arrow((-1 if wind > 0 else 1, 0), ascii_only) if wind else "" for wind in maze.wind
    ]
    strengths = [str(abs(wind)) if wind else "" for wind in maze.wind]
    for texts in (arrows, strengths):
        yield [(" " + "".join(pad_cell(text, cell_width) for text in texts), "blue")]


def measure_line(line: StyledLine) -> int:
    """Return the width of `line` in terminal columns."""
    return cell_len("".join(text for text, _ in line))


def crop_line(line: StyledLine, max_width: int) -> StyledLine:
    while measure_line(line) > max_width:
        line = line[:-1]
    return line


def wrap_items(items: list[StyledLine], max_width: int) -> list[StyledLine]:
    """Pack `items` into lines of at most `max_width`, without splitting an item."""
    lines: list[StyledLine] = [[]]
    for item in items:
        if lines[-1] and measure_line(lines[-1]) + measure_line(item) > max_width:
            lines.append([])
        lines[-1] += [*item, ("  ", "")]
    return lines


def join_horizontally(left: list[StyledLine], right: list[StyledLine]) -> list[StyledLine]:
    width = max(map(measure_line, left)) + COLUMN_GAP
    return [
        [*left_line, (" " * (width - measure_line(left_line)), ""), *right_line]
        for left_line, right_line in itertools.zip_longest(left, right, fillvalue=StyledLine())
    ]
