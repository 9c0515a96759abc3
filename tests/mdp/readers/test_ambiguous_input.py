"""Input that could change an MDP is either applied or rejected with an error."""

import json

import gymnasium
import numpy as np
import pytest

import qmaze

HEADER = "state,action,next_state,reward\n"
NEXT_STATE_TYPO = HEADER + (
    "home,walk,park,-5\nhome,bus,statoin,-1\npark,walk,office,-5\nstation,train,office,-50\n"
)
CASE_TYPO = HEADER + "home,walk,park,-5\npark,walk,office,-50\nPark,bus,office,-1\n"
ACCENTED = HEADER + "start,a,café,0\nstart,b,cafè,0\ncafé,x,end,10\ncafè,y,end,-10\n"
THOUSANDS = (
    "state;action;next_state;probability;reward\n"
    "A;risky;win;0,5;1.500\nA;risky;lose;0,5;0\nA;safe;win;1;200\n"
)
TERMINAL_ROW = (
    "state,action,next,prob,reward,terminal\nup,work,up,0.5,4,false\nup,work,off,0.5,2,false\n"
    "up,quit,off,1.0,1,false\noff,,off,1.0,0,true\n"
)
ID_HEADERS = (
    "idstatefrom,idaction,idstateto,probability,reward\n"
    "0,0,1,0.75,1\n0,0,0,0.25,-3\n0,1,2,1,2\n1,0,2,1,5\n1,1,0,1,0\n2,0,2,1,0\n"
)
TRAN_LINES = (
    "states 3\nactions 2\ntran 0 0 1 1 0.75\ntran 0 0 0 -3 0.25\ntran 0 1 2 2 1\n"
    "tran 1 0 2 5 1\ntran 1 1 0 0 1\ntran 2 0 2 0 1\ngamma 0.9\n"
)
THREE_STATE_VALUE = (0.75 * (1 + 0.9 * 5) - 0.25 * 3) / (1 - 0.25 * 0.9)
YAML = "start: a\nterminal: b\ntransitions:\n- {from: a, action: go, to: b, reward: 2}\n"
NESTED = {"go": {"a": {"b": 1.0}}}


@pytest.mark.parametrize(
    ("text", "gamma", "expected"),
    [
        (NEXT_STATE_TYPO.replace("statoin", "station"), 1, -10),
        (NEXT_STATE_TYPO + "statoin,,,\noffice,,,\n", 1, -1),
        (CASE_TYPO.replace("Park", "park"), 1, -6),
        (THOUSANDS.replace("1.500", "1500"), 1, 750),
        (THOUSANDS.replace("1.500", "1500,000"), 1, 750),
        (THOUSANDS.replace("1.500", "1.5000"), 1, 200),
        (THOUSANDS.replace("0,5", "0.5"), 1, 200),
        (TERMINAL_ROW, 0.9, 3 / (1 - 0.45)),
        (ID_HEADERS, 0.9, THREE_STATE_VALUE),
        (TRAN_LINES, 0.9, THREE_STATE_VALUE),
        ("Transitions: week 3\n" + HEADER + "a,go,b,2\n", 1, 2),
        (HEADER + "roomA,go,roomB,1\nroomB,go,roomC,1\n", 1, 2),
        (HEADER + "HHT,go,HTH,1\nHTH,go,THH,1\n", 1, 2),
        ("name: example\n" + YAML, 1, 2),
    ],
)
def test_solve_valid_mdp_returns_hand_computed_value(text, gamma, expected):
    assert qmaze.solve(text, gamma=gamma).verdict.value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ACCENTED.encode("cp1252"), "line 2: byte 0xE9 is not UTF-8"),
        (NEXT_STATE_TYPO, "line 3: 'statoin' has no rows, but 'station' has"),
        (NEXT_STATE_TYPO.replace("statoin", "stasion"), "line 3: 'stasion' has no rows"),
        (CASE_TYPO, "line 4: no transition enters 'Park'"),
        (THOUSANDS, "line 2: the reward '1.500' is ambiguous"),
        (THOUSANDS.replace("0,5", "0.5").replace("1.500", "1,500"), "'1,500' is ambiguous"),
        (HEADER + "# a,old,b,9\na,go,b,1\n", "line 2: this row starts with #"),
        (HEADER + "a,go,b,1\na,run,c,1\nb,,,\n", "line 3: 'c' has no rows"),
        (HEADER + "a,go,b,1\nb,go,a,1\nb,,,\n", "line 3: 'b' is terminal"),
        (HEADER + "a,go,b,1\nb,,b,5\n", "line 3: each action needs a name"),
        ("state,action,next,reward,note\na,go,b,1,500,\n", "line 2: this row has 6 cells"),
        (ID_HEADERS.replace("id", "my"), "unknown column 'mystatefrom'"),
        (YAML.replace("2}", "1,500}"), "thousands separators.$"),
        (YAML.replace("transitions", "transitons"), "Did you mean transitions"),
        ("numStates 12000000\nnumActions 1\nend 1\ntransition 0 0 1 1 1\n", "line 1: .*declared"),
        ("R = [[-1, 0, -1],\n [0, -1, 100],\n [-1, 0, 100]]\n", "An MDP must be a CSV"),
        (json.dumps({"P": NESTED, "R": NESTED}), "An MDP must be a CSV"),
        (json.dumps({"transitions": NESTED, "rewards": NESTED}), "MDP formats are a CSV"),
    ],
)
def test_load_problem_ambiguous_mdp_raises_with_cause(write, content, message):
    with pytest.raises(qmaze.InputError, match=message):
        qmaze.load_problem(write("problem.txt", content))


def test_solve_utf8_names_keeps_states_distinct(write):
    run = qmaze.solve(write("m.csv", ACCENTED.encode()), gamma=0.9)
    assert run.q[0, :2].tolist() == [9, -9]


def test_solve_markdown_table_skips_separator_row():
    text = "| state | action | next_state |\n|---|:-:|---|\n| a | go | b |\n"
    assert qmaze.solve(text).q.shape == (2, 1)


def test_solve_maze_with_transitions_comment_reads_maze():
    assert len(qmaze.solve("# transitions: deterministic\nmaze: |\n  S.\n  .G\n").path) == 3


def test_train_no_reward_column_names_cause():
    with pytest.raises(qmaze.InputError, match="no reward column"):
        qmaze.train("state,action,next_state\na,wait,a\na,go,b\nb,wait,b\nb,go,c\n")


@pytest.mark.parametrize("environment_id", ["FrozenLake-v1", "CliffWalking-v1"])
def test_solve_gymnasium_table_matches_environment(environment_id):
    environment = gymnasium.make(environment_id)
    actual = qmaze.solve(environment.unwrapped.P, gamma=0.9).q
    assert actual == pytest.approx(qmaze.solve(environment, gamma=0.9).q)


@pytest.mark.parametrize(
    "text",
    [
        "state,action,next_state,reward,owner,week\na,go,b,2,me,3\n",
        "owner: me\nweek: 3\n" + YAML,
        YAML.replace("2}", "2, owner: me, week: 3}"),
        "numStates 2\nnumActions 1\nend 1\nowner me\nweek 3\ntransition 0 0 1 2 1\n",
    ],
)
def test_load_problem_unknown_keys_requires_ignore_keys(text):
    with pytest.raises(qmaze.InputError, match="owner,week"):
        qmaze.load_problem(text)
    assert qmaze.solve(qmaze.load_problem(text, ignore_keys="owner,week")).verdict.value == 2


def test_load_problem_unknown_npz_array_requires_ignore_keys():
    np.savez("m.npz", P=[[[0, 1], [0, 1]]], R=[2, 0], week=3)
    with pytest.raises(qmaze.InputError, match="unknown array 'week'"):
        qmaze.load_problem("m.npz")
    assert qmaze.solve(qmaze.load_problem("m.npz", ignore_keys="week")).verdict.value == 2
