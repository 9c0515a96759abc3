"""Time processes and function calls, and format the results."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from typing import NamedTuple

QMAZE = [sys.executable, "-m", "qmaze"]


class ProcessResult(NamedTuple):
    seconds: float
    megabytes: float
    """The peak resident memory of the largest process."""
    cpu_seconds: float
    output: str


# A child inherits its parent's peak RSS, so a small intermediate process measures the command.
MEASUREMENT_SCRIPT = """
import os, subprocess, sys, time
start_time = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stderr=subprocess.DEVNULL).pid, 0)
seconds, cpu_seconds = time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime
print(seconds, usage.ru_maxrss / 1024, cpu_seconds, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def run_process(command, *, directory=None, repeats=1, env=None):
    """Run `command` `repeats` times and return the median result. Raise if it fails."""
    runs = []
    for _ in range(repeats):
        completed = subprocess.run(
            [sys.executable, "-S", "-c", MEASUREMENT_SCRIPT, *map(str, command)],
            cwd=directory,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            check=True,
        )
        runs.append(ProcessResult(*map(float, completed.stderr.split()), completed.stdout))
    return sorted(runs)[repeats // 2]


def run_qmaze(arguments, **options):
    """Call `run_process` on the qmaze command line in the string `arguments`."""
    return run_process([*QMAZE, *arguments.split()], **options)


def measure_best_time(function, repeats=3):
    times = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        function()
        times.append(time.perf_counter() - start_time)
    return min(times)


@contextmanager
def limit_cores(count):
    """Pin this thread, and the threads and processes that it starts, to `count` cores."""
    original_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(original_cores)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, original_cores)


def format_table(rows):
    """Format (label, measurement, target, target_met) rows as a Markdown table."""
    lines = ["| Benchmark | Measured | Target |", "|---|---|---|"]
    for label, measurement, target, target_met in rows:
        lines.append(
            f"| {label} | {measurement} | {target}{' (**missed**)' * (target_met is False)} |"
        )
    return "\n".join(lines)
