"""Inference: apply a model to a grid of any size, and compute its Q-table by value iteration."""

from typing import NamedTuple

import numpy as np

from qmaze.agents.algorithms.vin.grid import (
    IS_DIAGONAL,
    MASK_BITS,
    NEIGHBOR_COUNT,
    NEIGHBOR_OFFSETS,
    BoolArray,
    FloatArray,
    Grid,
    MaskArray,
    pad_grid,
)
from qmaze.agents.algorithms.vin.model import GridModel, interpolate_entry_rewards
from qmaze.agents.algorithms.vin.value_iteration import BellmanOperator, iterate_values

# The lower bound of the values is proportional to 1 / (1 - gamma), so gamma 1 is replaced by this.
MAX_GAMMA = 1 - 1e-9
# A terminal reward within this relative distance of a non-terminating return is equal to it.
SOURCE_TOLERANCE = 1e-9


class PlanningConfig(NamedTuple):
    tolerance: float = 1e-13
    """A relative value change up to this is not propagated."""
    max_updates_per_cell: int = 5_000
    should_compile: bool = False
    """Compile even for a small grid, because the caller plans many times."""


DEFAULT_PLANNING = PlanningConfig()


class Plan(NamedTuple):
    q: FloatArray
    """[row * cols + col, action]: 0 in solid and terminal cells."""
    converged: bool
    """False if value iteration reached `max_updates_per_cell`."""


class UnknownCellTypeError(ValueError):
    def __init__(self, cell_type: int) -> None:
        super().__init__(f"Cell type {cell_type} was not observed in training.")
        self.cell_type = cell_type


def compute_plan(
    model: GridModel, grid: Grid, gamma: float, config: PlanningConfig = DEFAULT_PLANNING
) -> Plan:
    """Compute the Q-table of `grid` under `model`, with memory linear in `grid.size`."""
    if not 0 <= gamma <= 1:
        raise ValueError(f"gamma ({gamma}) must be between 0 and 1.")
    gamma, padded = min(float(gamma), MAX_GAMMA), pad_grid(grid)
    present_types = np.flatnonzero(np.bincount(padded.ravel()))
    known_types = model.known_types
    for cell_type in present_types.tolist():
        if cell_type >= len(known_types) or not known_types[cell_type]:
            raise UnknownCellTypeError(cell_type)

    solid = model.solid
    type_rewards = np.nan_to_num(interpolate_entry_rewards(model, gamma))
    is_active = np.zeros(padded.shape, bool)  # True for cells that are neither solid nor terminal
    is_active[1:-1, 1:-1] = ~(solid | model.terminal)[grid]
    operator = build_operator(model, padded, is_active, type_rewards, gamma)

    # The return of entering one type repeatedly or, if it is terminal, once.
    repetitions = np.where(model.terminal, 1, 1 / (1 - gamma))
    enterable_types = present_types[~solid[present_types]]
    type_returns = type_rewards * repetitions
    lower_bound = min(
        type_returns[enterable_types].min(initial=0) + min(model.diagonal_reward, 0) / (1 - gamma),
        min(model.blocked_reward, model.stay_reward) / (1 - gamma),
    )
    values = np.where(is_active.ravel(), lower_bound, 0.0)
    nonterminal_types = enterable_types[~model.terminal[enterable_types]]
    advantages = type_returns - type_returns[nonterminal_types].max(initial=lower_bound)
    # Value iteration starts from the source cells; see `find_initial_cells`.
    is_source = model.terminal & ~solid & (advantages > SOURCE_TOLERANCE * abs(type_returns))

    converged = iterate_values(
        operator,
        values,
        find_initial_cells(operator, is_source[padded.ravel()], is_active.ravel()),
        config.tolerance,
        config.max_updates_per_cell * grid.size,
        config.should_compile,
    )
    return Plan(compute_q_values(operator, values, is_active), converged)


def compute_masks(neighbor_masks: MaskArray, padded: Grid) -> MaskArray:
    """Return [row, col] of the unpadded grid: the bitwise AND over each cell's neighbours."""
    row_count, column_count = padded.shape[0] - 2, padded.shape[1] - 2
    masks = np.full((row_count, column_count), 0xFF, np.uint8)
    for type_masks, (row, col) in zip(neighbor_masks, (NEIGHBOR_OFFSETS + 1).tolist(), strict=True):
        masks &= type_masks[padded[row : row + row_count, col : col + column_count]]
    return masks


def build_operator(
    model: GridModel, padded: Grid, is_active: BoolArray, type_rewards: FloatArray, gamma: float
) -> BellmanOperator:
    attempts, stay_probabilities = np.hsplit(model.attempt_probabilities, [NEIGHBOR_COUNT])
    masks = np.zeros(padded.shape, np.uint8)
    masks[1:-1, 1:-1] = compute_masks(model.neighbor_masks, padded)
    # Clear the bits of displacements that no action attempts, so that they queue no predecessors.
    masks &= is_active * np.packbits(attempts.any(axis=0), bitorder="little")

    outcome_count = int(np.count_nonzero(attempts, axis=1).max())
    outcomes = np.argsort(-attempts, axis=1, kind="stable")[:, :outcome_count]
    probabilities = MASK_BITS[:, outcomes] * np.take_along_axis(attempts, outcomes, axis=1)
    base_rewards = (
        model.diagonal_reward * (MASK_BITS @ (attempts * IS_DIAGONAL).T)
        + model.blocked_reward * ((1 - MASK_BITS) @ attempts.T)
        + model.stay_reward * stay_probabilities.T
    )
    neighbor_strides = NEIGHBOR_OFFSETS @ (padded.shape[1], 1)
    return BellmanOperator(
        masks=masks.ravel(),
        entry_rewards=type_rewards[padded.ravel()],
        neighbor_strides=neighbor_strides,
        outcome_strides=neighbor_strides[outcomes].ravel(),
        outcome_probabilities=probabilities.ravel(),
        base_rewards=base_rewards.ravel(),
        self_loop_factors=1 / (1 - gamma + gamma * (MASK_BITS @ attempts.T).ravel()),
        action_count=len(attempts),
        outcome_count=outcome_count,
        gamma=gamma,
    )


def find_initial_cells(
    operator: BellmanOperator, is_source: BoolArray, is_active: BoolArray
) -> BoolArray:
    """Return the predecessors of source cells or, if there are none, all active cells.

    A source is a terminal cell whose reward exceeds the return of never terminating. A region
    that is disconnected from all sources keeps the lower bound: its values would need on the order
    of 1 / (1 - gamma) iterations, and affect no other region.
    """
    sources, initial_cells = np.flatnonzero(is_source), np.zeros_like(is_active)
    for displacement, stride in enumerate(operator.neighbor_strides.tolist()):
        cells = (sources - stride) % len(is_active)
        initial_cells[cells[operator.masks[cells] >> displacement & 1 == 1]] = True
    return initial_cells if initial_cells.any() else is_active


def compute_q_values(
    operator: BellmanOperator, values: FloatArray, is_active: BoolArray
) -> FloatArray:
    """Apply the operator once without the maximum. `is_active` has the padded grid's shape."""
    shape = operator.action_count, operator.outcome_count
    cells = np.flatnonzero(is_active)
    masks = operator.masks[cells]
    entry_values = operator.entry_rewards + operator.gamma * values
    probabilities = operator.outcome_probabilities.reshape(len(MASK_BITS), *shape)
    self_loop_weights = 1 - 1 / operator.self_loop_factors.reshape(len(MASK_BITS), -1)

    active_q = operator.base_rewards.reshape(len(MASK_BITS), -1)[masks]
    active_q += self_loop_weights[masks] * values[cells, None]
    for outcome, strides in enumerate(operator.outcome_strides.reshape(shape).T):
        active_q += probabilities[masks, :, outcome] * entry_values[cells[:, None] + strides]
    is_active_state = is_active[1:-1, 1:-1].ravel()
    q = np.zeros((len(is_active_state), operator.action_count))
    q[is_active_state] = active_q
    return q
