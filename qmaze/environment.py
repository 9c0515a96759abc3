"""A maze or an MDP as a Gymnasium environment, for agents from other libraries."""

from functools import cached_property
from typing import Any

import gymnasium
import numpy as np

from qmaze.config.loader import load_overrides, parse_settings
from qmaze.config.schema import TASK_SETTINGS
from qmaze.errors import InputError
from qmaze.maze.render import render_maze
from qmaze.mdp.model import MDP, FloatArray
from qmaze.tasks.loader import load_problem
from qmaze.tasks.task import build_task
from qmaze.utils.unknown_keys import KeyNames, skip_keys
lazy from qmaze.plotting.frames import GridRenderer

ENV_ID = "qmaze/Maze-v0"
TransitionOutcome = tuple[float, int, float, bool]
TransitionTable = dict[int, dict[int, list[TransitionOutcome]]]


class MazeEnv(gymnasium.Env[np.int64, np.int64]):
    """A Gymnasium environment whose observations are Q-table rows and whose actions are columns.

    Args:
        problem: Anything that `load_problem` accepts.
        config: A YAML config. Only its task settings and `max_steps` are used.
        render_mode: The Gymnasium render mode.
        ignore_keys: Unknown keys of the config or problem file to skip.
        **settings: Task settings and `max_steps`. They override `config`.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012 (as in gymnasium.Env)

    def __init__(
        self,
        problem: Any,
        config: Any = None,
        render_mode: str | None = None,
        *,
        ignore_keys: KeyNames = None,
        **settings: Any,
    ) -> None:
        used_settings = (*TASK_SETTINGS, "max_steps")
        if unused := parse_settings(settings).keys() - used_settings:
            raise InputError(
                f"An environment does not use {min(unused)}. It takes {', '.join(used_settings)}."
            )
        with skip_keys(ignore_keys):
            overrides = load_overrides(config, settings)
            self.task = build_task(load_problem(problem), overrides)
        if not self.task.has_model:
            raise InputError(
                f"{self.task.problem.name} is an environment already. Use it directly."
            )
        self.max_steps, self.render_mode = overrides.get("max_steps"), render_mode
        if self.task.problem.display_maze is None:
            self.metadata = self.metadata | {"render_modes": ["ansi"]}
        self.observation_space = gymnasium.spaces.Discrete(self.task.mdp.state_count)
        self.action_space = gymnasium.spaces.Discrete(self.task.mdp.action_count)
        self.stage_index, self.total_steps = 0, 0
        self.state, self.episode_steps = self.mdp.start, 0
        self.transition_tables: dict[int, TransitionTable] = {}

    @property
    def mdp(self) -> MDP:
        """The current MDP. A nonstationary maze changes with the total step count."""
        return self.task.stages[self.stage_index][1]

    @property
    def initial_state_distrib(self) -> FloatArray:
        """The start state distribution, under the name that Gymnasium's toy-text tasks use."""
        distribution = self.mdp.start_distribution
        return self.mdp.start_mask.astype(float) if distribution is None else distribution

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if maze := self.task.problem.maze:
            self.stage_index = maze.get_stage_index(self.total_steps)
        self.state, self.episode_steps = self.mdp.start, 0
        if self.mdp.start_distribution is not None:
            self.state = int(
                self.np_random.choice(self.mdp.state_count, p=self.mdp.start_distribution)
            )
        return self.state, self.get_info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < self.task.mdp.action_count:
            raise InputError(f"Actions are 0 to {self.task.mdp.action_count - 1}, not {action}.")
        outcomes, sample = self.get_outcomes(self.state, int(action)), self.np_random.random()
        while len(outcomes) > 1 and sample >= outcomes[0][0]:
            sample -= outcomes.pop(0)[0]
        _, self.state, reward, terminated = outcomes[0]
        self.episode_steps += 1
        self.total_steps += 1
        truncated = self.episode_steps == self.max_steps and not terminated
        return self.state, reward, terminated, truncated, self.get_info()

    def get_info(self) -> dict[str, Any]:
        return {"action_mask": self.task.mdp.available[self.state].astype(np.int8)}

    def get_outcomes(self, state: int, action: int) -> list[TransitionOutcome]:
        """Return each outcome as (probability, next state, reward, terminated)."""
        mdp = self.mdp
        if not mdp.available[state, action]:
            # Gymnasium allows every action, so an unavailable one gets the minimum reward.
            return [(1.0, state, float(mdp.reward.min()), False)]
        arrays = mdp.probability, mdp.next_state, mdp.reward
        columns = (array[state, action].tolist() for array in arrays)
        return [
            (probability, next_state, reward, not mdp.nonterminal_mask[next_state])
            for probability, next_state, reward in zip(*columns, strict=True)
            if probability
        ]

    @property
    def P(self) -> TransitionTable:
        """The transition table, in the format of Gymnasium's toy-text environments."""
        if self.stage_index not in self.transition_tables:
            states, actions = map(range, self.mdp.available.shape)
            self.transition_tables[self.stage_index] = {
                state: {action: self.get_outcomes(state, action) for action in actions}
                for state in states
            }
        return self.transition_tables[self.stage_index]

    @cached_property
    def renderer(self) -> GridRenderer:
        return GridRenderer(self.task)

    def render(self) -> Any:
        """Return the grid as an RGB array, or as text: the grid with @, or the state's name."""
        if self.render_mode is None:
            return None
        if self.render_mode == "rgb_array":
            return np.array(self.renderer.render(self.state, self.stage_index))
        maze, layout = self.task.problem.display_maze, self.mdp.layout
        if maze is None or layout is None:
            return self.task.problem.format_state(self.state)
        current_maze = maze.stages[self.stage_index].remove_collected_pickups(
            layout.get_inventory(self.state)
        )
        return render_maze(current_maze, layout.get_position(self.state))


gymnasium.register(ENV_ID, entry_point=f"{__name__}:MazeEnv")
