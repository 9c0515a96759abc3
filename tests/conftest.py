import gc
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

# Set before NumPy is imported: BLAS threads slow down parallel test workers.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest

from qmaze import Algorithm
from qmaze.agents.registry import list_builtin_names, load_builtin_class
from qmaze.cli.main import run_cli

# Numba allocates millions of long-lived objects, which makes frequent collections slow.
gc.set_threshold(200_000, 20, 100)
# All workers share one compile cache, separate from the user's.
os.environ["QMAZE_CACHE"] = str(Path(__file__).parent.parent / ".pytest_cache" / "kernels")
for name in ("COLUMNS", "FORCE_COLOR", "NO_COLOR"):
    os.environ.pop(name, None)


ALGORITHM_CLASSES = {
    name: load_builtin_class("algorithm", name) for name in list_builtin_names("algorithm")
}
ALGORITHMS = [
    name
    for name, cls in ALGORITHM_CLASSES.items()
    if issubclass(cls, Algorithm) and cls.learns_q_values
]
"""The algorithms that learn a table of Q-values."""
POLICY_GRADIENTS = [name for name, cls in ALGORITHM_CLASSES.items() if not cls.learns_q_values]


class CommandResult(NamedTuple):
    """Exit code, stdout and stderr of a CLI invocation."""

    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write():
    """Return a function that writes text or bytes to a file and returns the file name."""

    def write_file(name, content):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return write_file


def split_arguments(arguments):
    """Split strings at whitespace. The items of a list are not split."""
    return [
        str(token)
        for argument in arguments
        for token in (argument if isinstance(argument, list) else str(argument).split())
    ]


@pytest.fixture
def cli(capfd):
    """Run the command in this process, as in cli("train sample:diamond --seed", 1)."""

    def invoke_cli(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            run_cli(split_arguments(arguments))
        return CommandResult(exit_info.value.code or 0, *capfd.readouterr())

    return invoke_cli


@pytest.fixture
def spawn():
    """Run the command in a subprocess. Keywords go to Popen; `env` adds variables."""
    processes = []

    def start_process(*arguments, env=(), **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [sys.executable, "-m", "qmaze", *split_arguments(arguments)]
        processes.append(subprocess.Popen(command, env=os.environ | dict(env), **options))
        return processes[-1]

    yield start_process
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def keep_file_open(monkeypatch):
    """Keep a file open as Excel does, and simulate Windows' refusal to rename or delete it."""

    @contextmanager
    def open_file(name):
        def deny_access(original):
            def call_or_raise(*paths, **options):
                if Path(name).absolute() in [Path(path).absolute() for path in paths]:
                    raise PermissionError(13, "The file is being used by another process", name)
                return original(*paths, **options)

            return call_or_raise

        with Path(name).open("rb"), monkeypatch.context() as patch:
            if sys.platform != "win32":
                for function in ("rename", "replace", "unlink"):
                    patch.setattr(os, function, deny_access(getattr(os, function)))
            yield

    return open_file
