"""The batch executor protocol, and its implementation with local worker processes.

Workers are plain subprocesses. Unlike with `multiprocessing`, the calling script needs no
`__main__` guard, and a worker crash fails only the batch that the worker was running.
"""

import os
import pickle
import queue
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Protocol

from qmaze.sweeps.batch import Batch, BatchResult


class BatchError(Exception):
    """One batch failed. The executor remains usable."""


class BatchExecutor(Protocol):
    batch_seconds: float
    """The target duration of a batch, long enough to amortise communication overhead."""

    def get_worker_count(self) -> int:
        """Return the number of batches that can run concurrently."""

    def submit(self, batch: Batch) -> Future[BatchResult]: ...

    def close(self) -> None:
        """Stop immediately, discarding unfinished batches."""


def count_available_cpus() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class SubprocessExecutor:
    """A `BatchExecutor` that starts up to `jobs` worker processes on demand."""

    batch_seconds = 0.05

    def __init__(self, jobs: int) -> None:
        self.worker_count, self.closed = jobs, False
        self.processes: list[Any] = []
        self.idle_processes: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.thread_pool = ThreadPoolExecutor(jobs)

    def get_worker_count(self) -> int:
        return self.worker_count

    def submit(self, batch: Batch) -> Future[BatchResult]:
        return self.thread_pool.submit(self.run_batch, batch)

    def start_worker(self) -> Any:
        # -P and PYTHONPATH make the worker import the same qmaze installation as this process.
        command = [sys.executable, "-P", "-m", "qmaze.sweeps.worker"]
        path_variable = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        environment = {"OPENBLAS_NUM_THREADS": "1"} | dict(os.environ) | path_variable
        pipe = subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment)
        self.processes.append(process)
        if self.closed:
            process.kill()
        return process

    def run_batch(self, batch: Batch) -> BatchResult:
        try:
            process = self.idle_processes.get_nowait()
        except queue.Empty:
            process = self.start_worker()
        try:
            pickle.dump(batch, process.stdin)
            process.stdin.flush()
            reply = pickle.load(process.stdout)
        except OSError, EOFError, pickle.UnpicklingError:
            process.kill()
            raise BatchError("the worker process died, possibly out of memory") from None
        self.idle_processes.put(process)
        if not isinstance(reply, BatchResult):
            raise BatchError(reply)
        return reply

    def close(self) -> None:
        self.closed = True
        self.thread_pool.shutdown(wait=False, cancel_futures=True)
        for process in self.processes:
            process.kill()
        self.thread_pool.shutdown()
        for process in self.processes:
            with suppress(OSError):
                process.communicate()
