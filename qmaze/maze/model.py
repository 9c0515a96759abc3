"""The maze model: cell types, start position, thin walls, wind and stages."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qmaze.maze.cells import BASE_CELL_TYPES, PICKUP_KINDS, CellKind, CellType, Position


@dataclass(frozen=True, eq=False)
class Maze:
    """An immutable grid world, as returned by the readers and by `generate`."""

    cells: NDArray[np.uint8]
    """(rows, cols) of indices into `cell_types`. For a base type, the index is its `CellKind`."""
    start: Position
    thin_walls: NDArray[np.bool_] | None = None
    """(rows, cols, 4): whether a wall between cells blocks up, down, left and right."""
    format_description: str = "grid"
    """The detected input format, such as "character grid (# wall, . free)"."""
    notes: tuple[str, ...] = ()
    """The assumptions made while parsing, one sentence each, for display to the user."""
    unreachable_hint: str = ""
    """Appended to the unreachable-goal error, for example to suggest an inverted legend."""
    cell_types: tuple[CellType, ...] = BASE_CELL_TYPES
    wind: tuple[int, ...] = ()
    """The upward displacement in each column, in cells. Empty if there is no wind."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Environment parameters from a world file. A config or a flag overrides them."""
    start_step: int = 0
    """The training step from which this stage of a non-stationary maze applies."""
    previous_stages: tuple[Maze, ...] = ()
    """The stages before `start_step`, in order."""

    def __repr__(self) -> str:
        return f"<Maze {self.rows}x{self.cols}, start {self.start[0]},{self.start[1]}>"

    @property
    def rows(self) -> int:
        return int(self.cells.shape[0])

    @property
    def cols(self) -> int:
        return int(self.cells.shape[1])

    @property
    def stages(self) -> tuple[Maze, ...]:
        """All layouts of a non-stationary maze in order, or `(self,)` for a stationary one."""
        return (*self.previous_stages, self)

    @cached_property
    def kinds(self) -> NDArray[np.uint8]:
        """(rows, cols) of `CellKind`."""
        return get_cell_kinds(self.cells, self.cell_types)

    @property
    def floor_mask(self) -> NDArray[np.bool_]:
        """(rows, cols): False for walls, goals, pits and cliffs."""
        return np.asarray((self.kinds == CellKind.FREE) | (self.kinds > CellKind.CLIFF))

    @cached_property
    def pickups(self) -> list[Position]:
        """Positions of keys, coins and food in row-major order: the bit order of `held`."""
        return self.find_cells(PICKUP_KINDS) if self.cell_types != BASE_CELL_TYPES else []

    @property
    def layer_count(self) -> int:
        """The number of values of the inventory bitmask `held`."""
        return 1 << len(self.pickups)

    def remove_collected_pickups(self, held: int, keep: Position | None = None) -> Maze:
        """Return a copy without the pickups in the bitmask `held`, except the one at `keep`."""
        if not held:
            return self
        cells = self.cells.copy()
        for bit, position in enumerate(self.pickups):
            if held & 1 << bit and position != keep:
                cells[position] = CellKind.FREE
        return replace(self, cells=cells)

    def get_stage_index(self, step: int) -> int:
        """Return the index in `stages` for an episode that begins at training step `step`."""
        return sum(stage.start_step <= step for stage in self.stages) - 1

    def find_cells(self, kinds: Iterable[CellKind]) -> list[Position]:
        is_selected = np.array([cell_type.kind in kinds for cell_type in self.cell_types])
        return [(row, col) for row, col in np.argwhere(is_selected[self.cells]).tolist()]

    def get_cell_type(self, position: Position) -> CellType:
        return self.cell_types[int(self.cells[position])]

    def get_state_index(self, position: Position) -> int:
        """Return the state index of `position` with an empty inventory."""
        return position[0] * self.cols + position[1]


def get_cell_kinds(cells: NDArray[np.uint8], types: Iterable[CellType]) -> NDArray[np.uint8]:
    kinds = [cell_type.kind for cell_type in types]
    return cells if len(kinds) == len(BASE_CELL_TYPES) else np.array(kinds, np.uint8)[cells]
