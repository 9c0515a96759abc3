"""Check that a sweep can resume in its output directory, and archive a legacy (version 1) sweep."""

import itertools
import logging
import math
from concurrent.futures import wait
from pathlib import Path
from typing import Any

from qmaze.config.schema import drop_auto_settings, format_setting_value
from qmaze.config.validators import UserCodeReference
from qmaze.errors import InputError
from qmaze.sweeps.batch import COLUMNS, Batch
from qmaze.sweeps.dispatcher import ProgressCallback
from qmaze.sweeps.executor import BatchError, BatchExecutor
from qmaze.sweeps.export import build_sweep_identity, list_output_files
from qmaze.sweeps.grid import SweepGrid
from qmaze.sweeps.journal import Journal, open_journal
from qmaze.sweeps.results import (
    FAILED,
    JOURNAL_FILE,
    MANIFEST_FILE,
    OLDEST_RESUMABLE_VERSION,
    parse_cell,
    read_manifest,
    translate_parse_errors,
)
from qmaze.utils.atomic import check_writable, replace_files

REPLAYED_RUN_COUNT = 4
"""The number of runs per combination that `verify_stored_runs` repeats."""


def validate_output_directory(directory: Path, grid: SweepGrid) -> None:
    """Raise `InputError` unless `directory` is writable and holds no conflicting sweep."""
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory} is a file. A sweep needs a directory.")
    check_writable(directory / MANIFEST_FILE)
    if (directory / MANIFEST_FILE).exists():
        with translate_parse_errors(directory / MANIFEST_FILE):
            mismatch = describe_mismatch(read_manifest(directory), grid)
        if mismatch:
            raise InputError(
                f"{directory} holds a different sweep: {mismatch}. Use a new directory; only the "
                "number of seeds and the ranking can change."
            )
        return
    for name in list_output_files(grid):
        if (directory / name).exists():
            raise InputError(
                f"{directory / name} exists, and is not part of a sweep. Use a new directory."
            )


def describe_mismatch(manifest: dict[str, Any], grid: SweepGrid) -> str | None:
    """Return the first difference between `manifest` and `grid`, or None if they match.

    Runs of a legacy format are never reused, so only their explicit settings must match.
    """
    expected, is_legacy = build_sweep_identity(grid), manifest["version"] < OLDEST_RESUMABLE_VERSION
    has_same_maze_names = is_legacy and manifest["mazes"] == list(grid.fingerprints)
    fingerprints, code_digests = manifest["fingerprints"], manifest.get("code", {})
    if not has_comparable_digests(manifest):  # `verify_stored_runs` checks these instead
        environment_objects = {
            combination.maze
            for combination in grid.combinations
            if combination.is_environment_object
        }
        stored = zip(manifest["mazes"], fingerprints, strict=True)
        fingerprints = [
            grid.fingerprints[name] if name in environment_objects else digest
            for name, digest in stored
        ]
        code_digests = {}
    if fingerprints != expected["fingerprints"] and not has_same_maze_names:
        return f"its mazes ({', '.join(manifest['mazes'][:5])}) differ, or have changed since"
    if list(manifest["vary"].items()) != list(expected["vary"].items()):
        varied_lists = [
            f"{name}={','.join(map(format_setting_value, values))}"
            for name, values in manifest["vary"].items()
        ]
        return f"it varies {' '.join(varied_lists) or 'nothing'}"
    if manifest["first_seed"] != expected["first_seed"]:
        return f"its first seed is {manifest['first_seed']}"
    if manifest.get("record", []) != expected["record"]:
        return f"it records {', '.join(manifest.get('record', [])) or 'nothing'}"
    for name, digest in code_digests.items():
        if expected["code"].get(name, digest) != digest:
            return f"{name} has been edited since"
    # Comparing resolved settings also detects defaults that differ between qmaze releases.
    for summary, combination in zip(manifest["summaries"], grid.combinations, strict=False):
        stored_settings, current_settings = summary["settings"], combination.settings
        for name in (
            drop_auto_settings(grid.request.overrides)
            if is_legacy
            else stored_settings | current_settings
        ):
            if stored_settings.get(name) != current_settings.get(name):
                stored_value = format_setting_value(stored_settings.get(name))
                current_value = format_setting_value(current_settings.get(name))
                return f"its {name} is {stored_value}, not {current_value}"
    return None


def has_comparable_digests(manifest: dict[str, Any]) -> bool:
    """Return whether the user code digests in `manifest` can be recomputed (format version 3+)."""
    return bool(manifest["version"] >= 3)


def verify_stored_runs(
    directory: Path,
    grid: SweepGrid,
    journal: Journal,
    executor: BatchExecutor,
    on_progress: ProgressCallback,
) -> None:
    """Raise `InputError` if user code no longer reproduces the rows in `journal`.

    Format version 2's digests of user code hash bytecode and internal identifiers, so they cannot
    be recomputed. Some stored runs are repeated instead.
    """
    if has_comparable_digests(read_manifest(directory)):
        return
    progress = journal.count_finished(), len(grid.combinations) * grid.request.seed_count
    for index, combination in enumerate(grid.combinations):
        names = [
            value for value in combination.settings.values() if isinstance(value, UserCodeReference)
        ]
        user_code_names = [*names, combination.maze] if combination.is_environment_object else names
        stored_rows = (
            (seed, row)
            for first_run, text in list(
                itertools.islice(journal.iter_rows(index), REPLAYED_RUN_COUNT)
            )
            for seed, row in enumerate(text.split("\n"), grid.request.first_seed + first_run)
            if user_code_names and not row.startswith(FAILED)
        )
        for seed, row in itertools.islice(stored_rows, REPLAYED_RUN_COUNT):
            seeds = range(seed, seed + 1)
            future = executor.submit(
                Batch(combination.pickled_problem, combination.overrides, seeds, False)
            )
            while not wait([future], 0.1).done:
                if on_progress(*progress):
                    raise KeyboardInterrupt
            if isinstance(future.exception(), BatchError) or not are_rows_equivalent(
                row, future.result().csv_rows
            ):
                raise InputError(
                    f"{directory} holds a different sweep: {' or '.join(user_code_names)} no "
                    f"longer reproduces the stored run with seed {seed}. Use a new directory."
                )


def are_rows_equivalent(stored: str, repeated: str) -> bool:
    """Compare two journal rows, ignoring the duration and rounding errors."""
    for column, *cells in zip(COLUMNS, stored.split(","), repeated.split(","), strict=True):
        stored_value, repeated_value = (parse_cell(column, cell) for cell in cells)
        are_floats = isinstance(stored_value, float) and isinstance(repeated_value, float)
        is_close = are_floats and math.isclose(stored_value, repeated_value, abs_tol=1e-12)
        if column != "train_seconds" and cells[0] != cells[1] and not is_close:
            return False
    return True


def move_legacy_sweep(directory: Path, grid: SweepGrid) -> int:
    """Move a legacy sweep into a subdirectory. Return its seed count, or 0 if there is none.

    Legacy runs used a different random number generator and optimality criterion, so they can be
    neither reproduced nor ranked together with new runs.
    """
    if (
        not (directory / MANIFEST_FILE).exists()
        or (manifest := read_manifest(directory))["version"] >= OLDEST_RESUMABLE_VERSION
    ):
        return 0
    with translate_parse_errors(directory / MANIFEST_FILE):
        legacy_directory, seed_count = (
            directory / f"version-{manifest['version']:d}",
            int(manifest["seeds"]),
        )
    if (directory / JOURNAL_FILE).exists():
        # Opening fails if the sweep is still running; closing checkpoints the write-ahead log.
        with open_journal(directory / JOURNAL_FILE) as journal:
            seed_count = max(seed_count, journal.count_seeds())
    # Move the manifest last, so that the next call completes an interrupted move.
    names = [
        name
        for name in (JOURNAL_FILE, *list_output_files(grid), MANIFEST_FILE)
        if (directory / name).exists()
    ]
    if any((legacy_directory / name).exists() for name in names):
        raise InputError(f"{legacy_directory} already exists. Move it, or use a new directory.")
    legacy_directory.mkdir(exist_ok=True)
    replace_files([(directory / name, legacy_directory / name) for name in names])
    logging.getLogger("qmaze").warning(
        f"{directory} holds runs of an older qmaze, with different random numbers and optimality "
        f"checks. They are kept in {legacy_directory}, and every seed is run again."
    )
    return seed_count
