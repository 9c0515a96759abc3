"""explore-sweep: a model-based agent for large deterministic environments.

Q-learning propagates a value by one step each time it traverses a path. This agent samples each
state-action pair once to learn the model (`exploration.py`), and then applies Bellman backups in
an order for which one pass is enough (`planning.py`).
"""

import numpy as np
from numpy.typing import NDArray

from qmaze.agents.algorithms.explore_sweep import exploration
from qmaze.agents.algorithms.explore_sweep.agent import BaseExploreSweep
from qmaze.agents.defaults import requires_all_states
from qmaze.config.schema import Settings
from qmaze.envs.spec import TabularEnvSpec
from qmaze.errors import InputError
from qmaze.mdp.model import FloatArray

# Up to this many states, restarting from the start state after each pit or cliff is inexpensive.
MAX_FIXED_START_STATES = 10_000
# A step penalty above this multiple of the ordinary one indicates a cliff: a return to the start.
CLIFF_COST_RATIO = 20


class ExploreSweep(BaseExploreSweep):
    """Explores systematically, and then plans on the learned deterministic model."""

    schedules_evaluations = True
    choose_start_state = exploration.choose_start_state
    begin_episode = exploration.begin_episode  # type: ignore[assignment]
    choose = exploration.choose_action
    update = exploration.record_transition
    end_episode = exploration.end_episode

    @classmethod
    def get_default_config(cls, overrides: Settings, spec: TabularEnvSpec) -> Settings:
        if spec.is_stochastic:
            raise InputError("explore-sweep needs deterministic transitions. Use q-learning.")
        if spec.stage_count > 1:
            raise InputError(
                "explore-sweep samples each action once, so it would miss a change in a "
                "nonstationary environment. Use q-learning or dyna-q-plus."
            )
        if spec.has_cost_free_steps(overrides["gamma"]):
            raise InputError(
                "With gamma 1 and zero-cost steps, every path has the same value, and "
                "explore-sweep cannot distinguish them. Leave gamma on auto."
            )
        if spec.has_start_distribution and overrides.get("starts") == "fixed":
            raise InputError("With several starts, explore-sweep needs starts: random.")
        # With a fixed start, each transition into a pit or cliff costs another traversal.
        step_budget = spec.available.size * max(spec.nonterminal_count, 100_000)
        needs_random_starts = (
            requires_all_states(overrides) or spec.has_start_distribution or has_costly_resets(spec)
        )
        return {
            "starts": "random" if needs_random_starts else "fixed",
            "step_budget": step_budget,
        } | overrides

    def get_exploration_rate(self) -> float:
        return 1.0 if self.is_exploring else 0.0

    def get_table(self) -> FloatArray:
        return self.q

    def get_state_visit_counts(self) -> NDArray[np.integer]:
        return self.visits

    def count_updates(self, steps: int) -> int:
        return self.update_count


def has_costly_resets(spec: TabularEnvSpec) -> bool:
    """Return whether the problem is large and its reward bounds indicate pits or cliffs."""
    has_pits = spec.min_terminal_reward != spec.max_terminal_reward
    has_cliffs = spec.min_step_reward < CLIFF_COST_RATIO * min(spec.max_step_reward, 0)
    return spec.nonterminal_count > MAX_FIXED_START_STATES and (has_pits or has_cliffs)
