"""Gymnasium environments without a transition table, accessed only through `reset` and `step`."""

import json
import random
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers

import qmaze
from qmaze.evaluation.rollout import evaluate_after_training
from qmaze.mdp.gym.reader import NoExactModelError
from qmaze.tasks.loader import load_problem
from qmaze.tasks.task import build_task
from qmaze.training.config_resolver import resolve_config
from qmaze.training.factory import create_trainer
from qmaze.training.trainer import Pause
from tests.conftest import ALGORITHMS
from tests.helpers import blackjack

# With alpha 1 and uniform exploration, Q converges exactly in deterministic environments.
EXACT_SETTINGS = {
    "alpha": 1,
    "gamma": 0.5,
    "epsilon": 1,
    "episodes": 100,
    "seed": 1,
    "eval_episodes": 2,
}


def make_wrapped_lake(**options):
    """Return FrozenLake with a reward wrapper, which invalidates its transition table."""
    return wrappers.TransformReward(gymnasium.make("FrozenLake-v1", **options), lambda r: 2 * r)


class ScriptedEnv(gymnasium.Env):
    """`transitions[state][action]` is (next state, reward, terminated, truncated)."""

    def __init__(self, transitions, masks=None):
        self.transitions, self.masks = transitions, masks
        self.observation_space = spaces.Discrete(len(transitions))
        self.action_space = spaces.Discrete(len(transitions[0]))

    def get_info(self):
        return {"action_mask": np.array(self.masks[self.state], np.int8)} if self.masks else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, self.get_info()

    def step(self, action):
        assert not self.masks or self.masks[self.state][action], "a masked action"
        self.state, *outcome = self.transitions[self.state][action]
        return self.state, *outcome, self.get_info()


def make_masked_env():
    """Action 1 leads to a reward of -4. A max that ignored the mask would use 0 instead."""
    transitions = [
        [(0, -1, True, False), (1, 0, False, False), (0, 9, True, False)],
        [(1, 9, True, False), (1, -4, True, False), (1, 9, True, False)],
    ]
    return ScriptedEnv(transitions, [[1, 1, 0], [0, 1, 0]])


class BanditEnv(gymnasium.Env):
    """One step from a random observation, with a reward that identifies the action taken."""

    def __init__(self, observations, actions, reward_function):
        self.observation_space, self.action_space, self.reward_function = (
            observations,
            actions,
            reward_function,
        )

    def reset(self, *, seed=None, options=None):
        self.observation = self.observation_space.sample()
        return self.observation, {}

    def step(self, action):
        assert action in self.action_space
        return self.observation, self.reward_function(self.observation, action), True, False, {}


# 10 * a + b for each (a, b) of the spaces FIRST and SECOND, in row-major order.
PAIRS = [10 * a + b for a in (-1, 0) for b in (2, 3, 4)]
FIRST, SECOND = spaces.Discrete(2, start=-1), spaces.Discrete(3, start=2)


@pytest.mark.parametrize(
    ("space", "to_number", "rows"),
    [
        (SECOND, int, [2, 3, 4]),
        (spaces.MultiDiscrete([2, 3], start=[-1, 2]), lambda o: 10 * o[0] + o[1], PAIRS),
        (spaces.Tuple([FIRST, SECOND]), lambda o: 10 * o[0] + o[1], PAIRS),
        (spaces.Dict(a=FIRST, b=SECOND), lambda o: 10 * o["a"] + o["b"], PAIRS),
        (spaces.Box(np.array([-1, 2]), np.array([0, 4]), dtype=int), lambda o: o @ [10, 1], PAIRS),
        (
            spaces.Tuple([spaces.MultiBinary(1), spaces.Tuple([SECOND])]),
            lambda o: 10 * (o[0][0] - 1) + o[1][0],
            PAIRS,
        ),
    ],
)
def test_adapter_composite_spaces_index_in_ravel_order(space, to_number, rows):
    observation_env = BanditEnv(
        space, spaces.Discrete(2, start=5), lambda o, action: 100 * action + to_number(o)
    )
    assert qmaze.train(observation_env, **EXACT_SETTINGS).q.tolist() == [
        [500 + n, 600 + n] for n in rows
    ]
    action_env = BanditEnv(spaces.Discrete(1), space, lambda o, action: to_number(action))
    assert qmaze.train(action_env, **EXACT_SETTINGS).q.tolist() == [rows]


def test_adapter_terminal_observation_does_not_bootstrap():
    # State 1 has value 8, and is also the observation of one terminal transition.
    transitions = [[(1, 1, True, False), (1, 1, False, False)], [(0, 8, True, False)] * 2]
    assert qmaze.train(ScriptedEnv(transitions), **EXACT_SETTINGS).q.tolist() == [
        [1, 1 + 4],
        [8, 8],
    ]


def test_adapter_truncated_step_bootstraps_and_ends_episode():
    transitions = [[(1, 1, False, True), (1, 1, False, False)], [(0, 8, True, True)] * 2]
    run = qmaze.train(ScriptedEnv(transitions), **EXACT_SETTINGS)
    assert run.q.tolist() == [[5, 5], [8, 8]]
    assert set(run.log.steps.tolist()) == {1, 2}


def test_adapter_action_mask_applies_to_target_and_table():
    run = qmaze.train(make_masked_env(), **EXACT_SETTINGS)
    assert run.q.tolist() == [[-1, -2, -np.inf], [-np.inf, -4, -np.inf]]


def test_adapter_action_masks_method_is_used():
    class MaskMethodEnv(ScriptedEnv):
        def get_info(self):
            return {}

        def action_masks(self):
            return [bool(flag) for flag in self.masks[self.state]]

    masked_env = make_masked_env()
    assert (
        qmaze.train(
            wrappers.TimeLimit(MaskMethodEnv(masked_env.transitions, masked_env.masks), 5),
            **EXACT_SETTINGS,
        ).q[0, 1]
        == -2
    )


def test_greedy_policy_unmasked_table_respects_action_mask():
    unmasked_table = np.array([[0.0, 1, 2], [2, 1, 2]])
    assert (
        evaluate_after_training(
            build_task(load_problem(make_masked_env()), {}), unmasked_table, {}, 1
        ).greedy_return
        == -4
    )


@qmaze.rule
def update_q_table(agent, state, action, reward, next_state):
    target = reward + agent.gamma * agent.q[next_state].max()
    agent.q[state, action] += agent.alpha * (target - agent.q[state, action])


@pytest.mark.parametrize("algorithm", [*ALGORITHMS, update_q_table])
def test_algorithms_with_action_masks_learn_and_resume(algorithm):
    run = qmaze.train(make_masked_env(), algorithm=algorithm, episodes=200, seed=1)
    qmaze.save_run(run, "q.npy")
    user_code_settings = {} if isinstance(algorithm, str) else {"algorithm": algorithm}
    run = qmaze.resume("q.npy", make_masked_env(), episodes=100, **user_code_settings)
    assert (run.cost.episodes, run.policy.tolist(), run.trial.greedy_return) == (300, [0, 1], -1)
    if run.holds_values:
        assert run.q[0, 1] < -1  # bootstraps from Q = -4, not from a masked action's 0


def test_prioritized_sweeping_continuous_rewards_are_averaged():
    noisy_env = BanditEnv(spaces.Discrete(1), spaces.Discrete(1), lambda *_: random.gauss(3, 1))
    run = qmaze.train(noisy_env, algorithm="prioritized-sweeping", episodes=500, seed=1)
    assert run.q[0, 0] == pytest.approx(run.log.reward.mean())


def test_train_same_seed_repeats_and_preserves_global_state():
    def make_noisy_env():
        return wrappers.TransformReward(
            make_wrapped_lake(),
            lambda r: r + random.random() + np.random.rand(),  # noqa: NPY002
        )

    original, reference = make_noisy_env(), make_noisy_env()
    for environment in (original, reference):
        environment.reset(seed=7)
    random.seed(3)
    run = qmaze.train(original, episodes=50, seed=1)
    assert run.trial and random.random() == random.Random(3).random()
    assert [original.step(1)[0] for _ in range(3)] == [reference.step(1)[0] for _ in range(3)]

    overrides = {"episodes": 50, "seed": 1}
    trainer = create_trainer(
        resolve_config(build_task(load_problem(make_noisy_env()), overrides), overrides)
    )
    while not trainer.status:
        trainer.run_chunk(Pause(steps=trainer.step_count + 3))
        random.random()
    assert np.array_equal(trainer.build_run().q, run.q) and trainer.build_run().trial == run.trial
    assert not np.array_equal(qmaze.train(original, episodes=50, seed=2).q, run.q)


def test_train_blackjack_defaults_approach_known_optimum():
    assert blackjack.compute_mean_return(None) == pytest.approx(-0.0431, abs=5e-5)
    run = qmaze.train("gym:Blackjack-v1", seed=1, eval_episodes=5000)
    assert run.q.shape == (32 * 11 * 2, 2)
    assert (exact := blackjack.compute_mean_return(run.q)) > -0.0431 - 0.01
    # A hand's return has a standard deviation of about 0.95.
    _, low, high, *_ = run.trial
    assert low < exact < high and high - low == pytest.approx(2 * 1.96 * 0.95 / 5000**0.5, 0.03)


def test_rollout_looping_policy_is_truncated():
    looping_env = ScriptedEnv([[(0, -1, False, False)]])
    trial = qmaze.train(looping_env, episodes=1, eval_episodes=2).trial
    assert (trial.greedy_return, trial.eval_truncated) == (-1000, 2)


def test_saved_run_without_environment_opens_and_omits_optimality(cli):
    qmaze.save_run(
        run := qmaze.train(make_wrapped_lake(is_slippery=False), episodes=500, seed=1), "q.npy"
    )
    assert np.load("q.npy").shape == (16, 4) and qmaze.load_run("q.npy").trial == run.trial
    assert (run.optimal, run.path, run.trial.greedy_return) == (None, None, 2)
    for command in ("path", "path --json", "show", "show --view policy", "show --view values"):
        result = cli(command, "q.npy")
        assert result.code == 0 and "optimal" not in result.out.lower()
    assert "return is 2" in cli("path q.npy").out
    assert cli("plot q.npy -o q.svg").code == 0
    assert "return 2" in (svg := Path("q.svg").read_text("utf-8")) and "optimal" not in svg
    assert "no exact solution" in cli("check q.npy").err
    assert cli("check q.npy --maze gym:FrozenLake-v1,is_slippery=false").code == 0
    assert "no Q*" in cli("plot q.npy --kind error -o e.png").err
    assert "does not hold its environment" in cli("plot q.npy -o q.gif").err


def test_cli_blackjack_trains_resumes_and_traces(cli):
    trained = cli("train gym:Blackjack-v1 --steps 301 --seed 1 -o q.npy")
    assert "95% interval" in trained.out and "optimal" not in (trained.out + trained.err).lower()
    resumed = cli("train --resume q.npy --steps 100 --json")
    assert resumed.json["steps"] == 401 and "optimal" not in resumed.out
    assert resumed.json["greedy_return_low"] < resumed.json["greedy_return"]
    traced = cli("trace gym:Blackjack-v1 --actions 0 --seed 1 --json").json
    (step,) = traced["steps"]
    assert (step["next_state"], step["new"], len(traced["q"])) == ("end", step["reward"] / 2, 704)


def test_path_external_table_reports_greedy_return(cli, monkeypatch):
    monkeypatch.setattr("qmaze.evaluation.rollout.EXTERNAL_TABLE_EVAL_STEPS", 1)
    np.save("mine.npy", np.array([[0.0, 1.0]] * 704))  # always hit, and so always go bust
    result = cli("path mine.npy --maze gym:Blackjack-v1 --json")
    assert (result.code, result.json["greedy_return"]) == (0, -1)


def test_resume_during_episode_truncates_episode():
    looping_env = wrappers.TimeLimit(ScriptedEnv([[(0, 1, False, False)]]), 10)
    run = qmaze.resume(qmaze.train(looping_env, steps=13, eval_episodes=2), steps=10)
    assert run.log.steps.tolist() == [10, 3, 10]


def test_resume_environment_named_only_by_file_runs_no_code(cli, write, monkeypatch):
    register = (
        "import gymnasium\ngymnasium.register('Cards', 'gymnasium.envs.toy_text:BlackjackEnv')"
    )
    write("cards.py", register)
    monkeypatch.syspath_prepend(".")
    assert cli("train gym:cards:Cards --episodes 10 -o q.npy").code == 0
    del sys.modules["cards"], gymnasium.registry["Cards"]
    assert "never runs code" in cli("train --resume q.npy").err
    assert cli("path q.npy").code == 0 and "cards" not in sys.modules
    assert "another environment" in cli("train gym:Blackjack-v1 --resume q.npy").err
    assert cli("train gym:cards:Cards --resume q.npy --json").json["episodes"] == 20
    del sys.modules["cards"], gymnasium.registry["Cards"]


def test_sweep_without_model_ranks_by_greedy_return():
    class LocalEnv(ScriptedEnv):
        """Not importable by a worker process, so it must be pickled by value."""

    # With gamma 0, the greedy policy prefers reward 1 now to reward 5 one step later.
    transitions = [[(0, 1, True, False), (1, 0, False, False)], [(0, 5, True, False)] * 2]
    sweep = qmaze.sweep(
        LocalEnv(transitions), vary={"gamma": [0, 0.9]}, episodes=50, seeds=2, jobs=2
    )
    assert [(entry.varied["gamma"], entry.greedy_return.mean) for entry in sweep.ranking()] == [
        (0.9, 5),
        (0, 1),
    ]
    assert [entry.tied for entry in sweep.ranking()] == [True, False]
    assert [(row["greedy_return"], row["optimal"]) for row in sweep.rows()][1:3] == [
        (1, None),
        (5, None),
    ]
    assert len(sweep.curves()) == 2


def test_sweep_command_without_model_omits_optimality(cli):
    result = cli("sweep gym:Blackjack-v1 --vary alpha=0.1,0.5 --episodes 50 --seeds 2 -j 1 -o out")
    assert "greedy return" in result.out and "optim" not in result.out
    assert cli("plot out -o out.svg").code == 0
    assert "optim" not in Path("out.svg").read_text("utf-8")
    assert json.loads(Path("out/sweep.json").read_bytes())["summaries"][0]["runs"] == 2


@qmaze.rule
def write_nan(agent, state, action, reward, next_state):
    agent.q[state, action] = np.float64(0) / 0


def make_env_with_patched_step():
    environment = make_wrapped_lake()
    step = environment.step
    environment.step = lambda action: step(action)
    return environment


class RandomMaskEnv(ScriptedEnv):
    def get_info(self):
        return {"action_mask": [True, random.random() < 0.5]}


@pytest.mark.parametrize(
    ("make", "settings", "pattern"),
    [
        (lambda: BanditEnv(spaces.MultiDiscrete([10**9] * 3), FIRST, None), {}, "the limit is"),
        (lambda: ScriptedEnv([[(7, 0, False, False)]]), {}, "7 is not in its observation_space"),
        (lambda: ScriptedEnv([[(0, np.nan, True, False)]]), {}, "reward was nan"),
        (lambda: BanditEnv(FIRST, FIRST, lambda *_: 1 / 0), {}, r"step\(\): ZeroDivisionError"),
        (lambda: ScriptedEnv([[(0, 0, True, False)]], [[0]]), {}, "allows no action"),
        (lambda: RandomMaskEnv([[(0, 0, False, False)] * 2]), {}, "two different action masks"),
        (make_env_with_patched_step, {}, "replaced by a function"),
        (make_wrapped_lake, {"until": "policy"}, "no exact solution to stop at"),
        (make_wrapped_lake, {"starts": "random"}, "chooses its own start states"),
        (make_wrapped_lake, {"algorithm": write_nan}, r"line \d+ \(agent.q\[state, action\] = np"),
    ],
)
def test_train_unsupported_environment_raises_with_cause(make, settings, pattern):
    with pytest.raises(qmaze.InputError, match=pattern):
        qmaze.train(make(), **settings)


def test_exact_commands_without_model_raise():
    with pytest.raises(NoExactModelError):
        qmaze.solve(make_wrapped_lake(), sweeps=1)
    with pytest.raises(NoExactModelError):
        qmaze.check(np.zeros((16, 4)), make_wrapped_lake())
    with pytest.raises(qmaze.InputError, match="no exact solution"):
        qmaze.sweep(make_wrapped_lake(), rank_by="steps")
    with pytest.raises(qmaze.InputError, match="an environment already"):
        qmaze.make_env(make_wrapped_lake())
