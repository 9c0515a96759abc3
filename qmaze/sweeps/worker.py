"""The worker process: reads pickled batches from stdin, and writes results to stdout."""

import gc
import os
import pickle
import queue
import signal
import sys
import threading
from typing import Any, BinaryIO

lazy from qmaze.sweeps import batch as batch_module


def acquire_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Duplicate the stdin and stdout pipes, and redirect the standard streams away from them.

    On Windows, libraries such as OpenBLAS inspect stdin on load, and deadlock if another thread is
    reading it. Text printed by a run must also not corrupt the result stream.
    """
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(null_descriptor, 0)
    os.dup2(sys.stderr.fileno() if sys.stderr else null_descriptor, 1)
    sys.stdout = sys.stderr
    return requests, replies


def receive_batches(requests: BinaryIO, batches: queue.SimpleQueue[Any]) -> None:
    """Queue incoming batches. Exit at EOF, which occurs even if the parent process is killed."""
    try:
        while True:
            batches.put(pickle.load(requests))
    finally:
        os._exit(0)


def run_worker() -> None:
    # SIGINT is sent to the whole process group. Only the parent process handles it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, replies = acquire_pipes()
    # Runs create almost no reference cycles, and GC passes are a fifth of Numba's import time.
    gc.set_threshold(500_000)
    run_batch = batch_module.run_batch  # import NumPy before the reader thread starts

    batches: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=receive_batches, args=(requests, batches), daemon=True).start()
    while True:
        batch = batches.get()
        try:
            reply: object = run_batch(batch)
        except Exception as error:
            reply = f"{type(error).__name__}: {error}"
        try:
            pickle.dump(reply, replies)
            replies.flush()
        except OSError:
            os._exit(0)


if __name__ == "__main__":
    run_worker()
