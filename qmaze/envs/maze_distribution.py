"""An environment that has a new maze in each episode."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import gymnasium

from qmaze.config.schema import SETTINGS, Settings
from qmaze.envs.base import Environment
from qmaze.jit.rng import RandomGenerator
from qmaze.maze.distribution import MazeDistribution
from qmaze.mdp.from_maze import build_mdp_from_maze
from qmaze.mdp.model import NONTERMINAL


class MazeDistributionEnv(Environment):
    """Call `select_maze` before each `reset`. A state is `row * cols + col` in that maze.

    Args:
        distribution: The source of the training mazes.
        variants: The resolved task settings, one of which is drawn for each episode.
        max_steps: The step limit of an episode.
    """

    is_compilable = False

    def __init__(
        self, distribution: MazeDistribution, variants: Sequence[Settings], max_steps: int
    ) -> None:
        super().__init__(max_steps)
        self.distribution, self.variants = distribution, variants
        self.action_count: int = variants[0].get("moves", SETTINGS["moves"].default)

    @property
    def observation_space(self) -> Any:
        return gymnasium.spaces.Discrete(self.distribution.max_cell_count)

    @property
    def action_space(self) -> Any:
        return gymnasium.spaces.Discrete(self.action_count)

    def select_maze(self, rng: RandomGenerator) -> tuple[NDArray[np.uint8], int]:
        """Draw a maze and a variant. Return the cell type indices and the variant's index."""
        maze = self.distribution.sample_training_maze(rng)
        variant_index = rng.integers(len(self.variants))
        self.mdp = build_mdp_from_maze(maze, self.variants[variant_index])
        # A maze's outcome probabilities are equal in all states.
        self.outcome_probabilities = self.mdp.probability[0].tolist()
        return maze.cells, variant_index

    def reset(self, state: int, rng: RandomGenerator) -> None:
        self.steps_before_episode += self.episode_steps
        self.episode_return, self.episode_steps = 0.0, 0
        self.state = self.mdp.start

    def step(self, action: int, rng: RandomGenerator) -> tuple[int, float, bool, bool]:
        index = self.state, action, rng.sample_categorical(self.outcome_probabilities[action])
        self.state, reward = self.mdp.next_state.item(index), float(self.mdp.reward.item(index))
        self.episode_return += reward
        self.episode_steps += 1
        terminated = self.get_state_kind(self.state) != NONTERMINAL
        return self.state, reward, terminated, self.episode_steps >= self.max_steps

    def get_state_kind(self, state: int) -> int:
        return int(self.mdp.kind.item(state))
