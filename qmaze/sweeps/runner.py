"""Run a sweep grid in an output directory, resuming or extending any stored sweep."""

import atexit
import logging
import shutil
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from qmaze import limits
from qmaze.errors import InputError
from qmaze.sweeps import results
from qmaze.sweeps.dispatcher import BatchDispatcher, ProgressCallback
from qmaze.sweeps.executor import BatchExecutor, SubprocessExecutor, count_available_cpus
from qmaze.sweeps.export import SweepOutputWriter, list_output_files, write_manifest, write_results
from qmaze.sweeps.grid import SweepGrid
from qmaze.sweeps.journal import open_journal
from qmaze.sweeps.ranking import summarize_grid
from qmaze.sweeps.results import Sweep
from qmaze.sweeps.resume import move_legacy_sweep, validate_output_directory, verify_stored_runs
from qmaze.utils.option_names import format_option
lazy from qmaze.sweeps.dask_executor import DaskExecutor


class SweepReport(NamedTuple):
    sweep: Sweep
    resumed_count: int
    """The number of runs that were already finished before this call."""
    failed_count: int
    gave_up_count: int


def run_sweep(
    grid: SweepGrid,
    directory: Path,
    jobs: int | None,
    scheduler: str | None,
    on_progress: ProgressCallback,
) -> SweepReport:
    """Run the missing runs of `grid`, and write the results to `directory`."""
    validate_output_directory(directory, grid)
    with closing(create_executor(jobs, scheduler)) as executor:
        directory.mkdir(parents=True, exist_ok=True)
        grid = ensure_seed_count(move_legacy_sweep(directory, grid), grid, directory)
        with open_journal(directory / results.JOURNAL_FILE) as journal:
            # Validate again under the journal lock, because another sweep may have started.
            validate_output_directory(directory, grid)
            resumed_count = journal.count_finished()
            if not (directory / results.MANIFEST_FILE).exists():
                if resumed_count:
                    raise InputError(
                        f"{directory} has no {results.MANIFEST_FILE}. Use a new directory."
                    )
                write_manifest(
                    SweepOutputWriter(directory, {}), grid, summarize_grid(grid, journal.read_sums)
                )
            verify_stored_runs(directory, grid, journal, executor, on_progress)
            journal.migrate()
            grid = ensure_seed_count(journal.count_seeds(), grid, directory)
            remove_partial_files(directory, grid)
            journal.delete_failures()
            dispatcher = BatchDispatcher(grid, journal, executor)
            dispatcher.run(on_progress)
            sweep = write_results(directory, grid, journal)
            return SweepReport(
                sweep, resumed_count, dispatcher.failed_count, journal.count_gave_up()
            )


def ensure_seed_count(seed_count: int, grid: SweepGrid, directory: Path) -> SweepGrid:
    """Return `grid` with at least `seed_count` seeds, the number stored in `directory`."""
    if seed_count <= grid.request.seed_count:
        return grid
    logging.getLogger("qmaze").warning(f"{directory} has {seed_count:,} seeds; all are kept.")
    return grid._replace(request=grid.request._replace(seed_count=seed_count))


def create_temporary_directory() -> Path:
    directory = tempfile.mkdtemp(prefix="qmaze-sweep-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return Path(directory)


def create_executor(jobs: int | None, scheduler: str | None) -> BatchExecutor:
    if scheduler is None:
        if jobs is not None and not 1 <= jobs <= limits.MAX_SWEEP_JOBS:
            raise InputError(f"jobs ({jobs:,}) must be from 1 to {limits.MAX_SWEEP_JOBS:,}.")
        return SubprocessExecutor(jobs or count_available_cpus())
    if jobs is not None:
        raise InputError(
            f"With {format_option('scheduler')}, every worker of the cluster is used. Omit "
            f"{format_option('jobs')}."
        )
    return DaskExecutor(scheduler)


def remove_partial_files(directory: Path, grid: SweepGrid) -> None:
    """Delete the temporary files that a killed sweep left in `directory`."""
    output_names = {results.MANIFEST_FILE, *list_output_files(grid)}
    for partial_path in directory.glob(".*.partial"):
        if partial_path.name[1:].rsplit(".", 2)[0] in output_names:
            partial_path.unlink()
