"""Allocate the next round's samples among the state-action pairs.

A sample is most useful where near-optimal policies visit often and the target has high variance.
Visit frequencies are estimated from rollouts in the empirical model.
"""

from math import sqrt

import numpy as np

from qmaze.agents.algorithms.count_sweep.counts import TransitionCounts
from qmaze.agents.algorithms.count_sweep.sampler import TransitionSampler
from qmaze.agents.algorithms.count_sweep.value_iteration import EmpiricalValueSolver
from qmaze.agents.policy import find_argmax
from qmaze.envs.spec import TabularEnvSpec
from qmaze.jit.rng import RandomGenerator
from qmaze.jit.structs import Struct
from qmaze.mdp.model import NONTERMINAL

# The extra cost of a terminal transition, in ordinary samples, because each episode is logged.
TERMINATION_COST = 20
# Estimates from few samples are noisy, so a round adds at most this multiple of a pair's count.
MAX_SAMPLE_GROWTH = 3.0
MAX_PENDING_SAMPLES = 1e9


class SampleAllocator(Struct):
    """Simulates a randomised near-greedy policy, and converts its visit counts to sample quotas."""

    def __init__(self, spec: TabularEnvSpec) -> None:
        self.q = spec.create_q_table(0.0)
        self.standard_errors = np.zeros(self.q.shape)
        """[state, action]: the standard error of the mean TD target."""
        self.action_probabilities = np.zeros(self.q.shape)
        """[state, action]: the policy of the simulated rollouts."""
        self.visit_counts = np.zeros(len(self.q))
        """[state]: the number of visits in simulated rollouts."""
        self.rng = RandomGenerator(0)
        self.simulated_step_count = 0

    def compute_action_probabilities(
        self, counts: TransitionCounts, solver: EmpiricalValueSolver, state: int
    ) -> None:
        """Set the rollout policy in `state`, and reset the state's visit count.

        An action's weight is 1 / (1 + 2 z^2), where z is its gap to the best action in standard
        errors.
        """
        q, errors = self.q[state], self.standard_errors[state]
        probabilities = self.action_probabilities[state]
        for action in range(len(q)):
            if counts.count_samples(state, action):
                mean, errors[action] = counts.estimate_target(
                    state, action, solver.values, solver.gamma
                )
                q[action] = mean - solver.confidence_penalty * errors[action]
        best_action, total = find_argmax(q), 0.0
        for action in range(len(q)):
            gap = q[best_action] - q[action]
            variance = errors[best_action] * errors[best_action] + errors[action] * errors[action]
            probabilities[action] = variance / (variance + 2 * gap * gap) if gap * gap else 1.0
            total += probabilities[action]
        for action in range(len(q)):
            probabilities[action] /= total
        self.visit_counts[state] = 0.0

    def simulate_rollout(self, counts: TransitionCounts, state: int, max_length: int) -> None:
        """Add one rollout from `state` in the empirical model to `visit_counts`."""
        for _ in range(max_length):
            self.visit_counts[state] += 1
            self.simulated_step_count += 1
            action = self.rng.sample_categorical(self.action_probabilities[state])
            if not counts.count_samples(state, action):
                return
            state = counts.sample_next_state(state, action, self.rng)
            if counts.terminal_kinds[state] != NONTERMINAL:
                return

    def allocate_samples(
        self,
        counts: TransitionCounts,
        sampler: TransitionSampler,
        min_samples: float,
        budget: float,
    ) -> None:
        """Schedule samples up to each pair's fraction of `budget`, or `min_samples` if larger.

        As in optimal stratified sampling, a quota is inversely proportional to the square root of
        the cost of a sample.
        """
        visit_total = variance_total = 1e-300
        for state in range(len(self.q)):
            for action in range(len(self.q[state])):
                if self.visit_counts[state] and counts.count_samples(state, action):
                    visit_weight, variance_weight = self.compute_allocation_weights(
                        counts, state, action
                    )
                    cost_factor = sqrt(self.estimate_sample_cost(counts, state, action))
                    visit_total, variance_total = (
                        visit_total + visit_weight * cost_factor,
                        variance_total + variance_weight * cost_factor,
                    )
        for state in range(len(self.q)):
            sampler.exploration_potential[state] = 0.0
            for action in range(len(self.q[state])):
                sample_count = counts.count_samples(state, action)
                if sample_count:
                    visit_weight, variance_weight = self.compute_allocation_weights(
                        counts, state, action
                    )
                    fraction = max(visit_weight / visit_total, variance_weight / variance_total)
                    cost = self.estimate_sample_cost(counts, state, action)
                    quota = max(min_samples, budget * fraction) / sqrt(cost)
                    pending_count = int(
                        min(
                            quota - sample_count,
                            MAX_SAMPLE_GROWTH * sample_count,
                            MAX_PENDING_SAMPLES,
                        )
                    )
                    if pending_count > 0:
                        sampler.schedule_samples(state, action, pending_count)

    def compute_allocation_weights(
        self, counts: TransitionCounts, state: int, action: int
    ) -> tuple[float, float]:
        """Return a pair's visit weight, and that times the standard deviation of its TD target.

        Allocating by visit weight finds rare outcomes that the sample variance does not yet show.
        """
        # The square root prevents a frequently revisited cycle from taking the whole budget.
        visit_weight = sqrt(self.visit_counts[state]) * self.action_probabilities[state, action]
        sample_count = counts.count_samples(state, action)
        return visit_weight, visit_weight * self.standard_errors[state, action] * sqrt(sample_count)

    def estimate_sample_cost(self, counts: TransitionCounts, state: int, action: int) -> float:
        return 1 + TERMINATION_COST * counts.estimate_termination_probability(state, action)
