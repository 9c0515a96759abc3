"""Write a sweep's CSV files, manifest and best configs from its journal."""

import hashlib
import io
import json
import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from qmaze.config.schema import SETTINGS, format_setting_value
from qmaze.config.validators import UserCodeReference
from qmaze.storage.csv_export import write_csv
from qmaze.sweeps import results
from qmaze.sweeps.batch import format_cell, get_curve_episodes
from qmaze.sweeps.code_digest import SourceSnapshot, hash_definition
from qmaze.sweeps.grid import Combination, SweepGrid
from qmaze.sweeps.journal import Journal
from qmaze.sweeps.ranking import summarize_grid
from qmaze.sweeps.results import METRIC_PARSERS, SUMMARY_METRICS, CombinationSummary, Sweep
from qmaze.sweeps.series import build_series_specs
from qmaze.sweeps.statistics import SUM_COLUMNS, compute_confidence_bands
from qmaze.utils import atomic
from qmaze.utils.shell import quote_shell_argument
from qmaze.version import __version__


class SweepOutputWriter:
    """Writes files in `directory`, preserving any that the user has edited or has open."""

    def __init__(self, directory: Path, digests: dict[str, str]) -> None:
        self.directory = directory
        self.digests = dict(digests)
        """The digest of each file as last written by qmaze, by file name."""
        self.saved_names: dict[str, str] = {}
        """Maps each default file name to the name used, which differs if the file was locked."""

    def write(self, name: str, lines: Iterable[str]) -> None:
        def write_lines(stream: BinaryIO) -> None:
            stream.writelines(f"{line}\n".encode(errors="backslashreplace") for line in lines)

        path = self.directory / name
        with atomic.write_temporary_file(path, write_lines) as temporary_path:
            new_digest = hash_file(temporary_path)
            try:
                self.replace_file(path, temporary_path, new_digest)
            except OSError:
                path = atomic.move_to_fallback_path(temporary_path, path)
        self.digests[path.name], self.saved_names[name] = new_digest, path.name

    def replace_file(self, path: Path, temporary_path: Path, new_digest: str) -> None:
        if path.exists():
            if (current_digest := hash_file(path)) == new_digest:
                return
            if current_digest != self.digests.get(path.name):
                atomic.replace_file(path, backup_path := atomic.find_unused_path(path))
                logging.getLogger("qmaze").warning(
                    f"{path} was edited, and is kept as {backup_path}."
                )
        atomic.replace_file(temporary_path, path)


def hash_file(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def list_output_files(grid: SweepGrid) -> list[str]:
    tables = results.RESULTS_FILE, results.SUMMARY_FILE, results.CURVES_FILE, results.PROGRESS_FILE
    return [*tables, *get_best_config_filenames(grid.fingerprints).values()]


def write_results(directory: Path, grid: SweepGrid, journal: Journal) -> Sweep:
    summaries = summarize_grid(grid, journal.read_sums)
    with results.translate_parse_errors(directory / results.MANIFEST_FILE):
        writer = SweepOutputWriter(directory, results.read_manifest(directory)["digests"])
    writer.write(results.RESULTS_FILE, iter_result_lines(grid, journal))
    writer.write(results.SUMMARY_FILE, iter_summary_lines(grid, summaries))
    if any(len(get_curve_episodes(combination.settings)) for combination in grid.combinations):
        writer.write(results.CURVES_FILE, iter_curve_lines(grid, journal))
    if any(
        build_series_specs(combination.settings, grid.request.recorded_metrics)
        for combination in grid.combinations
    ):
        writer.write(results.PROGRESS_FILE, iter_progress_lines(grid, journal))
    config_filenames = get_best_config_filenames(grid.fingerprints)
    for summary in summaries:
        if summary.rank == 1 and summary.runs:
            writer.write(config_filenames[summary.maze], iter_config_lines(summary))
    write_manifest(writer, grid, summaries)
    request = grid.request
    return Sweep(
        directory,
        list(grid.fingerprints),
        request.vary,
        request.seed_count,
        summaries,
        request.rank_by,
        writer.saved_names,
    )


def build_sweep_identity(grid: SweepGrid) -> dict[str, Any]:
    """Return the manifest entries that must match for a stored sweep to be resumed."""
    request = grid.request
    return {
        "fingerprints": list(grid.fingerprints.values()),
        "vary": request.vary,
        "first_seed": request.first_seed,
        "record": list(request.recorded_metrics),
        "code": hash_user_code(grid),
    }


def hash_user_code(grid: SweepGrid) -> dict[str, str]:
    """Return the source digest of each user-defined class and feature function, by name."""
    values = [value for combination in grid.combinations for value in combination.settings.values()]
    references = dict.fromkeys(value for value in values if isinstance(value, UserCodeReference))
    return {
        name: SourceSnapshot([name.code]).digest
        if isinstance(name.code, type)
        else hash_definition(name.code)
        for name in references
    }


def write_manifest(
    writer: SweepOutputWriter, grid: SweepGrid, summaries: list[CombinationSummary]
) -> None:
    manifest = {
        "format": results.FORMAT_NAME,
        "version": results.FORMAT_VERSION,
        "qmaze": __version__,
        "mazes": list(grid.fingerprints),
        **build_sweep_identity(grid),
        "seeds": grid.request.seed_count,
        "rank_by": grid.request.rank_by,
        "files": writer.saved_names,
        "digests": writer.digests,
        "summaries": list(map(results.encode_summary, summaries)),
    }
    text = f"{json.dumps(manifest)}\n".encode()
    atomic.write_atomically(
        writer.directory / results.MANIFEST_FILE, lambda stream: stream.write(text)
    )


def get_best_config_filenames(mazes: Iterable[str]) -> dict[str, str]:
    """Return a file name for each of `mazes`, numbered because their stems may collide."""
    stems = {maze: re.sub(r"\W+", "-", Path(maze.split(":")[-1]).stem)[:40] for maze in mazes}
    return {
        maze: "best.yaml" if len(stems) == 1 else f"best-{number}-{stem}.yaml"
        for number, (maze, stem) in enumerate(stems.items(), 1)
    }


def iter_config_lines(summary: CombinationSummary) -> Iterator[str]:
    yield f"# The best of a sweep on {summary.maze!a}: {summary.label}."
    yield from (
        f"{name}: {format_setting_value(value)}" for name, value in summary.settings.items()
    )


def format_text_cell(text: str) -> str:
    stream = io.BytesIO()
    write_csv(stream, [[text]])
    return stream.getvalue().decode().removesuffix("\n")


def format_varied_cells(combination: Combination, columns: Iterable[str]) -> list[str]:
    values = [combination.varied.get(name, "") for name in columns]
    return [
        format_text_cell(value) if value and isinstance(value, str) else format_setting_value(value)
        for value in values
    ]


def format_key_cells(index: int, combination: Combination, vary: Iterable[str]) -> str:
    """Return the CSV cells that identify `combination`, starting with its 1-based number."""
    return ",".join(
        [
            str(index + 1),
            format_text_cell(combination.maze),
            *format_varied_cells(combination, vary),
        ]
    )


def iter_result_lines(grid: SweepGrid, journal: Journal) -> Iterator[str]:
    vary, first_seed = grid.request.vary, grid.request.first_seed
    header = [
        results.SETTING_COLUMN_PREFIX + name if name in METRIC_PARSERS else name for name in vary
    ]
    yield ",".join(["maze", "seed", *header, "status", *METRIC_PARSERS])
    for index, combination in enumerate(grid.combinations):
        maze, varied_cells = (
            format_text_cell(combination.maze),
            ",".join([*format_varied_cells(combination, vary), ""]),
        )
        for first_run, batch_text in journal.iter_rows(index):
            rows = enumerate(batch_text.split("\n"), first_seed + first_run)
            yield "\n".join(
                [f"{maze},{seed},{varied_cells}{metric_cells}" for seed, metric_cells in rows]
            )


def iter_summary_lines(grid: SweepGrid, summaries: list[CombinationSummary]) -> Iterator[str]:
    vary = grid.request.vary
    header = [
        "combination",
        "maze",
        *vary,
        "runs",
        "rank",
        "tied",
        *add_interval_columns(SUMMARY_METRICS),
        "command",
    ]
    yield ",".join(header)
    for index, (combination, summary) in enumerate(zip(grid.combinations, summaries, strict=True)):
        values = [summary.runs, summary.rank, summary.tied]
        encoded_summary = results.encode_summary(summary)
        values += [
            bound for name in SUMMARY_METRICS for bound in encoded_summary[name] or [None] * 3
        ]
        cells = [format_key_cells(index, combination, vary), *map(format_cell, values)]
        yield ",".join([*cells, format_text_cell(format_train_command(grid, combination))])


def format_train_command(grid: SweepGrid, combination: Combination) -> str:
    """Return the `qmaze train` command that, with `--seed`, reproduces a run of `combination`."""
    options = {name: format_setting_value(value) for name, value in combination.overrides.items()}
    for name, value in grid.load_options.items():
        options[name] = value if isinstance(value, str) else "{},{}".format(*value)
    flags = []
    for name, text in options.items():
        is_flag = name in SETTINGS or name in grid.load_options
        flags += [f"--{name.replace('_', '-')}", text] if is_flag else ["--set", f"{name}={text}"]
    maze = f"./{combination.maze}" if combination.maze.startswith("-") else combination.maze
    return " ".join(map(quote_shell_argument, ["qmaze", "train", maze, *flags]))


def iter_curve_lines(grid: SweepGrid, journal: Journal) -> Iterator[str]:
    vary = grid.request.vary
    yield ",".join(
        ["combination", "maze", *vary, "episode", *add_interval_columns(["reward", "steps"])]
    )
    for index, combination in enumerate(grid.combinations):
        episodes, sums = get_curve_episodes(combination.settings), journal.read_sums(index)
        if sums is None or not len(episodes):
            continue
        key_cells = format_key_cells(index, combination, vary)
        points = compute_confidence_bands(
            sums[:, len(SUM_COLUMNS) : len(SUM_COLUMNS) + 2 * len(episodes)]
        )
        points = points.reshape(3, 2, -1).T.reshape(-1, 6)
        points[:, 3:] = points[:, 3:].clip(min=0)  # steps are never negative
        for episode, point in zip(episodes.tolist(), points.tolist(), strict=True):
            yield f"{key_cells},{episode},{format_number_cells(point)}"


def iter_progress_lines(grid: SweepGrid, journal: Journal) -> Iterator[str]:
    vary = grid.request.vary
    yield ",".join(
        ["combination", "maze", *vary, "unit", "measure", "count", "mean", "low", "high"]
    )
    for index, combination in enumerate(grid.combinations):
        if (sums := journal.read_sums(index)) is None:
            continue
        key_cells = format_key_cells(index, combination, vary)
        offset = len(SUM_COLUMNS) + 2 * len(get_curve_episodes(combination.settings))
        for metric, unit, counts in build_series_specs(
            combination.settings, grid.request.recorded_metrics
        ):
            points = compute_confidence_bands(sums[:, offset : offset + len(counts)]).T
            offset += len(counts)
            for count, point in zip(counts.tolist(), points.tolist(), strict=True):
                yield f"{key_cells},{unit},{metric},{count},{format_number_cells(point)}"


def format_number_cells(numbers: list[float]) -> str:
    return ",".join(map("{:.15g}".format, numbers)).replace("nan", "")


def add_interval_columns(metrics: Iterable[str]) -> list[str]:
    return [name + suffix for name in metrics for suffix in ("", "_low", "_high")]
