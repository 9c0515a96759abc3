"""A progress bar for long operations, in a terminal or a notebook."""

import logging
import math
import sys
import time
from importlib import import_module
from typing import Any, Self
lazy import html

lazy from rich import progress

from qmaze.training.trainer import Callback, Trainer
lazy from qmaze.terminal.console import SafeConsole

# An operation that finishes sooner shows no progress bar.
PROGRESS_DELAY_SECONDS = 0.7
NOTEBOOK_REFRESH_SECONDS = 0.2


def is_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


class ProgressReporter:
    """A context manager that shows a transient progress bar after PROGRESS_DELAY_SECONDS.

    Args:
        console: The console of a command. If None, the bar goes to the notebook or to standard
            error, unless the logger "qmaze" is set above WARNING.
    """

    def __init__(self, console: SafeConsole | None = None) -> None:
        self.console = console
        self.next_refresh_time = time.monotonic() + PROGRESS_DELAY_SECONDS
        self.terminal_bar: progress.Progress | None = None
        self.notebook_handle: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.terminal_bar:
            self.terminal_bar.stop()
        if self.notebook_handle:
            self.notebook_handle.update({"text/plain": ""}, raw=True)

    def update(self, completed: int, total: int | None, unit: str) -> None:
        """Show `completed` of `total` in `unit`. With no `total`, the bar is indeterminate."""
        if time.monotonic() < self.next_refresh_time:
            return
        text = f"{completed:,} of {total:,} {unit}" if total else f"{completed:,} {unit}"
        if not self.is_enabled():
            self.next_refresh_time = math.inf
        elif self.console is None and is_notebook():
            self.update_notebook(completed, total, text)
        else:
            self.update_terminal(completed, total, text)

    def is_enabled(self) -> bool:
        if self.console:
            return self.console.is_terminal and not self.console.quiet
        is_interactive = is_notebook() or bool(sys.stderr and sys.stderr.isatty())
        return is_interactive and logging.getLogger("qmaze").isEnabledFor(logging.WARNING)

    def update_terminal(self, completed: int, total: int | None, text: str) -> None:
        if self.terminal_bar is None:
            # Keep the console: rich redirects sys.stderr while the bar is shown.
            self.console = self.console or SafeConsole(stderr=True)
            time_column = progress.TimeRemainingColumn() if total else progress.TimeElapsedColumn()
            columns = progress.BarColumn(), "{task.description}", time_column
            self.terminal_bar = progress.Progress(*columns, console=self.console, transient=True)
            self.terminal_bar.add_task(text, total=total, completed=completed)
            self.terminal_bar.start()
        task_id = self.terminal_bar.task_ids[0]
        self.terminal_bar.update(task_id, completed=completed, description=text)

    def update_notebook(self, completed: int, total: int | None, text: str) -> None:
        """Display a plain HTML progress element, which needs no widget extension."""
        if self.notebook_handle is None:
            self.notebook_handle = import_module("IPython.display").DisplayHandle()
            self.notebook_handle.display({"text/plain": ""}, raw=True)
        attributes = f' value="{completed}" max="{total}"' if total else ""
        element = f"<progress{attributes}></progress> {html.escape(text)}"
        self.notebook_handle.update({"text/html": element, "text/plain": text}, raw=True)
        self.next_refresh_time = time.monotonic() + NOTEBOOK_REFRESH_SECONDS


class ProgressCallback(Callback):
    """Reports a trainer's episode and step counts to a `ProgressReporter` on `console`."""

    def __init__(self, console: SafeConsole | None = None) -> None:
        self.reporter = ProgressReporter(console)

    def open(self) -> ProgressReporter:
        return self.reporter

    def after_chunk(self, trainer: Trainer) -> None:
        settings = trainer.config.settings
        total = None if settings["until"] else settings["episodes"]
        unit = f"episodes, {trainer.step_count:,} steps"
        self.reporter.update(trainer.episode_count, total, unit)
