"""Train with default settings on stochastic problems and on large mazes with slip.

`--large` runs all 300 problems instead of a fifth, and adds mazes of 1001x1001.
An integer argument sets the seed of the problems.
"""

import logging
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import timing
from problem_generators import FAMILIES

import qmaze

# No hyperparameter was tuned on problems from this seed.
SEED = 73_905_118
SHAPES = {
    "perfect": "--style corridors",
    "branches, looped": "--style branches --loops 0.1",
    "obstacles": "--style obstacles",
    "open": "--style obstacles --loops 1",
}
TARGET_SECONDS = {301: 5, 1001: 60}


def generate_solvable(generator, rng):
    """Call `generator` until the goal is reachable; wind or a door can block it."""
    while True:
        source, settings = generator(rng)
        problem = qmaze.load_problem(source)
        try:
            qmaze.train(problem, steps=1, **settings)
        except qmaze.InputError as error:
            if "no goal can be reached" not in str(error):
                raise
        else:
            return problem, settings


def measure_families(seed, directory):
    """Time training, including solving and optimality checks but not loading Python or Numba."""
    qmaze.train(qmaze.generate(101, 101, seed=0, style="obstacles"), slip=0.2)
    for index, (name, (generator, full_count)) in enumerate(FAMILIES.items()):
        count = full_count if "--large" in sys.argv else full_count // 5
        rng = np.random.default_rng([seed, index])
        optimal_count, seconds, megabytes = 0, [], []
        for _ in range(count):
            problem, settings = generate_solvable(generator, rng)
            run_seed = int(rng.integers(10**9))
            start_time = time.process_time()
            run = qmaze.train(problem, seed=run_seed, **settings)
            optimal_count += run.optimal
            if time.process_time() - start_time > 2:  # may include compiling a new table shape
                start_time = time.process_time()
                qmaze.train(problem, seed=run_seed, **settings)
            seconds.append(time.process_time() - start_time)
            files = qmaze.save_run(run, directory / "q.npy")
            megabytes.append(sum(Path(file).stat().st_size for file in files.values()) / 1e6)
        measurement = (
            f"{optimal_count} of {count}; median {statistics.median(seconds):.2f} s, "
            f"at most {max(seconds):.1f} s and {max(megabytes):.1f} MB"
        )
        target_met = optimal_count == count and max(seconds) <= 3 and max(megabytes) < 20
        yield name, measurement, "all, each in 3 s and 20 MB", target_met


def measure_large_mazes(side, seed, directory):
    """Time whole `train` commands, which fail unless the optimality check passes."""
    for index, (name, options) in enumerate(SHAPES.items()):
        maze = f"{side}-{index}.txt"
        timing.run_qmaze(
            f"generate {side}x{side} {options} --seed {seed} -o {maze}", directory=directory
        )
        command = f"train {maze} --slip 0.2 --seed {seed} -o large.npy"
        result = timing.run_qmaze(command, directory=directory)
        measurement = f"{result.seconds:.1f} s, {result.megabytes:,.0f} MB of memory"
        target_met = result.seconds <= TARGET_SECONDS[side] and result.megabytes < 1500
        yield (
            f"{side}x{side} {name}, slip 0.2",
            measurement,
            f"{TARGET_SECONDS[side]} s, 1.5 GB",
            target_met,
        )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    seed = next((int(argument) for argument in sys.argv[1:] if argument.isdigit()), SEED)
    with tempfile.TemporaryDirectory() as directory:
        rows = [
            *measure_families(seed, Path(directory)),
            *measure_large_mazes(301, seed, Path(directory)),
        ]
        if "--large" in sys.argv:
            rows += measure_large_mazes(1001, seed, Path(directory))
    print(timing.format_table(rows))
