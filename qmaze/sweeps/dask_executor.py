"""A batch executor for Dask clusters. Workers need no shared file system."""

import logging
import pickle
import platform
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from qmaze.errors import InputError
from qmaze.sweeps.batch import Batch, BatchResult
from qmaze.sweeps.executor import BatchError
from qmaze.utils.option_names import format_option
from qmaze.utils.optional_dependencies import import_optional
from qmaze.version import __version__

CONNECT_TIMEOUT_SECONDS = 10


# The worker's entry point is sent as source text, because bytecode crashes other Python versions.
# The batch is sent as bytes and unpickled only if the Python and qmaze versions match. The
# scheduler therefore does not need qmaze, and workers that join late are also checked.
WORKER_SOURCE = """
def run(batch, expected_versions):
    import pickle, platform, distributed

    worker = distributed.get_worker().address if batch else ""
    try:
        from qmaze import __version__ as version
    except Exception:
        version = None
    versions = ".".join(platform.python_version_tuple()[:2]), version
    if batch is None or versions != expected_versions:
        return versions, worker, b""
    from qmaze.sweeps.batch import run_batch

    return versions, worker, pickle.dumps(run_batch(pickle.loads(batch)))
"""
PYTHON_VERSION = ".".join(platform.python_version_tuple()[:2])


def make_remote_task(batch: bytes | None) -> partial[Any]:
    """Return a task that yields a worker's (Python, qmaze) versions, address and pickled result."""
    namespace = {"source": WORKER_SOURCE, "arguments": (batch, (PYTHON_VERSION, __version__))}
    return partial(eval, "exec(source, globals()) or run(*arguments)", namespace)


def require_same_version(worker: str, versions: tuple[str, str | None]) -> None:
    """Raise `InputError` unless `worker` has this process's Python and qmaze `versions`."""
    python_version, version = versions
    if python_version != PYTHON_VERSION:
        raise InputError(
            f"The worker {worker} has Python {python_version}. Run it on Python {PYTHON_VERSION}."
        )
    if version != __version__:
        installed = f"qmaze {version}" if version else "no qmaze"
        raise InputError(f"The worker {worker} has {installed}. Install {__version__} there.")


class DaskExecutor:
    """A `BatchExecutor` that submits batches to the Dask scheduler at `address`."""

    batch_seconds = 0.5

    def __init__(self, address: str) -> None:
        dask = import_optional("distributed", "cluster", format_option("scheduler"))
        self.address = address
        try:
            self.client = dask.Client(
                address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False
            )
        except ValueError, TypeError, AssertionError:
            raise InputError(
                f"{address} is not a scheduler address. Use tcp://HOST:PORT."
            ) from None
        except OSError:
            raise ConnectionError(f"Cannot connect to a Dask scheduler at {address}") from None
        try:
            self.refresh_thread_count()
            with self.translate_connection_errors():
                replies = self.client.run(make_remote_task(None))
            for worker, (versions, _, _) in replies.items():
                require_same_version(worker, versions)
        except BaseException:
            self.close()
            raise
        if not self.thread_count:
            logging.getLogger("qmaze").warning(f"Waiting for a worker to join {self.address}.")

    def refresh_thread_count(self) -> None:
        with self.translate_connection_errors():
            self.thread_count: int = sum(self.client.nthreads().values())
        self.last_refresh_time = time.monotonic()

    def get_worker_count(self) -> int:
        """Return the cluster's thread count, refreshed every second because clusters resize."""
        if time.monotonic() > self.last_refresh_time + 1:
            self.refresh_thread_count()
        return max(1, self.thread_count)

    def submit(self, batch: Batch) -> Future[BatchResult]:
        future: Future[BatchResult] = Future()

        def forward_result(remote_future: Any) -> None:
            try:
                with self.translate_connection_errors():
                    if remote_future.status == "error":
                        raise BatchError(repr(remote_future.exception()))
                    versions, worker, reply = remote_future.result()
                require_same_version(worker, versions)
                future.set_result(pickle.loads(reply))
            except Exception as error:
                future.set_exception(error)

        with self.translate_connection_errors():
            remote_future = self.client.submit(make_remote_task(pickle.dumps(batch)), pure=False)
            remote_future.add_done_callback(forward_result)
        return future

    @contextmanager
    def translate_connection_errors(self) -> Iterator[None]:
        try:
            if self.client.status != "running":
                raise ConnectionError
            yield
        except CancelledError, OSError:
            raise ConnectionError(
                f"Lost the connection to the scheduler at {self.address}. Finished runs are "
                "saved; rerun the command to resume"
            ) from None

    def close(self) -> None:
        with suppress(OSError):
            self.client.close(timeout=CONNECT_TIMEOUT_SECONDS)
