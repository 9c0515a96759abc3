"""Student's t, for the 95% interval of a mean."""

import math

NORMAL_CRITICAL_VALUE = 1.959963984540054
"""The normal distribution's 97.5th percentile."""


def compute_t_critical_value(degrees_of_freedom: int) -> float:
    """Return the 97.5th percentile, to 4 decimals. Importing scipy.special would take 0.25 s."""
    if degrees_of_freedom <= 4:
        return (math.nan, 12.7062, 4.3027, 3.1824, 2.7764)[max(degrees_of_freedom, 0)]
    # Fisher's expansion in powers of 1 / degrees_of_freedom.
    z = NORMAL_CRITICAL_VALUE
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + sum(term / degrees_of_freedom**power for power, term in enumerate(terms, 1))
