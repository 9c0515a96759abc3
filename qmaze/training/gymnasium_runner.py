"""Run the episode loop in a Gymnasium environment, whose action masks are discovered online."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np

from qmaze.agents.base import Agent
from qmaze.agents.tabular import Algorithm
from qmaze.envs.gymnasium_adapter import INCONSISTENT_MASK_MESSAGE, BaseAdapter, GymnasiumAdapter
from qmaze.errors import InputError
from qmaze.jit.interpreter import interpret_kernel
from qmaze.jit.structs import iter_attributes
from qmaze.mdp.model import BoolArray, FloatArray
from qmaze.training.config import TrainingConfig
from qmaze.training.episode_loop import TrainingState, finish_logged_episode, run_episodes
from qmaze.training.runner import LoopRunner
from qmaze.utils.global_rng import GlobalRngState
lazy from qmaze.training.user_code_runner import UserCodeRunner


class AdapterRunner(LoopRunner):
    """Interprets the loop, with `global_rngs` as the state of `random` and `numpy.random`."""

    environment: BaseAdapter

    def __init__(
        self,
        config: TrainingConfig,
        environment: BaseAdapter,
        agent: Agent,
        state: TrainingState,
        user_code: UserCodeRunner | None,
        global_rngs: GlobalRngState,
    ) -> None:
        super().__init__(config, environment, agent, state, user_code)
        self.global_rngs, self.loop = global_rngs, run_episodes

    def run_chunk(self, episodes: int, steps: int) -> int:
        with self.global_rngs.swap_in():
            if self.state.in_episode and not self.environment.is_seeded:
                # The run was saved during an episode, and a checkpoint holds no environment state.
                finish_logged_episode(*self.structs)
            return super().run_chunk(episodes, steps)


class GymnasiumRunner(AdapterRunner):
    """Trains a tabular agent, and writes each discovered action mask to its tables."""

    environment: GymnasiumAdapter
    agent: Algorithm
    chunk_seconds = 0.2  # each chunk copies the agent's arrays to lists and back

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # A writeable copy, so that the discovered masks are part of the checkpoint.
        self.agent.available = self.spec.available.copy()
        self.environment.on_action_mask = partial(self.apply_action_mask, self.agent)
        if not self.user_code:
            self.loop = partial(interpret_kernel, self.run_on_lists)

    def get_table(self) -> FloatArray:
        """Return the table without the row of the adapter's terminal state."""
        return self.agent.get_table()[:-1]

    def run_on_lists(self, environment: GymnasiumAdapter, agent: Algorithm, *arguments: Any) -> int:
        """Run the loop on the interpreter's list-based copy of `agent`, and send masks to it."""
        environment.on_action_mask = partial(self.apply_action_mask, agent)
        return run_episodes(environment, agent, *arguments)

    def apply_action_mask(self, agent: Algorithm, state: int, mask: BoolArray) -> None:
        """Mark the actions that `mask` excludes as unavailable in every table of `agent`."""
        for action, is_available in enumerate(mask.tolist()):
            if is_available == agent.available[state][action]:
                continue
            if is_available or agent.visits[state][action]:
                raise InputError(INCONSISTENT_MASK_MESSAGE)
            for get_table, sentinel in self.mask_sentinels:
                get_table(agent)[state][action] = sentinel

    @cached_property
    def mask_sentinels(self) -> list[tuple[Callable[[Algorithm], Any], Any]]:
        """A getter for each table that marks unavailable actions, and its sentinel (-inf in `q`).

        An algorithm may define any tables. They are found by comparing two new agents, one of which
        has an unavailable action.
        """
        available = self.spec.available.copy()
        available[0, 0] = False
        first_entries = []
        for spec in (self.spec, replace(self.spec, available=available)):
            with GlobalRngState().swap_in():
                attributes = iter_attributes(type(self.agent)(spec, self.settings))
            first_entries.append(
                {
                    key: value.item(0)
                    for key, _, _, value in attributes
                    if isinstance(value, np.ndarray) and value.shape == available.shape
                }
            )
        unmasked, masked = first_entries
        return [(attrgetter(key), masked[key]) for key in masked if masked[key] != unmasked[key]]

    def prepare_restore(self, checkpoint: dict[str, np.ndarray]) -> None:
        masks = checkpoint.get("available")
        if masks is not None and masks.shape == self.spec.available.shape:
            for state in np.flatnonzero(masks.any(axis=1) & ~masks.all(axis=1)).tolist():
                self.apply_action_mask(self.agent, state, masks[state] != 0)
