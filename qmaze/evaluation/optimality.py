"""Check a policy against the exact solution. docs/exact.md defines "optimal"."""

from typing import Any, NamedTuple

import numpy as np

from qmaze.jit.interpreter import interpret_kernel
from qmaze.jit.kernels import register_kernel
from qmaze.mdp.model import GOAL, BoolArray, FloatArray
from qmaze.solvers.greedy import PolicyArray, select_policy_entries
from qmaze.solvers.policy_evaluation import PolicyEvaluation
from qmaze.solvers.solution import Solution
from qmaze.solvers.state_elimination import StateEliminator, supports_elimination
from qmaze.solvers.trajectories import Trajectory, compute_discounted_return, get_trajectory_rewards

# The tolerated regret in a stochastic MDP, as a fraction of the return scale or a probability.
STOCHASTIC_TOLERANCE = 0.01
# In a deterministic MDP each action must be optimal, and returns have this relative tolerance.
DETERMINISTIC_TOLERANCE = 1e-6
# Once gamma**steps is below this, rounding error can exceed the cost of a longer path.
MIN_RESOLVABLE_DISCOUNT = 1e-6


class OptimalityReport(NamedTuple):
    """A policy's metrics and the optimal ones. With several start states, floats are means."""

    optimal: bool
    """Whether the policy is optimal from every start state, not only on average."""
    trajectory: Trajectory
    """The greedy trajectory; in a stochastic MDP, the most likely one."""
    moves: int | None
    """The length of `trajectory`, or None if it does not reach a goal."""
    optimal_moves: int | None
    value: float
    """The expected discounted return."""
    optimal_value: float
    goal_chance: float
    """The probability of reaching a goal."""
    optimal_goal_chance: float
    expected_moves: float
    """The expected episode length; infinite if termination has probability below 1."""
    optimal_expected_moves: float


@register_kernel
def is_within_tolerance(value: Any, optimal_value: Any, scale: Any, tolerance: float) -> Any:
    """Return whether `value` is at most `tolerance * scale` below `optimal_value`, elementwise."""
    return value >= optimal_value - tolerance * scale


def evaluate_optimality(solution: Solution, policy: PolicyArray) -> OptimalityReport:
    """Evaluate `policy` exactly, and compare it with `solution`."""
    mdp, optimal_trajectory = solution.mdp, solution.trajectory
    trajectory = solution.compute_trajectory(policy)
    moves, optimal_moves = (
        path.length if mdp.kind[path.states[-1]] == GOAL else None
        for path in (trajectory, optimal_trajectory)
    )
    if mdp.has_single_trajectory:
        optimal = is_trajectory_optimal(solution, trajectory)
        values = (
            compute_discounted_return(mdp, trajectory, solution.gamma),
            solution.values[mdp.start],
        )
        goal_probabilities = moves is not None, optimal_moves is not None
        lengths = [
            np.inf if mdp.nonterminal_mask[path.states[-1]] else path.length
            for path in (trajectory, optimal_trajectory)
        ]
    else:
        evaluation = solution.evaluate_policy(policy, mdp.start_mask)
        optimal = is_optimal_from_states(solution, evaluation, mdp.start_mask)
        optimal_metrics = compute_start_metrics(solution.evaluation, solution.values)
        metrics = (
            optimal_metrics
            if evaluation is solution.evaluation
            else compute_start_metrics(evaluation)
        )
        values, goal_probabilities, lengths = zip(metrics, optimal_metrics, strict=True)  # type: ignore[assignment]
    metric_values = map(float, (*values, *goal_probabilities, *lengths))
    return OptimalityReport(
        optimal and solution.is_bounded, trajectory, moves, optimal_moves, *metric_values
    )


def compute_start_metrics(
    evaluation: PolicyEvaluation, values: FloatArray | None = None
) -> tuple[float, ...]:
    """Return (value, goal probability, expected steps) under the start distribution."""
    mdp = evaluation.mdp
    if supports_elimination(mdp):  # the batch trainer's method, so that results are bit-identical
        eliminator = StateEliminator(mdp, evaluation.gamma)
        eliminator.policy[:] = evaluation.policy
        if interpret_kernel(lambda proxy: proxy.evaluate(), eliminator):
            return eliminator.value, eliminator.goal_probability, eliminator.expected_steps
    return solve_start_metrics(evaluation, values)


def solve_start_metrics(
    evaluation: PolicyEvaluation, values: FloatArray | None = None
) -> tuple[float, ...]:
    """Return the result of `compute_start_metrics` by solving linear systems."""
    values = evaluation.values if values is None else values
    return tuple(
        map(
            evaluation.mdp.compute_start_expectation,
            (values, evaluation.goal_probabilities, evaluation.expected_steps),
        )
    )


def is_optimal(solution: Solution, policy: PolicyArray, states: BoolArray | None = None) -> bool:
    """Return whether `policy` is optimal from each of `states` with a finite V*.

    `states` defaults to the start states. Cheap checks come first, as training calls this often.
    """
    mdp = solution.mdp
    if not solution.is_bounded:
        return False
    if states is None and mdp.has_single_trajectory:
        state = mdp.start
        # Most tables take a suboptimal action early. At gamma 0, later actions are irrelevant.
        prefix_length = min(mdp.state_count, 100) if solution.gamma else 0
        for _ in range(prefix_length):
            if not solution.optimal_actions[state, policy[state]]:
                return False
            state = mdp.next_state.item(state, policy[state], 0)
            if solution.shortest_paths and mdp.kind[state] == GOAL:
                return True
        return is_trajectory_optimal(solution, solution.compute_trajectory(policy))

    states = mdp.start_mask if states is None else states & np.isfinite(solution.values)
    if not mdp.is_stochastic:
        is_optimal_action = get_optimal_action_mask(solution, policy)
        if not is_optimal_action[states].all():
            return False
        if solution.shortest_paths and is_optimal_action[mdp.reachable_mask | states].all():
            return True
    return is_optimal_from_states(solution, solution.evaluate_policy(policy, states), states)


def is_trajectory_optimal(solution: Solution, trajectory: Trajectory) -> bool:
    """Return whether `trajectory` is optimal in a deterministic MDP with one start state."""
    mdp, gamma, optimal_trajectory = solution.mdp, solution.gamma, solution.trajectory
    if trajectory is optimal_trajectory and solution.shortest_paths:
        return True
    checked_length = 1 if gamma == 0 else trajectory.length
    if not solution.optimal_actions[
        trajectory.states[:checked_length], trajectory.actions[:checked_length]
    ].all():
        return False
    if mdp.kind[trajectory.states[-1]] != GOAL:
        if mdp.kind[optimal_trajectory.states[-1]] == GOAL:
            return False
        # Individually optimal actions can form a cycle that never attains their value.
        value, return_scale = (
            compute_discounted_return(mdp, trajectory, gamma),
            solution.evaluation.absolute_returns[mdp.start],
        )
        return bool(
            is_within_tolerance(
                value, solution.values[mdp.start], return_scale, DETERMINISTIC_TOLERANCE
            )
        )
    if solution.shortest_paths or not 0 < gamma < MIN_RESOLVABLE_DISCOUNT ** (
        1 / trajectory.length
    ):
        return True
    rewards, optimal_rewards = (
        get_trajectory_rewards(mdp, trajectory),
        get_trajectory_rewards(mdp, optimal_trajectory),
    )
    is_nonterminating = mdp.nonterminal_mask[optimal_trajectory.states[-1]]
    return bool(
        is_nonterminating
        or is_within_tolerance(
            rewards.sum(),
            optimal_rewards.sum(),
            abs(optimal_rewards).sum(),
            DETERMINISTIC_TOLERANCE,
        )
    )


def is_optimal_from_states(
    solution: Solution, evaluation: PolicyEvaluation, states: BoolArray
) -> bool:
    """Return whether `evaluation` meets the optimality conditions in each of `states`."""
    mdp, optimal_evaluation = solution.mdp, solution.evaluation
    tolerance = STOCHASTIC_TOLERANCE if mdp.is_stochastic else DETERMINISTIC_TOLERANCE

    def meets_tolerance(
        actual: FloatArray, optimal: FloatArray, scale: FloatArray | float, mask: BoolArray
    ) -> bool:
        with np.errstate(invalid="ignore"):
            return bool(is_within_tolerance(actual, optimal, scale, tolerance)[mask].all())

    # The return scale is at least |V*|, so testing |V*| first often avoids computing it.
    def is_value_optimal(values: FloatArray) -> bool:
        optimal = solution.values
        return meets_tolerance(values, optimal, abs(optimal), states) or meets_tolerance(
            values, optimal, optimal_evaluation.absolute_returns, states
        )

    def is_undiscounted_value_optimal(terminating_states: BoolArray) -> bool:
        optimal, totals = optimal_evaluation.undiscounted_values, evaluation.undiscounted_values
        return meets_tolerance(
            totals, optimal, abs(optimal), terminating_states
        ) or meets_tolerance(
            totals, optimal, optimal_evaluation.undiscounted_absolute_returns, terminating_states
        )

    if not mdp.is_stochastic:
        checked_states = evaluation.state_mask if solution.gamma else states
        return (
            bool(get_optimal_action_mask(solution, evaluation.policy)[checked_states].all())
            and is_value_optimal(evaluation.values)
            and meets_tolerance(
                evaluation.goal_probabilities,
                optimal_evaluation.goal_probabilities,
                1.0,
                states & mdp.start_mask,
            )
        )

    if not select_policy_entries(mdp.available, evaluation.policy)[evaluation.state_mask].all():
        return False  # an unavailable action has zero cost, so it could appear optimal
    terminating_states = states & optimal_evaluation.always_terminates
    # Far from the goal all discounted returns are similar, so also compare undiscounted returns.
    checks_undiscounted = (
        terminating_states.any() and solution.gamma < 1 and evaluation is not optimal_evaluation
    )
    return (
        not has_unbounded_cost(evaluation, terminating_states)
        and all(map(is_value_optimal, evaluation.iter_upper_bounds(solution.values)))
        and is_value_optimal(evaluation.values)
        and (not checks_undiscounted or is_undiscounted_value_optimal(terminating_states))
        and meets_tolerance(
            evaluation.goal_probabilities, optimal_evaluation.goal_probabilities, 1.0, states
        )
    )


def has_unbounded_cost(evaluation: PolicyEvaluation, states: BoolArray) -> bool:
    """Return whether `states` can reach a non-terminating set in which every reward is negative.

    Most partly trained policies fail this check, which needs no linear solve.
    """
    if not states.any() or not evaluation.never_terminates.any():
        return False
    is_negative = evaluation.rewards[evaluation.never_terminates] < 0
    return bool(is_negative.all() and not evaluation.always_terminates[states].all())


def get_optimal_action_mask(solution: Solution, policy: PolicyArray) -> BoolArray:
    """Return a mask of the states in which `policy` selects an optimal action."""
    return select_policy_entries(solution.optimal_actions, policy)


def compute_q_errors(solution: Solution, q: FloatArray) -> FloatArray:
    """Return max_a |q(s, a) - Q*(s, a)| for each state, ignoring infinite entries of Q*."""
    errors = np.zeros(len(q))
    for learned_q, optimal_q in zip(q.T, solution.q.T, strict=True):
        gap = np.subtract(learned_q, optimal_q, out=np.zeros(len(q)), where=np.isfinite(optimal_q))
        np.maximum(errors, abs(gap), out=errors)
    return errors
