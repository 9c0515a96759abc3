"""On-policy first-visit Monte Carlo control: Sutton & Barto, section 5.4."""

import numpy as np

from qmaze.agents import defaults
from qmaze.agents.buffers.rollout_buffer import RolloutBuffer, limit_episode_length
from qmaze.agents.tabular import Algorithm
from qmaze.config.schema import Settings
from qmaze.envs.spec import TabularEnvSpec


class MonteCarlo(Algorithm):
    """After each episode, move each visited Q(s, a) towards the discounted return that followed."""

    formula = "Q(s,a) <- Q(s,a) + alpha [G - Q(s,a)], once the episode is over"
    settings = {"max_steps": "auto"}
    on_policy = True
    keeps_optimism = False
    max_steps: int

    def prepare(self, spec: TabularEnvSpec) -> None:
        self.transitions = RolloutBuffer(self.max_steps)
        self.episode_visit_counts = np.zeros(self.q.shape, np.int32)
        """[state, action]: the number of occurrences in `transitions`."""
        self.return_counts = np.zeros(self.q.shape, np.int64)

    def rule(self, state: int, action: int, reward: float, next_state: int) -> None:
        self.transitions.add(state, action, reward)
        self.episode_visit_counts[state, action] += 1

    def finish(self, state: int) -> None:
        # Bootstrap from the final state, whose value is 0 unless the episode was truncated.
        episode_return = self.policy.expected_value(self, state)
        for index in range(self.transitions.length - 1, -1, -1):
            state, action, reward = self.transitions.get(index)
            episode_return = reward + self.gamma * episode_return
            self.episode_visit_counts[state, action] -= 1
            if self.episode_visit_counts[state, action] == 0:  # the first visit
                self.td_update(self.q, state, action, episode_return)
                self.return_counts[state, action] += 1
        self.transitions.length = 0

    def get_step_size(self, state: int, action: int) -> float:
        """With alpha 1 and alpha_visits 1, Q is the sample mean of the first-visit returns."""
        if not self.uses_visit_decay:
            return self.base_alpha
        return_count = int(self.return_counts[state, action])
        return self.base_alpha * self.alpha_visits / (self.alpha_visits + return_count)

    @classmethod
    def get_default_config(cls, overrides: Settings, spec: TabularEnvSpec) -> Settings:
        # With stochastic transitions, a long return is dominated by variance.
        max_steps = defaults.RANDOM_START_MAX_STEPS
        if spec.is_stochastic:
            max_steps = defaults.SHORT_EPISODE_STEPS
        config = defaults.apply_exploring_starts_defaults(overrides, spec, max_steps)
        return limit_episode_length(super().get_default_config(config, spec), overrides)
