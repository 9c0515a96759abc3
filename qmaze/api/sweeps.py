"""Public functions that run and load hyperparameter sweeps."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from qmaze.api.problems import log_warnings
from qmaze.api.results import Sweep
from qmaze.sweeps import results
from qmaze.terminal.progress import ProgressReporter
from qmaze.utils.option_names import wrap_api_function
from qmaze.utils.unknown_keys import KeyNames, format_ignored_keys, skip_keys
lazy from qmaze.sweeps.grid import build_grid
lazy from qmaze.sweeps.request import build_sweep_request, normalize_problems
lazy from qmaze.sweeps.runner import create_temporary_directory, run_sweep


@wrap_api_function
def sweep(
    problems: Any = (),
    config: str | Path | None = None,
    *,
    vary: Mapping[str, Any] | None = None,
    seeds: int | None = None,
    rank_by: str | None = None,
    record: str | list[str] | None = None,
    output: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], object] | None = None,
    ignore_keys: KeyNames = None,
    **settings: Any,
) -> Sweep:
    """Train every combination of problems, hyperparameters and seeds, and rank the combinations.

    Args:
        problems: One problem or a list of problems. By default, the `mazes` of `config`.
        config: A YAML config file, or `sample:NAME`.
        vary: The values to try for each setting, such as `{"alpha": [0.1, 0.5]}`.
        seeds: The number of runs of each combination.
        rank_by: The ranking metric: `"optimal"`, `"steps"`, `"updates"` or `"reward"`.
        record: Metrics to record during training: `"return"` (of the greedy policy) and `"error"`
            (the distance from Q*).
        output: The results directory. By default, a temporary one that lasts until Python exits.
        jobs: The number of worker processes. By default, one for each core.
        scheduler: The address of a Dask scheduler.
        progress: Called with the finished and total run counts, in place of the progress bar.
        ignore_keys: Unknown keys of the config or problem files to skip.
        **settings: Settings that every run shares. They override `config`.

    Returns:
        The results.
    """

    def report_progress(finished_count: int, total_count: int) -> None:
        if progress:
            progress(finished_count, total_count)
        else:
            reporter.update(finished_count, total_count, "runs")

    with skip_keys(ignore_keys):
        request = build_sweep_request(
            normalize_problems(problems), config, settings, vary or {}, seeds, rank_by, record
        )
        grid = build_grid(request, ignore_keys=format_ignored_keys())
    log_warnings(grid.warnings)
    output_directory = create_temporary_directory() if output is None else Path(output)
    with ProgressReporter() as reporter:
        report = run_sweep(grid, output_directory, jobs, scheduler, report_progress)
    return Sweep(*report.sweep)


@wrap_api_function
def load_sweep(folder: str | Path) -> Sweep:
    """Load a saved sweep. Its rows and curves are read on demand.

    Args:
        folder: The results directory.

    Returns:
        The results.
    """
    return Sweep(*results.load_sweep(folder))
