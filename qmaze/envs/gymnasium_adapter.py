"""Adapt a Gymnasium environment with discrete actions to the `Environment` interface."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from qmaze import limits
from qmaze.envs.base import TERMINATED, Environment, seed_global_rngs
from qmaze.errors import InputError
from qmaze.jit.rng import RESOLUTION, RandomGenerator
from qmaze.mdp.model import NONTERMINAL, BoolArray
lazy from qmaze.mdp.gym.action_masks import decode_mask
lazy from qmaze.mdp.gym.discretizer import BinEncoder, Bins
lazy from qmaze.mdp.gym.factory import find_time_limit
lazy from qmaze.mdp.gym.simulator import clone_environment
lazy from qmaze.mdp.gym.spaces import ObservationEncoder, list_space_values

MIN_REWARD, MAX_REWARD = -limits.MAX_REWARD, limits.MAX_REWARD
# The default `max_steps` of an environment without a time limit, so that every episode ends.
DEFAULT_TIME_LIMIT = 1000
EMPTY_MASK_MESSAGE = "its action mask allows no action, though the episode has not ended"
INCONSISTENT_MASK_MESSAGE = (
    "one observation has two different action masks, but its Q-table row can store only "
    "one. Add the variables that determine the mask to the observation"
)


def convert_to_lists(mask: Any) -> Any:
    """Copy a mask without NumPy arrays, so that `==` compares it as a whole."""
    if isinstance(mask, np.ndarray):
        return mask.tolist()
    if isinstance(mask, dict):
        return {key: convert_to_lists(part) for key, part in mask.items()}
    if isinstance(mask, tuple | list):
        return list(mask if np.isscalar(mask[0]) else map(convert_to_lists, mask))
    return mask


def make_reward_error(reward: float) -> InputError:
    return InputError(f"the reward was {reward:g}, and the limit is {MAX_REWARD:g}")


class BaseAdapter(Environment):
    """Seeds and resets a Gymnasium environment. A subclass defines its states.

    Args:
        name: The problem's name, for error messages.
        environment: The Gymnasium environment.
        max_steps: The step limit of an episode, in addition to the environment's own; or None.
    """

    is_compilable = False

    def __init__(self, name: str, environment: Any, max_steps: int | None) -> None:
        super().__init__(max_steps)
        self.name, self.environment = name, environment
        self.actions = list_space_values(environment.action_space)
        """The argument of `environment.step` for each action index."""
        self.get_action_mask = None
        if environment.has_wrapper_attr("action_masks"):
            self.get_action_mask = environment.get_wrapper_attr("action_masks")
        self.is_seeded = False

    @property
    def observation_space(self) -> Any:
        return self.environment.observation_space

    @property
    def action_space(self) -> Any:
        return self.environment.action_space

    def reset_environment(self, rng: RandomGenerator) -> Any:
        """Return (observation, info). The first call seeds every generator that may be used."""
        self.steps_before_episode += self.episode_steps
        self.episode_return, self.episode_steps = 0.0, 0
        if self.is_seeded:
            return self.environment.reset()
        seed_global_rngs(rng.integers(RESOLUTION))
        self.environment.action_space.seed(rng.integers(RESOLUTION))
        self.environment.observation_space.seed(rng.integers(RESOLUTION))
        self.is_seeded = True
        return self.environment.reset(seed=rng.integers(RESOLUTION))

    def wrap_exception(self, method: str, error: Exception) -> InputError:
        cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return InputError(f"{self.name}, in {method}(): {str(cause).rstrip('.')}.")


class GymnasiumAdapter(BaseAdapter):
    """Steps a Gymnasium environment, and encodes its observations as state indices.

    An observation may be terminal in one episode and not in another, as a hand of 20 is in
    Blackjack. So every terminating step leads to one extra state, `terminal_state`.
    """

    def __init__(
        self, name: str, environment: Any, encoder: ObservationEncoder, max_steps: int | None
    ) -> None:
        super().__init__(name, environment, max_steps)
        self.observation_encoder = encoder
        self.terminal_state = math.prod(map(len, encoder.axes))
        self.action_masks_by_state: dict[int, Any] = {}
        self.on_action_mask: Callable[[int, BoolArray], None] = lambda state, mask: None
        """Called with a state and its action mask when that mask is first observed."""

    def reset(self, state: int, rng: RandomGenerator) -> None:
        """Begin an episode. `state` is ignored, since the environment selects its own start."""
        try:
            observation, info = self.reset_environment(rng)
            self.state = self.observation_encoder[observation]
            if "action_mask" in info or self.get_action_mask:
                self.read_action_mask(self.state, info, False)
        except Exception as error:
            raise self.wrap_exception("reset", error) from error

    def step(self, action: int, rng: RandomGenerator) -> tuple[int, float, bool, bool]:
        encoder, state = self.observation_encoder, self.terminal_state
        try:
            observation, reward, terminated, truncated, info = self.environment.step(
                self.actions[action]
            )
            reward = float(reward)
            if not MIN_REWARD <= reward <= MAX_REWARD:
                raise make_reward_error(reward)
            if not terminated:
                try:  # `encoder[observation]`, inlined since it runs at every step
                    key = encoder.key_function(observation) if encoder.key_function else observation
                    state = encoder.index_cache[key]
                except KeyError, TypeError:
                    state = encoder.compute_index(observation)
                if "action_mask" in info or self.get_action_mask:
                    self.read_action_mask(state, info, truncated)
        except Exception as error:
            raise self.wrap_exception("step", error) from error
        self.state = state
        self.episode_return += reward
        self.episode_steps = steps = self.episode_steps + 1
        return state, reward, terminated, truncated or steps >= self.max_steps

    def read_action_mask(self, state: int, info: dict[str, Any], truncated: bool) -> None:
        raw_mask = self.get_action_mask() if self.get_action_mask else info["action_mask"]
        mask = convert_to_lists(raw_mask)
        if mask == self.action_masks_by_state.get(state):
            return
        decoded_mask = decode_mask(self.action_space, raw_mask, self.get_action_mask is not None)
        if not decoded_mask.any():
            if truncated:
                return  # an empty mask at truncation means only that the episode has ended
            raise InputError(EMPTY_MASK_MESSAGE)
        if self.action_masks_by_state.setdefault(state, mask) != mask:
            raise InputError(INCONSISTENT_MASK_MESSAGE)
        self.on_action_mask(state, decoded_mask)

    def get_state_kind(self, state: int) -> int:
        return TERMINATED if state == self.terminal_state else NONTERMINAL


def clone_prototype(name: str, environment: Any) -> Any:
    """Return a copy of `environment`, which is None in a loaded run."""
    if environment is None:
        raise InputError(
            f"A saved run does not hold its environment ({name}), so no episode can be "
            "run. Its learning curves and Q-table can be plotted."
        )
    return clone_environment(environment)


def make_adapter(
    name: str, environment: Any, max_steps: int | None, bins: tuple[Bins, ...] = ()
) -> GymnasiumAdapter:
    """Return an adapter that steps a copy of `environment`."""
    environment_copy = clone_prototype(name, environment)
    encoder = BinEncoder(bins) if bins else ObservationEncoder(environment_copy.observation_space)
    return GymnasiumAdapter(name, environment_copy, encoder, max_steps)


def get_env_time_limit(environment: Any) -> int:
    """Return the time limit of `environment`, or the default if it has none or is None."""
    return find_time_limit(environment) or DEFAULT_TIME_LIMIT
