"""The replay buffer: the most recent transitions, from which minibatches are sampled."""

import numpy as np

from qmaze.agents.algorithms.dqn.network import IndexArray
from qmaze.jit.kernels import register_kernel
from qmaze.jit.structs import Struct


class ReplayBuffer(Struct):
    """A ring buffer with one array per field. The caller tracks the write position."""

    def __init__(self, capacity: int) -> None:
        self.state, self.action, self.next_state = np.zeros((3, capacity), np.int32)
        self.reward = np.zeros(capacity, np.float32)
        """Scaled by `reward_scale`."""


@register_kernel
def store_transition(
    buffer: ReplayBuffer, index: int, state: int, action: int, reward: float, next_state: int
) -> None:
    buffer.state[index], buffer.action[index] = state, action
    buffer.reward[index], buffer.next_state[index] = reward, next_state


@register_kernel
def collect_unique_states(
    states: IndexArray, unique_states: IndexArray, indices: IndexArray
) -> int:
    """Deduplicate `states` into `unique_states`, set `indices[state]`, and return the count."""
    count = 0
    for state in states:
        if indices[state] >= count or unique_states[indices[state]] != state:
            indices[state], unique_states[count] = count, state
            count += 1
    return count
