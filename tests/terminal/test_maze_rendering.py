"""Terminal grids of mazes with pickups, wind, portals and stages."""

import pytest

KEY_DOOR_MAZE = "maze: |\n  k.S.D.G\nlegend: {k: {key: red}, D: {door: red}}\n"


SAMPLE_NAMES = ["gridworld", "berkeley-book", "windy", "key-door", "food", "blocking"]


def parse_grid(text):
    """Return the non-blank cells of each grid row in `text`."""
    lines = [line for line in text.splitlines() if line.startswith("│")]
    return [line.replace("│", " ").split() for line in lines]


def test_solve_key_maze_draws_grid_per_segment(cli, write):
    out = cli("solve", write("key.yaml", KEY_DOOR_MAZE)).out
    assert "1. to the red key" in out and "2. to the goal" in out
    assert "│k ← S←  D   G │   │k→→ → → D→→ G │" in out
    assert "(0,1) (0,0: red key) (0,1)" in out
    lines = cli("show q.npy --view policy --csv").out.splitlines()
    assert (lines[0], lines[1 + 3], lines[1 + 7 + 3]) == (
        "held,row,col,action",
        "0,0,3,left",
        "1,0,3,right",
    )


def test_solve_exit_cells_show_rewards(cli):
    assert parse_grid(cli("solve sample:berkeley-book").out) == [
        ["→", "→", "→", "+1"],
        ["↑", "███", "↑", "-1"],
        ["S↑", "←", "↑", "←"],
    ]


def test_solve_gridworld_ties_match_published_figure(cli):
    assert parse_grid(cli("solve sample:gridworld").out)[:2] == [
        ["→", "A", "←", "B", "←"],
        ["↑→", "↑", "↑←", "←", "←"],
    ]


def test_grid_shows_wind_and_diagonal_arrows(cli, write):
    assert "\n       1 1 1 2 2 1" in cli("show sample:windy").out
    assert parse_grid(cli("solve", write("m.txt", "S.\n.G\n"), "--moves", "8").out)[0] == ["S↘"]


def test_solve_gymnasium_grid_uses_environment_action_order(cli):
    assert parse_grid(cli("solve gym:FrozenLake-v1").out)[1] == ["←", "H", "←→", "H"]
    assert parse_grid(cli("show q.npy --view values").out)[0][0] == "0.542"
    assert parse_grid(cli("solve gym:CliffWalking-v1").out)[3] == ["S↑C", *"C" * 9, "G"]


@pytest.mark.parametrize("name", SAMPLE_NAMES)
def test_commands_accept_every_cell_type(cli, name):
    problem = f"sample:{name}"
    assert cli("train", problem, "--seed", "1").code == 0
    for view in ("table", "policy", "values"):
        assert cli("show q.npy --view", view).code == 0
    assert cli("path q.npy --json").json["optimal"]
    assert cli("trace", problem, "--seed", "1").code == 0
    cli("show q.npy --csv table.csv")
    assert cli("check q.npy table.csv --maze", problem).code == 0
