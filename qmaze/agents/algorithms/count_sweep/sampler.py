"""The behaviour policy of count-sweep: collect a round's pending samples in few episodes."""

import numpy as np

from qmaze.agents.algorithms.count_sweep.counts import TransitionCounts
from qmaze.agents.base import NO_ACTION
from qmaze.agents.buffers.transition_model import NO_INDEX
from qmaze.agents.policy import find_argmax
from qmaze.envs.spec import TabularEnvSpec
from qmaze.jit.structs import Struct
from qmaze.utils.arrays import is_in_range

# The discount of `exploration_potential` per step.
POTENTIAL_DECAY = 0.9
# An episode is truncated after this many consecutive steps in states with no pending samples.
MAX_IDLE_STEPS = 32


class TransitionSampler(Struct):
    """Takes actions with pending samples, and otherwise moves towards states that have some."""

    def __init__(self, spec: TabularEnvSpec, sample_count: int) -> None:
        self.pending_samples = (spec.available & spec.nonterminal[:, None]) * np.int32(sample_count)
        """[state, action]: the samples still to collect in this round."""
        self.pending_totals = self.pending_samples.sum(axis=1, dtype=np.int64)
        """[state]: the sum of `pending_samples` over actions."""
        self.exploration_potential = spec.nonterminal.astype(float)
        """[state]: 1 where samples are pending, and discounted by the distance to such a state."""
        self.cursor = 0
        """All states below this index have no pending samples."""
        self.idle_step_count = 0

    def schedule_samples(self, state: int, action: int, sample_count: int) -> None:
        self.pending_samples[state, action] += sample_count
        self.pending_totals[state] += sample_count
        self.exploration_potential[state], self.cursor = 1.0, 0

    def find_next_start(self) -> int:
        """Return a state with pending samples, or `NO_INDEX` if the round is complete."""
        self.idle_step_count = 0
        while self.cursor < len(self.pending_samples):
            if self.pending_totals[self.cursor]:
                return self.cursor
            self.cursor += 1
        return NO_INDEX

    def choose_action(self, counts: TransitionCounts, state: int) -> int:
        if not self.pending_totals[state]:
            return self.choose_by_potential(counts, state)
        best_action = find_argmax(self.pending_samples[state])
        self.pending_samples[state, best_action] -= 1
        self.pending_totals[state] -= 1
        self.idle_step_count = 0
        return best_action

    def choose_by_potential(self, counts: TransitionCounts, state: int) -> int:
        """Return the action with the highest expected next potential, or `NO_ACTION`."""
        self.idle_step_count += 1
        if self.idle_step_count > MAX_IDLE_STEPS:
            return NO_ACTION
        best_action, max_potential = NO_ACTION, 0.0
        self.exploration_potential[state] = 0.0  # so that self-transitions are not preferred
        for action in range(len(self.pending_samples[state])):
            potential = counts.compute_successor_mean(state, action, self.exploration_potential)
            if potential > max_potential:
                best_action, max_potential = action, potential
        self.exploration_potential[state] = POTENTIAL_DECAY * max_potential
        return best_action

    def is_state_valid(self) -> bool:
        is_consistent = is_in_range(self.pending_samples, 0, 2**31) and np.array_equal(
            self.pending_samples.sum(axis=1), self.pending_totals
        )
        return is_consistent and 0 <= self.cursor <= len(self.pending_samples)
