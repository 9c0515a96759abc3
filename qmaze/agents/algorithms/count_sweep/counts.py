"""The empirical model of count-sweep: outcome counts for each state-action pair."""

from math import sqrt

import numpy as np

from qmaze.envs.spec import TabularEnvSpec
from qmaze.jit.rng import RandomGenerator
from qmaze.jit.structs import Struct
from qmaze.mdp.model import NONTERMINAL, FloatArray
from qmaze.utils.arrays import is_in_range


class TransitionCounts(Struct):
    """An outcome is a (next state, reward) pair. Arrays are indexed [state, action, outcome]."""

    def __init__(self, spec: TabularEnvSpec) -> None:
        shape = (*spec.available.shape, spec.max_outcome_count)
        self.next_state = np.zeros(shape, np.uint32)
        self.reward = np.zeros(shape, spec.reward_dtype)
        self.outcome_counts = np.zeros(shape, np.int64)
        """0 for an unused slot."""
        self.terminal_kinds = np.zeros(shape[0], np.uint8)
        """[state]: `GOAL` or `PIT` if an episode has terminated there."""

    def add(self, state: int, action: int, reward: float, next_state: int) -> None:
        for outcome in range(len(self.outcome_counts[state, action])):
            if self.outcome_counts[state, action, outcome] == 0:
                self.next_state[state, action, outcome] = next_state
                self.reward[state, action, outcome] = reward
            if (
                self.next_state[state, action, outcome] == next_state
                and self.reward[state, action, outcome] == reward
            ):
                self.outcome_counts[state, action, outcome] += 1
                return

    def count_samples(self, state: int, action: int) -> int:
        total = 0
        for outcome in range(len(self.outcome_counts[state, action])):
            total += self.outcome_counts[state, action, outcome]
        return total

    def compute_successor_mean(self, state: int, action: int, values: FloatArray) -> float:
        """Return the sample mean of `values[next_state]` for `action` in `state`."""
        total = 0.0
        for outcome, count in enumerate(self.outcome_counts[state, action]):
            total += count * values[self.next_state[state, action, outcome]]
        return total / max(self.count_samples(state, action), 1)

    def estimate_target(
        self, state: int, action: int, values: FloatArray, gamma: float
    ) -> tuple[float, float]:
        """Return the sample mean of the TD target r + gamma V(s'), and its standard error."""
        sample_weight, mean, variance = 1 / self.count_samples(state, action), 0.0, 0.0
        for outcome in range(len(self.outcome_counts[state, action])):
            next_value = values[self.next_state[state, action, outcome]]
            target = float(self.reward[state, action, outcome]) + gamma * next_value
            mean += sample_weight * self.outcome_counts[state, action, outcome] * target
        for outcome in range(len(self.outcome_counts[state, action])):
            next_value = values[self.next_state[state, action, outcome]]
            deviation = float(self.reward[state, action, outcome]) + gamma * next_value - mean
            variance += (
                sample_weight * self.outcome_counts[state, action, outcome] * deviation * deviation
            )
        return mean, sqrt(sample_weight * variance)

    def count_self_transitions(self, state: int, action: int) -> int:
        """Return the number of samples of `action` whose next state was `state`."""
        total = 0
        for outcome in range(len(self.outcome_counts[state, action])):
            if self.next_state[state, action, outcome] == state:
                total += self.outcome_counts[state, action, outcome]
        return total

    def estimate_termination_probability(self, state: int, action: int) -> float:
        terminal_count = 0
        for outcome, count in enumerate(self.outcome_counts[state, action]):
            if self.terminal_kinds[self.next_state[state, action, outcome]] != NONTERMINAL:
                terminal_count += count
        return terminal_count / self.count_samples(state, action)

    def sample_next_state(self, state: int, action: int, rng: RandomGenerator) -> int:
        """Sample a next state from the empirical distribution of `action` in `state`."""
        draw, outcome = rng.random() * self.count_samples(state, action), 0
        while draw >= self.outcome_counts[state, action, outcome]:
            draw -= self.outcome_counts[state, action, outcome]
            outcome += 1
        return int(self.next_state[state, action, outcome])

    def is_state_valid(self) -> bool:
        return is_in_range(self.next_state, 0, len(self.terminal_kinds)) and is_in_range(
            self.outcome_counts, 0, 2**50
        )
