"""Sweeps on a real Dask scheduler with two worker processes, all on loopback."""

import ctypes
import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

import qmaze
from qmaze.sweeps import dask_executor
from tests.helpers.sweep_results import read_sweep_results

pytestmark = pytest.mark.skipif(
    sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version"),
    reason="Dask hangs while measuring the clock resolution under Wine",
)

# By default, Dask finds the local IP address by looking up the route to a public address.
LAUNCH = """
from distributed.cli.dask_{} import main
from distributed.comm.inproc import global_manager
global_manager._ip = "127.0.0.1"
main()
"""
LOOPBACK = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"


# Code that makes `import qmaze` fail, gives qmaze another version, or undoes either.
WITHOUT_QMAZE = "import sys; sys.modules['qmaze'] = None"
OTHER_VERSION = "import qmaze; qmaze.__version__ = '0.0.1'"
OTHER_PYTHON = "import platform; platform.python_version_tuple = lambda: ('3', '99', '0')"
RESTORE = "import importlib, platform, sys; del sys.modules['qmaze']; importlib.reload(platform)"


def test_dask_sweep_worker_failures_match_local_results(monkeypatch):
    from distributed import Client

    def start_process(role, arguments, directory, prelude=""):
        Path(directory).mkdir()
        script = prelude + LAUNCH.format(role)
        command = [sys.executable, "-c", script, *f"{LOOPBACK} {arguments}".split()]
        process = stack.enter_context(
            subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL)
        )
        stack.callback(process.kill)
        return process

    # The maze file is not in the workers' working directories.
    Path("maze.txt").write_text("S..#\n.#..\n...G\n")
    sweep_options = {
        "vary": {"epsilon": [0.1, 0.4]},
        "episodes": 8,
        "step_reward": -0.1,
        "seeds": 40,
    }
    with ExitStack() as stack:
        options = "--port 0 --scheduler-file found.json"
        scheduler = start_process("scheduler", options, "scheduler", WITHOUT_QMAZE)
        scheduler_file, deadline = Path("scheduler/found.json"), time.monotonic() + 60
        while not (scheduler_file.exists() and scheduler_file.read_text().strip().endswith("}")):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        address = json.loads(scheduler_file.read_text())["address"]
        options = f"{address} --nthreads 1 --no-nanny --local-directory ."
        workers = [start_process("worker", options, directory) for directory in ("one", "two")]
        with Client(address) as client:
            client.wait_for_workers(2, timeout=60)
        for process in (scheduler, *workers):
            sockets = psutil.Process(process.pid).net_connections()
            assert {connection.laddr.ip for connection in sockets} == {"127.0.0.1"}

        def make_kill_callback(process):
            def on_progress(completed_count, total_count):
                if total_count // 4 <= completed_count < total_count:
                    process.kill()
                    process.wait()

            return on_progress

        on_progress = make_kill_callback(workers[0])
        qmaze.sweep(
            "maze.txt", output="remote", scheduler=address, progress=on_progress, **sweep_options
        )
        assert workers[0].returncode is not None
        qmaze.sweep("maze.txt", output="local", **sweep_options)
        assert read_sweep_results("remote") == read_sweep_results("local")

        # Modifying a worker during the sweep simulates a mismatched worker that joins late.
        with Client(address) as client:
            for change, message in [
                (OTHER_VERSION, "qmaze 0.0.1"),
                (WITHOUT_QMAZE, "no qmaze"),
                (OTHER_PYTHON, "Python 3.99"),
            ]:

                def modify_workers(completed_count, total_count, change=change):
                    client.run(lambda: exec(change, {}))

                expected = rf"The worker tcp://127.0.0.1:\d+ has {message}\."
                for progress in modify_workers, None:
                    with pytest.raises(qmaze.InputError, match=expected):
                        qmaze.sweep(
                            "maze.txt", scheduler=address, progress=progress, **sweep_options
                        )
                client.run(lambda: exec(RESTORE, {}))

        monkeypatch.setattr(dask_executor, "CONNECT_TIMEOUT_SECONDS", 1)
        on_progress = make_kill_callback(scheduler)
        with pytest.raises(ConnectionError, match="Lost the connection to the scheduler"):
            qmaze.sweep(
                "maze.txt", output="cut", scheduler=address, progress=on_progress, **sweep_options
            )
    qmaze.sweep("maze.txt", output="cut", **sweep_options)
    assert read_sweep_results("cut") == read_sweep_results("local")


def test_dask_sweep_unavailable_scheduler_reports_cause(cli, monkeypatch):
    monkeypatch.setattr(dask_executor, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        result = cli("sweep sample:diamond -o out --scheduler", address)
        assert result.code == 1 and "Cannot connect to a Dask scheduler" in result.err
        result = cli("sweep sample:diamond -o out --scheduler", address.replace("tcp", "what"))
        assert result.code == 2 and "tcp://HOST:PORT" in result.err
        monkeypatch.setitem(sys.modules, "distributed", None)
        result = cli("sweep sample:diamond -o out --scheduler", address)
        assert result.code == 2 and "pip install distributed" in result.err
    assert not Path("out").exists()
