"""Compute the optimal values and policy of an MDP, selecting the solver by its structure."""

import time
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qmaze.errors import ConvergenceError
from qmaze.mdp import graph
from qmaze.mdp.model import GOAL, MDP, BoolArray, FloatArray
from qmaze.solvers.greedy import (
    PolicyArray,
    compute_greedy_policy,
    compute_row_max,
    select_policy_entries,
)
from qmaze.solvers.policy_evaluation import MAX_DISCOUNT, RELATIVE_TOLERANCE, PolicyEvaluation
from qmaze.solvers.shortest_paths import ShortestPathSolution, solve_shortest_paths
from qmaze.solvers.trajectories import (
    Trajectory,
    compute_nominal_trajectory,
    find_most_likely_trajectory,
)
lazy from qmaze.solvers.dynamic_programming import run_policy_iteration, update_policy_greedily
lazy from qmaze.solvers.linear_system import MAX_DENSE_STATES, should_use_wavefront
lazy from qmaze.solvers.warm_start import (
    ValueEstimate,
    run_truncated_value_iteration,
    run_wavefront_iteration,
)


@dataclass(eq=False)
class Solution:
    """The optimal values, optimal actions and one optimal policy of `mdp` at `gamma`."""

    mdp: MDP
    gamma: float
    values: FloatArray
    """V*. At gamma 1, infinite in states with unbounded rewards or costs."""
    optimal_actions: BoolArray
    """A (state, action) mask of the actions that attain V*."""
    policy: PolicyArray
    shortest_paths: ShortestPathSolution | None
    """Set only if breadth-first search solved the MDP."""
    method: str
    iteration_count: int
    seconds: float = 0.0

    @cached_property
    def q(self) -> FloatArray:
        return self.mdp.compute_q_values(self.values, self.gamma)

    @cached_property
    def trajectory(self) -> Trajectory:
        find_trajectory = (
            find_most_likely_trajectory if self.mdp.is_stochastic else compute_nominal_trajectory
        )
        return find_trajectory(self.mdp, self.policy, self.mdp.start)

    def compute_trajectory(self, policy: PolicyArray) -> Trajectory:
        """Return the trajectory of `policy` from the start, reusing `trajectory` if identical."""
        mdp = self.mdp
        if mdp.is_stochastic:
            is_same = np.array_equal(policy, self.policy)
            return (
                self.trajectory if is_same else find_most_likely_trajectory(mdp, policy, mdp.start)
            )
        is_same = np.array_equal(policy[self.trajectory.states[:-1]], self.trajectory.actions)
        return self.trajectory if is_same else compute_nominal_trajectory(mdp, policy, mdp.start)

    @cached_property
    def is_bounded(self) -> bool:
        """Whether V* is finite in every start state."""
        return bool(np.isfinite(self.values[self.mdp.start_mask]).all())

    @cached_property
    def evaluation(self) -> PolicyEvaluation:
        return PolicyEvaluation(self.mdp, self.policy, self.gamma, self.mdp.relevant_mask)

    def evaluate_policy(self, policy: PolicyArray, sources: BoolArray) -> PolicyEvaluation:
        """Return the evaluation of `policy` on the states that it can reach from `sources`."""
        mdp = self.mdp
        state_mask = mdp.nonterminal_mask & graph.find_reachable(
            select_policy_entries(mdp.next_state, policy), sources
        )
        if np.array_equal(policy[state_mask], self.policy[state_mask]):
            return self.evaluation
        return PolicyEvaluation(mdp, policy, self.gamma, state_mask, warm_start=self.evaluation)


def solve_mdp(mdp: MDP, gamma: float) -> Solution:
    start_time = time.perf_counter()
    solution = resolve_ties_by_goal_probability(compute_solution(mdp, gamma))
    solution.seconds = time.perf_counter() - start_time
    return solution


def compute_solution(mdp: MDP, gamma: float) -> Solution:
    shortest_paths = solve_shortest_paths(mdp, gamma)
    if shortest_paths and shortest_paths.prefers_goal:
        optimal_actions = shortest_paths.shortest_path_actions
        if (mdp.relevant_mask & ~shortest_paths.is_proven_optimal).any():
            tied_actions = find_optimal_actions(
                mdp.compute_q_values(shortest_paths.values, gamma), mdp
            )
            optimal_actions = np.where(
                shortest_paths.is_proven_optimal[:, None], optimal_actions, tied_actions
            )
        actions = optimal_actions.argmax(axis=1).astype(np.min_scalar_type(mdp.action_count))
        return Solution(
            mdp,
            gamma,
            shortest_paths.values,
            optimal_actions,
            actions,
            shortest_paths,
            "breadth-first search",
            1,
        )

    policy, method, state_mask = (
        build_initial_policy(mdp, gamma, shortest_paths),
        "policy iteration",
        mdp.nonterminal_mask,
    )
    discount, state_count = min(gamma, MAX_DISCOUNT), int(np.count_nonzero(mdp.relevant_mask))
    values, iteration_count, converged = ValueEstimate(np.empty(0), 0, False)
    if should_use_wavefront(mdp, state_count):
        values, iteration_count, converged = run_wavefront_iteration(mdp, discount)
        method, state_mask = (
            "sweeps outward from the goal" if converged else method,
            mdp.relevant_mask,
        )
    elif state_count > MAX_DENSE_STATES and mdp.has_small_diameter:
        values, iteration_count, converged = run_truncated_value_iteration(mdp, discount)
    if iteration_count:
        policy = update_policy_greedily(policy, q := mdp.compute_q_values(values, discount))
    if not converged or gamma > discount:
        values, policy, improvement_count = run_policy_iteration(mdp, gamma, policy, state_mask)
        q, iteration_count = (
            mdp.compute_q_values(values, gamma),
            iteration_count + improvement_count,
        )

    optimal_actions = find_optimal_actions(q, mdp)
    optimal_actions[np.arange(mdp.state_count), policy] = True
    return Solution(mdp, gamma, values, optimal_actions, policy, None, method, iteration_count)


def build_initial_policy(
    mdp: MDP, gamma: float, shortest_paths: ShortestPathSolution | None
) -> PolicyArray:
    """Return a goal-directed policy, which saves iterations and is kept where Q-values tie."""
    if shortest_paths:
        initial_q = mdp.compute_q_values(shortest_paths.values, gamma)
    elif mdp.has_goal:
        zero_reward_mdp = replace(mdp, reward=np.broadcast_to(0.0, mdp.reward.shape))
        initial_q = zero_reward_mdp.compute_q_values(
            -mdp.goal_distances.clip(max=mdp.state_count), 1.0
        )
    else:
        initial_q = mdp.expected_reward
    return compute_greedy_policy(np.where(mdp.available, initial_q.clip(min=-1e300), -np.inf))


def find_optimal_actions(q: FloatArray, mdp: MDP) -> BoolArray:
    """Return a (state, action) mask of the actions within rounding error of the maximum of `q`."""
    max_q = compute_row_max(q)
    # A value near 0 may result from cancellation, so the scale includes the immediate reward.
    scale = compute_row_max(
        abs(select_policy_entries(mdp.reward, compute_greedy_policy(q)))
    ) + np.where(np.isfinite(max_q), abs(max_q), 0)
    return np.asarray((q >= (max_q - RELATIVE_TOLERANCE * scale)[:, None]) & mdp.available)


def build_reachability_mdp(mdp: MDP) -> MDP:
    """Return `mdp` with reward 1 at goals only. At gamma 1, its values are goal probabilities."""
    return replace(
        mdp, reward=(mdp.kind == GOAL)[mdp.next_state] * mdp.nonterminal_mask[:, None, None] * 1.0
    )


def resolve_ties_by_goal_probability(solution: Solution) -> Solution:
    """Among the optimal policies, select the one with the highest goal probability."""
    mdp, policy, states = solution.mdp, solution.policy, solution.mdp.relevant_mask
    if solution.shortest_paths or not mdp.has_goal or not solution.is_bounded:
        return solution
    goal_probabilities = solution.evaluation.goal_probabilities
    if goal_probabilities[states].min() > 1 - RELATIVE_TOLERANCE:
        return solution
    reachability_mdp = replace(build_reachability_mdp(mdp), available=solution.optimal_actions)
    if (
        compute_row_max(reachability_mdp.compute_q_values(goal_probabilities, 1.0))
        <= goal_probabilities + 1e-9
    )[states].all():
        return solution
    try:
        candidate = replace(
            solution, policy=run_policy_iteration(reachability_mdp, 1.0, policy, states)[1]
        )
    except ConvergenceError:
        return solution  # Only the tie-break failed; `solution` has the optimal return.
    # At gamma 1, individually tied actions can form a cycle with a lower return.
    preserves_value = np.isclose(
        candidate.evaluation.values, solution.values, rtol=1e-7, atol=1e-12
    )
    return candidate if preserves_value[states].all() else solution
