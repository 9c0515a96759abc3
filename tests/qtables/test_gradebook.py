"""Grading Q-tables that other programs wrote."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

import qmaze
from tests.helpers.reference import compute_q_star

Q_STAR = compute_q_star(qmaze.load_problem("sample:diamond").maze.cells, 0.9)
TASK_OPTIONS = "--maze sample:diamond -c sample:textbook"


def parse_grades(result):
    return [json.loads(line) for line in result.out.splitlines()]


def test_check_unreadable_files_do_not_stop_grading(cli, write):
    detour = Q_STAR.copy()
    detour[12, 0] = detour[7, 0] = detour[2, 3] = 99  # from 2,2, along the top row
    np.save("=good.npy", Q_STAR.reshape(5, 5, 4).astype(np.float32))
    np.save("detour.npy", detour)
    np.save("nan.npy", Q_STAR * np.nan)
    np.save("small.npy", Q_STAR[:16])
    np.save("pickle.npy", np.array([{}]))
    write("empty.npy", b"")
    cli("solve sample:diamond -o copied.npy")
    names = [
        "=good.npy",
        "empty.npy",
        "detour.npy",
        "nan.npy",
        "small.npy",
        "pickle.npy",
        "copied.npy",
    ]
    result = cli("check", names, "missing.npy", TASK_OPTIONS, "--csv grades.csv")
    assert result.code == 3 and "2 of 8 pass" in result.out

    with Path("grades.csv").open(newline="") as stream:
        good, empty, suboptimal, nan, small, pickle, copied, missing = csv.DictReader(stream)
    assert (good["file"], good["passed"], good["made_by_qmaze"]) == ("'=good.npy", "True", "False")
    assert float(good["max_error"]) < 1e-5 and good["optimal_action_share"] == "1.0"
    assert (suboptimal["moves"], suboptimal["first_wrong_turn"]) == ("12", "at 2,2: up, not down")
    assert float(suboptimal["optimal_action_share"]) == pytest.approx(16 / 18)
    assert "NaN at 0,0" in nan["error"] and "(16, 4)" in small["error"]
    assert all(row["error"] and row["passed"] == "False" for row in (empty, pickle, missing))
    assert copied["made_by_qmaze"] == "True"


def test_check_require_selects_pass_criterion(cli):
    off_path = Q_STAR.copy()
    off_path[20, 1] = 99
    np.save("a.npy", off_path)
    np.save("b.npy", Q_STAR / 2)
    np.save("c.npy", Q_STAR.round(2))
    for require, expected in (("path", [1, 1, 1]), ("policy", [0, 1, 1]), ("values", [0, 0, 1])):
        result = cli("check a.npy b.npy c.npy --json --require", require, TASK_OPTIONS)
        assert [grade["passed"] for grade in parse_grades(result)] == expected


def test_check_value_error_requires_gamma(cli):
    np.save("a.npy", Q_STAR)
    assert parse_grades(cli("check a.npy --maze sample:diamond --json"))[0]["max_error"] is None
    rejected = cli("check a.npy --maze sample:diamond --require values --csv grades.csv")
    assert rejected.code == 2 and "--gamma" in rejected.err and not Path("grades.csv").exists()


def test_check_permuted_columns_suggest_action_order(cli):
    np.save("gym.npy", Q_STAR[:, [2, 1, 3, 0]])
    assert "--action-order left,down,right,up" in cli("check gym.npy", TASK_OPTIONS).out
    for order in ("left,down,right,up", "LDRU", "wsen"):
        assert cli("check gym.npy --require values --action-order", order, TASK_OPTIONS).code == 0


def test_check_ties_break_in_action_order(cli, write):
    np.save("zero.npy", np.zeros((2, 4)))
    write("m.txt", "SG")
    assert cli("check zero.npy --maze m.txt").code == 3
    assert cli("check zero.npy --maze m.txt --action-order RLUD").code == 0


def format_table(separator, order=(0, 1, 2, 3), get_labels=lambda state: []):
    rows = enumerate(Q_STAR[:, order].tolist())
    return "\n".join(separator.join(map(str, [*get_labels(state), *row])) for state, row in rows)


@pytest.mark.parametrize(
    "content",
    [
        format_table(","),
        format_table(" "),
        format_table("\t").encode("utf-16"),
        format_table(";").replace(".", ",").replace("\n", "\r\n").encode("utf-8-sig"),
        format_table(",").replace("\n", ",\n") + ",",
        "My table\nup,down,left,right,note\n" + format_table(",").replace("\n", ",ok\n") + ",ok",
        "# gamma 0.9\n# left down right up\n" + format_table(" ", (2, 1, 3, 0)),
        "# Q_left,Q_down,Q_right,Q_up\n" + format_table(",", (2, 1, 3, 0)),
        "0,1,2,3\n" + format_table(","),
        ",0,1,2,3\n" + format_table(",", get_labels=lambda state: [state]),
        "state,Left,Down,Right,Up\n"
        + format_table(",", (2, 1, 3, 0), lambda state: [f'"{divmod(state, 5)}"']),
    ],
    ids=range(11),
)
def test_check_csv_dialects_pass(cli, write, content):
    assert cli("check", write("q.csv", content), TASK_OPTIONS, "--require values").code == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "row,col,up,down,left\n" + format_table(",", (0, 1, 2), lambda state: divmod(state, 5)),
            "each action",
        ),
        (format_table(",", get_labels=lambda state: [state // 2]), "line 2: a second row for 0,0"),
        (format_table(",", get_labels=lambda state: [2 * state]), "not states of"),
        (format_table(",").replace("\n", "\n#DIV/0!", 1), "line 2: '#DIV/0!"),
    ],
    ids=range(4),
)
def test_check_invalid_csv_names_cause(cli, write, content, message):
    assert message in cli("check", write("q.csv", content), TASK_OPTIONS).out


def test_check_explicit_task_overrides_saved_settings(cli):
    cli("solve sample:diamond --step-reward 50")
    assert cli("check q.npy").code == 0
    assert cli("check q.npy -c sample:three-states").code == 3
    assert cli("check q.npy --maze sample:diamond").code == 3
    cli("train sample:diamond")
    assert cli("check q.npy --maze sample:diamond --require values").code == 0


def test_check_quiet_warns_of_skipped_submission(cli):
    Path("class").mkdir()
    np.save("class/ada.npy", Q_STAR)
    Path("class/grace.h5").touch()
    result = cli("check class -q", TASK_OPTIONS)
    assert not result.out
    assert "Not graded" in result.err
    assert "grace.h5" in result.err
