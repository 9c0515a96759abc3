"""DQN and linear agents on observation vectors, through the public API and the CLI."""

import json
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation, TransformReward

import qmaze
from qmaze.errors import InputError
from qmaze.tasks.loader import load_problem
from qmaze.tasks.task import build_task
from qmaze.training.config_resolver import resolve_config
from qmaze.training.factory import create_trainer
from qmaze.training.target_return import compute_target_excess
from qmaze.training.trainer import Callback, Pause

SHORT_DQN = {"algorithm": "dqn", "seed": 0, "warmup": 100, "replay_size": 500}


class SignEnv(gymnasium.Env):
    """One step. Reward is 1 for action 6 if the observation is positive, else for action 5."""

    action_space = spaces.Discrete(2, start=5)
    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.value = self.np_random.choice([-1, 1]) * self.np_random.uniform(0.5, 1)
        return np.array([self.value]), {}

    def step(self, action):
        return np.zeros(1), float((action == 6) == (self.value > 0)), True, False, {}


class MaskedEnv(SignEnv):
    """Only the action with reward 0 is available."""

    def action_masks(self):
        return [self.value > 0, self.value < 0]


class EndlessEnv(SignEnv):
    """A reward of 1 at each step. After `valid_steps` in total, observations are NaN."""

    def __init__(self, valid_steps=np.inf):
        self.valid_steps = valid_steps

    def step(self, action):
        self.valid_steps -= 1
        return np.array([self.value if self.valid_steps > 0 else np.nan]), 1.0, False, False, {}


def extract_sign_features(observation, action):
    return np.array([1.0, observation[0] * (1 if action == 6 else -1)])


def create_sign_trainer(**settings):
    return create_trainer(resolve_config(build_task(load_problem(SignEnv()), {}), settings))


def test_train_cartpole_defaults_reach_threshold_and_save_no_table(tmp_path):
    run = qmaze.train("gym:CartPole-v1", seed=1)
    assert (run.settings["algorithm"], run.settings["target_return"]) == ("dqn", 475)
    assert (run.status, run.q, run.optimal) == ("done", None, None)
    qmaze.save_run(run, tmp_path / "q.npy")
    assert np.load(tmp_path / "q.npy").size == 0
    assert qmaze.evaluate(tmp_path / "q.npy", episodes=10, seed=5).mean_return >= 450
    assert "500" in run._repr_html_()
    assert run.plot().axes


@pytest.mark.parametrize(
    "settings",
    [
        SHORT_DQN,
        {"algorithm": "sarsa-lambda"},
        {"algorithm": "q-learning", "features": extract_sign_features},
    ],
    ids=["dqn", "tiles", "function"],
)
def test_predict_after_loading_returns_environment_actions(settings, tmp_path):
    run = qmaze.train(SignEnv(), **{"seed": 0, "steps": 1500} | settings)
    qmaze.save_run(run, tmp_path / "q.npy")
    loaded = qmaze.load_run(tmp_path / "q.npy", features=settings.get("features"))
    assert run.trial.greedy_return == 1
    assert [loaded.predict([-0.8]), loaded.predict(np.array([0.8]))] == [5, 6]
    assert pickle.loads(pickle.dumps(loaded.vector_policy)).predict([0.8]) == 6
    with pytest.raises(InputError, match=r"has 2 values, but 1|failed|is not an observation"):
        loaded.predict("text" if "features" in settings else [0.1, 0.2])
    if "features" in settings:
        with pytest.raises(InputError, match="never runs code"):
            qmaze.load_run(tmp_path / "q.npy").predict([0.8])


@pytest.mark.parametrize("reward_scale", [1e-7, 1e6])
def test_dqn_extreme_scales_learns_true_values(reward_scale):
    env = TransformObservation(SignEnv(), lambda value: 1e6 + 1e-4 * value, None)
    run = qmaze.train(
        TransformReward(env, lambda reward: reward * reward_scale), steps=1500, **SHORT_DQN
    )
    values = run.vector_policy.compute_q_values([[1e6 - 7e-5], [1e6 + 7e-5]])
    assert values / reward_scale == pytest.approx(np.eye(2), abs=0.15)


def test_dqn_large_reward_rescales_without_changing_values():
    trainer = create_sign_trainer(steps=300, **SHORT_DQN)
    trainer.run()
    agent, before, after = trainer.agent.driver.agent, np.zeros(2), np.zeros(2)
    rewards = agent.replay_buffer.reward / agent.reward_scale
    agent.predict_row(2, before)
    agent.observe_reward(1e4)
    agent.predict_row(2, after)
    assert agent.reward_scale == pytest.approx(1e-4)
    assert after == pytest.approx(before, rel=1e-3)
    assert agent.replay_buffer.reward / agent.reward_scale == pytest.approx(rewards, rel=1e-5)


def test_dqn_truncated_episodes_bootstrap():
    run = qmaze.train(EndlessEnv(), steps=2400, max_steps=2, gamma=0.5, **SHORT_DQN)
    assert run.vector_policy.compute_q_values([[0.7]]) == pytest.approx(2, abs=0.15)


def test_dqn_dict_observations_are_one_hot_encoded():
    space = spaces.Dict(sign=spaces.Discrete(3, start=-1), noise=spaces.Box(0, 1, (2, 2)))
    env = TransformObservation(
        SignEnv(), lambda value: {"sign": int(np.sign(value[0])), "noise": np.zeros((2, 2))}, space
    )
    run = qmaze.train(env, steps=1000, **SHORT_DQN)
    assert run.weights["input_origin"].shape == (4 + 3,)
    assert run.predict({"noise": np.zeros((2, 2)), "sign": -1}) == 5
    with pytest.raises(InputError, match="not in the observation_space"):
        run.predict({"noise": np.zeros((2, 2)), "sign": 2})


@pytest.mark.parametrize(
    "settings", [SHORT_DQN, {"algorithm": "sarsa-lambda"}], ids=["dqn", "tiles"]
)
def test_train_with_action_masks_never_selects_masked_action_and_resumes(settings):
    run = qmaze.resume(qmaze.train(MaskedEnv(), steps=300, **settings), steps=100)
    assert (run.cost.steps, run.log.reward.max(), run.trial.greedy_return) == (400, 0, 0)


def test_trainer_pauses_do_not_change_weights():
    uninterrupted, paused = (create_sign_trainer(steps=400, **SHORT_DQN) for _ in range(2))
    assert paused.run(pause=Pause(steps=157)).status == "interrupted"
    assert (paused.run().weights["weights"] == uninterrupted.run().weights["weights"]).all()


def test_trainer_degraded_final_weights_saves_best_weights():
    trainer = create_sign_trainer(steps=2501, **SHORT_DQN)
    best_weights = trainer.run(pause=Pause(steps=2500)).weights["weights"]
    agent = trainer.agent.driver.agent
    agent.weights[agent.scratch.network.weight_offsets[-2] :] *= -1
    run = trainer.run()
    assert (run.greedy.reward.tolist(), run.trial.greedy_return) == ([1, 0], 1)
    assert (run.weights["weights"] == best_weights).all()


def test_trainer_interrupt_request_cancels_evaluation():
    class Interrupter(Callback):
        def requests_interrupt(self):
            return True

    trainer = create_sign_trainer(target_return=0.5, **SHORT_DQN)
    run = trainer.run([Interrupter()], Pause(steps=2500))
    assert (run.status, run.greedy) == ("interrupted", None)


def test_cli_missed_target_exits_3_and_resumes(cli):
    for step_count, source in ((1200, "gym:MountainCar-v0"), (2400, "--resume q.npy")):
        exit_code, stdout, stderr = cli(
            f"train {source} --step-budget 1200 --eval-episodes 2 --json"
        )
        summary = json.loads(stdout)
        assert (exit_code, summary["status"], summary["steps"]) == (3, "gave up", step_count)
    assert "target_return -110" in stderr
    for command in ("show q.npy", "trace gym:MountainCar-v0"):
        exit_code, _, stderr = cli(command)
        assert exit_code == 2
        assert "has none" in stderr


def test_compute_target_excess_subtracts_quarter_deviation():
    assert compute_target_excess(np.array([6.0, 10, 14]), 8.5) == pytest.approx(10 - 8.5 - 4 / 4)


def test_train_tabular_target_return_stops_or_gives_up():
    reached, missed = (
        qmaze.train("S..G\n", target_return=target, step_budget=3000, seed=0) for target in (98, 99)
    )
    assert (reached.status, reached.moves, missed.status) == ("done", 3, "gave up")


def make_env_with_space(space):
    return TransformObservation(SignEnv(), lambda value: value, space)


@pytest.mark.parametrize(
    ("problem", "settings", "message"),
    [
        ("gym:Pendulum-v1", {}, "Box in its action_space"),
        (
            make_env_with_space(spaces.Box(0, 255, (84, 84), np.uint8)),
            {},
            "7,056 values.*convolutional",
        ),
        (make_env_with_space(spaces.Text(5)), {}, "Text in its observation_space"),
        (make_env_with_space(spaces.Box(0, 1, (3,))), {}, "has 1 values, but 3"),
        (EndlessEnv(10), {}, "Element 0 .* is nan"),
        (EndlessEnv(1500), SHORT_DQN, "Element 0 .* is nan"),
        (
            SignEnv(),
            SHORT_DQN | {"learning_rate": 1, "layer_norm": True, "q_init": 1e30},
            "diverged",
        ),
        (SignEnv(), {"replay_size": 10**7}, "limit is 400 MB"),
        (SignEnv(), {"steps": 500}, "never be trained"),
        (SignEnv(), {"algorithm": "dyna-q"}, "Discretise them with bins"),
        (SignEnv(), {"algorithm": "dqn", "features": "tiles"}, "features"),
        (SignEnv(), {"until": "path"}, "no exact solution"),
        ("S.G\n", {"until": "path", "target_return": 1}, "Keep one"),
    ],
)
def test_train_unsupported_input_raises(problem, settings, message):
    with pytest.raises(InputError, match=message):
        qmaze.train(problem, **settings)
