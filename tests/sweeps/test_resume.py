"""Resuming in a directory with a legacy format, edited or open files, or no lock support."""

import errno
import shutil
import sys
from pathlib import Path

import pytest

import qmaze
from tests.helpers.sweep_results import read_sweep_results

FIXTURE = Path(__file__).parents[1] / "fixtures" / "v1" / "sweep"
OLD_SWEEP = "sweep sample:diamond --vary algorithm=q-learning,sarsa -j1 --episodes"
SWEEP = "sweep sample:diamond --episodes 3 -j1 -o out --seeds"


def read_files(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


def test_sweep_version_1_directory_moves_old_runs(cli):
    shutil.copytree(FIXTURE, "old")
    assert [summary.label for summary in qmaze.load_sweep("old").ranking()] == [
        "q-learning",
        "sarsa",
    ]
    assert "its episodes is 10, not 11" in cli(OLD_SWEEP, "11 -o old").err
    assert read_files("old") == read_files(FIXTURE)

    result = cli(OLD_SWEEP, "10 --seeds 2 -o old")
    assert result.code == 0 and "version-1" in result.err
    assert read_files("old/version-1") == read_files(FIXTURE)
    assert len(list(qmaze.load_sweep("old").rows())) == 6
    assert "besides 6 from before" in cli(OLD_SWEEP, "10 --seeds 4 -o old").out
    cli(OLD_SWEEP, "10 --seeds 4 -o new")
    assert read_sweep_results("old") == read_sweep_results("new")
    assert next(qmaze.load_sweep("old").rows())["optimal_expected_moves"] == 8


def test_sweep_interrupted_version_1_move_completes(cli):
    shutil.copytree(FIXTURE, "old")
    Path("old/version-1").mkdir()
    Path("old/journal.sqlite").rename("old/version-1/journal.sqlite")
    assert cli(OLD_SWEEP, "10 --seeds 3 -o old").code == 0
    assert read_files("old/version-1") == read_files(FIXTURE)


def test_sweep_edited_files_are_backed_up(cli):
    cli(SWEEP, 1)
    before = read_files("out")
    edited = {name: before[name] + b"# mine\n" for name in ("best.yaml", "summary.csv")}
    for name, content in edited.items():
        Path("out", name).write_bytes(content)
    assert "best.1.yaml" in cli(SWEEP, 2).err
    cli(SWEEP, 3)
    after = read_files("out")
    assert after.keys() - before.keys() == {"best.1.yaml", "summary.1.csv"}
    assert [after["best.1.yaml"], after["summary.1.csv"]] == list(edited.values())
    assert after["best.yaml"] == before["best.yaml"]


def test_sweep_locked_results_file_uses_fallback_name(cli, keep_file_open):
    cli(SWEEP, 1)
    before = read_files("out")
    with keep_file_open("out/results.csv"):
        result = cli(SWEEP, 2)
    assert result.code == 0 and "results.1.csv" in result.err and "results.1.csv" in result.out
    assert read_files("out")["results.csv"] == before["results.csv"]
    assert len(list(qmaze.load_sweep("out").rows())) == 2
    assert "edited" not in cli(SWEEP, 3).err
    assert len(Path("out/results.csv").read_text().splitlines()) == 4


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fcntl")
def test_sweep_without_posix_locks_rejects_second_sweep(cli, monkeypatch):
    def raise_no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    def start_second_sweep(done, total):
        errors.append(cli(SWEEP, 2).err)

    errors = []
    monkeypatch.setattr("fcntl.lockf", raise_no_locks)
    sweep = qmaze.sweep(
        "sample:diamond", episodes=3, seeds=2, output="out", progress=start_second_sweep
    )
    assert len(list(sweep.rows())) == 2
    assert errors and all("journal.sqlite.lock" in error for error in errors)
    assert cli(SWEEP, 3).code == 0
