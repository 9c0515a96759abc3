"""Seeded tests: every format round-trips, and corrupt input raises only InputError."""

import random
from contextlib import suppress

import pytest

from qmaze.errors import InputError
from qmaze.maze.cells import CellKind
from qmaze.maze.moves import CARDINAL_MOVES
from qmaze.maze.readers.loader import read_maze
from tests.helpers.maze_formats import (
    FILE_FORMATS,
    GRID_FORMATS,
    TEXT_ENCODERS,
    TEXT_FORMATS,
    WALLED_FORMATS,
    format_grid,
    format_rows,
    format_thin_walls,
    generate_open_grid,
    generate_perfect_maze,
)


def generate_walled_mazes(seed, count):
    rng = random.Random(seed)
    return [generate_perfect_maze(rng, rng.randint(2, 7), rng.randint(3, 7)) for _ in range(count)]


def generate_mazes(seed, count):
    rng = random.Random(seed)
    open_grids = [
        generate_open_grid(rng, rng.randint(3, 9), rng.randint(4, 9)) for _ in range(count)
    ]
    return open_grids + generate_walled_mazes(seed, count)


@pytest.mark.parametrize("format_name", FILE_FORMATS)
def test_read_maze_each_format_round_trips(format_name):
    for rows in generate_mazes(format_name, 15):
        assert format_rows(read_maze(FILE_FORMATS[format_name](rows), "m")) == rows


@pytest.mark.parametrize("format_name", WALLED_FORMATS)
def test_read_maze_each_walled_format_round_trips(format_name):
    for rows in generate_walled_mazes(format_name, 15):
        assert format_rows(read_maze(WALLED_FORMATS[format_name](rows), "m")) == rows


@pytest.mark.parametrize("encoding_name", TEXT_ENCODERS)
def test_read_maze_encoding_and_whitespace_preserve_grid(encoding_name):
    for format_name, serialize in TEXT_FORMATS.items():
        for rows in generate_mazes(format_name + encoding_name, 2):
            assert (
                format_rows(read_maze(TEXT_ENCODERS[encoding_name](serialize(rows)), "m")) == rows
            ), format_name


@pytest.mark.parametrize(
    "template",
    [
        "My first maze\n{grid}",
        "Maze:\n\n{grid}",
        "# easy maze, by Kim (2nd try)\n#\n# 1 = wall\n{grid}",
        "// v2\n{grid}",
        "Level one\n=========\n{grid}\nShortest path unknown\n",
        "{rows} {cols}\n{grid}",
        "[Level one]\n{cols}x{rows}\n\n{grid}",
        "{rows}\n{cols}\n{grid}",
        "```text\n{grid}```\n",
    ],
)
def test_read_maze_headers_are_skipped_with_note(template):
    for format_name, serialize in GRID_FORMATS.items():
        for rows in generate_mazes(format_name + template, 2):
            maze = read_maze(
                template.format(grid=serialize(rows), rows=len(rows), cols=len(rows[0])), "m"
            )
            assert format_rows(maze) == rows, format_name
            assert maze.notes


@pytest.mark.parametrize(("post", "pitch"), [("+", 2), ("+", 3), ("+", 4), ("o", 4)])
def test_read_maze_thin_wall_drawing_round_trips(post, pitch):
    for rows in generate_walled_mazes(pitch, 15):
        maze = read_maze(format_thin_walls(rows, post, pitch), "m")
        assert maze.cells.shape == (len(rows) // 2, len(rows[0]) // 2)
        assert maze.start == (0, rows[0].index("S") // 2)
        assert maze.cells[-1, rows[-1].index("G") // 2] == CellKind.GOAL
        for row in range(maze.rows):
            for col in range(maze.cols):
                sides = [rows[2 * row + 1 + y][2 * col + 1 + x] == "#" for y, x in CARDINAL_MOVES]
                assert maze.thin_walls[row, col].tolist() == sides


def test_read_maze_zero_walls_require_legend():
    for rows in generate_walled_mazes("swapped", 60):
        text = format_grid(rows, "0111", " ")
        with pytest.raises(InputError, match='--legend "0=wall,1=free"'):
            read_maze(text, "m")
        assert format_rows(read_maze(text, "m", legend="0=wall,1=free")) == rows


@pytest.mark.parametrize("format_name", ["hash", "letters", "spaced", "digits", "spaced digits"])
def test_read_maze_typo_in_edge_row_drops_no_row(format_name):
    """Insert, replace or delete one character in the first or last row."""
    rng = random.Random(format_name)
    for rows in generate_mazes(format_name, 60):
        text = GRID_FORMATS[format_name](rows).splitlines()
        edge = rng.choice([0, -1])
        index = rng.randrange(len(text[edge]))
        typo = rng.choice(["", "q", "?", "Z", "7"])
        text[edge] = (
            text[edge][:index] + typo + text[edge][index + (rng.random() < 0.5 or not typo) :]
        )
        with suppress(InputError):
            assert format_rows(read_maze("\n".join(text), "m")) == rows, text


def mutate_bytes(rng, data):
    for _ in range(rng.randint(1, 3)):
        index = rng.randrange(len(data) + 1)
        end = index + rng.choice([0, 1, 1, 2, 10, 40, len(data)])
        fragment = rng.choice(
            [*"\n\t ,;#\"'[]{}():=+-|.019SGx", "", "", "\n\n", "é", "1e999", "nan"]
        )
        patch = rng.choice([fragment.encode()] * 4 + [rng.randbytes(1), data[index:end] * 2])
        data = rng.choice([data[:index] + patch + data[end:]] * 9 + [data[index:]])
    return data


ALL_FORMATS = FILE_FORMATS | WALLED_FORMATS
ALL_FORMATS["drawing"] = format_thin_walls
ALL_FORMATS["sized"] = lambda rows: (
    f"Title\n{len(rows)} {len(rows[0])}\n0 1\n1 1\n{format_grid(rows)}"
)
ALL_FORMATS["map"] = lambda rows: (
    f"type octile\nheight {len(rows)}\nwidth {len(rows[0])}\nmap\n{format_grid(rows, '@...')}"
)


@pytest.mark.parametrize("format_name", ALL_FORMATS)
def test_read_maze_corrupt_file_is_valid_or_raises(format_name, rounds=25):
    rng = random.Random(format_name)
    for rows in generate_walled_mazes(format_name, 4):
        original = ALL_FORMATS[format_name](rows)
        for _ in range(rounds):
            data = mutate_bytes(rng, original.encode() if isinstance(original, str) else original)
            try:
                maze = read_maze(data, "broken.txt")
            except InputError as error:
                assert str(error).startswith("broken.txt") and len(str(error)) < 700
            else:
                assert maze.cells[maze.start] == CellKind.FREE
                assert (maze.cells == CellKind.GOAL).any()
