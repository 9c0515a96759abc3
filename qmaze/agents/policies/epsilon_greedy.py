"""Epsilon-greedy: Sutton & Barto, section 2.2."""

from qmaze.agents.defaults import SMALL_STATE_COUNT
from qmaze.agents.policy import (
    ExplorationRequirements,
    Policy,
    TabularAgent,
    greedy,
    set_decay_default,
)
from qmaze.agents.schedules import compute_epsilon_coefficients, decay_epsilon, has_decay
from qmaze.config.schema import EPSILON_DECAY_SETTINGS, Settings
from qmaze.envs.spec import TabularEnvSpec
from qmaze.jit.rng import RESOLUTION, RandomGenerator


class EpsilonGreedy(Policy):
    """Select a uniformly random action with probability epsilon, and otherwise a greedy one."""

    settings = dict.fromkeys(("epsilon", *EPSILON_DECAY_SETTINGS), "auto") | {"epsilon_min": 0.0}
    rate_name = "epsilon"

    def __init__(self, settings: Settings) -> None:
        self.epsilon: float = settings["epsilon"]
        self.epsilon_decay, self.epsilon_decrement = compute_epsilon_coefficients(settings)
        self.epsilon_min: float = settings["epsilon_min"]

    def choose(self, agent: TabularAgent, state: int) -> int:
        values, rng = agent.q[state], agent.rng
        # One random number decides whether to explore and, modulo the action count, which action.
        draw = rng.integers(RESOLUTION)
        if draw >= self.epsilon * RESOLUTION:
            return greedy(values, rng)
        action = draw % len(values)
        return action if agent.available[state, action] else agent.sample_random_action(state)

    def expected_value(self, agent: TabularAgent, state: int) -> float:
        values, available = agent.q[state], agent.available[state]
        total, available_count = 0.0, 0
        for action in range(len(values)):
            if available[action]:
                total += values[action]
                available_count += 1
        return (1 - self.epsilon) * float(values.max()) + self.epsilon * total / available_count

    def decay(self) -> None:
        self.epsilon = decay_epsilon(
            self.epsilon, self.epsilon_decay, self.epsilon_decrement, self.epsilon_min
        )

    def get_exploration_rate(self) -> float:
        return self.epsilon

    def is_exploratory_action(
        self, agent: TabularAgent, state: int, action: int, rng: RandomGenerator
    ) -> bool:
        return rng.random() < self.epsilon

    @classmethod
    def set_default_config(
        cls, settings: Settings, spec: TabularEnvSpec, requirements: ExplorationRequirements
    ) -> None:
        is_small = spec.nonterminal_count <= SMALL_STATE_COUNT
        if settings["epsilon_min"] or has_decay(settings, "epsilon"):
            initial = 1.0
        elif requirements.on_policy:
            initial = 0.1
        elif spec.is_stochastic:
            initial = 0.3 if is_small else 0.05
        elif requirements.has_optimistic_exploration and not requirements.needs_full_coverage:
            initial = 0.0
        else:
            initial = 0.5 if is_small and settings.get("starts") != "fixed" else 1.0
        set_decay_default(
            settings, "epsilon", spec, requirements, should_decay=requirements.on_policy
        )
        settings.setdefault("epsilon", initial)
