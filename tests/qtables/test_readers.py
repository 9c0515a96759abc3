"""Q-table file formats, directories of tables, and `qmaze.check`."""

import json
import pickle
import random
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import qmaze
from qmaze.qtables.readers import PICKLE_CONVERSION_COMMAND
from tests.helpers.reference import compute_q_star

MAZE = "S#..\n.#.#\n...G\n"
CELLS = qmaze.load_problem(MAZE).maze.cells
Q_STAR = compute_q_star(CELLS, 0.9)
CHECK_OPTIONS = {"config": "sample:textbook", "require": "values"}
ACTIONS = ["up", "down", "left", "right"]
FREE_STATES = np.flatnonzero(CELLS.ravel() != 1).tolist()
SHUFFLED_STATES = random.Random(0).sample(range(12), 12)
SHUFFLED_FREE_STATES = [state for state in SHUFFLED_STATES if state in FREE_STATES]


def format_table(header, get_labels=None, states=range(12), wall=None, separator=","):
    def get_row(state):
        return (
            [wall] * 4 if wall is not None and state not in FREE_STATES else Q_STAR[state].tolist()
        )

    rows = [[*(get_labels(state) if get_labels else []), *get_row(state)] for state in states]
    return header + "".join(separator.join(map(str, row)) + "\n" for row in rows)


def index_by_cell(convert_row):
    return {divmod(state, 4): convert_row(Q_STAR[state].tolist()) for state in SHUFFLED_FREE_STATES}


def encode_json(table):
    return json.dumps({str(key): value for key, value in table.items()})


TABLE_TEXTS = {
    "pandas, empty walls": format_table(",0,1,2,3\n", lambda state: [state], wall=""),
    "pandas, no index": format_table("up,down,left,right\n", wall=""),
    "no header, empty walls": format_table("", wall="") + ",,,\n",
    "pandas, walls dropped": format_table(",0,1,2,3\n", lambda state: [state], FREE_STATES),
    "R": format_table('"","V1","V2","V3","V4"\n', lambda state: [f'"{state + 1}"'], wall="NA"),
    "R, write.table": format_table(
        '"U" "D" "L" "R"\n', lambda state: [f'"{state + 1}"'], FREE_STATES, separator=" "
    ),
    "shuffled numbers": format_table("", lambda state: [state], SHUFFLED_STATES),
    "shuffled, from 1": format_table(
        "s,N,S,W,E\n", lambda state: [f"s{state + 1}"], SHUFFLED_FREE_STATES
    ),
    "shuffled cells": format_table(
        "state,0,1,2,3\n", lambda state: [f'"{divmod(state, 4)}"'], SHUFFLED_FREE_STATES
    ),
    "x and y": format_table(
        ",x,y,up,down,left,right\n", lambda state: [9, state % 4, state // 4], SHUFFLED_FREE_STATES
    ),
    "visits": format_table("visits,up,down,left,right\n", lambda state: [state % 3]),
    "i and j": format_table(
        ",i,j,up,down,left,right\n", lambda state: [0, *divmod(state, 4)], SHUFFLED_STATES
    ),
    "savetxt": format_table(
        "",
        lambda state: [f"{index:.18e}" for index in divmod(state, 4)],
        SHUFFLED_STATES,
        separator=" ",
    ),
    "transposed": "".join(",".join(map(str, row)) + "\n" for row in Q_STAR.T.tolist()),
    "transposed with labels": "\n".join(
        ",".join(map(str, row))
        for row in [
            ["", *FREE_STATES],
            *([ACTIONS[action], *Q_STAR[FREE_STATES, action].tolist()] for action in (2, 1, 3, 0)),
        ]
    ),
    "json list": json.dumps(Q_STAR.reshape(3, 4, 4).tolist()),
    "json with settings": json.dumps({"gamma": 0.9, "Q": Q_STAR.tolist()}),
    "json by cell": encode_json(index_by_cell(list)),
    "json by cell and action": encode_json(
        index_by_cell(lambda q: dict(zip("RLDU", q[::-1], strict=True)))
    ),
    "json by action": encode_json(
        {ACTIONS[action]: dict(enumerate(Q_STAR[:, action])) for action in (3, 0, 1, 2)}
    ),
    "json records": json.dumps([dict(zip(ACTIONS, row, strict=True)) for row in Q_STAR.tolist()]),
}


@pytest.mark.parametrize("table_format", TABLE_TEXTS)
def test_check_text_formats_pass(write, table_format):
    result = qmaze.check(write("q.txt", TABLE_TEXTS[table_format]), MAZE, **CHECK_OPTIONS)
    assert result.error is None and result.passed and result.max_error < 1e-6


def test_check_in_memory_and_npz_tables_pass():
    np.savez("q.npz", visits=np.ones((12, 4)), Q=Q_STAR, name="Kim")
    np.savez_compressed("r.npz", np.arange(9), Q_STAR.T)
    run = qmaze.solve(MAZE, "sample:textbook")
    for table in (
        "q.npz",
        Path("r.npz"),
        Q_STAR,
        Q_STAR.T,
        Q_STAR.tolist(),
        index_by_cell(np.array),
        run,
    ):
        assert qmaze.check(table, MAZE, **CHECK_OPTIONS).passed
    assert qmaze.check(run).made_by_qmaze
    assert qmaze.check(Q_STAR[:, ::-1], MAZE, action_order=ACTIONS[::-1], **CHECK_OPTIONS).passed
    failed_grade = qmaze.check(-Q_STAR, MAZE, **CHECK_OPTIONS)
    assert (
        not failed_grade.passed
        and failed_grade.error is None
        and failed_grade.first_wrong_turn.startswith("at 0,0")
    )
    for invalid_options in ({"require": "all"}, {"alpha": 0.5}, {"action_order": "UUDD"}):
        with pytest.raises(qmaze.InputError):
            qmaze.check(Q_STAR, MAZE, **invalid_options)


def test_check_function_matches_cli_json(cli, write):
    np.save("q.npy", -Q_STAR)
    printed = cli("check q.npy --json --maze", write("m.txt", MAZE)).json
    result = qmaze.check("q.npy", "m.txt")
    assert printed == {key: getattr(result, key) for key in printed}


def test_check_rows_are_matched_by_state_name(write):
    rows = "state,work,rest\nb,1,2\na,4,3\n"
    transition_tuples = [
        ("a", "rest", "b", 1),
        ("a", "work", "z", 4),
        ("b", "rest", "z", 2),
        ("b", "work", "z", 1),
    ]
    keys = ("from", "action", "to", "reward")
    transitions = [dict(zip(keys, move, strict=True)) for move in transition_tuples]
    mdp = write("m.json", json.dumps({"start": "a", "terminal": ["z"], "transitions": transitions}))
    assert qmaze.check(write("q.csv", rows), mdp, gamma=1, require="values").passed
    assert "no state 'c'" in qmaze.check(write("q.csv", rows + "c,0,0"), mdp).error


def test_check_nine_actions_with_inventory_passes(write):
    maze_path = write("w.yaml", "maze: |\n  Sk.\n  .DG\nlegend: {k: {key: red}, D: {door: red}}\n")
    settings = {"moves": 9, "gamma": 0.9}
    q = qmaze.solve(maze_path, **settings).q
    rows = [[*np.unravel_index(state, (2, 2, 3)), *q[state, ::-1]] for state in SHUFFLED_STATES]
    header = "held,row,col,stay,SE,SW,NE,NW,right,left,down,up\n"
    write("q.csv", header + "\n".join(",".join(map(str, row)) for row in rows))
    for table in (q.reshape(2, 2, 3, 9), q.T, "q.csv"):
        assert qmaze.check(table, maze_path, require="values", **settings).passed


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (format_table("", states=FREE_STATES), "label the rest"),
        ("[[1, 2], [3]]", "rows of one length"),
        ("[[1, 2]", "not valid JSON"),
        ('{"q": [], "actions": "LRUD"}', "action_order"),
        (b"PK\3\4", "corrupt"),
    ],
    ids=range(5),
)
def test_check_unreadable_table_names_cause(write, content, message):
    assert message in qmaze.check(write("q.csv", content), MAZE).error


@pytest.mark.parametrize("table", [Q_STAR, index_by_cell(np.array)], ids=["array", "dict"])
def test_check_pickle_is_rejected_with_conversion_command(write, table):
    np.save("objects.npy", np.array([{}]))
    assert "is a pickle" in qmaze.check("objects.npy", MAZE).error
    error = qmaze.check(write("q.pkl", pickle.dumps(table)), MAZE).error
    exec(shlex.split(error.partition("with: ")[2])[2], {})
    assert qmaze.check("q.json", MAZE, **CHECK_OPTIONS).passed


def test_check_directory_grades_every_table(cli, write):
    Path("class/kim/.ipynb_checkpoints").mkdir(parents=True)
    np.save("class/ada.npy", Q_STAR)
    np.save("class/bo.npy", -Q_STAR)
    np.save("class/kim/.ipynb_checkpoints/q.npy", Q_STAR)
    write("class/kim/q.csv", format_table(""))
    write("class/lee.pkl", pickle.dumps(Q_STAR))
    write("class/report.pdf", "")
    write("class/maze.txt", MAZE)
    for _ in range(2):  # the gradebook is not graded
        result = cli("check class --maze class/maze.txt --csv class/grades.csv")
        results = re.findall(r"(?m)^\S+ +(pass|FAIL|unreadable)", result.out)
        assert result.code == 3 and results == ["pass", "FAIL", "pass", "unreadable"]
    assert re.search(r"q.csv: the same table as class.ada.npy", result.out)
    assert result.out.count("the same table") == 1 and "graded with gamma" in result.out
    assert "2 of 4 pass (--require path); 1 could not be read" in result.out
    assert "report.pdf" in result.err and PICKLE_CONVERSION_COMMAND in result.out
    Path("empty").mkdir()
    assert "holds no tables" in cli("check empty --maze class/maze.txt").err


@pytest.mark.parametrize("problem", ["key-door", "berkeley-book", "three-states"])
def test_check_show_csv_export_passes(cli, problem):
    assert cli("solve", f"sample:{problem}", "--gamma 0.9 -q").code == 0
    cli("show q.npy --csv q.csv")
    assert qmaze.check("q.csv", f"sample:{problem}", gamma=0.9, require="values").passed
