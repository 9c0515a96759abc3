"""Maze generators, parameterised by side length, that include worst cases for each algorithm."""

import numpy as np

from qmaze import generate
from qmaze.maze.cells import CellKind
from qmaze.maze.model import Maze


def generate_open_grid(side):
    return generate(side, side, seed=1, style="obstacles", loops=1)


def generate_scattered_grid(side, kind):
    """Generate an open grid in which 1% of the cells have type `kind`."""
    maze = generate_open_grid(side)
    mask = np.random.default_rng(1).random(maze.cells.shape) < 0.01
    mask[:2, :2] = mask[-2:, -2:] = False
    maze.cells[mask] = kind
    return maze


def generate_spiral(side):
    """Generate nested wall rings, each with one gap and a barrier that forces a full circuit."""
    cells = np.zeros((side, side), np.uint8)
    for ring in range(1, side // 2, 2):
        cells[ring:-ring, ring:-ring] = CellKind.WALL
        cells[ring + 1 : -ring - 1, ring + 1 : -ring - 1] = CellKind.FREE
        cells[ring + 1, ring], cells[ring, ring - 1] = CellKind.FREE, CellKind.WALL
    middle = side // 2 - side // 2 % 2
    cells[middle, middle] = CellKind.GOAL
    return Maze(cells, (0, 0))


SHAPES = {
    "perfect": lambda side: generate(side, side, seed=1),
    "looped": lambda side: generate(side, side, seed=1, loops=0.05),
    "open": generate_open_grid,
    "obstacles": lambda side: generate(side, side, seed=1, style="obstacles"),
    "one row": lambda side: generate(1, side * side, seed=1),
    "spiral": generate_spiral,
    "1% goals": lambda side: generate_scattered_grid(side, CellKind.GOAL),
    "1% pits": lambda side: generate_scattered_grid(side, CellKind.PIT),
    "1% cliffs": lambda side: generate_scattered_grid(side, CellKind.CLIFF),
}
