"""The interpreted wrapper of a vector agent: it converts observations for the compiled agent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from qmaze.agents.base import Agent
from qmaze.agents.registry import resolve_class
from qmaze.agents.vector.driver import (
    BEGIN_EPISODE,
    DIVERGED,
    END_EPISODE,
    INVALID_OBSERVATION,
    MAX_OBSERVATION,
    PREDICT,
    STEP,
    TERMINATE,
    AgentDriver,
    Parameters,
    make_row_spec,
    process_event,
)
from qmaze.config.schema import Settings
from qmaze.config.validators import UserCodeReference
from qmaze.envs.vector_adapter import VectorState
from qmaze.errors import InputError
from qmaze.jit.kernels import Kernel, bind_kernel
from qmaze.mdp.gym.vectorizer import OneHotVectorizer, extract_features, flatten_observation
from qmaze.mdp.model import FloatArray
lazy from qmaze.agents.vector.dqn import build_dqn_driver
lazy from qmaze.agents.vector.linear import build_linear_driver

type Vectorizer = Callable[[Any], Any]

DIVERGENCE_MESSAGE = (
    "The network diverged: its errors became NaN, or far larger than any return. Lower "
    "learning_rate, or leave it and reward_scale on auto."
)


def create_vectorizer(settings: Settings, components: FloatArray, actions: list[Any]) -> Vectorizer:
    """Return the function that converts an observation to the compiled agent's input vector."""
    if isinstance(features := settings.get("features"), UserCodeReference):
        return partial(extract_features, resolve_class("features", features), actions)
    is_one_hot = settings["algorithm"] == "dqn" and components[2].any()
    return OneHotVectorizer(components) if is_one_hot else flatten_observation


def make_input_error(vector: Any, size: int) -> InputError:
    """Return the error for a `vector` that is not `size` finite numbers."""
    if len(vector) != size:
        return InputError(
            f"An observation or feature vector has {len(vector):,} values, but {size:,} are "
            "expected."
        )
    index = int(np.argmin(np.abs(vector) <= MAX_OBSERVATION))
    return InputError(
        f"Element {index} of an observation or feature vector is {vector[index]:g}. It must be "
        f"finite, with a magnitude of at most {MAX_OBSERVATION:g}."
    )


class VectorAgent(Agent):
    """An agent whose states are `VectorState`s. It can act and learn only inside `bind`.

    Args:
        settings: The resolved settings of the run.
        actions: The environment's action for each action index.
        components: Rows low, high and is_categorical; one column per observation component.
            The bounds are finite.
        example: One input vector.
        max_reward: The largest reward magnitude that has been sampled.
    """

    has_table, supports_trace, supports_interpreter = False, False, False
    validates_indices = True
    driver: AgentDriver

    def __init__(
        self,
        settings: Settings,
        actions: list[Any],
        components: FloatArray,
        example: FloatArray,
        max_reward: float = 0.0,
    ) -> None:
        super().__init__(make_row_spec(1, len(actions), 0.0), settings)
        self.vectorize = create_vectorizer(settings, components, actions)
        self.components = components.copy()
        if settings["algorithm"] == "dqn":
            self.driver = build_dqn_driver(settings, len(actions), example, max_reward)
        else:
            self.driver = build_linear_driver(settings, len(actions), components, len(example))
        self.has_loss = self.driver.agent.has_loss  # type: ignore[misc]
        self.next_action, self.is_masked = 0, False
        self.call_kernel: Kernel = partial(process_event, self.driver)

    @contextmanager
    def bind(self) -> Iterator[None]:
        """Compile `process_event` if necessary, and pack `driver` for calls inside the block."""
        with bind_kernel(process_event, self.driver, PREDICT, 0.0) as self.call_kernel:
            yield

    def send_event(self, event: int, state: VectorState, reward: float = 0.0) -> int:
        """Pass `state` to `process_event`, and return the resulting action."""
        driver, (observation, mask) = self.driver, state
        vector = self.vectorize(observation)
        if len(vector) != len(driver.observation):
            raise make_input_error(vector, len(driver.observation))
        driver.observation[:] = vector
        if mask is not None or self.is_masked:
            driver.action_mask[:], self.is_masked = True if mask is None else mask, mask is not None
        action: int = self.call_kernel(event, reward)
        if action == INVALID_OBSERVATION:
            raise make_input_error(driver.observation, len(vector))
        if action == DIVERGED:
            raise InputError(DIVERGENCE_MESSAGE)
        return action

    def begin_episode(self, state: Any) -> None:
        self.next_action = self.send_event(BEGIN_EPISODE, state)

    def choose(self, state: Any) -> int:
        return self.next_action

    def update(
        self, state: Any, action: int, reward: float, next_state: Any, terminated: bool
    ) -> None:
        if terminated:
            self.call_kernel(TERMINATE, reward)
        else:
            self.next_action = self.send_event(STEP, next_state, reward)

    def end_episode(self, state: Any, outcome: int, steps: int) -> None:
        self.call_kernel(END_EPISODE, 0.0)
        self.episode_loss = float(self.driver.episode_metrics[1])

    def get_exploration_rate(self) -> float:
        return float(self.driver.episode_metrics[0])

    def count_updates(self, steps: int) -> int:
        return self.driver.agent.count_updates(steps)

    def copy_parameters(self) -> Parameters:
        """Return `Run.weights`: all that `VectorPolicy` needs, apart from the settings."""
        parameters = self.driver.agent.get_parameters()
        parameters = parameters | {
            "observation_bounds": self.components[:2],
            "observation_is_categorical": self.components[2].astype(bool),
        }
        return {name: array.copy() for name, array in parameters.items()}
