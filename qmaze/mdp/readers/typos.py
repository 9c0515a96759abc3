"""Detect a misspelled state name, which would otherwise define an additional state."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from qmaze.errors import InputError, quote_value
from qmaze.mdp.model import BoolArray
from qmaze.mdp.readers.transition_table import TransitionTable

# Names with fewer distinct letters are usually codes, such as HHT and HTH.
MIN_DISTINCT_LETTERS = 4
MAX_COMPARED_LENGTH = 40
INTEGER = re.compile(r"-?\d+")


def reject_state_typos(
    table: TransitionTable, start: int, declared_terminal: BoolArray, hint: str
) -> None:
    """Reject a state without incoming or outgoing transitions, if another has a similar name."""
    has_rows = table.make_state_mask(table.state)
    is_entered = table.make_state_mask(table.next_state[table.next_state != table.state])
    has_no_incoming = has_rows & ~is_entered & ~declared_terminal
    has_no_outgoing = ~has_rows & ~declared_terminal
    for suspect, other, is_substitution in find_similar_names(
        table, has_no_incoming | has_no_outgoing
    ):
        if declared_terminal[other] or not (has_rows[suspect] or has_rows[other]):
            continue
        # Valid names also differ by a substitution (roomA, roomB), so both states must be suspect.
        if is_substitution and not (
            has_no_incoming[suspect] and suspect != start and has_no_outgoing[other]
        ):
            continue
        if has_no_outgoing[other]:
            suspect, other = other, suspect
        name, other_name = (quote_value(table.state_names[state]) for state in (suspect, other))
        row = int(np.argmax((table.state == suspect) | (table.next_state == suspect)))
        cause = f"{name} has no rows, but {other_name} has"
        if has_rows[suspect]:
            cause = f"no transition enters {name}, and {other_name} is nearly the same name"
        raise InputError(
            f"{table.locate_row(row)}{cause}. If they are one state, use one spelling. "
            f"If not, {hint}."
        )


def find_similar_names(
    table: TransitionTable, is_suspect: BoolArray
) -> Iterator[tuple[int, int, bool]]:
    """Yield (suspect, other state, is_substitution) for names one letter edit apart."""
    if not is_suspect.any():
        return
    names = list(map(normalize_name, table.state_names))
    integers = [" ".join(INTEGER.findall(name)) for name in names]
    suspects_by_variant: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for state in np.flatnonzero(is_suspect).tolist():
        for variant in list_deletions(names[state]):
            suspects_by_variant[integers[state]][variant].append(state)
    for state, name in enumerate(names):
        if candidates := suspects_by_variant.get(integers[state]):
            for variant in list_deletions(name):
                for suspect in candidates.get(variant, ()):
                    if suspect != state:
                        other = names[suspect]
                        is_anagram = sorted(other) == sorted(name)
                        yield suspect, state, len(other) == len(name) and not is_anagram


def normalize_name(name: str) -> str:
    return re.sub(r"\.0*$|\s", "", unicodedata.normalize("NFKC", name).casefold())


def list_deletions(name: str) -> list[str]:
    """Return `name`, and each string that results from deleting one of its characters."""
    letter_count = len(set(filter(str.isalpha, name)))
    if letter_count < MIN_DISTINCT_LETTERS or len(name) > MAX_COMPARED_LENGTH:
        return [name]
    return [name, *(name[:index] + name[index + 1 :] for index in range(len(name)))]
