"""Validators: parse and range-check the value of a setting or of a field in an input file."""

import pickle
import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from qmaze import limits
from qmaze.errors import quote_value, suggest_match
from qmaze.utils.numbers import parse_number
lazy from qmaze.utils.user_code import serialize_by_value

NULL_LITERALS = ("none", "null", "~", "")


class UserCodeReference(str):
    """The `FILE.py:NAME` of a user's algorithm, policy or feature function.

    `code` holds that object, or None if the name came from a file and must not be loaded.
    """

    code: Any

    def __new__(cls, name: str, code: Any = None) -> UserCodeReference:
        self = super().__new__(cls, name)
        self.code = code
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return deserialize_user_code, (str(self), self.pickled_code)

    @cached_property
    def pickled_code(self) -> bytes:
        return serialize_by_value(self.code) if self.code else pickle.dumps(None)


@lru_cache(64)
def deserialize_user_code(name: str, pickled: bytes) -> UserCodeReference:
    reference = UserCodeReference(name, pickle.loads(pickled))
    reference.pickled_code = pickled
    return reference


class Validator(NamedTuple):
    """A parser that raises `ValueError` on invalid input, and a description of valid input."""

    description: str
    parse: Callable[[Any], Any]


def make_float_validator(low: float, high: float, *, exclusive_min: bool = False) -> Validator:
    description = (
        f"a number above {low:g}, up to {high:g}"
        if exclusive_min
        else f"a number from {low:g} to {high:g}"
    )

    def parse(value: Any) -> float:
        number = parse_number(value)
        if not low <= number <= high or (exclusive_min and number == low):
            raise ValueError(f"{str(value).strip()[:60]} is out of range")
        return number

    return Validator(description, parse)


def make_integer_validator(low: int, high: int) -> Validator:
    def parse(value: Any) -> int:
        text = str(value).strip()
        number = int(text) if re.fullmatch(r"[0-9]{1,30}", text) else parse_number(value)
        if number != int(number):
            raise ValueError(f"{str(value).strip()[:60]} is not an integer")
        if not low <= number <= high:
            raise ValueError(f"{str(value).strip()[:60]} is out of range")
        return int(number)

    return Validator(f"an integer from {low} to {high:,}", parse)


def normalize_keyword(value: Any) -> str:
    return re.sub(r"[_ ]", "-", str(value).strip().lower())


def make_choice_validator(*choices: str) -> Validator:
    def parse(value: Any) -> str:
        if normalize_keyword(value) not in choices:
            hint = suggest_match(normalize_keyword(value), choices)
            suggestion = f" ({hint})" if hint.startswith("Did") else ""
            raise ValueError(f"{quote_value(value)} is unknown{suggestion}")
        return normalize_keyword(value)

    return Validator(f"one of {', '.join(choices)}", parse)


def make_optional_validator(validator: Validator) -> Validator:
    return Validator(
        f"{validator.description}, or none",
        lambda value: None if normalize_keyword(value) in NULL_LITERALS else validator.parse(value),
    )


def parse_boolean(value: Any) -> bool:
    true_literals, false_literals = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
    return make_choice_validator(*true_literals, *false_literals).parse(value) in true_literals


def parse_move_count(value: Any) -> int:
    if (count := parse_number(value)) not in (4, 8, 9):
        raise ValueError(f"{str(value).strip()[:60]} is not a valid number of actions")
    return int(count)


def parse_layer_sizes(value: Any) -> list[int]:
    sizes = (
        value if isinstance(value, list | tuple) else re.split(r"[x, ]+", str(value).strip("[]"))
    )
    if not 1 <= len(sizes) <= limits.MAX_NETWORK_LAYERS:
        raise ValueError(f"{len(sizes)} layers are out of range")
    return [make_integer_validator(1, limits.MAX_NETWORK_WIDTH).parse(size) for size in sizes]


def parse_class_name(value: Any) -> str:
    if isinstance(value, UserCodeReference):
        return value
    return (
        UserCodeReference(value.strip())
        if isinstance(value, str) and ":" in value
        else normalize_keyword(value)
    )


def parse_bin_counts(value: Any) -> list[int]:
    counts = value if isinstance(value, list | tuple) else re.findall(r"[^][()x, ]+", str(value))
    if not counts:
        raise ValueError("the list is empty")
    return [make_integer_validator(1, limits.MAX_OBSERVATIONS).parse(count) for count in counts]


def parse_features(value: Any) -> str:
    name = parse_class_name(value)
    return name if ":" in name else make_choice_validator("tiles", "one-hot").parse(name)


def parse_scalar(value: Any) -> Any:
    if not isinstance(value, bool | int | float | str):
        raise ValueError(f"{quote_value(value)} is not a single value")
    return value


UNIT_INTERVAL = make_float_validator(0, 1)
POSITIVE_UNIT_INTERVAL = make_float_validator(0, 1, exclusive_min=True)
POSITIVE_FLOAT = make_float_validator(0, limits.MAX_REWARD, exclusive_min=True)
REWARD = make_float_validator(-limits.MAX_REWARD, limits.MAX_REWARD)
STEP_COUNT = make_integer_validator(1, 10**15)
BOOLEAN = Validator("true or false", parse_boolean)
MOVE_COUNT = Validator("an integer: 4, 8 or 9", parse_move_count)
LAYER_SIZES = Validator(
    f"up to {limits.MAX_NETWORK_LAYERS} widths of up to {limits.MAX_NETWORK_WIDTH}, such as 64x64",
    parse_layer_sizes,
)
BIN_COUNTS = Validator("a count, or one per dimension, such as 20 or 20x30", parse_bin_counts)
FEATURES = Validator("one of tiles, one-hot, FILE.py:NAME", parse_features)
# `training/overrides.py` checks the name against the agent registry.
CLASS_NAME = Validator("a name, or FILE.py:NAME", parse_class_name)
