"""Generate seeded, solvable mazes of an exact size."""

from numbers import Integral, Real

import numpy as np
from numpy.typing import NDArray

from qmaze import limits
from qmaze.errors import InputError, quote_value, suggest_match
from qmaze.jit import kernels
from qmaze.jit.kernels import register_kernel
from qmaze.jit.rng import RandomGenerator
from qmaze.maze.cells import CellKind
from qmaze.maze.model import Maze
from qmaze.maze.moves import CARDINAL_MOVES

STYLES = ("corridors", "branches", "obstacles")
OBSTACLE_DENSITY = 0.25
FREE, WALL = int(CellKind.FREE), int(CellKind.WALL)


def generate(
    rows: int, cols: int, *, seed: int, style: str = "corridors", loops: float = 0.0
) -> Maze:
    """Generate a maze with the start at the top left and the goal at the bottom right.

    Args:
        rows: Number of rows.
        cols: Number of columns.
        seed: Seed of the random number generator.
        style: "corridors" (depth-first), "branches" (Prim-like) or "obstacles" (random walls).
        loops: Fraction of the inner walls to remove, from 0 to 1.
    """
    for name, value in (("rows", rows), ("cols", cols), ("seed", seed)):
        if isinstance(value, bool) or not isinstance(value, Integral) or value < 0:
            raise InputError(f"{name} must be a non-negative integer, not {quote_value(value)}.")
    rows, cols, seed = int(rows), int(cols), int(seed)
    if style not in STYLES:
        raise InputError(
            f"There is no style {quote_value(style)}. {suggest_match(str(style), STYLES)}"
        )
    if not isinstance(loops, Real) or not 0 <= loops <= 1:
        raise InputError(f"loops must be a fraction from 0 to 1, not {quote_value(loops)}.")
    if min(rows, cols) < 1 or rows * cols < 2:
        raise InputError(f"{rows}x{cols} is too small for a start and a goal.")
    if rows * cols > limits.MAX_MAZE_CELLS:
        side = limits.MAX_MAZE_SIDE
        raise InputError(f"{rows}x{cols} is more than the limit of {side}x{side} cells.")
    numpy_rng = np.random.default_rng(seed)
    if style == "obstacles":
        cells = generate_obstacle_grid(rows, cols, OBSTACLE_DENSITY * (1 - loops), numpy_rng)
    else:
        cells = generate_perfect_maze(rows, cols, 1.0 if style == "corridors" else 0.0, seed)
        # Nodes are the cells at even rows and columns. Each of these walls separates two nodes.
        for inner_walls in (cells[1:-1:2, ::2], cells[::2, 1:-1:2]):
            inner_walls[numpy_rng.random(inner_walls.shape) < loops] = FREE
    cells[-1, -1] = CellKind.GOAL
    return Maze(cells, (0, 0), format_description=f"generated ({style}, seed {seed})")


def generate_obstacle_grid(
    rows: int, cols: int, density: float, numpy_rng: np.random.Generator
) -> NDArray[np.uint8]:
    cells = (numpy_rng.random((rows, cols)) < density).astype(np.uint8)
    # Clear one random monotone path, so that the maze is solvable.
    is_down_step = numpy_rng.permutation(np.arange(rows + cols - 2) < rows - 1)
    cells[is_down_step.cumsum(), (~is_down_step).cumsum()] = cells[0, 0] = FREE
    return cells


def generate_perfect_maze(
    rows: int, cols: int, newest_probability: float, seed: int
) -> NDArray[np.uint8]:
    """Return a spanning tree of the grid: exactly one path connects any two free cells."""
    cells = np.full((rows, cols), WALL, np.uint8)
    active_nodes = np.empty((rows + 1) // 2 * ((cols + 1) // 2), np.int32)
    arguments = (
        cells.reshape(-1),
        rows,
        cols,
        newest_probability,
        active_nodes,
        RandomGenerator(seed),
    )
    kernels.dispatch_kernel(run_growing_tree, arguments, should_compile=cells.size > 1_000_000)(
        *arguments
    )
    # An even dimension leaves a wall line after the last nodes. Extend the passages into it.
    if rows % 2 == 0:
        cells[-1, ::2] = FREE
    if cols % 2 == 0:
        cells[::2, -1] = FREE
    if rows % 2 == cols % 2 == 0:
        cells[-2, -1] = WALL
    return cells


@register_kernel
def run_growing_tree(
    cells: NDArray[np.uint8],
    rows: int,
    cols: int,
    newest_probability: float,
    active_nodes: NDArray[np.int32],
    rng: RandomGenerator,
) -> None:
    """Run the growing tree algorithm. Expand the newest node with `newest_probability`."""
    cells[0], active_nodes[0], active_count = FREE, 0, 1
    while active_count:
        index = (
            active_count - 1 if rng.random() < newest_probability else rng.integers(active_count)
        )
        node = active_nodes[index]
        row, col = divmod(node, cols)
        candidate_count = offset = 0
        for row_offset, col_offset in CARDINAL_MOVES:
            is_in_bounds = 0 <= row + 2 * row_offset < rows and 0 <= col + 2 * col_offset < cols
            if is_in_bounds and cells[node + 2 * (row_offset * cols + col_offset)] == WALL:
                candidate_count += 1
                if rng.integers(candidate_count) == 0:
                    offset = row_offset * cols + col_offset
        if candidate_count:
            cells[node + offset] = cells[node + 2 * offset] = FREE
            active_nodes[active_count] = node + 2 * offset
            active_count += 1
        else:
            active_count -= 1
            active_nodes[index] = active_nodes[active_count]


def format_maze(maze: Maze) -> str:
    """Return `maze` as file text, in the symbols `#`, `.`, `S`, `G`, `H` and `C`."""
    symbols = np.frombuffer(b".#GHC", np.uint8)[maze.cells]
    symbols[maze.start] = ord("S")
    return np.pad(symbols, ((0, 0), (0, 1)), constant_values=ord("\n")).tobytes().decode()
