"""Time `load_problem` on a large maze in the common file formats."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from timing import format_table, measure_best_time

from qmaze import generate, load_problem
from qmaze.maze.generator import format_maze


def run_benchmarks():
    maze, rows = generate(2001, 2001, seed=1), []
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "maze.txt").write_text(format_maze(maze))
        np.savetxt(Path(directory, "maze.csv"), maze.cells, fmt="%d", delimiter=",")
        Image.fromarray(maze.cells != 1).save(Path(directory, "maze.png"))
        for path in sorted(Path(directory).iterdir()):
            seconds = measure_best_time(lambda path=path: load_problem(path))
            rows.append(
                (f"2001x2001 `{path.suffix}`", f"{seconds:.2f} s", "about 1 s", seconds < 1.2)
            )
    return rows


if __name__ == "__main__":
    print(format_table(run_benchmarks()))
