"""A value iteration network: learn local dynamics on small mazes, then plan on any maze.

Its only inputs are grids of cell type indices and the agent's transitions. It imports neither the
movement rules nor a solver. docs/vin.md describes the method.
"""

from typing import Any, NoReturn

import numpy as np

from qmaze.agents.algorithms.dqn.adam import AdamState, apply_adam_update
from qmaze.agents.algorithms.vin import network, replay
from qmaze.agents.algorithms.vin.fitting import fit_model
from qmaze.agents.algorithms.vin.grid import Grid
from qmaze.agents.algorithms.vin.model import GridModel
from qmaze.agents.algorithms.vin.planning import PlanningConfig, compute_plan
from qmaze.agents.base import SIGNAL_CONTINUE, Agent
from qmaze.config.schema import Settings
from qmaze.errors import InputError
from qmaze.jit.kernels import dispatch_kernel
from qmaze.jit.rng import RESOLUTION, RandomGenerator

# The behaviour policy needs less precision than inference.
TRAINING_PLANNING = PlanningConfig(tolerance=1e-5, max_updates_per_cell=100, should_compile=True)
# The model is refitted when the buffer has grown by this factor, so the total cost is linear.
MODEL_REFIT_GROWTH = 1.15
# Epsilon falls linearly from 1 to 0 over this fraction of the episodes.
EXPLORATION_FRACTION = 0.8
# Adam's step size is bounded, so a logit above this indicates a corrupt checkpoint.
MAX_ABSOLUTE_LOGIT = 1e8


def reject_single_problem(*_: Any, **__: Any) -> NoReturn:
    raise InputError(
        "vin trains on a distribution of mazes: random:ROWSxCOLS, or a directory. Train with "
        "qmaze train random:11x11 -o model.npy, then run qmaze path model.npy --maze FILE."
    )


class VINWorkspace:
    """The agent's state that a checkpoint omits or stores in another form."""

    def __init__(self) -> None:
        self.buffer = replay.TransitionBuffer()
        self.behavior_model: GridModel | None = None
        self.grid: Grid = np.zeros((0, 0), np.uint8)
        self.gamma_index = 0
        self.policy: list[int] = []
        self.positions: list[int] = []
        self.actions: list[int] = []
        self.rewards: list[float] = []
        self.terminated = False


class ValueIterationNetwork(Agent):
    """Acts epsilon-greedily on its own plan for each maze, with one Adam step per episode.

    Args:
        action_count: The number of actions.
        type_count: The number of cell type indices.
        gammas: The discount factors of the episodes, in ascending order and less than 1.
        settings: The resolved settings of the run.
    """

    settings = {"max_steps": "auto", "learning_rate": 0.1, "batch_size": 256}
    has_table = supports_trace = False
    has_loss = True
    get_default_config = get_gymnasium_config = staticmethod(reject_single_problem)

    def __init__(
        self, action_count: int, type_count: int, gammas: tuple[float, ...], settings: Settings
    ) -> None:
        # `Agent.__init__` reads a spec that holds the reward bounds, which this agent must learn.
        self.rng = RandomGenerator(settings["seed"])
        self.uses_random_starts, self.trainer_signal = False, SIGNAL_CONTINUE
        self.episode_loss = 0.0
        self.action_count, self.type_count, self.gammas = action_count, type_count, gammas
        self.learning_rate: float = settings["learning_rate"]
        self.batch_size: int = settings["batch_size"]
        weights = network.initialize_weights(action_count, type_count, self.spawn_numpy_rng())
        self.weights = weights.astype(np.float32)
        self.optimizer, self.update_count = AdamState(len(weights)), 0
        self.behavior_weights, self.behavior_sample_count = self.weights.copy(), 0
        """The weights and the buffer size from which the behaviour model is fitted."""
        self.transition_bytes = np.zeros(0, np.uint8)
        """A view of the buffer, for checkpoints."""
        self.progress = 0.0
        """The completed fraction of the run, which determines epsilon and the learning rate."""
        self.scratch = VINWorkspace()

    def spawn_numpy_rng(self) -> np.random.Generator:
        return np.random.default_rng([self.rng.integers(RESOLUTION) for _ in range(2)])

    def build_model(self) -> GridModel:
        """Return the model fitted to the current weights and all stored transitions."""
        return self.fit_weights(self.weights, self.scratch.buffer.size)

    def fit_weights(self, weights: np.ndarray, sample_count: int) -> GridModel:
        parameters = network.unflatten_weights(weights, self.action_count)
        transitions = self.scratch.buffer.transitions[:sample_count]
        return fit_model(parameters, transitions, np.array(self.gammas))

    def observe_maze(self, grid: Grid, gamma_index: int) -> None:
        """Plan the next episode, which uses `grid` and the discount `gammas[gamma_index]`."""
        scratch = self.scratch
        if scratch.behavior_model is None:
            model = self.fit_weights(self.behavior_weights, self.behavior_sample_count)
            scratch.behavior_model = add_optimism(model)
        gamma = self.gammas[gamma_index]
        plan = compute_plan(scratch.behavior_model, grid, gamma, TRAINING_PLANNING)
        scratch.grid, scratch.gamma_index = grid, gamma_index
        scratch.policy = plan.q.argmax(axis=1).tolist()

    def begin_episode(self, state: int) -> None:
        scratch = self.scratch
        scratch.positions, scratch.actions, scratch.rewards = [state], [], []

    def choose(self, state: int) -> int:
        if self.rng.random() < self.get_exploration_rate():
            return self.rng.integers(self.action_count)
        return self.scratch.policy[state]

    def update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool
    ) -> None:
        scratch = self.scratch
        scratch.positions.append(next_state)
        scratch.actions.append(action)
        scratch.rewards.append(reward)
        scratch.terminated = terminated

    def end_episode(self, state: int, outcome: int, steps: int) -> None:
        scratch, buffer = self.scratch, self.scratch.buffer
        episode = scratch.positions, scratch.actions, scratch.rewards, scratch.terminated
        buffer.add_transitions(replay.encode_episode(scratch.grid, scratch.gamma_index, *episode))
        self.transition_bytes = buffer.transitions.view(np.uint8)
        self.apply_gradient_step(buffer.sample_batch(self.batch_size, self.spawn_numpy_rng()))
        if buffer.size >= self.behavior_sample_count * MODEL_REFIT_GROWTH:
            self.behavior_weights, self.behavior_sample_count = self.weights.copy(), buffer.size
            scratch.behavior_model = None

    def apply_gradient_step(self, batch: replay.Transitions) -> None:
        parameters = network.unflatten_weights(self.weights, self.action_count)
        self.episode_loss, gradients = network.compute_loss(parameters, batch)
        gradient = np.concatenate(gradients, axis=None, dtype=np.float32)
        learning_rate = self.learning_rate * (1 - self.progress)
        arguments = self.optimizer, self.weights, gradient, learning_rate, self.update_count + 1
        dispatch_kernel(apply_adam_update, arguments, should_compile=True)(*arguments)
        self.update_count += 1

    def get_exploration_rate(self) -> float:
        return max(0.0, 1 - self.progress / EXPLORATION_FRACTION)

    def count_updates(self, steps: int) -> int:
        return self.update_count

    def allocate_transitions(self, transition_bytes: np.ndarray) -> None:
        """Size the empty buffer, so that a checkpoint can be copied into `transition_bytes`."""
        buffer, record_size = self.scratch.buffer, replay.TRANSITION.itemsize
        buffer.add_transitions(np.zeros(transition_bytes.nbytes // record_size, replay.TRANSITION))
        self.transition_bytes = buffer.transitions.view(np.uint8)

    def is_state_valid(self) -> bool:
        buffer = self.scratch.buffer
        sizes = self.action_count, self.type_count, len(self.gammas)
        return (
            0 <= self.update_count <= buffer.size
            and 0 <= self.behavior_sample_count <= buffer.size
            and bool(
                (abs(np.append(self.weights, self.behavior_weights)) < MAX_ABSOLUTE_LOGIT).all()
            )
            and bool((self.optimizer.second_moment >= 0).all())
            and replay.are_transitions_valid(buffer.transitions, *sizes)
        )


def add_optimism(model: GridModel) -> GridModel:
    """Make each unknown cell type terminal with the highest reward, so that the agent enters it."""
    is_unobserved = np.isnan(model.entry_rewards)
    bonus = 2 * model.entry_rewards.max(where=~is_unobserved, initial=0.5)
    return model._replace(
        terminal=model.terminal | ~model.known_types,
        entry_rewards=np.where(is_unobserved, bonus, model.entry_rewards),
    )
