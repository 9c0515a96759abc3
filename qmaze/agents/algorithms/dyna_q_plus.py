"""Dyna-Q+: Sutton (1990), and Sutton & Barto, section 8.3."""

from math import sqrt

import numpy as np

from qmaze.agents.buffers.transition_model import NO_INDEX, TransitionModel
from qmaze.agents.tabular import Algorithm
from qmaze.envs.spec import TabularEnvSpec


class DynaQPlus(Algorithm):
    """Dyna-Q with a planning bonus for long-unvisited actions, for nonstationary environments."""

    formula = (
        "Q(s,a) <- Q(s,a) + alpha [r + gamma max Q(s',.) - Q(s,a)]; "
        "planning adds kappa sqrt(steps since the action was last taken) to r"
    )
    settings = {"planning_steps": 10, "kappa": 0.0001}
    has_one_step_target = True
    planning_steps: int
    kappa: float

    def prepare(self, spec: TabularEnvSpec) -> None:
        self.model = TransitionModel(spec)
        self.step_count = 0
        self.last_visit_step = np.zeros(self.q.shape, np.int64)
        self.is_visited = np.zeros(len(self.q), np.bool_)
        self.visited_states = np.zeros(len(self.q), np.int32)
        """The first `visited_count` entries are the states in which the agent has acted."""
        self.visited_count = 0

    def rule(self, state: int, action: int, reward: float, next_state: int) -> None:
        q = self.q
        self.td_update(q, state, action, reward + self.gamma * q[next_state].max())
        self.model.add_transition(state, action, reward, next_state)
        if not self.is_visited[state]:
            self.is_visited[state] = True
            self.visited_states[self.visited_count] = state
            self.visited_count += 1
        self.step_count += 1
        self.last_visit_step[state, action] = self.step_count
        for _ in range(self.planning_steps):
            self.apply_planning_update(
                int(self.visited_states[self.rng.integers(self.visited_count)])
            )
        self.planning_update_count += self.planning_steps

    def apply_planning_update(self, state: int) -> None:
        q, action = self.q, self.sample_random_action(state)
        if self.model.outcome_head[state, action] == NO_INDEX:
            reward, next_state = 0.0, state  # an untried action is modelled as a self-transition
        else:
            reward, next_state = self.model.sample_outcome(state, action, self.rng)
        bonus = self.kappa * sqrt(self.step_count - self.last_visit_step[state, action])
        self.td_update(q, state, action, reward + bonus + self.gamma * q[next_state].max())
