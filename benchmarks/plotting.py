"""Time the default `qmaze plot` figure, for a very large maze and for a very long run."""

import tempfile

import timing

TARGET_SECONDS = 5
RUNS = {
    "a 2001x2001 maze": "maze.txt",
    "a million episodes": "sample:diamond --episodes 1000000 --epsilon 0.3",
}


def run_benchmarks() -> list[tuple[str, str, str, bool | None]]:
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        timing.run_qmaze("generate 2001x2001 --seed 1 -o maze.txt", directory=directory)
        for label, arguments in RUNS.items():
            timing.run_qmaze(f"train {arguments} --seed 1 -o q.npy -q", directory=directory)
            result = timing.run_qmaze("plot q.npy -o figure.png", directory=directory)
            measurement = f"{result.seconds:.1f} s, {result.megabytes:,.0f} MB"
            target_met = result.seconds <= TARGET_SECONDS
            rows.append(
                (f"`qmaze plot` of {label}", measurement, f"{TARGET_SECONDS} s", target_met)
            )
    return rows


if __name__ == "__main__":
    print(timing.format_table(run_benchmarks()))
