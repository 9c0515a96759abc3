"""Formatting of numbers and user-supplied text for display."""

import re
import sys

CONTROL_CHARACTER_PATTERN = re.compile(
    "[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def escape_control_characters(text: str) -> str:
    """Replace control characters, bidirectional overrides and surrogates by backslash escapes."""
    return CONTROL_CHARACTER_PATTERN.sub(
        lambda match: match.group().encode("unicode_escape").decode(), text
    )


def format_number(value: float, digits: int = 6) -> str:
    """Format `value` to `digits` significant digits, with no positive exponent below 1e15."""
    value = 0.0 if abs(value) < sys.float_info.min else value  # tie-breaking leaves subnormals
    text = f"{value:.{digits}g}"
    return f"{value:.0f}" if "e+" in text and abs(value) < 1e15 else text
