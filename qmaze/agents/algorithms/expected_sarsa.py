"""Expected SARSA: Sutton & Barto, section 6.6."""

from qmaze.agents.tabular import Algorithm


class ExpectedSarsa(Algorithm):
    """SARSA with the expected next Q-value under the policy instead of a sampled one."""

    formula = "Q(s,a) <- Q(s,a) + alpha [r + gamma E[Q(s',a')] - Q(s,a)]"
    has_one_step_target = on_policy = True
    keeps_optimism = False

    def rule(self, state: int, action: int, reward: float, next_state: int) -> None:
        q = self.q
        target = reward + self.gamma * self.policy.expected_value(self, next_state)
        q[state, action] += self.alpha * (target - q[state, action])
