"""Read NumPy arrays, `.npy` files and nested lists."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qmaze import limits
from qmaze.errors import InputError, quote_value
from qmaze.maze.readers.grid import (
    SymbolEncoder,
    SymbolGrid,
    check_grid_size,
    check_row_count,
    check_symbol_count,
    reject_ambiguous_numbers,
    stack_rows,
)
from qmaze.maze.readers.headers import TextLines
from qmaze.maze.readers.text import get_grid_format_name, parse_text_rows
from qmaze.utils.numpy_files import NumpyFileError, read_npy_data, read_npy_header
from qmaze.utils.option_names import format_option


def read_npy(content: bytes, name: str) -> SymbolGrid:
    """Read a `.npy` file. The shape and dtype are validated before any data is loaded."""
    stream = io.BytesIO(content)
    try:
        header = read_npy_header(stream)
        _check_shape(header.shape, name)
        if header.dtype.kind not in "biufUS" or not header.dtype.itemsize:
            raise InputError(f"{name} holds {header.dtype.name} values. Save an array of numbers.")
        array = read_npy_data(stream, header)
    except NumpyFileError as error:
        raise InputError(f"{name} is a corrupt .npy file: {error}. Save it again.") from None
    # A saved run has further records after its Q-table.
    if stream.tell() < len(content) and array.dtype.kind == "f":
        raise _make_q_table_error(name)
    return read_array(array, name)


def read_array(array: Any, name: str) -> SymbolGrid:
    if not isinstance(array, list | tuple):
        array = np.asarray(array)
        _check_shape(array.shape, name)
        if array.dtype.kind in "biuf":
            return _read_numeric_array(np.atleast_2d(array), name)
        try:
            array = (array.astype(str) if array.dtype.kind == "S" else array).tolist()
        except ValueError, SystemError:
            raise InputError(f"{name} holds bytes that are not text. Save it again.") from None
    check_grid_size(len(array), 1, name)
    if all(isinstance(row, str) for row in array):
        check_row_count(len(array), name)
        return _read_string_rows(array, name)
    is_sequence = [isinstance(row, list | tuple | str | np.ndarray) for row in array]
    if any(is_sequence) and not all(is_sequence):
        row = is_sequence.index(False)
        raise InputError(f"{name}, row {row}: {quote_value(array[row])} is not a list of cells.")
    return read_nested_lists(array if is_sequence[0] else [array], name)


def read_nested_lists(rows: Sequence[Sequence[object]], name: str) -> SymbolGrid:
    check_row_count(len(rows), name)
    encoder = SymbolEncoder(name)
    try:
        check_grid_size(len(rows), max(map(len, rows), default=0), name)
        codes = stack_rows([encoder.encode(row) for row in rows], name)
    except TypeError:
        raise InputError(
            f"{name}: a cell holds a list or mapping. A maze is a list of rows of single values."
        ) from None
    reject_ambiguous_numbers(encoder, name)
    return SymbolGrid(name, get_grid_format_name(encoder), codes, encoder.symbols)


def _read_string_rows(rows: Sequence[str], name: str) -> SymbolGrid:
    lines = [row.rstrip("\r\n") for row in rows]
    if "" in lines:
        raise InputError(
            f"{name}, row {lines.index('')} is empty. In YAML, put a row that starts with # in "
            "quotes, or it is a comment."
        )
    grid = parse_text_rows(TextLines(name, lines, range(1, len(lines) + 1)))
    grid.locator = None
    return grid


def _read_numeric_array(array: NDArray[Any], name: str) -> SymbolGrid:
    values = np.unique(array)
    if array.dtype.kind == "f" and len(values) > limits.MAX_MAZE_SYMBOLS:
        raise _make_q_table_error(name)
    check_symbol_count(len(values), name)
    encoder = SymbolEncoder(name)
    value_codes = np.frombuffer(encoder.encode(values.tolist()), np.uint8)
    codes = np.ascontiguousarray(value_codes[np.searchsorted(values, array)])
    return SymbolGrid(name, "numeric array", codes, encoder.symbols)


def _check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) not in (1, 2):
        raise InputError(
            f"{name} has {len(shape)} dimensions. A maze is an array or list of rows and columns."
        )
    check_grid_size(shape[0] if len(shape) == 2 else 1, shape[-1], name)


def _make_q_table_error(name: str) -> InputError:
    return InputError(
        f"{name} looks like a Q-table, not a maze. Give the maze file here; "
        f"a table goes with {format_option('maze')}, in qmaze path, check or show."
    )
