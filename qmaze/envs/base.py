"""The interface between the training loop and an environment."""

import random
from typing import Any, ClassVar

import numpy as np

from qmaze.jit.kernels import register_kernel
from qmaze.jit.rng import RandomGenerator
from qmaze.jit.structs import Struct

DEFAULT_START = -1
"""The argument of `reset` that selects the environment's own start state distribution."""
NO_LIMIT = 2**62

# Episode outcomes. Indices 0 to 2 equal the kind of the final state: NONTERMINAL ("cut", that is,
# truncated), GOAL or PIT. TERMINATED is for environments that do not classify terminal states.
OUTCOMES = ("cut", "goal", "pit", "unfinished", "ended")
UNFINISHED, TERMINATED = 3, 4


class Environment(Struct):
    """An environment whose states and actions are integer indices.

    Only the training loop references the environment. An agent receives only its own transitions.
    """

    is_compilable: ClassVar[bool] = True
    """False if `step` calls Python code. Such a step cannot be compiled, saved or undone."""

    def __init__(self, max_steps: int | None) -> None:
        """Episodes are truncated after `max_steps` steps, or never if it is None."""
        self.max_steps = max_steps or NO_LIMIT
        self.state = 0
        self.episode_return = 0.0
        self.episode_steps = self.steps_before_episode = 0

    @property
    def observation_space(self) -> Any:
        """The Gymnasium space of the observations that the state indices encode."""
        raise NotImplementedError

    @property
    def action_space(self) -> Any:
        """The Gymnasium space of the actions that the action indices encode."""
        raise NotImplementedError

    def reset(self, state: int, rng: RandomGenerator) -> None:
        """Begin an episode in `state` or `DEFAULT_START`. This may also select another maze."""
        raise NotImplementedError

    def step(self, action: int, rng: RandomGenerator) -> tuple[int, float, bool, bool]:
        """Take `action`, and return (next state, reward, terminated, truncated)."""
        raise NotImplementedError

    def get_state_kind(self, state: int) -> int:
        """Return the index in `OUTCOMES` of an episode that ends in `state`."""
        raise NotImplementedError

    def get_state_index(self) -> int:
        """Return the integer that a checkpoint stores for `state`."""
        return self.state

    def update_stage(self) -> int:
        """Select the stage (of nonstationary dynamics) at `steps_before_episode`, and return it."""
        return 0

    def get_total_steps(self) -> int:
        return self.steps_before_episode + self.episode_steps


@register_kernel
def seed_global_rngs(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
