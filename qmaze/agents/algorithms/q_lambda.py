"""Watkins's Q(lambda): Sutton & Barto, section 12.10."""

from qmaze.agents.buffers.eligibility_traces import EligibilityTraces
from qmaze.agents.tabular import Algorithm
from qmaze.envs.spec import TabularEnvSpec


class QLambda(Algorithm):
    """Q-learning with eligibility traces, which are reset after a non-greedy action."""

    formula = "Q(s,a) <- Q(s,a) + alpha [r + gamma max Q(s',.) - Q(s,a)]"
    settings = {"lambda": 0.3}
    has_one_step_target = True
    keeps_optimism = False
    lambda_: float

    def prepare(self, spec: TabularEnvSpec) -> None:
        self.traces = EligibilityTraces(self.q.size)

    def begin(self, state: int) -> None:
        self.traces.length = 0

    def rule(self, state: int, action: int, reward: float, next_state: int) -> None:
        q = self.q
        max_value = q[next_state].max()
        is_exploratory = q[next_state, self.choose_ahead(next_state)] < max_value
        td_error = self.td_update(q, state, action, reward + self.gamma * max_value)
        trace_decay = 0.0 if is_exploratory else self.gamma * self.lambda_
        self.traces.propagate_error(q, state, action, td_error, self.alpha, trace_decay)
