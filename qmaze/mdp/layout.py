"""Map states to grid cells and actions to directions, for rendering."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qmaze.maze.cells import Position
from qmaze.maze.moves import Move, parse_move

NO_STATE = -1


@dataclass(frozen=True, eq=False)
class GridLayout:
    shape: tuple[int, int]
    moves: tuple[Move | None, ...]
    """The (row, col) offset of each action, or None for an action without a direction."""
    state_grid: NDArray[np.int32] | None = None
    """The state in each cell, or NO_STATE. None for a maze, whose states are in row-major order."""
    cliff_states: tuple[int, ...] = ()
    """States that are rendered as cliffs. The transitions do not identify them."""
    layer_count: int = 1
    """The number of states per cell: one for each value of the inventory bitmask `held`."""

    @property
    def cell_count(self) -> int:
        return self.shape[0] * self.shape[1]

    def get_cell_indices(self, states: NDArray[np.intp]) -> NDArray[np.intp]:
        """Return `row * cols + col` for each of `states`, or NO_STATE if it is off the grid."""
        if self.state_grid is None:
            return np.where(
                states < self.layer_count * self.cell_count, states % self.cell_count, NO_STATE
            )
        occupied_cells = np.flatnonzero(self.state_grid != NO_STATE)
        state_to_cell = np.full(int(states.max(initial=self.state_grid.max())) + 1, NO_STATE)
        state_to_cell[self.state_grid.ravel()[occupied_cells]] = occupied_cells
        return state_to_cell[states]

    def get_position(self, state: int) -> Position | None:
        cell = int(self.get_cell_indices(np.array([state]))[0])
        return None if cell == NO_STATE else divmod(cell, self.shape[1])

    def get_inventory(self, state: int) -> int:
        return state // self.cell_count % self.layer_count

    def to_grid(self, values: NDArray[Any], held: int = 0, fill: Any = 0) -> NDArray[Any]:
        """Reindex `values` from [state, ...] to [row, col, ...], for the inventory `held`."""
        if self.state_grid is None:
            layer = values[held * self.cell_count : (held + 1) * self.cell_count]
            return layer.reshape(self.shape + values.shape[1:])
        grid = values[self.state_grid]
        grid[self.state_grid == NO_STATE] = fill
        return grid


def make_layout(
    rows: Sequence[Sequence[int]] | NDArray[np.integer],
    directions: Sequence[str],
    cliffs: Sequence[int] = (),
) -> GridLayout:
    """Build a layout from `rows` of state indices and a direction name per action, such as "N"."""
    states = np.array(rows, np.int32)
    height, width = states.shape
    return GridLayout((height, width), tuple(map(parse_move, directions)), states, tuple(cliffs))
