"""n-step SARSA: Sutton & Barto, section 7.2."""

from qmaze.agents import defaults
from qmaze.agents.buffers.rollout_buffer import RolloutBuffer
from qmaze.agents.tabular import Algorithm
from qmaze.config.schema import Settings
from qmaze.envs.spec import TabularEnvSpec


class NStepSarsa(Algorithm):
    """SARSA with a target of n rewards followed by a bootstrapped Q-value."""

    formula = "Q(s,a) <- Q(s,a) + alpha [r1 + gamma r2 + ... + gamma^n Q(sn,an) - Q(s,a)]"
    settings = {"n_steps": 3}
    on_policy = True
    keeps_optimism = False
    n_steps: int

    def prepare(self, spec: TabularEnvSpec) -> None:
        self.transitions = RolloutBuffer(self.n_steps)

    def rule(self, state: int, action: int, reward: float, next_state: int) -> None:
        self.transitions.add(state, action, reward)
        self.choose_ahead(next_state)
        if self.transitions.length == self.n_steps:
            self.update_oldest_transition(next_state)

    def finish(self, state: int) -> None:
        while self.transitions.length:
            self.update_oldest_transition(state)

    def update_oldest_transition(self, last_state: int) -> None:
        state, action, _ = self.transitions.get(0)
        self.td_update(self.q, state, action, self.compute_n_step_return(last_state))
        self.transitions.drop_oldest()

    def compute_n_step_return(self, last_state: int) -> float:
        n_step_return = 0.0 if self.terminated else float(self.q[last_state, self.next_action])
        for index in range(self.transitions.length - 1, -1, -1):
            _, _, reward = self.transitions.get(index)
            n_step_return = reward + self.gamma * n_step_return
        return n_step_return

    @classmethod
    def get_default_config(cls, overrides: Settings, spec: TabularEnvSpec) -> Settings:
        if cls.on_policy:
            overrides = defaults.apply_exploring_starts_defaults(
                overrides, spec, defaults.SHORT_EPISODE_STEPS
            )
        return super().get_default_config(overrides, spec)
