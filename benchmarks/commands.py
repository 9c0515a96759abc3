"""Whole-process times: compilation, and each command on small and large inputs."""

import tempfile
from pathlib import Path

from timing import format_table, run_qmaze

TEXTBOOK_COMMAND = "train sample:diamond -c sample:textbook --seed 1 -o q.npy"
COMMANDS = (
    "generate {size} --seed 3 --loops 0.02 -o {size}.txt",
    "show {size}.txt",
    "train {size}.txt -o q.npy",
    "path q.npy",
    "check q.npy",
    "show q.npy --view values",
    "trace {size}.txt",
    "solve {size}.txt -o q.npy",
)
SIZES = ("11x11", "101x101", "1001x1001")


def run_benchmarks():
    with tempfile.TemporaryDirectory() as directory:
        return [
            *measure_compilation(directory),
            *measure_long_runs(directory),
            *measure_commands(directory),
        ]


def measure_compilation(directory):
    empty_cache_env = {"QMAZE_CACHE": str(Path(directory, "empty"))}
    run_qmaze("generate 301x301 --seed 1 -o cold.txt", directory=directory)
    for name, maze in (("q-learning", "sample:large"), ("explore-sweep", "cold.txt")):
        cold, warm = (
            run_qmaze(f"train {maze} --seed 1 -o q.npy", directory=directory, env=empty_cache_env)
            for _ in range(2)
        )
        seconds = cold.seconds - warm.seconds
        yield f"Compiling `{name}`, once", f"{seconds:.1f} s", "under 10 s", seconds < 10


def measure_long_runs(directory):
    run_qmaze(f"{TEXTBOOK_COMMAND} --episodes 100000 -q", directory=directory)
    seconds = run_qmaze(
        f"{TEXTBOOK_COMMAND} --episodes 100000 --every 1", directory=directory, repeats=3
    ).seconds
    yield "100,000 episodes with `--every 1`", f"{seconds:.1f} s", "about 2 s", seconds < 2.5

    random_walk_command = "train sample:large --epsilon 1 --episodes 100 -o q.npy -q --max-steps"
    short_megabytes, long_megabytes = (
        run_qmaze(f"{random_walk_command} {steps}", directory=directory).megabytes
        for steps in (10**4, 10**6)
    )
    measurement = f"{short_megabytes:.0f} MB, {long_megabytes:.0f} MB"
    yield (
        "Memory with max_steps of 10,000 and 1,000,000",
        measurement,
        "no growth",
        long_megabytes < short_megabytes + 5,
    )

    for name, maze in (
        ("FrozenLake 8x8", "sample:frozenlake-8x8 -c sample:frozenlake"),
        ("101x101 at slip 0.2", "sample:large --slip 0.2"),
    ):
        seconds = run_qmaze(f"train {maze} -o q.npy", directory=directory, repeats=3).seconds
        yield f"{name}, to within 1% of optimal", f"{seconds:.1f} s", "seconds", seconds < 10


def measure_commands(directory):
    for command in COMMANDS:
        times = []
        for size in SIZES:
            arguments = command.format(size=size).replace("q.npy", f"{size}.npy")
            run_qmaze(arguments, directory=directory)
            times.append(f"{run_qmaze(arguments, directory=directory).seconds:.2f} s")
        name = " ".join(word for word in command.split()[:2] if "{" not in word)
        yield f"`{name}` on {', '.join(SIZES)}", ", ".join(times), "", None


if __name__ == "__main__":
    print(format_table(run_benchmarks()))
