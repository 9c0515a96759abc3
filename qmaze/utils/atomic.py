"""Atomic file writes: a file is either written completely or left unchanged."""

import itertools
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

StreamWriter = Callable[[BinaryIO], object]

# On Windows, a virus scanner or another process may hold a file open briefly.
RETRY_DELAYS = (0.01, 0.03, 0.1, 0.3) if sys.platform == "win32" else ()


def make_temporary_path(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.partial")


@contextmanager
def write_temporary_file(path: Path, write: StreamWriter) -> Iterator[Path]:
    """Write a hidden temporary file beside `path`, and delete it on exit unless it was moved."""
    temporary_path = make_temporary_path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary_path.open("xb") as stream:
            write(stream)
            stream.flush()
            os.fsync(stream.fileno())
    except BaseException as error:
        if temporary_path.exists():
            temporary_path.unlink()
        if isinstance(error, OSError):
            error.filename = str(path)
        raise
    try:
        yield temporary_path
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, write: StreamWriter) -> Path:
    """Write `path` atomically. Return it, or the unused path written if it cannot be replaced."""
    with write_temporary_file(path, write) as temporary_path:
        try:
            replace_file(temporary_path, path)
        except OSError:
            return move_to_fallback_path(temporary_path, path)
    return path


def move_to_fallback_path(temporary_path: Path, path: Path) -> Path:
    """Move `temporary_path` to an unused name, because `path` cannot be replaced."""
    replace_file(temporary_path, fallback_path := find_unused_path(path))
    warn_fallback_path(path, fallback_path)
    return fallback_path


def warn_fallback_path(path: Path, fallback_path: Path) -> None:
    # Logged as an error, so that --quiet shows it: `path` still holds the previous result.
    logging.getLogger("qmaze").error(
        f"{path} could not be replaced; another program may have it open. "
        f"Saved as {fallback_path} instead."
    )


def find_unused_path(path: Path) -> Path:
    """For `plot.png`, return the first of `plot.1.png`, `plot.2.png`, ... that does not exist."""
    candidates = (path.with_suffix(f".{number}{path.suffix}") for number in itertools.count(1))
    return next(candidate for candidate in candidates if not candidate.exists())


def replace_file(source: Path, target: Path) -> None:
    """Rename `source` to `target`. On Windows, retry while another program has either open."""
    for seconds in RETRY_DELAYS:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(seconds)
    source.replace(target)


def replace_files(renames: list[tuple[Path, Path]]) -> None:
    """Apply each (source, target) rename in order. If one fails, roll back the previous ones."""
    for index, (source, target) in enumerate(renames):
        try:
            replace_file(source, target)
        except OSError:
            for original_path, moved_path in reversed(renames[:index]):
                replace_file(moved_path, original_path)
            raise


def check_writable(path: Path) -> None:
    """Raise OSError if `path` cannot be written, so that the error precedes the computation."""
    directory = next(parent for parent in path.absolute().parents if parent.exists())
    probe = directory / f".{os.urandom(4).hex()}.partial"
    try:
        probe.touch(exist_ok=False)
    except OSError as error:
        error.filename = str(path)
        raise
    probe.unlink()
