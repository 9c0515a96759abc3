"""`SymbolGrid`, the uninterpreted output of every maze reader, and its size limits."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
lazy from scipy import ndimage

from qmaze import limits
from qmaze.errors import InputError, quote_value
from qmaze.maze.cells import Position

# Reserved codes: the padding of a short row, and a space or an empty field.
MISSING_CODE, BLANK_CODE = b"\0", b"\1"
NUMBER_PATTERN = re.compile(r"[-+]?\d{1,20}([.,]\d{0,30})?([eE][-+]?\d{1,3})?", re.ASCII)
# Below this many cells, a flood fill in Python is faster than importing SciPy.
SCIPY_MIN_CELLS = 100_000

Mask = NDArray[np.bool_]
GROUPED_NUMBER_PATTERN = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
DECIMAL_NUMBER_PATTERN = re.compile(r"[-+]?\d+([.,])\d+(?:[eE][-+]?\d+)?")


@dataclass
class SymbolGrid:
    """A parsed grid whose symbols have no cell types yet. `name` is the source in messages."""

    name: str
    format_name: str
    codes: NDArray[np.uint8]
    """(rows, cols) of indices into `symbols`."""
    symbols: list[str]
    locator: Callable[[int, int], tuple[int, int]] | None = None
    """Maps a cell's (row, col) to its (line, column) in the file."""
    default_legend: dict[str, str] = field(default_factory=dict)
    """The kind of each symbol, where the format itself defines them."""
    positions: dict[str, list[Position]] = field(default_factory=dict)
    """Coordinates that the file declares, under "start" and "goal"."""
    positions_are_row_col: bool = True
    """False if the format does not define the axis order and base of `positions`."""
    thin_walls: NDArray[np.bool_] | None = None
    notes: list[str] = field(default_factory=list)

    @cached_property
    def symbol_counts(self) -> dict[str, int]:
        """The number of cells of each symbol that occurs."""
        counts = ((symbol, np.count_nonzero(self.get_mask(symbol))) for symbol in self.symbols)
        return {symbol: int(count) for symbol, count in counts if count}

    def get_mask(self, symbol: str) -> NDArray[np.bool_]:
        mask: NDArray[np.bool_] = self.codes == self.symbols.index(symbol)
        return mask

    def find_first(self, symbol: str) -> Position:
        return find_first_true(self.get_mask(symbol))

    def format_location(self, position: Position) -> str:
        cell = f"cell {position[0]},{position[1]}"
        if self.locator is None:
            return cell
        line, column = self.locator(*position)
        return f"line {line}, column {column} ({cell})"

    def make_error(self, position: Position, message: str) -> InputError:
        return InputError(f"{self.name}, {self.format_location(position)}: {message}")


class SymbolEncoder(dict[object, int]):
    """Assigns a code to each symbol. Equivalent values, such as 1, "1" and 1.0, share a code."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.symbols = ["", " "]

    def __missing__(self, value: object) -> int:
        symbol = normalize_symbol(value)
        if symbol not in self.symbols:
            self.symbols.append(symbol)
            check_symbol_count(len(self.symbols), self.name)
        self[value] = self.symbols.index(symbol)
        return self[value]

    def encode(self, row: Iterable[object]) -> bytes:
        return bytes(map(self.__getitem__, row))


def normalize_symbol(value: object) -> str:
    """Return `value` as text without quotes or padding, and a number in its shortest form."""
    text = str(value).strip()
    text = (text.strip("\"'").strip() if len(text) > 1 else text) or " "
    if NUMBER_PATTERN.fullmatch(text):
        return f"{float(text.replace(',', '.')) + 0.0:.15g}"
    return {"false": "0", "true": "1"}.get(text.lower(), text)


def stack_rows(rows: Sequence[bytes], name: str) -> NDArray[np.uint8]:
    """Stack encoded `rows` into a 2-D array, padding short rows with `MISSING_CODE`."""
    width = max(map(len, rows), default=0)
    check_grid_size(len(rows), width, name)
    joined = b"".join([row.ljust(width, MISSING_CODE) for row in rows])
    return np.frombuffer(joined, np.uint8).reshape(len(rows), width)


def find_first_true(mask: Mask) -> Position:
    """Return the first True position of `mask` in row-major order."""
    return divmod(int(mask.argmax()), int(mask.shape[1]))


def label_connected_components(cells: Mask) -> NDArray[np.int32]:
    """Label the 4-connected components of the mask `cells` from 1. The background is 0."""
    if np.count_nonzero(cells) > SCIPY_MIN_CELLS:
        return np.asarray(ndimage.label(cells)[0])
    width = cells.shape[1] + 2
    unvisited = set(np.flatnonzero(np.pad(cells, 1)).tolist())
    labels, count = np.zeros((len(cells) + 2, width), np.int32), 0
    while unvisited:
        queue, count = [unvisited.pop()], count + 1
        for cell in queue:
            for neighbour in (cell - width, cell + width, cell - 1, cell + 1):
                if neighbour in unvisited:
                    unvisited.remove(neighbour)
                    queue.append(neighbour)
        labels.flat[queue] = count
    return labels[1:-1, 1:-1]


def check_grid_size(rows: int, cols: int, name: str) -> None:
    if rows <= 0 or cols <= 0:
        raise InputError(f"{name} holds no maze: it has no cells.")
    if rows * cols > limits.MAX_MAZE_CELLS:
        raise make_size_error(name, f"{rows}x{cols} cells")


def make_size_error(name: str, size: str) -> InputError:
    side = limits.MAX_MAZE_SIDE
    return InputError(
        f"{name} has {size}, more than the limit of {limits.MAX_MAZE_CELLS:,} ({side}x{side}). "
        "Use a smaller maze."
    )


def check_row_count(row_count: int, name: str) -> None:
    if row_count > limits.MAX_MAZE_LINES:
        raise InputError(
            f"{name} has more than the limit of {limits.MAX_MAZE_LINES:,} lines or rows. "
            "Use a smaller maze, or save it as a .npy array."
        )


def check_symbol_count(symbol_count: int, name: str) -> None:
    if symbol_count > limits.MAX_MAZE_SYMBOLS:
        raise InputError(
            f"{name} is not a maze: it holds more than {limits.MAX_MAZE_SYMBOLS} different values. "
            "A maze has one symbol for walls, one for floor and a few markers."
        )


def reject_ambiguous_numbers(cells: Iterable[object], name: str, delimiter: str = "") -> None:
    """Reject a cell such as `1,500`, whose separator may be a decimal or a thousands separator.

    The unambiguous `cells` determine the decimal separator. Without any, a point is decimal
    (`1.125`), unless the number has a trailing zero (`1.500`) or `delimiter` is a semicolon.
    """
    texts = [cell.strip(" \t\"'") for cell in cells if isinstance(cell, str)]
    decimals = [
        DECIMAL_NUMBER_PATTERN.fullmatch(text)
        for text in texts
        if not GROUPED_NUMBER_PATTERN.fullmatch(text)
    ]
    separators = {match[1] for match in decimals if match}
    for text in texts:
        if not separators and delimiter != ";" and "," not in text and not text.endswith("0"):
            continue
        if (match := GROUPED_NUMBER_PATTERN.fullmatch(text)) and separators != {match[1]}:
            integer, fraction = text.replace(match[1], ""), float(text.replace(",", "."))
            raise InputError(
                f"{name}: the cell {quote_value(text)} may be {integer} or {fraction:g}. "
                f"Write numbers without thousands separators, as {integer} or {fraction:.4f}."
            )
