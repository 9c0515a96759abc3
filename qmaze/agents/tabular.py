"""`Algorithm`, the base class of the tabular agents."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from qmaze.agents.base import NO_ACTION, bind_settings
from qmaze.agents.registry import get_policy_class
from qmaze.agents.tabular_defaults import TabularDefaults
from qmaze.agents.update_trace import TableUpdate, trace_rule
from qmaze.config.schema import Settings
from qmaze.envs.spec import TabularEnvSpec
from qmaze.jit.code_snapshot import is_defined_in_qmaze
from qmaze.jit.rng import RandomGenerator
from qmaze.jit.structs import DelegatedAttribute
from qmaze.mdp.model import FloatArray
from qmaze.utils.arrays import make_read_only


class Algorithm(TabularDefaults):
    """Base class of tabular algorithms. A subclass implements `rule`.

    A stateful algorithm also overrides `prepare`, `begin` and `finish`. The class attribute
    `settings` declares hyperparameters with their defaults, and each becomes an attribute. An
    on-policy subclass sets `on_policy = True` and `keeps_optimism = False` for SARSA's defaults.

    Args:
        spec: The sizes and reward bounds of the environment.
        settings: The resolved settings of the run.

    Attributes:
        q: The [state, action] Q-table. Terminal states are 0 and unavailable actions are -inf.
        visits: The [state, action] visit counts, excluding the current transition.
        available: The [state, action] mask of available actions.
        alpha: The learning rate for the current transition, after any decay.
        gamma: The discount factor.
        epsilon: The current epsilon of an epsilon-greedy policy.
        terminated: Whether the current transition reached a terminal state.
        policy: The exploration policy.
        rng: The run's seeded generator, with `random()` and `integers(n)`.
    """

    has_one_step_target: ClassVar[bool] = False
    """Whether the target is reward + gamma * value, which `qmaze trace` prints term by term."""

    supported_starts_values = ("fixed", "random", "exploring", "fixed-first")
    constant_fields: ClassVar[tuple[str, ...]] = (
        "uses_visit_decay",
        "decays_each_step",
        "validates_actions",
        "counts_visits",
        "preselects_actions",
        "has_changing_terminals",
    )
    epsilon = DelegatedAttribute("policy", "epsilon")
    temperature = DelegatedAttribute("policy", "temperature")

    def __init__(self, spec: TabularEnvSpec, settings: Settings) -> None:
        super().__init__(spec, settings)
        self.q = spec.create_q_table(settings["q_init"])
        if (initial_table := settings.get("initial_table")) is not None:
            rows = slice(len(initial_table))  # a Gymnasium agent has an extra terminal row
            is_learnable = spec.available & spec.nonterminal[:, None]
            is_used = is_learnable[rows] & np.isfinite(initial_table)
            np.copyto(self.q[rows], initial_table, where=is_used)
        self.visits = np.zeros(self.q.shape, np.int64)
        self.available = make_read_only(spec.available)
        self.policy = get_policy_class(settings)(settings)
        self.alpha: float = settings["alpha"]
        self.terminated = False
        self.next_action = NO_ACTION
        """The action that `choose_ahead` or an exploring start selected, or `NO_ACTION`."""
        self.planning_update_count = 0

        self.base_alpha: float = settings["alpha"]
        """The learning rate after `alpha_decay`, and before visit-count decay."""
        self.alpha_decay: float = settings["alpha_decay"]
        self.alpha_min: float = settings["alpha_min"]
        self.alpha_visits: float = settings["alpha_visits"] or 0.0
        """The visit count at which an entry's learning rate has halved; 0 disables this decay."""
        self.uses_visit_decay = bool(self.alpha_visits)
        self.decays_each_step = settings["decay_per"] == "step"
        self.uses_exploring_starts = settings["starts"] in ("exploring", "fixed-first")
        self.validates_actions = not (
            is_defined_in_qmaze(type(self)) and is_defined_in_qmaze(type(self.policy))
        )
        self.has_changing_terminals = spec.stage_count > 1
        self.counts_visits = self.preselects_actions = True
        """The batch trainer clears these flags if no code reads `visits` or `next_action`."""
        bind_settings(self, settings)
        self.policy.prepare(spec)
        self.prepare(spec)

    # Hooks for subclasses.

    def prepare(self, spec: TabularEnvSpec) -> None:
        """Create the algorithm's state as attributes. This runs once, in the interpreter.

        Args:
            spec: The sizes and reward bounds of the environment.
        """

    def begin(self, state: int) -> None:
        """Handle the start of an episode.

        Args:
            state: The initial state.
        """

    def rule(self, state: int, action: int, reward: float, next_state: int) -> None:
        """Update the Q-table in place from one transition.

        Args:
            state: The state in which the action was taken.
            action: The action taken.
            reward: The reward received.
            next_state: The resulting state. Its row of `q` is 0 if it is terminal.
        """
        raise NotImplementedError

    def finish(self, state: int) -> None:
        """Handle the end of an episode. `self.terminated` is False if it was truncated.

        Args:
            state: The final state.
        """

    # Helpers for `rule`.

    def get_step_size(self, state: int, action: int) -> float:
        """Return the learning rate of a Q-table entry, after any visit-count decay.

        Args:
            state: The row of the entry.
            action: The column of the entry.
        """
        if self.uses_visit_decay:
            halving_visits = self.alpha_visits
            return float(
                self.base_alpha * (halving_visits / (halving_visits + self.visits[state, action]))
            )
        return self.base_alpha

    def td_update(self, q: FloatArray, state: int, action: int, target: float) -> float:
        """Move `q[state, action]` towards `target` by the learning rate, and return the TD error.

        Args:
            q: The table to update in place, usually `self.q`.
            state: The row of the entry.
            action: The column of the entry.
            target: The TD target or sampled return.
        """
        error: float = target - q[state, action]
        q[state, action] += self.get_step_size(state, action) * error
        return error

    def sample_random_action(self, state: int) -> int:
        """Return a uniformly random available action.

        Args:
            state: The state in which the action must be available.
        """
        action = self.rng.integers(len(self.q[state]))
        while not self.available[state, action]:
            action = self.rng.integers(len(self.q[state]))
        return action

    def choose_ahead(self, next_state: int) -> int:
        """Select and return the action that the agent will take next: SARSA's a'.

        Args:
            next_state: The state in which to act. If it is terminal, the result is 0.
        """
        if self.terminated:
            return 0
        self.next_action = self.choose(next_state)
        return self.next_action

    # Called by the episode loop.

    def begin_episode(self, state: int) -> None:
        self.next_action, self.terminated = NO_ACTION, False
        if self.uses_exploring_starts and self.uses_random_starts:
            self.next_action = self.sample_random_action(state)
        self.begin(state)

    def choose(self, state: int) -> int:
        action = self.next_action
        if self.preselects_actions and action > NO_ACTION:
            self.next_action = NO_ACTION
            return action
        action = self.policy.choose(self, state)
        if self.validates_actions and not (action >= 0 and self.available[state, action]):
            raise IndexError("the policy chose an action that is not available in the state")
        return action

    def update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool
    ) -> None:
        self.terminated = terminated
        if self.has_changing_terminals and terminated:  # `next_state` may have been nonterminal
            for terminal_action in range(len(self.q[next_state])):
                self.q[next_state, terminal_action] = 0
        if self.uses_visit_decay:
            self.alpha = self.get_step_size(state, action)
        self.rule(state, action, reward, next_state)
        if self.counts_visits:
            self.visits[state, action] += 1
        if self.decays_each_step:
            self.decay_schedules()

    def end_episode(self, state: int, outcome: int, steps: int) -> None:
        self.finish(state)
        if not self.decays_each_step:
            self.decay_schedules()

    def decay_schedules(self) -> None:
        self.alpha = self.base_alpha = max(self.base_alpha * self.alpha_decay, self.alpha_min)
        self.policy.decay()

    # Called by the trainer.

    def get_exploration_rate(self) -> float:
        return self.policy.get_exploration_rate()

    def get_table(self) -> FloatArray:
        return self.q

    def get_state_visit_counts(self) -> NDArray[np.integer]:
        return np.asarray(self.visits.sum(axis=1))

    def count_updates(self, steps: int) -> int:
        return steps + self.planning_update_count

    def is_exploratory_action(self, state: int, action: int, rng: RandomGenerator) -> bool:
        return self.policy.is_exploratory_action(self, state, action, rng)

    def trace_update(self, update: Callable[[], None], *transition: Any) -> TableUpdate:
        return trace_rule(self, update)
