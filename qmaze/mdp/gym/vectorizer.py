"""Convert the observations of a Gymnasium environment to vectors of numbers."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from gymnasium import spaces

from qmaze import limits
from qmaze.errors import InputError, quote_value
from qmaze.mdp.gym.spaces import get_space_axes
from qmaze.mdp.model import FloatArray


def iter_leaves(value: Any) -> Iterator[Any]:
    """Yield the parts of a nested observation or space. A mapping is ordered by key."""
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value, key=str)]
    if isinstance(value, tuple | list | spaces.Tuple):
        for part in value:
            yield from iter_leaves(part)
    else:
        yield value


def describe_components(space: Any, name: str) -> FloatArray:
    """Return a (3, component count) array of `space`, with rows low, high and is_categorical."""
    columns = [np.zeros((3, 0))]
    for leaf in iter_leaves(space):
        is_categorical = isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete)
        if not (is_categorical or isinstance(leaf, spaces.Box | spaces.MultiBinary)):
            raise InputError(
                f"{name} has {type(leaf).__name__} in its observation_space, which cannot be "
                "flattened to a vector. Wrap it so that its observations are a Box."
            )
        low, high = (
            (leaf.low.ravel(), leaf.high.ravel())
            if isinstance(leaf, spaces.Box)
            else np.array([(axis[0], axis[-1]) for axis in get_space_axes(leaf)]).T
        )
        columns.append(np.array([low, high, np.full(len(low), is_categorical)], float))
    return np.hstack(columns)


def validate_vector_size(size: int) -> None:
    if not 0 < size <= limits.MAX_OBSERVATION_SIZE:
        raise InputError(
            f"An observation has {size:,} values, and the limit is "
            f"{limits.MAX_OBSERVATION_SIZE:,}. Images need a convolutional network, which qmaze "
            "does not have. Wrap the environment so that its observations are smaller."
        )


def flatten_observation(observation: Any) -> NDArray[Any]:
    if isinstance(observation, np.ndarray):
        return observation.ravel()
    return np.concatenate(list(iter_leaves(observation)), axis=None)


class OneHotVectorizer:
    """Flattens an observation, and expands each categorical component to a one-hot vector.

    Args:
        components: The result of `describe_components`.
    """

    def __init__(self, components: FloatArray) -> None:
        low, high, is_categorical = components
        self.is_categorical = is_categorical.astype(bool)
        self.first_values = np.where(self.is_categorical, low, 0)
        self.widths = np.where(self.is_categorical, high - low + 1, 1)
        self.size = int(self.widths.sum())
        validate_vector_size(self.size)
        self.offsets = (self.widths.cumsum() - self.widths).astype(int)

    def __call__(self, observation: Any) -> FloatArray:
        values, vector = flatten_observation(observation), np.zeros(self.size)
        indices = np.where(self.is_categorical, values - self.first_values, 0)
        if len(values) != len(self.widths) or not ((indices >= 0) & (indices < self.widths)).all():
            raise InputError(f"{quote_value(observation)} is not in the observation_space.")
        vector[self.offsets + indices.astype(int)] = np.where(self.is_categorical, 1, values)
        return vector


def extract_features(
    extract: Callable[[Any, Any], Any], actions: list[Any], observation: Any
) -> FloatArray:
    """Return the concatenation of `extract(observation, action)` over `actions`."""
    try:
        vectors = [np.asarray(extract(observation, action), float) for action in actions]
    except Exception as error:  # user code
        raise InputError(f"The feature function failed: {type(error).__name__}: {error}") from error
    shapes = {vector.shape for vector in vectors}
    if len(shapes) > 1 or vectors[0].ndim != 1 or not vectors[0].size:
        raise InputError(
            "The feature function must return non-empty 1-D arrays of one length, but returned "
            f"shapes {sorted(shapes)}."
        )
    return np.concatenate(vectors)
