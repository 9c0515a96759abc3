"""Gauss-Seidel value iteration over a band of states that moves outward from the goal.

A level is the set of states at one distance from the goal, and the band is a sliding window of
levels. A value depends on higher levels only through slips, so a band converges in a few dozen
updates per state, whereas synchronous value iteration needs one per step of the longest path.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qmaze.jit.kernels import dispatch_kernel, register_kernel
from qmaze.mdp.model import FloatArray

# The maximum number of levels in the band. The band narrows where values converge sooner.
MAX_BAND_WIDTH = 48
# A value has converged if the relative change from an update is below this.
CONVERGENCE_TOLERANCE = 1e-13
# After this many updates per state, the caller falls back to a direct solver.
MAX_UPDATES_PER_STATE = 600


class LeveledModel(NamedTuple):
    """An MDP whose states are sorted into levels of equal distance to the goal."""

    next_states: NDArray[np.uint32]
    """Indexed (state, action, outcome)."""
    probabilities: FloatArray
    """Indexed (state, action, outcome); 0 for terminal outcomes."""
    rewards: FloatArray
    """The expected reward for each (state, action); -inf for unavailable actions."""
    level_offsets: NDArray[np.intp]
    """The first state index of each level, followed by the state count."""


class PassResult(NamedTuple):
    iteration_count: int
    """The mean number of updates per state so far."""
    converged: bool


def find_level_offsets(distances: FloatArray) -> NDArray[np.intp]:
    """Return `LeveledModel.level_offsets` for the ascending goal `distances`."""
    return np.concatenate(
        [[0], np.flatnonzero(distances[1:] != distances[:-1]) + 1, [len(distances)]]
    )


def iter_passes(
    model: LeveledModel, values: FloatArray, gamma: float, band_width: int = MAX_BAND_WIDTH
) -> Iterator[PassResult]:
    """Update `values` in place, yielding after each pass, until convergence or the update limit."""
    arguments = model, values, float(gamma), band_width
    kernel = dispatch_kernel(run_pass, arguments, should_compile=True)
    iteration_count, converged = 0.0, False
    while not converged and iteration_count < MAX_UPDATES_PER_STATE:
        update_count, converged = kernel(*arguments)
        iteration_count += update_count / len(values)
        yield PassResult(math.ceil(iteration_count), converged)


@register_kernel
def run_pass(
    model: LeveledModel, values: FloatArray, gamma: float, band_width: int
) -> tuple[int, bool]:
    """Move the band across all levels. Return (update count, whether no value changed)."""
    level_offsets = model.level_offsets
    level_count = len(level_offsets) - 1
    update_count, converged, band_start = 0, True, 0
    for band_end in range(1, level_count + band_width):
        first_level, band_start = max(band_start, band_end - band_width, 0), band_end
        for level in range(first_level, min(band_end, level_count)):
            changed = False
            for state in range(level_offsets[level], level_offsets[level + 1]):
                changed |= apply_bellman_backup(model, values, gamma, state)
            update_count += level_offsets[level + 1] - level_offsets[level]
            if changed:
                # The previous level depends on this one, so keep it in the band.
                converged, band_start = False, min(band_start, level - 1)
    return update_count, converged


@register_kernel
def apply_bellman_backup(model: LeveledModel, values: FloatArray, gamma: float, state: int) -> bool:
    """Apply V(s) <- max_a E[r + gamma V(s')] at `state`. Return whether the value changed."""
    rewards = model.rewards[state]
    best_value, best_reward = -math.inf, 0.0
    for action in range(len(rewards)):
        next_states, probabilities = (
            model.next_states[state][action],
            model.probabilities[state][action],
        )
        expected_next_value = self_loop_probability = 0.0
        for outcome in range(len(next_states)):
            if next_states[outcome] == state:
                self_loop_probability += probabilities[outcome]
            else:
                expected_next_value += probabilities[outcome] * values[next_states[outcome]]
        # Self-loops form a geometric series, which is summed in closed form.
        value = (rewards[action] + gamma * expected_next_value) / (
            1 - gamma * self_loop_probability
        )
        if value > best_value:
            best_value, best_reward = value, rewards[action]
    old_value, values[state] = values[state], best_value
    return bool(
        abs(best_value - old_value) > CONVERGENCE_TOLERANCE * (abs(best_value) + abs(best_reward))
    )
