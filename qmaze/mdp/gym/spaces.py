"""Index the values of a discrete Gymnasium space, in the order of `numpy.ravel_multi_index`.

A value is flattened to a tuple of integers. The range of each integer is an axis of the space.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
lazy from gymnasium import spaces

from qmaze.errors import InputError, quote_value

SpaceAxes = tuple[range, ...]
"""The range of integer values of each component of a flattened discrete space."""


def get_subspaces(space: Any) -> dict[Any, Any] | None:
    """Return the subspaces of a Tuple or Dict space by index or key, or None for other spaces."""
    subspaces = getattr(space, "spaces", None)
    if isinstance(subspaces, tuple):
        return dict(enumerate(subspaces))
    return subspaces if isinstance(subspaces, dict) else None


def get_space_axes(space: Any) -> SpaceAxes:
    """Return the range of each component. Raise TypeError if `space` is not discrete."""
    low: Any
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return tuple(
            axis
            for subspace in (get_subspaces(space) or {}).values()
            for axis in get_space_axes(subspace)
        )
    if isinstance(space, spaces.Discrete):
        low, high = space.start, space.start + space.n - 1
    elif isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape, int), np.ones(space.shape, int)
    elif isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.integer):
        low, high = space.low, space.high
    else:
        raise TypeError(type(space).__name__)
    bounds = zip(np.ravel(low).tolist(), np.ravel(high).tolist(), strict=True)
    return tuple(range(first, last + 1) for first, last in bounds)


def list_value_names(axes: SpaceAxes) -> tuple[str, ...]:
    names = map(",".join, itertools.product(*(map(str, axis) for axis in axes)))
    return tuple(names if len(axes) == 1 else map("({})".format, names))


def is_discrete(space: Any) -> bool:
    return type(space).__name__ == "Discrete"


def flatten_value(space: Any, value: Any) -> Iterator[int]:
    if (subspaces := get_subspaces(space)) is None:
        yield from np.asarray(value).ravel().tolist()
    elif len(value) != len(subspaces):
        raise InputError(f"{quote_value(value)} is not in its observation_space")
    else:
        for key, subspace in subspaces.items():
            yield from flatten_value(subspace, value[key])


class ObservationEncoder:
    """Maps an observation to its state index, with a cache."""

    def __init__(self, space: Any) -> None:
        self.space, self.axes = space, get_space_axes(space)
        self.index_cache: dict[Any, int] = {}
        self.key_function: Callable[[Any], Any] | None = None
        """Converts an unhashable observation to a cache key. None for hashable observations."""

    def __getitem__(self, observation: Any) -> int:
        try:
            return self.index_cache[
                self.key_function(observation) if self.key_function else observation
            ]
        except KeyError, TypeError:
            return self.compute_index(observation)

    def compute_index(self, observation: Any) -> int:
        components, index = tuple(flatten_value(self.space, observation)), 0
        try:
            for component, axis in zip(components, self.axes, strict=True):
                index = index * len(axis) + axis.index(component)
        except ValueError:
            raise InputError(
                f"{quote_value(observation)} is not in its observation_space"
            ) from None
        try:
            self.index_cache[
                self.key_function(observation) if self.key_function else observation
            ] = index
        except TypeError:
            self.key_function = (
                make_array_key if isinstance(observation, np.ndarray) else self.make_flat_key
            )
        return index

    def make_flat_key(self, observation: Any) -> tuple[int, ...]:
        return tuple(flatten_value(self.space, observation))


def make_array_key(observation: Any) -> tuple[int, ...]:
    return tuple(np.asarray(observation).ravel().tolist())


def list_space_values(space: Any) -> list[Any]:
    """Return every value of `space` in index order, in the form that `step` accepts."""
    return [
        build_space_value(space, iter(components))
        for components in itertools.product(*get_space_axes(space))
    ]


def build_space_value(space: Any, components: Iterator[int]) -> Any:
    if is_discrete(space):
        return next(components)
    if (subspaces := get_subspaces(space)) is None:
        elements = list(itertools.islice(components, int(np.prod(space.shape))))
        return np.array(elements, space.dtype).reshape(space.shape)
    values = {key: build_space_value(subspace, components) for key, subspace in subspaces.items()}
    return tuple(values.values()) if isinstance(space.spaces, tuple) else values
