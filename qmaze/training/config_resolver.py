"""`resolve_config`: combine a task, the user's overrides and the agent's defaults."""

from collections import defaultdict
from dataclasses import replace

from qmaze.agents import defaults
from qmaze.agents.base import RANDOM_START_MODES
from qmaze.agents.registry import get_algorithm_class, list_builtin_names
from qmaze.agents.schedules import has_decay
from qmaze.config.schema import (
    SETTING_GROUPS,
    SETTINGS,
    STOPPING_SETTINGS,
    TASK_SETTINGS,
    Settings,
    drop_auto_settings,
    has_run_length,
)
from qmaze.envs.spec import TabularEnvSpec
from qmaze.errors import InputError
from qmaze.evaluation.rollout import get_time_limit
from qmaze.jit.rng import generate_seed
from qmaze.mdp.model import FloatArray
from qmaze.tasks.diagnostics import collect_task_warnings
from qmaze.tasks.task import Task
from qmaze.training.config import TrainingConfig, uses_vector_agent
from qmaze.training.config_validation import validate_config
from qmaze.training.discretization import discretize_task, supports_bins
lazy from qmaze.training.distribution_trainer import resolve_distribution_config
lazy from qmaze.training.vector_config import resolve_vector_config

COMMON_SETTINGS = (
    "algorithm",
    *STOPPING_SETTINGS,
    "bins",
    "eval_episodes",
    "starts",
    "seed",
    *TASK_SETTINGS,
)
# The run length if there is neither a length nor a stopping criterion.
DEFAULT_EPISODES = 1000
# With a lower learning rate, convergence to Q* within the default tolerance takes too long.
MIN_CONVERGENT_ALPHA = 0.05


def resolve_config(
    task: Task, overrides: Settings, initial_table: FloatArray | None = None
) -> TrainingConfig:
    """Return the complete, validated config of a run.

    Args:
        task: The problem, with its discount factor and environment settings.
        overrides: The settings that the user set. The value "auto" selects the default.
        initial_table: The Q-values of a warm start, as from `load_initial_table`.

    Raises:
        InputError: If the settings are inconsistent, or the stopping criterion cannot be met.
    """
    if task.problem.distribution:
        if initial_table is not None:
            task.problem.reject_distribution()
        return resolve_distribution_config(task, overrides)
    task = discretize_task(task, overrides)
    spec, overrides = task.spec, drop_auto_settings(overrides)
    if uses_vector_agent(task, overrides):
        if initial_table is not None:
            raise InputError("An initial table needs a tabular algorithm, and this agent has none.")
        return resolve_vector_config(task, overrides)
    explicit = {"seed": generate_seed()} | overrides | task.settings
    if initial_table is not None:
        if initial_table.shape != task.table_shape or initial_table.dtype.kind != "f":
            raise InputError(
                f"The initial table must be a float array of shape {task.table_shape}."
            )
        explicit["initial_table"] = True  # selects the algorithm and defaults for a warm start
    if not task.has_model:
        explicit.setdefault("algorithm", "q-learning")
        explicit = get_algorithm_class(explicit).get_gymnasium_config(
            explicit, spec, task.probe.episode_length, get_time_limit(task.problem)
        )
    applicable = {name: explicit[name] for name in explicit if is_setting_applicable(name, task)}
    settings = resolve_settings(applicable, spec)
    settings.pop("initial_table", None)
    auto_settings = frozenset(
        name
        for name in settings.keys() - overrides.keys() - task.problem.settings.keys()
        if name not in SETTINGS or SETTINGS[name].default == "auto"
    )
    if not task.has_model:
        return TrainingConfig(task, settings, auto_settings, "", initial_table=initial_table)
    reason = choose_algorithm(explicit, spec)[1] if "algorithm" in auto_settings else ""
    config = TrainingConfig(task, settings, auto_settings, reason, initial_table=initial_table)
    warnings = (
        *collect_task_warnings(task, overrides),
        *validate_config(config),
        *get_algorithm_class(settings).get_config_warnings(settings, spec),
    )
    return replace(config, warnings=warnings)


def is_setting_applicable(name: str, task: Task) -> bool:
    """Return False if `name` has no effect on `task`, such as `gusts` in a maze with no wind."""
    if name == "bins":
        return supports_bins(task)
    return name in task.settings or name not in SETTING_GROUPS["world"]


def get_supported_settings(overrides: Settings) -> tuple[str, ...]:
    """Return the names of the settings that the algorithm in `overrides` accepts."""
    return COMMON_SETTINGS + get_algorithm_class(overrides).get_setting_names(overrides)


def choose_algorithm(overrides: Settings, spec: TabularEnvSpec) -> tuple[str, str]:
    """Return the algorithm that `algorithm: auto` selects, and the reason."""
    if "initial_table" in overrides:
        return "q-learning", "an initial table is set"
    if (
        has_run_length(overrides)
        or overrides.keys() - COMMON_SETTINGS
        or overrides.get("target_return") is not None
        or overrides.get("until", "auto") is None
    ):
        return "q-learning", "a run length or hyperparameters are set"
    if spec.stage_count > 1:
        return "q-learning", "the environment is nonstationary"
    if spec.is_stochastic:
        return choose_stochastic_algorithm(overrides, spec)
    if defaults.is_q_learning_tractable(spec) or spec.has_cost_free_steps(overrides["gamma"]):
        return "q-learning", f"it suits {spec.nonterminal_count:,} states"
    return "explore-sweep", f"plain Q-learning would be slow on {spec.nonterminal_count:,} states"


def choose_stochastic_algorithm(overrides: Settings, spec: TabularEnvSpec) -> tuple[str, str]:
    if overrides.get("starts", "random") != "random":
        return "q-learning", f"starts: {overrides['starts']} is set"
    if spec.has_cost_free_steps(overrides["gamma"]):
        return "count-sweep", "with gamma 1 and zero-cost steps, Q-learning may never terminate"
    if defaults.requires_all_states(overrides):
        return "count-sweep", "with stochastic transitions, Q-learning is slow to solve every state"
    if defaults.is_q_learning_tractable(spec):
        return "q-learning", f"it suits {spec.nonterminal_count:,} states"
    return (
        "count-sweep",
        f"on {spec.nonterminal_count:,} stochastic states, it is more reliable than q-learning",
    )


def resolve_settings(overrides: Settings, spec: TabularEnvSpec) -> Settings:
    """Return every setting that the run uses. `overrides` must include the task's settings."""
    overrides = {"algorithm": choose_algorithm(overrides, spec)[0]} | overrides
    algorithm, supported_names = get_algorithm_class(overrides), get_supported_settings(overrides)
    if unsupported := overrides.keys() - supported_names:
        raise InputError(describe_unsupported_settings(sorted(unsupported), overrides))
    if "starts" in overrides and overrides["starts"] not in algorithm.supported_starts_values:
        start_modes = " or ".join(algorithm.supported_starts_values)
        raise InputError(f"{overrides['algorithm']} takes starts: {start_modes}. Leave it on auto.")
    settings = {"episodes": None} | drop_auto_settings(algorithm.settings) | overrides
    has_target_return = settings.get("target_return") is not None
    if has_target_return and settings.get("until"):
        raise InputError("until and target_return are both stopping criteria. Keep one.")
    if not (has_run_length(settings) or has_target_return) and "until" not in settings:
        settings["until"] = get_default_criterion(overrides, spec)
    until = settings.setdefault("until", None)
    has_criterion = until or has_target_return
    if not has_criterion and not has_run_length(settings):
        settings["episodes"] = DEFAULT_EPISODES
    if not has_criterion and "step_budget" in overrides:
        raise InputError("step_budget applies only with until. Set until, or omit step_budget.")
    if until != "values" and "tolerance" in overrides:
        raise InputError("tolerance applies only with until: values. Set that, or omit tolerance.")
    if "slack" in overrides and (
        until != "path" or spec.is_stochastic or spec.has_start_distribution
    ):
        raise InputError(
            "slack applies only with until: path, one start state and deterministic transitions."
        )
    resolved = algorithm.get_default_config(settings, spec)

    has_explicit_criterion = overrides.keys() & {"until", "step_budget", "slack"}
    if until and not has_explicit_criterion and algorithm.has_persistent_exploration(resolved):
        return resolve_settings(overrides | {"until": None}, spec)
    if resolved.get("max_steps", 1) is None:
        if spec.max_terminal_reward is None:
            raise InputError("This task has no terminal state, so episodes need a max_steps.")
        if resolved["starts"] in RANDOM_START_MODES:  # no terminal may be reachable from the start
            resolved["max_steps"] = defaults.get_default_max_steps(spec)
    resolved.setdefault("tolerance", get_default_tolerance(spec))
    is_unused = {
        "step_budget": not has_criterion or settings.get("steps"),
        "tolerance": until != "values",
    }
    return {
        name: resolved[name]
        for name in (*SETTINGS, *supported_names)
        if name in supported_names and name in resolved and not is_unused.get(name)
    }


def get_default_criterion(overrides: Settings, spec: TabularEnvSpec) -> str:
    """Return the default `until`: "values" if convergence to Q* is fast, and otherwise "path"."""
    if (
        overrides["algorithm"] != "q-learning"
        or spec.nonterminal_count > defaults.SMALL_STATE_COUNT
        or "slack" in overrides
        or overrides.get("features", "one-hot") != "one-hot"
    ):
        return "path"
    is_exact = not spec.is_stochastic and not spec.has_cost_free_steps(overrides["gamma"])
    covers_all_actions = overrides.get("starts") not in ("fixed", "random")
    return (
        "values"
        if is_exact and covers_all_actions and get_final_alpha(overrides) >= MIN_CONVERGENT_ALPHA
        else "path"
    )


def get_final_alpha(overrides: Settings) -> float:
    """Return the limit of the learning rate schedule in `overrides`."""
    if overrides.get("alpha_visits"):
        return 0.0
    if overrides.get("alpha_min") or has_decay(overrides, "alpha"):
        return float(
            overrides.get("alpha_min", 0.0 if "alpha" in overrides else defaults.DEFAULT_ALPHA_MIN)
        )
    return float(overrides.get("alpha", 1.0))


def get_default_tolerance(spec: TabularEnvSpec) -> float:
    # Values next to a very large penalty have less absolute floating-point precision.
    rounding_error = 1e-10 * max(abs(spec.min_step_reward), abs(spec.min_terminal_reward or 0))
    return max(spec.reward_magnitude * (0.01 if spec.is_stochastic else 1e-8), rounding_error)


def describe_unsupported_settings(names: list[str], overrides: Settings) -> str:
    """Return one error message for all `names`, which the algorithm in `overrides` does not use."""
    messages, names_by_hint = [], defaultdict(list)
    for name in names:
        for policy in list_builtin_names("exploration"):
            if name in get_supported_settings(overrides | {"exploration": policy}):
                messages.append(f"{name} needs exploration: {policy}. Set that, or {name} to auto.")
                break
        else:
            names_by_hint[format_unused_setting_hint(name)].append(name)
    for hint, group in names_by_hint.items():
        messages.append(f"{overrides['algorithm']} does not use {', '.join(group)}. {hint}")
    return " ".join(messages)


def format_unused_setting_hint(name: str) -> str:
    if name == "features":
        return "Use q-learning, sarsa or sarsa-lambda, or omit it."
    if name in ("tilings", "tiles_per_dimension"):
        return "Set features: tiles, or omit it."
    if name == "learning_rate":
        return "The learning rate of a tabular algorithm is called alpha."
    for policy in (None, *list_builtin_names("exploration")):
        policy_setting = {"exploration": policy} if policy else {}
        algorithm_names = list_builtin_names("algorithm")
        if supporting_algorithms := [
            algorithm
            for algorithm in algorithm_names
            if name in get_supported_settings({"algorithm": algorithm} | policy_setting)
        ]:
            suffix = f", with {policy}" if policy else ""
            return (
                f"Use auto, or one of these algorithms: {', '.join(supporting_algorithms)}{suffix}."
            )
    return "Omit it."
