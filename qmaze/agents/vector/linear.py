"""The linear agents on vector observations."""

import numpy as np

from qmaze.agents.linear.agents import (
    LinearAlgorithm,
    LinearQLearning,
    LinearSarsa,
    LinearSarsaLambda,
)
from qmaze.agents.linear.features import DenseFeatures, Features, TileFeatures
from qmaze.agents.vector.driver import (
    FIRST_ROW,
    AgentDriver,
    CompiledAgent,
    make_row_spec,
)
from qmaze.config.schema import Settings
from qmaze.envs.spec import TabularEnvSpec
from qmaze.mdp.model import BoolArray, FloatArray

# The reserved rows, the current observation and the next one.
ROW_COUNT = FIRST_ROW + 2


class VectorLinearAlgorithm(LinearAlgorithm, CompiledAgent):
    def __init__(self, spec: TabularEnvSpec, settings: Settings, features: Features) -> None:
        super().__init__(spec, settings | {"alpha_visits": None}, features)
        self.available = self.available.copy()  # writeable, since each step reuses a row
        if isinstance(features, TileFeatures):
            # Part of a checkpoint, since the sampled bounds may differ in another process.
            self.tile_origin, self.tile_scale = features.low, features.scale

    def store_observation(self, row: int, observation: FloatArray, action_mask: BoolArray) -> None:
        self.scratch.features.encode(row, observation)
        for action in range(len(action_mask)):
            self.available[row, action] = action_mask[action]

    def predict_row(self, row: int, q_values: FloatArray) -> int:
        self.refresh_values(row)
        best_action = 0
        for action in range(len(q_values)):
            q_values[action] = self.q[row, action]
            if q_values[action] > q_values[best_action]:
                best_action = action
        return best_action


class VectorQLearning(VectorLinearAlgorithm, LinearQLearning):
    pass


class VectorSarsa(VectorLinearAlgorithm, LinearSarsa):
    pass


class VectorSarsaLambda(VectorLinearAlgorithm, LinearSarsaLambda):
    pass


AGENT_CLASSES = {
    "q-learning": VectorQLearning,
    "sarsa": VectorSarsa,
    "sarsa-lambda": VectorSarsaLambda,
}


def build_linear_driver(
    settings: Settings, action_count: int, components: FloatArray, input_size: int
) -> AgentDriver:
    """The first two rows of `components` are the bounds that set the tile size."""
    spec = make_row_spec(ROW_COUNT, action_count, 0.0)
    features: Features
    if settings["features"] == "tiles":
        features = TileFeatures(
            (ROW_COUNT, action_count),
            components[0],
            components[1],
            tilings=settings["tilings"],
            tiles_per_dimension=settings["tiles_per_dimension"],
            seed=settings["seed"],
        )
    else:
        features = DenseFeatures(np.zeros((ROW_COUNT, action_count, input_size // action_count)))
    agent = AGENT_CLASSES[settings["algorithm"]](spec, settings, features)
    return AgentDriver(agent, spec, input_size)
