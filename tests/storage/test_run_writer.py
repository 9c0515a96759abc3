"""Saving with locked files, stale locks and concurrent runs."""

import errno
import json
import os
import sys
from pathlib import Path

import pytest

import qmaze

RUN_FILES = ["q.episodes.csv", "q.npy", "q.path.csv"]


def read_directory():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def read_seed(name):
    return qmaze.load_run(name).settings["seed"]


@pytest.mark.parametrize("name", RUN_FILES)
@pytest.mark.parametrize("options", ["", "-o q.npy", "--json"])
def test_train_locked_output_saves_under_numbered_name(cli, keep_file_open, name, options):
    cli("train sample:diamond --seed 1")
    before = read_directory()
    with keep_file_open(name):
        result = cli("train sample:diamond --seed 2 -q", options)
    assert result.code == 0 and "Saved as q.1.npy" in result.err
    assert before.items() <= read_directory().items()
    assert read_directory().keys() - before.keys() == {
        "q.1.episodes.csv",
        "q.1.npy",
        "q.1.path.csv",
    }
    assert read_seed("q.1.npy") == 2


def test_save_run_locked_output_returns_actual_name(keep_file_open):
    run = qmaze.train("sample:diamond")
    qmaze.save_run(run, "alpha0.1")
    with keep_file_open("alpha0.1.path.csv"):
        assert qmaze.save_run(run, "alpha0.1")["table"] == "alpha0.1.1.npy"


def test_writer_fallback_checkpoints_share_name_until_unlocked(keep_file_open):
    from qmaze.storage.run_writer import RunWriter

    first, second = (qmaze.train("sample:diamond", seed=seed) for seed in (1, 2))
    writer = RunWriter("q.npy")
    writer.save(first)
    with keep_file_open("q.episodes.csv"):
        assert [writer.save(first)["table"] for _ in range(2)] == ["q.1.npy"] * 2
    assert writer.save(second)["table"] == "q.npy"
    assert sorted(read_directory()) == RUN_FILES and read_seed("q.npy") == 2


@pytest.mark.parametrize(
    ("command", "name", "fallback_name"),
    [("show q.npy --csv", "a.csv", "a.1.csv"), ("plot q.npy --kind policy -o", "a.svg", "a.1.svg")],
)
def test_export_locked_output_saves_under_numbered_name(
    cli, keep_file_open, command, name, fallback_name
):
    cli("solve sample:diamond")
    cli(command, name)
    with keep_file_open(name):
        result = cli(command, name)
    assert result.code == 0 and fallback_name in result.err and name not in result.out
    assert Path(fallback_name).stat().st_size == Path(name).stat().st_size


def test_train_json_reports_file_that_later_runs_keep(cli, monkeypatch):
    monkeypatch.setattr("qmaze.cli.train.CHECKPOINT_INTERVAL_SECONDS", -1)
    reported_files = {}
    for seed, options in enumerate(["", "--json", "--json", "", "--json"]):
        result = cli("train sample:diamond --episodes 5 --seed", seed, options)
        assert read_seed("q.npy") == seed
        if options:
            reported_files[seed] = result.json["files"]["table"]
    assert reported_files == {1: "q.2.npy", 2: "q.3.npy", 4: "q.5.npy"}
    assert [read_seed(path) for path in sorted(Path().glob("*.npy"))] == [0, 1, 2, 3, 4, 4]
    Path("q.npy").write_bytes(b"from another program")
    assert read_seed("q.5.npy") == 4


def test_train_concurrent_json_reports_name_own_files(spawn):
    processes = [spawn("train sample:diamond --json --seed", seed) for seed in range(3)]
    reports = [json.loads(process.communicate()[0]) for process in processes]
    assert [read_seed(report["files"]["table"]) for report in reports] == [0, 1, 2]


def test_output_path_with_trailing_slash_is_directory(cli):
    for seed in (1, 2):
        assert cli("train sample:diamond -o runs/ --seed", seed).code == 0
    assert (read_seed("runs/q.1.npy"), read_seed("runs/q.npy")) == (1, 2)
    for command in ("generate 5x5 -o", "show runs/q.npy --csv"):
        result = cli(command, "new/")
        assert result.code == 2 and "is a directory" in result.err
    assert not Path("new").exists()


def test_save_with_stale_lock_succeeds(cli, monkeypatch):
    monkeypatch.setattr("qmaze.storage.run_writer.STALE_LOCK_SECONDS", 0.05)
    Path(".qmaze.saving").touch()
    assert cli("train sample:diamond").code == 0
    assert sorted(read_directory()) == RUN_FILES


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fcntl")
def test_save_without_lock_support_succeeds(cli, monkeypatch):
    def raise_lock_error(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", raise_lock_error)
    monkeypatch.setattr("fcntl.lockf", raise_lock_error)
    for seed in (1, 2):
        assert cli("train sample:diamond --seed", seed).code == 0
    assert (read_seed("q.1.npy"), read_seed("q.npy")) == (1, 2)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_cli_unwritable_stream_exits_without_traceback(spawn):
    environment = {"PYTHONUNBUFFERED": ""}
    with Path("/dev/full").open("wb") as full_device:
        process = spawn("--help", stdout=full_device, env=environment)
        assert process.communicate()[1] == b"Error: No space left on device.\n"
        assert process.returncode == 1
        assert spawn("path missing.npy", stderr=full_device, env=environment).wait() == 2
    closed_process = spawn("solve sample:4x3", preexec_fn=lambda: os.close(1))
    assert (closed_process.communicate()[1], closed_process.returncode) == (b"", 0)
