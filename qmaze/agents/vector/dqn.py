"""DQN on vector observations. The network's feature table is the observation ring buffer."""

import numpy as np

from qmaze.agents.algorithms.dqn import DQN
from qmaze.agents.algorithms.dqn.layers import Standardizer
from qmaze.agents.algorithms.dqn.network import (
    QNetwork,
    get_layer_buffers,
    initialize_uniform_weights,
)
from qmaze.agents.vector.driver import (
    FIRST_ROW,
    PREDICTION_ROW,
    AgentDriver,
    CompiledAgent,
    Parameters,
    make_row_spec,
)
from qmaze.config.schema import Settings
from qmaze.envs.spec import TabularEnvSpec
from qmaze.jit.linalg import Float32Array
from qmaze.mdp.model import BoolArray, FloatArray

# With `adaptive_reward_scale`, a reward that exceeds this after scaling resets the scale.
MAX_SCALED_REWARD = 10.0


class VectorDQN(DQN, CompiledAgent):
    """`origin` is subtracted before conversion to float32, which preserves small differences."""

    def __init__(self, spec: TabularEnvSpec, settings: Settings, origin: FloatArray) -> None:
        self.origin, self.centered = np.array(origin, float), np.zeros(len(origin))
        self.standardizer = Standardizer(len(origin))
        super().__init__(spec, settings)
        self.visits = np.zeros((0, 0), np.int64)
        # References from outside `scratch` make these arrays part of a checkpoint.
        self.observations, self.action_masks = self.scratch.network.features, self.scratch.available
        self.adaptive_reward_scale: bool = settings["adaptive_reward_scale"]
        self.output_scale = np.array([1 / self.reward_scale])
        """Converts the network's outputs to the environment's reward units."""

    def build_network(self, spec: TabularEnvSpec, settings: Settings) -> QNetwork:
        row_count, action_count = spec.available.shape
        return QNetwork(
            [len(self.origin), *settings["hidden"], action_count],
            np.arange(row_count, dtype=np.int32),
            np.zeros((row_count, len(self.origin)), np.float32),
            settings["batch_size"],
            standardizer=self.standardizer,
            layer_norm=settings["layer_norm"],
            dueling=settings["dueling"],
        )

    def initialize_weights(self, value: float, seed: int) -> Float32Array:
        return initialize_uniform_weights(self.scratch.network, value, seed)

    def store_observation(self, row: int, observation: FloatArray, action_mask: BoolArray) -> None:
        for index in range(len(observation)):
            self.centered[index] = observation[index] - self.origin[index]
            self.observations[row, index] = self.centered[index]
        for action in range(len(action_mask)):
            self.action_masks[row, action] = action_mask[action]
        self.scratch.is_target_cached[row] = False
        if row != PREDICTION_ROW:
            self.standardizer.add_sample(self.centered)

    def observe_reward(self, reward: float) -> None:
        """Rescale to make |reward| 1 if it is far larger than the sampled rewards predicted.

        Stored rewards and the output layers are rescaled too, so Q is unchanged in the
        environment's units (van Hasselt et al., 2016, "Learning values across many orders of
        magnitude"). Each rescaling reduces the scale at least tenfold, so it is rare.
        """
        magnitude = abs(reward) * self.reward_scale
        if not (self.adaptive_reward_scale and magnitude > MAX_SCALED_REWARD):
            return
        self.reward_scale /= magnitude
        self.output_scale[0] = 1 / self.reward_scale
        for index in range(len(self.replay_buffer.reward)):
            self.replay_buffer.reward[index] /= magnitude
        for index in range(self.scratch.network.weight_offsets[-2], len(self.weights)):
            self.weights[index] /= magnitude
            self.target_weights[index] /= magnitude
        self.scratch.is_target_cached.fill(False)

    def predict_row(self, row: int, q_values: FloatArray) -> int:
        best_action, network = self.predict_action(row), self.scratch.network
        outputs, _ = get_layer_buffers(network, len(network.layer_sizes) - 1, 1)
        for action in range(len(q_values)):
            q_values[action] = outputs[0, action] * self.output_scale[0]
        return best_action

    def get_parameters(self) -> Parameters:
        self.check_divergence()
        return {
            "weights": self.weights,
            "input_origin": self.origin,
            "input_shift": self.standardizer.shift,
            "input_scale": self.standardizer.scale,
            "output_scale": self.output_scale,
        }


def build_dqn_driver(
    settings: Settings, action_count: int, origin: FloatArray, max_reward: float
) -> AgentDriver:
    """`origin` is a typical input, and `max_reward` the largest sampled reward magnitude."""
    # A transition needs at most two rows, and so does the step in progress.
    row_count = FIRST_ROW + 2 * settings["replay_size"] + 2
    reward_bound = max(MAX_SCALED_REWARD / settings["reward_scale"], max_reward)
    spec = make_row_spec(row_count, action_count, reward_bound)
    return AgentDriver(VectorDQN(spec, settings, origin), spec, len(origin))
