"""Save a run to its output path, and keep or replace the files that exist there."""

import hashlib
import itertools
import logging
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO
lazy import filecmp

lazy import filelock

from qmaze.errors import InputError
from qmaze.storage.csv_export import (
    EPISODES_HEADER,
    PATH_HEADERS,
    compute_episode_stride,
    write_episodes_csv,
    write_path_csv,
)
from qmaze.storage.output_validation import is_directory_path, validate_output_path
from qmaze.storage.records import has_run_header
from qmaze.storage.run_file import read_sidecar_digests, write_run
from qmaze.training.run import Run
from qmaze.utils import atomic
from qmaze.utils.option_names import format_option

DEFAULT_RUN_FILENAME = "q.npy"
LOCK_FILENAME = ".qmaze.saving"
STALE_LOCK_SECONDS = 10
"""A lock file older than this was left by a killed process."""

RunPaths = dict[str, Path]
"""Paths by role: `table`, and its sidecar files `path` and `episodes`."""


class RunWriter:
    """Validates an output path before training, and then saves to it one or more times.

    Unless `output` names a file, the run is saved as q.npy, which the next run rotates to q.N.npy.
    With `keep_numbered_copy` it is also saved under a numbered name, which is permanent.
    """

    def __init__(
        self,
        output: str | Path | None,
        *,
        force: bool = False,
        inputs: Iterable[object] = (),
        keep_numbered_copy: bool = False,
    ) -> None:
        if output in ("-", ""):
            raise InputError(
                f"{format_option('path')} needs a file name, such as q.npy. For standard output "
                f"use {format_option('json')}."
            )
        output_path = Path(output or ".")
        self.rotates_existing = is_directory_path(output or ".")
        self.table_path = (
            output_path / DEFAULT_RUN_FILENAME if self.rotates_existing else output_path
        )
        self.keep_numbered_copy = keep_numbered_copy and self.rotates_existing
        self.backup_path: Path | None = None
        self.numbered_path: Path | None = None
        """The numbered path of this run, once one is allocated."""
        self.replaceable_identity = (
            None if self.rotates_existing else get_file_signature(self.table_path)
        )
        """The `get_file_signature` that a save may overwrite. Any other file is renamed first."""
        check_sidecar_conflict(self.table_path)
        for path in reversed(get_run_paths(self.table_path).values()):
            validate_output_path(
                path, self.can_replace, force=force or self.rotates_existing, inputs=inputs
            )

    def can_replace(self, path: Path) -> bool:
        try:
            return is_qmaze_output(path)
        except PermissionError:
            if self.rotates_existing:  # the file will be renamed, not overwritten
                return True
            raise

    def save(self, run: Run) -> dict[str, str]:
        """Save `run`, and return the files written, by role."""
        with ExitStack() as stack:
            sidecars = self.write_temporary_files(make_file_writers(run), stack)
            digests = {role: compute_digest(path) for role, path in sidecars.items()}
            temporary_paths = self.write_temporary_files(
                {"table": lambda stream: write_run(stream, run, digests)}, stack
            )
            temporary_paths = copies = temporary_paths | sidecars
            if self.keep_numbered_copy:
                # Copies, not links: another program may modify q.npy in place.
                copies = self.write_temporary_files(
                    {role: make_copy_writer(temporary_paths[role]) for role in temporary_paths},
                    stack,
                )
            stack.enter_context(create_directory_lock(self.table_path.parent))
            try:
                self.save_to_primary_path(temporary_paths)
            except OSError:
                saved_path = self.save_to_numbered_path(copies)
                atomic.warn_fallback_path(self.table_path, saved_path)
            else:
                saved_path = (
                    self.save_to_numbered_path(copies)
                    if self.keep_numbered_copy
                    else self.table_path
                )
            if self.numbered_path and saved_path != self.numbered_path:
                # Remove a checkpoint that was saved under the fallback name.
                remove_files(get_run_paths(self.numbered_path).values())
                self.numbered_path = None
        return {role: str(get_run_paths(saved_path)[role]) for role in temporary_paths}

    def write_temporary_files(
        self, contents: dict[str, atomic.StreamWriter], stack: ExitStack
    ) -> RunPaths:
        return {
            role: stack.enter_context(
                atomic.write_temporary_file(get_run_paths(self.table_path)[role], write)
            )
            for role, write in contents.items()
        }

    def save_to_primary_path(self, temporary_paths: RunPaths) -> None:
        file_signature = get_file_signature(self.table_path)
        if (
            (file_signature != self.replaceable_identity)
            if file_signature
            else self.rotates_existing
        ):
            self.backup_path = rotate_run_files(self.table_path) or self.backup_path
        replace_run_files(self.table_path, temporary_paths)
        self.replaceable_identity = get_file_signature(self.table_path)

    def save_to_numbered_path(self, temporary_paths: RunPaths) -> Path:
        if self.numbered_path:
            with suppress(OSError):
                replace_run_files(self.numbered_path, temporary_paths)
                return self.numbered_path
        self.numbered_path = next(
            table
            for table in iter_numbered_paths(self.table_path)
            if not find_existing_files(table)
        )
        replace_run_files(self.numbered_path, temporary_paths)
        return self.numbered_path


def make_file_writers(run: Run) -> dict[str, atomic.StreamWriter]:
    """Return the writer of each CSV file, by role."""
    writers: dict[str, atomic.StreamWriter] = {}
    if run.moves is not None:
        writers["path"] = lambda stream: write_path_csv(stream, run)
    if (log := run.log) is not None:
        writers["episodes"] = lambda stream: write_episodes_csv(
            stream, log, compute_episode_stride(run)
        )
    return writers


def make_copy_writer(source: Path) -> atomic.StreamWriter:
    def copy_contents(stream: BinaryIO) -> None:
        with source.open("rb") as original:
            shutil.copyfileobj(original, stream)

    return copy_contents


def replace_npy_suffix(table: Path, suffix: str) -> Path:
    # Only `.npy` is removed, so that `alpha0.1` and `alpha0.2` have separate sidecar files.
    return table.with_name(table.name.removesuffix(".npy") + suffix)


def get_run_paths(table: Path) -> RunPaths:
    """Return the paths of a run's files, in the order for renaming them: the table last."""
    sidecars = {role: replace_npy_suffix(table, f".{role}.csv") for role in ("path", "episodes")}
    return sidecars | {"table": table}


def find_existing_files(table: Path) -> RunPaths:
    return {role: path for role, path in get_run_paths(table).items() if path.exists()}


def iter_numbered_paths(table: Path) -> Iterator[Path]:
    return (replace_npy_suffix(table, f".{number}.npy") for number in itertools.count(1))


def rotate_run_files(table: Path) -> Path | None:
    """Rename the run at `table` to the first unused number, unless the last backup equals it."""
    if not (existing_files := find_existing_files(table)):
        return None
    latest_backup: RunPaths = {}
    for target in iter_numbered_paths(table):
        if not (backup_files := find_existing_files(target)):
            break
        latest_backup = backup_files
    if latest_backup.keys() == existing_files.keys() and all(
        filecmp.cmp(existing_files[role], latest_backup[role], shallow=False)
        for role in existing_files
    ):
        return None
    atomic.replace_files(
        [(path, get_run_paths(target)[role]) for role, path in existing_files.items()]
    )
    return target


def replace_run_files(table: Path, temporary_paths: RunPaths) -> None:
    """Replace all files or none. A crash may leave a table without sidecars, never stale ones."""
    sidecars = {role: path for role, path in find_existing_files(table).items() if role != "table"}
    digests = read_sidecar_digests(table) if sidecars else {}
    replaced_files: dict[Path, Path] = {}
    backups: dict[Path, Path] = {}
    for role, path in sidecars.items():
        if compute_digest(path) == digests.get(role):
            replaced_files[path] = atomic.make_temporary_path(path)
        else:
            backups[path] = atomic.find_unused_path(path)
    new_files = [
        (temporary_path, get_run_paths(table)[role])
        for role, temporary_path in temporary_paths.items()
    ]
    atomic.replace_files([*replaced_files.items(), *backups.items(), *new_files])
    remove_files(replaced_files.values())
    for path, backup in backups.items():
        logging.getLogger("qmaze").warning(f"{path} may have been edited, and is kept as {backup}.")


def compute_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def remove_files(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError):
            path.unlink()


def check_sidecar_conflict(table: Path) -> None:
    """Reject `run` beside `run.npy`, because both would write `run.path.csv`."""
    conflicting_path = (
        table.with_suffix("") if table.suffix == ".npy" else replace_npy_suffix(table, ".npy")
    )
    if conflicting_path.is_file() and is_qmaze_output(conflicting_path):
        raise InputError(
            f"{table} would overwrite the CSV files of {conflicting_path}. Choose another name."
        )


def is_qmaze_output(path: Path) -> bool:
    with path.open("rb") as stream:
        first_line = stream.readline(100).decode(errors="replace").strip().removesuffix(",loss")
        stream.seek(0)
        return first_line in (*PATH_HEADERS, EPISODES_HEADER) or has_run_header(stream)


def get_file_signature(path: Path) -> tuple[int, int] | None:
    """Return the inode and modification time of `path`, or None if it does not exist."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def create_directory_lock(directory: Path) -> filelock.SoftFileLock:
    """Return a lock that needs no `flock` support and leaves no file in `directory`."""
    # Unlike `SoftFileLease`, `lifetime` also expires an empty lock file. Its warning is about
    # long-running holders, and this lock only covers a few renames.
    with warnings.catch_warnings(action="ignore", category=filelock.SoftFileLockLifetimeWarning):
        return filelock.SoftFileLock(directory / LOCK_FILENAME, lifetime=STALE_LOCK_SECONDS)
