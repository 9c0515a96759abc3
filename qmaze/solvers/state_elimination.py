"""Compilable policy evaluation at the start state of a small stochastic MDP.

States are eliminated one at a time, and their transitions and accumulators are added to their
predecessors' (Grassmann, Taksar & Heyman, 1985). The start state remains, and holds the result.
"""

import math

import numpy as np

from qmaze.jit.structs import Struct
from qmaze.mdp.model import GOAL, MDP, NONTERMINAL
from qmaze.utils.arrays import make_read_only

# Maximum non-terminal states: interpreted (a few milliseconds), and compiled (an 8 MB matrix).
MAX_STATES, MAX_COMPILED_STATES = 128, 999
# The limit is lower if the transition graph has a small diameter, which causes more fill-in.
MAX_SMALL_DIAMETER_STATES = 40
# Longer episodes are left to `PolicyEvaluation`, which decides when they count as infinite.
MAX_EXPECTED_STEPS = 1e7

# The columns of `StateEliminator.accumulators`.
(
    EXIT_PROBABILITY,
    REWARD,
    ABSOLUTE_REWARD,
    STEP_COUNT,
    GOAL_PROBABILITY,
    NONTERMINATING,
    UNBOUNDED_COST,
) = range(7)


def supports_elimination(mdp: MDP, max_states: int = MAX_STATES) -> bool:
    state_count = np.count_nonzero(mdp.nonterminal_mask)
    if not mdp.is_stochastic or mdp.start_distribution is not None or state_count > max_states:
        return False
    return bool(state_count <= MAX_SMALL_DIAMETER_STATES or not mdp.has_small_diameter)


class StateEliminator(Struct):
    """Set `policy` and call `evaluate`, then read `value` and the other start-state metrics."""

    def __init__(self, mdp: MDP, gamma: float) -> None:
        self.next_states, self.rewards = make_read_only(mdp.next_state), make_read_only(mdp.reward)
        self.probabilities, self.state_kinds = (
            make_read_only(mdp.probability),
            make_read_only(mdp.kind),
        )
        self.start, self.gamma = mdp.start, gamma
        self.policy = np.zeros(mdp.state_count, np.int64)
        self.value = self.undiscounted_value = self.goal_probability = self.expected_steps = 0.0

        capacity = int(np.count_nonzero(mdp.nonterminal_mask))
        self.states, self.state_count = np.zeros(capacity, np.int64), 0
        """The states reachable under `policy`, in breadth-first order from the start."""
        self.bandwidth = 0
        """The maximum distance in `states` between a state and its successors."""
        self.state_indices = np.zeros(mdp.state_count, np.int64)
        """The index of each state in `states`."""
        self.transition_matrix, self.accumulators = (
            np.zeros(capacity * capacity),
            np.zeros((capacity, 7)),
        )
        """`transition_matrix[i * state_count + j]` is P(states[j] | states[i])."""
        self.nonzero_columns = np.zeros(capacity, np.int64)

    def evaluate(self) -> bool:
        """Compute the metrics. Return False if `PolicyEvaluation` must be used instead."""
        self.find_reachable_states()
        is_conclusive = self.eliminate_states(1.0)
        (
            exit_probability,
            reward,
            _,
            step_count,
            goal_probability,
            nonterminating_probability,
            unbounded_cost_probability,
        ) = self.accumulators[0]
        may_not_terminate = nonterminating_probability > 0
        self.goal_probability = min(goal_probability / exit_probability, 1.0)
        self.expected_steps = math.inf if may_not_terminate else step_count / exit_probability
        self.value = self.undiscounted_value = (
            -math.inf if unbounded_cost_probability > 0 else reward / exit_probability
        )
        if self.gamma < 1:
            self.eliminate_states(self.gamma)
            self.value = self.accumulators[0, REWARD] / self.accumulators[0, EXIT_PROBABILITY]
        if not is_conclusive:
            self.undiscounted_value = math.nan
        return (is_conclusive or self.gamma < 1) and (
            unbounded_cost_probability > 0 or step_count / exit_probability < MAX_EXPECTED_STEPS
        )

    def find_reachable_states(self) -> None:
        states, state_indices = self.states, self.state_indices
        states[0], state_indices[self.start] = self.start, 0
        index, count, bandwidth = 0, 1, 0
        while index < count:
            state = states[index]
            for next_state in self.next_states[state, self.policy[state]]:
                if self.state_kinds[next_state] != NONTERMINAL:
                    continue
                next_index = state_indices[next_state]  # may be stale, from a previous policy
                if next_index >= count or states[next_index] != next_state:
                    states[count], state_indices[next_state] = next_state, count
                    count += 1
                bandwidth = max(bandwidth, abs(state_indices[next_state] - index))
            index += 1
        self.state_count, self.bandwidth = count, bandwidth

    def build_system(self, gamma: float) -> None:
        matrix, count = self.transition_matrix, self.state_count
        for row in range(count):
            # Elimination neither reads nor fills entries outside the band.
            for column in range(max(row - self.bandwidth, 0), min(row + self.bandwidth + 1, count)):
                matrix[row * count + column] = 0.0
            state = self.states[row]
            action = self.policy[state]
            exit_probability, reward, absolute_reward, goal_probability = 1 - gamma, 0.0, 0.0, 0.0
            for outcome in range(len(self.probabilities[state, action])):
                probability = self.probabilities[state, action, outcome]
                next_state = self.next_states[state, action, outcome]
                reward += probability * self.rewards[state, action, outcome]
                absolute_reward += probability * abs(self.rewards[state, action, outcome])
                if self.state_kinds[next_state] == NONTERMINAL:
                    matrix[row * count + self.state_indices[next_state]] += gamma * probability
                else:
                    exit_probability += gamma * probability
                    goal_probability += probability if self.state_kinds[next_state] == GOAL else 0.0
            totals = self.accumulators[row]
            totals[EXIT_PROBABILITY], totals[REWARD], totals[GOAL_PROBABILITY] = (
                exit_probability,
                reward,
                goal_probability,
            )
            (
                totals[ABSOLUTE_REWARD],
                totals[STEP_COUNT],
                totals[NONTERMINATING],
                totals[UNBOUNDED_COST],
            ) = (
                absolute_reward,
                1.0,
                0.0,
                0.0,
            )

    def eliminate_states(self, gamma: float) -> bool:
        """Return False if a recurrent class has rewards whose mean is not clearly negative."""
        self.build_system(gamma)
        matrix, count, targets = self.transition_matrix, self.state_count, self.nonzero_columns
        is_conclusive = True
        for pivot in range(count - 1, -1, -1):
            totals, target_count = self.accumulators[pivot], 0
            outflow, band_start = totals[EXIT_PROBABILITY], max(pivot - self.bandwidth, 0)
            for column in range(band_start, pivot):
                targets[target_count] = column
                target_count += matrix[pivot * count + column] > 0
                outflow += matrix[pivot * count + column]
            if outflow == 0:  # an absorbing state, which is terminal for its predecessors
                outflow = totals[EXIT_PROBABILITY] = totals[NONTERMINATING] = 1.0
                totals[UNBOUNDED_COST] = (
                    1.0 if totals[REWARD] < -1e-9 * totals[ABSOLUTE_REWARD] else 0.0
                )
                is_conclusive = is_conclusive and (
                    totals[UNBOUNDED_COST] > 0 or totals[ABSOLUTE_REWARD] == 0
                )
            for row in range(band_start, pivot):
                if matrix[row * count + pivot] > 0:
                    weight = matrix[row * count + pivot] / outflow
                    for index in range(target_count):
                        column = targets[index]
                        matrix[row * count + column] += weight * matrix[pivot * count + column]
                    for metric_index in range(len(totals)):
                        self.accumulators[row, metric_index] += weight * totals[metric_index]
        return bool(is_conclusive)
