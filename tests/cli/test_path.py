"""`qmaze path`."""

import shutil
from pathlib import Path

import numpy as np

from tests.helpers.reference import make_maze_text


def test_path_moved_table_needs_no_other_file(cli, write):
    cli("train", write("maze.txt", make_maze_text("S#..G/...#.")), "--seed 77")
    Path("away").mkdir()
    shutil.move("q.npy", "away/mine")
    Path("maze.txt").unlink()
    result = cli("path away/mine")
    assert result.code == 0
    assert all(
        expected_text in result.out
        for expected_text in ("maze.txt", "seed 77", "alpha 1", "6 moves")
    )
    assert cli("path away/mine --start 1,2 --json").json["path"][:2] == [[1, 2], [0, 2]]


def test_path_zero_table_exits_3(cli, write):
    np.save("zero.npy", np.zeros((4, 4)))
    result = cli("path zero.npy --maze", write("m.txt", "S..G"))
    assert result.code == 3 and "loops at 0,0" in result.out
    assert "optimal" not in (result.out + result.err).lower()


def test_path_suboptimal_table_exits_0_and_reports_lengths(cli, write):
    np.save("long.npy", np.eye(4)[[1, 0, 0, 3, 3, 0]])
    result = cli("path long.npy --maze", write("m.txt", make_maze_text("S.G/...")))
    assert result.code == 0 and "4 moves, and the exact solution has 2" in result.out
    assert "optimal" not in result.out.lower()
