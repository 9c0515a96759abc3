"""Step a Gymnasium environment without converting its observations to state indices."""

import copy
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from qmaze.envs.base import DEFAULT_START, TERMINATED
from qmaze.envs.gymnasium_adapter import (
    EMPTY_MASK_MESSAGE,
    MAX_REWARD,
    BaseAdapter,
    clone_prototype,
    make_reward_error,
)
from qmaze.envs.probe import PROBE_STEPS
from qmaze.errors import InputError
from qmaze.jit.rng import RandomGenerator
from qmaze.mdp.gym.action_masks import decode_mask
from qmaze.mdp.gym.simulator import Simulator
from qmaze.mdp.model import NONTERMINAL, BoolArray, FloatArray
from qmaze.utils.global_rng import GlobalRngState

MAX_ACTION_REPEAT = 100

type VectorState = tuple[Any, BoolArray | None]
"""An observation and its action mask, which is None if every action is available."""


class VectorAdapter(BaseAdapter):
    """An environment whose `state` is a `VectorState`, or None after termination."""

    state: Any

    def reset(self, state: int, rng: RandomGenerator) -> None:
        try:
            observation, info = self.reset_environment(rng)
            self.state = observation, self.read_action_mask(info, False)
        except Exception as error:
            raise self.wrap_exception("reset", error) from error

    def step(self, action: int, rng: RandomGenerator) -> tuple[Any, float, bool, bool]:
        try:
            observation, reward, terminated, truncated, info = self.environment.step(
                self.actions[action]
            )
            if not abs(reward := float(reward)) <= MAX_REWARD:
                raise make_reward_error(reward)
            state = None if terminated else (observation, self.read_action_mask(info, truncated))
        except Exception as error:
            raise self.wrap_exception("step", error) from error
        self.state = state
        self.episode_return += reward
        self.episode_steps = steps = self.episode_steps + 1
        return state, reward, bool(terminated), truncated or steps >= self.max_steps

    def read_action_mask(self, info: dict[str, Any], truncated: bool) -> BoolArray | None:
        raw_mask = self.get_action_mask() if self.get_action_mask else info.get("action_mask")
        if raw_mask is None:
            return None
        mask = decode_mask(self.action_space, raw_mask, self.get_action_mask is not None)
        if not (mask.any() or truncated):
            raise InputError(EMPTY_MASK_MESSAGE)
        return mask if mask.any() else None

    def get_state_kind(self, state: Any) -> int:
        return TERMINATED if state is None else NONTERMINAL

    def get_state_index(self) -> int:
        return 0


def make_vector_adapter(name: str, environment: Any, max_steps: int | None) -> VectorAdapter:
    """Return an adapter that steps a copy of `environment`."""
    return VectorAdapter(name, clone_prototype(name, environment), max_steps)


class RandomRollout(NamedTuple):
    """The steps that defaults are derived from. No agent learns from them."""

    observations: list[Any]
    rewards: FloatArray
    terminated: BoolArray
    episode_length: float


@lru_cache(maxsize=4)
def sample_random_rollout(name: str, simulator: Simulator, max_steps: int) -> RandomRollout:
    """Take `PROBE_STEPS` steps with repeated random actions, and the same seed for every run."""
    environment = make_vector_adapter(name, simulator.environment, max_steps)
    rng, observations, rewards, terminations = RandomGenerator(0), [], [], []
    action = remaining_repeats = episode_count = 0
    needs_reset = True
    with GlobalRngState().swap_in():
        for _ in range(PROBE_STEPS):
            if needs_reset:
                environment.reset(DEFAULT_START, rng)
                episode_count, remaining_repeats = episode_count + 1, 0
            observation, mask = environment.state
            observations.append(copy.deepcopy(observation))
            available = range(len(environment.actions)) if mask is None else np.flatnonzero(mask)
            if not remaining_repeats or action not in available:
                action = available[rng.integers(len(available))]
                remaining_repeats = min(int(1 / (1 - rng.random())), MAX_ACTION_REPEAT)
            _, reward, terminated, truncated = environment.step(action, rng)
            rewards.append(reward)
            terminations.append(terminated)
            needs_reset, remaining_repeats = terminated or truncated, remaining_repeats - 1
    return RandomRollout(
        observations, np.array(rewards), np.array(terminations), PROBE_STEPS / episode_count
    )
