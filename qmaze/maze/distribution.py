"""Distributions of mazes: generated ones, and fixed sets. Each has training and test mazes."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qmaze.jit.rng import RESOLUTION, RandomGenerator
from qmaze.maze.cells import CellKind
from qmaze.maze.generator import STYLES, generate
from qmaze.maze.model import Maze

type MazeDistribution = RandomMazes | MazeSet

# If `loops` or `pits` is None, each maze samples it uniformly from these values.
MIXED_LOOPS, MIXED_PITS = (0.0, 0.1), (0.0, 0.02, 0.06)
TRAINING_STREAM, TEST_STREAM = range(2)
# One in this many layouts of a set is held out, up to the maximum.
HELD_OUT_INTERVAL, MAX_HELD_OUT_LAYOUTS = 5, 100


@dataclass(frozen=True)
class RandomMazes:
    """Generated mazes. Training and test mazes come from separate random number streams."""

    rows: int
    cols: int
    style: str | None = None
    loops: float | None = None
    """The probability that an inner wall is removed, which creates a cycle."""
    pits: float | None = None
    """The probability that a wall is replaced by a pit."""
    seed: int | None = None
    """If set, it replaces the seed that selects the test mazes."""

    @property
    def max_cell_count(self) -> int:
        return self.rows * self.cols

    @property
    def held_out(self) -> RandomMazes:
        return self

    def generate_maze(self, *entropy: int) -> Maze:
        rng = np.random.default_rng(entropy)
        style = STYLES[rng.integers(len(STYLES))] if self.style is None else self.style
        loops = MIXED_LOOPS[rng.integers(len(MIXED_LOOPS))] if self.loops is None else self.loops
        pits = MIXED_PITS[rng.integers(len(MIXED_PITS))] if self.pits is None else self.pits
        maze = generate(
            self.rows, self.cols, seed=int(rng.integers(2**62)), style=style, loops=loops
        )
        # Pits replace walls, so the goal stays reachable.
        is_pit = (maze.cells == CellKind.WALL) & (rng.random(maze.cells.shape) < pits)
        return replace(maze, cells=np.where(is_pit, np.uint8(CellKind.PIT), maze.cells))

    def sample_training_maze(self, rng: RandomGenerator) -> Maze:
        return self.generate_maze(TRAINING_STREAM, rng.integers(RESOLUTION), self.seed or 0)

    def count_test_mazes(self, episode_count: int) -> int:
        return episode_count

    def iter_test_mazes(self, count: int, seed: int) -> Iterator[Maze]:
        seed = seed if self.seed is None else self.seed
        return (self.generate_maze(TEST_STREAM, index, seed) for index in range(count))


@dataclass(frozen=True, eq=False)
class MazeSet:
    """The mazes of a directory. They have the same `cell_types` and `settings`."""

    mazes: tuple[Maze, ...]

    @property
    def max_cell_count(self) -> int:
        return max(maze.cells.size for maze in self.mazes)

    @cached_property
    def held_out_mask(self) -> list[bool]:
        """Whether each maze is excluded from training. Mazes with equal cells stay together."""
        digests = [
            hashlib.sha256(f"{maze.cols},".encode() + maze.cells.tobytes()).digest()
            for maze in self.mazes
        ]
        held_out = set(sorted(set(digests))[::HELD_OUT_INTERVAL][:MAX_HELD_OUT_LAYOUTS])
        return [digest in held_out for digest in digests]

    def select_mazes(self, *, is_held_out: bool) -> tuple[Maze, ...]:
        pairs = zip(self.mazes, self.held_out_mask, strict=True)
        return tuple(maze for maze, flag in pairs if flag == is_held_out)

    @cached_property
    def training_mazes(self) -> tuple[Maze, ...]:
        return self.select_mazes(is_held_out=False)

    @property
    def held_out(self) -> MazeSet:
        return MazeSet(self.select_mazes(is_held_out=True))

    def sample_training_maze(self, rng: RandomGenerator) -> Maze:
        return self.training_mazes[rng.integers(len(self.training_mazes))]

    def count_test_mazes(self, episode_count: int) -> int:
        return len(self.mazes)

    def iter_test_mazes(self, count: int, seed: int) -> Iterator[Maze]:
        """Yield at most `count` mazes, in a random order and without replacement."""
        order = np.random.default_rng(seed).permutation(len(self.mazes))
        return (self.mazes[index] for index in order[:count].tolist())
