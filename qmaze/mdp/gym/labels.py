"""Display names for the actions and observation components of some of Gymnasium's environments.

They are for figures and printed tables. Files and JSON keep Gymnasium's action numbers.
"""

from typing import Any

# Both tables are keyed by class name, and follow Gymnasium's documentation.
ACTION_LABELS = {
    "BlackjackEnv": ("stick", "hit"),
    "CliffWalkingEnv": ("up", "right", "down", "left"),
    "FrozenLakeEnv": ("left", "down", "right", "up"),
    "MountainCarEnv": ("push left", "no push", "push right"),
    "TaxiEnv": ("south", "north", "east", "west", "pickup", "dropoff"),
}
OBSERVATION_LABELS = {
    "BlackjackEnv": ("Player sum", "Dealer card (1 = ace)", "Usable ace"),
    "MountainCarEnv": ("Position", "Velocity"),
}


def identify_toy_text_class(environment: Any) -> str | None:
    """Return the key of `environment` in `ACTION_LABELS`, or None if those labels may be wrong.

    They may be wrong for a subclass, or under a wrapper that transforms actions or observations.
    """
    while environment is not environment.unwrapped:
        base_names = {base.__name__ for base in type(environment).__mro__}
        if base_names & {"ActionWrapper", "ObservationWrapper"}:
            return None
        environment = environment.env
    environment_class = type(environment)
    is_builtin = environment_class.__module__.startswith("gymnasium.envs.")
    name = environment_class.__name__
    return name if is_builtin and name in ACTION_LABELS else None
