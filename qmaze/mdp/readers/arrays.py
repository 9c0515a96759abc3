"""Build an MDP from arrays P and R with pymdptoolbox's shapes, in memory or in an `.npz` file."""

import io
from typing import Any

import numpy as np

from qmaze import limits
from qmaze.config.validators import REWARD, UNIT_INTERVAL, make_integer_validator
from qmaze.errors import InputError, quote_value, suggest_match
from qmaze.mdp.model import MDP, FloatArray
from qmaze.mdp.readers.builder import (
    build_mdp_from_table,
    check_mdp_size,
    find_absorbing_states,
    reject_terminal_transitions,
)
from qmaze.mdp.readers.format_detection import count_dimensions, is_nested
from qmaze.mdp.readers.transition_table import (
    IntArray,
    TransitionTable,
    make_index_names,
    parse_numeric_field,
)
from qmaze.utils.numpy_files import NumpyFileError, read_npz
from qmaze.utils.unknown_keys import refuse_unknown_keys

ARRAY_ALIASES = {
    **dict.fromkeys(("p", "t", "transitions"), "P"),
    **dict.fromkeys(("r", "rewards"), "R"),
    **dict.fromkeys(("gamma", "discount"), "gamma"),
    "start": "start",
    "terminal": "terminal",
}


def build_mdp_from_arrays(
    transitions: Any, rewards: Any, name: str, start: Any = None, terminal: Any = ()
) -> MDP:
    """Build an MDP from P[action, state, next_state]. A row of zeros is an unavailable action."""
    table = read_transition_arrays(transitions, rewards, name)
    state_validator = make_integer_validator(0, table.state_count - 1)
    terminal_mask = table.make_state_mask(
        [parse_numeric_field(state, "terminal", state_validator, f"{name}: ") for state in terminal]
    )
    reject_terminal_transitions(table, terminal_mask)
    terminal_mask |= find_absorbing_states(table)
    start_state = (
        int(terminal_mask.argmin())
        if start is None
        else parse_numeric_field(start, "start", state_validator, f"{name}: ")
    )
    return build_mdp_from_table(table, terminal_mask, start_state)


def read_transition_arrays(transitions: Any, rewards: Any, name: str) -> TransitionTable:
    matrices = read_matrices(transitions, "P", name)
    action_count, (state_count, column_count) = len(matrices), matrices[0].shape
    if state_count != column_count or not state_count:
        hint = " If it is (states, actions, states), give P.transpose(1, 0, 2)."
        raise InputError(
            f"{name}: P has shape {(action_count, state_count, column_count)}, and must be "
            f"(actions, states, states).{hint if action_count == column_count else ''}"
        )
    for action_index, matrix in enumerate(matrices):
        outcome_counts = (matrix != 0).sum(axis=1)
        check_mdp_size(
            name,
            state_count,
            action_count,
            int(outcome_counts.max()),
            f"P[{action_index}][{outcome_counts.argmax()}]",
        )

    entries = [matrix.nonzero() for matrix in matrices]
    state, next_state = (
        np.concatenate(axis, dtype=np.int64) for axis in zip(*entries, strict=True)
    )
    action = np.repeat(np.arange(action_count), [len(rows) for rows, _ in entries])
    probability = extract_entries(matrices, entries)
    for row in np.flatnonzero(~(probability > 0))[:1]:
        raise InputError(
            f"{name}: P[{action[row]}][{state[row]}, {next_state[row]}] is {probability[row]:g}. "
            "A probability is from 0 to 1."
        )
    if has_next_state_rewards(rewards, state_count):
        reward_matrices = read_matrices(rewards, "R", name)
        check_reward_shape(
            (len(reward_matrices), *reward_matrices[0].shape),
            (action_count, state_count, state_count),
            name,
        )
        reward = extract_entries(reward_matrices, entries)
    else:
        expected_rewards = read_expected_rewards(rewards, state_count, action_count, name)
        reject_terminal_rewards(expected_rewards, state, name)
        reward = expected_rewards[state, action]
    for extreme in (reward.min(initial=0), reward.max(initial=0)):
        parse_numeric_field(float(extreme), "R", REWARD, f"{name}: ")
    names = make_index_names(state_count), make_index_names(action_count)
    index_columns = state, action, next_state
    return TransitionTable(
        name, *names, *index_columns, reward, probability, lambda row: f"{name}: "
    )


def read_matrices(matrices: Any, array_name: str, name: str) -> list[Any]:
    """Return one matrix per action. Sparse matrices stay sparse."""
    is_empty = isinstance(matrices, np.ndarray) and not matrices.size
    if is_empty or count_dimensions(matrices) != 3 or not 0 < len(matrices) <= limits.MAX_OUTCOMES:
        raise InputError(f"{name}: {array_name} must have the shape (actions, states, states).")
    converted = [
        matrix.tocsr() if is_sparse(matrix) else to_float_array(matrix, array_name, name)
        for matrix in matrices
    ]
    if any(matrix.dtype.kind == "c" for matrix in converted):
        raise InputError(f"{name}: {array_name} must hold real numbers.")
    if len({matrix.shape for matrix in converted}) > 1:
        raise InputError(f"{name}: the matrices of {array_name} differ in shape. Use one shape.")
    return converted


def has_next_state_rewards(rewards: Any, state_count: int) -> bool:
    """Return True if `rewards` has a matrix per action, and False for a column per action."""
    return count_dimensions(rewards) == 3 and not (
        len(rewards) and is_column_vector(rewards[0], state_count)
    )


def is_column_vector(matrix: Any, state_count: int) -> bool:
    if is_nested(matrix):
        return len(matrix) == state_count and len(matrix[0]) == 1
    return bool(matrix.shape == (state_count, 1))


def read_expected_rewards(
    rewards: Any, state_count: int, action_count: int, name: str
) -> FloatArray:
    """Return R[state, action] from shape (states, actions), (states,) or (actions, states, 1)."""
    reward_array = to_float_array(rewards, "R", name)
    # pymdptoolbox's documentation and code disagree on this case.
    if is_nested(rewards) and reward_array.shape == (action_count, state_count) and state_count > 1:
        raise InputError(
            f"{name}: R is a list of {action_count} vectors, which could be indexed by state or by "
            "next state. Give a NumPy array of shape (states, actions) or (actions, states, "
            "states)."
        )
    if reward_array.shape == (action_count, state_count, 1):
        reward_array = reward_array[:, :, 0].T
    if reward_array.shape not in ((state_count,), (state_count, 1)):
        check_reward_shape(reward_array.shape, (state_count, action_count), name)
    return np.broadcast_to(reward_array.reshape(state_count, -1), (state_count, action_count))


def reject_terminal_rewards(expected_rewards: FloatArray, state: IntArray, name: str) -> None:
    """Reject a reward in a state without transitions: it is terminal, so no action is taken."""
    has_transitions = np.bincount(state, minlength=len(expected_rewards)) > 0
    for terminal_state in np.flatnonzero(~has_transitions & expected_rewards.any(axis=1))[:1]:
        raise InputError(
            f"{name}: state {terminal_state} has a reward in R, but its rows of P are all 0. "
            "Add a transition to an absorbing state with reward 0."
        )


def check_reward_shape(shape: tuple[int, ...], expected_shape: tuple[int, ...], name: str) -> None:
    if shape != expected_shape:
        raise InputError(
            f"{name}: R has shape {shape}, but P requires {expected_shape}. R is (states, "
            "actions), (states,) or (actions, states, states)."
        )


def extract_entries(matrices: list[Any], entries: list[Any]) -> FloatArray:
    values = [
        np.asarray(matrix[rows, columns], np.float64).ravel()
        for matrix, (rows, columns) in zip(matrices, entries, strict=True)
        if len(rows)
    ]
    return np.concatenate([np.empty(0), *values])


def is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")


def to_float_array(array: Any, array_name: str, name: str) -> FloatArray:
    if is_nested(array):
        array = [part.toarray() if is_sparse(part) else part for part in array]
    try:
        dense_array = np.asarray(array.toarray() if is_sparse(array) else array)
        return dense_array.astype(np.float64, casting="same_kind", copy=False)
    except TypeError, ValueError:
        raise InputError(
            f"{name}: {array_name} must hold numbers, in rows of one length."
        ) from None


def read_npz_mdp(content: bytes, name: str) -> tuple[MDP, float | None] | None:
    """Return the MDP and its gamma, or None for an archive without arrays, such as a workbook."""
    if b".npy" not in content:  # member names are stored uncompressed
        return None
    try:
        arrays = read_npz(io.BytesIO(content), limits.MAX_MDP_BYTES)
    except NumpyFileError as error:
        raise InputError(f"{name}: {error}. Save it again, with plain arrays.") from None
    if not arrays:
        return None
    unknown_keys = [key for key in arrays if key.lower() not in ARRAY_ALIASES]
    named_arrays = {
        ARRAY_ALIASES[key.lower()]: array
        for key, array in arrays.items()
        if key not in unknown_keys
    }
    if len(named_arrays) + len(unknown_keys) < len(arrays) or not {"P", "R"} <= named_arrays.keys():
        raise InputError(
            f"{name} holds {quote_value(', '.join(arrays))}. Save a maze with numpy.save, or an "
            "MDP with numpy.savez(file, P=P, R=R), optionally with gamma, start and terminal."
        )
    refuse_unknown_keys(
        {key: suggest_match(key, ARRAY_ALIASES) for key in unknown_keys}, name, noun="array"
    )
    terminal = named_arrays.get("terminal", np.empty(0))
    if terminal.dtype == bool:
        terminal = np.flatnonzero(terminal)
    start, gamma = (
        named_arrays[key].squeeze() if key in named_arrays else None for key in ("start", "gamma")
    )
    mdp = build_mdp_from_arrays(
        named_arrays["P"], named_arrays["R"], name, start, terminal.ravel().tolist()
    )
    if gamma is None:
        return mdp, None
    return mdp, parse_numeric_field(gamma, "gamma", UNIT_INTERVAL, f"{name}: ")
