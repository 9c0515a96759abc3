"""Grid views of a run: one per trajectory segment between pickups (keys, coins or food)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qmaze.maze.cells import CellKind, CellType, Position
from qmaze.maze.model import Maze
from qmaze.maze.moves import MOVES
from qmaze.mdp.layout import GridLayout
from qmaze.mdp.model import BoolArray, FloatArray
from qmaze.solvers.greedy import find_tied_actions
from qmaze.solvers.trajectories import Trajectory
from qmaze.training.run import Run
from qmaze.utils.formatting import format_number

# If a trajectory has more segments, the last view contains all remaining ones.
MAX_GRID_VIEWS = 12
KEY_COLORS = ("red", "green", "blue", "yellow", "magenta", "cyan")
COLOR_ALIASES = {"gold": "yellow", "golden": "yellow", "purple": "magenta", "pink": "magenta"}


@dataclass(frozen=True, eq=False)
class GridView:
    """The states that share one inventory, and the trajectory segment through them."""

    maze: Maze
    """The maze without the pickups in `inventory`."""
    layout: GridLayout
    trajectory: Trajectory
    inventory: int = 0
    """The bitmask of collected pickups."""
    caption: str = ""

    def to_grid(self, state_array: NDArray[Any], fill: Any = 0) -> NDArray[Any]:
        """Reindex `state_array` by [row, col], with `fill` in cells that have no state."""
        return self.layout.to_grid(state_array, self.inventory, fill)

    def get_trajectory_cells(self) -> NDArray[np.intp]:
        """Return `row * cols + col` for each trajectory state, or NO_STATE if it has no cell."""
        return self.layout.get_cell_indices(np.array(self.trajectory.states, np.intp))

    def get_greedy_action_mask(self, run: Run, state_mask: BoolArray) -> BoolArray:
        """Return the [row, col, action] mask of greedy actions in `state_mask`, including ties."""
        cell_mask = self.to_grid(state_mask) & ~get_pass_through_mask(self.maze)
        return np.asarray(find_tied_actions(self.to_grid(run.q)) & cell_mask[:, :, None])


def make_maze_view(maze: Maze, caption: str = "") -> GridView:
    """Return a view of `maze` with an empty trajectory."""
    layout = GridLayout((maze.rows, maze.cols), tuple(MOVES.values()))
    return GridView(maze, layout, Trajectory([], []), caption=caption)


def build_grid_views(run: Run) -> list[GridView]:
    """Return the views of the greedy trajectory, or none if the problem has no grid layout."""
    maze, layout = run.problem.display_maze, run.task.mdp.layout
    if maze is None or layout is None:
        return []
    trajectory = run.verdict.trajectory
    if layout.layer_count == 1:
        return [GridView(maze, layout, trajectory)]
    inventories = [layout.get_inventory(state) for state in trajectory.states[:-1]]
    segment_starts = [
        step
        for step, inventory in enumerate(inventories)
        if not step or inventory != inventories[step - 1]
    ][:MAX_GRID_VIEWS]
    views = []
    for number, start in enumerate(segment_starts, 1):
        end = segment_starts[number] if number < len(segment_starts) else trajectory.length
        segment = Trajectory(trajectory.states[start : end + 1], trajectory.actions[start:end])
        positions = list(run.problem.iter_positions(segment.states))
        caption = ""
        if len(segment_starts) > 1:
            caption = f"{number}. {describe_segment_target(maze, layout, segment, positions[-1])}"
        segment_maze = maze.remove_collected_pickups(inventories[start], keep=positions[0])
        views.append(GridView(segment_maze, layout, segment, inventories[start], caption))
    return views


def describe_segment_target(
    maze: Maze, layout: GridLayout, segment: Trajectory, end: Position
) -> str:
    """Name the terminal cell or pickup at `end`, the last position of `segment`."""
    cell_type = maze.get_cell_type(end)
    before, after = map(layout.get_inventory, segment.states[-2:])
    is_collected = before != after and cell_type.traits.is_pickup
    if cell_type.kind in (CellKind.GOAL, CellKind.PIT) or is_collected:
        return f"to the {cell_type.display_name}"
    return "onward"


def get_pass_through_mask(maze: Maze) -> BoolArray:
    """Return the [row, col] mask of portals and exits, where all actions are equivalent."""
    is_pass_through = [
        cell_type.kind == CellKind.PORTAL
        or (cell_type.on_leave and cell_type.kind != CellKind.FREE)
        for cell_type in maze.cell_types
    ]
    return np.array(is_pass_through)[maze.cells]


def get_key_color(maze: Maze, key_name: str) -> str:
    """Return the color that `key_name` names or, failing that, a color that no key names."""
    key_name = key_name.lower()
    key_names = sorted({cell_type.key_name.lower() for cell_type in maze.cell_types} - {""})
    key_by_color = {COLOR_ALIASES[name]: name for name in key_names if name in COLOR_ALIASES}
    key_by_color |= {name: name for name in key_names if name in KEY_COLORS}
    for color, name in key_by_color.items():
        if name == key_name:
            return color
    unused_colors = [color for color in KEY_COLORS if color not in key_by_color] or KEY_COLORS
    return unused_colors[key_names.index(key_name) % len(unused_colors)]


def format_cell_reward(cell_type: CellType) -> str:
    """Format the reward of `cell_type` with an explicit sign."""
    reward = cell_type.reward or 0
    return f"+{format_number(reward, 4)}" if reward > 0 else format_number(reward, 4)


def sum_blocks(grid: NDArray[np.generic], scale: int) -> NDArray[np.float64]:
    """Downsample `grid` by summing blocks of `scale` x `scale` cells."""
    rows, cols = (np.arange(0, length, scale) for length in grid.shape)
    return np.add.reduceat(np.add.reduceat(grid, cols, axis=1, dtype=float), rows)


def compute_block_means(grid: FloatArray, scale: int) -> FloatArray:
    """Downsample `grid` by averaging blocks of `scale` x `scale` cells, ignoring NaN."""
    has_value = ~np.isnan(grid)
    counts = sum_blocks(has_value, scale)
    return sum_blocks(np.where(has_value, grid, 0), scale) / np.where(counts, counts, np.nan)
