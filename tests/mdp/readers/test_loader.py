"""Read an MDP from each supported format."""

import contextlib
import io
import json
import random
from pathlib import Path

import numpy as np
import pytest
import yaml
from mdptoolbox import example
from scipy import sparse

import qmaze
from qmaze import limits
from qmaze.config.loader import load_overrides
from qmaze.mdp.model import GOAL, NONTERMINAL, PIT, WALL
from qmaze.sweeps.request import normalize_problems
from qmaze.utils import fast_yaml
from qmaze.utils.documents import parse_yaml

CSV = "state,action,next,prob,reward\nA,hop,B,1.0,1\nA,quit,C,1.0,2\nB,hop,C,1.0,5\n"
NUMSTATES = """numStates 2
numActions 2
start 0
end 1
transition 0 0 1 2.5 1.0
transition 0 1 0 0.6 0.5
transition 0 1 1 3.0 0.5
mdptype episodic
discount 0.8
"""
CORRIDOR = {
    "start": "b",
    "terminal": ["c"],
    "gamma": 0.5,
    "transitions": [
        {"from": "b", "action": "right", "to": "c", "reward": 4},
        {"from": "b", "action": "left", "to": "a"},
        {"from": "a", "action": "right", "to": "b"},
    ],
}
P, R = example.forest()
FOREST = [26.244, 29.484, 33.484]  # from pymdptoolbox's manual, at gamma 0.9


def load_mdp(source):
    return qmaze.load_problem(source).source


def compute_values(source, **settings):
    return qmaze.solve(source, **settings).q.max(axis=1).tolist()


def serialize_npz(**arrays):
    stream = io.BytesIO()
    np.savez_compressed(stream, **arrays)
    return stream.getvalue()


@pytest.mark.parametrize(
    "serialize", [dict, yaml.safe_dump, lambda document: json.dumps(document, indent="\t")]
)
def test_document_name_lists_and_layout_define_indices(serialize):
    order = {"states": ["a", "b", "rock", "c"], "actions": ["left", "right"]}
    problem = serialize(CORRIDOR | order | {"layout": [["a", "b"], [None, "c"]]})
    assert qmaze.solve(problem).q.tolist() == [[-np.inf, 2], [1, 4], [0, 0], [0, 0]]
    mdp = load_mdp(problem)
    assert mdp.kind.tolist() == [NONTERMINAL, NONTERMINAL, WALL, GOAL]
    assert mdp.layout.state_grid.tolist() == [[0, 1], [-1, 3]]
    assert mdp.layout.moves == ((0, -1), (0, 1))


def test_encode_names_consecutive_integers_are_indices():
    transitions = [(2, 1, 0, 7), (2, 0, 1, 0), (1, 1, 0, 3)]
    keys = ("from", "action", "to", "reward")
    problem = {
        "start": 2,
        "terminal": 0,
        "transitions": [dict(zip(keys, transition, strict=True)) for transition in transitions],
    }
    table = "s,a,s',r\n" + "".join("{},{},{},{}\n".format(*row) for row in transitions)
    for source in (problem, yaml.safe_dump(problem), table):
        assert qmaze.solve(source, gamma=1).q.tolist() == [[0, 0], [-np.inf, 3], [3, 7]]


def test_document_tuple_states_are_joined_names():
    transition = {"from": (0, 0), "action": "right", "to": (0, 1)}
    problem = {"start": (0, 0), "terminal": {(0, 1)}, "transitions": [transition | {"reward": 1}]}
    assert qmaze.solve(problem).path == ["0,0", "0,1"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"states": ["a", "b"]}, "transition 1: 'c' is not among the states"),
        ({"states": ["a", "b", "c", "a"]}, "'a' more than once"),
        ({"actions": 2}, "list of names"),
        ({"layout": ["a b", "c"]}, "row 2 has 1 cells"),
        ({"layout": "a b\nd c"}, "row 2 names 'd'"),
        ({"layout": [["a", "a"]]}, "more than once"),
        ({"states": ["a", "b", "c", "d"], "start": "d"}, "'d' has no actions"),
        ({"transitions": [{"from": "b", "action": [], "to": "c"}]}, "action needs a name"),
    ],
)
def test_document_invalid_field_raises(change, message):
    with pytest.raises(qmaze.InputError, match=message):
        load_mdp(CORRIDOR | change)


def test_merge_outcomes_duplicates_sum_probabilities():
    rows = "A,go,B,1/4,1\nA,go,A,1/4,0\nA,go,B,1/4,1\nA,go,B,1/4,2\nA,go,A,0,9\n"
    mdp = load_mdp(CSV.splitlines()[0] + "\n" + rows)
    assert mdp.probability[0, 0].tolist() == [0.5, 0.25, 0.25]
    assert (mdp.next_state[0, 0].tolist(), mdp.reward[0, 0].tolist()) == ([1, 0, 1], [1, 0, 2])


def test_json_document_preserves_names_and_rejects_duplicate_keys(write):
    transition = {"from": "\N{MOUSE}", "action": "go", "to": "1.50", "reward": 1e-3}
    text = json.dumps(
        {"start": "\N{MOUSE}", "terminal": 1.5, "pits": None, "transitions": [transition]}
    )
    assert "\\ud83d" in text
    assert qmaze.solve(write("m.json", text.replace("1.5,", "1.50,"))).path == ["\N{MOUSE}", "1.50"]
    with pytest.raises(qmaze.InputError, match="'start' is given twice"):
        load_mdp(write("m.json", text.replace('"pits"', '"start"')))


def test_json_document_100_000_transitions_loads(write):
    transitions = [{"from": n, "action": 0, "to": n + 1} for n in range(100_000)]
    mdp = load_mdp(
        write("m.json", json.dumps({"start": 0, "terminal": 100_000, "transitions": transitions}))
    )
    assert mdp.next_state.ravel().tolist() == [*range(1, 100_001), 100_000]


def test_yaml_merge_keys_are_applied(write):
    text = "start: a\nterminal: b\ntransitions:\n- &go {from: a, action: go, to: b, reward: 1}\n"
    assert qmaze.solve(text + "- {action: run, <<: [{reward: 2}, *go]}").q[0].tolist() == [1, 2]
    assert load_overrides(write("c.yaml", "<<: {alpha: 1, gamma: 1}\ngamma: 0"), {}) == {
        "alpha": 1,
        "gamma": 0,
    }


@pytest.mark.parametrize("flow", [None, False])
def test_fast_yaml_mutated_text_matches_parser_or_returns_none(flow, monkeypatch):
    monkeypatch.setattr(fast_yaml, "MIN_TEXT_LENGTH", 0)
    transitions = [{"from": "0", "action": "go-on", "to": n, "reward": -1e-05} for n in range(3)]
    document = {"start": 0, "transitions": transitions, "pits": [2]}
    original = yaml.dump(document, default_flow_style=flow, sort_keys=False)
    rng, parsed_count = random.Random(0), 0
    assert fast_yaml.parse_flat_list_document(original, "transitions", "m", 1000) == parse_yaml(
        original, "m"
    )
    for _ in range(1500):
        text = mutate_text(original, rng)
        with contextlib.suppress(qmaze.InputError):
            fast_result = None
            fast_result = fast_yaml.parse_flat_list_document(text, "transitions", "m", 1000)
        if fast_result:
            assert fast_result == parse_yaml(text, "m"), text
            parsed_count += 1
    assert parsed_count > 50


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.replace("\n", "\r\n").encode("utf-16"),
        "My MDP;;;;\n" + CSV.replace(",", ";").replace(".", ",") + ";;;;\n",
        "```csv\n" + CSV.replace("\n", ",note\n") + "```\n",
        CSV.replace(",", "\t").replace("next", "Next State"),
        '"","from","action","to","reward"\n"1","A","hop","B",1\n"2","A","quit","C",2\n'
        '"3","B","hop","C",5\n"4","C","hop","C",0\n',
        "s, a, s', r, done\nA, hop, B, 1, False\nA, quit, C, 2, True\nB, hop, C, 5, True\n"
        "C, hop, A, -1, False",
    ],
)
def test_csv_each_dialect_has_expected_solution(write, content):
    run = qmaze.solve(write("t.csv", content), gamma=0.9)
    assert (run.verdict.value, run.path) == (1 + 0.9 * 5, ["A", "B", "C"])


def test_find_pits_zero_reward_below_maximum_is_pit():
    mdp = load_mdp("state,action,next,reward\nA,a,best,9\nA,b,good,1\nA,c,hole,0\n")
    assert mdp.kind.tolist() == [NONTERMINAL, GOAL, GOAL, PIT]


def test_numstates_episodic_and_continuing_have_expected_values():
    assert compute_values(NUMSTATES) == pytest.approx([(0.3 + 1.5) / (1 - 0.4), 0])
    continuing_text = (
        "numStates 3\nnumActions 1\nend -1\ntransition 1 0 1 2 1\ncontinuing\ndiscount  0.5"
    )
    assert qmaze.solve(continuing_text).verdict.value == pytest.approx(4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace("reward", "rewrd"), "unknown column 'rewrd'"),
        (CSV.replace("next", "reward"), "repeats"),
        ("state,action,reward\nA,hop,1\n", "next_state is missing"),
        (CSV.replace("1.0,2", "1,0,2"), "line 3: this row has 6 cells"),
        (CSV.replace("1.0,5", "0.5,5"), "line 4: .*sum to 0.5"),
        (CSV.replace("hop,B", "hop,b"), "line 2: 'b' has no rows, but 'B' has"),
        ("gamma,0.5\n" + CSV, "line 1: .*would not be used"),
        (NUMSTATES.replace("0 1 0 0.6", "0 1 2 0.6"), "line 6: '2' is not among the states"),
        (NUMSTATES.replace(" 2.5", ""), "line 5: write transition"),
        (NUMSTATES.replace("end 1", "end -1"), "'1' has no actions"),
        (NUMSTATES.replace("discount", "discont"), "Did you mean discount"),
        (NUMSTATES.replace("s 2", "s 9999999"), "limit"),
        (
            "discount: 0.5\nstates: dry wet\nactions: stay\n\nT: stay\n0.0 1.0\n0.0 1.0\n",
            "Cassandra",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_load_invalid_file_raises_with_cause(text, message):
    with pytest.raises(qmaze.InputError, match=message):
        load_mdp(text)


# R broadcast to shape (action, state, next state).
BY_NEXT_STATE = np.repeat(R.T[:, :, None], 3, axis=2)


@pytest.mark.parametrize(
    "pair",
    [
        (P, R),
        [P.tolist(), R.tolist()],
        (tuple(P), BY_NEXT_STATE),
        (list(map(sparse.csr_matrix, P)), sparse.csr_matrix(R)),
        (list(map(sparse.coo_array, P)), list(map(sparse.csr_array, BY_NEXT_STATE))),
        (np.array([*map(sparse.csr_matrix, P)], object), [R[:, :1], R[:, 1:]]),
    ],
)
def test_arrays_each_shape_has_published_values(pair):
    assert compute_values(pair, gamma=0.9) == pytest.approx(FOREST)


def test_arrays_absorbing_state_is_terminal_and_not_start():
    transitions = np.array([[[1, 0, 0], [0, 0, 1], [1, 0, 0]]])
    run = qmaze.solve((transitions, np.array([0, 1, 2])), gamma=1)
    assert (run.path, run.verdict.value) == (["1", "2", "0"], 3)


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ((P.transpose(1, 0, 2), R), "transpose"),
        ((P, R.T), r"requires \(3, 2\)"),
        ((P, list(R.T)), "by state or by next state"),
        ((np.zeros((10**7, 0, 0)), R), "P must have the shape"),
        ((P / 2, R), "sum to 0.5"),
        ((-P, R), "is -0.1"),
        ((P, R * np.nan), "finite"),
        ((P, None), "must hold numbers"),
        ((P * [[1], [1], [0]], R), "state 2 has a reward"),
    ],
)
def test_arrays_invalid_shape_or_value_raises(pair, message):
    with pytest.raises(qmaze.InputError, match=message):
        load_mdp(pair)


def test_npz_requires_named_numeric_arrays(write):
    run = qmaze.solve(write("f.npz", serialize_npz(P=P, R=R, gamma=0.9, start=2)))
    assert run.verdict.value == pytest.approx(FOREST[2])
    with pytest.raises(qmaze.InputError, match="P=P"):
        load_mdp(write("f.npz", serialize_npz(arr_0=P, arr_1=R)))
    with pytest.raises(qmaze.InputError, match="Python objects"):
        load_mdp(write("f.npz", serialize_npz(P=np.array([print]), R=R)))


def test_check_mdp_size_over_limit_names_largest_pair(monkeypatch):
    monkeypatch.setattr(limits, "MAX_OUTCOMES", 17)
    rows = "".join(f"B,jump,{state},1/3,0\n" for state in "ABC")
    with pytest.raises(qmaze.InputError, match=r"x 3 outcomes .* 'jump' in 'B'"):
        load_mdp(CSV + rows)


def mutate_text(text, rng):
    pieces = [*"{}[]:,;-#'\"\t\n |.0", "  ", "- ", "1e999", "-1", "null", "\x00", "é", ""]
    for _ in range(rng.randint(1, 2)):
        index = rng.randrange(len(text))
        text = text[:index] + rng.choice(pieces) + text[index + rng.choice([0, 1, 1, 5]) :]
    return text


@pytest.mark.parametrize(
    "original",
    [
        CSV,
        NUMSTATES,
        json.dumps(CORRIDOR | {"states": ["a", "b", "c"], "layout": [["a", "b", "c"]]}),
        serialize_npz(P=P, R=R).decode("latin-1"),
    ],
    ids=["csv", "numstates", "json", "npz"],
)
def test_load_problem_corrupt_mdp_loads_or_raises_input_error(original):
    rng, loaded_count = random.Random(2), 0
    for _ in range(200):
        Path("m").write_bytes(mutate_text(original, rng).encode("latin-1"))
        with contextlib.suppress(qmaze.InputError):
            loaded_count += bool(load_mdp("m"))
    assert 0 < loaded_count < 200


def test_sweep_array_pair_is_one_problem():
    sweep = qmaze.sweep((P, R), episodes=2, seeds=1, jobs=1)
    assert sweep.mazes == ["arrays"]
    inputs = [(P, R)], [(P, R), (P, -R)], (P[0], P[1])
    assert [len(normalize_problems(problems)) for problems in inputs] == [1, 2, 2]


def test_load_overrides_null_selects_default(write):
    config = write("c.yaml", "seed: null\nalpha: ~\nmax_steps: null\n")
    assert load_overrides(config, {"gamma": None}) == {"max_steps": None}
    with pytest.raises(qmaze.InputError, match="not a number"):
        load_overrides(None, {"step_reward": "none"})
