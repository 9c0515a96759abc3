"""Configs with sections and synonyms, in the forms that public RL projects use."""

import shlex
from pathlib import Path

import numpy as np
import pytest

import qmaze
from qmaze.agents.registry import list_builtin_names
from qmaze.config.schema import SETTINGS
from qmaze.config.synonyms import AMBIGUOUS_KEY_HINTS, SETTING_SYNONYMS, SYNONYMS_BY_SETTING
from qmaze.sweeps.request import build_sweep_request
from qmaze.training.overrides import load_training_overrides
from qmaze.utils.unknown_keys import skip_keys

NESTED_CONFIG = "agent:\n  learning_rate: 0.3\n  discount_factor: 0.8\ntraining:\n  episodes: 200\n"
SYNONYM_CONFIG = "n_training_episodes: 300\nmax_epsilon: 1.0\nmin_epsilon: 0.02\ndecay_rate: 0.01\n"
PROJECT_CONFIG = """
env_id: Taxi-v4
agent:
  name: Q_Learning
  lr: 0.4
  plot_style: dark
training:
  num_episodes: 20
logging:
  directory: logs
  tensorboard: true
"""


def write_config(text):
    Path("config.yaml").write_text(text)
    return "config.yaml"


def load_config(text, **flags):
    return load_training_overrides(write_config(text), flags)


def test_train_nested_config_uses_leaves():
    run = qmaze.train("sample:diamond", write_config(NESTED_CONFIG))
    assert (run.settings["alpha"], run.settings["gamma"], run.cost.episodes) == (0.3, 0.8, 200)


def test_train_synonym_config_decays_exponentially():
    run = qmaze.train("sample:diamond", write_config(SYNONYM_CONFIG))
    assert run.log.epsilon == pytest.approx(0.02 + 0.98 * np.exp(-0.01 * np.arange(300)))


def test_solve_nested_config_reads_gamma():
    assert qmaze.solve("sample:diamond", write_config(NESTED_CONFIG)).settings["gamma"] == 0.8


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "epsilon: {start: 1, final: 0.1, decay: 0.99}",
            {"epsilon": 1, "epsilon_min": 0.1, "epsilon_decay": 0.99},
        ),
        (
            "exploration: {strategy: epsilon_greedy, epsilon_decay_steps: 500}",
            {"exploration": "epsilon-greedy", "epsilon_decay_duration": 500, "decay_per": "step"},
        ),
        (
            "training: {num_episodes: 9}\nevaluation: {num_episodes: 5}",
            {"episodes": 9, "eval_episodes": 5},
        ),
        ("set1: {learning_rate_a: 0.9, discount_factor_g: 0.8}", {"alpha": 0.9, "gamma": 0.8}),
        ("exploration_rate: 1\nmax_exploration_rate: 1.0", {"epsilon": 1}),
        ("env: {rewards: {goal: 5, step: -2}}", {"goal_reward": 5, "step_reward": -2}),
        ('{"GAMMA": 0.5, "Params": {"LR": 0.25}}', {"gamma": 0.5, "alpha": 0.25}),
        (
            "agent: {type: DQN, lr: 1e-3, hidden_sizes: [8, 4]}\nmemory: {capacity: 500}",
            {"algorithm": "dqn", "learning_rate": 0.001, "hidden": [8, 4], "replay_size": 500},
        ),
    ],
)
def test_load_config_common_form_maps_to_settings(text, expected):
    assert load_config(text) == expected


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("lr: 0.3", {"algorithm": "sarsa"}, {"algorithm": "sarsa", "alpha": 0.3}),
        ("lr: 0.3", {"algorithm": "dqn"}, {"algorithm": "dqn", "learning_rate": 0.3}),
        ("lr: 0.3", {"alpha": 0.5}, {"alpha": 0.5}),
        ("alpha: 0.3", {"learning_rate": 0.5}, {"alpha": 0.5}),
        ("algorithm: dqn\nlr: 0.001", {"algorithm": "sarsa"}, {"algorithm": "sarsa"}),
        ("decay_rate: 0.01", {"epsilon_decay": 0.9}, {"epsilon_decay": 0.9}),
    ],
)
def test_load_config_with_flags_resolves_by_algorithm(text, flags, expected):
    assert load_config(text, **flags) == expected


def test_load_config_custom_setting_precedes_synonym():
    @qmaze.rule(discount=0.5)
    def custom_rule(agent, state, action, reward, next_state):
        agent.q[state, action] = agent.discount

    assert load_config("discount: 0.25", algorithm=custom_rule).keys() == {"algorithm", "discount"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epsilon_decay: 0.0005", r"line 1: .* use epsilon_decay_rate: 0\.0005"),
        ("eps_decay: 500", "eps_decay sets epsilon_decay: 500 is out .*epsilon_decay_duration"),
        ("decay_rate: 0.995", r"use epsilon_decay: 0\.995"),
        ("alpha_decay: 0.001", r"use alpha_decay: 0\.99900"),
        ("decay: 0.01", "ambiguous"),
        ("target_update: 10", "episodes or steps"),
        ("target_update_interval: 500", "Use target_sync"),
        ("hidden_layers: 2", "a count or a size"),
        ("evaluation: {epsilon: 0}", "'evaluation.epsilon'. Its section makes it ambiguous"),
        ("replay_buffer: {alpha: 0.6}", "ambiguous"),
        ("optimizer: {eps: 1e-8}", "ambiguous"),
        ("lr_scheduler: {gamma: 0.5}", "ambiguous"),
        ("epsilon: {steps: 100}", "ambiguous"),
        ("a: {gamma: 0.5}\nb: {discount: 0.9}", "line 2: gamma is set twice, to 0.5 by a.gamma"),
        ("alpha: 0.5\nlearning_rate: 0.2", "same setting"),
        ("agent: {gamma: 0,9}", "decimal point"),
        ("vary: {alpha: 0.5}", "qmaze sweep"),
    ],
)
def test_load_config_ambiguous_or_conflicting_key_raises(text, message):
    with pytest.raises(qmaze.InputError, match=message):
        load_config(text)


def test_train_rate_as_decay_factor_keyword_raises():
    with pytest.raises(qmaze.InputError, match="epsilon_decay_rate"):
        qmaze.train("sample:diamond", epsilon_decay=0.005)


def test_load_config_several_errors_reports_all():
    with pytest.raises(qmaze.InputError) as raised:
        load_config("alpha: 2\nagent:\n  min_epsilon: low\n  gama: 0.9\nrender: true\n")
    for part in ("line 1: alpha", "line 3: agent.min_epsilon", "mean gamma", "agent.gama,render"):
        assert part in str(raised.value)


def test_train_several_unsupported_settings_reports_all():
    with pytest.raises(qmaze.InputError, match=r"does not use replay_size, warmup\. .*dqn"):
        qmaze.train("sample:diamond", write_config("buffer_size: 100\nlearning_starts: 8"))


def test_train_suggested_ignore_keys_flag_succeeds(cli):
    command = f"train sample:diamond --json -c {write_config(PROJECT_CONFIG)}"
    error = cli(command).json["error"]
    assert error.endswith('--ignore-keys "env_id,agent.plot_style,logging"')
    assert cli(command, shlex.split(error[error.index("--ignore-keys") :])).json["episodes"] == 20


def test_load_config_ignored_dotted_path_is_skipped():
    with skip_keys("agent.name"):
        assert load_config("agent: {name: my robot, gamma: 0.5}") == {"gamma": 0.5}


def test_load_config_nested_user_code_is_not_run():
    Path("rule.py").write_text("open('executed', 'w').close()\n")
    with pytest.raises(qmaze.InputError, match="never runs code"):
        qmaze.train("sample:diamond", write_config("agent: {type: 'rule.py:rule'}"))
    assert not Path("executed").exists()


def test_synonym_table_names_are_unique():
    synonyms = " ".join(SYNONYMS_BY_SETTING.values()).split()
    names = [*synonyms, *AMBIGUOUS_KEY_HINTS, *SETTINGS]
    assert len(names) == len(set(names))
    assert set(SETTING_SYNONYMS.values()) <= set(SETTINGS)


@pytest.mark.parametrize(
    ("algorithms", "expected_name"),
    [(["q-learning", "sarsa"], "alpha"), (["q-learning", "dqn"], "learning_rate")],
)
def test_sweep_config_learning_rate_depends_on_varied_algorithms(algorithms, expected_name):
    config = write_config("agent: {lr: 0.01}")
    request = build_sweep_request(["sample:diamond"], config, {}, {"algorithm": algorithms}, 1)
    assert request.overrides == {expected_name: 0.01}


def test_train_frozenlake_step_reward_suggests_working_reward_schedule(cli):
    pytest.importorskip("gymnasium")
    error = cli("train gym:FrozenLake-v1 --step-reward -1 --json").json["error"]
    assert "reward_schedule=" in error
    assert qmaze.solve(error.split('"')[1]).task.spec.min_step_reward == -1


@pytest.mark.parametrize("algorithm", list_builtin_names("algorithm"))
def test_load_config_algorithm_section_selects_algorithm(algorithm):
    assert load_config(f"{algorithm}: {{gamma: 0.5}}") == {"algorithm": algorithm, "gamma": 0.5}


@pytest.mark.parametrize(
    "text",
    ["QLearning_params: {alpha: 0.5}\n", "algorithm: q-learning\nalpha: 0.5\n"],
)
def test_load_config_section_of_other_algorithm_suggests_ignore_keys(text):
    text += "sarsa: {epsilon: 0.3, gamma: 0.5}"
    with pytest.raises(qmaze.InputError, match="section for sarsa") as error_info:
        load_config(text)
    assert "sarsa.epsilon,sarsa.gamma" in str(error_info.value)
    with skip_keys("sarsa.epsilon,sarsa.gamma"):
        assert load_config(text) == {"algorithm": "q-learning", "alpha": 0.5}


@pytest.mark.parametrize("section", ["inference", "demo", "visualization"])
def test_load_config_non_training_section_raises(section):
    with pytest.raises(qmaze.InputError, match="section makes it ambiguous"):
        load_config(f"{section}: {{episodes: 5}}")
