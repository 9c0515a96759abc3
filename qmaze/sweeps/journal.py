"""An SQLite journal of a sweep's finished runs. Each batch is stored atomically, exactly once.

Runs are indexed from 0 within a combination. A block is 2**k runs aligned to a multiple of 2**k.
Sibling blocks are merged into their parent, which fixes the summation order (see statistics.py).
"""

import errno
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from qmaze.errors import InputError
from qmaze.mdp.model import FloatArray
from qmaze.sweeps.batch import BatchResult
from qmaze.sweeps.results import FAILED, METRIC_PARSERS
from qmaze.sweeps.statistics import merge_sums

if sys.platform != "win32":
    import fcntl

# The exclusive lock rejects a concurrent sweep. The OS releases it if this process dies.
SCHEMA_SQL = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS rows (combination, first, text, gave_up, PRIMARY KEY (combination, first));
CREATE TABLE IF NOT EXISTS blocks (combination, first, size, sums, PRIMARY KEY (combination, first));
COMMIT;
"""  # noqa: E501


class Journal:
    """Stores the CSV rows and summed statistics of finished runs."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection, self.execute = connection, connection.execute

    def migrate(self) -> None:
        """Convert format version 2's sums of squares to squared deviations, once and atomically."""
        if self.execute("PRAGMA user_version").fetchone()[0]:
            return
        with self.connection:
            self.execute("BEGIN")
            for (rowid,) in self.execute("SELECT rowid FROM blocks").fetchall():
                (blob,) = self.execute(
                    "SELECT sums FROM blocks WHERE rowid = ?", (rowid,)
                ).fetchone()
                count, total, sum_of_squares = unpack_sums(blob)
                with np.errstate(invalid="ignore", over="ignore"):
                    deviations = (sum_of_squares - total * (total / count.clip(min=1))).clip(min=0)
                blob = np.stack([count, total, deviations]).astype("<f8").tobytes()
                self.execute("UPDATE blocks SET sums = ? WHERE rowid = ?", (blob, rowid))
            self.execute("PRAGMA user_version = 3")

    def add_batch(self, combination_index: int, run_indices: range, result: BatchResult) -> None:
        start, size, sums = run_indices.start, len(run_indices), result.sums
        with self.connection:
            self.insert_rows(combination_index, start, result.csv_rows, result.gave_up_count)
            block_query = "FROM blocks WHERE combination = ? AND first = ? AND size = ?"
            while row := self.execute(
                f"SELECT sums {block_query}", sibling_key := (combination_index, start ^ size, size)
            ).fetchone():
                self.execute(f"DELETE {block_query}", sibling_key)
                start, size, sums = (
                    start & ~size,
                    2 * size,
                    merge_sums([sums, unpack_sums(row[0])]),
                )
            block = combination_index, start, size, sums.astype("<f8").tobytes()
            self.execute("INSERT INTO blocks VALUES (?, ?, ?, ?)", block)

    def add_failure(self, combination_index: int, run_index: int) -> None:
        """Store a `failed` row without a block, so that the run is retried on resume."""
        with self.connection:
            self.insert_rows(combination_index, run_index, FAILED + "," * len(METRIC_PARSERS), 0)

    def insert_rows(
        self, combination_index: int, start: int, text: str, gave_up_count: int
    ) -> None:
        self.execute(
            "INSERT INTO rows VALUES (?, ?, ?, ?)", (combination_index, start, text, gave_up_count)
        )

    def delete_failures(self) -> None:
        with self.connection:
            self.execute("DELETE FROM rows WHERE text GLOB ?", (f"{FAILED},*",))

    def count_finished(self) -> int:
        return int(self.execute("SELECT total(size) FROM blocks").fetchone()[0])

    def count_gave_up(self) -> int:
        return int(self.execute("SELECT total(gave_up) FROM rows").fetchone()[0])

    def count_seeds(self) -> int:
        """Return the smallest seed count that includes every finished run."""
        return int(self.execute("SELECT max(first + size) FROM blocks").fetchone()[0] or 0)

    def find_missing_runs(self, combination_index: int, seed_count: int) -> list[range]:
        blocks = self.select_by_combination(combination_index, "first, first + size FROM blocks")
        boundaries = [0, *(boundary for block in blocks for boundary in block), seed_count]
        return list(filter(None, map(range, boundaries[::2], boundaries[1::2])))

    def read_sums(self, combination_index: int) -> FloatArray | None:
        block_sums = [
            unpack_sums(blob)
            for (blob,) in self.select_by_combination(combination_index, "sums FROM blocks")
        ]
        return merge_sums(block_sums) if block_sums else None

    def iter_rows(self, combination_index: int) -> Iterator[tuple[int, str]]:
        """Yield (index of the first run, CSV lines) for each stored batch."""
        return self.select_by_combination(combination_index, "first, text FROM rows")

    def select_by_combination(self, combination_index: int, selection: str) -> sqlite3.Cursor:
        return self.execute(
            f"SELECT {selection} WHERE combination = ? ORDER BY first", (combination_index,)
        )


def unpack_sums(blob: bytes) -> FloatArray:
    return np.frombuffer(blob, "<f8").reshape(3, -1)


def supports_posix_locks(directory: Path) -> bool:
    """Return whether SQLite's default locks work in `directory`. Some network mounts lack them."""
    if sys.platform != "win32":
        with tempfile.TemporaryFile(dir=directory) as probe:
            try:
                fcntl.lockf(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                return False
    return True


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    """Open or create the journal at `path`, and lock it exclusively."""
    # SQLite's dotfile lock works on any file system, but is not released if the process is killed.
    uses_dotfile_lock = not supports_posix_locks(path.parent)
    database_path = (
        f"{path.absolute().as_uri()}?vfs=unix-dotfile" if uses_dotfile_lock else path.absolute()
    )
    try:
        with closing(
            sqlite3.connect(database_path, timeout=0, uri=uses_dotfile_lock)
        ) as connection:
            connection.executescript(SCHEMA_SQL)
            yield Journal(connection)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname == "SQLITE_BUSY":
            hint = f"If it was killed, delete {path}.lock" if uses_dotfile_lock else "Wait for it"
            raise InputError(
                f"Another sweep is running in {path.parent}. {hint}, or use another directory."
            ) from None
        if not isinstance(error, sqlite3.OperationalError):
            raise InputError(f"{path} is corrupt. Delete it to restart the sweep.") from None
        cause = f"{error}. Finished runs are saved; rerun the command to resume"
        raise OSError(errno.EIO, cause, str(path)) from None
