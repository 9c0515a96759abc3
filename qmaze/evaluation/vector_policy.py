"""The greedy policy and the action values of saved parameters. Neither needs an environment."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import numpy as np

from qmaze.agents.vector.agent import VectorAgent
from qmaze.agents.vector.driver import PREDICT, Parameters
from qmaze.config.schema import Settings
from qmaze.errors import InputError, quote_value
from qmaze.evaluation.rollout import RolloutPolicy
from qmaze.mdp.model import FloatArray


class VectorPolicy(RolloutPolicy):
    """The greedy policy of a `VectorAgent`, which uses function approximation.

    Args:
        settings: The settings of the run.
        parameters: Its `weights`, which may come from a file and are therefore validated.
        actions: The environment's action for each action index.
    """

    def __init__(self, settings: Settings, parameters: Parameters, actions: list[Any]) -> None:
        self.settings, self.parameters, self.actions = settings, parameters, actions
        try:
            bounds = parameters["observation_bounds"]
            components = np.vstack([bounds, parameters["observation_is_categorical"]], dtype=float)
            feature_count = components.shape[1] or len(actions) * len(parameters["weights"])
            example = parameters.get("input_origin", np.zeros(feature_count))
            self.agent = VectorAgent(settings | {"replay_size": 1}, actions, components, example)
            for name, array in self.agent.driver.agent.get_parameters().items():
                array[...] = parameters[name].reshape(array.shape)
        except InputError:
            raise
        except LookupError, TypeError, ValueError:
            raise InputError("The run's weights do not match its settings. Train again.") from None
        self.binding = ExitStack()  # never exited, since prediction changes no scalar field
        self.binding.enter_context(self.agent.bind())

    def __reduce__(self) -> tuple[Any, ...]:
        return VectorPolicy, (self.settings, self.parameters, self.actions)

    def select_action(self, state: Any) -> int:
        return self.agent.send_event(PREDICT, state)

    def predict(self, observation: Any) -> Any:
        """Return the greedy action for `observation`, in the environment's action space."""
        try:
            return self.actions[self.select_action((observation, None))]
        except InputError:
            raise
        except TypeError, ValueError:
            raise InputError(f"{quote_value(observation)} is not an observation.") from None

    def compute_q_values(self, observations: Iterable[Any]) -> FloatArray:
        """Return the [observation, action] values, in the environment's reward units."""
        rows = []
        for observation in observations:
            self.predict(observation)
            rows.append(self.agent.driver.q_values.copy())
        return np.array(rows)
