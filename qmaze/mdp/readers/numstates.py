"""Read the text format that begins with `numStates`, with a keyword on each line."""

import io
from collections.abc import Sequence
from itertools import islice
from typing import Any

from qmaze import limits
from qmaze.config.validators import UNIT_INTERVAL, Validator, make_integer_validator
from qmaze.errors import InputError, format_count, suggest_match
from qmaze.mdp.model import MDP
from qmaze.mdp.readers.builder import (
    build_mdp_from_table,
    check_mdp_size,
    reject_terminal_transitions,
)
from qmaze.mdp.readers.transition_table import (
    build_transition_table,
    make_index_names,
    parse_numeric_field,
)
from qmaze.utils.unknown_keys import is_key_ignored, refuse_unknown_keys

KEYWORDS = ("numStates", "numActions", "start", "end", "transition", "mdptype", "discount")
# In older files these occur as keywords, without `mdptype` before them.
MDP_TYPES = ("episodic", "continuing")
SYNONYMS = {
    "states": "numStates",
    "actions": "numActions",
    "tran": "transition",
    "gamma": "discount",
}
# Above `SMALL_PAIR_COUNT` state-action pairs, `MAX_PAIRS_PER_TRANSITION` limits the declared size.
SMALL_PAIR_COUNT = 2**18
MAX_PAIRS_PER_TRANSITION = 100
MAX_REPORTED_WORDS = 20
TRANSITION_FIELDS = ("from", "action", "to", "reward", "probability")


def read_numstates_mdp(text: str, name: str) -> tuple[MDP, float | None]:
    """Return the MDP in `text`, and its discount factor or None."""
    declarations, transition_fields, line_numbers = parse_lines(text, name)

    def parse_values(keyword: str, validator: Validator) -> list[Any]:
        location, words = declarations.get(keyword, ("", []))
        return [parse_numeric_field(word, keyword, validator, location) for word in words]

    def parse_single_value(keyword: str, validator: Validator) -> Any:
        if keyword in declarations and len(declarations[keyword][1]) != 1:
            raise InputError(f"{declarations[keyword][0]}{keyword} takes one number.")
        return parse_values(keyword, validator)[0] if keyword in declarations else None

    state_count, action_count = (
        parse_single_value(keyword, make_integer_validator(1, limits.MAX_OUTCOMES))
        for keyword in KEYWORDS[:2]
    )
    if not (state_count and action_count and line_numbers):
        raise InputError(f"{name} needs numStates, numActions and at least one transition.")
    check_mdp_size(name, state_count, action_count)
    if state_count * action_count > max(
        SMALL_PAIR_COUNT, MAX_PAIRS_PER_TRANSITION * len(line_numbers)
    ):
        raise InputError(
            f"{declarations['numStates'][0]}{state_count:,} states x {action_count:,} actions are "
            f"declared for {format_count(len(line_numbers), 'transition')}, over the limit of "
            f"{MAX_PAIRS_PER_TRANSITION} state-action pairs per transition. Declare only the "
            "states and actions that are used."
        )
    columns: dict[str, Sequence[Any]] = {
        role: transition_fields[index :: len(TRANSITION_FIELDS)]
        for index, role in enumerate(TRANSITION_FIELDS)
    }
    names = make_index_names(state_count), make_index_names(action_count)
    table = build_transition_table(
        name, columns, lambda row: f"{name}, line {line_numbers[row]}: ", *names
    )
    # An unavailable action is often written with probability 0.
    table = table.select_rows(table.probability > 0)
    # "end -1" declares that there is no terminal state.
    terminal = table.make_state_mask(
        [
            state
            for state in parse_values("end", make_integer_validator(-1, state_count - 1))
            if state >= 0
        ]
    )
    reject_terminal_transitions(table, terminal)
    start = parse_single_value("start", make_integer_validator(0, state_count - 1))
    if start is None:
        start = int((terminal | ~table.make_state_mask(table.state)).argmin())
    return build_mdp_from_table(table, terminal, start), parse_single_value(
        "discount", UNIT_INTERVAL
    )


def parse_lines(
    text: str, name: str
) -> tuple[dict[str, tuple[str, list[str]]], list[str], list[int]]:
    """Return (location, arguments) by keyword, then the transitions' fields and line numbers."""
    keywords = {keyword.lower(): keyword for keyword in (*KEYWORDS, *MDP_TYPES)} | SYNONYMS
    declarations: dict[str, tuple[str, list[str]]] = {}
    transition_fields: list[str] = []
    line_numbers: list[int] = []
    unknown_lines: dict[str, int] = {}
    for line_number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        keyword = keywords.get(words[0].lower())
        if keyword == "transition" and len(words) == 1 + len(TRANSITION_FIELDS):
            transition_fields += words[1:]
            line_numbers.append(line_number)
            continue
        location = f"{name}, line {line_number}: "
        if keyword == "transition":
            raise InputError(f"{location}write transition STATE ACTION NEXT REWARD PROBABILITY.")
        if keyword is None:
            if not is_key_ignored(words[0]):
                unknown_lines.setdefault(words[0], line_number)
            continue
        if keyword in declarations:
            raise InputError(f"{location}{keyword} is given twice. Keep one.")
        declarations[keyword] = location, words[1:]
    hints = {
        word: suggest_match(word, KEYWORDS) for word in islice(unknown_lines, MAX_REPORTED_WORDS)
    }
    refuse_unknown_keys(hints, name, unknown_lines, "word")
    return declarations, transition_fields, line_numbers
