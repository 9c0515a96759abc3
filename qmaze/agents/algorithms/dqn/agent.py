"""The state of a DQN agent. `learning.py` has the kernels that update it."""

import numpy as np

from qmaze.agents.algorithms.dqn.adam import AdamState
from qmaze.agents.algorithms.dqn.defaults import (
    DISABLED_EXTENSIONS,
    estimate_max_value,
    get_layer_sizes,
)
from qmaze.agents.algorithms.dqn.network import QNetwork, encode_states, initialize_weights
from qmaze.agents.algorithms.dqn.replay_buffer import ReplayBuffer
from qmaze.agents.base import Agent
from qmaze.agents.schedules import compute_epsilon_coefficients
from qmaze.config.schema import Settings
from qmaze.envs.spec import TabularEnvSpec
from qmaze.errors import InputError
from qmaze.jit.linalg import Float32Array, allocate_aligned_zeros
from qmaze.jit.structs import Struct
from qmaze.utils.arrays import is_in_range


class DQNWorkspace(Struct):
    """Buffers and caches that are rebuilt from the settings, and are not part of a checkpoint."""

    def __init__(self, spec: TabularEnvSpec, network: QNetwork) -> None:
        batch_size, state_count = network.batch_size, len(spec.available)
        self.network = network
        self.nonterminal, self.available = spec.nonterminal.copy(), spec.available.copy()
        self.batch = ReplayBuffer(batch_size)
        self.input_states = np.zeros(batch_size, np.int32)
        """The distinct states of the current forward pass."""
        self.input_indices = np.zeros(state_count, np.int32)
        """[state]: the most recent index in `input_states`."""
        self.targets = np.zeros(batch_size)
        self.discounts = np.zeros(batch_size)
        """[sample]: gamma to the power of the number of transitions in the sample's return."""
        self.gradient = allocate_aligned_zeros(self.network.weight_offsets[-1])
        self.target_q = np.zeros((state_count, network.layer_sizes[-1]), np.float32)
        """[state, action]: cached target network outputs, valid until the next target update."""
        self.next_action = np.zeros(state_count, np.uint32)
        """[state]: the action that the TD target bootstraps from."""
        self.is_target_cached = np.zeros(state_count, np.bool_)
        """[state]: whether the row of `target_q` is valid."""
        self.batch_loss = 0.0


class BaseDQN(Agent):
    """The online and target weights, optimiser state, replay buffer and hyperparameters."""

    has_loss = validates_indices = True
    supports_interpreter = False

    def __init__(self, spec: TabularEnvSpec, settings: Settings) -> None:
        super().__init__(spec, settings)
        settings = DISABLED_EXTENSIONS | settings
        self.scratch = DQNWorkspace(spec, self.build_network(spec, settings))
        self.observed_nonterminal = (
            self.scratch.nonterminal if spec.stage_count > 1 else np.zeros(0, bool)
        )
        """In a nonstationary environment, the learned terminal mask, which must be saved."""
        self.reward_scale: float = settings["reward_scale"]
        initial_value = settings["q_init"] * self.reward_scale
        self.weights = self.initialize_weights(initial_value, settings["seed"])
        self.target_weights = self.weights.copy()
        self.optimizer = AdamState(len(self.weights))
        self.replay_buffer = ReplayBuffer(settings["replay_size"])
        self.visits = np.zeros(spec.available.shape, np.int64)
        self.step_count = 0
        self.loss_sum = 0.0
        """The sum over the current episode's updates; infinite after divergence."""

        self.epsilon: float = settings["epsilon"]
        self.epsilon_decay, self.epsilon_decrement = compute_epsilon_coefficients(settings)
        self.epsilon_min: float = settings["epsilon_min"]
        self.decays_each_step = bool(settings["decay_per"] == "step")
        self.learning_rate: float = settings["learning_rate"]
        self.learning_rate_halving = float(settings["learning_rate_halving"] or np.inf)
        """The number of gradient steps after which the learning rate has halved."""
        self.target_sync: int = settings["target_sync"]
        """The number of gradient steps between target network updates."""
        self.warmup: int = settings["warmup"]
        self.double: bool = settings["double"]
        self.n_steps: int = settings["n_steps"]
        self.tau = float(settings["tau"])
        self.train_frequency: int = settings["train_frequency"]
        self.gradient_steps: int = settings["gradient_steps"]
        self.max_action_repeat: int = settings["max_action_repeat"]
        self.action_repeat = np.zeros(2 if self.max_action_repeat > 1 else 0, np.int64)
        """The last random action and its remaining repetitions; empty if actions never repeat."""
        self.divergence_threshold = 1000 * (
            1 + estimate_max_value(settings, spec) * self.reward_scale
        )
        """A root-mean-square TD error, in scaled units, that indicates divergence."""

    def build_network(self, spec: TabularEnvSpec, settings: Settings) -> QNetwork:
        return QNetwork(
            get_layer_sizes(settings, spec),
            *encode_states(settings["encoding"], spec),
            settings["batch_size"],
            layer_norm=settings["layer_norm"],
            dueling=settings["dueling"],
        )

    def initialize_weights(self, value: float, seed: int) -> Float32Array:
        return initialize_weights(self.scratch.network, value, seed)

    def predict_action(self, state: int) -> int:
        """Return the online network's greedy action."""
        raise NotImplementedError

    def count_updates(self, steps: int) -> int:
        return max(0, steps - self.warmup) // self.train_frequency * self.gradient_steps

    def is_state_valid(self) -> bool:
        buffer, (state_count, action_count) = self.replay_buffer, self.scratch.available.shape
        return bool(
            is_in_range(buffer.state, 0, state_count)
            and is_in_range(buffer.next_state, 0, state_count)
            and is_in_range(buffer.action, 0, action_count)
            and is_in_range(self.action_repeat[:1], 0, action_count)
            and is_in_range(self.visits, 0, 2**50)
            and 0 <= self.step_count < 2**50
            and (not self.visits.size or self.step_count == self.visits.sum(dtype=float))
            and self.optimizer.second_moment.min() >= 0
            and 0 <= self.epsilon <= 1
            and self.target_sync > 0
            and self.reward_scale > 0
        )

    def check_divergence(self) -> None:
        """Raise `InputError` if the loss, the weights or Adam's moments are not finite."""
        moments = self.optimizer.first_moment, self.optimizer.second_moment
        if not all(np.isfinite(array).all() for array in (self.loss_sum, self.weights, *moments)):
            raise InputError(
                f"The network diverged by step {self.step_count:,}: its errors became NaN, or far "
                f"larger than any return. Lower learning_rate (now {self.learning_rate:g}), raise "
                f"target_sync (now {self.target_sync:,}), or leave both and reward_scale on auto."
            )
