"""`qmaze train`: output, files and exit codes."""

import csv
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.reference import DIAMOND_PATH, make_maze_text

SPARSE_REWARDS = "--step-reward 0 --goal-reward 1"


def read_csv_rows(name):
    with Path(name).open(newline="") as stream:
        return list(csv.reader(stream))


def test_train_textbook_config_prints_episodes_path_and_files(cli):
    result = cli("train sample:diamond -c sample:textbook --seed 1")
    lines = result.out.splitlines()
    episodes = [line.split() for line in lines if line.strip().endswith("goal")]
    expected_episodes = [1, 2, 3, 5, 10, 20, 30, 50, 100, 200, 300, 500, 1000]
    assert [int(row[0]) for row in episodes] == expected_episodes
    saved = read_csv_rows("q.episodes.csv")
    assert episodes[8][:4] == saved[100][:4]
    mean = np.mean([float(row[1]) for row in saved[1:101]])
    assert float(episodes[8][4]) == pytest.approx(mean, abs=0.01)
    assert "│→ → ↓ ██  │" in lines
    assert "Path " + " ".join(f"({r},{c})" for r, c in DIAMOND_PATH) in lines
    assert "alpha 0.1," in result.out
    assert "optimal: 8 moves" in result.out and "assuming 0,0" in result.err
    assert lines[-1] == "Saved q.npy, q.path.csv, q.episodes.csv"


def test_train_json_matches_saved_files(cli):
    summary = cli("train sample:diamond --json --seed 4 -o runs/a.npy").json
    assert summary["files"] == {
        role: str(Path("runs", name))
        for role, name in (
            ("table", "a.npy"),
            ("path", "a.path.csv"),
            ("episodes", "a.episodes.csv"),
        )
    }
    assert (summary["moves"], summary["optimal_moves"], summary["seed"]) == (8, 8, 4)
    assert summary["value"] == pytest.approx(42.612659) == summary["optimal_value"]
    path, episodes = read_csv_rows("runs/a.path.csv"), read_csv_rows("runs/a.episodes.csv")
    assert path[:2] == [["step", "row", "col", "action"], ["0", "0", "0", "down"]]
    assert [[int(row[1]), int(row[2])] for row in path[1:]] == summary["path"]
    assert episodes[0] == ["episode", "reward", "steps", "epsilon", "outcome"]
    assert len(episodes) - 1 == summary["episodes"]
    assert sum(int(row[2]) for row in episodes[1:]) == summary["steps"] == summary["updates"]
    assert 0 < summary["first_optimal_step"] <= summary["steps"]
    q = np.load("runs/a.npy")
    assert (q.shape, q.dtype) == ((25, 4), np.float64)
    assert not q[[1, 24]].any()


def test_train_every_one_prints_all_episodes(cli):
    out = cli("train sample:4x3 --episodes 250 --every 1").out
    assert sum(line.strip().endswith(("goal", "pit")) for line in out.splitlines()) == 250


def test_train_quiet_prints_nothing(cli):
    assert cli("train sample:diamond -q") == (0, "", "")


def test_train_exhausted_step_budget_exits_3_and_saves(cli):
    result = cli("train sample:loops --step-budget 100 --json")
    assert (result.code, result.json["optimal"], result.json["steps"]) == (3, False, 100)
    assert Path("q.npy").exists() and not Path("q.path.csv").exists()
    assert cli("train --resume q.npy --step-budget 1e7 --json").json["optimal"]


def test_train_goal_never_reached_prints_hint(cli, write):
    write("m.txt", "S" + "." * 49 + "G")
    result = cli("train m.txt", SPARSE_REWARDS, "--q-init 0 --max-steps 100 --episodes 20 --seed 1")
    assert "No episode reached the goal" in result.err and "max_steps" in result.err
    rejected = cli("train m.txt --max-steps 49")
    assert rejected.code == 2 and "50 moves" in rejected.err and "--max-steps 500" in rejected.err


def test_train_gamma_too_small_suggests_working_value(cli, write):
    rejected = cli("train", write("m.txt", "S" + "." * 399 + "G"), "--gamma 0.9")
    assert rejected.code == 2 and "--gamma 0.99," in rejected.err and not Path("q.npy").exists()
    assert cli("train m.txt --gamma 0.99 --json").json["moves"] == 400
    assert "equal in floating point" in cli("train m.txt --gamma 0.9 --episodes 1").err


def test_train_stochastic_maze_compares_goal_probabilities(cli, write):
    write("m.txt", make_maze_text("HHH/S.G/HHH"))
    out = cli("train m.txt --slip 0.2 --pit-reward 0 --gamma 1 --seed 1", SPARSE_REWARDS).out
    assert "Probability of reaching a goal: 0.64 (exact solution: 0.64)" in out
    assert "within 1%" in out and "Most likely path (1,0) (1,1) (1,2)" in out


def test_train_summary_separates_training_and_greedy_returns(cli, write):
    write("m.txt", make_maze_text(".../SCG"))
    out = cli("train m.txt --goal-reward -1 --gamma 1 --epsilon 0.1 --episodes 3000 --seed 1").out
    assert "Greedy policy's discounted return: -4 " in out
    mean_return = float(out.split("undiscounted return during training: ")[1].split()[0])
    assert mean_return == pytest.approx(-10, abs=2)


@pytest.mark.parametrize(
    ("flag", "expected_flag"), [("--discount 0.9", "--gamma"), ("--lr=1", "--learning-rate")]
)
def test_train_setting_synonym_suggests_flag(cli, flag, expected_flag):
    result = cli("train sample:diamond", flag)
    assert result.code == 2 and f"option is {expected_flag}" in result.err


def test_train_without_verbose_lists_primary_settings(cli):
    output = cli("train sample:diamond --max-steps 500").out
    assert "alpha 1*, gamma 0.9*, epsilon 0*" in output and "max_steps 500" in output
    assert "q_init" not in output and "step_budget" not in output
    assert "q_init 105.5*" in cli("train sample:diamond -v").out


def test_train_no_save_writes_nothing(cli):
    result = cli("train sample:diamond --no-save")
    assert result.code == 0 and "optimal: 8 moves" in result.out and "Saved" not in result.out
    assert cli("train sample:diamond --no-save --json").json["files"] == {}
    assert "--resume" not in cli("train sample:loops --no-save --episodes 1").err
    assert cli("train sample:diamond --no-save -o a.npy").code == 2
    assert list(Path().iterdir()) == []
