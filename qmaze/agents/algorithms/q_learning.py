"""Q-learning: Watkins (1989), and Sutton & Barto, section 6.5."""

from qmaze.agents.tabular import Algorithm


class QLearning(Algorithm):
    """Off-policy TD control: the target is the reward plus the discounted maximum next Q-value.

    The target does not depend on the next action taken, so Q converges to the optimal values
    under any exploration policy that keeps visiting every state-action pair.
    """

    formula = "Q(s,a) <- Q(s,a) + alpha [r + gamma max Q(s',.) - Q(s,a)]"
    has_one_step_target = True

    def rule(self, state: int, action: int, reward: float, next_state: int) -> None:
        q = self.q
        target = reward + self.gamma * q[next_state].max()
        q[state, action] += self.alpha * (target - q[state, action])
