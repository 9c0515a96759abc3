"""Measure how a value iteration network, trained on 11x11 mazes, solves unseen mazes.

Usage: python benchmarks/generalization.py [DIRECTORY]

The files under the optional DIRECTORY are checked too, if they are mazes that vin supports.
"""

import json
import logging
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from timing import format_table, limit_cores, run_qmaze

import qmaze
from qmaze.maze.distribution import RandomMazes
from qmaze.maze.generator import STYLES, format_maze

# Neither the defaults nor the method were tuned on these seeds.
TRAINING_SEEDS = range(9001, 9006)
MAZE_SEED = 900_000
MAZES_PER_SEED, SLIP_MAZES_PER_SEED = 200, 40
MIN_SIDE, MAX_SIDE, LARGE_SIDE = 15, 101, 1001
# One entry for each of TRAINING_SEEDS.
SLIP_OPTIONS = (
    "--slip 0.1",
    "--slip 0.3",
    "--slip 0.3 --slip-to stay",
    "--slip 0.3 --slip-to others",
    "--slip 0.3 --slip-to any --moves 8",
)
# One thread, since the targets are for one core.
ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1"}


def train_model(path, seed, options=""):
    command = f"train random:11x11 --algorithm vin --seed {seed} -o {path} -q {options}"
    return run_qmaze(command, env=ENVIRONMENT)


def generate_test_maze(side, index, seed):
    """Return a maze whose style cycles with `index`, with the default mix of loops and pits."""
    distribution = RandomMazes(side, side, style=STYLES[index % len(STYLES)])
    return distribution.generate_maze(MAZE_SEED, seed, index)


def check_test_mazes(path, seed, count):
    """Return the style of each of `count` mazes, and whether its policy is optimal."""
    model = qmaze.load_run(path)
    sides = np.random.default_rng([MAZE_SEED, seed]).integers(MIN_SIDE, MAX_SIDE + 1, count)
    return [
        (
            STYLES[index % len(STYLES)],
            qmaze.plan(model, generate_test_maze(side, index, seed)).optimal,
        )
        for index, side in enumerate(sides.tolist())
    ]


def solve_large_maze(path, side, index, seed):
    """Return the process result of `qmaze path` on a generated maze."""
    maze_path = path.with_name("maze.txt")
    maze_path.write_text(format_maze(generate_test_maze(side, index, seed)))
    return run_qmaze(f"path {path} --maze {maze_path} --json", env=ENVIRONMENT)


def make_rate_row(label, results, target):
    passed_count = sum(results)
    measurement = f"{passed_count:,} of {len(results):,}"
    return label, measurement, f"{target:.0%}", passed_count >= target * len(results)


def make_time_row(label, results):
    seconds, cpu_seconds = (
        [getattr(result, name) for result in results] for name in ("seconds", "cpu_seconds")
    )
    measurement = (
        f"median {statistics.median(seconds):.1f} s, maximum {max(seconds):.1f} s; CPU time: "
        f"median {statistics.median(cpu_seconds):.1f} s, maximum {max(cpu_seconds):.1f} s"
    )
    return label, measurement, "10 s", max(seconds) <= 10


def measure_deterministic(paths):
    training_results = [train_model(path, seed) for seed, path in paths.items()]
    yield make_time_row("Training, whole command", training_results)
    results = [
        result
        for seed, path in paths.items()
        for result in check_test_mazes(path, seed, MAZES_PER_SEED)
    ]
    label = f"Shortest path, {MIN_SIDE}x{MIN_SIDE} to {MAX_SIDE}x{MAX_SIDE}"
    for style in STYLES:
        yield make_rate_row(
            f"{label}, {style}", [passed for name, passed in results if name == style], 0.99
        )

    large_runs = [
        solve_large_maze(path, LARGE_SIDE, 2 * model_index + offset, seed)
        for model_index, (seed, path) in enumerate(paths.items())
        for offset in range(2)
    ]
    size = f"{LARGE_SIDE}x{LARGE_SIDE}"
    yield make_rate_row(
        f"Shortest path, {size}",
        [json.loads(result.output)["optimal"] for result in large_runs],
        1,
    )
    yield make_time_row(f"`path` at {size}, whole command", large_runs)

    seed, path = next(iter(paths.items()))
    sides = 101, 501, LARGE_SIDE
    small_megabytes, medium_megabytes = (
        solve_large_maze(path, side, 0, seed).megabytes for side in sides[:2]
    )
    slopes = [
        (megabytes - small_megabytes) * 2**20 / (side**2 - sides[0] ** 2)
        for side, megabytes in zip(
            sides[1:], (medium_megabytes, large_runs[0].megabytes), strict=True
        )
    ]
    measurement = f"{slopes[0]:.0f}, {slopes[1]:.0f} bytes; peak {large_runs[0].megabytes:.0f} MB"
    yield (
        f"Memory per added cell: 501x501, {size}",
        measurement,
        "linear",
        slopes[1] < 1.5 * slopes[0],
    )


def measure_slip(directory):
    training_results = []
    for seed, options in zip(TRAINING_SEEDS, SLIP_OPTIONS, strict=True):
        training_results.append(train_model(directory / "slip.npy", seed, options))
        results = check_test_mazes(directory / "slip.npy", seed, SLIP_MAZES_PER_SEED)
        yield make_rate_row(
            f"Optimality check with `{options}`", [passed for _, passed in results], 0.95
        )
    yield make_time_row("Training with slip, whole command", training_results)


def measure_directory(directory, paths):
    """Check each maze under `directory` with one of the models, in turn."""
    models, counts = list(map(qmaze.load_run, paths.values())), Counter()
    for path in sorted(filter(Path.is_file, directory.rglob("*"))):
        try:
            counts[qmaze.plan(models[counts.total() % len(models)], path).optimal] += 1
        except qmaze.InputError as error:
            print(f"Skipped {path.name}: {error}", file=sys.stderr)
    yield make_rate_row(
        f"Optimality check on the mazes of {directory.name}", list(counts.elements()), 0.99
    )


def main():
    logging.getLogger("qmaze").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as name, limit_cores(1):
        directory = Path(name)
        paths = {seed: directory / f"{seed}.npy" for seed in TRAINING_SEEDS}
        # The next two calls fill the compile cache.
        train_model(directory / "warmup.npy", 0, "--episodes 200 --eval-episodes 2")
        solve_large_maze(directory / "warmup.npy", LARGE_SIDE, 2, 0)
        rows = [*measure_deterministic(paths), *measure_slip(directory)]
        for argument in sys.argv[1:]:
            rows += measure_directory(Path(argument), paths)
    print(format_table(rows))


if __name__ == "__main__":
    main()
