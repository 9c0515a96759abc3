"""The live view: frame contents, playback speed, and behavior in a pseudo-terminal."""

import io
import os
import re
import signal
import time

import numpy as np
import pytest
from rich.cells import cell_len

import qmaze
from qmaze.envs.base import NO_LIMIT
from qmaze.tasks.task import build_task
from qmaze.terminal import heatmap
from qmaze.terminal.console import SafeConsole
from qmaze.terminal.live_view import Dashboard, render_sparkline
from qmaze.terminal.playback import parse_speed
from qmaze.training.config_resolver import resolve_config
from qmaze.training.factory import create_trainer
from qmaze.training.trainer import Pause

THIN_WALL_MAZE = "+--+--+\n|S |G |\n+  +  +\n|     |\n+--+--+\n"


def make_trainer(source, **overrides):
    overrides = {"seed": 1, "episodes": 50} | overrides
    return create_trainer(
        resolve_config(build_task(qmaze.load_problem(source), overrides), overrides)
    )


def train_until_step(trainer, steps):
    while trainer.step_count < steps and not trainer.status:
        trainer.run(pause=Pause(steps=steps))
    return trainer


@pytest.fixture
def make_console(monkeypatch):
    def create_console(width, height):
        monkeypatch.setenv("FORCE_COLOR", "1")
        monkeypatch.setenv("TERM", "xterm-256color")
        safe_console = SafeConsole()
        safe_console.size = width, height
        return safe_console

    return create_console


def get_plain_lines(image):
    return ["".join(text for text, _ in line) for line in image.lines]


def test_dashboard_shows_arrows_values_agent_and_counters(make_console):
    trainer = train_until_step(make_trainer("S..G\n", alpha=1.0, gamma=0.9, epsilon=0.0), NO_LIMIT)
    lines = get_plain_lines(Dashboard(trainer, make_console(80, 24)).render("paused"))
    assert lines[1].split("│")[1].split() == ["→", "→", "→", "@"]
    assert lines[2].split("│")[1].split() == ["79.1", "89", "100"]
    frame_text = " ".join(" ".join(lines).split())
    for expected in ("Episode 50 of 50", f"Step {trainer.step_count}", "Return 98 (undiscounted)"):
        assert expected in frame_text


def test_dashboard_agent_pixel_matches_state(make_console):
    trainer, observed = make_trainer("sample:medium", epsilon=0.5), set()
    dashboard = Dashboard(trainer, make_console(80, 24))
    for steps in range(0, 200, 40):
        train_until_step(trainer, steps)
        lines = dashboard.render("").lines
        agent_pixels = [
            (2 * row + half, col)
            for row, line in enumerate(lines)
            for col, (text, style) in enumerate(line)
            for half, color in enumerate(style.split(" on "))
            if text == "▀" and color == heatmap.BACKGROUND_COLORS[heatmap.AGENT]
        ]
        assert agent_pixels == [divmod(trainer.environment.state, 41)]
        observed.update(agent_pixels)
    assert len(observed) > 1


@pytest.mark.parametrize(
    "source", ["sample:cliff", "sample:medium", "sample:three-states", THIN_WALL_MAZE]
)
def test_dashboard_after_resize_fits_terminal(make_console, source):
    safe_console = make_console(80, 24)
    dashboard = Dashboard(train_until_step(make_trainer(source), 30), safe_console)
    for width, height in ((80, 24), (200, 60), (60, 16), (45, 14), (10, 3), (1, 1)):
        safe_console.size = width, height
        lines = get_plain_lines(dashboard.render("paused"))
        assert len(lines) <= height and max(map(cell_len, lines)) <= width
        assert width < 45 or "Step" in "".join(lines)


def test_heatmap_small_terminal_draws_thin_walls_as_pixels(make_console):
    safe_console = make_console(80, 24)
    safe_console.no_color = True
    run = qmaze.solve(THIN_WALL_MAZE)
    image, _ = heatmap.LiveHeatmap(run.problem.maze, safe_console, 5, 5).render(run, 0)
    shape = [re.sub(r"\d", ".", line) for line in get_plain_lines(image)]
    assert shape == ["#####", "#@#G#", "#.#.#", "#...#", "#####"]


@pytest.mark.parametrize("source", ["sample:diamond", "sample:large"])
def test_dashboard_ascii_terminal_renders_ascii(monkeypatch, make_console, source):
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    lines = get_plain_lines(
        Dashboard(train_until_step(make_trainer(source), 500), make_console(80, 24)).render("")
    )
    assert "".join(lines).isascii() and "@" in "".join(lines)


def test_sparkline_averages_all_episodes():
    assert render_sparkline(np.array([0, 0, 2, 4, 7, 7.0]), 3, False) == "▁▄█"
    assert render_sparkline(np.zeros(0), 3, False) == "   "


def test_playback_keys_change_step_rate():
    playback = parse_speed("10")
    assert [playback.take_pending_steps(0.25) for _ in range(4)] == [2, 3, 2, 3]
    for keys, expected_steps in (
        ("+", 20),
        ("--", 5),
        (" ", 0),
        ("nn", 2),
        ("", 0),
        (" ", 5),
        ("f", NO_LIMIT),
    ):
        for key in keys:
            playback.handle_key(key)
        assert playback.take_pending_steps(1) == expected_steps
    accelerating = parse_speed("auto")
    assert [accelerating.take_pending_steps(1.5) for _ in range(3)] == [9, 18, 36]


@pytest.mark.parametrize("flags", ["--speed 0", "--speed nan", "--speed fast", "--watch -q"])
def test_watch_invalid_flags_exit_2(cli, flags):
    result = cli("train sample:diamond", flags)
    assert result.code == 2 and flags.split()[0] in result.err


def test_watch_without_terminal_trains_with_note(cli):
    result = cli("train sample:diamond --watch --json")
    assert result.json["optimal"] and "needs a terminal" in result.err


@pytest.fixture
def pseudo_terminal():
    """A pseudo-terminal: its primary and secondary file descriptors."""
    descriptors = pytest.importorskip("pty").openpty()
    os.set_blocking(descriptors[0], False)
    yield descriptors
    for descriptor in descriptors:
        os.close(descriptor)


def read_until(primary, pattern):
    output, deadline = b"", time.monotonic() + 30
    while not re.search(pattern, re.sub(rb"\x1b\[[\d;]*m", b"", output)):
        assert time.monotonic() < deadline, output
        try:
            output += os.read(primary, 2**16)
        except BlockingIOError:
            time.sleep(0.01)
    return output


@pytest.mark.parametrize("interrupted", [False, True])
def test_watch_in_pseudo_terminal_restores_screen_and_keeps_result(
    spawn, pseudo_terminal, interrupted
):
    import termios

    primary, secondary = pseudo_terminal
    saved_attributes, environment = termios.tcgetattr(secondary), {"TERM": "xterm-256color"}
    arguments = "train sample:diamond --episodes 40 --seed 4 --watch --speed step"
    process = spawn(arguments, stderr=secondary, env=environment)
    assert b"\x1b[?1049h" in read_until(primary, b"paused")
    os.write(primary, b"nnn")
    read_until(primary, rb"Step +3\b")
    if interrupted:
        process.send_signal(signal.SIGINT)
    else:
        os.write(primary, b"f")
    read_until(primary, rb"(?s)(?=.*\x1b\[\?25h).*\x1b\[\?1049l")  # cursor and screen restored
    assert process.wait(30) == 130 * interrupted
    assert termios.tcgetattr(secondary) == saved_attributes

    run = qmaze.load_run("q.npy")
    if interrupted:
        assert run.cost.steps == 3
        run = qmaze.resume(run)
    assert np.array_equal(run.q, qmaze.train("sample:diamond", episodes=40, seed=4).q)


def test_dashboard_changing_maze_shows_current_stage(make_console):
    trainer = make_trainer("sample:blocking", algorithm="dyna-q", episodes=500)
    dashboard = Dashboard(train_until_step(trainer, 10), make_console(80, 14))
    walls = [next(line for line in get_plain_lines(dashboard.render("")) if "█" in line)]
    train_until_step(trainer, 5000)
    walls.append(next(line for line in get_plain_lines(dashboard.render("")) if "█" in line))
    assert [line.startswith("│█") for line in walls] == [True, False]


def test_dashboard_hides_collected_pickups(make_console):
    trainer = make_trainer({"maze": "Sk..G", "legend": {"k": {"key": "red"}}})
    dashboard, observed = Dashboard(trainer, make_console(80, 24)), set()
    for step in range(1, 30):
        state = train_until_step(trainer, step).environment.state
        observed.add((state >= 5, "k" in get_plain_lines(dashboard.render(""))[1].split("│")[1]))
    assert observed == {(False, True), (True, False)}
