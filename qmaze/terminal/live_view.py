"""The live view of `qmaze train --watch`. It only reads state, so results are unchanged."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from rich.cells import set_cell_size
from rich.live import Live

from qmaze.maze.model import Maze
from qmaze.presentation.state_masks import compute_value_range, get_learned_mask
from qmaze.solvers.greedy import compute_greedy_policy
from qmaze.terminal.cell_buffer import (
    StyledLine,
    TextImage,
    crop_line,
    join_horizontally,
    wrap_items,
)
from qmaze.terminal.console import SafeConsole
from qmaze.terminal.glyphs import HEATMAP_STYLES, compute_color_levels, format_short_number
from qmaze.terminal.heatmap import LiveHeatmap
from qmaze.terminal.playback import PlaybackController, capture_key_presses
from qmaze.training.run import DONE, Run
from qmaze.training.trainer import Callback, Pause, Trainer
from qmaze.utils.formatting import escape_control_characters, format_number

FRAME_SECONDS = 1 / 20
# How long the final frame is shown before the summary replaces it.
FINAL_FRAME_SECONDS = 2.0
# The status panel's width when beside the maze, and its height when below it.
PANEL_WIDTH, PANEL_HEIGHT = 30, 4
SPARKLINE_GLYPHS = {False: "▁▂▃▄▅▆▇█", True: "_.,-~=*#"}
KEY_HELP = ("space pause", "n step", "+/- speed", "f max speed", "Ctrl-C stop")


class LiveView(Callback):
    """Limits the training speed, and renders a frame after each frame's steps."""

    def __init__(
        self, trainer: Trainer, console: SafeConsole, playback: PlaybackController
    ) -> None:
        self.trainer, self.console, self.playback = trainer, console, playback
        self.dashboard = Dashboard(trainer, console)
        self.live = Live(console=console, screen=True, auto_refresh=False, redirect_stdout=False)
        self.render_seconds = 0.0
        self.last_frame_key: object = None
        self.frame_end: Pause | None = None
        """The step count at which the current frame is complete; None between frames."""

    @contextmanager
    def open(self) -> Iterator[None]:
        with capture_key_presses() as self.read_keys, self.live:
            self.refresh()
            self.frame_start_time = time.monotonic()
            yield

    def before_chunk(self, trainer: Trainer) -> Pause:
        if self.frame_end is None:
            now = time.monotonic()
            for key in self.read_keys():
                self.playback.handle_key(key)
            # Cap the elapsed time, so that steps do not accumulate during a compilation.
            steps = self.playback.take_pending_steps(min(now - self.frame_start_time, 1.0))
            self.frame_start_time, self.frame_end = now, Pause(steps=trainer.step_count + steps)
        return self.frame_end

    def after_chunk(self, trainer: Trainer) -> None:
        # Lengthen the frame if rendering is slow, so that training gets most of the CPU time.
        deadline = self.frame_start_time + max(FRAME_SECONDS, 3 * self.render_seconds)
        has_pending_steps = self.frame_end and not trainer.has_reached(self.frame_end)
        if has_pending_steps and not trainer.status and time.monotonic() < deadline:
            return
        self.frame_end = None
        self.refresh()
        if trainer.status and self.playback.steps_per_second < math.inf:
            time.sleep(FINAL_FRAME_SECONDS)
        else:
            time.sleep(max(0, self.frame_start_time + FRAME_SECONDS - time.monotonic()))

    def refresh(self) -> None:
        start_time = time.monotonic()
        frame_key = (
            self.trainer.step_count,
            self.trainer.status,
            str(self.playback),
            self.console.size,
        )
        if frame_key != self.last_frame_key:
            self.live.update(self.dashboard.render(str(self.playback)).to_segments(), refresh=True)
            self.last_frame_key, self.render_seconds = frame_key, time.monotonic() - start_time


class Dashboard:
    """Renders frames: the heatmap, and a status panel placed to maximize its resolution."""

    def __init__(self, trainer: Trainer, console: SafeConsole) -> None:
        self.trainer, self.console = trainer, console
        self.size = (0, 0)
        self.heatmap: LiveHeatmap | None = None
        self.maze: Maze | None = None
        self.has_side_panel = False

    def update_layout(self) -> None:
        width, height = self.size = self.console.size
        self.has_side_panel = width >= 2 * PANEL_WIDTH and height >= 16
        if maze := self.maze:
            below = LiveHeatmap(maze, self.console, width, height - PANEL_HEIGHT)
            beside = LiveHeatmap(maze, self.console, width - PANEL_WIDTH - 2, height)
            self.has_side_panel &= beside.resolution_rank <= below.resolution_rank
            self.heatmap = beside if self.has_side_panel else below

    def render(self, speed_text: str) -> TextImage:
        maze = self.get_current_maze()
        if self.size != self.console.size or maze is not self.maze:
            self.maze = maze
            self.update_layout()
        (width, height), run, state = self.size, self.trainer.build_run(), self.get_agent_state()
        if self.heatmap:
            (lines, scale, _), value_range = self.heatmap.render(run, state)
        else:
            table_size = (
                (width - PANEL_WIDTH - 2, height) if self.has_side_panel else (width, height - 5)
            )
            scale, (lines, value_range) = 1, render_state_table(run, state, *table_size)
        status_lines = self.render_status_lines(run, speed_text, value_range)
        if scale > 1:
            status_lines.append([(f"1 pixel is {scale}x{scale} cells", "dim")])
        keys: list[StyledLine] = [[(key, "dim")] for key in KEY_HELP]
        if self.has_side_panel:
            lines = join_horizontally(lines, [*status_lines, [], *keys])
        else:
            lines += wrap_items([*status_lines, *keys], width)
        return TextImage([crop_line(line, width) for line in lines[:height]])

    def get_current_maze(self) -> Maze | None:
        """Return the maze's stage in the current episode."""
        maze, env = self.trainer.config.task.problem.display_maze, self.trainer.environment
        return maze and maze.stages[maze.get_stage_index(env.steps_before_episode)]

    def get_agent_state(self) -> int:
        return self.trainer.environment.state

    def render_status_lines(
        self, run: Run, speed_text: str, value_range: tuple[float, float] | None
    ) -> list[StyledLine]:
        def render_field(label: str, text: str, style: str = "") -> StyledLine:
            return [(f"{label} ".ljust(9 if self.has_side_panel else 0), "dim"), (text, style)]

        assert run.log
        trainer, settings = self.trainer, run.settings
        returns = run.log.reward[: trainer.episode_count]
        total_text = f" of {settings['episodes']:,}" if settings["episodes"] else ""
        rate_title = "Temp." if "temperature" in settings else "Epsilon"
        scale_title = "Value" if run.holds_values else "Prob."
        first_optimal_step = run.cost.first_optimal_step
        color_scale = [
            (str(level) if self.console.no_color else " ", style)
            for level, style in enumerate(HEATMAP_STYLES)
        ]
        low, high = (
            (format_short_number(end).center(5) for end in value_range) if value_range else ("", "")
        )
        if trainer.status:
            speed_text = "finished" if trainer.status == DONE else trainer.status
        elif trainer.runner.should_compile and not run.cost.steps and speed_text != "paused":
            speed_text = "compiling"
        if run.task.has_model and first_optimal_step:
            result_field = render_field("Optimal", f"at step {first_optimal_step:,}", "green")
        elif run.task.has_model:
            result_field = render_field("Optimal", "not yet")
        else:
            result_field = render_field(
                "Mean 100", format_number(returns[-100:].mean(), 4) if len(returns) else "-"
            )
        last_return = format_number(returns[-1], 4) if len(returns) else "-"
        sparkline_width = PANEL_WIDTH if self.has_side_panel else 20
        sparkline = render_sparkline(returns, sparkline_width, self.console.ascii_only)
        return [
            [(escape_control_characters(Path(run.problem.name).name)[:PANEL_WIDTH], "bold")],
            [(settings["algorithm"], "")],
            render_field("Episode", f"{run.cost.episodes:,}{total_text}"),
            render_field("Step", f"{run.cost.steps:,}"),
            render_field(rate_title, f"{trainer.agent.get_exploration_rate():.3g}"),
            render_field("Speed", speed_text),
            result_field,
            render_field("Return", f"{last_return} (undiscounted)".ljust(21)),
            [(sparkline, "cyan")],
            [*render_field(scale_title, f"{low} "), *color_scale, (f" {high}", "")]
            if value_range
            else render_field(scale_title, "-"),
        ]


def render_sparkline(returns: np.ndarray, width: int, ascii_only: bool) -> str:
    """Plot `returns` as at most `width` bars, each the mean of an equal number of episodes."""
    buckets = np.array_split(returns, min(width, len(returns))) if len(returns) else []
    levels = compute_color_levels(np.array([bucket.mean() for bucket in buckets]))
    return "".join(SPARKLINE_GLYPHS[ascii_only][level] for level in levels).ljust(width)


def render_state_table(
    run: Run, agent_state: int, width: int, height: int
) -> tuple[list[StyledLine], tuple[float, float] | None]:
    """Render the page of the Q-table that contains `agent_state`, with `*` on greedy actions."""
    mdp, learned_mask = run.task.mdp, get_learned_mask(run)
    values = np.where(learned_mask[:, None] & mdp.available & np.isfinite(run.q), run.q, np.nan)
    levels, page_row_count = compute_color_levels(values), max(1, height - 1)
    actions = range(min(mdp.action_count, max(1, width // 10 - 1)))

    def format_name(text: str) -> str:
        return set_cell_size(escape_control_characters(text), 9)

    lines: list[StyledLine] = [
        [(" " * 12 + " ".join(format_name(mdp.action_names[action]) for action in actions), "bold")]
    ]
    # A Gymnasium environment's terminal state has no row.
    first_state = min(agent_state, mdp.state_count - 1) // page_row_count * page_row_count
    for state in range(first_state, min(first_state + page_row_count, mdp.state_count)):
        line = [
            ("@ " if state == agent_state else "  ", "bold red"),
            (format_name(mdp.state_names[state]), ""),
        ]
        for action in actions if mdp.nonterminal_mask[state] else ():
            is_available = mdp.available[state, action] and run.q[state, action] > -np.inf
            text = format_number(run.q[state, action], 4) if is_available else "-"
            is_learned = not np.isnan(values[state, action])
            if is_learned and action == compute_greedy_policy(run.q[state]):
                text += "*"
            line.append(
                (f" {text:9}", HEATMAP_STYLES[levels[state, action]] if is_learned else "dim")
            )
        if not mdp.nonterminal_mask[state]:
            line.append((" terminal", "dim"))
        lines.append(line)
    return lines, compute_value_range(values)
