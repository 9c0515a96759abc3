"""n-step tree backup: Precup, Sutton & Singh (2000), and Sutton & Barto, section 7.5."""

from qmaze.agents.algorithms.n_step_sarsa import NStepSarsa


class TreeBackup(NStepSarsa):
    """Off-policy n-step returns, weighted by the greedy policy's probability of each action."""

    formula = (
        "Q(s,a) <- Q(s,a) + alpha [G - Q(s,a)], where G = r + gamma E[Q(s',.)] under the greedy "
        "policy, with the next G in place of the action taken, n deep"
    )
    on_policy = False

    def compute_n_step_return(self, last_state: int) -> float:
        value = float(self.q[last_state].max())
        for index in range(self.transitions.length - 1, 0, -1):
            state, action, reward = self.transitions.get(index)
            sampled_return = reward + self.gamma * value
            max_value = float(self.q[state].max())
            value = max_value + self.compute_greedy_probability(state, action) * (
                sampled_return - max_value
            )
        _, _, reward = self.transitions.get(0)
        return reward + self.gamma * value

    def compute_greedy_probability(self, state: int, action: int) -> float:
        """Return pi(action | state) for a greedy policy that breaks ties uniformly."""
        tie_count = 0
        for value in self.q[state]:
            if value > self.q[state, action]:
                return 0.0
            if value == self.q[state, action]:
                tie_count += 1
        return 1 / tie_count
