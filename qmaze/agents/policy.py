"""`Policy`, the base class of exploration policies, and greedy action selection."""

from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from qmaze.agents.base import bind_settings
from qmaze.agents.schedules import compute_decay_factor, has_explicit_schedule
from qmaze.config.schema import Settings
from qmaze.envs.spec import TabularEnvSpec
from qmaze.jit.kernels import register_kernel
from qmaze.jit.rng import RandomGenerator
from qmaze.jit.structs import Struct
from qmaze.mdp.model import BoolArray, FloatArray


class TabularAgent(Protocol):
    """The members of `Algorithm` that exploration policies and update tracing read."""

    q: FloatArray
    visits: NDArray[np.int64]
    available: BoolArray
    rng: RandomGenerator
    planning_update_count: int

    def get_step_size(self, state: int, action: int) -> float: ...

    def sample_random_action(self, state: int) -> int: ...


class ExplorationRequirements(NamedTuple):
    """The properties of an algorithm and task from which a policy derives its defaults."""

    on_policy: bool
    has_optimistic_exploration: bool
    """Whether optimistic initial values make a greedy agent try every action."""
    needs_full_coverage: bool
    """Whether the stopping criterion covers every state, without exploring starts."""


class Policy(Struct):
    """Base class of exploration policies. A subclass implements `choose`.

    Args:
        settings: The resolved settings of the run.
    """

    settings: ClassVar[dict[str, Any]] = {}
    """The policy's hyperparameters and their defaults. Each becomes an attribute."""
    rate_name: ClassVar[str] = ""
    """The setting that holds the exploration rate, if any. It has `_decay` and `_min` settings."""

    @classmethod
    def set_default_config(
        cls, settings: Settings, spec: TabularEnvSpec, requirements: ExplorationRequirements
    ) -> None:
        """Add the hyperparameters whose default is "auto" to `settings`, in place.

        Args:
            settings: The settings resolved so far.
            spec: The sizes and reward bounds of the environment.
            requirements: The exploration that the algorithm and stopping criterion need.
        """

    def __init__(self, settings: Settings) -> None:
        bind_settings(self, settings)

    def prepare(self, spec: TabularEnvSpec) -> None:
        """Create the policy's state as attributes. This runs once, in the interpreter.

        Args:
            spec: The sizes and reward bounds of the environment.
        """

    def choose(self, agent: TabularAgent, state: int) -> int:
        """Return an action for which `agent.available[state, action]` is true.

        Args:
            agent: The agent, with its Q-table `q`, visit counts `visits` and generator `rng`.
            state: The index of the current state.
        """
        raise NotImplementedError

    def expected_value(self, agent: TabularAgent, state: int) -> float:
        """Return the expected Q-value under this policy. The default is the maximum Q-value.

        Args:
            agent: The agent whose Q-table is averaged.
            state: The index of the state.
        """
        return float(agent.q[state].max())

    def decay(self) -> None:
        """Advance the schedule. Called after each episode, or each step with `decay_per: step`."""

    def get_exploration_rate(self) -> float:
        """Return the current exploration rate, for the episode log."""
        return 0.0

    def is_exploratory_action(
        self, agent: TabularAgent, state: int, action: int, rng: RandomGenerator
    ) -> bool:
        """Return whether `qmaze trace` labels `action` as exploratory.

        Args:
            agent: The agent that chose the action.
            state: The index of the state.
            action: The chosen action.
            rng: A copy of `agent.rng` made before the choice.
        """
        return bool(agent.q[state, action] < agent.q[state].max())


def set_decay_default(
    settings: Settings,
    rate_name: str,
    spec: TabularEnvSpec,
    requirements: ExplorationRequirements,
    should_decay: bool,
) -> None:
    """Set the default decay factor of `rate_name` in `settings`.

    A rate decays if it has a positive minimum, or if `should_decay` and the user did not set it.
    """
    if has_explicit_schedule(settings, rate_name):
        return
    minimum = settings[f"{rate_name}_min"]
    episodes = spec.nonterminal_count * (10_000 if spec.is_stochastic else 50)
    if requirements.on_policy and requirements.has_optimistic_exploration and not minimum:
        # Once the Q-values are no longer optimistic, random actions leave them underestimated.
        episodes = 10
    should_decay = minimum or (should_decay and rate_name not in settings)
    factor = compute_decay_factor(episodes, settings, spec) if should_decay else 1.0
    settings.setdefault(f"{rate_name}_decay", factor)


@register_kernel
def greedy(values: FloatArray, rng: RandomGenerator) -> int:
    """Return the action with the highest value, breaking ties uniformly at random.

    Args:
        values: One value per action, such as `agent.q[state]`.
        rng: The generator that breaks ties, usually `agent.rng`.
    """
    best_value, best_action, tie_count = values[0], 0, 1
    for action in range(1, len(values)):
        if values[action] > best_value:
            best_value, best_action, tie_count = values[action], action, 1
        elif values[action] == best_value:
            tie_count += 1
            if rng.integers(tie_count) == 0:
                best_action = action
    return best_action


@register_kernel
def find_argmax(values: FloatArray) -> int:
    """Return the lowest index of the maximum of `values`."""
    best_value, best_action = values[0], 0
    for action in range(1, len(values)):
        if values[action] > best_value:
            best_value, best_action = values[action], action
    return best_action
