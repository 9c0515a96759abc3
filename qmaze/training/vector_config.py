"""Resolve the config of a run that approximates values in a Gymnasium environment."""

from dataclasses import replace

from qmaze.agents.vector.defaults import get_constant_defaults, sample_inputs, set_sampled_defaults
from qmaze.config.schema import (
    EPSILON_DECAY_SETTINGS,
    SETTINGS,
    Settings,
    has_run_length,
)
from qmaze.envs.gymnasium_adapter import get_env_time_limit
from qmaze.errors import InputError
from qmaze.jit.rng import generate_seed
from qmaze.tasks.task import Task
from qmaze.training.config import TrainingConfig
from qmaze.utils.option_names import format_option

LINEAR_ALGORITHMS = ("q-learning", "sarsa", "sarsa-lambda")
COMMON_SETTINGS = (
    *("algorithm", "episodes", "steps", "until", "target_return", "step_budget", "max_steps"),
    *("eval_episodes", "starts", "seed"),
    *("epsilon", *EPSILON_DECAY_SETTINGS, "epsilon_min", "decay_per", "q_init"),
)
# The run length without `target_return`, and the step budget with it.
DEFAULT_STEPS, DEFAULT_STEP_BUDGET = 100_000, 1_000_000


def choose_vector_algorithm(overrides: Settings) -> str:
    return str(overrides.get("algorithm", "sarsa-lambda" if "features" in overrides else "dqn"))


def get_vector_settings(overrides: Settings) -> set[str]:
    """Return the names of the settings that the agent selected by `overrides` accepts."""
    algorithm = choose_vector_algorithm(overrides)
    sampled_default_names = (
        ("reward_scale", "adaptive_reward_scale", "replay_size")
        if algorithm == "dqn"
        else ("alpha",)
    )
    return {
        *COMMON_SETTINGS,
        *sampled_default_names,
        *get_constant_defaults(overrides | {"algorithm": algorithm}),
    }


def resolve_vector_config(task: Task, overrides: Settings) -> TrainingConfig:
    """Return the complete config for `overrides`, which hold no "auto" values."""
    name, simulator = task.problem.name, task.problem.simulator
    assert simulator
    validate_overrides(name, overrides)
    algorithm, spec = choose_vector_algorithm(overrides), simulator.environment.spec
    settings: Settings = {"algorithm": algorithm, "episodes": None, "until": None}
    settings |= {"starts": "fixed", "seed": generate_seed()}
    settings["max_steps"] = get_env_time_limit(simulator.environment)
    settings |= get_constant_defaults(settings | overrides) | overrides
    settings["max_steps"] = settings["max_steps"] or get_env_time_limit(simulator.environment)

    threshold = spec.reward_threshold if spec and not has_run_length(settings) else None
    settings.setdefault("target_return", None if threshold is None else float(threshold))
    if settings["target_return"] is None and "step_budget" in overrides:
        raise InputError("step_budget applies only with target_return. Set that, or use steps.")
    if settings["target_return"] is None and not has_run_length(settings):
        settings["steps"] = DEFAULT_STEPS
    if settings["target_return"] is not None and not settings.get("steps"):
        settings.setdefault("step_budget", DEFAULT_STEP_BUDGET)
    set_sampled_defaults(settings, overrides, sample_inputs(name, simulator, settings))

    reason = "features is set" if "features" in overrides else "the observations do not fit a table"
    return TrainingConfig(
        replace(task, settings={"gamma": settings["gamma"]}),
        {key: settings[key] for key in SETTINGS if key in settings},
        frozenset(settings.keys() - overrides.keys()),
        "" if "algorithm" in overrides else reason,
    )


def validate_overrides(name: str, overrides: Settings) -> None:
    """Raise `InputError` if the agent cannot use `overrides` in the environment `name`."""
    algorithm = choose_vector_algorithm(overrides)
    is_one_hot = overrides.get("features") == "one-hot"
    if algorithm not in ("dqn", *LINEAR_ALGORITHMS) and "features" in overrides:
        raise InputError(f"features applies only to {', '.join(LINEAR_ALGORITHMS)}.")
    if is_one_hot or algorithm not in ("dqn", *LINEAR_ALGORITHMS):
        raise InputError(
            f"{'features: one-hot' if is_one_hot else algorithm} needs a finite set of states, and "
            f"the observations of {name} do not fit a table. Discretise them with "
            f"{format_option('bins', '10')}, or leave algorithm and features on auto."
        )
    if overrides.get("until") or overrides.get("starts", "fixed") != "fixed":
        raise InputError(
            f"{name} has no transition table: it chooses its own start states, and there is no "
            "exact solution to stop at. Omit until and starts, and set target_return, episodes or "
            "steps."
        )
    if "alpha" in overrides and algorithm == "dqn" and "algorithm" not in overrides:
        raise InputError(
            "A learning rate is specific to an algorithm. Set algorithm: dqn with learning_rate, "
            "or algorithm: sarsa-lambda with alpha."
        )
    if unsupported := sorted(overrides.keys() - get_vector_settings(overrides)):
        agent = algorithm if algorithm == "dqn" else f"linear {algorithm}"
        raise InputError(f"On {name}, {agent} does not use {', '.join(unsupported)}. Omit that.")
    if overrides.get("exploration", "epsilon-greedy") != "epsilon-greedy":
        raise InputError(f"On {name}, a linear agent takes only exploration: epsilon-greedy.")
