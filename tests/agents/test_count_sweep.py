"""count-sweep solves stochastic problems with its default settings."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

import qmaze
from qmaze.jit.interpreter import interpret_kernel
from qmaze.training.episode_loop import run_episodes
from qmaze.training.runner import COMPILE_UPDATE_THRESHOLD
from qmaze.training.trainer import Pause
from tests.agents.test_tabular import build_trainer
from tests.helpers.reference import make_maze_text, make_mdp_text

FIXTURES = Path(__file__).parents[1] / "fixtures"
LAKE_16 = FIXTURES / "stochastic/lake-16.txt"
COUNT_SWEEP = {"algorithm": "count-sweep", "seed": 1}


def measure_saved_megabytes(run):
    return sum(Path(file).stat().st_size for file in qmaze.save_run(run, "q.npy").values()) / 1e6


@pytest.mark.parametrize(("size", "slip"), [(16, 0.2), (21, 0.05), (21, 0.2), (21, 2 / 3)])
def test_count_sweep_stochastic_lake_is_optimal(size, slip):
    run = qmaze.train(FIXTURES / f"stochastic/lake-{size}.txt", slip=slip, seed=1)
    assert run.optimal and run.settings["algorithm"] == "count-sweep"
    assert run.settings["starts"] == "random" and measure_saved_megabytes(run) < 20
    assert run.cost.steps == run.log.steps.sum() == run.visits.sum()


def test_count_sweep_risky_lake_maximises_goal_probability():
    run = qmaze.train(FIXTURES / "verdict/risky-lake.txt", slip=1 / 3, seed=1)
    assert run.optimal and run.verdict.goal_chance == pytest.approx(0.79, abs=0.015)


def test_count_sweep_avoids_zero_reward_self_transition():
    run = qmaze.train(FIXTURES / "stochastic/zero-reward-self-loop.yaml", seed=1)
    assert run.optimal and run.verdict.value == pytest.approx(0.4 * 0.4, rel=0.01)


def test_count_sweep_gambler_matches_known_value():
    transitions = [
        (
            f"s{capital}",
            f"bet{stake}",
            f"s{capital + change}",
            int(capital + change == 100),
            probability,
        )
        for capital in range(1, 100)
        for stake in range(min(capital, 100 - capital) + 1)
        for change, probability in (((stake, 0.4), (-stake, 0.6)) if stake else ((0, 1),))
    ]
    run = qmaze.train(make_mdp_text(transitions, "s51", ["s0", "s100"], gamma=1), seed=1)
    assert run.optimal and run.verdict.value == pytest.approx(0.403098, rel=0.01)
    assert measure_saved_megabytes(run) < 20


def test_count_sweep_rainy_taxi_is_optimal():
    pytest.importorskip("gymnasium")
    run = qmaze.train("gym:Taxi-v4,is_rainy=true", seed=1)
    assert run.optimal and run.verdict.goal_chance == pytest.approx(1)


def test_count_sweep_random_mdp_is_optimal():
    rng, probabilities = np.random.default_rng(1), [0.5, 0.25, 0.25]
    transitions = [
        (f"s{state}", f"a{action}", f"s{next_state}", int(rng.integers(-9, 10)), probability)
        for state in range(1000)
        for action in range(4)
        for next_state, probability in zip(
            rng.choice(1020, 3, replace=False), probabilities, strict=True
        )
    ]
    terminals = [f"s{state}" for state in range(1000, 1020)]
    assert qmaze.train(make_mdp_text(transitions, terminal=terminals, gamma=0.95), seed=1).optimal


def test_count_sweep_until_values_matches_q_star():
    # s1: V = 2 + V / 4, so 8/3. s0: Q(go) = (V(s0) + 8/3) / 4, so 8/9; Q(stay) is half of it.
    transitions = [
        ("s0", "stay", "s0", 0, 1),
        ("s0", "go", "s0", 0, 0.5),
        ("s0", "go", "s1", 0, 0.5),
    ]
    transitions += [("s1", "stay", "s1", 4, 0.5), ("s1", "stay", "end", 0, 0.5)]
    run = qmaze.train(
        make_mdp_text(transitions, terminal=["end"], gamma=0.5), until="values", **COUNT_SWEEP
    )
    assert run.q[:2] == pytest.approx(np.array([[4 / 9, 8 / 9], [8 / 3, -np.inf]]), abs=0.04)


def test_count_sweep_resumed_in_each_phase_equals_uninterrupted_run(monkeypatch):
    compiled = build_trainer("sample:cliff", slip=0.3, until="policy", **COUNT_SWEEP)
    compiled.runner.should_compile = True
    uninterrupted = compiled.run()

    monkeypatch.setattr("qmaze.agents.algorithms.count_sweep.MAX_WORK_PER_PLANNING_STEP", 500)
    interrupted, phases = (
        build_trainer("sample:cliff", slip=0.3, until="policy", **COUNT_SWEEP),
        set(),
    )
    interrupted.runner.loop = partial(interpret_kernel, run_episodes)
    while len(phases) < 4:
        interrupted.run_chunk(Pause(steps=interrupted.step_count + 301))
        if (phase := interrupted.agent.scratch.phase) not in phases:
            phases.add(phase)
            qmaze.save_run(interrupted.build_run(), "q.npy")
            resumed = qmaze.resume("q.npy")
            assert resumed.q.tobytes() == uninterrupted.q.tobytes()
            assert resumed.log.steps.tolist() == uninterrupted.log.steps.tolist()
            assert resumed.cost.updates == uninterrupted.cost.updates


def test_count_sweep_ignores_unsampled_outcome():
    # The outcome has probability 1e-9 and is never sampled, so its reward cannot matter.
    def train_table(rare_reward):
        transitions = [("s0", "a", "end", 1, 0.5), ("s0", "a", "s0", 0, 0.5 - 1e-9)]
        transitions += [("s0", "a", "end", rare_reward, 1e-9), ("s0", "b", "end", 0.5, 1)]
        text = make_mdp_text(transitions, terminal=["end"], gamma=0.9)
        return qmaze.train(text, episodes=200, **COUNT_SWEEP).q

    assert train_table(-1e12).tolist() == train_table(1e12).tolist() and train_table(0)[0, 0] > 0.5


@pytest.mark.parametrize(
    ("source", "settings", "algorithm"),
    [
        ("sample:frozenlake", {}, "q-learning"),
        ("sample:frozenlake", {"until": "policy"}, "count-sweep"),
        ("sample:frozenlake", {"gamma": 1}, "count-sweep"),
        ("sample:frozenlake-8x8", {}, "count-sweep"),
        ("sample:frozenlake-8x8", {"starts": "fixed"}, "q-learning"),
        ("sample:frozenlake-8x8", {"episodes": 5}, "q-learning"),
    ],
)
def test_choose_algorithm_stochastic_depends_on_settings(source, settings, algorithm):
    assert build_trainer(source, **settings).config.settings["algorithm"] == algorithm


def test_count_sweep_many_outcomes_exceeds_compile_threshold():
    assert (
        build_trainer(LAKE_16, slip=0.2, moves=8, slip_to="any").runner.forecast_workload()
        > COMPILE_UPDATE_THRESHOLD
    )
    assert (
        build_trainer("sample:cliff", slip=0.2).runner.forecast_workload()
        <= COMPILE_UPDATE_THRESHOLD
    )


def test_count_sweep_fixed_starts_raises():
    with pytest.raises(qmaze.InputError, match="takes starts: random"):
        qmaze.train(make_maze_text("S.G"), slip=0.1, starts="fixed", **COUNT_SWEEP)


def test_save_long_log_subsamples_only_csv(cli, monkeypatch):
    monkeypatch.setattr("qmaze.storage.csv_export.MAX_EPISODE_ROWS", 10)
    monkeypatch.setattr("qmaze.storage.compression.MIN_COMPRESSION_BYTES", 100)
    result = cli("train", [LAKE_16], "--slip 0.2 --seed 1 --step-budget 400")
    run = qmaze.train(LAKE_16, slip=0.2, seed=1, step_budget=400)
    assert qmaze.load_run("q.npy").log.reward.tolist() == run.log.reward.tolist()
    saved = np.loadtxt("q.episodes.csv", delimiter=",", skiprows=1, usecols=(0, 2), ndmin=2)
    assert saved.tolist() == [
        [n, run.log.steps[n - 1]] for n in range(10, run.cost.episodes + 1, 10)
    ]
    assert "every 10th episode" in result.err
    assert qmaze.resume("q.npy", step_budget=10**8).optimal

    cli("train", [LAKE_16], "--episodes 50")
    assert len(Path("q.episodes.csv").read_text().splitlines()) == 51
