"""Compare the exact solver with mdpsolver and SciPy value iteration, at equal accuracy.

Each solver starts from its own in-memory representation, with its code loaded, on one core.
A baseline must compute values within ACCURACY of V*, and is stopped after TIMEOUT_FACTOR times
qmaze's time. mdpsolver uses the fastest of four configurations, and is skipped if not installed.
`--large` adds the 1001x1001 grids, which take several minutes and a few GB.
"""

import itertools
import multiprocessing
import sys
import time
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
from maze_shapes import SHAPES
from scipy.sparse import csr_array
from timing import format_table, limit_cores
lazy import mdpsolver

from qmaze import generate
from qmaze.evaluation.optimality import evaluate_optimality
from qmaze.mdp.model import MDP
from qmaze.solvers.solution import solve_mdp
from qmaze.tasks.loader import load_problem
from qmaze.tasks.task import build_task

HAS_MDPSOLVER = find_spec("mdpsolver") is not None
SEED = 4021
ACCURACY = 1e-6
TIMEOUT_FACTOR = 5
INACCURATE = sys.float_info.max
"""Sentinel time of a baseline whose values are not within tolerance of V*."""
STYLES = {
    "perfect": lambda side: generate(side, side, seed=SEED),
    "looped": lambda side: generate(side, side, seed=SEED, loops=0.05),
    "obstacles": lambda side: generate(side, side, seed=SEED, style="obstacles"),
    "open": SHAPES["open"],
    "1% pits": SHAPES["1% pits"],
}
MDPSOLVER_SETTINGS = [("mpi", "standard"), ("vi", "standard"), ("mpi", "gs"), ("vi", "gs")]


def generate_random_mdp(states, actions=4, outcomes=5):
    rng = np.random.default_rng(SEED)
    shape = states, actions, outcomes
    return MDP(
        next_state=rng.integers(states, size=shape, dtype=np.uint32),
        reward=rng.normal(size=shape),
        probability=rng.dirichlet(np.ones(outcomes), shape[:2]),
        available=np.ones(shape[:2], bool),
        kind=np.zeros(states, np.uint8),
        start=0,
        action_names=tuple(map(str, range(actions))),
    )


def convert_to_sparse(mdp):
    """Return (states, transition matrix, rewards) for `mdp.relevant_mask` and one terminal.

    The sparse matrix has one row per state-action pair.
    """
    states = np.flatnonzero(mdp.relevant_mask)
    state_indices = np.full(mdp.state_count, len(states), np.int32)
    state_indices[states] = np.arange(len(states))
    if not mdp.nonterminal_mask.all():
        states = np.append(states, mdp.nonterminal_mask.argmin())
    next_states = state_indices[mdp.next_state[states]]
    indptr = np.arange(0, next_states.size + 1, next_states.shape[2], dtype=np.int32)
    entries = mdp.probability[states].ravel(), next_states.ravel(), indptr
    matrix = csr_array(entries, shape=(len(indptr) - 1, len(states)))
    matrix.sum_duplicates()
    return states, matrix, mdp.expected_reward[states]


def build_scipy_solver(matrix, rewards, gamma):
    """Return value iteration that stops on MacQueen's bounds, no later than on the max norm."""
    action_major_rows = np.arange(matrix.shape[0]).reshape(rewards.shape).T.ravel()
    matrix, rewards = gamma * matrix[action_major_rows], rewards.T.copy()

    def solve():
        values, horizon = np.zeros(matrix.shape[1]), gamma / (1 - gamma)
        while True:
            q = (matrix @ values).reshape(rewards.shape)
            q += rewards
            previous_values, values = values, q.max(axis=0)
            change = values - previous_values
            low, high = change.min(), change.max()
            if horizon * (high - low) / 2 <= ACCURACY:
                return values + horizon * (high + low) / 2

    return solve


def build_mdpsolver_model(matrix, rewards, gamma):
    def split_rows(entries):
        values, indptr, action_count = entries.tolist(), matrix.indptr.tolist(), rewards.shape[1]
        rows = [values[start:end] for start, end in itertools.pairwise(indptr)]
        return [rows[first : first + action_count] for first in range(0, len(rows), action_count)]

    model = mdpsolver.model()
    model.mdp(
        discount=gamma,
        rewards=rewards.tolist(),
        tranMatProbs=split_rows(matrix.data),
        tranMatColumns=split_rows(matrix.indices),
    )
    return model


def time_baseline(solve, get_values, exact_values, timeout):
    """Time `solve` in a child process. Return seconds, inf on timeout, or INACCURATE."""

    def run_solver():
        start_time = time.perf_counter()
        result = solve()
        seconds = time.perf_counter() - start_time
        error = np.array(get_values(result)) - exact_values
        # A constant offset is allowed, since it does not change the greedy policy.
        sender.send(seconds if np.ptp(error) <= 4 * ACCURACY else INACCURATE)

    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=run_solver)
    child.start()
    seconds = receiver.recv() if receiver.poll(timeout + 0.2) else np.inf
    child.kill()
    child.join()
    return seconds


def time_call(function):
    start_time = time.perf_counter()
    return function(), time.perf_counter() - start_time


def compare_solvers(name, mdp, gamma, target_speedup):
    # `replace` discards the MDP's cached properties.
    repeats = 3 if mdp.state_count < 200_000 else 1
    runs = (time_call(lambda: solve_mdp(replace(mdp), gamma)) for _ in range(repeats))
    solution, qmaze_seconds = min(runs, key=lambda run: run[1])
    residual = abs(solution.q.max(axis=1) - solution.values)[mdp.relevant_mask].max()

    states, matrix, rewards = convert_to_sparse(mdp)
    exact_values, timeout = solution.values[states], TIMEOUT_FACTOR * qmaze_seconds
    scipy_seconds = time_baseline(
        build_scipy_solver(matrix, rewards, gamma), np.asarray, exact_values, timeout
    )
    baseline_seconds = {"SciPy": scipy_seconds}
    if HAS_MDPSOLVER:
        model = build_mdpsolver_model(matrix, rewards, gamma)
        baseline_seconds["mdpsolver"] = min(
            time_baseline(
                lambda a=algorithm, u=update: model.solve(a, ACCURACY, u, parallel=False),
                lambda _: model.getValueVector(),
                exact_values,
                timeout,
            )
            for algorithm, update in MDPSOLVER_SETTINGS
        )

    def format_seconds(seconds):
        if seconds == INACCURATE:
            return "inexact"
        return f"{seconds:.2g}" if seconds < np.inf else f"over {timeout:.2g}"

    # On random MDPs (target_speedup 1), the target is mdpsolver's speed.
    has_target = HAS_MDPSOLVER or target_speedup != 1
    reference = (
        "mdpsolver"
        if HAS_MDPSOLVER and target_speedup == 1
        else min(baseline_seconds, key=baseline_seconds.get)
    )
    ratio = baseline_seconds[reference] / qmaze_seconds
    speedup = f"{ratio:.1f}x" if ratio < 1e6 else f"over {TIMEOUT_FACTOR}x"
    times = ", ".join(f"{peer} {format_seconds(time)}" for peer, time in baseline_seconds.items())
    measurement = f"{qmaze_seconds:.2g} s (residual {residual:.0e}); {times}: {speedup}"
    target_cells = (
        (f"{target_speedup}x {reference}", bool(ratio >= target_speedup))
        if has_target
        else ("", None)
    )
    return solution, qmaze_seconds, (name, measurement, *target_cells)


def measure_optimality_check(name, solution, solve_seconds):
    """Time the optimality check on Q* plus noise, which flips nearly tied actions."""
    q = solution.q + np.random.default_rng(SEED).normal(0, 0.01, solution.q.shape)
    policy = q.argmax(axis=1)
    _, first_seconds = time_call(lambda: evaluate_optimality(solution, policy))
    _, repeat_seconds = time_call(lambda: evaluate_optimality(solution, policy))
    measurement = f"{first_seconds:.2g} s, then {repeat_seconds:.2g} s per Q-table"
    return (
        f"{name}: optimality check",
        measurement,
        f"the solve time, {solve_seconds:.2g} s",
        bool(first_seconds <= solve_seconds),
    )


def run_benchmarks(sides):
    for side in sides:
        for style, make_maze in STYLES.items():
            task, name = (
                build_task(load_problem(make_maze(side)), {"slip": 0.2}),
                f"{style} {side}x{side}",
            )
            solution, seconds, row = compare_solvers(
                f"{name}, slip 0.2", task.mdp, task.gamma, target_speedup=2
            )
            yield row
            if side == sides[-1]:
                yield measure_optimality_check(name, solution, seconds)
    for states in (5_000, 20_000, 100_000):
        yield compare_solvers(
            f"random MDP, {states:,} states", generate_random_mdp(states), 0.99, target_speedup=1
        )[2]


if __name__ == "__main__":
    with limit_cores(1):
        build_task(load_problem(STYLES["open"](201)), {"slip": 0.2})  # loads the compiled code
        print(
            format_table(run_benchmarks([101, 301, 1001] if "--large" in sys.argv else [101, 301]))
        )
