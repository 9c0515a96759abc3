"""SARSA(lambda): Sutton & Barto, section 12.7."""

from qmaze.agents.buffers.eligibility_traces import EligibilityTraces
from qmaze.agents.tabular import Algorithm
from qmaze.envs.spec import TabularEnvSpec


class SarsaLambda(Algorithm):
    """SARSA with replacing eligibility traces."""

    formula = "Q(s,a) <- Q(s,a) + alpha [r + gamma Q(s',a') - Q(s,a)]"
    settings = {"lambda": 0.3}
    has_one_step_target = on_policy = True
    keeps_optimism = False
    conservative_alpha = 0.05
    lambda_: float

    def prepare(self, spec: TabularEnvSpec) -> None:
        self.traces = EligibilityTraces(self.q.size)

    def begin(self, state: int) -> None:
        self.traces.length = 0

    def rule(self, state: int, action: int, reward: float, next_state: int) -> None:
        q = self.q
        next_action = self.choose_ahead(next_state)
        td_error = self.td_update(
            q, state, action, reward + self.gamma * q[next_state, next_action]
        )
        self.traces.propagate_error(
            q, state, action, td_error, self.alpha, self.gamma * self.lambda_
        )
