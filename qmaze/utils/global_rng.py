"""Isolate the global generators of `random` and `numpy.random`, which environments may use."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


class GlobalRngState:
    """A private state of the global generators, which persists between `swap_in` blocks."""

    def __init__(self) -> None:
        self.state: Any = None

    @contextmanager
    def swap_in(self) -> Iterator[None]:
        """Use the private state inside the block, and then restore the caller's state."""
        outer_state = get_global_rng_state()
        set_global_rng_state(self.state or outer_state)
        try:
            yield
        finally:
            self.state = get_global_rng_state()
            set_global_rng_state(outer_state)


def get_global_rng_state() -> Any:
    return random.getstate(), np.random.get_state()  # noqa: NPY002


def set_global_rng_state(state: Any) -> None:
    random.setstate(state[0])
    np.random.set_state(state[1])  # noqa: NPY002
