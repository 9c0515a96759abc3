"""Trajectories of a policy: nominal (without slips), or the most likely one to a goal."""

import math
from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qmaze.mdp.model import MDP, NONTERMINAL, FloatArray
from qmaze.solvers.greedy import PolicyArray, select_policy_entries
from qmaze.solvers.policy_evaluation import RELATIVE_TOLERANCE
lazy from qmaze.solvers.path_search import find_most_likely_path

# Below this many states, the search runs without a heuristic.
MIN_HEURISTIC_STATES = 1_000


class Trajectory(NamedTuple):
    states: Sequence[int]
    """From the start to a terminal state, or to the first repeated state."""
    actions: Sequence[int]

    @property
    def length(self) -> int:
        return len(self.actions)


def compute_nominal_trajectory(mdp: MDP, policy: PolicyArray, start: int) -> Trajectory:
    """Follow `policy` from `start`, taking the intended (first) outcome of each action."""
    next_states, policy_actions, unvisited = (
        mdp.next_state.data,
        policy.data,
        mdp.nonterminal_mask.copy().data,
    )
    # A trajectory may have millions of steps, and lists would use five times the memory.
    states, actions, state = array("i", [start]), array("i"), start
    while unvisited[state]:
        unvisited[state] = False
        actions.append(action := policy_actions[state])
        states.append(state := next_states[state, action, 0])
    return Trajectory(states, actions)


def get_trajectory_rewards(mdp: MDP, trajectory: Trajectory) -> FloatArray:
    return np.asarray(mdp.reward[trajectory.states[:-1], trajectory.actions, 0], float)


def compute_discounted_return(mdp: MDP, trajectory: Trajectory, gamma: float) -> float:
    """Return the discounted return of a deterministic `trajectory`, repeating any final cycle."""
    rewards = get_trajectory_rewards(mdp, trajectory) * gamma ** np.arange(trajectory.length)
    if mdp.kind[trajectory.states[-1]] != NONTERMINAL:
        return float(rewards.sum())
    cycle_start = trajectory.states.index(trajectory.states[-1])
    prefix_return, cycle_return = (
        float(rewards[:cycle_start].sum()),
        float(rewards[cycle_start:].sum()),
    )
    if gamma < 1:
        return prefix_return + cycle_return / (1 - gamma ** (trajectory.length - cycle_start))
    if abs(cycle_return) > RELATIVE_TOLERANCE * abs(rewards[cycle_start:]).sum():
        return cycle_return * np.inf
    # A zero-sum cycle has the Cesaro mean of its partial sums as its value.
    return prefix_return + float(rewards[cycle_start:].cumsum().mean())


def find_most_likely_trajectory(mdp: MDP, policy: PolicyArray, start: int) -> Trajectory:
    """Return the most likely trajectory of `policy` from `start` that reaches a goal.

    Following each action's most likely outcome is not enough: on FrozenLake, the optimal policy
    moves into the boundary and advances only by slipping.
    """
    # A* heuristic: a lower bound on the remaining surprisal, inflated slightly to break ties.
    heuristic = (
        mdp.goal_distances.clip(max=mdp.state_count)
        * compute_min_surprisal(mdp, policy)
        * (1 + 1e-9)
    )
    next_states = select_policy_entries(mdp.next_state, policy)
    probabilities = select_policy_entries(mdp.probability, policy)
    if states := find_most_likely_path(next_states, probabilities, mdp.kind, heuristic, start):
        return Trajectory(states, policy[states[:-1]].tolist())
    return compute_nominal_trajectory(mdp, policy, start)


def compute_min_surprisal(mdp: MDP, policy: PolicyArray) -> float:
    """Return -log of the highest probability of any transition between distinct states."""
    if mdp.state_count < MIN_HEURISTIC_STATES or mdp.has_small_diameter:
        return 0.0
    next_states, probabilities = (
        select_policy_entries(mdp.next_state, policy),
        select_policy_entries(mdp.probability, policy),
    )
    max_probability, self_indices = 1e-9, np.arange(mdp.state_count)
    for target in next_states.T:
        probability = np.einsum("so,so->s", probabilities, next_states == target[:, None])
        max_probability = probability.max(where=target != self_indices, initial=max_probability)
    return max(0.0, -math.log(max_probability))
