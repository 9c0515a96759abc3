"""Map continuous observations to the states of a table, with a uniform grid of bins."""

import math
from typing import Any, NamedTuple

import numpy as np

from qmaze.errors import InputError, quote_value
from qmaze.mdp.gym.spaces import ObservationEncoder
from qmaze.mdp.gym.vectorizer import flatten_observation
from qmaze.mdp.model import FloatArray


class Bins(NamedTuple):
    """`bin_count` equal-width bins of one component. Values outside [low, high] are clipped."""

    low: float
    high: float
    bin_count: int

    def compute_centers(self) -> FloatArray:
        width = (self.high - self.low) / self.bin_count
        return self.low + width * (np.arange(self.bin_count) + 0.5)


class BinEncoder(ObservationEncoder):
    """Maps an observation to the row-major index of its components' bins."""

    def __init__(self, bins: tuple[Bins, ...]) -> None:
        self.axes = tuple(range(component.bin_count) for component in bins)
        self.transforms = [(low, count / (high - low), count - 1) for low, high, count in bins]
        self.index_cache, self.key_function = {}, self.find_bins

    def find_bins(self, observation: Any) -> tuple[int, ...]:
        try:
            values = flatten_observation(observation).tolist()
            if not math.isfinite(sum(values)):
                raise ValueError
            return tuple(
                [
                    int(min(max((value - low) * scale, 0), last))
                    for value, (low, scale, last) in zip(values, self.transforms, strict=True)
                ]
            )
        except TypeError, ValueError:
            raise InputError(
                f"Observation {quote_value(observation)} is not {len(self.axes)} finite numbers."
            ) from None

    def compute_index(self, observation: Any) -> int:
        key = self.find_bins(observation)
        self.index_cache[key] = int(np.ravel_multi_index(key, [len(axis) for axis in self.axes]))
        return self.index_cache[key]
