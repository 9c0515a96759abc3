"""Upper confidence bounds: Sutton & Barto, section 2.7, with each state as a bandit."""

from math import inf, log, sqrt

from qmaze.agents.policy import ExplorationRequirements, Policy, TabularAgent
from qmaze.config.schema import Settings
from qmaze.envs.spec import TabularEnvSpec


class UpperConfidenceBound(Policy):
    """Select an unvisited action, or else the one that maximises Q + c sqrt(ln N(s) / N(s, a))."""

    settings = {"ucb_c": "auto"}
    ucb_c: float

    def choose(self, agent: TabularAgent, state: int) -> int:
        state_visit_count = 0
        for visit_count in agent.visits[state]:
            state_visit_count += visit_count
        best_bound, best_action, tie_count = -inf, 0, 0
        for action in range(len(agent.q[state])):
            if not agent.available[state, action]:
                continue
            visit_count, bound = agent.visits[state, action], inf
            if visit_count > 0:
                bound = agent.q[state, action] + self.ucb_c * sqrt(
                    log(state_visit_count) / visit_count
                )
            if bound > best_bound:
                best_bound, best_action, tie_count = bound, action, 1
            elif bound == best_bound:
                tie_count += 1
                if agent.rng.integers(tie_count) == 0:
                    best_action = action
        return best_action

    @classmethod
    def set_default_config(
        cls, settings: Settings, spec: TabularEnvSpec, requirements: ExplorationRequirements
    ) -> None:
        settings.setdefault("ucb_c", spec.reward_magnitude / 10)
