"""Warn about tasks whose optimal policy is probably not what their author intended."""

from qmaze.config.schema import Settings
from qmaze.evaluation.optimality import STOCHASTIC_TOLERANCE
from qmaze.mdp.model import GOAL, PIT
from qmaze.solvers.solution import build_reachability_mdp, solve_mdp
from qmaze.tasks.discount import choose_gamma
from qmaze.tasks.maze_settings import get_unused_setting_warnings
from qmaze.tasks.task import Task

# Warn if the optimal policy's goal probability is below this fraction of the achievable one.
MIN_GOAL_PROBABILITY_RATIO = 0.5
# Warn if the mean episode length exceeds this multiple of max(shortest path, 1 / (1 - gamma)).
MAX_EPISODE_LENGTH_RATIO = 100


def check_bounded_values(task: Task) -> str | None:
    """Return an error message if the optimal return is unbounded, else None."""
    if not task.has_model or task.solution.is_bounded:
        return None
    has_rewarding_cycle = (task.solution.values[task.mdp.start_mask] == float("inf")).any()
    cause = (
        "a cycle has positive reward"
        if has_rewarding_cycle
        else "costs accumulate without termination"
    )
    return (
        f"{task.problem.name}: values are unbounded, because gamma is 1 and {cause}. "
        "Use a gamma below 1, such as 0.99."
    )


def collect_task_warnings(task: Task, overrides: Settings | None = None) -> list[str]:
    """Return warnings about unused settings in `overrides`, and about misleading rewards."""
    return get_unused_setting_warnings(overrides or {}, task.settings) + collect_reward_warnings(
        task
    )


def collect_reward_warnings(task: Task) -> list[str]:
    """Return warnings where the optimal policy avoids or delays the goal."""
    if reason := check_bounded_values(task):
        return [reason]
    if not task.mdp.has_goal:
        return []
    warnings = [
        check_goal_reached(task)
        if task.mdp.has_single_trajectory
        else check_goal_probability(task) or check_episode_length(task)
    ]
    if is_return_length_independent(task):
        warnings.append(
            "With gamma 1 and step_reward 0, path length is irrelevant: every path to the goal has "
            "the same return. Lower gamma, or make step_reward negative."
        )
    return [warning for warning in warnings if warning]


def is_return_length_independent(task: Task) -> bool:
    return task.gamma == 1 and task.settings.get("step_reward") == 0


def check_goal_reached(task: Task) -> str | None:
    final_kind = task.mdp.kind[task.solution.trajectory.states[-1]]
    if final_kind == GOAL:
        return None
    if final_kind == PIT:
        return (
            "Under these rewards the optimal policy ends in a pit, not at the goal. "
            "Lower pit_reward to change that."
        )
    return (
        "Under these rewards and this gamma the optimal policy never terminates and never reaches "
        "the goal. Lower step_reward and bump_reward, or raise goal_reward."
    )


def check_goal_probability(task: Task) -> str | None:
    mdp, evaluation = task.mdp, task.solution.evaluation
    goal_probability = mdp.compute_start_expectation(evaluation.goal_probabilities)
    always_terminates = evaluation.always_terminates[mdp.start_mask].all()
    if goal_probability < 1e-6 and (reason := check_goal_reached(task)):
        return reason
    if goal_probability >= (
        MIN_GOAL_PROBABILITY_RATIO if always_terminates else 1 - STOCHASTIC_TOLERANCE
    ):
        return None
    reachability_solution = solve_mdp(
        build_reachability_mdp(mdp), choose_gamma(1000 * mdp.state_count)
    )
    max_probability = mdp.compute_start_expectation(
        reachability_solution.evaluation.goal_probabilities
    )
    if goal_probability >= (
        MIN_GOAL_PROBABILITY_RATIO * max_probability
        if always_terminates
        else max_probability - STOCHASTIC_TOLERANCE
    ):
        return None
    return (
        f"Under these rewards and this gamma, avoiding the goal is optimal: the optimal policy "
        f"reaches a goal with probability {100 * goal_probability:.2g}%, where "
        f"{100 * max_probability:.3g}% is possible. "
        "Raise gamma or the goal's reward, or leave gamma and pit_reward on auto."
    )


def check_episode_length(task: Task) -> str | None:
    mdp = task.mdp
    expected_steps = mdp.compute_start_expectation(task.solution.evaluation.expected_steps)
    shortest_steps = mdp.compute_start_expectation(mdp.goal_distances)
    if task.gamma == 1 or expected_steps == float("inf"):
        return None
    if expected_steps <= MAX_EPISODE_LENGTH_RATIO * max(shortest_steps, 1 / (1 - task.gamma)):
        return None
    return (
        "Under these rewards and this gamma, delaying is optimal: the expected episode length is "
        f"{expected_steps:,.0f} steps. Raise gamma, or leave gamma and pit_reward on auto."
    )
