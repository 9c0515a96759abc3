"""Range checks and read-only views of NumPy arrays."""

import numpy as np


def is_in_range(array: np.ndarray, low: float, end: float) -> bool:
    """Return True if low <= value < end for every value of `array`."""
    return not array.size or bool(low <= array.min() and array.max() < end)


def make_read_only(array: np.ndarray) -> np.ndarray:
    """Return a C-contiguous, read-only view of `array`."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def is_writeable(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.flags.writeable
