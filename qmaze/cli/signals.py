"""Defer SIGINT and SIGTERM until training reaches a point where it can be saved."""

import os
import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Self
lazy import socket

from qmaze.jit import kernels

# Python prints and discards an exception raised in a finalizer or in an LLVM callback.
EXCEPTION_SUPPRESSING_FRAMES = ("__del__", "_raw_object_cache")
SHUTDOWN_TIMEOUT_SECONDS = 5
SHOW_CURSOR = "\x1b[?25h"


class InterruptHandler:
    """Inside this context a signal only sets `exit_code`, which the caller polls.

    Numba compilation cannot poll, so a signal during it raises KeyboardInterrupt.
    """

    def __init__(self) -> None:
        self.exit_code = 0
        self.retry_timer: threading.Timer | None = None

    def __enter__(self) -> Self:
        signal_numbers = signal.SIGINT, signal.SIGTERM
        self.previous_handlers = {
            signal_number: signal.signal(signal_number, self.handle_signal)
            for signal_number in signal_numbers
        }
        return self

    def __exit__(self, *_: object) -> None:
        if self.retry_timer:
            self.retry_timer.cancel()
        for signal_number, handler in self.previous_handlers.items():
            signal.signal(signal_number, handler)

    def handle_signal(self, signal_number: int, frame: FrameType | None) -> None:
        self.exit_code = 128 + signal_number
        if not kernels.COMPILE_IN_PROGRESS.is_set():
            return
        callers = (caller.f_code.co_name for caller, _ in traceback.walk_stack(frame))
        if not any(name.startswith(EXCEPTION_SUPPRESSING_FRAMES) for name in callers):
            raise KeyboardInterrupt
        self.retry_timer = threading.Timer(0.01, signal.raise_signal, [signal_number])
        self.retry_timer.start()


@contextmanager
def enforce_shutdown_timeout() -> Iterator[None]:
    """Exit if the block still runs SHUTDOWN_TIMEOUT_SECONDS after SIGTERM or a second SIGINT.

    Python runs no signal handler during compiled code, but it does write the signal's number to
    the wakeup socket, which a thread reads.
    """
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    finished = threading.Event()
    watchdog = threading.Thread(target=exit_after_timeout, args=(reader, finished), daemon=True)
    previous_descriptor = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
    try:
        watchdog.start()
        yield
    finally:
        finished.set()
        signal.set_wakeup_fd(previous_descriptor)
        writer.close()


def exit_after_timeout(reader: socket.socket, finished: threading.Event) -> None:
    """Run the watchdog of `enforce_shutdown_timeout`. `reader` receives the signal numbers."""
    received = bytearray()
    with reader:
        while signal.SIGTERM not in received and received.count(signal.SIGINT) < 2:
            if not (signal_number := reader.recv(1)):
                return
            received += signal_number
    if finished.wait(SHUTDOWN_TIMEOUT_SECONDS):
        return
    message = (
        f"\nError: training did not stop within {SHUTDOWN_TIMEOUT_SECONDS} s of the signal, so it "
        "was not saved. Check the rule, policy or environment for an infinite loop.\n"
    )
    with suppress(OSError):
        if os.isatty(2):
            message += SHOW_CURSOR
        os.write(2, message.encode())  # the main thread may hold the lock of sys.stderr
    os._exit(128 + received[-1])
