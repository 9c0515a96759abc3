"""A random number generator with identical output in interpreted and compiled code.

The algorithm is Marsaglia's multiply-with-carry. Its state is one integer that never overflows
int64 (Python integers do not wrap), and is saved in the agent's checkpoint.
"""

import hashlib
import os

import numpy as np
from numpy.typing import NDArray

from qmaze.jit.structs import Struct

# MULTIPLIER * 2**32 - 1 is a safe prime, which makes the period about 2**62.
MULTIPLIER = 2083801278
MODULUS = MULTIPLIER * 2**32 - 1
RESOLUTION = 2**30
"""The largest `count` for `integers`. CPython arithmetic is fastest below this value."""


def generate_seed() -> int:
    """Return a random seed of at most nine digits, for runs that specify none."""
    return int.from_bytes(os.urandom(8)) % 10**9


def compute_initial_rng_state(seed: int) -> int:
    """Return the generator state for `seed`, hashed to decorrelate consecutive seeds."""
    return 1 + int.from_bytes(hashlib.sha256(str(seed).encode()).digest()) % (MODULUS - 1)


class RandomGenerator(Struct):
    """A seeded generator whose method names follow `numpy.random.Generator`."""

    def __init__(self, seed: int) -> None:
        self.state = compute_initial_rng_state(seed)

    def integers(self, count: int) -> int:
        """Return a uniform integer in [0, `count`), where `count` <= `RESOLUTION`."""
        state = self.state
        self.state = state = MULTIPLIER * (state & 0xFFFFFFFF) + (state >> 32)
        return (state & 0xFFFFFFFF) * count >> 32

    def random(self) -> float:
        """Return a uniform float in [0, 1)."""
        return self.integers(RESOLUTION) / RESOLUTION

    def sample_categorical(self, probabilities: NDArray[np.float64]) -> int:
        """Return an index sampled from the categorical distribution `probabilities`."""
        remainder, index = self.random(), 0
        for outcome in range(len(probabilities) - 1):
            remainder -= probabilities[outcome]
            index += remainder >= 0
        return index

    def is_state_valid(self) -> bool:
        return 0 < self.state < MODULUS
