"""The learned transition model of Dyna-Q and prioritized sweeping."""

import numpy as np
from numpy.typing import NDArray

from qmaze.envs.spec import TabularEnvSpec
from qmaze.errors import InputError
from qmaze.jit.rng import RandomGenerator
from qmaze.jit.structs import Struct
from qmaze.mdp.model import FloatArray
from qmaze.utils.arrays import is_in_range

IndexArray = NDArray[np.int32]

NO_INDEX = -1
MODEL_FULL_MESSAGE = (
    "The environment has more distinct transitions than the learned model's capacity. Use a "
    "model-free algorithm, such as q-learning."
)


class TransitionModel(Struct):
    """One entry, with a count, for each distinct observed (state, action, reward, next state).

    In a deterministic environment, a pair's latest outcome replaces the previous one (Sutton &
    Barto, section 8.2). Without a transition table, rewards may be continuous, so an entry holds
    the mean reward for its next state.
    """

    constant_fields = ("keeps_latest", "averages_rewards")

    def __init__(self, spec: TabularEnvSpec) -> None:
        self.keeps_latest, self.averages_rewards = not spec.is_stochastic, spec.is_estimated
        capacity = spec.available.size * (
            1 if self.keeps_latest else spec.max_outcome_count * spec.stage_count
        )
        self.state, self.action = np.zeros(capacity, np.int32), np.zeros(capacity, np.int32)
        self.reward, self.next_state = np.zeros(capacity), np.zeros(capacity, np.int32)
        self.sample_counts = np.zeros(capacity, np.int64)
        self.size = 0
        # Each entry is in two linked lists, ordered from newest to oldest.
        self.outcome_head = np.full(spec.available.shape, NO_INDEX, np.int32)
        """[state, action]: the pair's first entry, continued by `outcome_next`."""
        self.outcome_next = np.full(capacity, NO_INDEX, np.int32)
        self.predecessor_head = np.full(len(spec.nonterminal), NO_INDEX, np.int32)
        """[state]: the first entry with this next state, continued by `predecessor_next`."""
        self.predecessor_next = np.full(capacity, NO_INDEX, np.int32)
        self.pair_entries = np.zeros(capacity, np.int32)
        """The first `pair_count` elements are one entry for each observed state-action pair."""
        self.pair_count = 0

    def add_transition(self, state: int, action: int, reward: float, next_state: int) -> None:
        entry = head = self.outcome_head[state, action]
        while entry != NO_INDEX:
            matches_reward = self.averages_rewards or self.reward[entry] == reward
            if self.next_state[entry] == next_state and matches_reward:
                self.sample_counts[entry] += 1
                if self.averages_rewards:
                    self.reward[entry] += (reward - self.reward[entry]) / self.sample_counts[entry]
                return
            entry = self.outcome_next[entry]

        if head != NO_INDEX and self.keeps_latest:
            entry = head
            self.remove_predecessor(entry)
        else:
            entry = self.size
            if self.averages_rewards and entry == len(self.sample_counts):
                raise InputError(MODEL_FULL_MESSAGE)
            self.size += 1
            self.state[entry], self.action[entry] = state, action
            self.outcome_next[entry], self.outcome_head[state, action] = head, entry
        self.reward[entry], self.next_state[entry] = reward, next_state
        self.sample_counts[entry] = 1
        self.predecessor_next[entry] = self.predecessor_head[next_state]
        self.predecessor_head[next_state] = entry
        if head == NO_INDEX:
            self.pair_entries[self.pair_count] = entry
            self.pair_count += 1

    def remove_predecessor(self, entry: int) -> None:
        next_state = self.next_state[entry]
        previous_entry = self.predecessor_head[next_state]
        if previous_entry == entry:
            self.predecessor_head[next_state] = self.predecessor_next[entry]
            return
        while self.predecessor_next[previous_entry] != entry:
            previous_entry = self.predecessor_next[previous_entry]
        self.predecessor_next[previous_entry] = self.predecessor_next[entry]

    def sample_state_action(self, rng: RandomGenerator) -> tuple[int, int]:
        """Return a uniformly random observed state-action pair."""
        entry = self.pair_entries[rng.integers(self.pair_count)]
        return int(self.state[entry]), int(self.action[entry])

    def sample_outcome(self, state: int, action: int, rng: RandomGenerator) -> tuple[float, int]:
        """Sample a reward and next state from the pair's empirical distribution."""
        sampled_entry = int(self.outcome_head[state, action])
        total, entry = self.sample_counts[sampled_entry], int(self.outcome_next[sampled_entry])
        while entry != NO_INDEX:
            # Weighted reservoir sampling, which needs a single pass.
            total += self.sample_counts[entry]
            if rng.random() * total < self.sample_counts[entry]:
                sampled_entry = entry
            entry = int(self.outcome_next[entry])
        return self.reward[sampled_entry], int(self.next_state[sampled_entry])

    def compute_expected_target(
        self, q: FloatArray, gamma: float, state: int, action: int
    ) -> float:
        """Return the mean of r + gamma max Q(s', .) over the pair's observed outcomes."""
        mean, count = 0.0, 0
        entry = self.outcome_head[state, action]
        while entry != NO_INDEX:
            target = self.reward[entry] + gamma * q[self.next_state[entry]].max()
            count += self.sample_counts[entry]
            mean += (target - mean) * (self.sample_counts[entry] / count)
            entry = self.outcome_next[entry]
        return mean

    def is_state_valid(self) -> bool:
        """Return whether the restored linked lists are acyclic and match `next_state`."""
        if not is_in_range(self.outcome_next - np.arange(len(self.sample_counts)), -np.inf, 0):
            return False
        next_entries, next_states, entry_count = (
            self.predecessor_next.tolist(),
            self.next_state.tolist(),
            0,
        )
        for state, entry in enumerate(self.predecessor_head.tolist()):
            while entry != NO_INDEX:
                entry_count += 1
                if (
                    not 0 <= entry < len(next_entries)
                    or next_states[entry] != state
                    or entry_count > len(next_entries)
                ):
                    return False
                entry = next_entries[entry]
        outcome_links = self.outcome_head, self.outcome_next
        return entry_count == self.size and all(
            is_in_range(links, NO_INDEX, self.size) for links in outcome_links
        )
