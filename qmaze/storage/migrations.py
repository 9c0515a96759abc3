"""Convert the checkpoint keys of earlier format versions to the current ones."""

import numpy as np

from qmaze.training.checkpoint import POSITION_KEY, USE_INITIAL_VALUE, StateDict

# The scalars that format version 1 did not store, because each was derived from the settings.
ADDED_SCALARS = (
    *("gamma", "starts_anywhere", "signal_to_engine", "episode_loss", "terminated", "idle_steps"),
    *("alpha_decay", "alpha_min", "alpha_visits", "planning_steps", "theta", "lambda_"),
    *("policy.epsilon_decay", "policy.epsilon_min"),
    *("policy.temperature_decay", "policy.temperature_min"),
    *("reward_scale", "epsilon_decay", "epsilon_min", "decays_each_step", "learning_rate"),
    *("learning_rate_halving", "target_sync", "warmup", "double", "wildest_error"),
)


def migrate_v1_state(stored: StateDict) -> StateDict:
    """Return `stored` with the current keys. Restoring ignores keys that an agent does not use."""
    if POSITION_KEY in stored and "signal" in stored and "signal_to_engine" not in stored:
        return {"signal_to_engine" if key == "signal" else key: stored[key] for key in stored}
    if "place" not in stored or (POSITION_KEY in stored and "gamma" in stored):
        return stored
    episode, _, state, next_action, next_check = stored["place"]
    migrated = dict.fromkeys(ADDED_SCALARS, USE_INITIAL_VALUE) | stored
    migrated |= {
        POSITION_KEY: np.array([episode, state, next_check]),
        "next_action": np.array([next_action]),
        "rng.state": stored["random"],
    }
    if "alpha" in stored:  # a tabular agent
        migrated |= {"base_alpha": stored["alpha"], "planning_updates": stored["updates"]}
        migrated |= {"policy.epsilon": stored["epsilon"], "policy.temperature": stored["epsilon"]}
    if "twins" in stored:
        migrated["heads"], migrated["tails"] = stored["twins"]
    if "prunes" in stored:  # explore-sweep
        migrated |= {"exploring": stored["epsilon"] != 0, "prunes": stored["prunes"] != 0}
    return migrated
