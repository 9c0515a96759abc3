"""DQN through the CLI and the Python API."""

from pathlib import Path

import numpy as np
import pytest

import qmaze
from qmaze.errors import InputError
from qmaze.maze.generator import generate
from qmaze.tasks.loader import load_problem
from qmaze.tasks.task import build_task
from qmaze.training.config_resolver import resolve_config
from qmaze.training.factory import create_trainer
from qmaze.training.trainer import Pause

DIAMOND = [(0, 0), (1, 0), (2, 0), (2, 1), (2, 2), (3, 2), (3, 3), (3, 4), (4, 4)]
# All rewards are negative, so an unavailable action with value 0 would be greedy.
MASKED_MDP = """
gamma: 0.9
start: a
terminal: [end]
transitions:
  - {from: a, action: walk, to: b, reward: -1}
  - {from: a, action: jump, to: end, reward: -9}
  - {from: b, action: swim, to: end, reward: -2}
"""


def train_dqn(problem="sample:diamond", config=None, **settings):
    return qmaze.train(problem, config, **{"algorithm": "dqn", "seed": 1} | settings)


def build_config(problem, **settings):
    overrides = {"algorithm": "dqn", "seed": 1} | settings
    return resolve_config(build_task(load_problem(problem), overrides), overrides)


def test_dqn_every_seed_finds_diamond_path():
    runs = [train_dqn(seed=seed) for seed in range(20)]
    assert all(run.path == DIAMOND for run in runs)
    assert len({run.q.tobytes() for run in runs}) == 20


@pytest.mark.parametrize(
    ("problem", "settings"),
    [
        (generate(11, 11, seed=7), {}),
        (generate(21, 21, seed=7, style="branches", loops=0.1), {}),
        (generate(11, 11, seed=7, style="obstacles"), {"encoding": "coordinates"}),
        ("sample:diamond", {"double": True, "hidden": "20x30x10", "until": "policy"}),
        ("sample:diamond", {"learning_rate": 0.001}),
        ("sample:diamond", {"epsilon": 0.1}),
        ("sample:diamond", {"step_reward": -1e-6, "goal_reward": 1e-4}),
        ("sample:diamond", {"config": "sample:textbook-dqn", "episodes": 200}),
        ("sample:cliff", {"goal_reward": -1, "gamma": 1}),
        ("...G\n.#.H\nS...\n", {"slip": 0.2}),
    ],
)
def test_dqn_varied_settings_reach_optimal_policy(problem, settings):
    run = train_dqn(problem, **settings)
    assert run.optimal and run.status == "done"


def test_dqn_table_is_in_unscaled_reward_units():
    run = train_dqn("sample:three-states", until="values")
    assert run.settings["reward_scale"] != 1
    assert run.q == pytest.approx(np.array([[1.7, 2], [3, 2.8], [0, 0]]), abs=0.03)


def test_dqn_unavailable_actions_are_masked():
    run = train_dqn(MASKED_MDP, episodes=2000)
    unavailable = -np.inf
    assert run.q[:2] == pytest.approx(
        np.array([[-2.8, -9, unavailable], [unavailable, unavailable, -2]]), abs=0.05
    )
    assert (run.checkpoint["visits"][:2] > 0).tolist() == [
        [True, True, False],
        [False, False, True],
    ]


def test_dqn_command_saves_plain_q_table(cli):
    result = cli("train sample:diamond --algorithm dqn --seed 1")
    assert result.code == 0 and "Loss" in result.out and "8 moves" in result.out
    q = np.load("q.npy")
    assert (q.shape, q.dtype) == ((25, 4), np.float64)
    assert not q[[1, 24]].any()  # a wall, and the goal
    losses = np.genfromtxt("q.episodes.csv", delimiter=",", names=True)["loss"]
    assert (losses > 0).all()
    assert cli("path q.npy --json").json["path"] == [list(cell) for cell in DIAMOND]


def test_dqn_saved_settings_reproduce_run():
    first = train_dqn()
    assert qmaze.train("sample:diamond", **first.settings).q.tobytes() == first.q.tobytes()


@pytest.mark.parametrize("settings", [{}, {"double": True, "slip": 0.1, "warmup": 40}])
def test_dqn_resumed_run_equals_uninterrupted_run(settings):
    qmaze.save_run(train_dqn(episodes=500, **settings), "half.npy")
    resumed, uninterrupted = (
        qmaze.resume("half.npy", episodes=500),
        train_dqn(episodes=1000, **settings),
    )
    assert resumed.q.tobytes() == uninterrupted.q.tobytes()
    assert resumed.log.loss.tolist() == uninterrupted.log.loss.tolist()


def test_dqn_result_is_independent_of_chunk_size():
    paused = create_trainer(build_config("sample:diamond"))
    while not paused.status:
        paused.run_chunk(Pause(steps=paused.step_count + 7))
    run, uninterrupted = paused.build_run(), train_dqn()
    assert run.q.tobytes() == uninterrupted.q.tobytes()
    assert run.log.loss.tolist() == uninterrupted.log.loss.tolist()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("replay.state", 25),
        ("replay.next_state", -1),
        ("replay.action", 4),
        ("steps", -5),
        ("weights", np.nan),
        ("adam.square", -1),
    ],
)
def test_dqn_corrupt_checkpoint_raises(name, value):
    run = train_dqn(episodes=2)
    run.checkpoint[name][0] = value
    with pytest.raises(InputError, match="corrupt"):
        qmaze.resume(run, episodes=1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("sample:diamond --warmup 5000 --episodes 3", "never be trained"),
        ("sample:diamond --warmup 500 --episodes 1 --max-steps none", "never be trained"),
        ("sample:diamond --warmup 500 --step-budget 500", "never be trained"),
        ("sample:diamond --learning-rate 1 --reward-scale 0.01 --hidden 99x99x99x99", "diverged"),
        ("sample:diamond --hidden 2048x2048x2048x2048x2048x2048", "smaller hidden layers"),
        ("sample:diamond --reward-scale 1e12 --goal-reward 1e12", "32-bit"),
        ("sample:diamond --alpha 0.1", "does not use alpha"),
        ("sample:diamond --epsilon 0.1 --epsilon-min 0.2", "must not exceed"),
        ("sample:three-states --encoding coordinates", "for mazes only"),
    ],
)
def test_dqn_invalid_settings_fail_without_output_files(cli, arguments, cause):
    result = cli("train --algorithm dqn --seed 1", arguments)
    assert result.code == 2 and cause in " ".join(result.err.split())
    assert not list(Path().iterdir())


def test_dqn_nan_weights_end_unlimited_episode():
    trainer = create_trainer(
        build_config("sample:diamond", max_steps=None, epsilon=0.0, episodes=5)
    )
    trainer.agent.weights[-10:] = np.nan
    with pytest.raises(InputError, match="diverged by step 1:"):
        trainer.run()


def test_dqn_does_not_stop_before_first_update():
    assert all(train_dqn("SG\n", seed=seed, warmup=300).cost.updates > 0 for seed in range(12))


def test_dqn_large_maze_or_low_gamma_warns():
    assert (
        "A tabular algorithm is much faster"
        in build_config(generate(101, 101, seed=1)).warnings[-1]
    )
    assert "leave gamma on auto" in build_config(generate(21, 21, seed=1), gamma=0.9).warnings[-1]
    assert not build_config(generate(31, 31, seed=1)).warnings


def test_dqn_zero_epsilon_is_optimistic_with_warning():
    config = build_config("sample:diamond", epsilon=0.0)
    assert config.settings["q_init"] > 100
    assert "stops exploring too early" in config.warnings[-1]


def test_dqn_trace_matches_td_equation(cli):
    command = "trace sample:three-states -c sample:textbook-dqn --seed 1 --actions a0"
    initial_q = np.array(cli(command, "--json --warmup 9").json["q"])
    result = cli(command, "--json").json
    (step,) = result["steps"]
    target = -1 + 0.9 * initial_q[1].max()
    assert [step["prediction"], step["target"]] == pytest.approx(
        [initial_q[0, 0], target], abs=1e-6
    )
    assert step["squared_error"] == pytest.approx((target - initial_q[0, 0]) ** 2, 1e-5)
    assert step["loss"] == pytest.approx(step["squared_error"], 1e-5)
    assert step["new_prediction"] == pytest.approx(result["q"][0][0])
    assert step["target"] < step["prediction"] > step["new_prediction"]
    text = cli(command).out
    assert f"prediction Q(s0, a0) = {initial_q[0, 0]:.6g}" in text
    assert "target -1 + 0.9 * " in text and "squared error [" in text


def test_dqn_trace_table_equals_trained_table(cli):
    settings = "sample:diamond --algorithm dqn --seed 3 --epsilon 0.5 --q-init 0 --target-sync 7"
    steps = cli("train", settings, "--episodes 2 --max-steps 30 --json").json["steps"]
    traced = cli("trace", settings, "--max-steps 30 --json --steps", steps).json
    assert traced["q"] == np.load("q.npy").tolist()
    assert {step["choice"] for step in traced["steps"]} == {"greedy", "explored"}


def test_dqn_without_jit_matches_compiled_run(spawn):
    arguments = "train sample:diamond --algorithm dqn --hidden 16x16 --steps 20 --seed 1 -o q.npy"
    assert spawn(arguments, env={"NUMBA_DISABLE_JIT": "1"}).wait() in (0, 1)
    compiled = qmaze.train("sample:diamond", algorithm="dqn", hidden="16x16", steps=20, seed=1)
    assert np.load("q.npy") == pytest.approx(compiled.q, abs=1e-3)
