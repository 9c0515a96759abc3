"""Softmax, or Boltzmann, exploration: Sutton & Barto, equation 2.11, on Q-values."""

from math import exp

from qmaze.agents.policy import ExplorationRequirements, Policy, TabularAgent, set_decay_default
from qmaze.config.schema import Settings
from qmaze.envs.spec import TabularEnvSpec

# The temperature is a divisor, so it must not decay to 0.
MIN_TEMPERATURE = 1e-100


class Softmax(Policy):
    """Select each action with a probability proportional to exp(Q / temperature)."""

    settings = {"temperature": "auto", "temperature_decay": "auto", "temperature_min": 0.0}
    rate_name = "temperature"
    temperature: float
    temperature_decay: float
    temperature_min: float

    def choose(self, agent: TabularAgent, state: int) -> int:
        values = agent.q[state]
        max_value = values.max()
        chosen_action, total_weight = 0, 0.0
        for action in range(len(values)):
            weight = exp((values[action] - max_value) / self.temperature)
            total_weight += weight
            # Weighted reservoir sampling, which needs a single pass.
            if agent.rng.random() * total_weight < weight:
                chosen_action = action
        return chosen_action

    def expected_value(self, agent: TabularAgent, state: int) -> float:
        values = agent.q[state]
        max_value = values.max()
        weighted_sum = total_weight = 0.0
        for action in range(len(values)):
            if agent.available[state, action]:
                weight = exp((values[action] - max_value) / self.temperature)
                weighted_sum += weight * values[action]
                total_weight += weight
        return weighted_sum / total_weight

    def decay(self) -> None:
        decayed = self.temperature * self.temperature_decay
        self.temperature = max(decayed, self.temperature_min, MIN_TEMPERATURE)

    def get_exploration_rate(self) -> float:
        return self.temperature

    @classmethod
    def set_default_config(
        cls, settings: Settings, spec: TabularEnvSpec, requirements: ExplorationRequirements
    ) -> None:
        set_decay_default(settings, "temperature", spec, requirements, should_decay=True)
        settings.setdefault(
            "temperature", max(spec.reward_magnitude / 10, settings["temperature_min"])
        )
