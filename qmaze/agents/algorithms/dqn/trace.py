"""Record one DQN update for `qmaze trace`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qmaze.agents.algorithms.dqn.agent import BaseDQN
from qmaze.agents.algorithms.dqn.learning import compute_targets
from qmaze.agents.algorithms.dqn.network import forward
from qmaze.agents.algorithms.dqn.replay_buffer import store_transition


class NetworkUpdate(NamedTuple):
    """The prediction and TD target of one transition, in unscaled reward units."""

    prediction: float
    target: float
    squared_error: float
    loss: float | None
    """The mean squared error of the sampled minibatch; None during the warm-up."""
    new_prediction: float


def trace_network_update(
    agent: BaseDQN,
    update: Callable[[], None],
    state: int,
    action: int,
    reward: float,
    next_state: int,
) -> NetworkUpdate:
    """Call `update`, and return the network's prediction for the transition before and after."""
    scratch, scale = agent.scratch, agent.reward_scale

    def predict() -> float:
        values, _ = forward(scratch.network, agent.weights, np.array([state], np.int32))
        return float(values[0, action]) / scale

    store_transition(scratch.batch, 0, state, action, 0.0, next_state)
    scratch.discounts[0] = agent.gamma
    compute_targets(agent, 1)
    # The interpreter rounds differently, so training must not reuse this cached target.
    scratch.is_target_cached[next_state] = False
    prediction, target = predict(), reward + float(scratch.targets[0]) / scale

    update_count = agent.count_updates(agent.step_count)
    update()
    loss = scratch.batch_loss / scale / scale
    agent.check_divergence()
    has_updated = agent.count_updates(agent.step_count) > update_count
    return NetworkUpdate(
        prediction, target, (target - prediction) ** 2, loss if has_updated else None, predict()
    )
