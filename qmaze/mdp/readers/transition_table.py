"""A columnar table of transitions: the intermediate form of every MDP reader."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qmaze.config.validators import REWARD, UNIT_INTERVAL, Validator
from qmaze.errors import InputError, quote_value, suggest_match
from qmaze.mdp.model import BoolArray, FloatArray

IntArray = NDArray[np.int64]
RowLocator = Callable[[int], str]
"""Maps a row index to the prefix of an error message, such as "file.csv, line 3: "."""


@dataclass(frozen=True, eq=False)
class TransitionTable:
    """One row per transition. `state`, `action` and `next_state` are indices into the names."""

    name: str
    state_names: tuple[str, ...]
    action_names: tuple[str, ...]
    state: IntArray
    action: IntArray
    next_state: IntArray
    reward: FloatArray
    probability: FloatArray
    locate_row: RowLocator

    @property
    def state_count(self) -> int:
        return len(self.state_names)

    def select_rows(self, selection: BoolArray | IntArray) -> TransitionTable:
        rows, locate_row = np.arange(len(self.state))[selection], self.locate_row
        columns = ("state", "action", "next_state", "reward", "probability")
        selected = {column: getattr(self, column)[rows] for column in columns}
        return replace(self, locate_row=lambda row: locate_row(rows[row]), **selected)

    def make_state_mask(self, states: IntArray | list[int]) -> BoolArray:
        """Return a mask by state that is True for `states`."""
        mask = np.zeros(self.state_count, bool)
        mask[states] = True
        return mask

    def get_nontrivial_mask(self) -> BoolArray:
        """Return a mask by row that is False for zero-reward self-loops and probability 0."""
        has_effect = (self.next_state != self.state) | (self.reward != 0)
        return np.asarray(has_effect & (self.probability > 0))


def make_index_names(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def build_transition_table(
    name: str,
    columns: dict[str, Sequence[Any]],
    locate_row: RowLocator,
    states: Sequence[str] | None = None,
    actions: Sequence[str] | None = None,
) -> TransitionTable:
    """Validate and encode the raw `columns`: from, action, to, reward and probability."""
    occurrences = list(chain.from_iterable(zip(columns["from"], columns["to"], strict=True)))
    state_names, state_indices = encode_names(
        occurrences, states, "state", lambda index: locate_row(index // 2)
    )
    action_names, action = encode_names(columns["action"], actions, "action", locate_row)
    reward = parse_numeric_column(columns["reward"], "reward", REWARD, locate_row)
    probability = parse_numeric_column(
        columns["probability"], "probability", UNIT_INTERVAL, locate_row
    )
    state, next_state = state_indices[::2], state_indices[1::2]
    return TransitionTable(
        name, state_names, action_names, state, action, next_state, reward, probability, locate_row
    )


def encode_names(
    occurrences: Sequence[Any], order: Sequence[str] | None, field_name: str, locate_row: RowLocator
) -> tuple[tuple[str, ...], IntArray]:
    """Return the distinct names, and the index of each of `occurrences` among them.

    If `order` is None, the names 0 to n-1 are their own indices, and other names are indexed by
    first occurrence.
    """
    try:
        names = {value: to_name(value) for value in dict.fromkeys(occurrences)}
        all_named = all(names.values())
    except TypeError:  # a list or a mapping cannot be a key
        all_named = False
    if not all_named:
        index = next(index for index, value in enumerate(occurrences) if not to_name(value))
        raise InputError(
            f"{locate_row(index)}each {field_name} needs a name, not "
            f"{quote_value(occurrences[index])}."
        )
    if order is None:
        order = tuple(dict.fromkeys(names.values()))
        if set(order) == set(index_names := make_index_names(len(order))):
            order = index_names
    name_to_index = {name: position for position, name in enumerate(order)}
    for value, name in names.items():
        if name not in name_to_index:
            raise InputError(
                f"{locate_row(occurrences.index(value))}{quote_value(name)} is not among the "
                f"{field_name}s. " + suggest_match(name, order)
            )
    value_to_index = {value: name_to_index[name] for value, name in names.items()}
    return tuple(order), np.fromiter(
        map(value_to_index.__getitem__, occurrences), np.int64, len(occurrences)
    )


def to_name(value: Any) -> str:
    """Return `value` as a state or action name, or "" if its type cannot be one."""
    if isinstance(value, str):
        # JSON allows lone surrogates, which cannot be encoded for a file or a terminal.
        return value.encode(errors="replace").decode()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        parts = list(map(to_name, value))
        return ",".join(parts) if all(parts) else ""
    return str(value) if isinstance(value, int | float | np.number) else ""


def parse_numeric_column(
    values: Sequence[Any], field_name: str, validator: Validator, locate_row: RowLocator
) -> FloatArray:
    with suppress(TypeError, ValueError, OverflowError):
        numbers = np.fromiter(map(float, values), np.float64, len(values))
        validator.parse(numbers.min(initial=0))
        validator.parse(numbers.max(initial=0))
        return numbers
    # The slow path parses fractions such as 1/3, and locates an invalid value.
    texts = list(map(str, values))
    parsed = dict.fromkeys(texts, math.nan)
    for text in parsed:
        try:
            parsed[text] = validator.parse(text)
        except ValueError:
            parse_numeric_field(text, field_name, validator, locate_row(texts.index(text)))
    return np.array([parsed[text] for text in texts])


def parse_numeric_field(value: Any, field_name: str, validator: Validator, location: str) -> Any:
    try:
        return validator.parse(value)
    except ValueError as error:
        raise InputError(
            f"{location}{field_name}: {error}. It takes {validator.description}."
        ) from None
