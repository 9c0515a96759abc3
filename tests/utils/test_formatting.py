"""Formatting of numbers for display."""

import pytest

from qmaze.utils.formatting import format_number


@pytest.mark.parametrize(
    ("value", "digits", "expected"),
    [
        (99.7, 2, "100"),
        (-999.6, 3, "-1000"),
        (1234.4, 2, "1234"),
        (0.0123, 2, "0.012"),
        (2e15, 2, "2e+15"),
    ],
)
def test_format_number_below_1e15_has_no_positive_exponent(value, digits, expected):
    assert format_number(value, digits) == expected
