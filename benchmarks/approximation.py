"""Measure DQN and tile-coded SARSA(lambda), with default settings, on continuous observations.

Times are for the whole process on one core, with warm caches. Each score is the mean return of 100
episodes that were not used for training or stopping.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import approximation_peers as peers
import gymnasium
import numpy as np
from dqn_baselines import build_jax_vector_updates
from held_out_envs import HELD_OUT_ENVS, make_held_out_env
from timing import QMAZE, format_table, limit_cores, measure_best_time

import qmaze

TARGET_SECONDS = {"CartPole-v1": 4, "MountainCar-v0": 4, "Acrobot-v1": 4, "LunarLander-v3": 25}
ALGORITHMS = ("dqn", "sarsa-lambda")
# No default was tuned on these seeds.
FIRST_SEED, SCORING_SEED = 1000, 10**9
MIN_PASS_RATE, MIN_HELD_OUT_SCORE, TARGET_PEER_RATIO, TARGET_JAX_RATIO = 0.95, 0.9, 10, 2
EXIT_TARGET_MISSED = 3
PEER_WARMUP_SECONDS = 20


class SeedResult(NamedTuple):
    seconds: float
    reached_target: bool
    """False if the timeout or the step budget came first, so `seconds` is a lower bound."""
    has_passed: bool
    """Whether the policy reaches the reward threshold in the scoring episodes."""


def score_policy(env, predict, seed=0):
    env.reset(seed=SCORING_SEED + seed)
    return statistics.fmean(peers.run_episode(env, predict) for _ in range(100))


def passes_threshold(env_id, predict, seed):
    env = gymnasium.make(env_id)
    return score_policy(env, predict, seed) >= env.spec.reward_threshold


def time_command(command, exit_codes, timeout=None, env=None):
    """Return the seconds and the exit code of `command`. The code is None after a timeout."""
    start_time = time.perf_counter()
    try:
        process = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, timeout=timeout, env=env
        )
    except subprocess.TimeoutExpired:
        return timeout, None
    if process.returncode not in exit_codes:
        raise RuntimeError(f"{command} failed: {process.stderr}")
    return time.perf_counter() - start_time, process.returncode


def make_train_command(env_id, algorithm, seed, directory):
    options = ["--algorithm", algorithm, "--seed", seed, "--quiet"]
    return [*QMAZE, "train", f"gym:{env_id}", *options, "-o", Path(directory, "run.npy")]


@cache
def warm_cache(env_id, algorithm):
    with tempfile.TemporaryDirectory() as directory:
        time_command([*make_train_command(env_id, algorithm, 0, directory), "--steps", 3000], [0])


@cache
def measure_qmaze(env_id, algorithm, seed):
    warm_cache(env_id, algorithm)
    with tempfile.TemporaryDirectory() as directory:
        command = make_train_command(env_id, algorithm, seed, directory)
        seconds, exit_code = time_command(command, [0, EXIT_TARGET_MISSED])
        predict = qmaze.load_run(command[-1]).predict
    return SeedResult(seconds, exit_code == 0, passes_threshold(env_id, predict, seed))


def measure_peer(peer, env_id, options):
    """Return one result per seed, or [] if the peer or the environment is not installed."""
    results = []
    with tempfile.TemporaryDirectory() as directory:
        env = os.environ | {
            "OMP_NUM_THREADS": "1",
            "JAX_COMPILATION_CACHE_DIR": directory,
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }
        # Seed 0 only fills the bytecode and compilation caches.
        for seed in (0, *list_seeds(options.peer_seeds)):
            path = Path(directory, f"{seed}.npz")
            command = [options.peer_python, peers.__file__, peer, env_id, seed, path]
            timeout = options.peer_cap if seed else PEER_WARMUP_SECONDS
            seconds, exit_code = time_command(command, [0, peers.EXIT_NOT_INSTALLED], timeout, env)
            if exit_code == peers.EXIT_NOT_INSTALLED:
                return []
            reached_target = has_passed = exit_code == 0 and path.exists()
            if reached_target:
                predict = peers.make_greedy_policy(list(np.load(path).values()))
                has_passed = passes_threshold(env_id, predict, seed)
            results.append(SeedResult(seconds, reached_target, has_passed))
    return results[1:]


def list_seeds(count):
    return range(FIRST_SEED, FIRST_SEED + count)


def get_median_seconds(results):
    """Return the median time, and whether it is only a lower bound."""
    median = statistics.median(result.seconds for result in results)
    upper_bounds = [result.seconds if result.reached_target else np.inf for result in results]
    return median, statistics.median(upper_bounds) > median


def format_results(results):
    median, is_lower_bound = get_median_seconds(results)
    return (
        f"{sum(result.has_passed for result in results)} of {len(results)} pass; "
        f"median {'over ' * is_lower_bound}{median:.1f} s"
    )


def measure_thresholds(options):
    for algorithm in options.algorithms:
        for env_id in options.envs:
            if algorithm != "dqn" and env_id == "LunarLander-v3":
                continue
            results = [measure_qmaze(env_id, algorithm, seed) for seed in list_seeds(options.seeds)]
            is_reliable = statistics.fmean(result.has_passed for result in results) >= MIN_PASS_RATE
            median, is_lower_bound = get_median_seconds(results)
            yield (
                f"{algorithm} reaches the threshold of {env_id}",
                f"{format_results(results)}, longest {max(results).seconds:.1f} s",
                f"{MIN_PASS_RATE:.0%}; {TARGET_SECONDS[env_id]} s",
                is_reliable and median <= TARGET_SECONDS[env_id] and not is_lower_bound,
            )


def measure_held_out(options):
    """The normalised score is 0 for a random policy and 1 for the reference policy."""
    for name in HELD_OUT_ENVS:
        env = make_held_out_env(name)
        env.action_space.seed(0)
        random_score = score_policy(env, lambda _, env=env: env.action_space.sample())
        reference_score = score_policy(env, lambda _, env=env: env.unwrapped.get_reference_action())
        for algorithm in options.algorithms:
            scores = []
            for seed in list_seeds(options.held_out_seeds):
                run = qmaze.train(make_held_out_env(name), algorithm=algorithm, seed=seed)
                score = score_policy(env, run.predict)
                scores.append((score - random_score) / (reference_score - random_score))
            median = statistics.median(scores)
            yield (
                f"{algorithm} on {name}: normalised score",
                f"median {median:.2f}, lowest {min(scores):.2f} of {len(scores)} seeds",
                f"{MIN_HELD_OUT_SCORE}",
                median >= MIN_HELD_OUT_SCORE,
            )


def compare_with_peers(options):
    for env_id in options.envs:
        qmaze_results = [measure_qmaze(env_id, "dqn", seed) for seed in list_seeds(options.seeds)]
        qmaze_seconds = get_median_seconds(qmaze_results)[0]
        for peer in options.peers:
            label = f"DQN against {peer} on {env_id}"
            if not (results := measure_peer(peer, env_id, options)):
                yield label, "skipped: not installed", "", None
                continue
            seconds, is_lower_bound = get_median_seconds(results)
            ratio = seconds / qmaze_seconds
            yield (
                label,
                f"{'over ' * is_lower_bound}{ratio:.1f}x ({format_results(results)})",
                f"{TARGET_PEER_RATIO}x",
                ratio >= TARGET_PEER_RATIO or (None if is_lower_bound else False),
            )


def compare_update_rates(options):
    """qmaze's time includes its environment steps. A long warmup makes duplicate samples rare."""
    settings = {"algorithm": "dqn", "warmup": 10_000, "gradient_steps": 512, "steps": 10_640}
    runs = [qmaze.train("gym:CartPole-v1", seed=0, **settings) for _ in range(3)]
    update_count = runs[0].cost.updates
    qmaze_rate = update_count / min(run.cost.train_seconds for run in runs)
    yield "DQN updates per second on vectors (64x64, batch 64)", f"{qmaze_rate:,.0f}", "", None
    label = "DQN updates on vectors against a jitted JAX scan"
    if not find_spec("jax"):
        yield label, "skipped: not installed", "", None
        return
    import jax

    train = build_jax_vector_updates(runs[0].settings, 4, 2, update_count)
    assert all(np.isfinite(array).all() for array in jax.tree.leaves(train(jax.random.key(0))))
    rate = update_count / measure_best_time(lambda: jax.block_until_ready(train(jax.random.key(0))))
    measurement = f"{qmaze_rate / rate:.1f}x ({rate:,.0f} per second)"
    yield label, measurement, f"{TARGET_JAX_RATIO}x", qmaze_rate >= TARGET_JAX_RATIO * rate


PARTS = {
    "thresholds": measure_thresholds,
    "held-out": measure_held_out,
    "updates": compare_update_rates,
    "peers": compare_with_peers,
}


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, choices in (
        ("--parts", PARTS),
        ("--envs", TARGET_SECONDS),
        ("--algorithms", ALGORITHMS),
        ("--peers", peers.PEER_MODULES),
    ):
        parser.add_argument(name, nargs="+", choices=choices, default=list(choices))
    parser.add_argument("--seeds", type=int, default=20, help="qmaze's seeds per environment")
    parser.add_argument("--held-out-seeds", type=int, default=5)
    parser.add_argument("--peer-seeds", type=int, default=3)
    parser.add_argument("--peer-cap", type=float, default=300, help="seconds per peer run")
    parser.add_argument("--peer-python", default=sys.executable, help="the peers' interpreter")
    return parser.parse_args()


def iter_rows(options):
    if "LunarLander-v3" in options.envs and not find_spec("Box2D"):
        options.envs.remove("LunarLander-v3")
        yield "LunarLander-v3", "skipped: Box2D is not installed", "", None
    for part in options.parts:
        yield from PARTS[part](options)


if __name__ == "__main__":
    options = parse_options()
    print(format_table([]))
    with limit_cores(1):
        for row in iter_rows(options):
            print(format_table([row]).splitlines()[-1], flush=True)
