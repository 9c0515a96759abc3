"""Decay schedules of the learning rate, epsilon and the softmax temperature."""

import math

from qmaze.agents.defaults import round_significant
from qmaze.config.schema import EPSILON_DECAY_SETTINGS, Settings, format_setting_value
from qmaze.envs.spec import TabularEnvSpec
from qmaze.errors import InputError
from qmaze.jit.kernels import register_kernel


def has_decay(settings: Settings, rate_name: str) -> bool:
    """Return whether `settings` define a decay for `rate_name`, such as "epsilon"."""
    return settings.get(f"{rate_name}_decay", 1) < 1 or has_explicit_schedule(settings, rate_name)


def has_explicit_schedule(settings: Settings, rate_name: str) -> bool:
    """Return whether the decay of `rate_name` is set as a rate or a duration, not as a factor."""
    return any(settings.get(f"{rate_name}_decay_{suffix}") for suffix in ("rate", "duration"))


def validate_schedule(settings: Settings, rate_name: str) -> None:
    """Raise `InputError` if the settings of `rate_name` contradict each other."""
    initial, minimum = settings.get(rate_name, math.inf), settings.get(f"{rate_name}_min", 0)
    if minimum > initial:
        raise InputError(
            f"{rate_name}_min ({format_setting_value(minimum)}) must not exceed {rate_name} "
            f"({format_setting_value(initial)})."
        )
    decay_names = [name for name in EPSILON_DECAY_SETTINGS if settings.get(name)]
    if rate_name == "epsilon" and len(decay_names) > 1:
        raise InputError(f"{' and '.join(decay_names)} are mutually exclusive. Keep one.")


def compute_decay_factor(episodes: int, settings: Settings, spec: TabularEnvSpec) -> float:
    """Return the factor that reduces a rate to about 1/e of its value in `episodes` episodes."""
    is_per_step = settings["decay_per"] == "step"
    decay_count = episodes * spec.nonterminal_count if is_per_step else episodes
    return round(1 - round_significant(1 / decay_count, 1), 15)


def compute_epsilon_coefficients(settings: Settings) -> tuple[float, float]:
    """Return the `factor` and `decrement` with which `decay_epsilon` follows the schedule.

    All three schedules are the recurrence epsilon <- factor * epsilon - decrement, so they share
    one compiled loop, and a checkpoint needs only the current epsilon.
    """
    minimum = settings["epsilon_min"]
    if decay_rate := settings.get("epsilon_decay_rate"):
        return math.exp(-decay_rate), minimum * math.expm1(-decay_rate)
    if duration := settings.get("epsilon_decay_duration"):
        return 1.0, (settings["epsilon"] - minimum) / duration
    return settings["epsilon_decay"], 0.0


@register_kernel
def decay_epsilon(epsilon: float, factor: float, decrement: float, minimum: float) -> float:
    """Return the value that follows `epsilon`, which is at least `minimum`."""
    decayed = epsilon * factor - decrement
    # The margin absorbs rounding errors, so that a linear schedule ends exactly at `minimum`.
    return decayed if decayed > minimum + max(decrement, 0.0) / 2 else minimum
