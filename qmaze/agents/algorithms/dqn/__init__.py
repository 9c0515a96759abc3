"""Deep Q-network (DQN). `learning.py` has the algorithm, and `agent.py` its state."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qmaze.agents.algorithms.dqn import defaults, learning
from qmaze.agents.algorithms.dqn.agent import BaseDQN
from qmaze.agents.algorithms.dqn.network import IndexArray, QNetwork, forward
from qmaze.agents.algorithms.dqn.trace import trace_network_update
from qmaze.config.schema import EPSILON_DECAY_SETTINGS, SETTING_GROUPS
from qmaze.jit.kernels import dispatch_kernel, register_kernel
from qmaze.jit.linalg import Float32Array
from qmaze.mdp.model import FloatArray

EPSILON_SETTINGS = ("epsilon", *EPSILON_DECAY_SETTINGS, "epsilon_min", "decay_per")


class DQN(BaseDQN):
    """Q-learning with a neural network, a replay buffer and a target network."""

    settings = dict.fromkeys(
        ("max_steps", "q_init", "n_steps", *EPSILON_SETTINGS, *SETTING_GROUPS["dqn"]), "auto"
    )
    get_default_config = staticmethod(defaults.get_default_config)
    get_config_warnings = staticmethod(defaults.get_config_warnings)
    choose = learning.choose_action
    predict_action = learning.predict_action
    update = learning.train_step
    end_episode = learning.end_episode
    trace_update = trace_network_update

    def predict(self, observations: NDArray[Any]) -> NDArray[np.intp]:
        return np.asarray(self.compute_q_values(observations).argmax(axis=1))

    def get_table(self) -> FloatArray:
        q = np.where(self.scratch.available, 0.0, -np.inf)
        states = np.flatnonzero(self.scratch.nonterminal)
        q[states] = self.compute_q_values(states)
        return q

    def compute_q_values(self, states: NDArray[np.integer]) -> FloatArray:
        """Return the online network's unscaled Q-values, with -inf for unavailable actions."""
        self.check_divergence()
        available = self.scratch.available[states]  # also checks the bounds of `states`
        q = np.zeros(available.shape)
        arguments = self.scratch.network, self.weights, states.astype(np.int32), q
        dispatch_kernel(predict_q_values, arguments, should_compile=True)(*arguments)
        return np.where(available, q / self.reward_scale, -np.inf)

    def get_exploration_rate(self) -> float:
        return self.epsilon

    def get_state_visit_counts(self) -> NDArray[np.integer]:
        return np.asarray(self.visits.sum(axis=1))

    def describe_update_rule(self) -> str:
        next_value = "Q'(s', argmax Q(s',.))" if self.double else "max Q'(s',.)"
        return f"reduce the mean of [r + gamma {next_value} - Q(s,a)]^2; Q' is the target network"


@register_kernel
def predict_q_values(
    network: QNetwork, weights: Float32Array, states: IndexArray, q: FloatArray
) -> None:
    """Write the network's outputs for `states` to the rows of `q`, one minibatch at a time."""
    for offset in range(0, len(states), network.batch_size):
        batch = states[offset : offset + network.batch_size]
        values, _ = forward(network, weights, batch)
        for sample in range(len(batch)):
            for action in range(q.shape[1]):
                q[offset + sample, action] = values[sample, action]
