"""Reject a config whose stopping criterion cannot be met, before training starts."""

import math

import numpy as np

from qmaze.agents.base import RANDOM_START_MODES
from qmaze.agents.defaults import requires_all_states
from qmaze.config.schema import (
    Settings,
    format_setting_value,
    has_run_length,
)
from qmaze.errors import InputError
from qmaze.evaluation.optimality import is_optimal
from qmaze.mdp.model import MDP, BoolArray
from qmaze.tasks.diagnostics import check_bounded_values
from qmaze.tasks.discount import choose_gamma
from qmaze.tasks.task import Task
from qmaze.training.config import TrainingConfig
from qmaze.utils.option_names import format_option

# Training is attempted up to this effective horizon, 1 / (1 - gamma).
MAX_DISCOUNT_HORIZON = 200_000


def validate_config(config: TrainingConfig) -> list[str]:
    """Raise `InputError` if `until` cannot be met. For a fixed-length run, return warnings."""
    task, settings = config.task, config.settings
    if reason := check_bounded_values(task):
        if not has_run_length(settings):
            raise InputError(reason)
        return []
    max_steps, goal_distance = settings.get("max_steps"), task.mdp.goal_distances[task.mdp.start]
    if (
        max_steps
        and settings["starts"] not in RANDOM_START_MODES
        and max_steps < goal_distance < math.inf
    ):
        option = format_option("max_steps", f"{10 * goal_distance:.0f}")
        raise InputError(
            f"max_steps is {max_steps:,}, but the goal is {goal_distance:,.0f} moves from the "
            f"start, so no episode could reach it. Use {option}, or leave it on auto."
        )
    reason = check_discount_precision(config) or check_goal_ties(config)
    if not reason and {"q_init", "step_budget"} <= config.auto_settings:
        reason = explain_slow_decay(task, settings)
    if reason and settings["until"]:
        raise InputError(reason)
    return [reason] if reason else []


def check_goal_ties(config: TrainingConfig) -> str | None:
    """Return an error message if even the argmax of Q* misses the goal, because of ties."""
    task, solution = config.task, config.task.solution
    if solution.shortest_paths:
        return None
    # With zero-cost steps, values that converge from below are still higher nearer the goal.
    is_increasing = task.spec.has_cost_free_steps(task.gamma) & (solution.values > 0)
    policy = np.where(is_increasing, solution.policy, solution.optimal_actions.argmax(axis=1))
    if is_optimal(solution, policy):
        return None
    if not task.problem.maze and not task.mdp.reward.any():
        return (
            f"{task.problem.name}: every reward is 0, as when there is no reward column or key, so "
            "all policies have the same return. Give the transitions rewards."
        )
    hint = "Make" if task.gamma == 1 else "Raise gamma, or make"
    return (
        f"With gamma {format_setting_value(task.gamma)} and these rewards, reaching the goal has "
        f"the same return as not reaching it, so a greedy policy need not go there. {hint} the "
        "goal reward higher or the step reward lower."
    )


def check_discount_precision(config: TrainingConfig) -> str | None:
    """Return an error message if discounted values far from the goal are equal as floats."""
    task, gamma = config.task, config.task.gamma
    paths, distances = task.solution.shortest_paths, task.mdp.goal_distances
    if not paths or gamma == 1:
        return None
    max_distance = distances[task.mdp.start]
    if requires_all_states(config.settings):
        is_checked = config.checked_state_mask & (distances < np.inf)
        max_distance = distances.max(where=is_checked, initial=1)
    advantage = (1 - gamma) * paths.goal_reward - paths.step_reward
    # An update below the value's precision is lost, so a lower alpha shortens the horizon.
    precision = 4 * math.ulp(paths.step_reward / (1 - gamma))
    alpha = config.settings.get("alpha", 1)
    max_resolvable_distance = int(
        (math.log(precision) - math.log(alpha) - math.log(advantage)) / math.log(gamma)
    )
    if max_distance <= max_resolvable_distance:
        return None
    if max_resolvable_distance < 1 and alpha < 1:
        return (
            f"With alpha {format_setting_value(alpha)}, an update is too small to change a "
            "floating-point value, so nothing would be learned. Raise alpha, or leave it on auto."
        )
    default_gamma = format_setting_value(choose_gamma(task.spec.nonterminal_count))
    return (
        f"With gamma {format_setting_value(gamma)}, values become equal in floating point "
        f"about {max_resolvable_distance:,} moves from the goal, and the path is "
        f"{max_distance:,.0f} moves long. "
        f"Use {format_option('gamma', default_gamma)}, or leave it on auto."
    )


def explain_slow_decay(task: Task, settings: Settings) -> str | None:
    """Return an error message if the default `q_init` cannot decay to Q* within `step_budget`.

    In a cycle, one Bellman iteration lowers a value by only (1 - gamma) * q_init - reward. That
    prevents `until: values`, and any `until` whose optimal policy has to leave the cycle.
    """
    mdp, gamma, solution = task.mdp, task.gamma, task.solution
    if not 1 - 1 / MAX_DISCOUNT_HORIZON < gamma < 1:
        return None
    needs_values = settings["until"] == "values"
    overestimate = settings["q_init"] - solution.values
    decay = (1 - gamma) * settings["q_init"] - mdp.expected_reward
    iteration_count = settings["step_budget"] / (task.spec.nonterminal_count * mdp.action_count)
    is_slow = mdp.available & (decay * iteration_count < overestimate[:, None])
    if needs_values:
        # The values of an optimal cycle converge only at the rate gamma, from either side.
        is_slow |= solution.optimal_actions
        candidates = mdp.relevant_mask & (abs(overestimate) > settings["tolerance"])
    else:
        candidates = (
            mdp.reachable_mask
            & solution.evaluation.always_terminates
            & (overestimate > task.spec.reward_magnitude)
        )
    if not has_closed_subset(mdp, candidates & mdp.nonterminal_mask, is_slow):
        return None
    return (
        f"With gamma {format_setting_value(gamma)}, values in a cycle need about "
        f"{1 / (1 - gamma):,.0f} iterations to converge from q_init "
        f"{format_setting_value(settings['q_init'])}, so until: {settings['until']} cannot be "
        f"met in {settings['step_budget']:,} steps. Use {format_option('gamma', '0.99')}, or "
        "qmaze solve."
    )


def has_closed_subset(mdp: MDP, states: BoolArray, actions: BoolArray) -> bool:
    """Whether some policy that uses only `actions` can stay within `states` indefinitely."""
    while True:
        stays_in_subset = (states[mdp.next_state] | (mdp.probability == 0)).all(axis=2)
        remaining = states & (stays_in_subset & actions).any(axis=1)
        if (remaining == states).all():
            return bool(states.any())
        states = remaining
