"""An environment that samples its transitions from the tables of an MDP."""

from typing import Any

import numpy as np
lazy import gymnasium

from qmaze.envs.base import DEFAULT_START, Environment
from qmaze.jit.rng import RandomGenerator
from qmaze.mdp.model import MDP, NONTERMINAL
from qmaze.utils.arrays import make_read_only

DETERMINISTIC_PROBABILITIES = np.ones((1, 1, 1))


class TabularEnv(Environment):
    """A compilable environment. Observations are state indices.

    Args:
        stages: Each MDP with the total step count from which `reset` selects it. The MDPs have
            the same shape, and their rows are concatenated.
        max_steps: The step limit of an episode, or None.
    """

    constant_fields = ("is_stochastic", "is_nonstationary")
    unsigned_fields = ("state", "stage_offset")

    def __init__(self, stages: list[tuple[int, MDP]], max_steps: int | None) -> None:
        super().__init__(max_steps)
        mdps = [mdp for _, mdp in stages]

        def concatenate_stages(arrays: list[np.ndarray]) -> np.ndarray:
            return make_read_only(np.concatenate(arrays) if self.is_nonstationary else arrays[0])

        self.is_stochastic, self.is_nonstationary = mdps[0].is_stochastic, len(stages) > 1
        self.next_states = concatenate_stages([mdp.next_state for mdp in mdps])
        self.rewards = concatenate_stages([mdp.reward for mdp in mdps])
        self.state_kinds = concatenate_stages([mdp.kind for mdp in mdps])
        self.probabilities = concatenate_stages(
            [mdp.probability if self.is_stochastic else DETERMINISTIC_PROBABILITIES for mdp in mdps]
        )
        self.stage_start_steps = make_read_only(np.array([step for step, _ in stages]))
        self.stage_start_states = make_read_only(np.array([mdp.start for mdp in mdps]))
        distribution = mdps[0].start_distribution
        self.start_states = make_read_only(
            np.flatnonzero([] if distribution is None else distribution)
        )
        self.start_probabilities = make_read_only(
            np.zeros(0) if distribution is None else distribution[distribution > 0]
        )
        self.stage_offset = 0
        """The first row of the current stage."""
        self.state = mdps[0].start

    @property
    def observation_space(self) -> Any:
        return gymnasium.spaces.Discrete(len(self.state_kinds) // len(self.stage_start_steps))

    @property
    def action_space(self) -> Any:
        return gymnasium.spaces.Discrete(self.next_states.shape[1])

    def reset(self, state: int, rng: RandomGenerator) -> None:
        self.steps_before_episode += self.episode_steps
        self.episode_return, self.episode_steps = 0.0, 0
        stage = self.update_stage() if self.is_nonstationary else 0
        if state != DEFAULT_START and self.get_state_kind(state) == NONTERMINAL:
            self.state = state
        elif len(self.start_states):
            self.state = int(self.start_states[rng.sample_categorical(self.start_probabilities)])
        else:
            self.state = int(self.stage_start_states[stage])

    def step(self, action: int, rng: RandomGenerator) -> tuple[int, float, bool, bool]:
        offset = self.stage_offset if self.is_nonstationary else 0
        row = offset + self.state
        outcome = (
            rng.sample_categorical(self.probabilities[row, action]) if self.is_stochastic else 0
        )
        self.state = int(self.next_states[row, action, outcome])
        state = self.state  # read back, so that compiled rules get a signed 64-bit integer
        reward = float(self.rewards[row, action, outcome])
        self.episode_return += reward
        self.episode_steps = steps = self.episode_steps + 1
        return (
            state,
            reward,
            self.state_kinds[offset + state] != NONTERMINAL,
            steps >= self.max_steps,
        )

    def update_stage(self) -> int:
        stage = 0
        for index in range(1, len(self.stage_start_steps)):
            if self.stage_start_steps[index] <= self.steps_before_episode:
                stage = index
        self.stage_offset = stage * (len(self.state_kinds) // len(self.stage_start_steps))
        return stage

    def get_state_kind(self, state: int) -> int:
        return int(self.state_kinds[self.stage_offset + state])
