"""Examples of each reading rule. In a maze written on one line, `/` starts the next row."""

import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from qmaze import limits
from qmaze.errors import InputError
from qmaze.maze.readers.loader import read_maze, read_maze_array
from qmaze.maze.readers.start_goal import override_start_goal, parse_position
from qmaze.utils.files import read_input_bytes
from tests.helpers.maze_formats import format_rows, serialize_npy, serialize_png, to_grayscale

SMALL_MAZE_ROWS = ["#S###", "#...#", "#.#.#", "#...#", "###G#"]


def read_inline(text, **options):
    return read_maze(text.replace("/", "\n"), "m", **options)


def format_inline(maze):
    return "/".join(format_rows(maze))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[(unchanged, unchanged) for unchanged in ("SG", "S.G", "S/./G", "S#G", "SCCCG", "G.S.G")],
        *[(unchanged, unchanged) for unchanged in ("...G/.#.H/S...", "HHH/S.G/HHH", "S#..G/...#.")],
        ("SFFF/FHFH/FFFH/HFFG", "S.../.H.H/...H/H..G"),
        ("SFG", "S.G"),
        ("S.F", "S.G"),
        ("%%%%%/%P .%/%%%%%", "#####/#S.G#/#####"),
        ("P..G", "S..G"),
        ("S   G", "S...G"),
        ("S . G", "S.G"),
        ("S/  #/# G", "S../..#/#.G"),
        ("S #/   /# G", "S.#/.../#.G"),
        ("  ####/  #SG#/  ####", "####/#SG#/####"),
        ("|S|.|#|/|.|.|G|", "S.#/..G"),
        ('"S.#",/"..G",', "S.#/..G"),
        ("S.#//...//#.G", "S.#/.../#.G"),
        ("2/0/0/3", "S/././G"),
        ("0/0/2", "S/./G"),
        ("0 1/0 0/1 2", "S#/../#G"),
        ("00/10/02", "S./#./.G"),
        ("sep=;/0;0/1;2", "S./#G"),
        ("\tS.#/\t..G", "S.#/..G"),
        ("# goal=2, 1=wall/0 1 0/0 0 2", "S#./..G"),
        ('```json/{"maze": [[0, 2]]}/```', "SG"),
        ("maze:  # easy/  - [0, 1]/  - [0, 2]", "S#/.G"),
        ("level = {/  'grid': ['S.', '#G'],/}", "S./#G"),
        ("####/#SG#/####/path = [(1, 1), (1, 2)]", "####/#SG#/####"),
        ("m = [[0, 1], [0, 2]]/moves = [(0, 1), (1, 0)]", "S#/.G"),
        ('"0"/"G"/"S"', "./G/S"),
        (",0/0,2/1,0/2,3", "S/./G"),
        ("0002", "S..G"),
        ("[0, 0, 2]", "S.G"),
        ("0,1,0,/0,0,2,", "S#./..G"),
        ("0 1 2/0 0 0", "S#G/..."),
        ("0,1,2,3,4/0,0,0,1,0/0,1,0,0,2", "S..#./.#..G"),
        ("a,b,c/0,1,0/0,0,2".upper(), "S#./..G"),
        ("col1,col2/0,1/0,2", "S#/.G"),
        ("   0  1  2/0  0  1  0/1  0  0  2", "S#./..G"),
        ("0,0,0/1,0,0/2,1,0/3,0,0/4,0,2", "S./../#./../.G"),
        ("Easy maze,,/,,/0,1,0/0,0,2/,,", "S#./..G"),
        ("False,True,False/False,False,False", "S#./..G"),
        ("3 3/0 0/2 2/0 1 0/0 0 0/0 1 0", "S#./.../.#G"),
        ("2 4/0 3/1 0/..#./....", "..#S/G..."),
        ("start: 0,2/goal: 1,0/.#./...", ".#S/G.."),
        ("3 2/0 1/0 0/0 2", "S#/../.G"),
        ('{"maze": [[0,0],[1,0]], "start": {"x": 1, "y": 0}, "goals": [[0,0],[1,1]]}', "GS/#G"),
        ("{'maze': [[0,0],[1,0],], 'start': [1,1], 'end': '0,0'}", "G./#S"),
        ("type octile/height 2/width 4/map/GS@O/T..W", "S.##/#.G#"),
    ],
)
def test_read_maze_valid_text_returns_expected_grid(text, expected):
    assert format_inline(read_inline(text)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no maze"),
        ("S", "no free cell left for the goal"),
        ("S?G", r"line 1, column 2 \(cell 0,1\): unknown symbol '\?'"),
        ("Title/#####/#S.G#/##q##", "line 4, column 3"),
        ("##q##/#S.G#/#####", "line 1, column 3"),
        ("XOOQXOAX/XBOOOOXX", "line 1, column 4"),
        ("S.S/..G", "two starts, at line 1, column 1 .* line 1, column 3"),
        ("S.#/.*G/#..", r"line 2, column 2 .*both '#' and '\*'.*--legend"),
        ("S.O/..G", "both . and O look like floor"),
        ("S..X", "may be the goal or a wall"),
        ("S.F.G", "no clear role"),
        ("%%%%%%/%P G.%/%%%%%%", 'ghost.*--legend "G=KIND"'),
        ("S.../../...G", "line 2, column 3 .*has 2 cells, but others have 4"),
        ("S.../.. ../...G", "line 2, .*has 5 cells"),
        ("0 0 0/0 0/0 0 2", "line 2, .*has 2 cells"),
        ("0,0,0/0,,0/0,0,2", "line 2, column 2 .*blank"),
        ("#DIV!,1,0,0/0,0,0,0/0,0,0,2", "line 1, column 1"),
        ("0 1 0/0 0 0/# 0 2", "line 3, column 1"),
        ("#010/0100/0002", "line 1, column 1"),
        ("OAZBO/OOOO/OOOX", "line 1, column 3"),
        ("#####/#S\t#/#G  #", "line 2: a tab"),
        ("maze:/  0 1 0/  0 0 0/start: [0, 0]", "joins these rows"),
        ("010/0000/0002", "line 1"),
        ("S../...//.../..G", "line 3, .*empty row"),
        ("4 3/S../.../..G", "nor the size of the grid below it, which is 3x3"),
        ("3 3/0 1/2 1/.../.../...", "row,col or x,y"),
        ("3 3/0 0/.../.../..G", "not a start and a goal"),
        ("0,1,2/0,0,0/0,0,2", "column labels or a row"),
        ("9 5 3/10 13 6/12 5 7", "bitmasks.*--legend"),
        ("0 0 -1/0 0 2", "unknown symbol '-1'"),
        ("[[0, 1], [0, 2]", "never closed"),
        ("[[0, 1], 0, 2]", "line 1, column 10"),
        ("maze = [[0] * 5, [0, 0, 0, 0, 2]]", "Write every cell out"),
        ("maze = [[0, 0], [0, 0]]/maze[1][0] = 1", "line 2, .*code is not run"),
        ("a = [[0, 0], [0, 2]]/b = [[0, 1], [0, 2]]", "2 lists"),
        ('{"maze": [[[0], [2]]]}', "a cell holds a list"),
        ('{"maze": [[0, 2]], "maze": [[2, 0]]}', "given twice"),
        ('{"maze": [[0, 1, 0]], "goal": [0, 1]}', "the goal 0,1 is a wall.*0=wall"),
        ('{"maze": [[0, 0, 2]], "goal": [0, 1]}', "also puts it at 0,1"),
        ('{"maze": [[0, 0]], "start": -1}', r"Write \[row, col\]"),
        ('{"rows": 3}', "under the key `maze`"),
        ("maze:/ - S../ - #.G", "in quotes"),
        ("+--+--+/|S   G|/+--+--", "line 3, column 7: a corner is missing"),
        ("+--+--+/|S  |G|/+--+--+", "line 2, column 5: this wall is misaligned"),
        ("+--+--+/|SG   |/+--+--+", "two different symbols"),
        ("+--+--+/|S   ?|/+--+--+", r"line 2, column 6 \(cell 0,1\): unknown"),
        ("+--+--+/|S    |/+  +--+/|    G|", "truncated"),
        ("type octile/height 3/width 2/map/../..", "header says height 3"),
        ("type octile/height 1/width 3/map/.#.", "line 5, column 2"),
    ],
)
def test_read_maze_invalid_text_raises_with_cause(text, message):
    with pytest.raises(InputError, match=message):
        read_inline(text)


@pytest.mark.parametrize(
    ("text", "options", "expected", "assumption_count"),
    [
        ("###.#/#...#/....#/#####", {}, "###S#/#...#/G...#/#####", 2),
        ("###G#/#...#/....#/#####", {}, "###G#/#...#/S...#/#####", 1),
        ("#####/#.S../#...#/#####", {}, "#####/#.S.G/#...#/#####", 1),
        ("#..##/#...#/#...#/##..#", {}, "#S.##/#...#/#...#/##G.#", 2),
        ("#####/#...#/#...#/#####", {}, "#####/#S..#/#..G#/#####", 2),
        ("###.#/#...#/....#/#####", {"start": (1, 1)}, "###.#/#S..#/G...#/#####", 1),
        ("###.#/#...#/....#/#####", {"start": (2, 0)}, "###G#/#...#/S...#/#####", 1),
        ("S..G", {"start": (0, 3), "goal": (0, 0)}, "G..S", 0),
        ("S.S.G", {"start": (0, 2)}, "..S.G", 0),
        ("G.S.G", {"goal": (0, 1)}, ".GS..", 0),
        ("+-+-+/|    /+ +-+/|   |/+ +-+", {}, ".S/G.", 2),
    ],
)
def test_read_maze_unmarked_start_goal_uses_defaults(text, options, expected, assumption_count):
    maze = read_inline(text, **options)
    assert format_inline(maze) == expected
    assert sum("assuming" in note for note in maze.notes) == assumption_count


def test_read_maze_diamond_sample_has_expected_metadata():
    maze = read_maze(read_input_bytes("sample:diamond"), "diamond")
    assert format_inline(maze) == "S#.../.#.#./...#./.#.../...#G"
    assert maze.format_description == "numeric grid (1 wall, 0 free, 2 goal)"
    assert "0,0" in maze.notes[0]
    assert "0=wall,1=free" in maze.unreachable_hint


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"start": (0, 5)}, "outside the maze"),
        ({"start": (-1, 0)}, "outside the maze"),
        ({"start": (0, 1)}, "is a wall"),
        ({"goal": (0, 2)}, "is a pit"),
        ({"start": (0, 3)}, "is a cliff"),
        ({"start": (0, 4)}, "also a goal"),
        ({"goal": (0, 0)}, "also a goal"),
        ({"start": (0.5, 1)}, "not a .row, col. pair"),
    ],
)
def test_override_start_goal_invalid_position_raises(overrides, message):
    with pytest.raises(InputError, match=message):
        read_inline("S#HCG", **overrides)
    with pytest.raises(InputError, match=message):
        override_start_goal(read_inline("S#HCG"), "m", **overrides)


def test_override_start_goal_valid_positions_preserves_original():
    maze = read_inline("S..G")
    assert format_inline(override_start_goal(maze, "m", (0, 3), (0, 1))) == ".G.S"
    assert format_inline(maze) == "S..G"


def test_parse_position_accepts_only_integer_pairs():
    assert parse_position("3,14") == parse_position(" (3, 14)") == (3, 14)
    for text in ("3", "3,4,5", "-1,2", "a,b", "1.5,2"):
        with pytest.raises(InputError, match="ROW,COL"):
            parse_position(text)


@pytest.mark.parametrize(
    ("text", "legend", "expected"),
    [
        ("S*#G", "*=pit", "SH#G"),
        ("w@ ~$", "w=wall, @=start, $=Goal, ~=cliff", "#S.CG"),
        ("S .G", "space=wall", "S#.G"),
        ("S=.G", "==wall", "S#.G"),
        ("1 0/1 1", "0=wall", "S#/.G"),
        ("0 -1 0 9.0", "-1=pit,9=goal", "SH.G"),
        ("2 0 3 0", "3=pit", "GSH."),
    ],
)
def test_read_maze_with_legend_overrides_default_symbols(text, legend, expected):
    assert format_inline(read_inline(text, legend=legend)) == expected


@pytest.mark.parametrize("legend", ["wall", "0=wal", "wall=0", "0=wall,0=free"])
def test_read_maze_invalid_legend_raises(legend):
    with pytest.raises(InputError, match="--legend"):
        read_inline("0 2", legend=legend)


@pytest.mark.parametrize(
    "text",
    [
        "1 0 0 0/1 0 0 0/1 1 0 0/0 1 1 2",
        "00000/01110/01010/01110/00000",
        "11111/11011/11011/11111",
    ],
)
def test_read_maze_possible_inversion_suggests_both_legends(text):
    with pytest.raises(InputError, match=r"line \d, column \d.*0=wall,1=free.*0=free,1=wall"):
        read_inline(text)
    assert read_inline(text, legend="0=free,1=wall").unreachable_hint == ""


@pytest.mark.parametrize(
    "text",
    [
        "00000/01100/00100/00000/00000",
        "20000/01110/01110/01110/00003",
        "000000012/001000010/001000010/001000000/000001000/000000000",
        "010/010/012",
        "11111/12031/11111",
        "11111/10001/11111",
    ],
)
def test_read_maze_typical_numeric_grid_uses_default_legend(text):
    assert read_inline(text).cells[-1, :-1].tolist() == [
        int(cell) for cell in text.split("/")[-1][:-1]
    ]


def test_read_maze_array_accepts_only_rectangular_input():
    numeric_grid = [[0, 1, 0], [0, 0, 2]]
    characters = [list("S#."), list("..G")]
    for array in (
        numeric_grid,
        np.array(numeric_grid, float),
        list(np.array(numeric_grid)),
        np.array(numeric_grid) == 1,
        characters,
        np.array(characters, "S1"),
        ["S#.", "..G"],
    ):
        assert format_inline(read_maze_array(array, "array")) == "S#./..G"
    for invalid_array in ([], [[]], 7, None, {}, [[0, 0], [0]], [[0, 0], 2], np.zeros((2, 2, 2))):
        with pytest.raises(InputError, match="array"):
            read_maze_array(invalid_array, "array")


def make_npy_header(shape):
    stream = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue()


INVALID_FILES = {
    "Q-table, not a maze": lambda: serialize_npy(np.linspace(-5, 40, 100).reshape(25, 4)),
    "looks like a Q-table": lambda: serialize_npy(np.zeros((25, 4))) + serialize_npy(np.zeros(1)),
    "corrupt .npy file: the array data is truncated": lambda: serialize_npy(np.zeros((5, 5)))[:-8],
    "a pickle of Python objects": lambda: serialize_npy(np.array([[None]])),
    "complex128 values": lambda: serialize_npy(np.array([[1j]])),
    "truncated image": lambda: serialize_png(to_grayscale(SMALL_MAZE_ROWS))[:50],
    "one shade": lambda: serialize_png(np.zeros((4, 4))),
    "workbook": lambda: b"PK\3\4",
    "Save a text maze as UTF-8": lambda: "S.G".encode("utf-16-le"),
    "not UTF-8": lambda: "S█G".encode("cp437"),
    "100000x100000 cells": lambda: make_npy_header((100_000, 100_000)),
    "67,108,864 pixels": lambda: b"P5 9000 9000 255\n",
    "5000x5000 cells": lambda: "type octile\nheight 5000\nwidth 5000\nmap\n",
    "4097x4096 cells": lambda: ("." * 4096 + "\n") * 4097,
    "5001x5000 cells": lambda: "#" * 5000 + "\n" + "#\n" * 5000,
    "lines or rows": lambda: ".\n" * (limits.MAX_MAZE_LINES + 1),
    "different values": lambda: " ".join(map(str, range(300))),
}


@pytest.mark.parametrize("message", INVALID_FILES)
def test_load_invalid_file_raises_with_cause(message):
    with pytest.raises(InputError, match=message):
        read_maze(INVALID_FILES[message](), "m")


def test_read_maze_long_row_within_cell_limit_succeeds():
    assert read_inline("S" + "." * 9998 + "G").cells.shape == (1, 10_000)


def test_read_maze_small_text_skips_slow_imports():
    script = (
        "import sys; from qmaze.maze.readers.loader import read_maze;"
        "read_maze('0 1 0\\n0 1 0\\n0 1 0\\n0 0 2', 'm');"
        "print(*{'scipy', 'PIL', 'numba', 'qmaze.maze.readers.arrays'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""


@pytest.mark.parametrize("command", ["train", "show"])
def test_cli_text_maze_imports_no_other_reader(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "qmaze", command, "sample:diamond"]
    report = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    imported_modules = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "qmaze.maze.readers.text" in imported_modules
    unneeded_modules = (
        "yaml",
        "readers.world",
        "readers.image",
        "readers.arrays",
        "gym.reader",
        "gym.simulator",
        "numstates",
    )
    assert [
        name for name in imported_modules if any(part in name for part in unneeded_modules)
    ] == []


def test_read_maze_manual_examples_have_expected_shapes():
    manual = (Path(__file__).parents[3] / "docs" / "mazes.md").read_text(encoding="utf-8")
    shapes = [
        read_maze(text, "m").cells.shape for text in re.findall(r"(?s)```text\n(.*?)```", manual)
    ]
    assert shapes == [(3, 4), (4, 5), (3, 4), *[(2, 3)] * 8, (2, 4)]


def test_read_maze_footer_coordinates_set_start_goal():
    maze = read_maze("0 0 0\n0 1 0\n0 0 0\nstart: 2,2\ngoal: 0,0\n", "maze")
    assert maze.start == (2, 2) and maze.cells.tolist() == [[2, 0, 0], [0, 1, 0], [0, 0, 0]]


def test_read_maze_empty_csv_fields_are_free():
    maze = read_maze("S,,\n,#,\n,,G\n", "maze")
    assert maze.cells.tolist() == [[0, 0, 0], [0, 1, 0], [0, 0, 2]]
