"""Detect the field delimiter of delimited text. `csv.Sniffer` misreads decimal commas."""

from collections.abc import Callable, Sequence


def detect_delimiter(
    lines: Sequence[str],
    candidates: str = "\t;,",
    is_delimited: Callable[[str, str], bool] = str.__contains__,
) -> str:
    """Return the first candidate that delimits more than half of `lines`, or "" if none does.

    Args:
        lines: A sample of the non-blank lines.
        candidates: Delimiters in order of precedence. The comma is last by default, because it
            is the decimal separator in many files that use another delimiter.
        is_delimited: Predicate of a line and a delimiter. The default tests for an occurrence.
    """
    for delimiter in candidates:
        if sum(is_delimited(line, delimiter) for line in lines) > len(lines) / 2:
            return delimiter
    return ""
