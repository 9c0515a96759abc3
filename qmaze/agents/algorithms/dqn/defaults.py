"""DQN's default hyperparameters and size limits. docs/dqn.md gives the rationale."""

from qmaze import limits
from qmaze.agents.algorithms.dqn.network import compute_weight_offsets, get_input_size
from qmaze.agents.defaults import requires_all_states, round_significant
from qmaze.agents.schedules import has_decay, has_explicit_schedule, validate_schedule
from qmaze.config.schema import Settings
from qmaze.envs.spec import TabularEnvSpec
from qmaze.errors import InputError

# Up to this many states, a random policy soon reaches the goal from the start state.
MAX_FIXED_START_STATES = 30
# Up to this many states, nearly every run finds the shortest path.
MAX_RELIABLE_STATES = 1000
# The smallest discount gamma^t at which the goal reward exceeds the approximation error.
MIN_RESOLVABLE_DISCOUNT = 1e-3
# Adam's learning rate when the scaled returns are of order 1.
BASE_LEARNING_RATE = 1e-5
# Adam squares gradients, and the squares must fit in float32.
MAX_NETWORK_VALUE = 1e15
# The value that disables each extension of the original algorithm: the default in a finite MDP.
DISABLED_EXTENSIONS: Settings = {
    "layer_norm": False,
    "dueling": False,
    "n_steps": 1,
    "tau": 1.0,
    "train_frequency": 1,
    "gradient_steps": 1,
    "max_action_repeat": 1,
}


def get_default_config(overrides: Settings, spec: TabularEnvSpec) -> Settings:
    """Return `overrides` with a default for each of DQN's other settings."""
    settings: Settings = {"encoding": "one-hot", "hidden": [64, 64], "batch_size": 32} | overrides
    if settings["encoding"] == "coordinates" and not spec.grid_shape:
        raise InputError(
            "encoding: coordinates is for mazes only. For an MDP, use encoding: one-hot."
        )
    if "adaptive_reward_scale" in settings:
        raise InputError("adaptive_reward_scale applies only without a transition table. Omit it.")
    set_default, state_count = settings.setdefault, spec.nonterminal_count
    set_default("double", False)
    set_default("decay_per", "episode")
    set_default("warmup", 0)
    set_default("target_sync", max(50, state_count // 2))
    pair_count = state_count * spec.available.shape[1]
    set_default(
        "replay_size", min(max(10_000, pair_count * (500 if spec.is_stochastic else 50)), 2_000_000)
    )
    # The cost of a step grows with the number of states, so large problems get fewer steps.
    set_default(
        "step_budget",
        max(1000, min(max(1_000_000, 2000 * state_count), 4_000_000_000 // state_count)),
    )
    set_default("tolerance", spec.reward_magnitude / 100)
    set_scale_defaults(settings, spec)
    set_exploration_defaults(settings, spec)
    check_network_limits(settings, spec)
    return settings


def set_scale_defaults(settings: Settings, spec: TabularEnvSpec) -> None:
    """Set `q_init`, and a `reward_scale` and `learning_rate` that match the scale of returns."""
    set_default, nonterminating_return = (
        settings.setdefault,
        spec.max_step_reward * estimate_horizon(settings, spec),
    )
    # With epsilon 0, optimistic initial values are the only source of exploration.
    is_greedy = settings.get("epsilon") == 0
    initial_value = (
        spec.compute_optimistic_value(settings["gamma"])
        if is_greedy
        else min(nonterminating_return, 0)
    )
    set_default("q_init", round_significant(initial_value, 3))
    extreme_values = (
        nonterminating_return,
        spec.min_step_reward,
        spec.max_terminal_reward or 0,
        spec.min_terminal_reward or 0,
    )
    return_scale = max(spec.max_pickup_bonus, *map(abs, extreme_values)) or 1.0
    is_constant_rate = "learning_rate" in settings
    set_default(
        "learning_rate_halving",
        None if is_constant_rate else max(2000, 20 * spec.nonterminal_count),
    )
    scale = settings.get("learning_rate", BASE_LEARNING_RATE) / BASE_LEARNING_RATE / return_scale
    set_default("reward_scale", round_significant(min(scale, limits.MAX_REWARD), 3))
    learning_rate = min(BASE_LEARNING_RATE * return_scale * settings["reward_scale"], 0.01)
    set_default("learning_rate", round_significant(learning_rate, 3))


def set_exploration_defaults(settings: Settings, spec: TabularEnvSpec) -> None:
    """Set the start states, the episode length and the epsilon schedule."""
    set_default = settings.setdefault
    is_large = spec.nonterminal_count > MAX_FIXED_START_STATES
    needs_random_starts = requires_all_states(settings) or is_large or spec.is_stochastic
    set_default("starts", "random" if needs_random_starts else "fixed")
    has_short_episodes = settings["starts"] == "random" or spec.max_terminal_reward is None
    set_default(
        "max_steps",
        100 if has_short_episodes else max(200, spec.nonterminal_count * spec.nonterminal_count),
    )
    has_schedule = has_explicit_schedule(settings, "epsilon")
    has_override = has_schedule or settings.keys() & {"epsilon", "epsilon_decay"}
    set_default("epsilon_min", 0.0 if has_short_episodes or has_override else 0.3)
    if not has_schedule:
        set_default("epsilon_decay", 0.98 if settings["epsilon_min"] else 1.0)
    set_default("epsilon", 1.0 if has_decay(settings, "epsilon") else 0.5)
    validate_schedule(settings, "epsilon")


def get_config_warnings(settings: Settings, spec: TabularEnvSpec) -> list[str]:
    warnings = []
    if spec.nonterminal_count > MAX_RELIABLE_STATES:
        warnings.append(
            f"DQN is reliable up to about {MAX_RELIABLE_STATES:,} states. On "
            f"{spec.nonterminal_count:,} it is slow and may not converge. A tabular algorithm is "
            "much faster: omit algorithm and DQN's settings. For a network that solves "
            "mazes of any size, use algorithm vin: see docs/vin.md."
        )
    if settings["epsilon"] == 0:
        warnings.append(
            "With epsilon 0, a network often stops exploring too early, because generalisation "
            "lowers the values of untried actions. Use an epsilon of 0.1 or more."
        )
    gamma = settings["gamma"]
    if spec.grid_shape and gamma ** (spec.nonterminal_count / 2) < MIN_RESOLVABLE_DISCOUNT:
        warnings.append(
            f"With gamma {gamma:g}, the discounted goal reward on a long path is below the "
            "network's approximation error. If this run fails, leave gamma on auto."
        )
    if spec.has_cost_free_steps(gamma):
        warnings.append(
            "With gamma 1 and zero-cost steps, a detour has the same value as the shortest path, "
            "so approximation errors decide between them. Leave gamma on auto."
        )
    return warnings


def get_layer_sizes(settings: Settings, spec: TabularEnvSpec) -> list[int]:
    input_size, action_count = get_input_size(settings["encoding"], spec), spec.available.shape[1]
    return [input_size, *settings["hidden"], action_count]


def estimate_horizon(settings: Settings, spec: TabularEnvSpec) -> float:
    """Return the effective horizon: about how many steps contribute to a return."""
    gamma: float = settings["gamma"]
    if gamma == 1:
        return spec.nonterminal_count
    max_length = 1e9 if spec.max_terminal_reward is None else 10 * spec.nonterminal_count
    return min(1 / (1 - gamma), max_length)


def estimate_max_value(settings: Settings, spec: TabularEnvSpec) -> float:
    """Return a loose upper estimate of the absolute Q-values, in unscaled reward units."""
    step_reward = max(abs(spec.max_step_reward), abs(spec.min_step_reward))
    final_reward = max(abs(spec.max_terminal_reward or 0), abs(spec.min_terminal_reward or 0))
    horizon = estimate_horizon(settings, spec)
    return float(step_reward * horizon + final_reward + abs(settings["q_init"]))


def check_network_limits(settings: Settings, spec: TabularEnvSpec) -> None:
    """Raise `InputError` if DQN would exceed its memory limit or overflow float32."""
    layer_sizes = get_layer_sizes(settings, spec)
    feature_count = 0 if settings["encoding"] == "one-hot" else layer_sizes[0]
    weight_count = int(compute_weight_offsets(layer_sizes)[-1])
    unit_count = feature_count + sum(layer_sizes[1:]) * (1 + settings.get("layer_norm", 0) / 2)
    bytes_by_use = {
        "the network; use smaller hidden layers": 24 * weight_count,
        "the replay buffer; lower replay_size": 16 * settings["replay_size"],
        "a batch; lower batch_size": 8 * settings["batch_size"] * unit_count,
    }
    # No setting reduces the per-state arrays, or the one-hot weights of a very large maze.
    state_bytes = 16 * spec.available.size + 12 * feature_count * spec.nonterminal_count
    if (total_bytes := state_bytes + sum(bytes_by_use.values())) > limits.MAX_NETWORK_BYTES:
        hint = f"The largest allocation is {max(bytes_by_use, key=bytes_by_use.__getitem__)}."
        if spec.nonterminal_count > 100_000:
            hint = f"{spec.nonterminal_count:,} states need a tabular algorithm: omit algorithm."
        raise InputError(
            f"DQN would need {total_bytes / 2**20:,.0f} MB, and the limit is "
            f"{limits.MAX_NETWORK_BYTES // 2**20} MB. {hint}"
        )
    if (value := estimate_max_value(settings, spec) * settings["reward_scale"]) > MAX_NETWORK_VALUE:
        raise InputError(
            f"The network's values would reach {value:.2g}, and its 32-bit floats allow "
            f"{MAX_NETWORK_VALUE:g}. Lower reward_scale or the magnitude of q_init, or leave "
            "them on auto."
        )
