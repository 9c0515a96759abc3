"""The agent's transitions, stored in a form that is independent of position and maze size."""

import numpy as np
from numpy.typing import NDArray

from qmaze.agents.algorithms.vin.grid import (
    MAX_ABSOLUTE_REWARD,
    NEIGHBOR_COUNT,
    NEIGHBOR_OFFSETS,
    NO_DISPLACEMENT,
    Grid,
    pad_grid,
)

# Checkpoints store the bytes of these records, so the layout is part of the file format.
TRANSITION = np.dtype(
    [
        ("neighbor_types", np.uint8, NEIGHBOR_COUNT),
        ("action", np.uint8),
        ("displacement", np.uint8),
        ("next_type", np.uint8),
        ("gamma_index", np.uint8),  # the index of the episode's gamma among the training gammas
        ("terminated", np.bool_),
        ("reward", "<f8"),
    ]
)
Transitions = NDArray[np.void]
"""A one-dimensional array of TRANSITION."""


def encode_episode(
    grid: Grid,
    gamma_index: int,
    positions: list[int],
    actions: list[int],
    rewards: list[float],
    terminated: bool,
) -> Transitions:
    """Encode one episode. `positions` includes the final position, so it has one more element."""
    coordinates = np.column_stack(np.divmod(positions, grid.shape[1]))
    offsets = np.diff(coordinates, axis=0)
    if (distance := abs(offsets).max()) > 1:
        raise ValueError(f"A transition has a displacement of {distance} cells; the maximum is 1.")
    matches = (offsets[:, None] == NEIGHBOR_OFFSETS).all(axis=2)
    neighbors = coordinates[:-1, None] + NEIGHBOR_OFFSETS + 1

    transitions = np.zeros(len(actions), TRANSITION)
    transitions["neighbor_types"] = pad_grid(grid)[neighbors[..., 0], neighbors[..., 1]]
    transitions["action"] = actions
    transitions["displacement"] = np.where(offsets.any(axis=1), matches.argmax(1), NO_DISPLACEMENT)
    transitions["next_type"] = grid.take(positions[1:])
    transitions["gamma_index"] = gamma_index
    transitions["terminated"][-1] = terminated
    transitions["reward"] = rewards
    return transitions


def are_transitions_valid(
    transitions: Transitions, action_count: int, type_count: int, gamma_count: int
) -> bool:
    """Return whether every index in `transitions` is in range, and every reward is finite."""
    upper_bounds = {
        "neighbor_types": type_count,
        "action": action_count,
        "displacement": NO_DISPLACEMENT + 1,
        "next_type": type_count,
        "gamma_index": gamma_count,
    }
    return bool((abs(transitions["reward"]) < MAX_ABSOLUTE_REWARD).all()) and all(
        (transitions[field] < bound).all() for field, bound in upper_bounds.items()
    )


class TransitionBuffer:
    """Stores every transition: eviction could remove the only sample of a rare cell type."""

    def __init__(self) -> None:
        self.storage = np.zeros(0, TRANSITION)
        self.size = 0

    @property
    def transitions(self) -> Transitions:
        return self.storage[: self.size]

    def add_transitions(self, transitions: Transitions) -> None:
        end = self.size + len(transitions)
        if end > len(self.storage):
            self.storage = np.concatenate([self.storage, np.zeros(end, TRANSITION)])
        self.storage[self.size : end] = transitions
        self.size = end

    def sample_batch(self, batch_size: int, rng: np.random.Generator) -> Transitions:
        return self.storage.take(rng.integers(self.size, size=batch_size))
