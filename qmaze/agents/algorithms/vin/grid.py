"""Grid geometry and array types that training and planning share."""

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
BoolArray = NDArray[np.bool_]
IndexArray = NDArray[np.intp]
MaskArray = NDArray[np.uint8]
Grid = NDArray[np.uint8]
"""[row, col]: cell type indices. The indices have no predefined meaning."""

# The (row, col) offsets of the 8 neighbours. Their order is unrelated to the action order.
NEIGHBOR_OFFSETS = np.array([(row, col) for row in (-1, 0, 1) for col in (-1, 0, 1) if row or col])
NEIGHBOR_COUNT = len(NEIGHBOR_OFFSETS)
# A displacement is an index into NEIGHBOR_OFFSETS, or NO_DISPLACEMENT.
NO_DISPLACEMENT = NEIGHBOR_COUNT
DISPLACEMENT_COUNT = NEIGHBOR_COUNT + 1
IS_DIAGONAL = NEIGHBOR_OFFSETS.all(axis=1)
# A mask has one bit for each neighbour offset: set if that displacement succeeds.
# [mask, displacement]: the value of that bit.
MASK_BITS = np.arange(1 << NEIGHBOR_COUNT)[:, None] >> np.arange(NEIGHBOR_COUNT) & 1
# The cell type that is observed outside the grid. The environment uses this index for walls.
PADDING_TYPE = 1
# A stored reward above this is corrupt. Below it, no value overflows.
MAX_ABSOLUTE_REWARD = 1e40


def pad_grid(grid: Grid) -> Grid:
    """Return `grid` with a border of PADDING_TYPE, so that each cell has 8 neighbours."""
    padded = np.full((grid.shape[0] + 2, grid.shape[1] + 2), PADDING_TYPE, np.uint8)
    padded[1:-1, 1:-1] = grid
    return padded
