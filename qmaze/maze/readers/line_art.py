"""Convert `|_|` and box-drawing mazes to `+--+`, in which each `+` is a post (a cell corner)."""

import math
import re
from collections.abc import Iterable

from qmaze.maze.readers.grid import check_grid_size
from qmaze.maze.readers.headers import TextLines
from qmaze.utils.option_names import format_option

# Box-drawing characters by the direction of their strokes: light, round, heavy and double.
UP_CONNECTORS = set("│└┘├┤┴┼╵╰╯┃┗┛┣┫┻╋╹║╚╝╠╣╩╬")
DOWN_CONNECTORS = set("│┌┐├┤┬┼╷╭╮┃┏┓┣┫┳╋╻║╔╗╠╣╦╬")
LEFT_CONNECTORS = set("─┐┘┤┬┴┼╴╮╯━┓┛┫┳┻╋╸═╗╝╣╦╩╬")
RIGHT_CONNECTORS = set("─┌└├┬┴┼╶╭╰━┏┗┣┳┻╋╺═╔╚╠╦╩╬")
VERTICAL_CONNECTORS, HORIZONTAL_CONNECTORS = (
    UP_CONNECTORS | DOWN_CONNECTORS,
    LEFT_CONNECTORS | RIGHT_CONNECTORS,
)
BOX_CHARACTERS = VERTICAL_CONNECTORS | HORIZONTAL_CONNECTORS


def normalize_line_art(text_lines: TextLines, legend: Iterable[str]) -> bool:
    """Convert in place. Return False for other formats, or if `legend` defines a line character."""
    if len(text_lines.lines) < 2 or any(
        symbol in BOX_CHARACTERS or symbol == "|" for symbol in legend
    ):
        return False
    top = text_lines.lines[0].strip()
    if (
        set(top) & HORIZONTAL_CONNECTORS
        and set(top) & VERTICAL_CONNECTORS
        and set(text_lines.lines[-1]) & HORIZONTAL_CONNECTORS
    ):
        converted = _convert_box_characters(text_lines)
    elif re.fullmatch(r"[ .,]*+_[ _.,]*+", top) and "|" in text_lines.lines[1]:
        converted = _convert_underscores(text_lines)
    else:
        return False
    text_lines.line_numbers = [text_lines.line_numbers[index] for index, _ in converted]
    text_lines.lines = [line for _, line in converted]
    return True


def _infer_post_positions(positions: Iterable[int]) -> range:
    """Return the range with the largest step that contains all `positions`."""
    first, *others = sorted(set(positions))
    return range(first, max([first, *others]) + 1, math.gcd(*(x - first for x in others)) or 1)


def _replace_characters(line: str, positions: range, characters: str) -> str:
    buffer = list(line.ljust(positions.stop))
    buffer[positions.start : positions.stop : positions.step] = characters
    return "".join(buffer)


def _convert_underscores(text_lines: TextLines) -> list[tuple[int, str]]:
    """Return (source index, line) pairs. An underscore is the wall below its cell."""
    post_cols = _infer_post_positions(
        bar.start() for line in text_lines.lines for bar in re.finditer(r"\|", line)
    )
    post_rows = _infer_post_positions(y for y, line in enumerate(text_lines.lines) if "_" in line)
    check_grid_size(len(text_lines.lines) - 1, max(post_cols.stop // 4, 1), text_lines.name)
    if post_rows[-1] != len(text_lines.lines) - 1:
        raise text_lines.make_error(
            -1, "the drawing must end with a line of walls. Is it truncated?"
        )
    converted = []
    for y, line in enumerate(text_lines.lines):
        if y:
            if (
                post_cols.step == 2
                and y in post_rows[:-1]
                and (marker := re.search(r"[^ _|.,]", line))
            ):
                cause = (
                    f"this marker may hide a wall under it. Remove it, and use "
                    f"{format_option('start')} or {format_option('goal')}."
                )
                raise text_lines.make_error(y, cause, column=marker.start() + 1)
            converted.append((y, re.sub("[_.,]", " ", line)))
        if y in post_rows:
            walls = re.sub("[^_]", " ", line[: post_cols.stop]).replace("_", "-")
            converted.append(
                (
                    y,
                    _replace_characters(
                        " " * post_cols.start + walls[post_cols.start :],
                        post_cols,
                        "+" * len(post_cols),
                    ),
                )
            )
    return converted


def _convert_box_characters(text_lines: TextLines) -> list[tuple[int, str]]:
    """Return (source index, line) pairs. A row or column is inserted between adjacent posts."""
    width = max(map(len, text_lines.lines))
    # The size is checked before short lines are padded.
    check_grid_size(len(text_lines.lines) // 2, -(-width // 4), text_lines.name)
    lines = [line.ljust(width) for line in text_lines.lines]
    # A post is a junction of walls, or a half-line character that ends a wall.
    post_pattern = re.compile(
        f"[{''.join(VERTICAL_CONNECTORS | (LEFT_CONNECTORS ^ RIGHT_CONNECTORS))}]"
    )
    post_cols = _infer_post_positions(
        match.start() for line in lines for match in post_pattern.finditer(line)
    )
    post_rows = _infer_post_positions(
        y
        for y, line in enumerate(lines)
        if (HORIZONTAL_CONNECTORS | (UP_CONNECTORS ^ DOWN_CONNECTORS)) & set(line)
    )
    ascii_table = {
        ord(character): "-" if character in HORIZONTAL_CONNECTORS else "|"
        for character in BOX_CHARACTERS
    }
    converted = []
    for y, line in enumerate(lines):
        posts = line[post_cols.start : post_cols.stop : post_cols.step]
        if y in post_rows and (marker := re.search(r"\w", posts)):
            cause = "a marker must be inside a cell, but this one is where walls meet."
            raise text_lines.make_error(y, cause, column=post_cols[marker.start()] + 1)
        if y not in post_rows:
            converted.append(
                (y, (" ".join(posts) if post_cols.step == 1 else line).translate(ascii_table))
            )
        elif post_cols.step == 1:
            converted.append(
                (y, "".join("+-" if post in RIGHT_CONNECTORS else "+ " for post in posts)[:-1])
            )
        else:
            converted.append(
                (
                    y,
                    _replace_characters(
                        line.translate(ascii_table), post_cols, "+" * len(post_cols)
                    ),
                )
            )
        if post_rows.step == 1 and y < post_rows[-1]:
            below = lines[y + 1][post_cols.start : post_cols.stop : post_cols.step]
            pairs = zip(posts, below, strict=True)
            bars = "".join(
                "|" if upper in DOWN_CONNECTORS or lower in UP_CONNECTORS else " "
                for upper, lower in pairs
            )
            converted.append(
                (
                    y,
                    " ".join(bars)
                    if post_cols.step == 1
                    else _replace_characters("", post_cols, bars),
                )
            )
    return converted
