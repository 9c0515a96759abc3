"""The base class of the tabular policy-gradient methods (Sutton & Barto, chapter 13)."""

from math import exp

import numpy as np

from qmaze.agents import defaults
from qmaze.agents.defaults import round_significant
from qmaze.agents.tabular import Algorithm
from qmaze.config.schema import Settings
from qmaze.envs.spec import TabularEnvSpec
from qmaze.errors import InputError
from qmaze.mdp.model import FloatArray

# The policy is a softmax over action preferences, with no other exploration.
SOFTMAX_SETTINGS = {
    "exploration": "softmax",
    "q_init": 0.0,
    "alpha_visits": None,
    "temperature": 1.0,
    "temperature_decay": 1.0,
    "temperature_min": 1.0,
}


class PolicyGradient(Algorithm):
    """A softmax actor with preferences H(s, a) in `q`, and a critic with V(s) in `values`.

    Preferences are not value estimates, so `get_table` returns the action probabilities.
    """

    settings = {"critic_alpha": "auto", "barrier": "auto"}
    learns_q_values = False
    # An exploring start forces the first action, which would bias the gradient.
    supported_starts_values = ("fixed", "random")  # type: ignore[assignment]
    critic_alpha: float
    barrier: float

    def __init__(self, spec: TabularEnvSpec, settings: Settings) -> None:
        super().__init__(spec, settings | SOFTMAX_SETTINGS)
        self.nonterminal = spec.nonterminal
        self.values = np.zeros(len(self.q))

    def get_bootstrap_value(self, state: int) -> float:
        """Return the critic's value of the next state `state`, or 0 after termination."""
        return 0.0 if self.terminated else float(self.values[state])

    def update_actor_and_critic(
        self, state: int, action: int, error: float, discount: float
    ) -> None:
        """Update V by `error`, and H by `discount * error * grad ln pi(action | state)`."""
        self.values[state] += self.critic_alpha * error
        preferences = self.q[state]
        max_preference, total, available_count = preferences.max(), 0.0, 0
        for other_action in range(len(preferences)):
            total += exp(preferences[other_action] - max_preference)
            available_count += self.available[state, other_action]
        step_size = self.alpha * discount
        for other_action in range(len(preferences)):
            probability = exp(preferences[other_action] - max_preference) / total
            indicator = 1.0 if other_action == action else 0.0
            preferences[other_action] += step_size * error * (indicator - probability)
            # Log-barrier term (Agarwal et al., 2021): the gradient of the mean of ln pi.
            preferences[other_action] += (
                step_size * self.barrier * (1 / available_count - probability)
            )

    def get_table(self) -> FloatArray:
        weights = np.exp(self.q - self.q.max(axis=1, keepdims=True))
        probabilities = weights / weights.sum(axis=1, keepdims=True)
        return np.where(self.nonterminal[:, None], probabilities, 0.0)

    def get_exploration_rate(self) -> float:
        return 0.0

    @classmethod
    def get_setting_names(cls, overrides: Settings) -> tuple[str, ...]:
        return ("max_steps", "alpha", "alpha_decay", "alpha_min", "decay_per", *cls.settings)

    @classmethod
    def get_default_config(cls, overrides: Settings, spec: TabularEnvSpec) -> Settings:
        if overrides["until"] == "values":
            raise InputError(
                f"{overrides['algorithm']} learns a policy, not Q-values. Use until: policy."
            )
        # The cost of one extra step is the scale of the advantages that must be distinguished.
        step_cost = abs(spec.max_step_reward) + (1 - overrides["gamma"]) * spec.reward_magnitude
        step_cost = step_cost or spec.reward_magnitude / 10
        alpha = min(round_significant(0.02 / step_cost, 1), 1.0)
        step_budget = 10 * defaults.get_default_step_budget(spec)
        config: Settings = {
            "starts": "fixed",
            "alpha": max(alpha, overrides.get("alpha_min", 0)),
            "critic_alpha": 0.05,
            "barrier": round_significant(0.3 * step_cost, 1),
            "step_budget": min(step_budget, defaults.MAX_STEP_BUDGET),
        }
        if overrides["until"] and overrides.get("starts", "random") == "random":
            config |= {"starts": "random", "max_steps": defaults.SHORT_EPISODE_STEPS}
        return super().get_default_config(config | overrides | SOFTMAX_SETTINGS, spec)
