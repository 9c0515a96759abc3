"""Exception types, and helpers that format their messages."""

from collections.abc import Collection, Iterable
from typing import NamedTuple
lazy from difflib import get_close_matches

MAX_LISTED_CHOICES = 40


class InputError(ValueError):
    """Invalid input. The message names the file and line or the option, the cause and a fix."""


class MissingOptionError(InputError):
    """The file is valid, but the command needs another option to interpret it."""


class ConvergenceError(ArithmeticError):
    """Exact policy evaluation did not converge, so there is no value and no optimality report."""

    def __init__(self, gamma: float) -> None:
        super().__init__(gamma)

    def __str__(self) -> str:
        return (
            f"Policy evaluation did not converge at gamma {self.args[0]:.15g}: the expected "
            "episode length is too large for float64. The policy cannot be verified. "
            "Use a lower gamma, such as 0.9999."
        )


class Failure(NamedTuple):
    """An expected error, as the command line reports it."""

    message: str
    exit_code: int


def describe_failure(error: BaseException) -> Failure | None:
    """Return the message and exit code of `error`, or None if it is not an expected failure."""
    match error:
        case InputError():
            return Failure(str(error), 2)
        case ConvergenceError():
            return Failure(str(error), 3)
        case OSError():
            prefix = f"{error.filename}: " if error.filename else ""
            return Failure(f"{prefix}{error.strerror or error}.", 1)
        case MemoryError():
            return Failure("There is not enough memory for a problem of this size.", 1)
    return None


def suggest_match(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the choice closest to `word`, or else lists `choices`."""
    choices = list(choices)
    if closest := get_close_matches(word[:100], choices[:10_000], n=1):
        return f"Did you mean {closest[0]}?"
    suffix = ", ..." if len(choices) > MAX_LISTED_CHOICES else "."
    return f"Choose from {', '.join(choices[:MAX_LISTED_CHOICES])}{suffix}"


def require_choice(option: str, value: str, choices: Collection[str]) -> None:
    """Raise InputError unless `value` is one of `choices`."""
    if value not in choices:
        raise InputError(
            f"{option} cannot be {quote_value(value)}. {suggest_match(value, choices)}"
        )


def format_count(count: int, noun: str) -> str:
    """Return "1 episode" or "1,000 episodes"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def quote_value(value: object) -> str:
    """Return the repr of `value`, truncated to 60 characters, for use in a message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
