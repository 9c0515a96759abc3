"""Estimate the spec of a Gymnasium environment without a transition table, from random steps."""

import math
from typing import NamedTuple

import numpy as np

from qmaze.envs.base import DEFAULT_START
from qmaze.envs.gymnasium_adapter import GymnasiumAdapter, get_env_time_limit, make_adapter
from qmaze.envs.spec import TabularEnvSpec
from qmaze.jit.rng import RandomGenerator
from qmaze.utils.global_rng import GlobalRngState
lazy from qmaze.mdp.gym.simulator import Simulator

PROBE_STEPS = 1000
# The entry capacity of a learned transition model, raised to at least 8 per state-action pair.
MODEL_CAPACITY = 2**17


class EnvProbe(NamedTuple):
    """The statistics that defaults are derived from. No agent learns from the probe's steps."""

    spec: TabularEnvSpec
    episode_length: float


def collect_random_rewards(environment: GymnasiumAdapter) -> tuple[list[float], list[float], int]:
    """Return the nonterminal rewards, terminal rewards and episode count of a random policy."""
    rng = RandomGenerator(0)  # a fixed seed, so that every run gets the same defaults
    all_actions, masked_actions = range(len(environment.actions)), {}
    environment.on_action_mask = lambda state, mask: masked_actions.update(
        {state: np.flatnonzero(mask)}
    )
    step_rewards: list[float] = []
    terminal_rewards: list[float] = []
    episode_count, needs_reset = 0, True
    with GlobalRngState().swap_in():
        for _ in range(PROBE_STEPS):
            if needs_reset:
                environment.reset(DEFAULT_START, rng)
                episode_count += 1
            actions = masked_actions.get(environment.state, all_actions)
            action = actions[rng.integers(len(actions))]
            _, reward, terminated, truncated = environment.step(action, rng)
            (terminal_rewards if terminated else step_rewards).append(reward)
            needs_reset = terminated or truncated
    return step_rewards, terminal_rewards, episode_count


def estimate_env_spec(name: str, simulator: Simulator | None) -> EnvProbe:
    """Estimate the spec of `simulator`. Without an environment, its reward bounds are 0."""
    assert simulator
    time_limit = get_env_time_limit(simulator.environment)
    step_rewards, terminal_rewards, episode_count = (
        ([], [], 1)
        if simulator.environment is None or not simulator.is_enumerable
        else collect_random_rewards(
            make_adapter(name, simulator.environment, time_limit, simulator.bins)
        )
    )
    state_count = simulator.state_count + 1
    action_count = math.prod(map(len, simulator.action_axes))
    spec = TabularEnvSpec(
        nonterminal=np.arange(state_count) != simulator.state_count,
        available=np.ones((state_count, action_count), bool),
        max_outcome_count=min(state_count, max(8, MODEL_CAPACITY // (state_count * action_count))),
        grid_shape=None,
        max_step_reward=max(step_rewards, default=0.0),
        min_step_reward=min(step_rewards, default=0.0),
        max_terminal_reward=max(terminal_rewards, default=0.0),
        min_terminal_reward=min(terminal_rewards, default=0.0),
        reward_dtype=np.dtype(np.float64),
        is_estimated=True,
    )
    return EnvProbe(spec, PROBE_STEPS / episode_count if episode_count > 1 else time_limit)
