"""The default hyperparameters of the tabular algorithms.

Each default depends only on sizes, reward bounds and settings with the same prefix (such as `alpha`
and `alpha_decay`), so overriding one hyperparameter leaves unrelated ones unchanged.
docs/algorithms.md and docs/gymnasium.md give the rationale.
"""

import math
from typing import ClassVar

from qmaze.agents import defaults
from qmaze.agents.base import RANDOM_START_MODES, Agent
from qmaze.agents.defaults import round_significant
from qmaze.agents.policy import ExplorationRequirements
from qmaze.agents.registry import DEFAULT_POLICY, get_policy_class
from qmaze.agents.schedules import (
    compute_decay_factor,
    has_decay,
    has_explicit_schedule,
    validate_schedule,
)
from qmaze.config.schema import Settings, drop_auto_settings, has_run_length
from qmaze.envs.spec import TabularEnvSpec
from qmaze.errors import InputError

TABULAR_SETTINGS = (
    "max_steps",
    "alpha",
    "alpha_decay",
    "alpha_min",
    "alpha_visits",
    "decay_per",
    "q_init",
    "initial_table",
    "exploration",
)

# The default run length without a transition table, in steps of a random policy.
STEPS_PER_TABLE_ENTRY, MIN_STEPS, MAX_STEPS = 200, 200_000, 5_000_000
MIN_EPISODES = 1000
# Final / initial exploration rate (off- and on-policy), and the fraction of the run that it decays.
FINAL_RATE_FRACTION, ON_POLICY_FINAL_RATE_FRACTION, EXPLORATION_FRACTION = 0.1, 0.01, 0.8
MAX_ALPHA_VISITS = 100

WARM_START_EPSILON = 0.2


class TabularDefaults(Agent):
    """The configuration methods of `Algorithm`, and the properties of a rule that they read."""

    on_policy: ClassVar[bool] = False
    """Whether the rule learns the values of the behaviour policy, exploration included."""
    keeps_optimism: ClassVar[bool] = True
    """Whether values that start above Q* stay at or above it on a deterministic problem."""
    averages_outcomes: ClassVar[bool] = False
    """Whether the target is an expectation over next states, so that alpha need not decay."""
    conservative_alpha: ClassVar[float] = 0.2
    """The default learning rate if a single TD target may be inaccurate."""

    @classmethod
    def get_setting_names(cls, overrides: Settings) -> tuple[str, ...]:
        policy = get_policy_class(cls.settings | overrides)
        return (*TABULAR_SETTINGS, *policy.settings, *cls.settings)

    @classmethod
    def get_default_config(cls, overrides: Settings, spec: TabularEnvSpec) -> Settings:
        policy = get_policy_class(overrides)
        for rate_name in ("alpha", policy.rate_name):
            validate_schedule(overrides, rate_name)
        settings: Settings = {"exploration": DEFAULT_POLICY, "decay_per": "episode"}
        settings |= drop_auto_settings(policy.settings) | overrides

        is_optimistic = has_optimistic_exploration(cls, spec, settings["gamma"])
        if "initial_table" in settings:  # its values may be too low, so the agent must explore
            if cls.on_policy:
                is_optimistic = False
            elif not any(name.startswith("epsilon") for name in overrides):
                settings["epsilon"] = WARM_START_EPSILON
        settings.setdefault("q_init", defaults.get_default_q_init(spec, settings["gamma"]))
        settings.setdefault("starts", choose_start_mode(settings["until"], spec, is_optimistic))
        has_exploring_starts = settings["starts"] not in ("fixed", "random")
        needs_full_coverage = defaults.requires_all_states(settings) and not has_exploring_starts
        requirements = ExplorationRequirements(cls.on_policy, is_optimistic, needs_full_coverage)
        policy.set_default_config(settings, spec, requirements)
        set_learning_rate_defaults(cls, settings, spec)
        if settings["starts"] in RANDOM_START_MODES or spec.max_terminal_reward is None:
            settings.setdefault("max_steps", defaults.RANDOM_START_MAX_STEPS)
        settings.setdefault("max_steps", defaults.get_default_max_steps(spec))
        settings.setdefault("step_budget", defaults.get_default_step_budget(spec))
        return settings

    @classmethod
    def get_gymnasium_config(
        cls, overrides: Settings, spec: TabularEnvSpec, episode_length: float, time_limit: int
    ) -> Settings:
        if overrides.get("until") or overrides.get("starts", "fixed") != "fixed":
            raise InputError(
                "This environment has no transition table: it chooses its own start states, and "
                "there is no exact solution to stop at. Omit until and starts, and set episodes "
                "or steps."
            )
        policy = get_policy_class(cls.settings | overrides)
        declared = policy.settings | {f"{policy.rate_name}_min": "auto"} | cls.settings
        explicit = drop_auto_settings(declared) | overrides
        names = cls.get_setting_names(overrides)

        config: Settings = {"until": None, "starts": "fixed", "max_steps": time_limit}
        config["q_init"] = 0.0
        if not has_run_length(explicit):
            config["episodes"] = get_default_episode_count(spec, episode_length)
        elif not explicit.get("episodes") and not any("_decay" in name for name in explicit):
            config["decay_per"] = "step"
        uses_visit_decay = "alpha_visits" in names and not cls.averages_outcomes
        if uses_visit_decay and not any(name.startswith("alpha") for name in explicit):
            visits = min(round(episode_length * episode_length), MAX_ALPHA_VISITS)
            # If one low target propagates to many entries, long episodes need a lower alpha.
            alpha = 1.0 if cls.keeps_optimism else max(cls.conservative_alpha, 1 / visits)
            config["alpha"] = round_significant(alpha, 1)
            config["alpha_visits"] = float(round(visits / alpha))
        config |= build_exploration_schedule(cls, config | explicit, spec, episode_length)
        applicable = {*names, "until", "starts", "episodes"} - explicit.keys()
        return {name: config[name] for name in config if name in applicable} | overrides

    @classmethod
    def has_persistent_exploration(cls, settings: Settings) -> bool:
        if not cls.on_policy:
            return False
        rate_name = get_policy_class(settings).rate_name
        final_name = f"{rate_name}_min" if has_decay(settings, rate_name) else rate_name
        return bool(settings.get(final_name))

    @classmethod
    def get_config_warnings(cls, settings: Settings, spec: TabularEnvSpec) -> list[str]:
        warnings, is_greedy = [], settings.get("epsilon") == 0
        if spec.nonterminal_count > 10 * defaults.MAX_Q_LEARNING_STATES and not spec.is_stochastic:
            warnings.append(
                f"{settings['algorithm']} needs about states x path length steps, which is likely "
                f"to be infeasible on {spec.nonterminal_count:,} states. With no algorithm, "
                "episodes or hyperparameters, qmaze uses explore-sweep, which takes seconds."
            )
        if is_greedy and defaults.requires_all_states(settings) and settings["starts"] == "fixed":
            warnings.append(
                "With epsilon 0 and a fixed start, states off the greedy path stop being visited, "
                f"so until: {settings['until']} is unlikely to be met. Train again with both on "
                "auto."
            )
        optimistic_value = defaults.get_default_q_init(spec, settings["gamma"])
        if is_greedy and settings["q_init"] < min(optimistic_value, spec.max_terminal_reward or 0):
            warnings.append(
                "With epsilon 0 and a q_init below the goal reward, the agent stops exploring "
                "after the first path that it finds. Use an epsilon of 0.1 or more."
            )
        if cls.has_persistent_exploration(settings):
            warnings.append(
                f"With {get_policy_class(settings).rate_name} held above 0, "
                f"{settings['algorithm']} learns the values of a policy that keeps exploring. It "
                "may prefer a longer path on which random actions cost less."
            )
        return warnings


def has_optimistic_exploration(
    algorithm: type[TabularDefaults], spec: TabularEnvSpec, gamma: float
) -> bool:
    """Return whether optimistic initial values are enough for `algorithm` to explore."""
    if spec.has_cost_free_steps(gamma) or spec.stage_count > 1:
        return False
    return algorithm.keeps_optimism or (algorithm.on_policy and not spec.is_stochastic)


def choose_start_mode(until: str | None, spec: TabularEnvSpec, is_optimistic: bool) -> str:
    if not until:
        return "fixed"
    # A random walk rarely leaves the region of the start state, and an action whose value is
    # underestimated through sampling variance is not selected again.
    is_small = spec.nonterminal_count <= defaults.SMALL_STATE_COUNT
    return "fixed-first" if is_small or (is_optimistic and not spec.is_stochastic) else "random"


def set_learning_rate_defaults(
    algorithm: type[TabularDefaults], settings: Settings, spec: TabularEnvSpec
) -> None:
    """Set alpha to 1 if TD targets are exact, with visit-count decay if they are stochastic."""
    state_count = spec.nonterminal_count
    has_noisy_targets = spec.is_stochastic and not algorithm.averages_outcomes
    if has_noisy_targets and not settings.keys() & {"alpha", "alpha_decay", "alpha_min"}:
        # Alpha must stay high until values have propagated along the whole path.
        visits = max(defaults.SMALL_STATE_COUNT, min(state_count, 2000), state_count // 5)
        settings.setdefault("alpha_visits", float(visits))
    settings.setdefault("alpha_visits", None)
    needs_minimum = settings["until"] and has_decay(settings, "alpha") and "alpha" not in settings
    minimum = settings.setdefault("alpha_min", defaults.DEFAULT_ALPHA_MIN if needs_minimum else 0.0)
    factor = compute_decay_factor(4 * state_count, settings, spec) if minimum else 1.0
    settings.setdefault("alpha_decay", factor)
    has_exact_targets = algorithm.keeps_optimism and not spec.has_cost_free_steps(settings["gamma"])
    alpha = 1.0 if has_exact_targets or has_noisy_targets else algorithm.conservative_alpha
    settings.setdefault("alpha", max(minimum, alpha))


def get_default_episode_count(spec: TabularEnvSpec, episode_length: float) -> int:
    """Return the run length for an environment with no transition table."""
    steps = min(max(MIN_STEPS, STEPS_PER_TABLE_ENTRY * spec.available.size), MAX_STEPS)
    episodes = max(steps / episode_length, min(MIN_EPISODES, MAX_STEPS / episode_length), 1)
    return int(round_significant(episodes, 1))


def build_exploration_schedule(
    algorithm: type[TabularDefaults],
    settings: Settings,
    spec: TabularEnvSpec,
    episode_length: float,
) -> Settings:
    """Return a decay from a random to a nearly greedy policy, unless the user set the rate."""
    rate_name = get_policy_class(settings).rate_name
    if rate_name not in ("epsilon", "temperature") or rate_name in settings:
        return {}
    initial = 1.0 if rate_name == "epsilon" else spec.reward_magnitude
    initial = max(initial, settings.get(f"{rate_name}_min", 0))
    needs_low_rate = algorithm.on_policy or rate_name == "temperature"
    fraction = ON_POLICY_FINAL_RATE_FRACTION if needs_low_rate else FINAL_RATE_FRACTION
    schedule = {rate_name: initial, f"{rate_name}_min": round_significant(initial * fraction, 2)}
    if has_explicit_schedule(settings, rate_name):
        return schedule
    if settings.get("decay_per") == "step":
        decay_count = settings.get("steps") or settings["episodes"] * episode_length
    else:
        decay_count = settings.get("episodes") or settings["steps"] / episode_length
    reduction = -math.expm1(math.log(fraction) / max(1, EXPLORATION_FRACTION * decay_count))
    return schedule | {f"{rate_name}_decay": round(1 - round_significant(reduction, 2), 15)}
