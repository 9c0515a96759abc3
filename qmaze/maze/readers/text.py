"""Read a text grid of characters or numbers, with or without a delimiter and table labels."""

import re
from collections.abc import Callable, Iterable, Sequence

from qmaze.errors import InputError, quote_value
from qmaze.maze.readers.grid import (
    BLANK_CODE,
    NUMBER_PATTERN,
    SymbolEncoder,
    SymbolGrid,
    check_grid_size,
    normalize_symbol,
    reject_ambiguous_numbers,
    stack_rows,
)
from qmaze.maze.readers.headers import TextLines, apply_numeric_header, is_blank, pop_numeric_header
from qmaze.maze.readers.symbols import BLOCK_CHARACTERS, FLOOR_SYMBOLS, WALL_SYMBOLS
from qmaze.utils.delimiters import detect_delimiter

LineSplitter = Callable[[str], Sequence[str]]


def read_text_grid(text_lines: TextLines) -> SymbolGrid:
    """Read `text_lines`, which has no titles but may have a size line or column labels."""
    header_lines = pop_numeric_header(text_lines)
    grid = parse_text_rows(text_lines)
    apply_numeric_header(text_lines, header_lines, *grid.codes.shape)
    _reject_non_maze_data(text_lines, grid)
    grid.positions, grid.positions_are_row_col = text_lines.positions, False
    return grid


def _reject_non_maze_data(text_lines: TextLines, grid: SymbolGrid) -> None:
    """Reject a block of 0s and 1s that has many lines of text or named columns around it."""
    if not set(grid.symbol_counts) <= {"0", "1", " ", ""}:
        return
    hint = "If this is a maze, remove such lines or start them with //."
    if len(text_lines.skipped_text_lines) > 3:
        raise InputError(
            f"{text_lines.name} does not look like a maze: it has "
            f"{len(text_lines.skipped_text_lines)} lines of text, such as "
            f"{quote_value(text_lines.skipped_text_lines[0])}, around a block of numbers. {hint}"
        )
    for line in text_lines.skipped_text_lines:
        names = [name for name in re.split("[,;\t]", line) if name.strip(' "')]
        if len(names) == grid.codes.shape[1] > 1:
            raise InputError(
                f"{text_lines.name} looks like a table of data: {quote_value(line)} names its "
                f"columns. {hint}"
            )


def parse_text_rows(text_lines: TextLines) -> SymbolGrid:
    if len(text_lines.lines) > 2 and not any(text_lines.lines[1::2]):
        # Python's csv module writes double-spaced lines on Windows.
        text_lines.select_lines(slice(None, None, 2))
    delimiter = _detect_cell_delimiter(text_lines.lines)
    split_line = _make_line_splitter(delimiter, text_lines)
    _check_estimated_size(text_lines, delimiter)
    label_column_count = drop_labels(text_lines, split_line, delimiter) if delimiter else 0

    encoder = SymbolEncoder(text_lines.name)
    full_rows = [encoder.encode(split_line(line)[label_column_count:]) for line in text_lines.lines]
    reject_ambiguous_numbers(encoder, text_lines.name, delimiter)
    rows = [row.rstrip(BLANK_CODE) for row in full_rows]
    indent = min((len(row) - len(row.lstrip(BLANK_CODE)) for row in rows if row), default=0)
    width = max(map(len, rows))
    # A blank row is floor if it has the full width, and an empty line otherwise.
    rows = [
        (row or (full_row[:width] if len(full_row) >= width else b""))[indent:]
        for row, full_row in zip(rows, full_rows, strict=True)
    ]
    if delimiter and delimiter != " ":
        rows = [
            full_row[indent:width] if row else row
            for row, full_row in zip(rows, full_rows, strict=True)
        ]
    if indent and delimiter and any(row.startswith(BLANK_CODE) for row in rows):
        raise InputError(
            f"{text_lines.name}: the first column is empty, and may be floor or a margin. Remove "
            "it if it is a margin; if it is floor, write . in every floor cell."
        )
    if indent:
        text_lines.notes.append("Blank columns to the left of the grid were skipped.")

    def locate(row: int, col: int) -> tuple[int, int]:
        return text_lines.line_numbers[row], col + label_column_count + indent + 1

    codes = stack_rows(rows, text_lines.name)
    return SymbolGrid(
        text_lines.name,
        get_grid_format_name(encoder),
        codes,
        encoder.symbols,
        locate,
        notes=text_lines.notes,
    )


def get_grid_format_name(encoder: SymbolEncoder) -> str:
    return "numeric grid" if {"0", "1"} & set(encoder.symbols) else "character grid"


def _sample_lines(lines: list[str]) -> list[str]:
    """Return prefixes of up to 40 evenly spaced, non-blank `lines`."""
    sampled = [line for line in lines[:: len(lines) // 40 + 1] if not is_blank(line)]
    return [
        line if len(line) < 2000 else line[:2000].rpartition(" ")[0] or line[:2000]
        for line in sampled
    ]


def _detect_cell_delimiter(lines: list[str]) -> str:
    """Return the delimiter between cells, or "" if each character is a cell."""
    sample = _sample_lines(lines)

    def has_inner_delimiter(line: str, candidate: str) -> bool:
        return candidate in line.strip(" \t,;")

    # Where most cells are empty, a row may have delimiters only at its ends.
    sparse_delimiters = {
        candidate
        for candidate in ";\t,"
        if all(candidate in line for line in sample)
        and any(
            has_inner_delimiter(line, candidate) or line[0] == candidate != "\t" for line in sample
        )
    }

    def is_delimited(line: str, candidate: str) -> bool:
        return candidate in sparse_delimiters or has_inner_delimiter(line, candidate)

    if delimiter := detect_delimiter(sample, ";\t,", is_delimited):
        return delimiter
    if sample and all(
        re.fullmatch(r"\|? ?[^|](?: ?\| ?[^|])+ ?\|?", line.strip()) for line in sample
    ):
        return "|"
    return " " if _is_space_delimited(sample, lines) else ""


def _is_space_delimited(sample: list[str], lines: list[str]) -> bool:
    def is_cell(token: str) -> bool:
        # A long run of digits is part of an undelimited row, not a number.
        is_digit_run = token.isdigit() and len(token) > 3
        return len(normalize_symbol(token)) == 1 or (
            bool(NUMBER_PATTERN.fullmatch(token)) and not is_digit_run
        )

    # If the grid has another floor symbol, spaces can only be delimiters.
    rows = [set(line.split()) for line in sample if len(line.split()) > 1]
    delimited_rows = [tokens for tokens in rows if all(map(is_cell, tokens))]
    floor_row_count = sum(
        any(normalize_symbol(token).upper() in FLOOR_SYMBOLS for token in tokens)
        for tokens in delimited_rows
    )
    if floor_row_count > len(sample) / 2:
        return True
    if len(delimited_rows) < len(sample) or not sample:
        return False
    tokens = set().union(*delimited_rows)
    if any(len(token) > 1 for token in tokens):
        return bool(floor_row_count) or any(
            not token.isdigit() for token in tokens if len(token) > 1
        )
    if floor_row_count:
        return True
    # A space may be floor, unless all spaces are single and all rows have equal token counts.
    has_equal_lengths = len({len(line.split()) for line in lines}) == 1
    return has_equal_lengths and not any(re.search(r"\S\S|  ", line.strip()) for line in lines)


def _make_line_splitter(delimiter: str, text_lines: TextLines) -> LineSplitter:
    if delimiter == " ":
        return str.split
    if delimiter == ",":
        for index, line in enumerate(text_lines.lines):
            if '"' in line and (
                number := re.search(r'(?<=,)"-?[\d.]+,\d+"|"-?[\d.]+,\d+"(?=,.)', line)
            ):
                raise text_lines.make_error(
                    index, f"{number[0]} has a comma. Write it as in 1500 or 0.5."
                )
    if delimiter:
        return lambda line: line.split(delimiter)
    lines = text_lines.lines
    if all(re.fullmatch(r"\s*([\"']).*\1,?\s*", line) for line in lines):
        return lambda line: line.strip().rstrip(",")[1:-1]
    if all(NUMBER_PATTERN.fullmatch(line.strip()) and "." in line for line in lines):
        return str.split  # one column of floats
    if _has_double_width_cells(lines):
        text_lines.notes.append("Each cell was read as two characters wide.")
        return lambda line: [line[i : i + 2].strip()[:1] for i in range(0, len(line), 2)]
    indent = lines[0][: len(lines[0]) - len(lines[0].lstrip("\t"))]
    for index, line in enumerate(lines):
        if "\t" in line.rstrip().removeprefix(indent) or (line and not line.startswith(indent)):
            raise text_lines.make_error(
                index, "a tab hides how many cells this row has. Use spaces."
            )
    return lambda line: line.rstrip("\t,;")


def _has_double_width_cells(lines: list[str]) -> bool:
    """Return True if cells are two characters wide: `# # #`, or doubled block characters."""
    if len(lines) < 3 or max(map(len, lines)) < 7:
        return False
    if not any(line[1::2].strip() for line in lines):
        return bool(WALL_SYMBOLS & set(lines[0]))
    if not set(BLOCK_CHARACTERS) & set(lines[0]):
        return False
    pairs = {line[i : i + 2].ljust(2) for line in lines for i in range(0, len(line), 2)}
    return all(
        left == right or (" " in (left, right) and not {left, right} & set(BLOCK_CHARACTERS))
        for left, right in map(tuple, pairs)
    )


def _check_estimated_size(text_lines: TextLines, delimiter: str) -> None:
    """Reject an oversized grid from the length of its lines, before splitting them."""
    longest = max(text_lines.lines, key=len).strip()
    if delimiter == " ":
        longest = longest.replace("    ", " ").replace("  ", " ").replace("  ", " ")
    cols = longest.strip(delimiter).count(delimiter) + 1 if delimiter else len(longest)
    label_column_count = (
        1 if delimiter and is_label_sequence(text_lines.lines[0][:40].split(delimiter)[1:6]) else 0
    )
    check_grid_size(
        max(len(text_lines.lines) - label_column_count, 1),
        max(cols - label_column_count, 1),
        text_lines.name,
    )


def is_label_sequence(labels: Iterable[str]) -> bool:
    """Return True if `labels` are 0, 1, 2... or 1, 2, 3... (with any prefix) or A, B, C..."""
    words = [label.strip(" \"'") for label in labels]
    if not words:
        return False
    prefix = words[0].rstrip("0123456789") if words[0][:1].isalpha() else ""
    if words[:26] == list("ABCDEFGHIJKLMNOPQRSTUVWXYZ"[: len(words)]):
        return len(words) > 2
    return any(
        all(word == f"{prefix}{number}" for number, word in enumerate(words, first))
        for first in (0, 1)
    )


def drop_labels(text_lines: TextLines, split_line: LineSplitter, delimiter: str) -> int:
    """Drop the header of a pandas or spreadsheet table. Return 1 if rows have labels too."""
    if len(text_lines.lines) < 2:
        return 0
    header = [word.strip(' "') for word in split_line(text_lines.lines[0].rstrip(delimiter))] or [
        ""
    ]
    # With row and column labels, the top left cell is blank, a name, or (in a DataFrame) omitted.
    is_header_shorter = len(split_line(text_lines.lines[1].rstrip(delimiter))) > len(header)
    has_named_corner = not header[0].lstrip("-")[:1].isdigit() and len(header[0]) != 1
    has_both_labels = (has_named_corner and is_label_sequence(header[1:])) or (
        is_header_shorter and is_label_sequence(header)
    )
    has_both_labels = has_both_labels and _has_row_labels(text_lines.lines[1:], split_line)
    if has_both_labels or (is_label_sequence(header) and _is_header(text_lines, header, delimiter)):
        if not has_both_labels:
            _reject_ambiguous_labels(text_lines, header[0], "row")
        text_lines.record_skipped_line(0, "column labels")
        text_lines.select_lines(slice(1, None))
    if (has_both_labels or len(text_lines.lines) > 4) and _has_row_labels(
        text_lines.lines, split_line
    ):
        if not has_both_labels:
            _reject_ambiguous_labels(text_lines, split_line(text_lines.lines[0])[0], "column")
        text_lines.notes.append("The first column was skipped as row labels.")
        return 1
    return 0


def _reject_ambiguous_labels(text_lines: TextLines, first_label: str, axis: str) -> None:
    if text_lines.has_reward_cells and first_label.strip(' "').isdigit():
        raise text_lines.make_error(
            0,
            f"the first {axis} may be labels or rewards. Remove it if it is labels; if it is "
            "rewards, write its numbers with a decimal point, as in 1.0.",
        )


def _has_row_labels(lines: list[str], split_line: LineSplitter) -> bool:
    return is_label_sequence("".join(split_line(line[:40])[:1]) for line in lines[:2000])


def _is_header(text_lines: TextLines, header: list[str], delimiter: str) -> bool:
    """Return True if `header` holds column labels. Labels up to 0,1,2,3 are also a valid row."""
    if not set(header) <= set("0123"):
        return True
    body_characters = set("".join(line[:2000] for line in text_lines.lines[1:2000]))
    if not body_characters & set("01") and body_characters & (WALL_SYMBOLS | FLOOR_SYMBOLS) - {" "}:
        return True
    has_column_names = any(delimiter in line for line in text_lines.skipped_text_lines)
    if delimiter == " " or header[0] != "0" or has_column_names:
        return False
    if "3" in header and "2" in body_characters:
        return True
    raise text_lines.make_error(
        0,
        f"{','.join(header)} may be column labels or a row of the maze. Remove it if it is "
        "labels (in pandas, header=False); if it is a row, separate the cells with spaces.",
    )
