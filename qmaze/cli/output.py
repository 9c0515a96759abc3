"""A command's output streams: results, notes, JSON and CSV."""

import errno
import json
import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from qmaze.storage.csv_export import write_csv
from qmaze.storage.output_validation import validate_output_path
from qmaze.storage.run_writer import RunWriter
from qmaze.tasks.problem import Problem
from qmaze.terminal.console import SafeConsole
from qmaze.training.run import Run
from qmaze.utils.atomic import write_atomically
from qmaze.utils.files import discard_output

PATH_CHUNK_SIZE = 500


class CommandOutput(logging.Handler):
    """Prints results to standard output, and notes and log records to standard error."""

    def __init__(self, *, as_json: bool = False, quiet: bool = False) -> None:
        super().__init__()
        self.as_json = as_json
        self.stdout = SafeConsole(quiet=quiet or as_json)
        self.stderr = SafeConsole(stderr=True, quiet=quiet)
        self.warning_console = SafeConsole(stderr=True) if quiet else self.stderr
        logger = logging.getLogger("qmaze")
        logger.handlers, logger.propagate = [self], False
        logger.setLevel(logging.INFO)

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.ERROR:
            self.print_notes([record.getMessage()])
            return
        with suppress_broken_pipe(sys.stderr):
            self.warning_console.print_message(record.getMessage(), "yellow", label="Warning:")

    def print_notes(self, notes: Iterable[str | None]) -> None:
        with suppress_broken_pipe(sys.stderr):
            for note in filter(None, notes):
                self.stderr.print_message(note, label="Note:")

    def print_reader_notes(self, problem: Problem) -> None:
        """Print the maze parser's notes on how it interpreted the input."""
        self.print_notes(problem.maze.notes if problem.maze else ())

    def print_json_summary(self, run: Run, files: dict[str, str], **extra_fields: Any) -> None:
        if not self.as_json:
            return
        fields = run.summarize_without_path() | {"files": files} | extra_fields
        if run.moves is None:
            print(json.dumps(fields | {"path": None}))
            return
        # Stream the path: a list of millions of cells would take hundreds of megabytes.
        positions, prefix = run.iter_path(), json.dumps(fields).removesuffix("}") + ', "path": ['
        while chunk := list(islice(positions, PATH_CHUNK_SIZE)):
            print(prefix + json.dumps(chunk)[1:-1], end="")
            prefix = ", "
        print("]}")

    def print_saved_files(self, writer: RunWriter, files: dict[str, str]) -> None:
        self.stdout.print_list("Saved", files.values(), ", ")
        if writer.backup_path:
            self.print_notes([f"The previous {writer.table_path} is now {writer.backup_path}."])


@contextmanager
def suppress_broken_pipe(stream: Any = None) -> Iterator[None]:
    """Ignore a pipe that the reader closed early, as `| head` does, and keep the exit code."""
    stream = stream or sys.stdout
    try:
        yield
        stream.flush()
    except OSError as error:
        discard_output(stream)
        # Windows reports a closed pipe as EINVAL.
        if not isinstance(error, BrokenPipeError) and error.errno != errno.EINVAL:
            raise


def validate_csv_output(
    name: str | None, header: Iterable[str], force: bool, inputs: Iterable[object]
) -> None:
    """Allow overwriting only a previous export, which is recognised by its `header`."""

    def has_same_header(path: Path) -> bool:
        with path.open("rb") as stream:
            return stream.readline(10_000).strip() == ",".join(header).encode()

    if name is not None and name != "-":
        validate_output_path(name, has_same_header, force=force, inputs=inputs)


def export_csv(name: str, rows: Iterable[Iterable[Any]]) -> None:
    if name == "-":
        with suppress_broken_pipe():
            write_csv(sys.stdout.buffer, rows)
    else:
        write_atomically(Path(name), lambda stream: write_csv(stream, rows))
