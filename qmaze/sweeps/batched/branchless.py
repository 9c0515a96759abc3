"""A mostly branchless `EpsilonGreedy` that draws the same random numbers and actions.

One branch misprediction flushes the CPU pipeline, which holds instructions of all lanes.
"""

from qmaze.agents.policies.epsilon_greedy import EpsilonGreedy
from qmaze.agents.policy import TabularAgent
from qmaze.jit.kernels import select
from qmaze.jit.rng import RESOLUTION


class BranchlessEpsilonGreedy(EpsilonGreedy):
    """Requires that every action is available in every state."""

    def choose(self, agent: TabularAgent, state: int) -> int:
        values = agent.q[state]
        sample = agent.rng.integers(RESOLUTION)
        is_exploratory = sample < self.epsilon * RESOLUTION
        max_value, greedy_action, gap_product = values[0], 0, 1.0
        for action in range(1, len(values)):
            gap_product *= values[action] - max_value
            greedy_action = select(values[action] > max_value, action, greedy_action)
            max_value = max(max_value, values[action])
        # `gap_product` is 0 if a Q-value equals the running maximum, and NaN if both are infinite.
        if not abs(gap_product) + is_exploratory > 0:
            return max(self.resolve_ties(agent, state, sample), 0)  # avoids a negative-index check
        return select(is_exploratory, sample % len(values), greedy_action)

    def resolve_ties(self, agent: TabularAgent, state: int, sample: int) -> int:
        """Break ties as `greedy` does, which draws only on a tie: other draws are rolled back."""
        values, rng = agent.q[state], agent.rng
        if sample < self.epsilon * RESOLUTION:
            return sample % len(values)
        max_value, greedy_action, tie_count = values[0], 0, 1
        for action in range(1, len(values)):
            value, previous_rng_state = values[action], rng.state
            is_higher, is_at_least_max = value > max_value, value >= max_value
            tie_count = select(is_higher, 1, tie_count + is_at_least_max)
            candidate = select(rng.integers(tie_count) == 0, action, greedy_action)
            greedy_action = select(is_at_least_max, candidate, greedy_action)
            rng.state = select(
                is_higher,
                previous_rng_state,
                select(is_at_least_max, rng.state, previous_rng_state),
            )
            max_value = max(max_value, value)
        return greedy_action

    def expected_value(self, agent: TabularAgent, state: int) -> float:
        values, total = agent.q[state], 0.0
        for value in values:
            total += value
        return (1 - self.epsilon) * float(values.max()) + self.epsilon * total / len(values)
