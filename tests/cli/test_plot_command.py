"""`qmaze plot`: output files and argument errors."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import qmaze
from qmaze.plotting import animation

CORRIDOR = "S..G\n"


@pytest.fixture(autouse=True)
def save_runs(write):
    maze = write("corridor.txt", CORRIDOR)
    qmaze.save_run(qmaze.train(maze, episodes=6, epsilon=0.3, q_init=0, seed=1), "q.npy")
    qmaze.save_run(qmaze.solve(maze), "exact.npy")


@pytest.mark.parametrize("name", ["new/a.PNG", "a.svg", "a.pdf"])
def test_plot_overwrites_only_unmodified_output(cli, name):
    path = Path(name)
    assert cli("plot exact.npy -o", name) == (0, f"Saved {path}\n", "")
    original = path.read_bytes()
    if name.endswith("PNG"):
        with Image.open(path) as image:
            image.verify()
    elif name.endswith("svg"):
        assert ElementTree.fromstring(original).tag.endswith("svg")
    else:
        assert original.startswith(b"%PDF")
    assert cli("plot q.npy --kind visits -o", name).code == 0
    assert path.read_bytes() != original

    path.write_bytes(edited := original + b"\n")
    result = cli("plot exact.npy -o", name)
    assert (result.code, path.read_bytes()) == (2, edited) and "--force" in result.err
    assert cli("plot exact.npy --force -o", name).code == 0
    assert path.read_bytes() == original


def test_plot_with_force_never_overwrites_maze(cli):
    Path("maze.png").write_text(CORRIDOR)
    assert "never overwrites" in cli("plot q.npy --force -o maze.png").err
    assert Path("maze.png").read_text() == CORRIDOR


@pytest.mark.parametrize(
    ("source", "expected"),
    [("corridor.txt", "corridor.png"), ("sample:dyna", "dyna.png"), ("m.png", "m.problem.png")],
)
def test_plot_problem_default_output_follows_source_name(cli, source, expected):
    Path("m.png").write_text(CORRIDOR)
    assert cli("plot", source)[:2] == (0, f"Saved {expected}\n")


def test_plot_text_options_reach_figure(cli):
    options = "--title Heading1 --xlabel Across1 --ylabel Up1 --labels Line1"
    assert cli("plot q.npy --y regret -o a.svg", options).code == 0
    svg = Path("a.svg").read_text(encoding="utf-8")
    assert all(text in svg for text in options.split()[1::2])


def test_plot_gif_shows_values_propagating(cli, monkeypatch):
    monkeypatch.setattr(animation, "FRAME_COUNT", 6)
    assert cli("plot q.npy -o a.gif").code == 0
    with Image.open("a.gif") as image:
        assert image.n_frames == 6
        yellow_counts = []
        for frame in (0, 5):
            image.seek(frame)
            red, green, blue = np.asarray(image.convert("RGB")).T
            yellow_counts.append(np.count_nonzero((red > 230) & (green > 210) & (blue < 70)))
    assert yellow_counts[1] > yellow_counts[0] + 5000  # the cell next to the goal
    assert cli("plot q.npy --kind visits -o a.gif").code == 0


def test_plot_gif_of_solver_has_frame_per_iteration(cli):
    cli("solve sample:diamond --sweeps 3 -o q.npy")
    assert cli("plot q.npy -o a.gif").code == 0
    with Image.open("a.gif") as image:
        assert image.n_frames == 4


def test_plot_external_table_requires_maze(cli):
    np.save("external.npy", np.load("q.npy"))
    assert "--maze" in cli("plot external.npy -o a.png").err
    assert cli("plot external.npy q.npy --maze corridor.txt --kind policy -o a.png").code == 0


def test_plot_sweep_directory_saves_figure(cli):
    qmaze.sweep("corridor.txt", episodes=2, seeds=1, jobs=1, output="out")
    assert cli("plot out") == (0, "Saved out.png\n", "")


def test_sweep_record_requires_fixed_length_and_new_directory(cli):
    assert "episodes or steps" in cli("sweep corridor.txt --record return -o out").err
    qmaze.sweep("corridor.txt", episodes=2, seeds=1, jobs=1, output="out")
    assert "records nothing" in cli("sweep corridor.txt --episodes 2 --record error -o out").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("q.npy -o a.jpg", "Use .png, .svg, .pdf, .gif"),
        ("q.npy --kind curves", "Did you mean curve?"),
        ("exact.npy --kind curve", "exact.npy has no completed episodes"),
        ("exact.npy --kind visits", "exact.npy has no visit counts"),
        ("q.npy exact.npy -o a.gif", "one run"),
        ("corridor.txt -o a.gif", "one run"),
        ("corridor.txt --kind policy", "Train or solve it first"),
        ("corridor.txt --labels A", "does not apply"),
        ("gym:Blackjack-v1", "no grid or transition table"),
        ("q.npy --maze corridor.txt", "only to external Q-tables"),
        ("missing.npy", "missing.npy"),
        (".", "no sweep"),
        (". q.npy", "not both"),
        (" ".join(f"{number}.npy" for number in range(13)), "at most 12"),
        ("q.npy exact.npy --labels A", "expected 2 labels, got 1"),
        ("q.npy exact.npy --labels A,A", "distinct"),
        ("q.npy --y rewards", "Did you mean reward?"),
        ("q.npy --x alpa", "Did you mean alpha?"),
        ("q.npy --ylim 5", "LOW..HIGH"),
        ("q.npy --ylim 5..1", "lower bound (5) must be below"),
        ("q.npy --ylim 0..1 --yscale log", "must be positive"),
        ("q.npy --x epsilon --y optimal --xscale log --xlim 0..1", "must be positive"),
        ("exact.npy --x gamma --y error --yscale log", "requires positive values"),
        ("q.npy --y reward --kind policy", "cannot be combined with --kind policy"),
        ("q.npy --y seconds", "against a setting"),
        ("q.npy --kind sweeps", "has no solver iterations"),
        ("exact.npy --y reward", "Try --y residual"),
        ("exact.npy --sweeps 999", "stopped after"),
        ("exact.npy --sweeps two", "Expected integers"),
    ],
)
def test_plot_invalid_arguments_exit_2_without_output(cli, arguments, message):
    result = cli("plot -o a.png", arguments)
    assert result.code == 2 and message in " ".join(result.err.split())
    assert not list(Path().glob("a.*"))


def test_plot_help_does_not_import_matplotlib():
    command = [sys.executable, "-X", "importtime", "-m", "qmaze", "plot", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "qmaze.cli.options" in result.stderr and "matplotlib" not in result.stderr
