"""Asynchronous value iteration with a FIFO queue of cells.

Values start at a lower bound and only increase. A cell is queued when the value of a successor
increases, so with deterministic transitions and uniform rewards this is a breadth-first search.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qmaze.agents.algorithms.vin.grid import (
    NEIGHBOR_COUNT,
    BoolArray,
    FloatArray,
    IndexArray,
    MaskArray,
)
from qmaze.jit.kernels import dispatch_kernel, register_kernel

# Maximum updates per compiled call, so that the interpreter can handle signals.
UPDATES_PER_CALL = 10_000_000
# Below this number of cells, interpreting one problem is faster than loading Numba.
COMPILE_CELL_COUNT = 500


class BellmanOperator(NamedTuple):
    """A Bellman operator on a flattened, padded grid. All arrays are one-dimensional.

    Bit d of a cell's mask is set if displacement d succeeds there. An outcome is one of an
    action's displacements with nonzero probability.
    """

    masks: MaskArray
    """[cell]: 0 for solid and terminal cells."""
    entry_rewards: FloatArray
    """[cell]"""
    neighbor_strides: IndexArray
    """[displacement]: the difference between the cell indices."""
    outcome_strides: IndexArray
    """[action, outcome]"""
    outcome_probabilities: FloatArray
    """[mask, action, outcome]: 0 if the displacement is blocked."""
    base_rewards: FloatArray
    """[mask, action]: the expected reward, excluding entry rewards."""
    self_loop_factors: FloatArray
    """[mask, action]: 1 / (1 - gamma * P(position is unchanged))."""
    action_count: int
    outcome_count: int
    gamma: float


class IterationState(NamedTuple):
    values: FloatArray
    """[cell]"""
    entry_values: FloatArray
    """[cell]: the entry reward plus the discounted value."""
    queue: NDArray[np.int32]
    """A circular buffer of cell indices."""
    is_queued: BoolArray


def iterate_values(
    operator: BellmanOperator,
    values: FloatArray,
    initial_cells: BoolArray,
    tolerance: float,
    max_updates: int,
    should_compile: bool,
) -> bool:
    """Update `values` in place. Return True if the queue is empty within `max_updates`."""
    queue, size = np.zeros(len(values), np.int32), int(np.count_nonzero(initial_cells))
    queue[:size] = np.flatnonzero(initial_cells)
    entry_values = operator.entry_rewards + operator.gamma * values
    state, head = IterationState(values, entry_values, queue, initial_cells.copy()), 0
    should_compile = should_compile or len(values) > COMPILE_CELL_COUNT
    kernel = dispatch_kernel(
        process_queue, (operator, state, head, size, tolerance, 0), should_compile=should_compile
    )
    while size and max_updates:
        update_count = min(max_updates, UPDATES_PER_CALL)
        head, size = kernel(operator, state, head, size, tolerance, update_count)
        max_updates -= update_count
    return size == 0


@register_kernel
def process_queue(
    operator: BellmanOperator,
    state: IterationState,
    head: int,
    size: int,
    tolerance: float,
    update_count: int,
) -> tuple[int, int]:
    """Apply at most `update_count` Bellman updates. Return the queue's new `head` and `size`."""
    values, entry_values, queue, is_queued = state
    masks, strides = operator.masks, operator.outcome_strides
    probabilities, outcome_count = operator.outcome_probabilities, operator.outcome_count
    capacity = len(queue)
    while size and update_count:
        cell = queue[head]
        head = head + 1 if head + 1 < capacity else 0
        size -= 1
        update_count -= 1
        is_queued[cell] = False

        best_value = values[cell]
        for action in range(operator.action_count):
            row = masks[cell] * operator.action_count + action
            total = operator.base_rewards[row]
            for outcome in range(outcome_count):
                successor = cell + strides[action * outcome_count + outcome]
                total += probabilities[row * outcome_count + outcome] * entry_values[successor]
            best_value = max(best_value, total * operator.self_loop_factors[row])
        if best_value - values[cell] <= tolerance * abs(best_value):
            continue

        values[cell] = best_value
        entry_values[cell] = operator.entry_rewards[cell] + operator.gamma * best_value
        for displacement in range(NEIGHBOR_COUNT):
            predecessor = cell - operator.neighbor_strides[displacement]
            if masks[predecessor] >> displacement & 1 and not is_queued[predecessor]:
                tail = head + size
                queue[tail if tail < capacity else tail - capacity] = predecessor
                is_queued[predecessor] = True
                size += 1
    return head, size
