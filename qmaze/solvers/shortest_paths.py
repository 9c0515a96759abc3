"""Solve a deterministic MDP by breadth-first search, if shorter paths have higher returns.

With step reward r and goal reward G, extending an n-step path by one step changes its return by
gamma**(n-1) * (r - (1 - gamma) * G). If that is negative, the shortest path is optimal at any
distance from the goal, even where float64 cannot distinguish the two returns.

A "shortcut" is a transition with any other reward, such as one into a pit or a cliff. Shortcuts
are evaluated separately, and the proof then holds only in states where every shortcut is worse.
"""

from typing import NamedTuple

import numpy as np

from qmaze.mdp import graph
from qmaze.mdp.model import GOAL, MDP, NONTERMINAL, PIT, BoolArray, FloatArray
from qmaze.solvers.policy_evaluation import is_significantly_greater

# A maze has few distinct shortcut values: pits, cliffs and self-loops.
MAX_SHORTCUT_ITERATIONS = 6
# BFS is attempted up to this ratio of non-uniform-reward transitions to states.
MAX_NONUNIFORM_FRACTION = 0.1


class UniformCostGraph(NamedTuple):
    """The subgraph of transitions whose reward is `step_reward`, or `goal_reward` at a goal."""

    next_states: np.ndarray
    """Indexed (state, action). Transitions outside the subgraph are replaced by self-loops."""
    step_reward: float
    goal_reward: float
    gamma: float

    def is_shorter_path_better(self, final_value: float) -> bool:
        """Return whether reaching a final transition of value `final_value` sooner is better."""
        return bool(
            np.isfinite(final_value)
            and is_significantly_greater(final_value, self.step_reward + self.gamma * final_value)
        )

    def compute_returns(self, distances: FloatArray, final_value: float) -> FloatArray:
        """Return the returns of paths of length `distances` whose last step has `final_value`."""
        # Computed in place, because each array takes tens of megabytes on the largest mazes.
        values = (distances - 1).clip(0, 2**53)
        if self.gamma == 1:
            values *= self.step_reward
            values += final_value
        else:
            infinite_horizon_return = self.step_reward / (1 - self.gamma)
            np.power(self.gamma, values, out=values)
            values *= final_value - infinite_horizon_return
            values += infinite_horizon_return
        values[distances == np.inf] = -np.inf
        return values


class ShortestPathSolution(NamedTuple):
    values: FloatArray
    shortest_path_actions: BoolArray
    """A (state, action) mask of the actions that start a shortest path."""
    is_proven_optimal: BoolArray
    """A mask of the states where only shortest paths are optimal, and every shortcut is worse."""
    prefers_goal: bool
    """False if in some state a pit or a self-loop is at least as good as reaching the goal."""
    step_reward: float
    goal_reward: float


def solve_shortest_paths(mdp: MDP, gamma: float) -> ShortestPathSolution | None:
    """Return the shortest-path solution of `mdp`, or None if BFS cannot prove optimality."""
    if mdp.is_stochastic or gamma == 0:
        return None
    next_states, reward = mdp.next_state[:, :, 0], mdp.reward[:, :, 0]
    self_indices = np.arange(mdp.state_count, dtype=np.uint32)[:, None]
    is_available, next_kinds = mdp.relevant_mask[:, None] & mdp.available, mdp.kind[next_states]
    is_self_loop = is_available & (next_states == self_indices)
    is_step, reaches_goal = (
        is_available & ~is_self_loop & (next_kinds == NONTERMINAL),
        is_available & (next_kinds == GOAL),
    )
    if not is_step.any() or not reaches_goal.any():
        return None
    step_reward = float(reward.max(where=is_step, initial=-np.inf))
    goal_reward = float(reward.max(where=reaches_goal, initial=-np.inf))
    is_uniform = (is_step & (reward == step_reward)) | (reaches_goal & (reward == goal_reward))
    if (
        np.count_nonzero(is_step & ~is_uniform & (next_states != mdp.start))
        > MAX_NONUNIFORM_FRACTION * mdp.state_count
    ):
        return None
    # A self-loop whose reward is at most the step reward is never optimal.
    shortcuts = is_available & ~is_uniform & ~(is_self_loop & (reward <= step_reward))
    uniform_next_states = (
        np.where(is_uniform, next_states, self_indices) if shortcuts.any() else next_states
    )
    uniform_graph = UniformCostGraph(uniform_next_states, step_reward, goal_reward, gamma)
    if not uniform_graph.is_shorter_path_better(goal_reward):
        return None

    distances = mdp.goal_distances
    if ((is_step | reaches_goal) != is_uniform).any():
        distances = graph.compute_distances(
            uniform_graph.next_states, mdp.kind == GOAL, backward=True
        )
    values = uniform_graph.compute_returns(distances, goal_reward)
    values[~mdp.relevant_mask] = 0
    integer_distances = distances.clip(max=mdp.state_count).astype(np.int32)
    shortest_path_actions = is_uniform & (
        integer_distances[next_states] < integer_distances[:, None]
    )
    solution = ShortestPathSolution(
        values, shortest_path_actions, mdp.relevant_mask.copy(), True, step_reward, goal_reward
    )
    return propagate_shortcut_values(mdp, uniform_graph, solution, shortcuts)


def propagate_shortcut_values(
    mdp: MDP, uniform_graph: UniformCostGraph, solution: ShortestPathSolution, shortcuts: BoolArray
) -> ShortestPathSolution | None:
    """Propagate shortcut values backward, best first. Return None if they do not converge."""
    values, gamma = solution.values, uniform_graph.gamma
    states, actions = np.nonzero(shortcuts)
    rewards, next_states = (
        mdp.reward[states, actions, 0].astype(float),
        mdp.next_state[states, actions, 0],
    )
    propagated_values: set[float] = set()
    for _ in range(MAX_SHORTCUT_ITERATIONS):
        shortcut_values = np.where(
            next_states == states,
            compute_constant_reward_return(rewards, gamma),
            rewards + gamma * values[next_states],
        )
        is_competitive = ~is_significantly_greater(values[states], shortcut_values) & (
            shortcut_values > -np.inf
        )
        is_pending = is_competitive.copy()
        # np.isin would import numpy.ma, which slows every short run.
        for value in propagated_values:
            is_pending &= shortcut_values != value
        if not is_pending.any():
            avoids_goal = (next_states == states) | (mdp.kind[next_states] == PIT)
            final_solution = solution._replace(
                prefers_goal=not (is_competitive & avoids_goal).any()
            )
            return final_solution if np.isfinite(values).all() else None
        propagated_values.add(best_value := float(shortcut_values[is_pending].max()))
        if not uniform_graph.is_shorter_path_better(best_value):
            return None
        shortcut_states = np.zeros(mdp.state_count, bool)
        shortcut_states[states[shortcut_values == best_value]] = True
        values_via_shortcut = uniform_graph.compute_returns(
            graph.compute_distances(uniform_graph.next_states, shortcut_states, backward=True) + 1,
            best_value,
        )
        solution.is_proven_optimal[
            ~is_significantly_greater(values, values_via_shortcut) & (values_via_shortcut > -np.inf)
        ] = False
        np.maximum(values, values_via_shortcut, out=values, where=mdp.relevant_mask)
    return None


def compute_constant_reward_return(reward: FloatArray, gamma: float) -> FloatArray:
    """Return the discounted return of receiving `reward` at every step, forever."""
    if gamma < 1:
        return reward / (1 - gamma)
    return np.where(reward == 0, 0.0, np.copysign(np.inf, reward))
