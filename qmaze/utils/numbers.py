"""Parse numbers that users type."""

import math
import re

from qmaze.errors import quote_value


def parse_number(value: object) -> float:
    """Return `value` as a finite float. Fractions such as `2/3` are accepted."""
    text = str(value).strip().replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"[-+]?\d*,\d+", text):
        raise ValueError(
            f"{quote_value(text)} has a comma. For a decimal comma write {text.replace(',', '.')}, "
            "and omit thousands separators"
        )
    numerator, slash, denominator = text.partition("/")
    try:
        number = float(numerator) / float(denominator) if slash else float(numerator)
    except ValueError, ZeroDivisionError:
        raise ValueError(f"{quote_value(value)} is not a number") from None
    if not math.isfinite(number):
        raise ValueError(f"{quote_value(value)} is not a finite number")
    return number
