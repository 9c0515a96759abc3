"""Convert an environment's action mask to one flag for each column of the Q-table."""

import functools
import math
from typing import Any

import numpy as np

from qmaze.errors import InputError, quote_value
from qmaze.mdp.gym.spaces import get_space_axes, get_subspaces
from qmaze.mdp.model import BoolArray


def decode_mask(space: Any, mask: Any, from_method: bool) -> BoolArray:
    """Return a flag per action. `from_method` selects sb3-contrib's `action_masks()` format."""
    sizes = [len(axis) for axis in get_space_axes(space)]
    if mask is None:
        return np.ones(math.prod(sizes), bool)
    if isinstance(mask, dict) or (isinstance(mask, tuple | list) and not np.isscalar(mask[0])):
        return decode_nested_mask(space, mask, from_method)
    values = np.asarray(mask)
    if type(space).__name__ == "MultiBinary" and values.shape == space.shape:
        # As in MultiBinary.sample: 0 or 1 fixes a bit, and 2 allows both values.
        return combine_masks([np.array([bit in (0, 2), bit in (1, 2)]) for bit in values.flat])
    is_factored, is_joint = values.shape == (sum(sizes),), values.shape == (math.prod(sizes),)
    if not (is_factored or is_joint) or not np.isin(values, (0, 1)).all():
        raise InputError(
            f"its action mask {quote_value(values.tolist())} is not a flag for each of "
            f"{math.prod(sizes)} actions, or for each value of each action dimension. "
            "Use 1 for allowed and 0 for masked"
        )
    flags = values.astype(bool)
    if not is_factored or len(sizes) == 1:
        return flags
    factored = combine_masks(np.split(flags, np.cumsum(sizes)[:-1]))
    if is_joint and not from_method and not np.array_equal(factored, flags):
        raise InputError(
            f"its action mask {quote_value(values.tolist())} could have a flag for each action or "
            "a segment for each action dimension. Give a tuple with a mask for each dimension, or "
            "use a Discrete action_space"
        )
    return factored


def decode_nested_mask(space: Any, mask: Any, from_method: bool) -> BoolArray:
    """Decode the format of Gymnasium's `space.sample(mask)`: a mask per subspace or dimension."""
    subspaces = get_subspaces(space)
    if subspaces is None and hasattr(space, "nvec"):
        subspaces = {index: space[index] for index in range(len(space.nvec))}
    keys = set(mask if isinstance(mask, dict) else range(len(mask)))
    if subspaces is None or keys != subspaces.keys():
        raise InputError(
            f"its action mask {quote_value(mask)} does not match its action_space {space}"
        )
    return combine_masks(
        [decode_mask(subspace, mask[key], from_method) for key, subspace in subspaces.items()]
    )


def combine_masks(masks: list[BoolArray]) -> BoolArray:
    """Return the joint mask: an action is allowed if each of its components is."""
    return np.ravel(functools.reduce(np.logical_and.outer, masks))
