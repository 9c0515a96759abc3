"""Input that could change a maze problem is either applied or rejected with an error."""

import re
from pathlib import Path

import numpy as np
import pytest

import qmaze
from qmaze.errors import InputError
from qmaze.maze.readers.loader import read_maze
from qmaze.utils.shell import quote_shell_argument

LAKE = "maze: |\n  S...\n  .H.G\n"
UNKNOWN_KEYS = LAKE + "rewards: {step: -0.04, goal: 1, pit: -1}\nnoise: 0.2\ndiscount: 0.5\n"
XY_ORDER = """{"start": [1, 3], "end": [6, 3], "maze": [[1,1,1,1,1,1,1,1], [1,0,0,0,0,0,0,1],
[1,0,1,1,1,1,0,1], [1,0,0,0,0,1,0,1], [1,1,1,1,1,1,1,1]]}"""


def count_moves(source, **options):
    return len(qmaze.solve(qmaze.load_problem(source, **options)).path) - 1


def test_world_top_level_settings_are_used():
    run = qmaze.solve(LAKE + "gamma: 0.5\nslip: 0.3\n")
    assert run.q[0].max() == pytest.approx(-0.299477, abs=1e-6)


def test_world_unknown_keys_are_listed_with_complete_flag(cli, write):
    result = cli("solve", write("m.yaml", UNKNOWN_KEYS))
    assert result.code == 2
    assert "line 5: unknown key 'noise'" in result.err
    assert f"--ignore-keys {quote_shell_argument('rewards,noise,discount')}" in result.err
    assert "noise,rewards,discount" in cli("solve m.yaml --ignore-keys noise").err
    assert cli("solve m.yaml --ignore-keys rewards,noise,discount --json").json["moves"] == 4


def test_world_metadata_and_matching_size_are_accepted():
    assert count_moves(LAKE + "name: lake\nwidth: 4\nheight: 2\nsize: [2, 4]\nstart: null\n") == 4


def test_ignore_keys_known_in_other_file_remain_in_use(write):
    config = write("c.yaml", "start: here\ngamma: 0.5\n")
    run = qmaze.solve("maze: ['...G']\nstart: [0, 2]\n", config, ignore_keys=["start"])
    assert (len(run.path), run.task.gamma) == (2, 0.5)


def test_ignore_keys_omitted_in_second_call_raises():
    qmaze.train(UNKNOWN_KEYS, ignore_keys="rewards,noise,discount", seed=1)
    with pytest.raises(InputError, match="ignore_keys"):
        qmaze.train(UNKNOWN_KEYS, seed=1)


def test_sweep_ignore_keys_applies_to_config_maze_and_train_command(cli, write):
    write("m.yaml", LAKE + "theme: dark\n")
    write("c.yaml", "mazes: [m.yaml]\nseeds: 2\nowner: me\n")
    assert cli("sweep -c c.yaml -o out --jobs 1 --ignore-keys owner,theme").code == 0
    assert re.search(r"--ignore-keys \W*owner,theme", Path("out/summary.csv").read_text())


@pytest.mark.parametrize("options", [{}, {"goal": (3, 6)}])
def test_positions_in_xy_order_raise_with_both_flags(options):
    with pytest.raises(InputError, match=r"both positions fit as x,y.*--start 3,1 --goal 3,6"):
        read_maze(XY_ORDER, "m", **options)
    assert count_moves(XY_ORDER, start=(3, 1), goal=(3, 6)) == 9


def test_polarity_enclosed_4x4_grid_is_read():
    assert count_moves("4 4\n1 1 1 1\n1 0 m 1\n1 1 0 1\n1 1 c 1\n", legend="m=start,c=goal") == 2


@pytest.mark.parametrize(("step", "dtype"), [(0, float), (0, int), (-0.04, float)])
def test_reward_array_with_four_columns_equals_text_grid(step, dtype):
    rewards = np.array([[step, step, step, 1], [step, step, step, -10], [step] * 4], dtype)
    np.save("m.npy", rewards)
    np.savetxt("m.txt", rewards, "%g")
    legend = "number=exit" + (",-0.04=free:-0.04" if step else "")
    array, text = (qmaze.load_problem(path, legend=legend).maze for path in ("m.npy", "m.txt"))
    assert [array.get_cell_type((row, 3)).reward for row in (0, 1)] == [1, -10]
    assert (array.kinds == text.kinds).all()


def test_read_maze_reward_matrix_warns_of_mdp_before_suggesting_legend():
    with pytest.raises(InputError, match=r"MDP's reward matrix.*wrong answer.*number=exit"):
        read_maze("-1,0,-1\n0,-1,100\n-1,0,100\n", "m")


def test_legend_dict_equals_string():
    legend = {"x": "pit", ",": "wall", " ": "free", 5: "free:-2"}
    maze = qmaze.load_problem("S,x5\n   G\n   x\n", legend=legend).maze
    descriptions = [maze.get_cell_type((0, col)).kind.label for col in (1, 2)]
    assert (descriptions, maze.get_cell_type((0, 3)).reward) == (["wall", "pit"], -2)


@pytest.mark.parametrize(
    ("text", "legend", "message"),
    [
        ("1 0 0 1 1\n1 1 0 0 0\n1 1 0 0 0\n1 0 1 1 1\n1 1 1 1 1\n", None, "may be the wall"),
        ("# 0 = wall\n1 1 1\n0 0 0\n0 0 0\n", None, "says '0 = wall'"),
        (LAKE + "width: 5\n", None, "differs from the grid's size"),
        (LAKE + "gamma: 0.5\nsettings: {gamma: 0.9}\n", None, "set twice"),
        (LAKE + "settings: {gamma: 0,9}\n", None, "decimal point"),
        ("gamma: 0.5\nS...\n.H.G\n", None, "--ignore-keys gamma"),
        ("maze = [[0, 0], [0, 2]]\npits = [(0, 1)]\nslip = 0.2\n", None, "pits,slip"),
        ("0,1,2\n0,0,0\n", None, "column labels or a row"),
        ("1 2 3 4\n0 0 0 0\n", "number=free", "labels or rewards"),
        (",S,#\n,,#\n,#,#\n,G,#\n", None, "floor or a margin"),
        ("S.X\n..G\n", "x=pit", "only X"),
        ("maze: [S.X, ..G]\nlegend: {x: pit}\n", None, "only X"),
        ("...\n..G\n", "r=start", "no cell has that symbol"),
        ("S;0;1,500\n0;0;-1\n", "number=exit", "1500 or 1.5"),
        ("S;0;1.500\n0;0;0,5\n", "number=exit", "1500 or 1.5"),
        ('S,0,"0,5"\n0,0,"-1,5"\n', "number=exit", "has a comma"),
    ],
)
def test_read_maze_ambiguous_input_raises(text, legend, message):
    with pytest.raises(InputError, match=message):
        read_maze(text, "m", legend=legend)
