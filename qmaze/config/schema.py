"""The settings schema, from which flags, config keys and their validation are generated."""

from collections.abc import Iterable
from typing import Any, NamedTuple
lazy from difflib import get_close_matches

from qmaze import limits
from qmaze.config.synonyms import AMBIGUOUS_KEY_HINTS, SETTING_SYNONYMS
from qmaze.config.validators import (
    BIN_COUNTS,
    BOOLEAN,
    CLASS_NAME,
    FEATURES,
    LAYER_SIZES,
    MOVE_COUNT,
    POSITIVE_FLOAT,
    POSITIVE_UNIT_INTERVAL,
    REWARD,
    STEP_COUNT,
    UNIT_INTERVAL,
    Validator,
    make_choice_validator,
    make_float_validator,
    make_integer_validator,
    make_optional_validator,
    normalize_keyword,
    parse_scalar,
)
from qmaze.errors import InputError, quote_value
from qmaze.utils.numbers import parse_number
from qmaze.utils.option_names import format_option

Settings = dict[str, Any]
"""Setting values by name. An omitted setting takes its default."""


class Unset(str):
    """The "auto" that `null` parses to. Unlike an explicit one, it never overrides a world file."""


STOPPING_CRITERIA = make_choice_validator("path", "policy", "values")
EPSILON_DECAY_FACTOR = POSITIVE_UNIT_INTERVAL._replace(
    description=f"{POSITIVE_UNIT_INTERVAL.description}. For a decay over N episodes, use "
    "epsilon_decay_duration: N (linear) or epsilon_decay_rate: 1/N (exponential). If N counts "
    "steps, add decay_per: step"
)
START_MODES = make_choice_validator("fixed", "random", "exploring", "fixed-first")


class Setting(NamedTuple):
    """The validator, help text and default of a setting. An "auto" default depends on the task."""

    validator: Validator
    help: str
    default: Any = "auto"


# A new setting also needs a line in `keywords.py` and a row in docs/settings.md.
# fmt: off
SETTING_GROUPS = {
    "run": {
        "algorithm": Setting(CLASS_NAME, "Learning algorithm."),
        "episodes": Setting(make_optional_validator(make_integer_validator(1, limits.MAX_EPISODES)), "Number of training episodes; with until, the maximum."),
        "steps": Setting(make_optional_validator(STEP_COUNT), "Number of environment steps; with until, the maximum."),
        "until": Setting(make_optional_validator(STOPPING_CRITERIA), "Stopping criterion: train until this is verified optimal."),
        "target_return": Setting(make_optional_validator(make_float_validator(-1e30, 1e30)), "Stop when the greedy policy's mean undiscounted return reaches this."),
        "max_steps": Setting(make_optional_validator(STEP_COUNT), "Truncate an episode after this many steps."),
        "step_budget": Setting(STEP_COUNT, "Maximum environment steps; exit 3 if until or target_return is not met."),
        "tolerance": Setting(POSITIVE_FLOAT, "Maximum difference between Q and Q* for until: values."),
        "eval_episodes": Setting(make_integer_validator(2, limits.MAX_EPISODES), "Number of greedy evaluation episodes."),
        "slack": Setting(make_float_validator(0, 1000), "With until: path, accept a path longer than the optimal one by this fraction."),
        "starts": Setting(START_MODES, "Start-state distribution of training episodes."),
        "seed": Setting(make_integer_validator(0, 2**63 - 1), "Random seed. The same seed gives the same Q-table."),
    },
    "learning": {
        "alpha": Setting(POSITIVE_UNIT_INTERVAL, "Learning rate (step size) of a tabular algorithm."),
        "gamma": Setting(UNIT_INTERVAL, "Discount factor."),
        "epsilon": Setting(UNIT_INTERVAL, "Probability of a random action; with a decay, its initial value."),
        "q_init": Setting(make_float_validator(-1e30, 1e30), "Initial Q-value."),
        "alpha_decay": Setting(POSITIVE_UNIT_INTERVAL, "Multiplicative decay factor of alpha."),
        "alpha_min": Setting(UNIT_INTERVAL, "Lower bound of alpha's decay."),
        "alpha_visits": Setting(make_optional_validator(POSITIVE_FLOAT), "Visit count at which a state-action pair's learning rate is halved."),
        "epsilon_decay": Setting(EPSILON_DECAY_FACTOR, "Multiplicative decay factor of epsilon, such as 0.99."),
        "epsilon_decay_rate": Setting(make_optional_validator(POSITIVE_FLOAT), "Exponential decay rate k: epsilon = min + (initial - min) exp(-k t)."),
        "epsilon_decay_duration": Setting(make_optional_validator(STEP_COUNT), "Episodes (or steps) over which epsilon decays linearly to epsilon_min."),
        "epsilon_min": Setting(UNIT_INTERVAL, "Lower bound of epsilon's decay."),
        "decay_per": Setting(make_choice_validator("episode", "step"), "Time unit of the alpha, epsilon and temperature schedules."),
        "exploration": Setting(CLASS_NAME, "Exploration policy."),
        "temperature": Setting(POSITIVE_FLOAT, "Softmax temperature."),
        "temperature_decay": Setting(POSITIVE_UNIT_INTERVAL, "Multiplicative decay factor of the temperature."),
        "temperature_min": Setting(make_float_validator(0, limits.MAX_REWARD), "Lower bound of the temperature's decay."),
        "ucb_c": Setting(make_float_validator(0, limits.MAX_REWARD), "Coefficient of the UCB exploration bonus."),
        "planning_steps": Setting(make_integer_validator(0, 100_000), "Planning updates from the learned model per environment step."),
        "kappa": Setting(make_float_validator(0, limits.MAX_REWARD), "Coefficient of the Dyna-Q+ exploration bonus."),
        "theta": Setting(make_float_validator(0, limits.MAX_REWARD), "Priority threshold of prioritized sweeping."),
        "lambda": Setting(UNIT_INTERVAL, "Eligibility trace decay."),
        "n_steps": Setting(make_integer_validator(1, 100_000), "Number of rewards in an n-step return."),
        "critic_alpha": Setting(UNIT_INTERVAL, "Learning rate of the critic or baseline; 0 disables it."),
        "barrier": Setting(make_float_validator(0, limits.MAX_REWARD), "Log-barrier regularisation coefficient."),
    },
    "world": {
        "step_reward": Setting(REWARD, "Reward for each step.", -1.0),
        "goal_reward": Setting(REWARD, "Reward for entering a goal.", 100.0),
        "bump_reward": Setting(REWARD, "Reward for a blocked move; by default, step_reward."),
        "pit_reward": Setting(make_float_validator(-1e30, 1e30), "Reward for entering a pit, which terminates the episode."),
        "cliff_reward": Setting(REWARD, "Reward for entering a cliff, which returns the agent to the start.", -100.0),
        "slip": Setting(UNIT_INTERVAL, "Probability of slipping instead of moving as intended.", 0.0),
        "slip_to": Setting(make_choice_validator("sides", "any", "others", "stay"), "Direction of a slip.", "sides"),
        "moves": Setting(MOVE_COUNT, "Number of actions: 4, 8 with diagonals, or 9 with a stay action too.", 4),
        "diagonal_cost": Setting(make_float_validator(0, 1000, exclusive_min=True), "Cost of a diagonal move, in steps.", 1.0),
        "gusts": Setting(UNIT_INTERVAL, "Probability that the wind is one cell stronger or weaker.", 0.0),
    },
    "features": {
        "features": Setting(FEATURES, "Features of a linear q-learning, sarsa or sarsa-lambda agent."),
        "tilings": Setting(make_integer_validator(1, 1024), "Number of offset tilings of features: tiles."),
        "tiles_per_dimension": Setting(make_integer_validator(1, 1_000_000), "Number of tiles of one tiling along each dimension."),
        "bins": Setting(BIN_COUNTS, "Discretise continuous observations for a tabular algorithm: 20, or 20x30."),
    },
    "dqn": {
        "hidden": Setting(LAYER_SIZES, "Hidden layer sizes."),
        "batch_size": Setting(make_integer_validator(1, 4096), "Minibatch size of a gradient update."),
        "learning_rate": Setting(POSITIVE_UNIT_INTERVAL, "Learning rate of the Adam optimiser."),
        "learning_rate_halving": Setting(make_optional_validator(STEP_COUNT), "Number of updates after which learning_rate is halved (inverse-time decay)."),
        "target_sync": Setting(STEP_COUNT, "Gradient updates between target network updates."),
        "replay_size": Setting(make_integer_validator(1, 10_000_000), "Capacity of the replay buffer, in transitions."),
        "warmup": Setting(make_integer_validator(0, 10**15), "Environment steps before the first gradient update."),
        "reward_scale": Setting(POSITIVE_FLOAT, "Factor by which rewards are scaled for the network."),
        "adaptive_reward_scale": Setting(BOOLEAN, "Lower reward_scale when a reward is much larger than all before it."),
        "train_frequency": Setting(make_integer_validator(1, 10**9), "Environment steps between rounds of gradient updates."),
        "gradient_steps": Setting(make_integer_validator(1, 10_000), "Gradient updates in each round."),
        "tau": Setting(POSITIVE_UNIT_INTERVAL, "Polyak coefficient of a target network update; 1 copies the weights."),
        "max_action_repeat": Setting(make_integer_validator(1, 10**6), "Maximum number of steps for which a random action is repeated."),
        "layer_norm": Setting(BOOLEAN, "Apply layer normalisation to the hidden layers."),
        "dueling": Setting(BOOLEAN, "Use a dueling network: Q = V + A - mean(A)."),
        "double": Setting(BOOLEAN, "Use Double DQN targets."),
        "encoding": Setting(make_choice_validator("one-hot", "coordinates"), "State encoding at the network's input."),
    },
}
# fmt: on
SETTINGS = {name: setting for group in SETTING_GROUPS.values() for name, setting in group.items()}
SettingsSchema = dict[str, Setting]
LENGTH_SETTINGS = ("episodes", "steps")
STOPPING_SETTINGS = (
    *LENGTH_SETTINGS,
    "until",
    "target_return",
    "step_budget",
    "tolerance",
    "slack",
)
EPSILON_DECAY_SETTINGS = ("epsilon_decay", "epsilon_decay_rate", "epsilon_decay_duration")
"""Mutually exclusive epsilon schedules."""
USER_CODE_SETTINGS = ("algorithm", "exploration", "features")
"""The settings whose value may be FILE.py:NAME."""
TASK_SETTINGS = ("gamma", *SETTING_GROUPS["world"])
"""The settings that define the MDP, as opposed to the algorithm that solves it."""


def infer_custom_setting(default: Any) -> Setting:
    """Return the `Setting` of a user-declared hyperparameter, with the type of `default`."""

    def parse(value: Any) -> int | float:
        number = parse_number(value)
        return int(number) if type(default) is int and number == int(number) else number

    if isinstance(default, bool):
        return Setting(BOOLEAN, "")
    if isinstance(default, str) and default != "auto":
        return Setting(Validator("a word", str), "")
    return Setting(Validator("a number", parse), "")


def normalize_setting_name(key: str) -> str:
    """Convert `Epsilon-Decay` to `epsilon_decay`, and Python's `lambda_` to `lambda`."""
    return normalize_keyword(key).strip("-").replace("-", "_")


def suggest_setting(name: str, schema: SettingsSchema) -> str:
    """Return a hint for a `name` that is not in `schema`."""
    if name in SETTING_SYNONYMS:
        return f"The equivalent setting is {SETTING_SYNONYMS[name]}."
    if name in AMBIGUOUS_KEY_HINTS:
        return f"It is ambiguous. {AMBIGUOUS_KEY_HINTS[name]}"
    if name in ("env", "env_id", "env_name", "environment"):
        return "The problem is an argument, such as gym:Taxi-v4."
    if name in ("is_slippery", "map_name"):
        return f"It is an option of the problem: gym:FrozenLake-v1,{name}=VALUE."
    if name == "initial_table":
        return f"Only train takes it, as {format_option(name)}."
    if name == "exploration_fraction":
        return "Set epsilon_decay_duration to that fraction of the steps, with decay_per: step."
    if name in ("start", "goal", "legend"):
        return f"Give it as {format_option(name)}, since it belongs to the maze."
    if name in ("mazes", "seeds", "vary"):
        return "A config with mazes, seeds or vary is for qmaze sweep."
    matches = get_close_matches(name[:100], [*schema, *SETTING_SYNONYMS], n=1, cutoff=0.75)
    return f"Did you mean {SETTING_SYNONYMS.get(matches[0], matches[0])}?" if matches else ""


def parse_setting(
    key: str, value: Any, location: str = "", schema: SettingsSchema = SETTINGS
) -> Any:
    """Return the validated `value` of the setting `key`, or "auto". Errors start with `location`."""
    name = normalize_setting_name(key)
    if name not in schema:
        hint = suggest_setting(name, schema)
        raise InputError(f"{location}unknown setting {quote_value(key)}. {hint}".strip())
    if normalize_keyword(value) == "auto":
        return "auto"
    validator = schema[name].validator
    try:
        return validator.parse(value)
    except ValueError as error:
        # `seed: null` is how YAML and Python leave a setting unset.
        if normalize_keyword(value) in ("null", "none", "~") and schema[name].default == "auto":
            return Unset("auto")
        raise InputError(f"{location}{name}: {error}. It takes {validator.description}.") from None


def extend_schema(keys: Iterable[str], schema: SettingsSchema = SETTINGS) -> SettingsSchema:
    """Return `schema` with a setting that accepts any scalar for each of `keys` that it lacks."""
    scalar_setting = Setting(Validator("a number or a word", parse_scalar), "")
    return {
        name: scalar_setting for name in map(normalize_setting_name, keys) if name.isidentifier()
    } | schema


def select_task_settings(settings: Settings) -> Settings:
    return {name: settings[name] for name in TASK_SETTINGS if name in settings}


def drop_auto_settings(settings: Settings) -> Settings:
    return {name: value for name, value in settings.items() if value != "auto"}


def apply_defaults(settings: Settings, names: tuple[str, ...]) -> Settings:
    """Return the value in `settings`, or else the default, of each of `names`. Omit "auto"."""
    return drop_auto_settings({name: settings.get(name, SETTINGS[name].default) for name in names})


def format_setting_value(value: Any) -> str:
    """Format `value` in the syntax of a flag or config, without rounding."""
    if isinstance(value, list):
        return "x".join(map(str, value))
    if isinstance(value, str):
        return value
    return str(value).lower().removesuffix(".0")


def has_run_length(settings: Settings) -> bool:
    """Return whether `settings` include a number of episodes or steps."""
    return any(settings.get(name) for name in LENGTH_SETTINGS)
