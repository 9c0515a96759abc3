"""REINFORCE with a baseline: Williams (1992), and Sutton & Barto, section 13.4."""

import numpy as np

from qmaze.agents.buffers.rollout_buffer import RolloutBuffer, limit_episode_length
from qmaze.agents.policy_gradient import PolicyGradient
from qmaze.config.schema import Settings
from qmaze.envs.spec import TabularEnvSpec


class Reinforce(PolicyGradient):
    """After each episode, update each action's log-probability by its return minus V(s)."""

    formula = (
        "delta = G - V(s); V(s) <- V(s) + critic_alpha delta; "
        "H(s,.) <- H(s,.) + alpha gamma^t delta grad ln pi(a|s), where pi is the softmax of H"
    )
    settings = PolicyGradient.settings | {"max_steps": "auto"}
    max_steps: int

    def prepare(self, spec: TabularEnvSpec) -> None:
        self.transitions = RolloutBuffer(self.max_steps)
        self.returns = np.zeros(self.max_steps)

    def rule(self, state: int, action: int, reward: float, next_state: int) -> None:
        self.transitions.add(state, action, reward)

    def finish(self, state: int) -> None:
        # A truncated episode bootstraps from the baseline.
        episode_return = self.get_bootstrap_value(state)
        for index in range(self.transitions.length - 1, -1, -1):
            _, _, reward = self.transitions.get(index)
            self.returns[index] = episode_return = reward + self.gamma * episode_return
        discount = 1.0
        for index in range(self.transitions.length):
            state, action, _ = self.transitions.get(index)
            self.update_actor_and_critic(
                state, action, self.returns[index] - self.values[state], discount
            )
            discount *= self.gamma
        self.transitions.length = 0

    @classmethod
    def get_default_config(cls, overrides: Settings, spec: TabularEnvSpec) -> Settings:
        return limit_episode_length(super().get_default_config(overrides, spec), overrides)
