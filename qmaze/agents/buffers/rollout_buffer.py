"""The transitions of the current episode, for n-step and Monte Carlo methods."""

import numpy as np

from qmaze.config.schema import Settings
from qmaze.errors import InputError
from qmaze.jit.structs import Struct

MAX_BUFFERED_STEPS = 1_000_000


class RolloutBuffer(Struct):
    """A FIFO ring buffer of (state, action, reward). Index 0 is the oldest transition."""

    def __init__(self, capacity: int) -> None:
        self.state, self.action = np.zeros(capacity, np.int32), np.zeros(capacity, np.int32)
        self.reward = np.zeros(capacity)
        self.head, self.length = 0, 0

    def get_slot(self, index: int) -> int:
        return (self.head + index) % len(self.state)

    def add(self, state: int, action: int, reward: float) -> None:
        slot = self.get_slot(self.length)
        self.state[slot], self.action[slot], self.reward[slot] = state, action, reward
        self.length += 1

    def get(self, index: int) -> tuple[int, int, float]:
        slot = self.get_slot(index)
        return int(self.state[slot]), int(self.action[slot]), self.reward[slot]

    def drop_oldest(self) -> None:
        self.head = self.get_slot(1)
        self.length -= 1

    def is_state_valid(self) -> bool:
        return 0 <= self.length <= len(self.state)


def limit_episode_length(settings: Settings, overrides: Settings) -> Settings:
    """Return `settings` with a `max_steps` for which a whole episode fits in a buffer."""
    if "max_steps" not in overrides:
        return settings | {"max_steps": min(settings["max_steps"], MAX_BUFFERED_STEPS)}
    if not 0 < (settings["max_steps"] or 0) <= MAX_BUFFERED_STEPS:
        raise InputError(
            f"{settings['algorithm']} stores whole episodes, so it needs a max_steps of at most "
            f"{MAX_BUFFERED_STEPS:,}. Set that, or leave it on auto."
        )
    return settings
