"""Name an option in a message as its caller writes it: a CLI flag or a Python argument."""

import functools
import re
from collections.abc import Callable
from contextvars import ContextVar

SHORT_FLAGS = {"config": "-c", "path": "-o"}
FLAG_TO_PARAMETER = {"maze": "problem"}
PROBLEM_PARAMETERS = ("start", "goal", "legend")

IN_API_CALL = ContextVar("in_api_call", default=False)


def format_option(name: str, value: object = None) -> str:
    """Return `--max-steps 80` or `max_steps=80`. `value` is given in command-line syntax.

    Call it when the message is built: at import time the caller is not known.
    """
    if not IN_API_CALL.get():
        flag = SHORT_FLAGS.get(name, f"--{name.replace('_', '-')}")
        return flag if value is None else f"{flag} {value}"
    name = FLAG_TO_PARAMETER.get(name, name)
    if name == "force":
        return "force=True"
    literal = None if value is None else format_literal(name, str(value))
    if name in PROBLEM_PARAMETERS:
        return f"load_problem(..., {name}={literal or '...'})"
    return f"{name}={literal}" if literal else f"the argument {name}"


def format_literal(name: str, value: str) -> str:
    """Return the Python syntax of a command-line `value`. Numbers and placeholders are unquoted."""
    if name in ("start", "goal"):
        return f"({value.replace(',', ', ')})"
    return value if re.fullmatch(r"""-?\d[\d.e+-]*|N|CONFIG|["'].*""", value) else f'"{value}"'


def wrap_api_function[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Wrap `function` so that `format_option` gives Python arguments during its calls."""

    @functools.wraps(function)
    def call(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        token = IN_API_CALL.set(True)
        try:
            return function(*arguments, **keywords)
        finally:
            IN_API_CALL.reset(token)

    return call
