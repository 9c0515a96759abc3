"""Compare whole `qmaze` processes with jitted JAX, on one core and with warm compile caches.

Both sides are timed from process start to exit, and take the same number of steps on the same
transition table. Each command first runs once at a small size, to fill its compile cache.

- qmaze's time includes imports, reading the maze, the exact solution, loading machine code,
  training, the episode log or learning curves, optimality checks, and writing every result file.
- JAX's time (jax_baseline.py) includes imports, loading a prepared table, tracing, loading machine
  code, training, and saving Q-tables. It has no log and no checks.

`--cpu-time` compares CPU time instead of wall time, for a busy machine. Other arguments select the
rows whose label contains all of them, and `--full` runs every algorithm on every maze size.
"""

import compileall
import csv
import itertools
import json
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import timing

import qmaze

SEED = 58_204
SIDES = (5, 11, 21, 31)
ALGORITHMS = ("q-learning", "sarsa", "expected-sarsa", "double-q")
HYPERPARAMETERS = {"alpha": 0.5, "epsilon": 0.1, "q_init": 0}
EPISODES = 500
LONG_RUN_STEPS, SWEEP_STEPS = 50_000_000, 150_000_000
MIN_SWEEP_RUNS = 128
IMPORTS = "import numpy, typer, yaml, rich.table"
TEXTBOOK_COMMAND = "train sample:diamond -c sample:textbook --seed 1 -o q.npy"


class Case(NamedTuple):
    kind: str
    """`short run`, `long run` or `sweep`."""
    algorithm: str
    slip: float
    side: int | None
    """The side of a generated maze, or None for `sample:cliff`."""

    @property
    def label(self):
        maze = f"{self.side}x{self.side}" if self.side else "cliff"
        return f"{self.kind.capitalize()}, {self.algorithm}, {maze}, slip {self.slip}"


def list_cases(is_full):
    """By default, each algorithm and each size occurs once with slip and once without."""
    cases = [Case("short run", "q-learning", 0, 5), Case("short run", "sarsa", 0.2, 11)]
    for kind, offsets in (("long run", (2, 0)), ("sweep", (0, 1))):
        for slip, offset in zip((0, 0.2), offsets, strict=True):
            for index, algorithm in enumerate(ALGORITHMS):
                sides = SIDES if is_full else [SIDES[(index + offset) % len(SIDES)]]
                cases += [Case(kind, algorithm, slip, side) for side in sides]
    return [*cases, Case("sweep", "q-learning", 0, None)]


def get_seconds(result):
    return result.cpu_seconds if "--cpu-time" in sys.argv else result.seconds


def time_train(arguments, length, directory):
    """Return the seconds and the step count of one `qmaze train` process."""
    result = timing.run_qmaze(f"train {arguments} {length} --json -o q.npy", directory=directory)
    return get_seconds(result), json.loads(result.output)["steps"]


def time_sweep(arguments, run_count, directory):
    """Return the seconds and the mean step count per run of one `qmaze sweep` process."""
    output_directory = Path(tempfile.mkdtemp(dir=directory))
    command = f"sweep {arguments} --episodes {EPISODES} --seeds {run_count} -q"
    result = timing.run_qmaze(f"{command} -o {output_directory.name}", directory=directory)
    with (output_directory / "results.csv").open() as stream:
        step_count = sum(int(row["steps"]) for row in csv.DictReader(stream))
    return get_seconds(result), step_count // run_count


def time_jax(case, task, run_count, step_count, directory):
    """Return the seconds of one JAX process that trains `run_count` runs of `step_count` steps."""
    mdp, path = task.mdp, directory / "job.npz"
    for job_step_count in (0, step_count):  # the 0-step job fills the compile cache
        np.savez(
            path,
            next_state=mdp.next_state,
            reward=mdp.reward.astype(np.float32),
            probability=mdp.probability[mdp.start, 0],
            nonterminal=mdp.nonterminal_mask,
            start=mdp.start,
            gamma=task.gamma,
            algorithm=case.algorithm,
            run_count=run_count,
            step_count=job_step_count,
            **HYPERPARAMETERS,
        )
        script = Path(__file__).with_name("jax_baseline.py")
        result = timing.run_process([sys.executable, script, path])
    # The comparison is valid only if the baseline's values have propagated from the goal.
    assert np.load(directory / "jax-q.npy").max() > 0 or mdp.reward.max() <= 0
    return get_seconds(result)


def compare_case(case, directory):
    maze = "sample:cliff"
    if case.side:
        maze = f"{case.side}.txt"
        command = f"generate {case.side}x{case.side} --seed {SEED} --loops 0.1 -o {maze}"
        if not (directory / maze).exists():
            timing.run_qmaze(command, directory=directory)
    task = qmaze.solve(directory / maze if case.side else maze, slip=case.slip).task
    settings = HYPERPARAMETERS | {"algorithm": case.algorithm, "slip": case.slip, "seed": 1}
    flags = (f"--{name.replace('_', '-')} {value}" for name, value in settings.items())
    arguments, run_count, target = " ".join([maze, *flags]), 1, 2
    if case.kind == "sweep":
        _, step_count = time_sweep(arguments, MIN_SWEEP_RUNS, directory)
        run_count = MIN_SWEEP_RUNS * max(1, round(SWEEP_STEPS / step_count / MIN_SWEEP_RUNS))
        seconds, step_count = time_sweep(arguments, run_count, directory)
    elif case.kind == "long run":
        time_train(arguments, "--steps 1000000", directory)
        seconds, step_count = time_train(arguments, f"--steps {LONG_RUN_STEPS}", directory)
    else:
        runs = [time_train(arguments, f"--episodes {EPISODES}", directory) for _ in range(3)]
        (seconds, step_count), target = sorted(runs)[1], 1
    jax_seconds = time_jax(case, task, run_count, step_count, directory)
    size = f"{run_count:,} runs of " * (run_count > 1) + f"{step_count:,} steps"
    measurement = f"{seconds:.2f} s; JAX {jax_seconds:.2f} s: {jax_seconds / seconds:.1f}x"
    return f"{case.label}: {size}", measurement, f"{target}x", jax_seconds >= target * seconds


def compare_textbook_run(directory):
    # The two commands alternate, so that background load affects both equally.
    commands = [sys.executable, "-c", IMPORTS], [*timing.QMAZE, *TEXTBOOK_COMMAND.split()]
    times = [
        get_seconds(timing.run_process(command, directory=directory))
        for command in itertools.islice(itertools.cycle(commands), 22)
    ]
    import_seconds, seconds = median(times[::2]), median(times[1::2])
    ratio = seconds / import_seconds
    measurement = f"{seconds:.2f} s; `{IMPORTS}` {import_seconds:.2f} s: {ratio:.2f}x"
    return "The textbook run", measurement, "1.5x at most", ratio <= 1.5


def run_benchmarks(directory):
    label_filters = [argument for argument in sys.argv[1:] if not argument.startswith("--")]
    if label_filters in ([], ["textbook"]):
        yield compare_textbook_run(directory)
    for case in list_cases("--full" in sys.argv):
        if all(label_filter in case.label for label_filter in label_filters):
            yield compare_case(case, directory)


if __name__ == "__main__":
    # pip writes bytecode on installation. A clone may have none, if PYTHONDONTWRITEBYTECODE is set.
    compileall.compile_dir(Path(qmaze.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as directory, timing.limit_cores(1):
        print(timing.format_table(run_benchmarks(Path(directory))))
