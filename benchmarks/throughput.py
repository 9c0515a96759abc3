"""Steps per second inside the process, on one core, for each algorithm and for bettermdptools."""

import logging
import time
from statistics import mean, median

from baselines import ALPHA, GAMMA, run_bettermdptools
from custom_rule import update_q_value
from timing import format_table, limit_cores, measure_best_time

from qmaze import Algorithm, load_problem, train
from qmaze.agents.registry import list_builtin_names, load_builtin_class
from qmaze.tasks.task import build_task
from qmaze.training.config_resolver import resolve_config
from qmaze.training.factory import create_trainer
from qmaze.training.overrides import load_training_overrides
from qmaze.training.trainer import Pause

ALGORITHMS = [
    name
    for name in list_builtin_names("algorithm")
    if issubclass(load_builtin_class("algorithm", name), Algorithm)
    and load_builtin_class("algorithm", name).learns_q_values
]
ONE_STEP_ALGORITHMS = ("sarsa", "expected-sarsa", "double-q")


def build_textbook_config(maze, **settings):
    overrides = load_training_overrides(
        "sample:textbook", {"episodes": 10_000_000, "seed": 1} | settings
    )
    assert (overrides["alpha"], overrides["gamma"]) == (ALPHA, GAMMA)
    return resolve_config(build_task(load_problem(f"sample:{maze}"), overrides), overrides)


def measure_qmaze_rate(config, steps):
    """Return steps per second of `Trainer`, including episode logging and optimality checks."""

    def train():
        trainer = create_trainer(config)
        trainer.runner.should_compile = True
        trainer.run(pause=Pause(steps=steps))

    return steps / measure_best_time(train, repeats=3)


def measure_bettermdptools_rate(config):
    arguments = config.task.mdp, config.settings["algorithm"], config.settings["epsilon"]
    run_bettermdptools(*arguments, episodes=10)
    start_time = time.perf_counter()
    return run_bettermdptools(*arguments, episodes=1000) / (time.perf_counter() - start_time)


def measure_custom_rule(built_in_rate):
    rate = measure_qmaze_rate(
        build_textbook_config("diamond", algorithm=update_q_value), 20_000_000
    )
    measurement = f"{rate / 1e6:.0f} M steps/s, {rate / built_in_rate:.2f} of the built-in's"
    return "Custom Q-learning rule, 5x5", measurement, "0.7", rate >= 0.7 * built_in_rate


def measure_repeated_calls():
    """Time `train` in a loop. The first few hundred calls are interpreted; one loads Numba."""
    for name, settings in (("default", {}), ("100 episodes", {"epsilon": 0.1, "episodes": 100})):
        times = []
        for seed in range(1001):
            start_time = time.perf_counter()
            train("sample:diamond", seed=seed, **settings)
            times.append(1000 * (time.perf_counter() - start_time))
        measurement = f"median {median(times):.2f} ms, mean {mean(times):.2f} ms"
        yield (
            f"`qmaze.train` 1,001 times, 5x5, {name}",
            measurement,
            "about 1 ms",
            median(times) < 1.5,
        )


def run_benchmarks():
    with limit_cores(1):
        q_learning_rate = measure_qmaze_rate(build_textbook_config("diamond"), 20_000_000)
        rows = [measure_custom_rule(q_learning_rate), *measure_repeated_calls()]
        for algorithm in ALGORITHMS:
            config = build_textbook_config("diamond", algorithm=algorithm, max_steps=1_000_000)
            is_one_step = algorithm in ONE_STEP_ALGORITHMS
            qmaze_rate = q_learning_rate
            if algorithm != "q-learning":
                qmaze_rate = measure_qmaze_rate(config, 20_000_000 if is_one_step else 2_000_000)
            measurement, target, target_met = f"{qmaze_rate / 1e6:.0f} M steps/s", "", None
            if is_one_step:
                measurement += f", {qmaze_rate / q_learning_rate:.2f} of Q-learning's"
                target, target_met = "0.5 of Q-learning's", qmaze_rate >= q_learning_rate / 2
            if algorithm in ("q-learning", "sarsa"):
                baseline_rate = measure_bettermdptools_rate(config)
                measurement += (
                    f"; bettermdptools {baseline_rate / 1e3:.0f} k: "
                    f"{qmaze_rate / baseline_rate:,.0f}x"
                )
                if algorithm == "q-learning":
                    target, target_met = "500x", qmaze_rate >= 500 * baseline_rate
            rows.append((f"`{algorithm}`, 5x5, epsilon 0.9", measurement, target, target_met))
    return rows


if __name__ == "__main__":
    logging.disable()
    print(format_table(run_benchmarks()))
