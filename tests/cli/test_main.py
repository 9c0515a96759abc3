"""Behavior that all commands share."""

import subprocess
import sys
from pathlib import Path

import pytest

import qmaze
from qmaze.cli.plot import get_default_output_path
from qmaze.plotting.options import PlotOptions


@pytest.mark.parametrize(
    ("flag", "expected_text"),
    [("--pit-reward 500", "ends in a pit"), ("--step-reward 50", "never terminates")],
)
def test_commands_warn_when_optimal_policy_avoids_goal(cli, write, flag, expected_text):
    for command in ("train", "solve", "trace"):
        assert expected_text in cli(command, write("4x3.txt", "...G\n.#.H\nS...\n"), flag).err
    for command in ("path", "show", "check"):
        assert expected_text in cli(command, "q.npy").err


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("train blocked.txt", "no goal can be reached"),
        ("train missing.txt", "no such file"),
        ("train sample:diamnd", "Did you mean diamond?"),
        ("train", "Name a maze"),
        ("train sample:diamond --alpha 0", "above 0"),
        ("train sample:diamond --lambda 0.5", "q-lambda, sarsa-lambda"),
        ("train sample:diamond --exploration softmax --epsilon 0.1", "exploration: epsilon-greedy"),
        ("train sample:diamond --learning-rate 0.1 --alpha 0.2", "same setting"),
        ("train sample:diamond -c sample:textbook -c sample:cliff", "one config"),
        ("train sample:diamond --gamma 0", "has the same return"),
        ("train sample:diamond --step-reward 1 --gamma 0.99", "has the same return"),
        ("check blocked.txt --csv grades.csv", "--maze"),
        ("train sample:diamond --episodes 1e9", "10,000,000"),
        ("train sample:three-states --slip 0.1", "mazes only"),
        ("path blocked.txt", "not a run that qmaze saved"),
        ("solve sample:diamond --method valu", "Did you mean value?"),
        ("show sample:diamond --view policy", "not a saved table"),
        ("generate 5000x5000", "4096x4096"),
        ("generate 5by5", "not a size"),
    ],
)
def test_commands_invalid_input_exit_2_and_write_nothing(cli, write, arguments, expected_text):
    write("blocked.txt", "S#G")
    result = cli(arguments)
    assert (result.code, result.out) == (2, "") and expected_text in result.err
    assert [path.name for path in Path().iterdir()] == ["blocked.txt"]


def test_short_commands_do_not_import_numba():
    script = """
import contextlib, sys
from qmaze.cli.main import run_cli
for command in ("train sample:diamond -c sample:textbook", "train sample:small", "path q.npy",
                "--help", "train --help", "--version"):
    with contextlib.suppress(SystemExit):
        run_cli(command.split())
sys.exit(sorted({"numba", "scipy", "matplotlib"} & set(sys.modules)) or None)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert f"qmaze {qmaze.__version__}" in process.stdout and "Settings: learning" in process.stdout


def test_shell_completion_offers_options(spawn):
    env = {
        "_QMAZE_COMPLETE": "complete_bash",
        "COMP_WORDS": "qmaze train --epsilon-mi",
        "COMP_CWORD": "2",
    }
    assert spawn(env=env).communicate()[0].split() == [b"--epsilon-min"]


def test_default_plot_path_derives_from_inputs(cli):
    cli("train sample:diamond --episodes 5")
    assert cli("plot --kind visits").out == "Saved q.visits.png\n"
    assert get_default_output_path(["runs/a.npy"], PlotOptions()) == Path("runs/a.png")
    assert get_default_output_path(["a.npy", "b.npy"], PlotOptions("curve")) == Path(
        "comparison.curve.png"
    )
