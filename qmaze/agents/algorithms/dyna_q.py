"""Dyna-Q: Sutton & Barto, section 8.2."""

from qmaze.agents.buffers.transition_model import TransitionModel
from qmaze.agents.tabular import Algorithm
from qmaze.envs.spec import TabularEnvSpec


class DynaQ(Algorithm):
    """Q-learning on each real transition, then on transitions sampled from a learned model."""

    formula = "Q(s,a) <- Q(s,a) + alpha [r + gamma max Q(s',.) - Q(s,a)]"
    settings = {"planning_steps": 10}
    has_one_step_target = True
    planning_steps: int

    def prepare(self, spec: TabularEnvSpec) -> None:
        self.model = TransitionModel(spec)

    def rule(self, state: int, action: int, reward: float, next_state: int) -> None:
        q, model = self.q, self.model
        self.td_update(q, state, action, reward + self.gamma * q[next_state].max())
        model.add_transition(state, action, reward, next_state)
        for _ in range(self.planning_steps):
            state, action = model.sample_state_action(self.rng)
            reward, next_state = model.sample_outcome(state, action, self.rng)
            self.td_update(q, state, action, reward + self.gamma * q[next_state].max())
        self.planning_update_count += self.planning_steps
