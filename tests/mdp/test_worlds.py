"""Solve and train on gridworlds with published values, and validate world files."""

import json
import math

import numpy as np
import pytest

import qmaze
from qmaze.agents.algorithms.dqn.network import encode_states
from qmaze.errors import InputError
from qmaze.sweeps.grid import compute_fingerprint

UNIT_COST = {"gamma": 1, "goal_reward": -1}
SLIP = UNIT_COST | {"slip": 0.3}
KEY = {"maze": "k.S.D.G", "legend": {"k": {"key": "red"}, "D": {"door": "red"}}}
ROOT_TWO = {"moves": 8, "diagonal_cost": math.sqrt(2)}
# Start state values, from an independent dynamic programming implementation.
KNOWN_VALUES = [
    ("sample:corners", {}, -2),
    ("sample:windy", {}, -15),
    ("sample:windy", {"moves": 8}, -7),
    ("sample:windy", {"moves": 9}, -7),
    ("sample:windy", {"moves": 8, "gusts": "2/3"}, -11.811084),
    ("sample:berkeley-book", {}, 0.490684),
    ("sample:berkeley-bridge", {}, -17.28),
    ("sample:quicksand", {}, -16.062636),
    ("S.G\n", SLIP, -2.857143),
    ("S.G\n", SLIP | {"slip_to": "stay"}, -2.857143),
    ("S.G\n", SLIP | {"slip_to": "any"}, -2.705515),
    ("S.G\n", SLIP | {"slip_to": "others"}, -3.061224),
    (KEY, UNIT_COST, -8),
    ("sample:portal", {}, -3),
    ("sample:food", {}, -6),
    ("sample:coin", {}, 11),
    ("sample:diagonals", {}, -4),
    ("S...\n....\n...G\n", UNIT_COST | ROOT_TWO, -3.828427),
    ("sample:blocking", {}, 0.95**15),
    ("sample:shortcut", {}, 0.95**9),
    ("sample:frozenlake", {}, 0.542026),
]


@pytest.mark.parametrize(("world", "settings", "value"), KNOWN_VALUES)
def test_solve_and_train_match_known_values(world, settings, value):
    solved = qmaze.solve(world, **settings)
    assert solved.q[solved.task.mdp.start].max() == pytest.approx(value, abs=1e-6)
    learned = qmaze.train(world, seed=1, **settings)
    assert learned.optimal
    assert learned.verdict.value == pytest.approx(
        value, rel=0.02 if solved.task.mdp.is_stochastic else 1e-6
    )


@pytest.mark.parametrize(
    "compute_run", [qmaze.solve, lambda world: qmaze.train(world, until="values", seed=1)]
)
def test_gridworld_values_match_sutton_barto(compute_run):
    expected = compute_run("sample:gridworld").q.max(axis=1)[:5]
    assert expected == pytest.approx([21.9775, 24.4194, 21.9775, 19.4194, 17.4775], abs=1e-4)


def run_bellman_backups(world, count, backup):
    task = qmaze.solve(world).task
    values = np.zeros(task.mdp.state_count)
    for _ in range(count):
        values = backup(task.mdp.compute_q_values(values, task.gamma), axis=1)
    return values


@pytest.mark.parametrize(
    ("world", "count", "backup", "expected"),
    [
        ("gridworld", 200, np.mean, [3.3090, 8.7893, 4.4276, 5.3224, 1.4922]),
        ("corners", 3, np.mean, [0, -2.4375, -2.9375, -3]),
        ("corners", 10, np.mean, [0, -6.1380, -8.3524, -8.9673]),
        ("berkeley-book", 3, np.max, [0, 0.5184, 0.7848, 1]),
        ("berkeley-book", 99, np.max, [0.6450, 0.7444, 0.8478, 1, 0.5663, 0, 0.5719, -1]),
    ],
)
def test_bellman_backups_match_published_values(world, count, backup, expected):
    assert run_bellman_backups(f"sample:{world}", count, backup)[: len(expected)] == pytest.approx(
        expected, abs=1e-4
    )


def test_solve_key_world_indexes_states_by_inventory():
    run = qmaze.solve(KEY, **UNIT_COST)
    assert run.q.shape == (14, 4)
    assert (run.q[3].max(), run.q[7 + 3].max()) == (-9, -3)
    assert [col for _, col in run.path] == [2, 1, 0, 1, 2, 3, 4, 5, 6]


def test_solve_on_leave_goal_repeats_last_cell():
    assert qmaze.solve("sample:berkeley-book").path[-2:] == [(0, 3), (0, 3)]


def test_settings_precedence_is_option_config_world(write):
    config = write("c.yaml", "gamma: 0.5\nslip: 0.1")
    settings = qmaze.solve("sample:4x3", config, slip=0).settings
    assert (settings["gamma"], settings["slip"], settings["step_reward"]) == (0.5, 0, -0.04)


def test_solve_auto_gamma_with_large_cost_reaches_goal():
    assert qmaze.solve({"maze": "S~G", "legend": {"~": {"reward": -500}}}).moves == 2


def test_task_changing_world_has_stage_per_grid():
    task = qmaze.solve("sample:blocking").task
    assert [(step, mdp.goal_distances[mdp.start]) for step, mdp in task.stages] == [
        (0, 10),
        (1000, 16),
    ]
    assert task.stages[-1][1] is task.mdp


@pytest.mark.parametrize("name", ["gridworld", "windy", "berkeley-book", "key-door", "blocking"])
def test_resume_saved_world_equals_uninterrupted_run(name):
    settings = {"algorithm": "sarsa", "seed": 1, "epsilon": 0.3, "max_steps": 150, "alpha": 0.5}
    qmaze.save_run(qmaze.train(f"sample:{name}", episodes=8, **settings), "q.npy")
    resumed = qmaze.resume("q.npy", episodes=8)
    uninterrupted = qmaze.train(f"sample:{name}", episodes=16, **settings)
    assert resumed.q.tobytes() == uninterrupted.q.tobytes()
    assert compute_fingerprint(resumed.problem) == compute_fingerprint(uninterrupted.problem)


def test_fingerprint_each_world_field_changes_digest():
    base = {"maze": "Sp.G", "legend": {"p": {"to": [0, 2]}}}
    edits = [
        {},
        {"wind": [0, 1, 0, 0]},
        {"legend": {"p": {"to": [0, 3]}}},
        {"legend": {"p": {"to": [0, 2], "reward": 1}}},
        {"changes": [{"step": 5, "maze": "Sp.G"}]},
        {"changes": [{"step": 6, "maze": "Sp.G"}]},
        {"maze": "Sp#G", "legend": {"p": {"to": [0, 3]}}, "changes": [{"step": 6, "maze": "Sp.G"}]},
    ]
    assert len({compute_fingerprint(qmaze.load_problem(base | edit)) for edit in edits}) == len(
        edits
    )


GRID = "maze: |\n  S.k.\n  .D.G\n"
DOOR_LEGEND = "legend:\n  k: {key: red}\n  D: {door: red}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            GRID + DOOR_LEGEND.replace("key: red", "key: blue"),
            "line 6.*no key 'red'.*'blue'.*Put one",
        ),
        (GRID + "legend:\n  D: free\n  k: {to: z}", "line 6.*'z', which the maze holds 0 times"),
        (GRID + "legend:\n  D: free\n  k: {to: [2, 0]}", r"line 6.*no cell.*\[1, 3\]"),
        (GRID + "legend:\n  D: wall\n  k: {to: D}", "line 6.*which is a wall"),
        (GRID + DOOR_LEGEND + "wind: [0, 1]", "line 7: wind has 2 numbers.*4 columns"),
        (GRID + DOOR_LEGEND + "wind: [0, 1, 0.5, 0]", "line 7: wind holds '0.5'"),
        (GRID + DOOR_LEGEND + "setings: {gamma: 1}", "line 7.*Did you mean settings"),
        (GRID + DOOR_LEGEND + "gamma: 2", "line 7: gamma"),
        (GRID + DOOR_LEGEND + "settings: {alpha: 1}", "line 7: alpha is a training setting"),
        (GRID + DOOR_LEGEND + "settings: {moves: 5}", "line 7: moves.*4, 8 or 9"),
        (GRID + DOOR_LEGEND + "changes:\n- {step: 5, maze: SG}", "line 8: this grid is 1x2"),
        (GRID + DOOR_LEGEND + "changes:\n- {step: 0, maze: SG}", "line 8: step is '0'"),
        (GRID + DOOR_LEGEND + "changes:\n- {step: 5, maze: [Sk.., .D.G]}", "line 8.*other cells"),
        (GRID + "legend:\n  k: {rewrd: 1}", "line 5.*Did you mean reward"),
        (GRID + "legend:\n  k: {once: true}", "line 5.*once needs a reward"),
        (GRID + "legend:\n  k: {key: a, door: a}", "line 5.*key cannot be combined with door"),
        (GRID + "legend:\n  k: {key: a, when: leave}", "line 5.*cannot act on leaving"),
        (GRID + "legend:\n  k: {reward: lots}", "line 5.*'lots' is not a number"),
        (GRID + "legend:\n  k: free", "line 3, column 4.*unknown symbol 'D'"),
        ("maze: |\n  S" + "f" * 30 + "\nlegend:\n  f: food", "line 4.*30 keys.*allows 17"),
        (json.dumps(KEY | {"wind": [1]}, indent=1), "line 11: wind has 1 numbers"),
    ],
)
def test_load_problem_invalid_world_reports_line_and_cause(text, message):
    with pytest.raises(InputError, match=message):
        qmaze.load_problem(text + "\n")


REWARDS = "0 0 0 0 9\n0 X X 0 -4\nS 0 2 0 0\n"
MOUSE = "00100\n10110\n0m00e\n"
GHOST = "%%%%%%%%\n%P...G.%\n%%%%%%%%\n"


@pytest.mark.parametrize(
    ("text", "legend", "settings", "moves", "value"),
    [
        (REWARDS, "number=exit", {"step_reward": 0, "gamma": 0.9}, 6, 5.31441),
        ("S -5 G\n0 -2 0\n", "number=free", UNIT_COST, 4, -5),
        ("S 5 9\n0 0 0\n", "5=free:-100,9=goal:9", {"gamma": 1}, 4, 6),
        (MOUSE, "m=start", UNIT_COST, 3, -3),
        ("%%%%%%%\n%. P..%\n%%%%%%%\n", None, UNIT_COST, 6, -6),
        (GHOST, "G=free", UNIT_COST, 5, -5),
        (GHOST, "G=goal", UNIT_COST, 4, -4),
    ],
)
def test_solve_reward_legend_and_food_have_expected_values(text, legend, settings, moves, value):
    run = qmaze.solve(qmaze.load_problem(text, legend=legend), **settings)
    assert (run.moves, run.verdict.value) == (moves, pytest.approx(value))


@pytest.mark.parametrize(
    ("text", "hint"), [(MOUSE, '"m=KIND"'), (GHOST, '"G=KIND"'), (REWARDS, '"number=exit"')]
)
def test_load_problem_unknown_symbol_hint_uses_placeholder(text, hint):
    with pytest.raises(InputError, match=f"{hint}") as error:
        qmaze.load_problem(text)
    assert "=free" not in str(error.value).replace("number=free", "")


def test_load_problem_repeated_goal_adds_note():
    assert "2 cells hold the goal G" in qmaze.load_problem("G.S.G\n").maze.notes[0]
    assert not qmaze.load_problem("G.S.G\n", legend="G=goal").maze.notes


@pytest.mark.parametrize(
    ("world", "settings", "value"),
    [
        (KEY, UNIT_COST, -8),
        ("sample:coin", {}, 11),
        ("sample:food", {}, -6),
        ("sample:portal", {}, -3),
        ("sample:windy", {"moves": 9}, -7),
        ("sample:berkeley-book", {"slip": 0}, 0.9**5),
        # The shortest path does not have the highest return.
        ({"maze": ["S~~G", "...."], "legend": {"~": {"reward": -3}}}, UNIT_COST, -5),
        ("S...\n....\n...G\n", UNIT_COST | {"moves": 8, "diagonal_cost": 2.5}, -5),
    ],
)
def test_explore_sweep_deterministic_world_is_optimal(world, settings, value):
    run = qmaze.train(world, algorithm="explore-sweep", **settings)
    assert run.optimal and run.verdict.value == pytest.approx(value)


def test_encode_states_coordinates_distinguish_inventories():
    _, features = encode_states("coordinates", qmaze.solve(KEY).task.spec)
    assert len(features) == 10 and np.linalg.matrix_rank(features) == 10


def test_solve_mdp_samples_match_known_values():
    gambler = qmaze.solve("sample:gambler")
    assert gambler.q[51].max() == pytest.approx(0.403098, abs=1e-6)
    left, right = qmaze.solve("sample:maximization-bias").q[0, :2]
    assert (left, right) == pytest.approx((-0.1, 0))


def test_optimistic_value_with_coin_counts_reward_once():
    spec = qmaze.solve("sample:coin").task.spec
    # Goal reward 10, a margin of half the step cost, and coin reward 5 replacing one step's -1.
    assert spec.compute_optimistic_value(1) == 16.5 and not spec.has_cost_free_steps(1)
