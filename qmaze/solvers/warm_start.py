"""Approximations of V* that are cheaper than policy iteration, and initialise or replace it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csgraph, csr_array

from qmaze.mdp.model import GOAL, MDP, FloatArray
from qmaze.solvers.greedy import compute_row_max
from qmaze.solvers.linear_system import map_to_local_indices
from qmaze.solvers.wavefront import MAX_BAND_WIDTH, LeveledModel, find_level_offsets, iter_passes

# On a small-diameter graph, this many iterations rank almost all actions correctly.
WARM_START_ITERATIONS = 8


class ValueEstimate(NamedTuple):
    values: FloatArray
    iteration_count: int
    converged: bool
    """Whether `values` equals V* up to rounding error."""


def run_truncated_value_iteration(mdp: MDP, gamma: float) -> ValueEstimate:
    values, q_operator = np.zeros(mdp.state_count), mdp.make_q_operator(gamma)
    for _ in range(WARM_START_ITERATIONS):
        values = compute_row_max(q_operator(values))
    return ValueEstimate(values, WARM_START_ITERATIONS, False)


def run_wavefront_iteration(mdp: MDP, gamma: float) -> ValueEstimate:
    """Run Gauss-Seidel value iteration for `gamma` < 1. States outside `relevant_mask` get 0."""
    if mdp.is_stochastic:
        states = mdp.states_by_goal_distance[mdp.relevant_mask[mdp.states_by_goal_distance]]
        level_offsets, band_width = find_level_offsets(mdp.goal_distances[states]), MAX_BAND_WIDTH
    else:
        # In a deterministic MDP, most states converge in one pass in order of cost to the goal.
        states = sort_states_by_cost(mdp)
        level_offsets, band_width = np.array([0, len(states)]), 1
    outcomes = map_to_local_indices(mdp, states, mdp.next_state[states], mdp.probability[states])
    model = LeveledModel(*outcomes, mdp.expected_reward[states], level_offsets)
    # Starting from a lower bound on V*, actions into unconverged states are never greedy.
    local_values = np.full(len(states), min(0, compute_row_max(model.rewards).min()) / (1 - gamma))
    *_, (iteration_count, converged) = iter_passes(model, local_values, gamma, band_width)
    values = np.zeros(mdp.state_count)
    values[states] = local_values
    return ValueEstimate(values, iteration_count, converged)


def sort_states_by_cost(mdp: MDP) -> NDArray[np.intp]:
    """Return the relevant states of a deterministic `mdp`, sorted by Dijkstra cost to a goal."""
    next_states, reward = mdp.next_state[:, :, 0], mdp.reward[:, :, 0]
    reaches_goal = (mdp.kind == GOAL)[next_states] & mdp.nonterminal_mask[:, None]
    # An edge costs -reward, plus the maximum goal reward if it enters a goal. Costs are clipped
    # to be positive, which favours shorter paths.
    max_goal_reward = reward.max(where=reaches_goal, initial=-np.finfo(reward.dtype).max)
    costs = np.maximum(np.where(reaches_goal, max_goal_reward, 0.0) - reward, 1e-6, dtype=float)
    indptr = np.arange(0, costs.size + 1, mdp.action_count, dtype=np.int32)
    edges = costs.reshape(-1), next_states.reshape(-1).view(np.int32), indptr
    reversed_graph = csr_array(edges, shape=(mdp.state_count, mdp.state_count)).T
    costs_to_goal = csgraph.dijkstra(
        reversed_graph, indices=np.flatnonzero(mdp.kind == GOAL), min_only=True
    )
    states = np.flatnonzero(mdp.relevant_mask)
    return np.asarray(states[np.argsort(costs_to_goal[states])])
