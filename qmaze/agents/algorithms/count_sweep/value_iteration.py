"""Gauss-Seidel value iteration on the empirical model, with a confidence bound.

    Q(s, a) <- sample mean of [r + gamma max Q(s', .)] - confidence_penalty * standard error

The maximum of noisy means is biased upwards (Sutton & Barto, section 6.7). Subtracting a standard
error counters that bias, and keeps the policy on well-sampled actions.

Values start at a lower bound and increase, so even before convergence the greedy policy avoids
overestimated cycles. A value depends mostly on states closer to the goal, so updates cover a band:
a sliding window of breadth-first search layers that moves away from the goal.
"""

from math import inf

import numpy as np

from qmaze.agents.algorithms.count_sweep.counts import TransitionCounts
from qmaze.agents.buffers.transition_model import NO_INDEX
from qmaze.envs.spec import TabularEnvSpec
from qmaze.jit.structs import Struct
from qmaze.mdp.model import GOAL, NONTERMINAL
from qmaze.utils.arrays import make_read_only

MAX_BAND_WIDTH = 32
# A relative change below this is floating-point rounding.
ROUNDING_TOLERANCE = 1e-14


class DistanceLayers(Struct):
    """The nonterminal states, grouped by their distance to a goal over observed transitions."""

    def __init__(self, spec: TabularEnvSpec) -> None:
        state_count = len(spec.nonterminal)
        self.nonterminal = make_read_only(spec.nonterminal)
        self.ordered_states, self.state_count = np.zeros(state_count, np.uint32), 0
        self.layer_offsets, self.layer_count = np.zeros(state_count + 3, np.int32), 0
        """[layer]: the layer's offset in `ordered_states`. Layer 0 holds the goals."""
        self.is_listed = np.zeros(state_count, np.uint8)
        # For each state, a linked list of the edges (flat outcome indices) that enter it.
        self.predecessor_head = np.zeros(state_count, np.int32)
        self.predecessor_next = np.zeros(spec.available.size * spec.max_outcome_count, np.int32)

    def build_layers(self, counts: TransitionCounts) -> None:
        """Rebuild the layers by breadth-first search, backwards from the goals."""
        self.build_predecessor_lists(counts)
        outcomes_per_state = len(self.predecessor_next) // len(self.nonterminal)
        self.state_count = self.layer_count = 0
        for state in range(len(self.nonterminal)):
            self.is_listed[state] = 0
            if counts.terminal_kinds[state] == GOAL:
                self.append_state(state)
        self.close_layer()
        while self.layer_count == 1 or self.layer_offsets[self.layer_count - 1] < self.state_count:
            for index in range(self.layer_offsets[self.layer_count - 1], self.state_count):
                edge = self.predecessor_head[self.ordered_states[index]]
                while edge != NO_INDEX:
                    self.append_state(edge // outcomes_per_state)
                    edge = self.predecessor_next[edge]
            self.close_layer()
        # The search ends with an empty layer, which receives the states with no path to a goal.
        for state in range(len(self.nonterminal)):
            if self.nonterminal[state]:
                self.append_state(state)
        self.layer_offsets[self.layer_count] = self.state_count

    def build_predecessor_lists(self, counts: TransitionCounts) -> None:
        for state in range(len(self.nonterminal)):
            self.predecessor_head[state] = NO_INDEX
        edge = 0
        for state in range(len(self.nonterminal)):
            first_edge = edge
            for action in range(len(counts.outcome_counts[state])):
                for outcome, next_state in enumerate(counts.next_state[state, action]):
                    head = self.predecessor_head[next_state]
                    # Skip parallel edges.
                    if counts.outcome_counts[state, action, outcome] and head < first_edge:
                        self.predecessor_next[edge] = head
                        self.predecessor_head[next_state] = edge
                    edge += 1

    def append_state(self, state: int) -> None:
        if not self.is_listed[state]:
            self.is_listed[state], self.ordered_states[self.state_count] = 1, state
            self.state_count += 1

    def close_layer(self) -> None:
        self.layer_count += 1
        self.layer_offsets[self.layer_count] = self.state_count


class EmpiricalValueSolver(Struct):
    """Incremental value iteration: call `reset`, then `advance_band` until `converged`."""

    def __init__(self, spec: TabularEnvSpec, gamma: float) -> None:
        self.gamma, self.confidence_penalty = gamma, 0.0
        """The number of standard errors subtracted. A negative value gives an upper bound."""
        self.values = np.zeros(len(spec.nonterminal))
        self.layers = DistanceLayers(spec)
        self.value_lower_bound = self.tolerance = 0.0
        self.first_layer = self.last_layer = 1
        """The first and last layers of the band."""
        self.is_pass_unchanged = self.converged = False
        """Whether no value has changed in the current pass so far, and in a complete pass."""
        self.update_count = 0

    def reset(
        self, counts: TransitionCounts, relative_tolerance: float, confidence_penalty: float
    ) -> None:
        """Rebuild the distance layers from `counts`, and set every value to a lower bound."""
        layers = self.layers
        layers.build_layers(counts)
        self.value_lower_bound = inf
        for state in range(len(self.values)):
            if layers.nonterminal[state]:
                self.value_lower_bound = min(
                    self.value_lower_bound, self.compute_maximin_return(counts, state)
                )
        for state in range(len(self.values)):
            if layers.nonterminal[state]:
                self.values[state] = self.value_lower_bound
        self.tolerance, self.confidence_penalty = (
            relative_tolerance * (1 - self.gamma),
            confidence_penalty,
        )
        self.first_layer = self.last_layer = 1
        self.is_pass_unchanged, self.converged, self.update_count = True, False, 0

    def compute_maximin_return(self, counts: TransitionCounts, state: int) -> float:
        """Return the best action's discounted return if its worst outcome repeated forever."""
        best_return = -inf
        for action in range(len(counts.outcome_counts[state])):
            worst_return = inf
            for outcome in range(len(counts.outcome_counts[state, action])):
                if counts.outcome_counts[state, action, outcome]:
                    reward = float(counts.reward[state, action, outcome])
                    next_state = counts.next_state[state, action, outcome]
                    is_nonterminal = counts.terminal_kinds[next_state] == NONTERMINAL
                    worst_return = min(
                        worst_return, reward / (1 - self.gamma) if is_nonterminal else reward
                    )
            if worst_return < inf:
                best_return = max(best_return, worst_return)
        return best_return

    def advance_band(self, counts: TransitionCounts) -> None:
        """Update the band's states, add the next layer, and drop the layers that converged."""
        layers, first_active_layer = self.layers, self.last_layer + 1
        for layer in range(self.first_layer, min(self.last_layer + 1, layers.layer_count)):
            for index in range(layers.layer_offsets[layer], layers.layer_offsets[layer + 1]):
                if self.update_value(counts, layers.ordered_states[index]):
                    self.is_pass_unchanged, first_active_layer = (
                        False,
                        min(first_active_layer, layer - 1),
                    )
        self.last_layer += 1
        self.first_layer = max(first_active_layer, self.last_layer - MAX_BAND_WIDTH, 1)
        if self.first_layer >= layers.layer_count:
            self.converged, self.is_pass_unchanged = self.is_pass_unchanged, True
            self.first_layer = self.last_layer = 1

    def update_value(self, counts: TransitionCounts, state: int) -> bool:
        """Set V(s) <- max Q(s, .), and return whether the change exceeds the tolerance."""
        value, change = self.values[state], -inf
        for action in range(len(counts.outcome_counts[state])):
            sample_count = counts.count_samples(state, action)
            if sample_count:
                mean, standard_error = counts.estimate_target(
                    state, action, self.values, self.gamma
                )
                # Self-transitions slow convergence, so solve for them as a geometric series.
                # Counting transitions to other states twice prevents overshooting.
                self_transition_count = max(
                    2 * counts.count_self_transitions(state, action) - sample_count - 1, 0
                )
                acceleration = sample_count / (sample_count - self.gamma * self_transition_count)
                change = max(
                    change, acceleration * (mean - self.confidence_penalty * standard_error - value)
                )
                self.update_count += 1
        self.values[state] = value = value + change
        return bool(
            abs(change)
            > self.tolerance * abs(value - self.value_lower_bound) + ROUNDING_TOLERANCE * abs(value)
        )
