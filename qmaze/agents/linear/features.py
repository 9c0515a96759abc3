"""Feature vectors x(s, a), stored for each state as `size` pairs of weight index and value."""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from qmaze.jit.structs import Struct
from qmaze.mdp.model import FloatArray

MAX_TILING_DIMENSIONS = 3
MAX_HASH_BUCKETS = 2**20
MAX_TILE_COORDINATE = 2.0**24
# 2**32 / g**k for the root g of g**4 = g + 1: a low-discrepancy hash of 3-D tile coordinates.
HASH_MULTIPLIERS = (3518319155, 2882110345, 2360945575)


class Features(Struct):
    is_binary: ClassVar[bool]
    """Binary features use replacing traces, and others use accumulating traces."""
    size: int
    weight_count: int

    def get_index(self, state: int, action: int, entry: int) -> int:
        raise NotImplementedError

    def get_value(self, state: int, action: int, entry: int) -> float:
        raise NotImplementedError

    def encode(self, state: int, observation: FloatArray) -> None:
        """Store the features of `observation` in row `state`."""
        raise NotImplementedError

    def compute_table(self, weights: FloatArray) -> FloatArray:
        """Return Q for every stored state. Not compiled."""
        raise NotImplementedError


class BinaryFeatures(Features):
    """`active[state]` lists the features that are 1. Each has a separate weight per action."""

    is_binary = True

    def __init__(self, active: NDArray[np.int32], feature_count: int, action_count: int) -> None:
        self.active = active
        self.size, self.action_count = active.shape[1], action_count
        self.weight_count = feature_count * action_count

    def get_index(self, state: int, action: int, entry: int) -> int:
        return int(self.active[state, entry] * self.action_count + action)

    def get_value(self, state: int, action: int, entry: int) -> float:
        return 1.0

    def compute_table(self, weights: FloatArray) -> FloatArray:
        table = np.zeros((len(self.active), self.action_count))
        for features in self.active.T:
            table += weights.reshape(-1, self.action_count)[features]
        return table


class TileFeatures(BinaryFeatures):
    """Hashed tile coding with asymmetric offsets (Sutton & Barto, section 9.5.4).

    Each tiling covers at most `MAX_TILING_DIMENSIONS` dimensions, sampled with `seed`, and has
    its own hash buckets. `low` and `high` set the tile size; observations may lie outside them.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        low: FloatArray,
        high: FloatArray,
        *,
        tilings: int,
        tiles_per_dimension: int,
        seed: int,
    ) -> None:
        state_count, action_count = shape
        rank = min(len(low), MAX_TILING_DIMENSIONS)
        self.bucket_count = min(4 * (tiles_per_dimension + 1) ** rank, MAX_HASH_BUCKETS // tilings)
        active = np.zeros((state_count, tilings), np.int32)
        super().__init__(active, tilings * self.bucket_count, action_count)
        random = np.random.default_rng(seed)
        self.dimensions = np.sort([random.permutation(len(low))[:rank] for _ in range(tilings)])
        self.offsets = np.outer(np.arange(tilings), 2 * np.arange(rank) + 1) / tilings % 1
        self.low = np.array(low, float)
        self.scale = tiles_per_dimension / np.where(high > low, high - self.low, 1.0)

    def encode(self, state: int, observation: FloatArray) -> None:
        for tiling in range(self.size):
            code = 0
            for axis in range(len(self.dimensions[tiling])):
                dimension = self.dimensions[tiling, axis]
                position = (observation[dimension] - self.low[dimension]) * self.scale[dimension]
                position = min(max(position, -MAX_TILE_COORDINATE), MAX_TILE_COORDINATE)
                code += math.floor(position + self.offsets[tiling, axis]) * HASH_MULTIPLIERS[axis]
            bucket = (code & 0xFFFFFFFF) * self.bucket_count >> 32
            self.active[state, tiling] = tiling * self.bucket_count + bucket


class DenseFeatures(Features):
    """`values[state, action]` is the result of a user's `extract(observation, action)`."""

    is_binary = False

    def __init__(self, values: FloatArray) -> None:
        self.values = values
        self.size = self.weight_count = values.shape[2]

    def get_index(self, state: int, action: int, entry: int) -> int:
        return entry

    def get_value(self, state: int, action: int, entry: int) -> float:
        return float(self.values[state, action, entry])

    def encode(self, state: int, observation: FloatArray) -> None:
        """`observation` is the concatenation of every action's feature vector."""
        for action in range(len(self.values[state])):
            for entry in range(self.size):
                self.values[state, action, entry] = observation[action * self.size + entry]

    def compute_table(self, weights: FloatArray) -> FloatArray:
        return self.values @ weights
