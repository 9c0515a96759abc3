"""The features of every state of a maze or an MDP, computed before training."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qmaze import limits
from qmaze.agents.linear.features import BinaryFeatures, DenseFeatures, Features, TileFeatures
from qmaze.agents.registry import resolve_class
from qmaze.config.schema import Settings
from qmaze.envs.spec import TabularEnvSpec
from qmaze.errors import InputError, quote_value
from qmaze.jit.kernels import dispatch_kernel
from qmaze.mdp.model import FloatArray
from qmaze.utils.arrays import make_read_only

# The interpreter encodes about this many tiles in the time that Numba takes to load.
COMPILE_TILE_THRESHOLD = 100_000


def create_state_features(spec: TabularEnvSpec, settings: Settings) -> Features:
    """Return the features that `settings` select, with one row per state."""
    state_count, action_count = spec.available.shape
    if settings["features"] == "one-hot":
        active = np.arange(state_count, dtype=np.int32).reshape(-1, 1)
        return BinaryFeatures(active, state_count, action_count)
    if settings["features"] != "tiles":
        return DenseFeatures(extract_vectors(spec, resolve_class("features", settings["features"])))
    tile_count = state_count * settings["tilings"]
    validate_feature_bytes(4 * tile_count)
    observations = list_observations(spec).astype(float)
    features = TileFeatures(
        (state_count, action_count),
        observations.min(axis=0),
        observations.max(axis=0) + 1,
        tilings=settings["tilings"],
        tiles_per_dimension=settings["tiles_per_dimension"],
        seed=settings["seed"],
    )
    arguments = features, observations
    should_compile = tile_count > COMPILE_TILE_THRESHOLD
    dispatch_kernel(encode_states, arguments, should_compile=should_compile)(*arguments)
    return features


def encode_states(features: Features, observations: FloatArray) -> None:
    for state in range(len(observations)):
        features.encode(state, observations[state])


def list_observations(spec: TabularEnvSpec) -> NDArray[np.intp]:
    """Return [state, dimension]: an MDP's state index, or a maze's row, column and inventory."""
    states = np.arange(len(spec.nonterminal))
    if spec.grid_shape is None:
        return states[:, None]
    rows, cols = spec.grid_shape
    inventory, cell = np.divmod(states, rows * cols)
    inventory[~spec.nonterminal] = 0
    return np.column_stack([*np.divmod(cell, cols), *([inventory] if inventory.any() else [])])


def validate_feature_bytes(byte_count: int) -> None:
    if byte_count > limits.MAX_NETWORK_BYTES:
        raise InputError(
            f"The features of all states need {byte_count / 2**20:,.0f} MB, and the limit is "
            f"{limits.MAX_NETWORK_BYTES // 2**20} MB. Use fewer features or tilings."
        )


@lru_cache(1)
def extract_vectors(spec: TabularEnvSpec, extract: Callable[[Any, Any], Any]) -> FloatArray:
    """Return [state, action, feature], which is 0 for terminal states and unavailable actions."""
    observations, vectors = list_observations(spec).tolist(), None
    for state, action in np.argwhere(spec.available & spec.nonterminal[:, None]).tolist():
        observation = tuple(observations[state]) if spec.grid_shape else state
        try:
            vector = np.asarray(extract(observation, action), float)
            if vector.ndim != 1 or not vector.size or not np.isfinite(vector).all():
                raise ValueError(f"{quote_value(vector)} is not a 1-D array of finite numbers")
            if vectors is not None and len(vector) != vectors.shape[2]:
                raise ValueError(f"the length changed from {vectors.shape[2]} to {len(vector)}")
        except Exception as error:
            raise InputError(
                f"features failed for observation {observation} and action {action}: "
                f"{type(error).__name__}: {error}"
            ) from error
        if vectors is None:
            validate_feature_bytes(spec.available.size * vector.nbytes)
            vectors = np.zeros((*spec.available.shape, len(vector)))
        vectors[state, action] = vector
    assert vectors is not None
    return make_read_only(vectors)
