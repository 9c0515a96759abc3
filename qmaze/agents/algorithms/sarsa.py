"""SARSA: Sutton & Barto, section 6.4."""

from qmaze.agents.tabular import Algorithm


class Sarsa(Algorithm):
    """On-policy TD control: the target uses the Q-value of the next action taken."""

    formula = "Q(s,a) <- Q(s,a) + alpha [r + gamma Q(s',a') - Q(s,a)]"
    has_one_step_target = on_policy = True
    keeps_optimism = False

    def rule(self, state: int, action: int, reward: float, next_state: int) -> None:
        q = self.q
        next_action = self.choose_ahead(next_state)
        target = reward + self.gamma * q[next_state, next_action]
        q[state, action] += self.alpha * (target - q[state, action])
