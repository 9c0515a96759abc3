"""Run files are written atomically, and corruption is detected on loading."""

import contextlib
import errno
import io
import json
import os
import random
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import qmaze
from qmaze.storage import records

requires_resource_limits = pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
LONG_TRAIN_COMMAND = (
    "train sample:medium --alpha 0.01 --epsilon 1 --max-steps 100000 --episodes 1e7"
)


def list_file_names():
    return sorted(path.name for path in Path().iterdir())


def test_save_default_output_backs_up_previous_files(cli):
    cli("train sample:diamond")
    before = [Path(name).read_bytes() for name in list_file_names()]
    assert "q.1.npy" in cli("solve sample:4x3").err
    assert [
        Path(f"q.1.{suffix}").read_bytes() for suffix in ("episodes.csv", "npy", "path.csv")
    ] == before
    assert not Path("q.episodes.csv").exists()


def test_save_foreign_file_requires_force(cli, write):
    cli("train sample:loops -o a.npy")
    assert cli("train sample:loops -o a.npy --step-budget 5").code == 3
    assert list_file_names() == ["a.episodes.csv", "a.npy"]
    np.save("foreign.npy", np.full((25, 4), 0.5))
    assert "--force" in cli("train sample:diamond -o foreign.npy").err
    assert cli("train sample:diamond -o foreign.npy --force").code == 0
    assert "CSV files of a.npy" in cli("train sample:diamond -o a").err
    write("b.path.csv", "my notes")
    assert cli("train sample:diamond -o b.npy").code == 2
    for name, text in (
        ("maze.txt", "S.G"),
        ("config.yaml", "alpha: 1"),
        ("sweep.yaml", "seeds: 3"),
    ):
        assert "never overwrites" in cli("train sample:diamond --force -o", write(name, text)).err
        assert Path(name).read_text() == text


def test_run_file_records_load_with_numpy(cli):
    cli("train sample:three-states --seed 1")
    with Path("q.npy").open("rb") as stream:
        table, header = np.load(stream), json.loads(np.load(stream).tobytes())
    assert table.shape == (3, 2)
    assert (header["version"], header["settings"]["seed"]) == (3, 1)


@pytest.mark.filterwarnings("ignore:Data type alias")
def test_load_run_truncation_or_bit_flip_is_detected_or_harmless(write):
    run = qmaze.train("sample:three-states", algorithm="dyna-q", episodes=3, seed=1)
    qmaze.save_run(run, "good.npy")
    content, rng, rejected_count = Path("good.npy").read_bytes(), random.Random(1), 0
    for length in range(0, len(content), 37):
        with pytest.raises(qmaze.InputError, match=r"bad\.npy"):
            qmaze.load_run(write("bad.npy", content[:length]))
    for _ in range(500):
        corrupted = bytearray(content)
        corrupted[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
        try:
            loaded = qmaze.load_run(write("bad.npy", bytes(corrupted)))
            assert (loaded.q == run.q).all() and loaded.settings == run.settings
            qmaze.resume(loaded, episodes=1)
        except qmaze.InputError:
            rejected_count += 1
    assert rejected_count > 200


@pytest.mark.parametrize(
    "algorithm", ["q-lambda", "prioritized-sweeping", "dyna-q", "explore-sweep"]
)
def test_resume_tampered_checkpoint_never_indexes_out_of_range(algorithm, monkeypatch):
    # In the interpreter, an index out of range is an IndexError, which fails this test.
    monkeypatch.setattr("qmaze.jit.kernels.COMPILED_KERNELS", {})
    monkeypatch.setattr("qmaze.training.runner.COMPILE_UPDATE_THRESHOLD", 10**18)
    run = qmaze.train("sample:diamond", algorithm=algorithm, episodes=2, seed=1)
    rejected_count = 0
    for key, array in run.checkpoint.items():
        for value in (
            (-3, 0, 5, 10**6) if array.dtype.kind == "i" and key not in run.settings else ()
        ):
            changed = array.copy()
            changed.flat[0 if key != "loop.position" else 1] = value
            try:
                qmaze.resume(replace(run, checkpoint=run.checkpoint | {key: changed}), episodes=1)
            except qmaze.InputError:
                rejected_count += 1
    assert rejected_count >= 4


@pytest.mark.parametrize("invalid_stats", [{"train_seconds": None}, {"steps": None}])
def test_load_run_invalid_stats_type_is_rejected(cli, invalid_stats):
    run = qmaze.train("sample:diamond", seed=1)
    qmaze.save_run(replace(run, cost=run.cost._replace(**invalid_stats)), "q.npy")
    assert "corrupt" in cli("train --resume q.npy").err


def test_load_run_newer_version_suggests_upgrade(cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(records, "FORMAT_VERSION", 4)
        cli("solve sample:diamond")
    result = cli("path q.npy")
    assert result.code == 2 and "version 4" in result.err and "Upgrade" in result.err


@pytest.mark.parametrize("shape", [(10**12, 4), (10**6, 4), (-1, 4)])
def test_load_run_invalid_header_shape_is_rejected(cli, write, shape):
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        stream, {"descr": "<f8", "fortran_order": False, "shape": shape}
    )
    result = cli("path", write("q.npy", stream.getvalue()))
    assert result.code == 2 and "cannot be read" in result.err


@requires_resource_limits
def test_save_on_full_disk_keeps_previous_files(cli, spawn):
    import resource

    cli("train sample:diamond")
    before = {name: Path(name).read_bytes() for name in list_file_names()}
    limited_process = spawn(
        "train sample:diamond -c sample:textbook",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)),
    )
    error = limited_process.communicate()[1]
    assert (
        limited_process.returncode == 1
        and b": File too large" in error
        and b"Traceback" not in error
    )
    assert {name: Path(name).read_bytes() for name in list_file_names()} == before


def test_train_read_only_directory_fails_before_training(cli, monkeypatch):
    def raise_permission_error(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(Path, "touch", raise_permission_error)
    monkeypatch.setattr(
        "qmaze.training.trainer.Trainer.run_chunk", lambda *_: pytest.fail("training started")
    )
    assert cli("train sample:diamond -o out/q.npy")[::2] == (
        1,
        f"Error: {Path('out/q.npy')}: Permission denied.\n",
    )


def test_train_closed_pipe_still_saves(spawn):
    process = spawn("train sample:4x3 --slip 0 --episodes 20000 --every 1")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert qmaze.load_run("q.npy").cost.episodes == 20000


def test_train_checkpoints_overwrite_only_own_file(cli, monkeypatch):
    cli("solve sample:diamond")
    saves, save = [], qmaze.storage.run_writer.RunWriter.save
    monkeypatch.setattr("qmaze.cli.train.CHECKPOINT_INTERVAL_SECONDS", -1)
    monkeypatch.setattr(
        "qmaze.storage.run_writer.RunWriter.save",
        lambda self, run: saves.append(run.status) or save(self, run),
    )
    cli("train sample:4x3 --episodes 30")
    assert saves.count("interrupted") > 1 and saves[-1] == "done"
    assert [name for name in list_file_names() if name.endswith("npy")] == ["q.1.npy", "q.npy"]
    assert qmaze.load_run("q.1.npy").origin == "solve"


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_train_signal_saves_resumable_run(cli, signal_number):
    # The process signals itself, so that the signal always arrives during training.
    script = f"""
import signal
from qmaze.cli.main import run_cli
from qmaze.training.trainer import Trainer
run_chunk = Trainer.run_chunk
def run_chunk_and_signal(self, *arguments):
    run_chunk(self, *arguments)
    if self.step_count > 1000:
        signal.raise_signal({int(signal_number)})
Trainer.run_chunk = run_chunk_and_signal
run_cli("{LONG_TRAIN_COMMAND}".split())
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 128 + signal_number and "--resume q.npy" in process.stderr
    steps = qmaze.load_run("q.npy").cost.steps
    assert cli("train --resume q.npy --episodes 1 --json").json["steps"] > steps > 1000


def test_interrupt_handler_signal_in_finalizer_stops_compilation():
    script = """
import signal, time
from qmaze.jit import kernels
from qmaze.cli.signals import InterruptHandler
class Finalizer:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)
with InterruptHandler() as handler:
    kernels.COMPILE_IN_PROGRESS.set()
    try:
        Finalizer()
        for _ in range(1000):
            time.sleep(0.01)
    except KeyboardInterrupt:
        print("stopped", handler.exit_code)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.stdout, process.stderr) == ("stopped 143\n", "")


def test_resume_keeps_settings_and_output_path(cli):
    cli("train sample:diamond -c sample:textbook --episodes 20")
    assert "keeps its settings" in cli("train --resume q.npy --alpha 0.5").err
    assert cli("train --resume q.npy --episodes 5 -o more.npy --json").json["episodes"] == 25
    assert cli("train --resume q.npy --episodes 7 --json").json["episodes"] == 27
    assert [name for name in list_file_names() if name.endswith("npy")] == ["more.npy", "q.npy"]


def test_save_crash_at_any_rename_leaves_consistent_files(cli, monkeypatch):
    class Crash(BaseException):
        pass

    def make_crashing_rename(original, remaining_calls):
        def rename(self, target):
            if next(remaining_calls, None) is None:
                raise Crash
            return original(self, target)

        return rename

    for rename_count in range(8):
        Path(str(rename_count)).mkdir()
        with contextlib.chdir(str(rename_count)):
            cli("train sample:diamond --seed 1")
            remaining_calls = iter(range(rename_count))
            with monkeypatch.context() as patch, contextlib.suppress(Crash):
                for name in ("rename", "replace"):
                    patch.setattr(
                        Path, name, make_crashing_rename(getattr(Path, name), remaining_calls)
                    )
                cli("train sample:4x3 --seed 2")
            runs = {path.stem: qmaze.load_run(path) for path in Path().glob("*.npy")}
            assert 1 in [run.settings["seed"] for run in runs.values()]
            for stem, run in runs.items():
                if (path := Path(f"{stem}.path.csv")).exists():
                    assert len(path.read_text().splitlines()) == run.moves + 2


@pytest.mark.parametrize("output", ["", "-o q.npy"])
def test_train_twenty_concurrent_processes_keep_all_results(spawn, output, tmp_path_factory):
    # The second command has enough steps to be compiled even with an empty cache.
    arguments = "--episodes 20 sample:diamond" if output else "--steps 1100000 sample:large"
    env = {"QMAZE_CACHE": str(tmp_path_factory.mktemp("cold"))}
    processes = [spawn(f"train {arguments}", output, "--seed", seed, env=env) for seed in range(20)]
    errors = [process.communicate()[1] for process in processes]
    assert [process.returncode for process in processes] == [0] * 20
    assert sum(b"Compiling" in error for error in errors) == (0 if output else 1)
    runs = {path.stem: qmaze.load_run(path) for path in Path().glob("*.npy")}
    # With -o, a run replaces only a file that already existed when the run started.
    seed_count = len({run.settings["seed"] for run in runs.values()})
    assert 1 <= seed_count == len(runs) if output else seed_count == 20
    for stem, run in runs.items():
        saved = np.loadtxt(f"{stem}.episodes.csv", delimiter=",", skiprows=1, usecols=2)
        assert saved.tolist() == run.log.steps.tolist()


def test_compile_cache_corrupt_or_unwritable_recompiles(tmp_path, write):
    script = """
import logging, qmaze
logging.basicConfig(level="INFO")
print(qmaze.generate(1, 1_000_001, seed=1).cells.sum())
"""

    def is_compiling(cache):
        env = os.environ | {"QMAZE_CACHE": str(cache)}
        process = subprocess.run([sys.executable, "-c", script], capture_output=True, env=env)
        assert process.stdout.strip() == b"2", process.stderr
        return b"Compiling" in process.stderr

    assert is_compiling(tmp_path / "cache")
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:-200])
    assert is_compiling(tmp_path / "cache")
    assert not is_compiling(tmp_path / "cache")
    assert is_compiling(write("a file", ""))
