"""The built-in settings as keyword arguments, for editors and type checkers.

Use them as `**settings: Unpack[TrainingSettings]`. A test keeps them equal to the schema.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypedDict

type Number = float | str | None
"""A number, its command-line syntax (such as "1/3"), "auto" or None."""


class TaskSettings(TypedDict, total=False):
    """The settings that define the MDP."""

    gamma: Number
    step_reward: Number
    goal_reward: Number
    bump_reward: Number
    pit_reward: Number
    cliff_reward: Number
    slip: Number
    slip_to: Literal["sides", "any", "others", "stay", "auto"]
    moves: Literal[4, 8, 9, "auto"]
    diagonal_cost: Number
    gusts: Number


class TrainingSettings(TaskSettings, total=False):
    """All built-in settings. `lambda_` is the setting `lambda`."""

    algorithm: str | type | None
    episodes: Number
    steps: Number
    until: Literal["path", "policy", "values", "auto"] | None
    target_return: Number
    max_steps: Number
    step_budget: Number
    tolerance: Number
    eval_episodes: Number
    slack: Number
    starts: Literal["fixed", "random", "exploring", "fixed-first", "auto"] | None
    seed: Number

    alpha: Number
    epsilon: Number
    q_init: Number
    alpha_decay: Number
    alpha_min: Number
    alpha_visits: Number
    epsilon_decay: Number
    epsilon_decay_rate: Number
    epsilon_decay_duration: Number
    epsilon_min: Number
    decay_per: Literal["episode", "step", "auto"] | None
    exploration: str | type | None
    temperature: Number
    temperature_decay: Number
    temperature_min: Number
    ucb_c: Number
    planning_steps: Number
    kappa: Number
    theta: Number
    lambda_: Number
    n_steps: Number
    critic_alpha: Number
    barrier: Number

    features: str | Callable[[Any, Any], Any] | None
    tilings: Number
    tiles_per_dimension: Number
    bins: Sequence[int] | int | str | None

    hidden: Sequence[int] | int | str | None
    batch_size: Number
    learning_rate: Number
    learning_rate_halving: Number
    target_sync: Number
    replay_size: Number
    warmup: Number
    reward_scale: Number
    adaptive_reward_scale: bool | Literal["auto"] | None
    train_frequency: Number
    gradient_steps: Number
    tau: Number
    max_action_repeat: Number
    layer_norm: bool | Literal["auto"] | None
    dueling: bool | Literal["auto"] | None
    double: bool | Literal["auto"] | None
    encoding: Literal["one-hot", "coordinates", "auto"] | None
