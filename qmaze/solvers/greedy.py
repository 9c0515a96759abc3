"""Greedy policies and tie-breaking, shared by evaluation and plotting."""

import numpy as np
from numpy.typing import NDArray

from qmaze.mdp.model import BoolArray, FloatArray

PolicyArray = NDArray[np.integer]
"""The action index for each state."""


def compute_greedy_policy(q: FloatArray) -> PolicyArray:
    """Return the argmax of each row of `q`. Ties resolve to the lowest action index."""
    return np.asarray(q.argmax(axis=-1))


def compute_row_max(q: FloatArray) -> FloatArray:
    """Return `q.max(axis=1)`, by columns, because NumPy reduces a short last axis slowly."""
    if q.shape[1] > 16:
        return np.asarray(q.max(axis=1))
    row_max = q[:, 0].copy()
    for column in q.T[1:]:
        np.maximum(row_max, column, out=row_max)
    return row_max


def select_policy_entries(table: np.ndarray, policy: PolicyArray) -> np.ndarray:
    """Return `table[state, policy[state]]` for every state."""
    if not table.flags.c_contiguous:
        return np.asarray(table[np.arange(len(policy)), policy])
    rows = np.arange(0, len(policy) * table.shape[1], table.shape[1]) + policy
    return table.reshape(-1, *table.shape[2:]).take(rows, axis=0)  # faster than fancy indexing


def find_tied_actions(q: FloatArray, relative_tolerance: float = 1e-11) -> BoolArray:
    """Return a (state, action) mask of entries within `relative_tolerance` of the row maximum."""
    max_q = q.max(axis=-1, keepdims=True)
    scale = np.where(np.isfinite(max_q), abs(max_q), 0)
    return np.asarray((q >= max_q - relative_tolerance * scale) & (q > -np.inf))


def resolve_ties(q: FloatArray, policy: PolicyArray, states: NDArray[np.integer]) -> None:
    """Make `policy` greedy in `states`, by raising its entries of `q` one ulp above the maximum."""
    tied_states = states[compute_greedy_policy(q)[states] != policy[states]]
    q[tied_states, policy[tied_states]] = np.nextafter(q[tied_states].max(axis=1), np.inf)


def reorder_actions(q: FloatArray, columns: list[int]) -> FloatArray:
    """Return `q` with column i moved to `columns[i]`, preserving the original tie-breaking."""
    if columns == sorted(columns):
        return q
    reordered = q[:, np.argsort(columns)]
    resolve_ties(reordered, np.array(columns)[compute_greedy_policy(q)], np.arange(len(q)))
    return reordered
