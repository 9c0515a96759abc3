"""The inference model: the learned dynamics and rewards that planning uses."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from qmaze.agents.algorithms.vin.grid import (
    DISPLACEMENT_COUNT,
    MAX_ABSOLUTE_REWARD,
    NEIGHBOR_COUNT,
    PADDING_TYPE,
    BoolArray,
    FloatArray,
    MaskArray,
)

ACTION_COUNTS = (4, 8, 9)
# The stored key of each field of GridModel, in order.
WEIGHT_KEYS = (
    *("attempt_probabilities", "neighbor_masks", "terminal", "gammas", "entry_rewards"),
    *("diagonal_reward", "blocked_reward", "idle_reward"),
)


class GridModel(NamedTuple):
    """All inputs of planning except the grid and gamma. No shape depends on the maze size."""

    attempt_probabilities: FloatArray
    """[action, displacement]: the probability that the action attempts that displacement."""
    neighbor_masks: MaskArray
    """[neighbour, cell type]: bit d is set unless that neighbour blocks displacement d."""
    terminal: BoolArray
    """[cell type]: undefined for solid (impassable) types, which are never entered."""
    gammas: FloatArray
    """The discount factors of the training episodes, in ascending order."""
    entry_rewards: FloatArray
    """[gamma index, cell type]: the reward for entering a cell. NaN if it was never observed."""
    diagonal_reward: float
    """Added to the entry reward if the displacement is diagonal."""
    blocked_reward: float
    stay_reward: float
    """The reward for an attempt of NO_DISPLACEMENT."""

    @property
    def solid(self) -> BoolArray:
        """[cell type]: whether it blocks a displacement into it."""
        bits = self.neighbor_masks >> np.arange(NEIGHBOR_COUNT)[:, None] & 1
        return np.asarray(~bits.all(axis=0))

    @property
    def known_types(self) -> BoolArray:
        """[cell type]: whether training observed its effect."""
        return np.asarray(self.solid | ~np.isnan(self.entry_rewards).any(axis=0))


def serialize_model(model: GridModel) -> dict[str, np.ndarray]:
    return {key: np.array(value, ndmin=1) for key, value in zip(WEIGHT_KEYS, model, strict=True)}


def deserialize_model(weights: Mapping[str, np.ndarray]) -> GridModel:
    """Return the model in `weights`. Raise KeyError or ValueError if planning cannot use it."""
    arrays = [weights[key] for key in WEIGHT_KEYS]
    attempts, masks, terminal, gammas, entry_rewards, *scalars = arrays
    type_count = terminal.size
    expected_layouts: list[object] = [
        (np.float64, (max(attempts.size // DISPLACEMENT_COUNT, 1), DISPLACEMENT_COUNT)),
        (np.uint8, (NEIGHBOR_COUNT, type_count)),
        (np.bool_, (max(type_count, PADDING_TYPE + 1),)),
        (np.float64, (max(gammas.size, 1),)),
        (np.float64, (gammas.size, type_count)),
        *[(np.float64, (1,))] * len(scalars),
    ]
    if [(array.dtype, array.shape) for array in arrays] != expected_layouts:
        raise ValueError("An array has the wrong dtype or shape.")
    rewards = np.concatenate([entry_rewards[~np.isnan(entry_rewards)], *scalars])
    if not (
        np.isfinite(gammas).all()
        and len(attempts) in ACTION_COUNTS
        and (attempts >= 0).all()
        and np.allclose(attempts.sum(axis=1), 1, rtol=0, atol=1e-12)
        and (np.diff(gammas, append=1) > 0).all()
        and gammas[0] >= 0
        and (abs(rewards) < MAX_ABSOLUTE_REWARD).all()
    ):
        raise ValueError("A probability, a discount factor or a reward is out of range.")
    return GridModel(
        attempts, masks, terminal, gammas, entry_rewards, *map(np.ndarray.item, scalars)
    )


def interpolate_entry_rewards(model: GridModel, gamma: float) -> FloatArray:
    """Return [cell type]: the entry rewards at `gamma`, which must be less than 1.

    They are piecewise linear in the horizon 1 / (1 - gamma) between the training values, linear
    above the highest, and constant below the lowest.
    """
    horizons, rewards = 1 / (1 - model.gammas), model.entry_rewards
    horizon = 1 / (1 - gamma)
    if len(horizons) == 1 or horizon <= horizons[0]:
        return np.asarray(rewards[0])
    upper = min(int(np.searchsorted(horizons, horizon)), len(horizons) - 1)
    slopes = (rewards[upper] - rewards[upper - 1]) / (horizons[upper] - horizons[upper - 1])
    return np.asarray(rewards[upper] + slopes * (horizon - horizons[upper]))
