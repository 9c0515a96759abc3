"""Double Q-learning: van Hasselt (2010), and Sutton & Barto, section 6.7."""

from qmaze.agents.policy import find_argmax
from qmaze.agents.tabular import Algorithm
from qmaze.envs.spec import TabularEnvSpec


class DoubleQ(Algorithm):
    """One table selects the next action and the other evaluates it, to avoid maximisation bias."""

    formula = (
        "Q1(s,a) <- Q1(s,a) + alpha [r + gamma Q2(s', argmax Q1(s',.)) - Q1(s,a)]; "
        "the tables swap roles at random, and Q is their mean"
    )
    has_one_step_target = True
    keeps_optimism = False

    def prepare(self, spec: TabularEnvSpec) -> None:
        self.q1, self.q2 = self.q.copy(), self.q.copy()

    def rule(self, state: int, action: int, reward: float, next_state: int) -> None:
        if self.rng.integers(2) == 0:
            q1, q2 = self.q1, self.q2
        else:
            q1, q2 = self.q2, self.q1
        next_value = 0.0 if self.terminated else q2[next_state, find_argmax(q1[next_state])]
        self.td_update(q1, state, action, reward + self.gamma * next_value)
        self.q[state, action] = (q1[state, action] + q2[state, action]) / 2
