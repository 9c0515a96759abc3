"""Linear agents: Q(s, a) = weights . x(s, a).

They extend the tabular base class, and so share its exploration policies and schedules. Here `q`
is only a cache: a row is recomputed from the weights immediately before it is read.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from qmaze.agents.algorithms.sarsa_lambda import SarsaLambda
from qmaze.agents.base import NO_ACTION
from qmaze.agents.buffers.eligibility_traces import MIN_TRACE_WEIGHT
from qmaze.agents.defaults import round_significant
from qmaze.agents.linear.features import Features
from qmaze.agents.linear.state_features import create_state_features, extract_vectors
from qmaze.agents.registry import get_policy_class, resolve_class
from qmaze.agents.tabular import Algorithm
from qmaze.agents.update_trace import EntryChange, TableUpdate
from qmaze.config.schema import Settings
from qmaze.envs.spec import TabularEnvSpec
from qmaze.errors import InputError
from qmaze.jit.structs import Struct
from qmaze.mdp.model import FloatArray
from qmaze.utils.arrays import is_in_range, make_read_only

# Far above any return, and low enough that no weight overflows before it is exceeded.
MAX_TD_ERROR = 1e100
DIVERGENCE_MESSAGE = (
    "The weights diverged. Lower alpha or rescale the features. Q-learning can diverge with "
    "features at any alpha; sarsa is more stable."
)
# Defaults for a maze or an MDP. docs/function-approximation.md gives the rationale.
DEFAULT_TILINGS, DEFAULT_TILE_WIDTH = 8, 1.5
USER_FEATURE_EPSILON, USER_FEATURE_STEP_FRACTION = 0.1, 0.3
MAX_DEFAULT_STEP_BUDGET = 50_000_000


class LinearWorkspace(Struct):
    """Derived from the problem and the settings, and therefore not saved."""

    def __init__(self, features: Features) -> None:
        self.features = features


class LinearAlgorithm(Algorithm):
    """`alpha` is the step size of each weight. `q_init` applies only to binary features."""

    choose_from_table = Algorithm.choose

    @classmethod
    def get_setting_names(cls, overrides: Settings) -> tuple[str, ...]:
        is_tiled = overrides.get("features") == "tiles"
        tile_settings = ("tilings", "tiles_per_dimension") if is_tiled else ()
        return (*super().get_setting_names(overrides), "features", *tile_settings)

    @classmethod
    def get_default_config(cls, overrides: Settings, spec: TabularEnvSpec) -> Settings:
        """Return the tabular defaults, with alpha divided by the squared feature norm."""
        if overrides["features"] == "one-hot":
            return super().get_default_config(overrides, spec)
        if overrides["features"] == "tiles":
            tile_count = math.ceil(
                max(spec.grid_shape or spec.nonterminal.shape) / DEFAULT_TILE_WIDTH
            )
            defaults: Settings = {"tilings": DEFAULT_TILINGS, "tiles_per_dimension": tile_count}
            scale = 1 / (defaults | overrides)["tilings"]
        else:
            if overrides.get("q_init"):
                raise InputError("With a feature function, the weights start at 0. Omit q_init.")
            defaults = {"q_init": 0.0}
            if get_policy_class(overrides).rate_name == "epsilon":
                defaults["epsilon"] = max(USER_FEATURE_EPSILON, overrides.get("epsilon_min", 0))
            vectors = extract_vectors(spec, resolve_class("features", overrides["features"]))
            squared_norm = float(np.vecdot(vectors, vectors).max()) or 1.0
            scale = USER_FEATURE_STEP_FRACTION / squared_norm
        settings = super().get_default_config(defaults | overrides, spec)
        for name in ("alpha", "alpha_min"):
            settings[name] = min(round_significant(settings[name] * scale, 3), 1.0)
        settings["alpha"] = max(settings["alpha"], overrides.get("alpha_min", 0))
        settings["step_budget"] = min(settings["step_budget"], MAX_DEFAULT_STEP_BUDGET)
        return settings | overrides

    def __init__(
        self, spec: TabularEnvSpec, settings: Settings, features: Features | None = None
    ) -> None:
        features = features or create_state_features(spec, settings)
        self.td_error = 0.0
        self.scratch = LinearWorkspace(features)
        initial_weight = settings["q_init"] / features.size if features.is_binary else 0.0
        self.weights = np.full(features.weight_count, initial_weight)
        self.nonterminal = make_read_only(spec.nonterminal)
        super().__init__(spec, settings)

    def compute_value(self, state: int, action: int) -> float:
        features, total = self.scratch.features, 0.0
        for entry in range(features.size):
            weight = self.weights[features.get_index(state, action, entry)]
            total += weight * features.get_value(state, action, entry)
        return total

    def refresh_values(self, state: int) -> None:
        """Recompute the cached row `q[state]` from the weights."""
        for action in range(len(self.q[state])):
            is_available = self.available[state, action]
            self.q[state, action] = self.compute_value(state, action) if is_available else -np.inf

    def choose(self, state: int) -> int:
        if self.next_action == NO_ACTION:
            self.refresh_values(state)
        return self.choose_from_table(state)

    def compute_sarsa_value(self, next_state: int) -> float:
        """Select the next action, and return its value."""
        next_action = self.choose_ahead(next_state)
        return 0.0 if self.terminated else self.compute_value(next_state, next_action)

    def compute_td_error(self, state: int, action: int, target: float) -> float:
        self.td_error = target - self.compute_value(state, action)
        if not abs(self.td_error) < MAX_TD_ERROR:
            raise InputError(DIVERGENCE_MESSAGE)
        return self.td_error

    def update_weights(self, state: int, action: int, td_error: float) -> None:
        features, step = self.scratch.features, self.alpha * td_error
        for entry in range(features.size):
            index = features.get_index(state, action, entry)
            self.weights[index] += step * features.get_value(state, action, entry)

    def get_table(self) -> FloatArray:
        table = np.where(self.available, self.scratch.features.compute_table(self.weights), -np.inf)
        table[~self.nonterminal] = 0
        return table

    def get_parameters(self) -> dict[str, np.ndarray]:
        return {"weights": self.weights}

    def trace_update(self, update: Callable[[], None], *transition: Any) -> TableUpdate:
        """Report the changed Q-values, starting with that of the transition."""
        old_table = self.get_table()
        alpha = self.get_step_size(*transition[:2]) if transition else 0.0
        update()
        new_table, features = self.get_table(), self.scratch.features
        changes = {
            (state, action): EntryChange(
                state, action, old_table.item(state, action), new_table.item(state, action)
            )
            for state, action in np.argwhere(new_table != old_table).tolist()
        }
        if not transition:
            return TableUpdate(list(changes.values()), 0, 0)
        pair = transition[:2]
        change = changes.pop(
            pair, EntryChange(pair[0], pair[1], old_table.item(pair), new_table.item(pair))
        )
        alpha *= sum(
            features.get_value(pair[0], pair[1], entry) ** 2 for entry in range(features.size)
        )
        # Traces of earlier pairs with the same features add to this step.
        if math.isclose(change.new_value, change.old_value + alpha * self.td_error):
            change = change._replace(alpha=alpha, target=change.old_value + self.td_error)
        return TableUpdate([change, *changes.values()], 0, 0)


class LinearQLearning(LinearAlgorithm):
    formula = "w <- w + alpha [r + gamma max Q(s',.) - Q(s,a)] x(s,a)"
    has_one_step_target = True

    def rule(self, state: int, action: int, reward: float, next_state: int) -> None:
        next_value = 0.0
        if not self.terminated:
            self.refresh_values(next_state)
            next_value = self.q[next_state].max()
        target = reward + self.gamma * next_value
        self.update_weights(state, action, self.compute_td_error(state, action, target))


class LinearSarsa(LinearAlgorithm):
    """Episodic semi-gradient SARSA: Sutton & Barto, section 10.1."""

    formula = "w <- w + alpha [r + gamma Q(s',a') - Q(s,a)] x(s,a)"
    has_one_step_target = on_policy = True
    keeps_optimism = False

    def rule(self, state: int, action: int, reward: float, next_state: int) -> None:
        target = reward + self.gamma * self.compute_sarsa_value(next_state)
        td_error = self.compute_td_error(state, action, target)
        self.update_weights(state, action, td_error)


class SparseTraces(Struct):
    """The non-zero eligibility traces, each multiplied by the step size at which it was set."""

    def __init__(self, weight_count: int) -> None:
        self.length = 0
        self.weight_indices = np.zeros(weight_count, np.int32)
        self.values = np.zeros(weight_count)
        self.positions = np.zeros(weight_count, np.int32)
        """[weight index]: its entry in the two arrays above, if that entry refers back to it."""

    def find_or_add_entry(self, weight_index: int) -> int:
        position = int(self.positions[weight_index])
        if position >= self.length or self.weight_indices[position] != weight_index:
            self.positions[weight_index] = position = self.length
            self.weight_indices[position], self.values[position] = weight_index, 0.0
            self.length += 1
        return position

    def propagate_error(
        self, weights: FloatArray, td_error: float, decay: float, threshold: float
    ) -> None:
        """Update `weights`, multiply the traces by `decay`, and drop those below `threshold`."""
        length = 0
        for position in range(self.length):
            weight_index, trace = self.weight_indices[position], self.values[position]
            weights[weight_index] += td_error * trace
            if abs(trace * decay) >= threshold:
                self.weight_indices[length], self.values[length] = weight_index, trace * decay
                self.positions[weight_index] = length
                length += 1
        self.length = length

    def is_state_valid(self) -> bool:
        capacity = len(self.values)
        return bool(
            0 <= self.length <= capacity
            and is_in_range(self.weight_indices, 0, capacity)
            and is_in_range(self.positions, 0, capacity)
            and np.array_equal(
                self.positions[self.weight_indices[: self.length]], np.arange(self.length)
            )
        )


class LinearSarsaLambda(LinearAlgorithm):
    """SARSA(lambda): Sutton & Barto, section 12.7."""

    formula = "w <- w + alpha [r + gamma Q(s',a') - Q(s,a)] z; z is the eligibility trace"
    settings = SarsaLambda.settings
    conservative_alpha = SarsaLambda.conservative_alpha
    has_one_step_target = on_policy = True
    keeps_optimism = False
    lambda_: float

    def prepare(self, spec: TabularEnvSpec) -> None:
        self.traces = SparseTraces(len(self.weights))

    def begin(self, state: int) -> None:
        self.traces.length = 0

    def rule(self, state: int, action: int, reward: float, next_state: int) -> None:
        target = reward + self.gamma * self.compute_sarsa_value(next_state)
        td_error = self.compute_td_error(state, action, target)
        features, traces = self.scratch.features, self.traces
        largest_increment = 0.0
        for entry in range(features.size):
            position = traces.find_or_add_entry(features.get_index(state, action, entry))
            increment = self.alpha * features.get_value(state, action, entry)
            previous = 0.0 if features.is_binary else traces.values[position]
            traces.values[position] = previous + increment
            largest_increment = max(largest_increment, abs(increment))
        decay = self.gamma * self.lambda_
        traces.propagate_error(self.weights, td_error, decay, largest_increment * MIN_TRACE_WEIGHT)


LINEAR_CLASSES = {
    "q-learning": LinearQLearning,
    "sarsa": LinearSarsa,
    "sarsa-lambda": LinearSarsaLambda,
}
