"""Compare DQN throughput with JAX and Stable-Baselines3, on one core.

`--success-rates` measures how often default training finds the optimal path instead.
"""

import logging
import statistics
import sys
import time
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from dqn_baselines import FORWARD_MODES, HYPERPARAMETERS, build_jax_dqn, build_stable_baselines_dqn
from timing import format_table, limit_cores, measure_best_time

import qmaze
from qmaze.evaluation.optimality import is_optimal
from qmaze.maze.generator import STYLES, generate
from qmaze.solvers.greedy import compute_greedy_policy
from qmaze.training.run import Run

STEPS, STABLE_BASELINES_STEPS, ROUNDS = 20_000, 1500, 3
TIME_LIMIT_SECONDS = 30
# No hyperparameter was tuned on these mazes.
HELD_OUT_SEEDS = range(1000, 1004)


def run_benchmarks():
    with limit_cores(1):
        # Each maze uses its default `starts`.
        small_comparison = compare_with_jax("sample:diamond", "fixed", episodes=2000)
        # Both implementations must learn the optimal policy for the comparison to be valid.
        assert small_comparison.run.optimal
        assert is_optimal(
            small_comparison.run.task.solution, compute_greedy_policy(small_comparison.jax_q_table)
        )
        # Here a minibatch has few duplicate states, and Adam updates more weights.
        large_comparison = compare_with_jax(generate(21, 21, seed=0), "random", episodes=150)
        rows = [
            (
                "DQN updates per second (one-hot, 64x64, batch 32), diamond",
                f"{small_comparison.qmaze_rate:,.0f}",
                "",
                None,
            ),
            ("DQN updates per second, 21x21", f"{large_comparison.qmaze_rate:,.0f}", "", None),
            format_speedup_row(
                f"jitted JAX on {small_comparison.mode}, diamond",
                small_comparison.qmaze_rate,
                small_comparison.baseline_rate,
                2,
            ),
            format_speedup_row(
                f"jitted JAX on {large_comparison.mode}, 21x21",
                large_comparison.qmaze_rate,
                large_comparison.baseline_rate,
                2,
            ),
        ]
        if not find_spec("stable_baselines3"):
            return [*rows, ("DQN against Stable-Baselines3", "skipped: not installed", "", None)]
        model = build_stable_baselines_dqn(small_comparison.run.task.mdp).learn(100)
        stable_baselines_rate = STABLE_BASELINES_STEPS / measure_best_time(
            lambda: model.learn(STABLE_BASELINES_STEPS)
        )
        return [
            *rows,
            format_speedup_row(
                "Stable-Baselines3, diamond", small_comparison.qmaze_rate, stable_baselines_rate, 50
            ),
        ]


class Comparison(NamedTuple):
    run: Run
    qmaze_rate: float
    baseline_rate: float
    """Both rates are the best updates per second, excluding compilation."""
    mode: str
    """The fastest of `FORWARD_MODES`."""
    jax_q_table: np.ndarray


def compare_with_jax(maze, starts, episodes):
    """Time `train`, including optimality checks, against the fastest JAX forward mode."""
    import jax

    def train_qmaze():
        return qmaze.train(
            maze, algorithm="dqn", episodes=episodes, starts=starts, seed=0, **HYPERPARAMETERS
        )

    def train_jax(mode):
        return np.asarray(jax_trainers[mode](jax.random.key(0)))

    run = train_qmaze()
    jax_trainers = {
        mode: build_jax_dqn(run.task.mdp, STEPS, mode, starts) for mode in FORWARD_MODES
    }
    q_tables = {mode: train_jax(mode) for mode in FORWARD_MODES}
    mode = min(FORWARD_MODES, key=lambda mode: measure_best_time(partial(train_jax, mode), 2))
    calls = train_qmaze, partial(train_jax, mode)
    times = [[measure_best_time(call, 1) for call in calls] for _ in range(ROUNDS)]
    qmaze_seconds, jax_seconds = np.min(times, 0)
    return Comparison(
        run, run.cost.updates / qmaze_seconds, STEPS / jax_seconds, mode, q_tables[mode]
    )


def format_speedup_row(baseline_name, qmaze_rate, baseline_rate, target):
    measurement = f"{qmaze_rate / baseline_rate:.1f}x ({baseline_rate:,.0f} per second)"
    return (
        f"DQN against {baseline_name}",
        measurement,
        f"{target}x",
        bool(qmaze_rate >= target * baseline_rate),
    )


def measure_success_rates(sides=(11, 21, 31)):
    """Yield how often default DQN finds the optimal path within TIME_LIMIT_SECONDS."""
    with limit_cores(1):
        qmaze.train("sample:diamond", algorithm="dqn")  # triggers compilation
        yield measure_success_rate("the diamond maze", ["sample:diamond"] * 10, 10)
        for side in sides:
            for style in STYLES:
                mazes = [generate(side, side, seed=seed, style=style) for seed in HELD_OUT_SEEDS]
                yield measure_success_rate(
                    f"{side}x{side} {style}", mazes, len(mazes) if side <= 21 else None
                )


def measure_success_rate(name, mazes, target):
    times, solved_count = [], 0
    for seed, maze in enumerate(mazes):
        start_time = time.perf_counter()
        run = qmaze.train(maze, algorithm="dqn", seed=seed)
        optimal = run.optimal
        times.append(time.perf_counter() - start_time)
        solved_count += optimal and times[-1] <= TIME_LIMIT_SECONDS
    time_summary = f"median {statistics.median(times):.2g} s, longest {max(times):.2g} s"
    return (
        f"DQN solves {name} within {TIME_LIMIT_SECONDS} s, from {run.settings['starts']} starts",
        f"{solved_count} of {len(mazes)}; {time_summary}",
        f"{target} of {len(mazes)}" if target else "",
        solved_count >= target if target else None,
    )


if __name__ == "__main__":
    logging.getLogger("qmaze").setLevel(logging.ERROR)  # suppress the repeated note about gamma
    print(
        format_table(measure_success_rates() if "--success-rates" in sys.argv else run_benchmarks())
    )
