"""One-step actor-critic: Sutton & Barto, section 13.5."""

from qmaze.agents.policy_gradient import PolicyGradient
from qmaze.envs.spec import TabularEnvSpec


class ActorCritic(PolicyGradient):
    """Update the policy and the state-value function by the one-step TD error."""

    formula = (
        "delta = r + gamma V(s') - V(s); V(s) <- V(s) + critic_alpha delta; "
        "H(s,.) <- H(s,.) + alpha gamma^t delta grad ln pi(a|s), where pi is the softmax of H"
    )

    def prepare(self, spec: TabularEnvSpec) -> None:
        self.cumulative_discount = 1.0

    def begin(self, state: int) -> None:
        self.cumulative_discount = 1.0

    def rule(self, state: int, action: int, reward: float, next_state: int) -> None:
        td_error = reward + self.gamma * self.get_bootstrap_value(next_state) - self.values[state]
        self.update_actor_and_critic(state, action, td_error, self.cumulative_discount)
        self.cumulative_discount *= self.gamma
