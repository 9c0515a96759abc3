"""Whole-process times on two cores: empty compile cache, warm cache, and JIT disabled."""

import argparse
import itertools
import tempfile
from pathlib import Path
from typing import NamedTuple

from timing import QMAZE, format_table, limit_cores, run_process, run_qmaze

SWEEP = (
    "sweep 11x11.txt --vary algorithm=q-learning,sarsa,expected-sarsa,double-q --vary slip=0,0.2 "
    "--episodes 100 --seeds 200"
)
# A short run is compiled only after it has been repeated for as long as compiling takes.
MAX_WARM_UP_RUNS = 6


class Case(NamedTuple):
    arguments: str
    max_baseline_ratio: float | None = None
    """Maximum cold time relative to `--baseline`, or None if the baseline lacks this agent."""
    is_interpretable: bool = False
    """Whether the run is short enough to time with the JIT disabled."""


CASES = {
    "31x31, slip 0.2": Case("train 31x31.txt --slip 0.2", 0.45, is_interpretable=True),
    "FrozenLake 8x8": Case("train sample:frozenlake-8x8", 0.45, is_interpretable=True),
    "201x201": Case("train 201x201.txt", 0.45, is_interpretable=True),
    "DQN, 11x11": Case("train 11x11.txt --algorithm dqn", 1 / 2),
    "Sweep of 8 combinations, 200 seeds": Case(SWEEP, 1 / 3),
    "DQN, CartPole": Case("train gym:CartPole-v1"),
    "Tile coding, MountainCar": Case(
        "train gym:MountainCar-v0 --algorithm sarsa-lambda --features tiles"
    ),
    "VIN, 11x11": Case("train random:11x11 --algorithm vin"),
}
MAX_INTERPRETED_RATIO = 1.2


def measure_case(case, directory, baseline):
    """Return the (measurement, target, target_met) of `case`, which is run in `directory`."""
    workspace, run_indices = Path(tempfile.mkdtemp(dir=directory)), itertools.count()

    def measure_seconds(executable, cache_name, **env):
        suffix = ".npy" if case.arguments.startswith("train") else ""
        output_path = workspace / f"output{next(run_indices)}{suffix}"
        command = [*executable, *case.arguments.split(), "--seed", 1, "-q", "-o", output_path]
        env["QMAZE_CACHE"] = str(workspace / cache_name)
        return run_process(command, directory=directory, env=env).seconds

    cold_seconds = measure_seconds(QMAZE, "cache")
    run_count = 1
    while case.is_interpretable and run_count <= MAX_WARM_UP_RUNS:
        if any(workspace.rglob("*run_episodes*.nbc")):
            break
        measure_seconds(QMAZE, "cache")
        run_count += 1
    measurement = (
        f"cold {cold_seconds:.1f} s; "
        f"warm {measure_seconds(QMAZE, 'cache'):.1f} s (run {run_count + 1})"
    )
    interpreted_seconds = 0.0
    if case.is_interpretable:
        interpreted_seconds = measure_seconds(QMAZE, "unused", NUMBA_DISABLE_JIT="1")
        measurement += f"; JIT disabled {interpreted_seconds:.1f} s"
    if not (baseline and case.max_baseline_ratio):
        return measurement, "", None
    baseline_seconds = measure_seconds([baseline], "baseline")
    measurement += f"; baseline, cold {baseline_seconds:.1f} s"
    max_seconds = max(
        case.max_baseline_ratio * baseline_seconds, MAX_INTERPRETED_RATIO * interpreted_seconds
    )
    return measurement, f"cold {max_seconds:.1f} s", cold_seconds <= max_seconds


def run_benchmarks(labels, baseline=None):
    with tempfile.TemporaryDirectory() as directory, limit_cores(2):
        for size in ("11x11", "31x31", "201x201"):
            run_qmaze(f"generate {size} --seed 1 -o {size}.txt", directory=directory)
        return [(label, *measure_case(CASES[label], directory, baseline)) for label in labels]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path, help="another qmaze executable to compare with")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), metavar="LABEL")
    options = parser.parse_args()
    baseline = options.baseline and options.baseline.absolute()
    print(format_table(run_benchmarks(options.cases, baseline)))
