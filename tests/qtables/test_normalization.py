"""Sparse and long-format Q-tables, and gradebooks with a maze for each student."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import qmaze

FIXTURES = Path(__file__).parents[1] / "fixtures" / "qtables"
RING = FIXTURES / "ring.txt"
LAYOUTS = [
    "q-legal-actions.json",
    "q-long-format.csv",
    "q-pair-keys.json",
    "q-terminal-row.csv",
    "q-visited-only.csv",
]


@pytest.mark.parametrize("name", LAYOUTS)
def test_check_student_layout_passes_with_four_moves(name):
    grade = qmaze.check(FIXTURES / name, RING)
    assert (grade.error, grade.passed, grade.moves) == (None, True, 4)


@pytest.mark.parametrize("name", LAYOUTS)
def test_check_policy_requirement_fails_only_with_missing_states(name):
    grade = qmaze.check(FIXTURES / name, RING, require="policy")
    assert grade.passed == (name != "q-visited-only.csv") and grade.error is None


def test_check_missing_state_on_greedy_path_fails():
    # The first action, up, would be optimal in the omitted state.
    grade = qmaze.check({(2, 0): {"up": -1}}, "G\n.\nS\n")
    assert (grade.passed, grade.error, grade.first_wrong_turn) == (False, None, "at 1,0: no values")


def test_check_missing_action_is_never_greedy():
    assert qmaze.check({(0, 0): {"right": -2}, (0, 1): {"right": -1}}, "S.G\n").passed


def test_check_numbered_pair_keys_follow_action_order():
    table = {(0, 0): -2.0, (0, 1): -9.0, (1, 0): -1.0, (1, 1): -9.0}
    assert qmaze.check(table, "S.G\n", action_order="right,left,up,down").passed
    assert not qmaze.check(table, "S.G\n").passed


@pytest.mark.parametrize(
    ("rows", "message"),
    [("0,right,1\n0,right,2", "line 3: a second value"), ("0,jump,1", "'jump' is not an action")],
)
def test_check_invalid_long_format_names_cause(write, rows, message):
    assert message in qmaze.check(write("q.csv", f"state,action,q\n{rows}\n"), "SG\n").error


def test_check_maze_directory_pairs_tables_by_stem_or_directory(cli, write):
    for directory in ("mazes", "class/bo"):
        Path(directory).mkdir(parents=True)
    shutil.copy(RING, "mazes/ada.txt")
    shutil.copy(FIXTURES / "q-long-format.csv", "class/ada.csv")
    shutil.copy(FIXTURES / "q-long-format.csv", "class/cy.csv")
    write("mazes/bo.txt", "S.G\n")
    write("class/bo/q.json", json.dumps([[0, 0, 0, 1]] * 3))
    assert cli("check class --maze mazes --csv grades.csv").code == 3
    ada_grade, bo_grade, cy_grade = csv.DictReader(Path("grades.csv").read_text().splitlines())
    assert (ada_grade["moves"], bo_grade["moves"]) == ("4", "2")
    assert "no maze in mazes" in cy_grade["error"]


@pytest.mark.parametrize(
    ("arguments", "expected_input"),
    [("train missing.txt", "missing.txt"), ("train --resume q.npy", "q.npy"), ("solve a --b", "a")],
)
def test_json_failure_prints_one_error_line(cli, arguments, expected_input):
    result = cli(arguments, "--json")
    assert result.code == 2 and result.json["error"]
    assert (result.json["input"], result.json["status"]) == (expected_input, "error")
