"""Results match hand calculations and published values."""

import numpy as np
import pytest

import qmaze
from tests.helpers.reference import (
    DIAMOND_PATH,
    STEPS,
    compute_q_star,
    make_maze_text,
    make_mdp_text,
)

DIAMOND_START_Q = [37.351393, 42.612659, 37.351393, 37.351393]
parametrize_methods = pytest.mark.parametrize("method", ["value", "policy"])


@pytest.mark.parametrize("config", [None, "sample:textbook"])
def test_train_diamond_finds_shortest_path(config):
    run = qmaze.train("sample:diamond", config, seed=1)
    assert run.optimal
    assert run.path == DIAMOND_PATH


def test_train_diamond_defaults_converge_to_q_star():
    run = qmaze.train("sample:diamond", seed=2)
    assert run.q[0] == pytest.approx(DIAMOND_START_Q, abs=1e-6)
    assert run.q == pytest.approx(compute_q_star(run.problem.maze.cells, 0.9), abs=1e-6)


def test_train_long_textbook_run_converges_to_q_star():
    run = qmaze.train("sample:diamond", "sample:textbook", episodes=20_000, seed=3)
    assert run.q[0] == pytest.approx(DIAMOND_START_Q, abs=1e-6)


def test_trace_three_states_matches_hand_calculation(cli):
    result = cli("trace sample:three-states --actions a0,a0,a1 --alpha 0.5 --gamma 0.9 --json")
    assert result.json["q"] == [[-0.5, 1.0], [1.5, 0], [0, 0]]


@parametrize_methods
def test_solve_three_states_matches_hand_calculation(method):
    q = qmaze.solve("sample:three-states", method=method).q
    assert q == pytest.approx(np.array([[1.7, 2], [3, 2.8], [0, 0]]))


@parametrize_methods
@pytest.mark.parametrize(("name", "moves", "value"), [("cliff", 13, -13), ("dyna", 14, 0.513342)])
def test_solve_sutton_barto_mazes_matches_known_values(name, moves, value, method):
    run = qmaze.solve(f"sample:{name}", f"sample:{name}", method=method)
    assert (run.moves, run.optimal, run.status) == (moves, True, "done")
    assert run.verdict.value == pytest.approx(value, abs=1e-6)
    assert run.q[run.task.mdp.start].max() == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize(("algorithm", "reward"), [("q-learning", -50), ("sarsa", -28)])
def test_train_cliff_walking_matches_published_returns(algorithm, reward):
    runs = [
        qmaze.train("sample:cliff", "sample:cliff", algorithm=algorithm, seed=seed)
        for seed in range(40)
    ]
    assert np.mean([run.log.reward[400:] for run in runs]) == pytest.approx(reward, abs=4)


@pytest.mark.parametrize(("planning", "low", "high"), [(0, 170, 450), (5, 17, 32), (50, 15, 22)])
def test_train_dyna_maze_matches_published_episode_lengths(planning, low, high):
    settings = {"planning_steps": planning, "episodes": 5}
    runs = [qmaze.train("sample:dyna", "sample:dyna", seed=seed, **settings) for seed in range(30)]
    assert low < np.mean([run.log.steps[4] for run in runs]) < high
    assert all(run.cost.updates == (1 + planning) * run.cost.steps for run in runs)


@parametrize_methods
def test_solve_continuing_gridworld_matches_published_values(method):
    def get_transition(row, col, row_offset, col_offset):
        if (row, col) in ((0, 1), (0, 3)):
            return ("s41", 10) if col == 1 else ("s23", 5)
        is_inside = 0 <= row + row_offset < 5 and 0 <= col + col_offset < 5
        return (f"s{row + row_offset}{col + col_offset}", 0) if is_inside else (f"s{row}{col}", -1)

    transitions = [
        (f"s{row}{col}", action, *get_transition(row, col, *step), 1)
        for row in range(5)
        for col in range(5)
        for action, step in zip("udlr", STEPS, strict=True)
    ]
    text = make_mdp_text(transitions, start="s00", gamma=0.9)
    for run in (qmaze.solve(text, method=method), qmaze.train(text, seed=1)):
        top_row_values = [run.q[run.problem.resolve_state(f"s0{col}")].max() for col in range(5)]
        assert top_row_values == pytest.approx(
            [21.9775, 24.4194, 21.9775, 19.4194, 17.4775], abs=1e-4
        )
        assert run.optimal


@parametrize_methods
def test_solve_russell_norvig_matches_published_values(method):
    values = qmaze.solve("sample:4x3", "sample:4x3", method=method).q.max(axis=1)
    expected = [0.8116, 0.8678, 0.9178, 0, 0.7616, 0, 0.6603, 0, 0.7053, 0.6553, 0.6114, 0.3879]
    assert values == pytest.approx(expected, abs=1e-4)


@parametrize_methods
def test_solve_frozenlake_matches_known_value(method):
    run = qmaze.solve("sample:frozenlake", "sample:frozenlake", method=method)
    assert run.q[0].max() == pytest.approx(0.542026, abs=1e-6)
    assert run.q[0].argmax() == 2  # left, into the edge
    assert run.path[-1] == (3, 3)


def test_cliff_transition_returns_to_start_without_terminating():
    for function in (qmaze.solve, qmaze.train):
        assert function(make_maze_text(".../SCG"), goal_reward=-1, gamma=1).q[3].tolist() == [
            -4,
            -5,
            -5,
            -104,
        ]


def test_train_non_square_maze_returns_row_column_path():
    assert qmaze.train(make_maze_text("S#..G/...#.")).path == [
        *[(0, 0), (1, 0), (1, 1), (1, 2), (0, 2), (0, 3), (0, 4)]
    ]
