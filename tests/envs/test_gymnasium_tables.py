"""Gymnasium environments with a transition table, and `make_env`."""

import sys
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import qmaze

TAXI = max(name for name in gymnasium.registry if name.startswith("Taxi-"))


def test_solve_frozenlake_matches_known_value(cli):
    result = cli("solve gym:FrozenLake-v1 --json").json
    assert result["value"] == pytest.approx(0.542026, abs=1e-6)
    assert result["path"][-1] == "15"
    assert np.load("q.npy")[0].argmax() == 0  # Gymnasium's left


def test_train_cliff_walking_saves_optimal_path(cli):
    result = cli("train gym:CliffWalking-v1 --gamma 1 --seed 0 --json").json
    assert (result["moves"], result["value"], result["optimal"]) == (13, -13, True)
    assert cli("path q.npy --json").json["path"] == ["36", *map(str, range(24, 36)), "47"]


def test_train_taxi_table_is_optimal_in_real_environment():
    q = qmaze.train(f"gym:{TAXI}", gamma=1, seed=0).q
    taxi, returns = gymnasium.make(TAXI).unwrapped, []
    for start in np.flatnonzero(taxi.initial_state_distrib):
        taxi.reset(seed=0)
        taxi.s, total, terminated = start, 0, False
        while not terminated and total > -100:
            _, reward, terminated, *_ = taxi.step(q[taxi.s].argmax())
            total += reward
        returns.append(total)
    assert q.shape == (500, 6)
    assert np.mean(returns) == pytest.approx(7.93, abs=0.005)  # the known optimum


def test_save_run_taxi_preserves_start_distribution():
    qmaze.save_run(qmaze.solve(f"gym:{TAXI}"), "q.npy")
    problem = qmaze.load_run("q.npy").problem
    assert sorted(problem.source.start_distribution) == pytest.approx([0] * 200 + [1 / 300] * 300)
    assert qmaze.load_problem(problem, start="1").source.start_distribution is None


def test_solve_environment_object_finds_shortest_path():
    assert qmaze.solve(gymnasium.make("FrozenLake-v1", is_slippery=False)).moves == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gym:FrozenLak-v1", "FrozenLake"),
        ("gym:FrozenLake-v1 --slip 0.1", "mazes only"),
        ("gym:FrozenLake-v1 --legend 0=wall", "not a maze"),
        ("gym:FrozenLake-v1 --start 5", "terminal"),
    ],
)
def test_train_invalid_gym_arguments_exits_with_error(cli, arguments, message):
    result = cli("train", arguments)
    assert result.code == 2 and message in result.err


def test_train_without_gymnasium_prints_install_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    assert "pip install gymnasium" in cli("train gym:FrozenLake-v1").err
    with pytest.raises(qmaze.InputError, match="pip install"):
        qmaze.make_env("sample:diamond")


@pytest.mark.parametrize("name", ["diamond", "cliff", "frozenlake", "three-states"])
def test_make_env_passes_check_env_without_warnings(name):
    config = "sample:frozenlake" if name == "frozenlake" else None
    with warnings.catch_warnings(action="error"):
        check_env(qmaze.make_env(f"sample:{name}", config))


def test_make_env_step_returns_expected_rewards_and_flags():
    env = qmaze.make_env("...\nSCG\n", max_steps=5, render_mode="ansi")
    assert env.reset()[0] == 3
    steps = [env.step(action)[:4] for action in (3, 0, 3, 3, 1)]
    assert [step[:2] for step in steps] == [(3, -100), (0, -1), (1, -1), (2, -1), (5, 100)]
    assert [step[2:] for step in steps] == [(False, False)] * 4 + [(True, False)]
    env.reset()
    assert [env.step(0)[3] for _ in range(5)] == [False] * 4 + [True]
    assert env.render() == "@..\nSCG\n"
    with pytest.raises(qmaze.InputError, match="0 to 3"):
        env.step(-1)
    with pytest.raises(qmaze.InputError, match="does not use alpha"):
        qmaze.make_env("sample:diamond", alpha=0.5)


def test_make_env_slip_matches_transition_probabilities():
    env = qmaze.make_env("...\n.S.\n..G\n", slip=0.2)
    env.reset(seed=0)
    next_states = [(env.reset(), env.step(0)[0])[1] for _ in range(4000)]
    assert np.bincount(next_states) / 4000 == pytest.approx([0, 0.8, 0, 0.1, 0, 0.1], abs=0.02)


def test_make_env_solved_as_problem_matches_known_value():
    env = qmaze.make_env("sample:frozenlake", "sample:frozenlake")
    assert qmaze.solve(env).verdict.value == pytest.approx(0.542026, abs=1e-6)
