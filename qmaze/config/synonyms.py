"""Other libraries' and tutorials' names for the settings, and the names that are ambiguous."""
# ruff: noqa: E501 (tables with one setting per line)

import math
from typing import Any

# fmt: off
SYNONYMS_BY_SETTING = {
    "algorithm": "algo algorithm_name algorithm_type agent agent_name agent_type",
    "episodes": "n_episodes num_episodes nb_episodes number_of_episodes max_episodes max_num_episodes total_episodes train_episodes training_episodes n_train_episodes num_train_episodes n_training_episodes num_training_episodes",
    "steps": "timesteps n_timesteps num_timesteps total_steps total_timesteps training_steps",
    "max_steps": "max_episode_steps max_episode_length max_steps_per_episode steps_per_episode",
    "eval_episodes": "n_eval_episodes num_eval_episodes evaluation_episodes test_episodes n_test_episodes num_test_episodes",
    "seed": "random_seed",
    "alpha": "step_size alpha_start initial_alpha",
    "alpha_min": "min_alpha alpha_end final_alpha",
    "gamma": "discount discount_factor discount_factor_g discount_rate",
    "q_init": "initial_q initial_q_value",
    "epsilon": "eps eps_start eps_max epsilon_start epsilon_init epsilon_initial epsilon_max start_epsilon initial_epsilon max_epsilon exploration_rate max_exploration_rate exploration_start exploration_initial exploration_max exploration_initial_eps start_e",
    "epsilon_min": "eps_end eps_min epsilon_end epsilon_final end_epsilon final_epsilon min_epsilon min_exploration_rate exploration_rate_min exploration_end exploration_final exploration_min exploration_final_eps end_e",
    "epsilon_decay": "eps_decay epsilon_decay_factor exploration_decay exploration_rate_decay",
    "epsilon_decay_rate": "decay_rate eps_decay_rate exploration_decay_rate",
    "epsilon_decay_duration": "epsilon_decay_episodes eps_decay_episodes exploration_decay_episodes epsilon_decay_steps eps_decay_steps exploration_decay_steps epsilon_timesteps",
    "exploration": "exploration_strategy exploration_type",
    "planning_steps": "n_planning_steps num_planning_steps",
    "lambda": "trace_decay",
    "step_reward": "living_reward reward_step rewards_step",
    "goal_reward": "reward_goal rewards_goal",
    "hidden": "hiddens hidden_dims hidden_sizes hidden_layer_sizes hidden_layers net_arch",
    "batch_size": "minibatch_size mini_batch_size train_batch_size",
    "learning_rate": "lr learning_rate_a",
    "train_frequency": "train_freq",
    "replay_size": "buffer_size buffer_capacity memory_size memory_capacity replay_capacity replay_buffer_size replay_buffer_capacity replay_memory_size",
    "warmup": "learning_starts warmup_steps",
    "double": "double_dqn double_q",
}

HINTS_BY_AMBIGUOUS_KEYS = {
    "decay": "Use epsilon_decay (a factor), epsilon_decay_rate (exponential), epsilon_decay_duration (linear) or alpha_decay.",
    "target_update target_update_freq target_update_frequency target_update_every target_update_interval target_update_steps target_network_frequency network_sync_rate": "It may count episodes or steps, not updates. Use target_sync, in gradient updates.",
    "hidden_size hidden_dim hidden_units": "It does not give the number of layers. Use hidden, as in hidden: [64, 64].",
    "num_steps iterations n_iterations num_iterations epochs": "Use episodes, steps (in total) or max_steps (per episode).",
    "step_penalty step_cost": "Its sign is unclear. Use step_reward, which is negative for a cost.",
}
# fmt: on

SETTING_SYNONYMS = {
    synonym: name for name, synonyms in SYNONYMS_BY_SETTING.items() for synonym in synonyms.split()
}
AMBIGUOUS_KEY_HINTS = {
    key: hint for keys, hint in HINTS_BY_AMBIGUOUS_KEYS.items() for key in keys.split()
}

# A decay factor up to 0.1 is probably meant as a decay rate, and a rate from 0.9 as a factor.
MAX_AMBIGUOUS_FACTOR, MIN_AMBIGUOUS_RATE = 0.1, 0.9


def describe_ambiguous_value(name: str, value: Any) -> str | None:
    """Return an error message if the parsed `value` of `name` suggests another kind of decay."""
    if not isinstance(value, float):
        return None
    if name == "epsilon_decay_rate" and MIN_AMBIGUOUS_RATE <= value < 1:
        return (
            f"an exponential decay rate of {value} would end exploration almost at once. For a "
            f"multiplicative factor, use epsilon_decay: {value}."
        )
    if value > MAX_AMBIGUOUS_FACTOR:
        return None
    if name == "epsilon_decay":
        return (
            f"epsilon_decay is a multiplicative factor, and {value} would end exploration almost "
            f"at once. For exp(-{value} t), use epsilon_decay_rate: {value}. To subtract {value} "
            "each time, use epsilon_decay_duration, the number of episodes to reach epsilon_min."
        )
    if name in ("alpha_decay", "temperature_decay"):
        return (
            f"{name} is a multiplicative factor, and {value} would reach the minimum almost at "
            f"once. For exp(-{value} t), use {name}: {math.exp(-value):.12g}."
        )
    return None
