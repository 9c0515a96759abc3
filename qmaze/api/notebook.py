"""Render results as HTML for notebooks, by converting their terminal output."""

import io
from collections.abc import Callable

from rich.console import Console
from rich.text import Text

from qmaze.maze.model import Maze
from qmaze.tasks.problem import Problem
from qmaze.terminal.console import SafeConsole
from qmaze.terminal.run_summary import print_run
from qmaze.terminal.trajectory import print_maze_stages, print_problem
from qmaze.training.run import Run
lazy from qmaze.sweeps.results import Sweep
lazy from qmaze.terminal.ranking import print_rankings

CONSOLE_WIDTH = 110
# The CSS classes stop MathJax from parsing a `$` in a maze or a name as a formula.
HTML_TEMPLATE = (
    '<pre class="tex2jax_ignore mathjax_ignore" style="white-space: pre; overflow-x: auto; '
    "line-height: 1.15; font-family: Menlo, 'DejaVu Sans Mono', Consolas, monospace\">{code}</pre>"
)


def render_html[T](print_value: Callable[[SafeConsole, T], None], value: T) -> str:
    """Return the output of `print_value(console, value)` as HTML."""
    stream = io.StringIO()
    terminal = SafeConsole(
        file=stream,
        width=CONSOLE_WIDTH,
        height=CONSOLE_WIDTH,
        force_terminal=True,
        color_system="truecolor",
        legacy_windows=False,
    )
    print_value(terminal, value)
    recorder = Console(file=io.StringIO(), record=True, force_jupyter=False)
    recorder.print(Text.from_ansi(stream.getvalue().rstrip()), soft_wrap=True, end="")
    return recorder.export_html(code_format=HTML_TEMPLATE, inline_styles=True)


def render_run_html(run: Run) -> str:
    return render_html(print_run, run)


def render_maze_html(maze: Maze) -> str:
    return render_html(print_maze_stages, maze)


def render_sweep_html(sweep: Sweep) -> str:
    return render_html(print_rankings, sweep)


def render_problem_html(problem: Problem) -> str:
    return render_html(print_problem_with_grid, problem)


def print_problem_with_grid(console: SafeConsole, problem: Problem) -> None:
    print_problem(console, problem)
    if problem.display_maze:
        print_maze_stages(console, problem.display_maze)
