"""Drawings, pyamaze files and pasted code; and files that only resemble a maze."""

import random

import numpy as np
import pytest

import qmaze
from qmaze.errors import InputError
from qmaze.maze.cells import CellKind
from qmaze.maze.readers.loader import read_maze
from tests.helpers.maze_formats import (
    format_grid,
    format_rows,
    format_thin_walls,
    generate_perfect_maze,
)

MAZE = "[\n    [0, 1, 0],\n    [0, 0, 2]\n]"
PYAMAZE = (
    '  cell  ,E,W,N,S\n"(1, 1)",0,0,0,1\n"(2, 1)",1,0,1,0\n"(1, 2)",0,0,0,1\n"(2, 2)",0,1,1,0\n'
)


def format_underscores(rows, width=1):
    def get_wall_character(y, x, mark):
        return mark if rows[y][x] == "#" else " "

    return "\n".join(
        "".join(
            get_wall_character(y, x, "_") * width
            if x % 2
            else get_wall_character(y - 1, x, "|")
            if y
            else " "
            for x in range(len(rows[0]))
        )
        for y in range(0, len(rows), 2)
    )


def format_box_drawing(rows, width, has_cell_rows):
    """Return `rows` in box-drawing characters, with a stroke for each wall at a corner."""
    walls = np.pad(np.array([list(row) for row in rows]) == "#", 1)

    def get_character(y, x):
        if y % 2 == 0 or x % 2 == 0:
            return ("│" if x % 2 else "─" * width) if walls[y, x] else " " * (1 if x % 2 else width)
        adjacent_walls = walls[y - 1, x], walls[y + 1, x], walls[y, x - 1], walls[y, x + 1]
        return " ╵╷│╴┘┐┤╶└┌├─┴┬┼"[np.dot(adjacent_walls, [1, 2, 4, 8])]

    row_indices = range(1, len(rows) + 1, 1 if has_cell_rows else 2)
    return "\n".join(
        "".join(get_character(y, x) for x in range(1, len(rows[0]) + 1)) for y in row_indices
    )


def format_pyamaze(rows):
    return "cell;N;S;E;W\n" + "".join(
        f"({y // 2 + 1}, {x // 2 + 1});"
        + ";".join(
            str(int(rows[y + y_offset][x + x_offset] != "#"))
            for y_offset, x_offset in ((-1, 0), (1, 0), (0, 1), (0, -1))
        )
        + "\n"
        for x in range(1, len(rows[0]), 2)
        for y in range(1, len(rows), 2)
    )


THIN_WALL_FORMATS = {
    "underscores": format_underscores,
    "wide underscores": lambda rows: format_underscores(rows, 2),
    "tight boxes": lambda rows: format_box_drawing(rows, 0, False),
    "flat boxes": lambda rows: format_box_drawing(rows, 1, False),
    "boxes": lambda rows: format_box_drawing(rows, 3, True),
    "pyamaze": format_pyamaze,
}


@pytest.mark.parametrize("format_name", THIN_WALL_FORMATS)
def test_read_maze_thin_wall_formats_give_equal_walls(format_name):
    rng = random.Random(format_name)
    for _ in range(20):
        rows = generate_perfect_maze(rng, rng.randint(4, 7), rng.randint(4, 7))
        expected = read_maze(format_thin_walls(rows), "m").thin_walls
        maze = read_maze(f"My maze\n{THIN_WALL_FORMATS[format_name](rows)}\n", "m")
        assert maze.thin_walls.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("text", "start", "moves"),
    [
        ("┌───┐\n├─╴ │\n└───┘\n", (0, 0), 2),
        ("╔═══╦═══╗\n║ G ║ S ║\n║   ╵   ║\n║       ║\n╚═══════╝\n", (0, 1), 3),
        ("_______\n|_  | |\n|  _| |\n|_ _ _|\n", (0, 0), 6),
        (" ___ ___\n| G | S |\n|   |   |\n|       |\n|___ ___|\n|       |\n|_______|\n", (0, 1), 3),
        (PYAMAZE, (1, 1), 2),
        (PYAMAZE.lower().replace(",0", ",0.0"), (1, 1), 2),
    ],
    ids=range(6),
)
def test_solve_handwritten_drawing_has_expected_path_length(text, start, moves):
    problem = qmaze.load_problem(text)
    assert problem.maze.start == start and qmaze.solve(problem).get_metrics()["moves"] == moves


def test_read_maze_box_characters_in_legend_are_cells():
    maze = read_maze(
        "┌──┐\n│SG│\n└──┘", "m", legend=",".join(f"{symbol}=wall" for symbol in "┌─┐│└┘")
    )
    assert format_rows(maze) == ["####", "#SG#", "####"]


def test_read_maze_unmarked_micromouse_has_central_goal():
    rows = generate_perfect_maze(random.Random(0), 16, 16)
    rows[0] = rows[-1] = "#" * 33
    maze = read_maze(format_thin_walls(rows, "o", 4), "m")
    assert maze.start == (15, 0)
    assert np.argwhere(maze.cells == CellKind.GOAL).tolist() == [[7, 7], [7, 8], [8, 7], [8, 8]]
    assert read_maze(format_thin_walls(rows, "o", 4), "m", start=(0, 1)).start == (0, 1)
    # Any other 16x16 drawing lacks the central 2x2 area without walls.
    assert read_maze(format_thin_walls(rows), "m").start == (0, 0)


@pytest.mark.parametrize(
    "text",
    [
        f"import numpy as np\n\nmaze = {MAZE}\n\nmaze = np.array(maze)\n",
        f"self.maze = np.array({MAZE})\nself.rows, self.cols = self.maze.shape\n",
        f'"""My [first] maze."""\nfrom x import (a,\n b)\nmaze: list = {MAZE}\nprint(maze[0][1])',
        f"grid = np.array({MAZE}).astype(int)\ngrid_size = (2, 3)\nq = np.zeros((6, 4))\nq[0] = 1",
        f"maze = {MAZE}\nMOVES = {{\n  'up': (-1, 0),\n}}\nfor row in maze:\n    print(row)\n",
        f"m = {MAZE}\nwhite = (255, 255, 255)\nif m[0][0] == 0:\n    Env(m=m)\n",
        f"class Env:\n    def __init__(self):\n        self.maze = {MAZE}\n        self.t = 0\n",
        "/* easy */\nprivate int[][] maze = new int[][] {{0, 1, 0}, {0, 0, 2}};\n}\n",
        f"const maze = {MAZE};\nconsole.log(maze);\n",
        "maze = [[0, 1, 0], [0, 0, 0]]\nstart, goal = (0, 0), (1, 2)\n",
        "maze = [[0, 1, 0], [0, 0, 0]]; goal = 1, 2\nstart = time.time()\n",
    ],
    ids=range(11),
)
def test_read_maze_source_code_returns_list_literal(text):
    assert format_rows(read_maze(text, "m")) == ["S#.", "..G"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"maze = {MAZE}\nmaze = 1 - np.array(maze)", "line 5, .*code is not run"),
        (f"maze = {MAZE}\ngrid = np.array(maze)\ngrid[0, 1] = 0", "line 6, .*code is not run"),
        (f"maze = {MAZE}\nfor i in range(2):\n    maze[i][0] = 1", "line 6, .*code is not run"),
        (f"maze = {MAZE}\nmaze.append([0, 0, 0])", "code is not run"),
        (f"maze = {MAZE}\nmaze[0] = [0, 0, 0]", "code is not run"),
        (f"maze = np.array({MAZE}).T", "cannot read '.T'"),
        (f"maze = {MAZE}\ngoal = (rows - 1, cols - 1)", r"Write \[row, col\]"),
        ("maze = [[0, 1], [0, 0]],\n  [0, 2]]", "check the brackets"),
        ("_____\n|S|_|\n|_ _|", "line 2, column 2: this marker may hide a wall"),
        ("┌───────┐\n├──     │\n└───────┘", "line 2, column 4: a wall stops partway"),
        ("_____\n| | |\n|_  |\n| | |", "truncated"),
        ("┌─┬─┐\n│ S │\n├─╴ │\n└───┘", "where walls meet"),
        (PYAMAZE.replace('"(2, 1)",1', '"(2, 1)",0'), r"cell \(2, 1\) and its neighbour disagree"),
        (PYAMAZE.rpartition('"(2')[0], "each cell"),
        (PYAMAZE[:-4], "line 5"),
        ("1 1 0 1\n1 1 0 1\n1 0 0 1\n1 1 1 1", "0=wall,1=free.*0=free,1=wall"),
        ("1 1 0 0\n1 0 0 0\n1 0 1 0\n1 1 1 0", "0=wall,1=free"),
        ("smoker,fit,old\n0,1,0\n0,0,0\n", "table of data"),
        ("name: net\nnodes: two\nkind: directed\nweights: none\n0 1\n0 0", "not look like a maze"),
    ],
    ids=range(19),
)
def test_read_maze_invalid_drawing_or_code_raises_with_cause(text, message):
    with pytest.raises(InputError, match=message):
        read_maze(text, "m")


def test_read_maze_unmarked_default_polarity_succeeds():
    rng = random.Random(0)
    for _ in range(50):
        rows = generate_perfect_maze(rng, rng.randint(5, 8), rng.randint(5, 8))
        for part in (rows, [row[1:-1] for row in rows[1:-1]]):
            assert read_maze(format_grid(part, "1000", " "), "m").cells.shape[0] == len(part)
