"""Measure qmaze's overhead and learned return on environments with no transition table.

The environment's time is that of a plain loop that replays the run's actions with the same seed.
Each time is the minimum of ROUNDS repetitions.
"""

import logging
import sys
import time
from pathlib import Path

import gymnasium
import timing

import qmaze

sys.path.append(str(Path(__file__).parent.parent / "tests" / "helpers"))
import blackjack

MAX_OVERHEAD, MAX_REGRET, ROUNDS = 1 / 3, 0.01, 3


def make_wrapped_frozen_lake():
    return gymnasium.wrappers.TransformReward(gymnasium.make("FrozenLake-v1"), lambda r: 2 * r)


class CallRecorder(gymnasium.Wrapper):
    """Record each call. `calls` is a class attribute, so copies of the environment share it."""

    calls = []  # noqa: RUF012

    def reset(self, *, seed=None, options=None):
        self.calls.append((None, seed))
        return self.env.reset(seed=seed)

    def step(self, action):
        self.calls.append((action, None))
        return self.env.step(action)


def replay_calls(environment, calls):
    step, reset = environment.step, environment.reset
    for action, seed in calls:
        if action is None:
            reset(seed=seed)
        else:
            step(action)


def measure_cpu_time(function):
    start_time = time.process_time()
    function()
    return time.process_time() - start_time


def measure_overhead(make_env, episodes):
    """Return the time that `train` adds, as a fraction of the environment's time.

    This includes the initial random rollout and the evaluation. If `episodes` is None, the
    default is used.
    """

    def train(environment):
        return qmaze.train(environment, episodes=episodes or "auto", seed=1).trial

    CallRecorder.calls.clear()
    train(CallRecorder(make_env()))
    total_times, environment_times = [], []
    for _ in range(ROUNDS):
        total_times.append(measure_cpu_time(lambda: train(make_env())))
        environment_times.append(
            measure_cpu_time(lambda: replay_calls(make_env(), CallRecorder.calls))
        )
    return min(total_times) / min(environment_times) - 1


def run_benchmarks():
    rows = []
    for name, make_env, episodes in (
        ("Blackjack", lambda: gymnasium.make("Blackjack-v1"), 10_000),
        ("a wrapped FrozenLake", make_wrapped_frozen_lake, None),
    ):
        overhead = measure_overhead(make_env, episodes)
        label = f"qmaze's overhead on {name}, relative to the environment's time"
        rows.append(
            (label, f"{overhead:.0%}", f"under {MAX_OVERHEAD:.0%}", overhead < MAX_OVERHEAD)
        )
    runs = [qmaze.train("gym:Blackjack-v1", seed=seed) for seed in range(3)]
    worst_return = min(blackjack.mean_return(run.q) for run in runs)
    label = "Blackjack on default settings: the exact mean return, worst of 3 seeds"
    optimal_return = blackjack.mean_return(None)
    rows.append(
        (
            label,
            f"{worst_return:.4f}",
            f"within {MAX_REGRET} of {optimal_return:.4f}",
            worst_return > optimal_return - MAX_REGRET,
        )
    )
    return rows


if __name__ == "__main__":
    logging.disable()
    print(timing.format_table(run_benchmarks()))
