"""Build an MDP from the transition table `P` of a Gymnasium environment.

States and actions are indexed from each space's `start`, so with the default of 0,
`q[observation].argmax()` is the greedy action.
"""

import logging
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from qmaze.errors import InputError
from qmaze.mdp.gym import validation
from qmaze.mdp.gym.spaces import is_discrete
from qmaze.mdp.gym.validation import TransitionMismatchError
from qmaze.mdp.layout import GridLayout, make_layout
from qmaze.mdp.model import MDP, BoolArray
from qmaze.mdp.readers.builder import build_mdp_from_table, check_mdp_size
from qmaze.mdp.readers.transition_table import TransitionTable, build_transition_table
from qmaze.utils.global_rng import GlobalRngState

DEFAULT_GAMMA = 0.99
"""Gymnasium defines no discount factor. This is the most common choice."""


class NoExactModelError(InputError):
    """The environment has no valid transition table, so it can only be sampled."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.name, self.reason = name, reason

    def __str__(self) -> str:
        return (
            f"{self.name} {self.reason}. It has no exact solution. qmaze train learns "
            "from env.step, and reports the greedy policy's mean return."
        )


def build_mdp_from_gym(environment: Any, name: str) -> MDP:
    """Build the MDP of `environment`, which is neither reset nor stepped."""
    try:
        with GlobalRngState().swap_in():
            return extract_mdp(environment, name)
    except TransitionMismatchError as error:
        raise NoExactModelError(name, str(error)) from None


def extract_mdp(environment: Any, name: str) -> MDP:
    unwrapped = environment.unwrapped
    if not isinstance(getattr(unwrapped, "P", None), dict):
        raise TransitionMismatchError("has no transition table (env.unwrapped.P)")
    validation.check_unmodified_dynamics(environment)
    table = read_transition_table(unwrapped, name)
    environment_copy = validation.copy_without_rendering(unwrapped)
    starts = validation.estimate_start_distribution(environment_copy)
    if not starts.keys() <= unwrapped.P.keys():
        raise TransitionMismatchError("starts in a state that its transition table does not list")

    state_indices = {int(state): index for index, state in enumerate(table.state_names)}
    terminal = table.make_state_mask(
        [state_indices[state] for state in find_terminal_states(unwrapped.P, list(starts))]
    )
    start_probabilities = np.zeros(table.state_count)
    start_probabilities[[state_indices[state] for state in starts]] = list(starts.values())
    start_probabilities[terminal] = 0
    if not start_probabilities.any():
        raise InputError(f"{name} has no nonterminal start state.")
    start = next(
        state_indices[state] for state in starts if start_probabilities[state_indices[state]]
    )
    mdp = build_mdp_from_table(table, terminal, start, find_holes(unwrapped, table))
    if np.count_nonzero(start_probabilities) > 1:
        mdp = replace(mdp, start_distribution=start_probabilities / start_probabilities.sum())
    allowed_actions = (
        validation.validate_transitions(environment_copy, mdp)
        if validation.needs_validation(unwrapped)
        else {}
    )
    if any(len(actions) < len(unwrapped.P[state]) for state, actions in allowed_actions.items()):
        table = remove_masked_actions(table, allowed_actions, terminal, start_probabilities > 0)
        masked = build_mdp_from_table(table, terminal, start, find_holes(unwrapped, table))
        mdp = replace(masked, start_distribution=mdp.start_distribution)
    return replace(mdp, layout=infer_layout(unwrapped, table))


def remove_masked_actions(
    table: TransitionTable,
    allowed_actions: dict[int, list[int]],
    terminal: BoolArray,
    starts: BoolArray,
) -> TransitionTable:
    """Drop masked actions. A state whose mask was not observed must be unreachable."""
    first_state, first_action = int(table.state_names[0]), int(table.action_names[0])
    allowed = np.zeros((table.state_count, len(table.action_names)), bool)
    for state, actions in allowed_actions.items():
        allowed[state - first_state, np.subtract(actions, first_action)] = True
    table = table.select_rows(allowed[table.state, table.action])
    reachable = starts | table.make_state_mask(table.next_state[table.probability > 0])
    for index in np.flatnonzero(reachable & ~terminal & ~allowed.any(axis=1))[:1]:
        raise TransitionMismatchError(
            f"has action masks, and that of state {index + first_state} was not seen"
        )
    return table


def get_value_range(environment: Any, space_name: str, values: set[int]) -> range:
    """Return the observation or action of each index. `P` may have states beyond the space."""
    space = getattr(environment, f"{space_name}_space", None)
    start, stop = validation.get_space_start(environment, space_name), max(values) + 1
    space_stop = start + int(getattr(space, "n", 0)) if is_discrete(space) else stop
    if min(values) < start or (space_name == "action" and stop > space_stop):
        raise TransitionMismatchError(
            f"has a table P with {space_name}s outside its {space_name}_space, {space}"
        )
    return range(start, max(stop, space_stop))


def read_transition_table(environment: Any, name: str) -> TransitionTable:
    transitions = environment.P
    try:
        rows = [
            (int(state), int(action), int(next_state), reward, probability)
            for state in sorted(transitions)
            for action in sorted(transitions[state])
            for probability, next_state, reward, _ in transitions[state][action]
        ]
        keys = ("from", "action", "to", "reward", "probability")
        columns: dict[str, Any] = dict(zip(keys, zip(*rows, strict=True), strict=True))
    except TypeError, ValueError, IndexError:
        raise TransitionMismatchError(
            "has a table P that is not {state: {action: [(probability, next state, reward, "
            "terminated)]}}, with integers for states and actions"
        ) from None
    states = get_value_range(environment, "observation", set(map(int, transitions)))
    actions = get_value_range(environment, "action", set(columns["action"]))
    check_mdp_size(name, len(states), len(actions))
    state_names, action_names = list(map(str, states)), list(map(str, actions))
    return build_transition_table(name, columns, lambda row: f"{name}: ", state_names, action_names)


def find_terminal_states(table: dict[int, Any], starts: list[int]) -> set[int]:
    """Return the states in which an episode that begins in one of `starts` terminates."""
    all_terminals = {
        state
        for actions in table.values()
        for outcomes in actions.values()
        for probability, state, _, terminated in outcomes
        if probability and terminated
    }
    # Transitions from unreachable states are ignored when checking for conflicts.
    reached_terminals = set()
    stack = [state for state in starts if not is_absorbing_terminal(table, state)]
    visited = set(stack)
    while stack:
        for outcomes in table.get(stack.pop(), {}).values():
            for probability, state, _, terminated in outcomes:
                if probability and terminated:
                    reached_terminals.add(state)
                elif probability and state not in visited:
                    visited.add(state)
                    stack.append(state)
    if conflicts := visited & reached_terminals:
        raise TransitionMismatchError(
            f"has a state, {min(conflicts)}, that ends some episodes and not others "
            "(an exact solution requires a separate terminal state)"
        )
    return all_terminals - visited


def is_absorbing_terminal(table: dict[int, Any], state: int) -> bool:
    """Return True if every transition of `state` is a terminating self-loop with reward 0."""
    return all(
        terminated and next_state == state and not reward
        for outcomes in table[state].values()
        for _, next_state, reward, terminated in outcomes
    )


def has_base_class(environment: Any, class_name: str) -> bool:
    return any(ancestor.__name__ == class_name for ancestor in type(environment).__mro__)


def find_holes(environment: Any, table: TransitionTable) -> BoolArray | None:
    """Return the mask of FrozenLake's holes, from its map, or None for other environments."""
    if has_base_class(environment, "FrozenLakeEnv") and environment.desc.size == table.state_count:
        return np.asarray(environment.desc.ravel() == b"H")
    return None


def infer_layout(environment: Any, table: TransitionTable) -> GridLayout | None:
    cliffs: list[int] = []
    if has_base_class(environment, "FrozenLakeEnv"):
        shape, directions = environment.desc.shape, ("left", "down", "right", "up")
    elif has_base_class(environment, "CliffWalkingEnv"):
        shape, directions = environment.shape, ("up", "right", "down", "left")
        cliffs = np.flatnonzero(getattr(environment, "_cliff", ())).tolist()
    else:
        return None
    # A subclass may have added states or actions.
    if (np.prod(shape), len(directions)) != (table.state_count, len(table.action_names)):
        return None
    return make_layout(np.arange(table.state_count).reshape(shape), directions, cliffs)


def read_nested_table(transitions: dict[Any, Any], name: str) -> MDP:
    """Read a Gymnasium table `P` without its environment. The first nonterminal is the start."""
    try:
        table = read_transition_table(SimpleNamespace(P=transitions), name)
        terminal_states = find_terminal_states(transitions, [])
        start = min(transitions.keys() - terminal_states, default=min(transitions))
        terminal_states = find_terminal_states(transitions, [start])
    except TransitionMismatchError as error:
        raise InputError(f"{name} {error}.") from None
    logging.getLogger("qmaze").info(f"{name} defines no start. The default is state {start}.")
    indices = {int(state): index for index, state in enumerate(table.state_names)}
    terminal = table.make_state_mask([indices[state] for state in terminal_states])
    return build_mdp_from_table(table, terminal, indices[start])
