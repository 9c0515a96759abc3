"""The speed of the live view, set by `--speed` and then by key presses."""

import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from qmaze.envs.base import NO_LIMIT
from qmaze.errors import InputError, quote_value

if sys.platform == "win32":
    import msvcrt
else:
    import select
    import termios
    import tty

MIN_RATE, MAX_RATE = 0.1, 1e9
# `auto` starts at INITIAL_RATE steps per second, and doubles the rate every DOUBLING_SECONDS.
INITIAL_RATE, DOUBLING_SECONDS = 6.0, 1.5


@dataclass
class PlaybackController:
    """Converts elapsed time and key presses into the number of training steps to take."""

    steps_per_second: float = INITIAL_RATE
    """Infinite for no limit."""
    is_accelerating: bool = False
    is_paused: bool = False
    pending_steps: float = 0.0
    """Steps that are scheduled but not yet taken."""

    def handle_key(self, key: str) -> None:
        if key == " ":
            self.is_paused, self.pending_steps = not self.is_paused, 0
        elif key in "n\r\n":
            self.pending_steps = self.pending_steps + 1 if self.is_paused else 1
            self.is_paused = True
        elif key in "+=-":
            rate = (
                self.steps_per_second * 2
                if key != "-"
                else min(self.steps_per_second / 2, MAX_RATE / 1000)
            )
            self.steps_per_second, self.is_accelerating = max(rate, MIN_RATE), False
        elif key == "f":
            self.steps_per_second, self.is_paused = math.inf, False

    def take_pending_steps(self, elapsed_seconds: float) -> int:
        """Return the number of steps to take after another `elapsed_seconds`."""
        if not self.is_paused:
            if self.steps_per_second > MAX_RATE:
                return NO_LIMIT
            self.pending_steps += self.steps_per_second * elapsed_seconds
            if self.is_accelerating:
                self.steps_per_second *= 2 ** (elapsed_seconds / DOUBLING_SECONDS)
        step_count, self.pending_steps = divmod(self.pending_steps, 1)
        return int(step_count)

    def __str__(self) -> str:
        if self.is_paused or self.steps_per_second > MAX_RATE:
            return "paused" if self.is_paused else "max"
        return f"{self.steps_per_second:{',.0f' if self.steps_per_second >= 10 else '.2g'}} steps/s"


def parse_speed(text: str) -> PlaybackController:
    presets = {
        "auto": PlaybackController(is_accelerating=True),
        "step": PlaybackController(is_paused=True),
        "max": PlaybackController(math.inf),
    }
    if text.lower() in presets:
        return presets[text.lower()]
    with suppress(ValueError):
        if float(text) >= MIN_RATE:
            return PlaybackController(float(text))
    raise InputError(
        f"--speed cannot be {quote_value(text)}. Expected steps per second (at least {MIN_RATE}), "
        "auto, step or max."
    )


@contextmanager
def capture_key_presses() -> Iterator[Callable[[], str]]:
    """Disable line buffering and echo, and yield a non-blocking function that reads keys."""
    if sys.platform == "win32":
        yield lambda: msvcrt.getwch() if msvcrt.kbhit() else ""
    else:
        # Standard input may be the maze file, so read from the terminal that shows the view.
        descriptor = sys.stderr.fileno()

        def read_keys() -> str:
            with suppress(OSError):  # the descriptor may be write-only
                if select.select([descriptor], [], [], 0)[0]:
                    return os.read(descriptor, 64).decode(errors="ignore")
            return ""

        saved_attributes = termios.tcgetattr(descriptor)
        try:
            tty.setcbreak(descriptor)
            yield read_keys
        finally:
            termios.tcsetattr(descriptor, termios.TCSAFLUSH, saved_attributes)
