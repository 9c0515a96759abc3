"""The defaults of the vector agents, from the spaces and one random rollout.

docs/function-approximation.md gives the rationale.
"""

from typing import Any, NamedTuple

import numpy as np

from qmaze import limits
from qmaze.agents.algorithms.dqn.network import compute_weight_offsets
from qmaze.agents.defaults import round_significant
from qmaze.agents.schedules import validate_schedule
from qmaze.agents.vector.agent import Vectorizer, create_vectorizer, make_input_error
from qmaze.agents.vector.driver import MAX_OBSERVATION
from qmaze.config.schema import EPSILON_DECAY_SETTINGS, Settings
from qmaze.config.validators import UserCodeReference
from qmaze.envs.vector_adapter import MAX_ACTION_REPEAT, RandomRollout, sample_random_rollout
from qmaze.errors import InputError
from qmaze.mdp.gym.simulator import Simulator
from qmaze.mdp.gym.spaces import list_space_values
from qmaze.mdp.gym.vectorizer import describe_components, flatten_observation, validate_vector_size
from qmaze.mdp.model import FloatArray

DQN_DEFAULTS: Settings = {
    "gamma": 0.995,
    "hidden": [64, 64],
    "layer_norm": True,
    "dueling": True,
    "double": False,
    "n_steps": 3,
    "batch_size": 64,
    "learning_rate": 1e-3,
    "learning_rate_halving": None,
    "train_frequency": 16,
    "gradient_steps": 8,
    "target_sync": 8,
    "tau": 0.08,
    "warmup": 1000,
    "q_init": 0.0,
    "max_action_repeat": MAX_ACTION_REPEAT,
}
LINEAR_DEFAULTS: Settings = {
    "gamma": 0.99,
    "features": "tiles",
    "exploration": "epsilon-greedy",
    "alpha_decay": 1.0,
    "alpha_min": 0.0,
}
TILE_DEFAULTS: Settings = {"tilings": 32, "tiles_per_dimension": 8}
# The initial epsilon, the final epsilon, and the steps between them.
DQN_EPSILON_SCHEDULE, LINEAR_EPSILON_SCHEDULE = (1.0, 0.02, 10_000), (0.1, 0.0, 20_000)
SCALED_REWARD_RMS = 0.1  # the root mean square of the sampled rewards after `reward_scale`
DEFAULT_REPLAY_SIZE, DEFAULT_REPLAY_BYTES = 100_000, 100 * 2**20
# The fraction of a TD error that one linear update removes.
LINEAR_STEP_FRACTION = 0.3
# A declared range above this multiple of the sampled range is ignored, as is an unbounded one.
MAX_RANGE_RATIO = 30
MAX_UNSAMPLED_RANGE = 1e6


class InputSample(NamedTuple):
    """The spaces and the sampled inputs of an environment, from which defaults are computed."""

    actions: list[Any]
    components: FloatArray
    """Rows low, high and is_categorical; a column per component. Empty with a feature function."""
    inputs: FloatArray
    """[step, input]: the agent's input vectors in `rollout`."""
    rollout: RandomRollout


def sample_inputs(name: str, simulator: Simulator, settings: Settings) -> InputSample:
    """Validate the spaces of the environment `name`, and vectorise a random rollout in it."""
    actions, components = list_space_values(simulator.environment.action_space), np.zeros((3, 0))
    if len(actions) > limits.MAX_VECTOR_ACTIONS:
        raise InputError(
            f"{name} has {len(actions):,} actions, and the limit with function approximation is "
            f"{limits.MAX_VECTOR_ACTIONS:,}."
        )
    if not isinstance(settings.get("features"), UserCodeReference):
        components = describe_components(simulator.environment.observation_space, name)
        validate_vector_size(components.shape[1])
    vectorize = create_vectorizer(settings, components, actions)
    rollout = sample_random_rollout(name, simulator, settings["max_steps"])
    inputs = vectorize_all(vectorize, rollout.observations)
    if components.size:
        values = vectorize_all(flatten_observation, rollout.observations, components.shape[1])
        components[:2] = estimate_bounds(components, values)
    return InputSample(actions, components, inputs, rollout)


def vectorize_all(vectorize: Vectorizer, observations: list[Any], size: int = 0) -> FloatArray:
    """Return a row of `size` finite numbers per observation. By default, the first sets `size`."""
    vectors = [np.asarray(vectorize(observation), float) for observation in observations]
    size = size or len(vectors[0])
    for vector in vectors:
        if len(vector) != size or not np.abs(vector).max() <= MAX_OBSERVATION:
            raise make_input_error(vector, size)
    return np.array(vectors)


def estimate_bounds(components: FloatArray, values: FloatArray) -> FloatArray:
    """Return each component's declared range if it is plausible, and otherwise its sampled one."""
    low, high, is_categorical = components
    sampled_range = np.ptp(values, axis=0)
    max_range = np.where(sampled_range > 0, MAX_RANGE_RATIO * sampled_range, MAX_UNSAMPLED_RANGE)
    with np.errstate(over="ignore"):
        is_plausible = (high - low <= max_range) | (is_categorical > 0)
    return np.where(is_plausible, [low, high], [values.min(axis=0), values.max(axis=0)])


def get_constant_defaults(overrides: Settings) -> Settings:
    """Return the defaults that do not depend on the environment."""
    if overrides["algorithm"] == "dqn":
        return DQN_DEFAULTS
    defaults = LINEAR_DEFAULTS | (
        TILE_DEFAULTS if overrides.get("features", "tiles") == "tiles" else {}
    )
    return defaults | ({"lambda": 0.9} if overrides["algorithm"] == "sarsa-lambda" else {})


def set_sampled_defaults(settings: Settings, overrides: Settings, sample: InputSample) -> None:
    """Complete `settings`, which hold `overrides` and the constant defaults."""
    is_dqn = settings["algorithm"] == "dqn"
    (set_dqn_defaults if is_dqn else set_linear_defaults)(settings, sample)

    # As in tabular runs, `epsilon` alone is constant, and a decay that is set counts episodes.
    initial, final, duration = DQN_EPSILON_SCHEDULE if is_dqn else LINEAR_EPSILON_SCHEDULE
    settings.setdefault(
        "decay_per", "episode" if any("_decay" in name for name in overrides) else "step"
    )
    is_constant = "epsilon" in overrides and "epsilon_min" not in overrides
    if not (is_constant or overrides.keys() & EPSILON_DECAY_SETTINGS):
        if steps := settings.get("steps"):
            duration = min(duration, steps // 2)
        step_count = 1 if settings["decay_per"] == "step" else sample.rollout.episode_length
        settings["epsilon_decay_duration"] = max(1, round(duration / step_count))
    if not any(settings.get(name) for name in EPSILON_DECAY_SETTINGS):
        settings["epsilon_decay"] = 1.0
    settings.setdefault("epsilon", max(initial, settings.get("epsilon_min", 0)))
    settings.setdefault("epsilon_min", 0.0 if is_constant else final)
    validate_schedule(settings, "epsilon")
    validate_schedule(settings, "alpha")


def set_dqn_defaults(settings: Settings, sample: InputSample) -> None:
    """Set the reward scale and the replay size, and check the memory limit."""
    reward_rms = float(np.sqrt(np.mean(sample.rollout.rewards**2))) or abs(settings["q_init"])
    settings.setdefault("adaptive_reward_scale", "reward_scale" not in settings)
    # If every sampled reward is 0, the first other reward lowers the scale from its maximum.
    scale = min(SCALED_REWARD_RMS / reward_rms if reward_rms else np.inf, limits.MAX_REWARD)
    settings.setdefault("reward_scale", round_significant(scale, 3))

    input_size, action_count = sample.inputs.shape[1], len(sample.actions)
    # Two rows (observation, mask, cached target values, indices) and the transition itself.
    transition_bytes = 2 * (4 * input_size + 6 * action_count + 20) + 16
    replay_size = min(DEFAULT_REPLAY_SIZE, DEFAULT_REPLAY_BYTES // transition_bytes)
    replay_bytes = transition_bytes * settings.setdefault("replay_size", replay_size)
    layer_sizes = [input_size, *settings["hidden"], action_count + 1]
    network_bytes = 24 * int(compute_weight_offsets(layer_sizes)[-1])
    batch_bytes = 12 * settings["batch_size"] * sum(layer_sizes)
    if (total_bytes := replay_bytes + network_bytes + batch_bytes) > limits.MAX_NETWORK_BYTES:
        raise InputError(
            f"DQN would need {total_bytes / 2**20:,.0f} MB, and the limit is "
            f"{limits.MAX_NETWORK_BYTES // 2**20} MB. Lower replay_size, hidden or batch_size."
        )


def set_linear_defaults(settings: Settings, sample: InputSample) -> None:
    """Set `alpha` from the squared norm of the feature vectors, and an optimistic `q_init`."""
    gamma, max_steps = settings["gamma"], settings["max_steps"]
    if settings["features"] == "tiles":
        squared_norm = settings["tilings"]
        horizon = 1 / (1 - gamma) if gamma < 1 else max_steps
        _, rewards, terminated, _ = sample.rollout
        step_reward = 0.0 if terminated.all() else float(rewards[~terminated].mean())
        initial_value = max(step_reward * horizon, float(rewards.max(where=terminated, initial=0)))
    else:
        vectors = sample.inputs.reshape(len(sample.inputs) * len(sample.actions), -1)
        squared_norm, initial_value = float((vectors**2).sum(axis=1).max()) or 1.0, 0.0
        if "lambda" in settings:  # accumulating traces sum many vectors
            squared_norm /= max(1 - gamma * settings["lambda"], 1 / max_steps)
    settings.setdefault("alpha", round_significant(min(LINEAR_STEP_FRACTION / squared_norm, 1), 4))
    settings.setdefault("q_init", round_significant(initial_value, 3))
