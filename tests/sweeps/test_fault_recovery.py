"""After any failure, a resumed sweep has the same results as an uninterrupted one."""

import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest

import qmaze
from qmaze.sweeps import batch, dispatcher
from qmaze.utils.option_names import format_option
from tests.helpers.sweep_results import read_sweep_results

# -0.1 is inexact in binary, so any change in summation order changes the results.
SWEEP = "sweep sample:diamond --episodes 8 --step-reward -0.1 --vary epsilon=0.1,0.4 -q"
requires_posix = pytest.mark.skipif(
    sys.platform == "win32", reason="needs signals or resource limits"
)


def read_journal_rows(directory):
    """Return the journal's rows. They include timings, so a repeated batch would differ."""
    path = Path(directory, "journal.sqlite")
    with closing(sqlite3.connect(path)) as database:
        return set(database.execute("SELECT * FROM rows"))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def wait_for_batches(directory):
    """Block until the journal's write-ahead log exceeds 200 kB."""
    log = Path(directory, "journal.sqlite-wal")
    wait_until(lambda: log.exists() and log.stat().st_size > 200_000)


def test_sweep_any_jobs_or_extension_gives_same_results(cli):
    cli(SWEEP, "--seeds 45 --jobs 1 -o whole")
    cli(SWEEP, "--seeds 11 --jobs 3 -o grown")
    before = read_journal_rows("grown")
    cli(SWEEP, "--seeds 45 --jobs 2 -o grown")
    assert before < read_journal_rows("grown")
    assert read_sweep_results("grown") == read_sweep_results("whole")
    assert cli(SWEEP, "--seeds 5 -o grown").code == 0
    assert read_sweep_results("grown") == read_sweep_results("whole")


def test_sweep_random_kills_resume_with_same_results(cli, spawn):
    # Many combinations make many batches, so the sweep cannot finish before a kill.
    sweep = f"{SWEEP} --vary alpha=0.1..1/30 --seeds 8"
    rng, stored_rows = random.Random(1), set()
    for _ in range(3):
        process = spawn(sweep, "-j2 -o killed")
        wait_for_batches("killed")
        time.sleep(rng.uniform(0, 0.03))
        process.kill()
        process.communicate(timeout=60)  # returns only after the workers have also exited
        assert stored_rows < (stored_rows := read_journal_rows("killed"))
    assert cli(sweep, "-o killed").code == cli(sweep, "-o whole").code == 0
    assert stored_rows <= read_journal_rows("killed")
    assert read_sweep_results("killed") == read_sweep_results("whole")


@requires_posix
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_sweep_signal_saves_finished_runs(cli, spawn, signal_number):
    process = spawn(SWEEP, "--seeds 1000000 -j1 -o out", start_new_session=True)
    wait_for_batches("out")
    assert "Another sweep is running" in cli(SWEEP, "-o out").err
    os.killpg(process.pid, signal_number)
    assert process.communicate(timeout=60) == (b"", b"")
    assert process.returncode == 128 + signal_number
    sweep = qmaze.load_sweep("out")
    assert 0 < sum(summary.runs for summary in sweep.summaries) == len(list(sweep.rows()))


def test_sweep_failed_run_is_reported_and_retried(cli, monkeypatch):
    batch_class = dispatcher.Batch

    def make_corrupt_batch(problem, overrides, seeds, *rest):
        return batch_class(
            b"" if 5 in seeds and overrides["epsilon"] == 0.4 else problem, overrides, seeds, *rest
        )

    with monkeypatch.context() as patch:
        patch.setattr(dispatcher, "Batch", make_corrupt_batch)
        result = cli(SWEEP.removesuffix("-q"), "--seeds 8 -j1 -o out")
    assert result.code == 3 and "epsilon 0.4, seed 5): EOFError" in result.err
    statuses = [row["status"] for row in qmaze.load_sweep("out").rows()]
    assert statuses == ["done"] * 13 + ["failed"] + ["done"] * 2
    assert cli(SWEEP, "--seeds 8 -o out").code == cli(SWEEP, "--seeds 8 -o whole").code == 0
    assert read_sweep_results("out") == read_sweep_results("whole")


def test_sweep_python_caller_worker_error_names_argument(monkeypatch):
    def record_batch(*fields):
        batches.append(batch.Batch(*fields))
        return batches[-1]

    batches = []
    monkeypatch.setattr(dispatcher, "Batch", record_batch)
    qmaze.sweep("sample:diamond", episodes=1, seeds=1)
    monkeypatch.setattr(batch, "train_batch", lambda _: format_option("max_steps", 80))
    assert batch.run_batch(batches[0]) == "max_steps=80"
    assert batch.run_batch(batches[0]._replace(is_api_call=False)) == "--max-steps 80"


def test_acquire_pipes_standard_stream_use_leaves_pipes_intact():
    script = """
import os
from qmaze.sweeps.worker import acquire_pipes
requests, replies = acquire_pipes()
os.write(1, b"stray" + os.read(0, 100))
replies.write(requests.read())
replies.flush()
"""
    sent = b"\r\n\x1a\n"
    process = subprocess.run([sys.executable, "-c", script], input=sent, capture_output=True)
    assert (process.stdout, process.stderr) == (sent, b"stray")


def test_sweep_killed_worker_is_replaced():
    existing_children, killed = psutil.Process().children(), []

    def kill_worker(done, total):
        if done and not killed:
            killed.extend(set(psutil.Process().children()) - set(existing_children))
            killed[0].kill()

    sweep = qmaze.sweep("sample:diamond", episodes=8, seeds=30, jobs=1, progress=kill_worker)
    statuses = [row["status"] for row in sweep.rows()]
    assert killed and len(statuses) == 30 and statuses.count("done") >= 29


def test_sweep_mismatched_directory_is_rejected(cli):
    Path("maze.txt").write_text("S.G\n")
    cli("sweep maze.txt --vary alpha=0.5,1 --seeds 1 -o out")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    for arguments, message in [
        ("maze.txt --vary alpha=0.5", "it varies alpha=0.5,1"),
        ("maze.txt --vary alpha=0.5,1 --gamma 0.5", "its gamma is 0.9, not 0.5"),
        ("maze.txt --vary alpha=0.5,1 --seed 3", "its first seed is 0"),
        ("maze.txt --vary alpha=0.5,1 --start 0,1", "its mazes (maze.txt)"),
    ]:
        result = cli("sweep -o out", arguments)
        assert result.code == 2 and message in result.err
    assert before == {path: path.read_bytes() for path in Path("out").iterdir()}

    Path("out/journal.sqlite").write_bytes(b"invalid" * 100)
    assert "corrupt" in cli("sweep maze.txt --vary alpha=0.5,1 -o out").err


def test_sweep_unrelated_files_are_preserved(cli):
    Path("results.csv").write_text("mine")
    assert cli(SWEEP, "-o .").code == cli(SWEEP, "-o results.csv").code == 2
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


@requires_posix
@pytest.mark.parametrize("file_size_limit", [1000, 150_000])
def test_sweep_full_disk_keeps_results(cli, spawn, file_size_limit):
    import resource

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_size_limit, file_size_limit))

    cli(SWEEP, "--seeds 2 -o out")
    before = read_sweep_results("out")
    process = spawn(SWEEP, "--seeds 60 -o out", preexec_fn=limit_files)
    assert b"rerun the command to resume" in process.communicate(timeout=60)[1]
    assert process.returncode == 1 and read_sweep_results("out") == before
    assert cli(SWEEP, "--seeds 60 -o out").code == cli(SWEEP, "--seeds 60 -o whole").code == 0
    assert read_sweep_results("out") == read_sweep_results("whole")


def test_sweep_read_only_directory_fails_before_training(cli, monkeypatch):
    def raise_permission_error(*_, **__):  # chmod has no effect for root, or on Windows directories
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "touch", raise_permission_error)
    result = cli(SWEEP, "--seeds 1000000 -o out")
    assert result.code == 1 and "Permission denied" in result.err
    assert not Path("out").exists()
