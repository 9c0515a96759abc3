"""Time the whole `qmaze train` process with default settings, from 5x5 to millions of cells.

Moving AI maps can be given as arguments too, each as "FILE --start R,C --goal R,C".
"""

import json
import sys
import tempfile
from pathlib import Path

from maze_shapes import SHAPES
from timing import format_table, run_process, run_qmaze

from qmaze import load_problem
from qmaze.maze.generator import format_maze

SIDES = (21, 101, 633)
IMPORTS = "import numpy, typer, yaml, rich.table, numba"


def run_train_command(arguments, directory):
    """Return the process result and its JSON output. Exit code 0 implies an optimal path."""
    process_result = run_qmaze(f"train {arguments} --json -o q.npy", directory=directory)
    return process_result, json.loads(process_result.output)


def run_benchmarks(maps=()):
    rows, sizes = [], ", ".join(map(str, SIDES))
    with tempfile.TemporaryDirectory() as directory:

        def train_on_shape(shape, side):
            Path(directory, "maze.txt").write_text(format_maze(SHAPES[shape](side)))
            return run_train_command("maze.txt", directory)[0]

        for side in (101, 103, 1025):  # fills the compile cache
            train_on_shape("open", side)
        for shape in SHAPES:
            results_by_side = {side: train_on_shape(shape, side) for side in SIDES}
            measurement = " ".join(
                f"{process_result.seconds:.1f}" for process_result in results_by_side.values()
            )
            rows.append((f"{shape}: seconds at sides {sizes}", measurement, "", None))
            if shape in ("perfect", "looped", "open"):
                seconds, megabytes, *_ = train_on_shape(shape, 2001)
                time_ratio = seconds / results_by_side[633].seconds
                measurement = (
                    f"{seconds:.1f} s, {megabytes:.0f} MB; {time_ratio:.1f}x the time of 633x633"
                )
                target_met = seconds <= 10 and megabytes < 1000 and time_ratio <= 12
                rows.append((f"{shape}, 2001x2001", measurement, "10 s, 1 GB, 12x", target_met))

        import_seconds = run_process([sys.executable, "-c", IMPORTS], repeats=3).seconds
        for arguments in maps:
            file, endpoint_options = arguments.split(maxsplit=1)
            process_result, summary = run_train_command(
                f"{Path(file).resolve()} {endpoint_options}", directory
            )
            steps_per_cell = summary["steps"] / (load_problem(file).maze.cells != 1).sum()
            measurement = (
                f"{summary['moves']:,} moves in {process_result.seconds:.2f} s, "
                f"{process_result.seconds / import_seconds:.1f}x the imports with Numba; "
                f"{steps_per_cell:.1f} steps per free cell"
            )
            target_met = process_result.seconds <= 4 * import_seconds and steps_per_cell <= 20
            rows.append((Path(file).name, measurement, "4x, 20 steps", target_met))
    return rows


if __name__ == "__main__":
    print(format_table(run_benchmarks(sys.argv[1:])))
