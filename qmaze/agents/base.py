"""`Agent`: the interface between a learning algorithm and the trainer."""

import keyword
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from qmaze.config.schema import SETTINGS, Settings
from qmaze.envs.base import DEFAULT_START
from qmaze.envs.spec import TabularEnvSpec
from qmaze.errors import InputError
from qmaze.jit.rng import RandomGenerator
from qmaze.jit.structs import Struct
from qmaze.mdp.model import FloatArray
from qmaze.utils.arrays import make_read_only

NO_ACTION = -1
NO_START_STATES = make_read_only(np.zeros(0, np.int32))
RANDOM_START_MODES = ("random", "exploring")
"""The values of `starts` under which every episode starts in a random nonterminal state."""

# Values of `Agent.trainer_signal`, which the trainer reads at the end of an episode: keep
# training; evaluate the greedy policy now; further training cannot change the table.
SIGNAL_CONTINUE, SIGNAL_EVALUATE, SIGNAL_EXHAUSTED = range(3)


class Agent(Struct):
    """Base class of all agents. Tabular update rules subclass `Algorithm` instead.

    Numeric and array attributes are saved in checkpoints, except read-only arrays and everything
    under the attribute `scratch`.

    Args:
        spec: The sizes and reward bounds of the environment.
        settings: The resolved settings of the run.
    """

    settings: ClassVar[dict[str, Any]] = {}
    """The hyperparameters that the class declares, with their defaults."""
    formula: ClassVar[str] = ""
    """The update equation that `qmaze trace` prints."""
    has_table: ClassVar[bool] = True
    """Whether `get_table` is implemented. An agent without a table overrides `predict`."""
    learns_q_values: ClassVar[bool] = True
    """False if the table holds action probabilities instead of Q-values."""
    supports_trace: ClassVar[bool] = True
    """False if the agent updates in batches instead of after each transition."""
    samples_starts_uniformly: ClassVar[bool] = True
    """Whether `starts: random` is uniform over the nonterminal states."""
    supported_starts_values: ClassVar[tuple[str, ...]] = ("fixed", "random")
    """The valid values of the setting `starts`."""
    schedules_evaluations: ClassVar[bool] = False
    """True if the table changes rarely, and the agent sets `SIGNAL_EVALUATE` when it does."""
    has_loss: ClassVar[bool] = False
    """Whether the agent sets `episode_loss`."""
    validates_indices: ClassVar[bool] = False
    """Whether `is_state_valid` covers all stored indices. If not, resuming adds bounds checks."""

    # Configuration, called by `resolve_config`.

    @classmethod
    def get_setting_names(cls, overrides: Settings) -> tuple[str, ...]:
        """Return the names of the agent's settings, without those common to all runs."""
        return tuple(cls.settings)

    @classmethod
    def get_default_config(cls, overrides: Settings, spec: TabularEnvSpec) -> Settings:
        """Return `overrides`, which include `gamma` and `until`, with all defaults added."""
        raise NotImplementedError

    @classmethod
    def get_gymnasium_config(
        cls, overrides: Settings, spec: TabularEnvSpec, episode_length: float, time_limit: int
    ) -> Settings:
        """Return `overrides` with the defaults for an environment that has no transition table.

        The result is then passed to `get_default_config`.

        Args:
            overrides: The settings that the user and the task set.
            spec: The sizes and estimated reward bounds of the environment.
            episode_length: The mean episode length of a random policy.
            time_limit: The default for `max_steps`.
        """
        raise InputError(
            f"{overrides['algorithm']} needs a problem with a transition table. Use q-learning or "
            "another tabular algorithm."
        )

    @classmethod
    def get_config_warnings(cls, settings: Settings, spec: TabularEnvSpec) -> list[str]:
        """Return the warnings about `settings` to print before training."""
        return []

    @classmethod
    def has_persistent_exploration(cls, settings: Settings) -> bool:
        """Return whether the agent is on-policy and its exploration rate never reaches 0."""
        return False

    @classmethod
    def get_unlearned_threshold(cls, gamma: float, spec: TabularEnvSpec) -> float:
        """Return the value below which a table entry is a placeholder, which plots omit."""
        return -np.inf

    def __init__(self, spec: TabularEnvSpec, settings: Settings) -> None:
        self.gamma: float = settings["gamma"]
        self.rng = RandomGenerator(settings["seed"])
        self.random_start_states = (
            NO_START_STATES if settings["starts"] == "fixed" else spec.nonterminal_states
        )
        self.uses_random_starts = settings["starts"] in RANDOM_START_MODES
        """`starts: fixed-first` begins with fixed starts; the trainer then sets this flag."""
        self.trainer_signal = SIGNAL_CONTINUE
        self.episode_loss = 0.0

    # Called by the episode loop, which may be compiled.

    def run_planning_step(self) -> bool:
        """Do a bounded amount of planning between episodes. Return True to be called again."""
        return False

    def choose_start_state(self) -> int:
        """Return the initial state of the next episode, or `DEFAULT_START`."""
        if self.uses_random_starts and len(self.random_start_states):
            return int(self.random_start_states[self.rng.integers(len(self.random_start_states))])
        return DEFAULT_START

    def begin_episode(self, state: int) -> None:
        """Handle the start of an episode in `state`."""

    def choose(self, state: int) -> int:
        """Return the behaviour policy's action in `state`, or `NO_ACTION` to truncate."""
        raise NotImplementedError

    def update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool
    ) -> None:
        """Learn from one transition. `terminated` is False on truncation."""
        raise NotImplementedError

    def end_episode(self, state: int, outcome: int, steps: int) -> None:
        """Handle the end of an episode of `steps` steps in `state`.

        `outcome` is `GOAL`, `PIT` or `TERMINATED` on termination, and `NONTERMINAL` on truncation.
        """

    def get_exploration_rate(self) -> float:
        """Return the current epsilon or temperature, for the episode log."""
        raise NotImplementedError

    # Results.

    def predict(self, observations: NDArray[Any]) -> NDArray[np.intp]:
        """Return the greedy action for each observation, without changing the agent.

        Args:
            observations: A batch of observations. For a tabular agent, state indices.

        Returns:
            One action index per observation. Ties go to the lowest index.
        """
        return np.asarray(self.get_table()[observations].argmax(axis=-1))

    def get_table(self) -> FloatArray:
        """Return the [state, action] Q-values or probabilities, possibly without copying."""
        raise NotImplementedError

    def get_parameters(self) -> dict[str, np.ndarray]:
        """Return the arrays of `run.weights` by name, without copying."""
        return {}

    def get_state_visit_counts(self) -> NDArray[np.integer]:
        """Return the number of actions taken in each state."""
        raise NotImplementedError

    def count_updates(self, steps: int) -> int:
        """Return the number of updates made in `steps` environment steps, planning included."""
        return steps

    def estimate_workload(self, steps: int) -> int:
        """Return the cost of `steps` steps in Q-learning updates, to decide whether to compile."""
        return self.count_updates(steps)

    # Called by `qmaze trace`.

    def describe_update_rule(self) -> str:
        """Return the update equation."""
        return self.formula

    def is_exploratory_action(self, state: int, action: int, rng: RandomGenerator) -> bool:
        """Return whether `action` was exploratory. `rng` is a copy made before the choice."""
        return rng.random() < self.get_exploration_rate()

    def trace_update(self, update: Callable[[], None], *transition: Any) -> Any:
        """Call `update`, which learns from `transition`, and return a record of the changes."""
        raise NotImplementedError


def bind_settings(owner: Struct, settings: Settings) -> None:
    """Set an attribute of `owner` for each setting that its class declares.

    A Python keyword gets a trailing underscore, as in `lambda_`.
    """
    for name in type(owner).settings:  # type: ignore[attr-defined]
        attribute = f"{name}_" if keyword.iskeyword(name) else name
        if not hasattr(owner, attribute) and name in settings:
            setattr(owner, attribute, settings[name])
        elif name not in SETTINGS:
            raise InputError(f"A setting cannot be called {name}: the name is reserved. Rename it.")
