"""The linear and exponential epsilon schedules, against their closed forms."""

import numpy as np
import pytest

import qmaze
from tests.helpers.reference import make_mdp_text

SELF_LOOP = make_mdp_text([("s0", "go", "s0", 1, 1)], gamma=0.5)
BOUNDS = {"epsilon": 0.9, "epsilon_min": 0.1, "seed": 1}
SCHEDULES = [
    ({"epsilon_decay_rate": 0.05}, lambda time: 0.1 + 0.8 * np.exp(-0.05 * time)),
    ({"epsilon_decay_duration": 30}, lambda time: np.interp(time, [0, 30], [0.9, 0.1])),
]
EACH_SCHEDULE = pytest.mark.parametrize(("schedule", "compute_epsilon"), SCHEDULES)
EACH_AGENT = pytest.mark.parametrize("algorithm", ["q-learning", "dqn"])


@EACH_AGENT
@EACH_SCHEDULE
@pytest.mark.parametrize(("decay_per", "decays_per_episode"), [("episode", 1), ("step", 2)])
def test_schedule_logged_epsilon_matches_closed_form(
    algorithm, schedule, compute_epsilon, decay_per, decays_per_episode
):
    settings = BOUNDS | schedule | {"algorithm": algorithm, "decay_per": decay_per}
    run = qmaze.train(SELF_LOOP, episodes=50, max_steps=2, **settings)
    assert run.log.epsilon == pytest.approx(compute_epsilon(decays_per_episode * np.arange(50)))
    assert "epsilon_decay" not in run.settings


def test_linear_schedule_without_bounds_goes_from_one_to_exactly_zero():
    epsilon = qmaze.train("sample:diamond", epsilon_decay_duration=10, episodes=12).log.epsilon
    assert epsilon[:10] == pytest.approx(1 - np.arange(10) / 10)
    assert epsilon[10:].tolist() == [0, 0]


@EACH_AGENT
@EACH_SCHEDULE
def test_schedule_resumed_run_equals_uninterrupted_run(algorithm, schedule, compute_epsilon):
    settings = BOUNDS | schedule | {"algorithm": algorithm}
    qmaze.save_run(qmaze.train("sample:diamond", episodes=10, **settings), "half.npy")
    resumed = qmaze.resume("half.npy", episodes=30)
    assert resumed.log.epsilon == pytest.approx(compute_epsilon(np.arange(40)))
    assert resumed.q.tobytes() == qmaze.train("sample:diamond", episodes=40, **settings).q.tobytes()


@EACH_AGENT
def test_trace_linear_schedule_stops_exploring(cli, algorithm):
    command = f"trace sample:diamond --algorithm {algorithm} --seed 1 --steps 30 --json"
    steps = cli(command, "--epsilon 1 --epsilon-decay-duration 8 --decay-per step").json["steps"]
    assert steps[0]["choice"] == "explored"
    assert "explored" not in {step["choice"] for step in steps[8:]}


def test_gymnasium_defaults_explicit_schedule_replaces_decay_factor():
    pytest.importorskip("gymnasium")
    run = qmaze.train("gym:Blackjack-v1", episodes=20, epsilon_decay_duration=10, eval_episodes=2)
    assert run.log.epsilon == pytest.approx(np.interp(np.arange(20), [0, 10], [1, 0.1]))


def test_sarsa_schedule_reaching_zero_keeps_stopping_criterion():
    run = qmaze.train("sample:diamond", algorithm="sarsa", epsilon_decay_duration=20, seed=1)
    assert run.settings["until"] == "path" and run.optimal


def test_train_two_schedules_raises():
    with pytest.raises(qmaze.InputError, match="epsilon_decay and epsilon_decay_rate are mutually"):
        qmaze.train("sample:diamond", epsilon_decay=0.99, epsilon_decay_rate=0.01)


@EACH_SCHEDULE
def test_sweep_schedule_results_equal_train(schedule, compute_epsilon):
    settings = BOUNDS | schedule | {"episodes": 40}
    rows = list(qmaze.sweep("sample:diamond", seeds=130, jobs=1, **settings).rows())
    for row in (rows[0], rows[-1]):
        run = qmaze.train("sample:diamond", **settings | {"seed": row["seed"]})
        assert run.log.epsilon == pytest.approx(compute_epsilon(np.arange(40)))
        assert row["steps"] == run.cost.steps
