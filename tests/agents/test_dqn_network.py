"""The network, optimiser and replay buffer, against independent calculations."""

from itertools import pairwise

import numpy as np
import pytest

from qmaze.agents.algorithms.dqn.adam import AdamState, apply_adam_update
from qmaze.agents.algorithms.dqn.learning import compute_gradient, compute_targets, sample_batch
from qmaze.agents.algorithms.dqn.network import encode_states
from qmaze.agents.algorithms.dqn.replay_buffer import store_transition
from qmaze.config.loader import load_overrides
from qmaze.jit import kernels
from qmaze.maze.generator import generate
from qmaze.tasks.loader import load_problem
from qmaze.tasks.task import build_task
from qmaze.training.config_resolver import resolve_config
from qmaze.training.factory import create_trainer
from qmaze.training.trainer import Pause

MASKED_MDP = """
start: a
terminal: [end]
transitions:
  - {from: a, action: left, to: b, reward: 0}
  - {from: b, action: middle, to: end, reward: 0}
  - {from: b, action: right, to: end, reward: 0}
"""


def call_compiled(function, *arguments):
    return kernels.dispatch_kernel(function, arguments, should_compile=True)(*arguments)


def create_dqn_trainer(problem, **settings):
    overrides = load_overrides(None, {"algorithm": "dqn", "seed": 0} | settings)
    return create_trainer(resolve_config(build_task(load_problem(problem), overrides), overrides))


def compute_reference_outputs(weights, layer_sizes, activations, is_extended):
    """With `is_extended`, the network has layer normalisation and a dueling head."""
    for inputs, outputs in pairwise(layer_sizes):
        matrix, biases, weights = np.split(weights, [inputs * outputs, (inputs + 1) * outputs])
        preactivations = activations @ matrix.reshape(inputs, outputs) + biases
        centered = preactivations - preactivations.mean(axis=1, keepdims=True)
        normalized = centered / np.sqrt(centered.var(axis=1, keepdims=True) + 1e-5)
        activations = np.maximum(normalized if is_extended else preactivations, 0)
    if not is_extended:
        return preactivations
    advantages, values = preactivations[:, :-1], preactivations[:, -1:]
    return values + advantages - advantages.mean(axis=1, keepdims=True)


# 39 = 32 + 4 + 3 covers every matrix multiplication tile width, and 16x32 is transposed in blocks.
# A batch of 13 from 4 states has duplicates.
@pytest.mark.parametrize("hidden", ["7", "39x6", "3x5x9", "16x32"])
@pytest.mark.parametrize(
    ("encoding", "is_extended"), [("one-hot", False), ("coordinates", False), ("coordinates", True)]
)
def test_gradient_matches_finite_differences(hidden, encoding, is_extended):
    extensions = {"layer_norm": is_extended, "dueling": is_extended}
    trainer = create_dqn_trainer(
        "S..\n#.G\n", hidden=hidden, encoding=encoding, batch_size=13, reward_scale=1, **extensions
    )
    agent, rng = trainer.agent, np.random.default_rng(1)
    scratch, network = agent.scratch, agent.scratch.network
    agent.weights[:] = rng.normal(0, 0.5, len(agent.weights))
    rows = rng.integers(4, size=13)
    scratch.batch.state[:] = np.array([0, 1, 2, 4])[rows]
    scratch.batch.action[:] = actions = rng.integers(4, size=13)
    scratch.targets[:] = rng.normal(size=13)
    inputs = (np.eye(4) if encoding == "one-hot" else network.features)[rows]

    def compute_loss(weights):
        values = compute_reference_outputs(weights, network.layer_sizes, inputs, is_extended)
        return np.mean((values[np.arange(13), actions] - scratch.targets) ** 2)

    weights = agent.weights.astype(float)
    perturbations = (1e-6 * (np.arange(len(weights)) == index) for index in range(len(weights)))
    expected = np.array(
        [
            (compute_loss(weights + offset) - compute_loss(weights - offset)) / 2e-6
            for offset in perturbations
        ]
    )
    assert call_compiled(compute_gradient, scratch, agent.weights) == pytest.approx(
        compute_loss(weights), 1e-5
    )
    assert np.count_nonzero(expected) > 20
    assert scratch.gradient == pytest.approx(expected, abs=1e-5 * abs(expected).max())
    values = compute_reference_outputs(weights, network.layer_sizes, inputs, is_extended)
    assert trainer.agent.get_table()[scratch.batch.state] == pytest.approx(
        values, abs=1e-5 * abs(values).max()
    )


def test_adam_update_matches_manual_calculation():
    weights, adam = np.float32([1, 1, 1]), AdamState(3)
    # At step 1, the bias-corrected moments are g and g^2, so the update is -0.1 * sign(g).
    call_compiled(apply_adam_update, adam, weights, np.float32([2, -0.5, 0]), 0.1, 1)
    assert weights == pytest.approx([0.9, 1.1, 1])
    assert adam.first_moment == pytest.approx([0.2, -0.05, 0])
    assert adam.second_moment == pytest.approx([0.004, 0.00025, 0])
    # m_hat = (0.18 - 0.1) / 0.19 = 0.421053; v_hat = (0.003996 + 0.001) / 0.001999 = 2.499250
    call_compiled(apply_adam_update, adam, weights, np.float32([-1, -0.5, 0]), 0.1, 2)
    assert weights == pytest.approx([0.9 - 0.0421053 / 2.499250**0.5, 1.2, 1])


@pytest.mark.parametrize(("double", "next_value"), [(False, 5), (True, 2)])
def test_compute_targets_masks_terminals_and_unavailable_actions(double, next_value):
    agent = create_dqn_trainer(MASKED_MDP, gamma=0.5, double=double, batch_size=2).agent
    # With all other weights at 0, the Q-values equal the output biases.
    agent.weights[:] = agent.target_weights[:] = 0
    agent.weights[-3:], agent.target_weights[-3:] = [9, 1, 3], [9, 5, 2]
    store_transition(agent.scratch.batch, 0, 0, 0, 1.0, 1)
    store_transition(agent.scratch.batch, 1, 1, 1, 7.0, 2)
    agent.scratch.discounts[:] = agent.gamma
    compute_targets(agent, 2)
    assert agent.scratch.targets.tolist() == [1 + 0.5 * next_value, 7]


def test_train_step_delays_target_update_and_overwrites_oldest_transition():
    trainer = create_dqn_trainer(
        "sample:diamond", target_sync=10, warmup=3, replay_size=4, episodes=99
    )
    agent, history = trainer.agent, []
    for step in range(1, 15):
        history.append((agent.weights.copy(), trainer.environment.state))
        trainer.run_chunk(Pause(steps=step))
        # Three steps of warm-up, and then the tenth update is at step 13.
        assert (agent.weights == history[0][0]).all() == (step <= 3)
        assert (agent.target_weights == history[0][0]).all() == (step < 13)
    assert (agent.target_weights == history[13][0]).all()
    assert agent.replay_buffer.state.tolist() == [history[step][1] for step in (12, 13, 10, 11)]
    assert agent.count_updates(trainer.step_count) == 11


def test_sample_batch_is_uniform_over_filled_slots():
    agent = create_dqn_trainer("S.G\n", replay_size=10, batch_size=3000).agent
    agent.replay_buffer.state[:], agent.step_count = range(10), 3
    sample_batch(agent)
    assert np.bincount(agent.scratch.batch.state) == pytest.approx([1000] * 3, abs=100)


def test_sample_batch_n_step_return_stops_at_terminal_reset_and_newest_transition():
    agent = create_dqn_trainer(
        "S.....G\n", n_steps=3, gamma=0.5, replay_size=7, batch_size=200
    ).agent
    # An episode that terminates in state 6, one that is truncated in state 1, and one in progress.
    transitions = [(2, 3), (3, 4), (4, 5), (5, 6), (0, 1), (0, 1), (1, 2)]
    for slot, (state, next_state) in enumerate(transitions):
        store_transition(agent.replay_buffer, slot, state, 0, 10.0**slot, next_state)
    agent.step_count = 7
    sample_batch(agent)
    batch = agent.scratch.batch
    samples = zip(batch.state, batch.reward, batch.next_state, agent.scratch.discounts, strict=True)
    assert set(samples) == {
        (2, 1 + 5 + 25, 5, 0.125),
        (3, 10 + 50 + 250, 6, 0.125),
        (4, 100 + 500, 6, 0.25),
        (5, 1000, 6, 0.5),
        (0, 10_000, 1, 0.5),
        (0, 100_000 + 500_000, 2, 0.25),
        (1, 1_000_000, 2, 0.5),
    }


def test_train_step_follows_train_frequency_gradient_steps_and_tau():
    trainer = create_dqn_trainer(
        "sample:diamond", train_frequency=4, gradient_steps=3, target_sync=3, tau=0.25, episodes=9
    )
    agent, initial_weights = trainer.agent, trainer.agent.weights.copy()
    trainer.run(pause=Pause(steps=3))
    assert (agent.weights == initial_weights).all()
    assert trainer.run(pause=Pause(steps=7)).cost.updates == 3
    assert (agent.weights != initial_weights).any()
    expected = 0.75 * initial_weights + 0.25 * agent.weights
    assert agent.target_weights == pytest.approx(expected, rel=3e-7, abs=1e-9)


@pytest.mark.parametrize("size", [5, 41])
def test_coordinate_encoding_has_constant_size_and_distinct_rows(size):
    spec = build_task(load_problem(generate(size, size, seed=1)), {}).spec
    _, features = encode_states("coordinates", spec)
    assert features.shape == (spec.nonterminal_count, 128)
    similarity = features @ features.T / 64 - np.eye(spec.nonterminal_count)
    assert similarity.max() < 0.5
