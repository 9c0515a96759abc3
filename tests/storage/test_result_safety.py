"""Saved results survive concurrent runs, edits and signals."""

import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import qmaze
from qmaze.storage.run_writer import RunWriter

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs sh and POSIX signals")


def read_seeds():
    return {path.name: qmaze.load_run(path).settings["seed"] for path in Path().glob("*.npy")}


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_resumed_run_after_concurrent_save_keeps_both_results(cli, has_checkpoint):
    cli("train sample:diamond --seed 1")
    writer, resumed_run = RunWriter("q.npy"), qmaze.load_run("q.npy")
    if has_checkpoint:
        writer.save(resumed_run)
    cli("train sample:diamond --seed 2")
    writer.save(resumed_run)
    writer.save(resumed_run)
    assert read_seeds() == {"q.1.npy": 1, "q.2.npy": 2, "q.npy": 1}
    assert writer.backup_path == Path("q.2.npy")


@pytest.mark.parametrize("role", ["episodes", "path"])
def test_save_with_edited_sidecar_keeps_backup(cli, role):
    for seed in (1, 2):
        cli("train sample:diamond -o run.npy --seed", seed)
    assert len(list(Path().iterdir())) == 3
    sidecar = Path(f"run.{role}.csv")
    edited_content = sidecar.read_bytes() + b"a comment\n"
    sidecar.write_bytes(edited_content)
    result = cli("train sample:diamond -o run.npy --seed 3")
    assert f"run.{role}.1.csv" in result.err
    assert Path(f"run.{role}.1.csv").read_bytes() == edited_content
    assert read_seeds() == {"run.npy": 3} and len(list(Path().iterdir())) == 4


@posix_only
@pytest.mark.parametrize("name", ["a $HOME.npy", "a;b.npy", "it's.npy", "(1)&*.npy", 'a"b.npy'])
def test_resume_command_with_shell_characters_preserves_name(cli, name):
    result = cli("train sample:diamond --step-budget 100 -o", [name])
    command = " ".join(result.err.split()).partition("To train for longer: ")[2]
    output = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {command}"], text=True)
    assert output.splitlines() == ["qmaze", "train", "--resume", name]


INFINITE_RULE = """
import qmaze

@qmaze.rule
def spin(agent, state, action, reward, next_state):
    print("looping")
    while agent.q[state, action] < 1e300:
        agent.q[state, action] = -abs(agent.q[state, action]) / 2 - 1
"""
LAUNCHER = """
from qmaze.cli import main, signals
signals.SHUTDOWN_TIMEOUT_SECONDS = 0.2
main.main()
"""


@posix_only
@pytest.mark.parametrize("signal_numbers", [[signal.SIGTERM], [signal.SIGINT, signal.SIGINT]])
def test_train_with_infinite_rule_exits_on_signal(cli, write, signal_numbers):
    cli("train sample:diamond --seed 1")
    expected_files = {path: path.read_bytes() for path in Path().glob("q.*")}
    arguments = shlex.split(f"train sample:diamond --algorithm {write('r.py', INFINITE_RULE)}:spin")
    command = [sys.executable, "-u", "-c", LAUNCHER, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"looping\n"
            for signal_number in signal_numbers:
                with pytest.raises(subprocess.TimeoutExpired):
                    process.wait(0.3)  # two pending signals of one kind would be merged
                process.send_signal(signal_number)
            assert b"infinite loop" in process.communicate(timeout=20)[1]
        finally:
            process.kill()
    assert process.returncode == 128 + signal_numbers[-1]
    assert {path: path.read_bytes() for path in Path().glob("q.*")} == expected_files
