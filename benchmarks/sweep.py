"""Measure a sweep's parallel scaling and peak memory. whole_process.py measures its throughput."""

import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import timing

HYPERPARAMETERS = "--alpha 0.5 --epsilon 0.1 --q-init 0"
CLIFF, DIAMOND = f"sample:cliff {HYPERPARAMETERS}", f"sample:diamond {HYPERPARAMETERS}"


def time_cliff_sweep(run_count, core_count):
    with tempfile.TemporaryDirectory() as directory, timing.limit_cores(core_count):
        command = f"sweep {CLIFF} --episodes 500 --seeds {run_count} -q -o out"
        return timing.run_qmaze(command, directory=directory).seconds


def measure_peak_memory(arguments):
    """Return the summed peak resident memory of a sweep's process and its workers, in MB."""
    peaks = {}
    command = [*timing.QMAZE, *f"sweep {arguments} -q -o out".split()]
    with (
        tempfile.TemporaryDirectory() as directory,
        subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL) as process,
    ):
        while process.poll() is None:
            for path in Path("/proc").glob("[0-9]*/status"):
                with suppress(OSError, KeyError):
                    status = dict(line.split(":", 1) for line in path.read_text().splitlines())
                    if process.pid in (int(status["Pid"]), int(status["PPid"])):
                        peaks[path] = int(status["VmHWM"].split()[0]) / 1024
            time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return sum(peaks.values())


def run_benchmarks():
    rows = []
    time_cliff_sweep(1024, 1)  # fills the compile cache
    if len(os.sched_getaffinity(0)) > 1:
        speedup = time_cliff_sweep(100_000, 1) / time_cliff_sweep(100_000, 2)
        label = "100,000 cliff runs of 500 episodes: two cores against one"
        rows.append((label, f"{speedup:.2f}x", "1.8x", speedup >= 1.8))

    megabytes = measure_peak_memory(f"{DIAMOND} --episodes 100 --seeds 1000000 --jobs 2")
    label = "A million short runs: peak memory of the sweep and two workers, summed"
    rows.append((label, f"{megabytes:.0f} MB", "500 MB", megabytes < 500))
    return rows


if __name__ == "__main__":
    print(timing.format_table(run_benchmarks()))
