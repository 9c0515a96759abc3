"""Build an MDP's arrays from a `TransitionTable`."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from qmaze import limits
from qmaze.errors import InputError, quote_value
from qmaze.mdp import graph
from qmaze.mdp.model import GOAL, MDP, NONTERMINAL, PIT, WALL, BoolArray, FloatArray
from qmaze.mdp.readers.transition_table import IntArray, TransitionTable

# The tolerance of a probability sum, which admits 1/3 typed as 0.333.
PROBABILITY_SUM_TOLERANCE = 0.0015


def build_mdp_from_table(
    table: TransitionTable, terminal: BoolArray, start: int, pits: BoolArray | None = None
) -> MDP:
    """Build the MDP, without transitions from `terminal`. `pits` is inferred if it is None."""
    state_count, action_count = table.state_count, len(table.action_names)
    check_mdp_size(table.name, state_count, action_count)
    if terminal[start]:
        name = quote_value(table.state_names[start])
        raise InputError(f"{table.name}: the start, {name}, is terminal. Use a nonterminal state.")
    table = table.select_rows(~terminal[table.state])
    unused = find_unused_states(table, terminal, start)
    table = merge_outcomes(replace(table, probability=normalize_probabilities(table)))

    pair_index = table.state * action_count + table.action
    outcome_counts = np.bincount(pair_index, minlength=state_count * action_count)
    state, action = divmod(int(outcome_counts.argmax()), action_count)
    largest_pair = (
        f"{quote_value(table.action_names[action])} in {quote_value(table.state_names[state])}"
    )
    check_mdp_size(table.name, state_count, action_count, int(outcome_counts.max()), largest_pair)

    # The table's row for each [pair, outcome]. A pair with fewer outcomes repeats its last one.
    outcome, counts = np.arange(outcome_counts.max()), outcome_counts[:, None]
    rows = np.minimum(outcome, counts - 1) + (outcome_counts.cumsum() - outcome_counts)[:, None]
    next_state = table.next_state.astype(np.uint32)[rows]
    reward, probability = table.reward[rows], table.probability[rows]
    probability[outcome >= counts] = 0
    unavailable_pairs = np.flatnonzero(outcome_counts == 0)
    next_state[unavailable_pairs] = (unavailable_pairs // action_count)[:, None]
    reward[unavailable_pairs], probability[unavailable_pairs, 0] = 0, 1

    shape = state_count, action_count, -1
    next_state = next_state.reshape(shape)
    if pits is None:
        pits = find_pits(table, terminal, next_state, start)
    kind = np.select([terminal & pits, terminal, unused], [PIT, GOAL, WALL], NONTERMINAL).astype(
        np.uint8
    )
    available = (outcome_counts > 0).reshape(state_count, action_count) | (kind != NONTERMINAL)[
        :, None
    ]
    arrays = next_state, reward.reshape(shape), probability.reshape(shape), available, kind
    return MDP(*arrays, start, table.action_names, table.state_names)


def check_mdp_size(
    name: str, state_count: int, action_count: int, outcome_count: int = 1, largest_pair: str = ""
) -> None:
    if state_count * action_count * outcome_count <= limits.MAX_OUTCOMES:
        return
    size, cause = f"{state_count:,} states x {action_count:,} actions", ""
    if outcome_count > 1:
        size += f" x {outcome_count:,} outcomes"
        cause = f" Every action is padded to the largest outcome count, that of {largest_pair}."
    raise InputError(f"{name}: {size} are more than the limit of {limits.MAX_OUTCOMES:,}.{cause}")


def find_unused_states(table: TransitionTable, terminal: BoolArray, start: int) -> BoolArray:
    """Return the mask of nonterminal states without actions, which must not be entered."""
    unused = ~terminal & ~table.make_state_mask(table.state)
    entering_rows = np.flatnonzero(unused[table.next_state] & (table.probability > 0))
    if len(entering_rows) or unused[start]:
        location, state = f"{table.name}: ", start
        if len(entering_rows):
            location, state = table.locate_row(entering_rows[0]), table.next_state[entering_rows[0]]
        raise InputError(
            f"{location}the state {quote_value(table.state_names[state])} has no actions. "
            "Check its spelling, give it a transition, or list it as terminal."
        )
    return unused


def normalize_probabilities(table: TransitionTable) -> FloatArray:
    """Return the probabilities, rescaled to sum to 1 for each state-action pair."""
    pair_index = table.state * len(table.action_names) + table.action
    _, group, sizes = np.unique(pair_index, return_inverse=True, return_counts=True)
    grouped = table.probability[np.argsort(pair_index, kind="stable")].data
    bounds = [0, *sizes.cumsum().tolist()]
    totals = np.array([math.fsum(grouped[low:high]) for low, high in pairwise(bounds)])[group]
    for row in np.flatnonzero(abs(totals - 1) > PROBABILITY_SUM_TOLERANCE)[:1]:
        action, state = table.action_names[table.action[row]], table.state_names[table.state[row]]
        raise InputError(
            f"{table.locate_row(row)}the probabilities of {quote_value(action)} in "
            f"{quote_value(state)} sum to {totals[row]:g}. Make them sum to 1 (the default "
            "probability of a transition is 1)."
        )
    return np.asarray(table.probability / totals)


def merge_outcomes(table: TransitionTable) -> TransitionTable:
    """Merge rows with equal (state, action, next state, reward), and sort by state and action."""
    table = table.select_rows(table.probability > 0)
    pair_index = table.state * len(table.action_names) + table.action
    first_rows = find_first_occurrences(
        pair_index * table.state_count + table.next_state, table.reward
    )
    probabilities = np.bincount(first_rows, table.probability, len(first_rows)).astype(np.float64)
    rows = np.flatnonzero(probabilities)
    return replace(table, probability=probabilities).select_rows(
        rows[np.argsort(pair_index[rows], kind="stable")]
    )


def find_first_occurrences(transition_key: IntArray, reward: FloatArray) -> NDArray[np.intp]:
    """Return for each row the index of the first row with equal `transition_key` and `reward`."""
    if np.diff(np.sort(transition_key)).all():
        return np.arange(len(transition_key))
    order = np.lexsort((reward, transition_key))
    is_new = np.append(True, (np.diff(transition_key[order]) != 0) | (np.diff(reward[order]) != 0))
    first_rows = np.empty_like(order)
    first_rows[order] = order[is_new][is_new.cumsum() - 1]
    return first_rows


def find_pits(
    table: TransitionTable, terminal: BoolArray, next_state: NDArray[np.uint32], start: int
) -> BoolArray:
    """Infer pits (failure states): their entry reward is neither positive nor the maximum."""
    if not terminal.any():
        return terminal
    reachable_terminals = terminal & graph.find_reachable(
        next_state, table.make_state_mask([start])
    )
    max_entry_reward = np.full(table.state_count, -np.inf)
    np.maximum.at(max_entry_reward, table.next_state, table.reward)
    # Without a reachable terminal state there is no goal, so the task is treated as continuing.
    if not reachable_terminals.any():
        return terminal
    return np.asarray(
        (max_entry_reward <= 0) & (max_entry_reward < max_entry_reward[reachable_terminals].max())
    )


def reject_terminal_transitions(table: TransitionTable, terminal: BoolArray) -> None:
    """Reject transitions from `terminal` states, which would otherwise be dropped silently."""
    for row in np.flatnonzero(terminal[table.state] & table.get_nontrivial_mask())[:1]:
        raise InputError(
            f"{table.locate_row(row)}{quote_value(table.state_names[table.state[row]])} is "
            "terminal, so it has no transitions. Remove this one, or do not list it as terminal."
        )


def find_absorbing_states(table: TransitionTable) -> BoolArray:
    """Return the mask of states whose only transitions are self-loops with reward 0."""
    absorbing = ~table.make_state_mask(table.state[table.get_nontrivial_mask()])
    if absorbing.all():
        raise InputError(f"{table.name}: every transition is a self-loop with reward 0.")
    return absorbing
