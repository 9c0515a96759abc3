"""Batched runs give the same rows as unbatched runs."""

import pickle

import numpy as np
import pytest

import qmaze
from qmaze.evaluation import optimality
from qmaze.evaluation.compiled_optimality import INCONCLUSIVE, NOT_OPTIMAL, OPTIMAL
from qmaze.sweeps import batch
from qmaze.sweeps.batched.evaluation import DeterministicBatchEvaluator, StochasticBatchEvaluator
from qmaze.training.factory import create_trainer
from qmaze.training.overrides import load_training_overrides

TEXTBOOK_SETTINGS = {"alpha": 0.5, "epsilon": 0.1, "q_init": 0}
SECONDS_COLUMN = batch.COLUMNS.index("train_seconds")


@qmaze.rule(fails_at=0)
def update_with_sample_average(agent, state, action, reward, next_state):
    if agent.visits[state, action] + 1 == agent.fails_at:
        agent.q[state, 10**9] = 0
    next_value = agent.q[next_state, agent.choose_ahead(next_state)]
    target = reward + agent.gamma * next_value
    agent.q[state, action] += (target - agent.q[state, action]) / (1 + agent.visits[state, action])


def run_test_batch(problem, settings, is_batched):
    pickled_problem, overrides = (
        pickle.dumps(qmaze.load_problem(problem)),
        load_training_overrides(None, settings),
    )
    result = batch.run_batch(
        batch.Batch(pickled_problem, overrides, range(16), False, uses_batch_trainer=is_batched)
    )
    rows = [line.split(",") for line in result.csv_rows.split("\n")]
    return (
        [row[:SECONDS_COLUMN] + row[SECONDS_COLUMN + 1 :] for row in rows],
        result.sums.tobytes(),
        result.gave_up_count,
    )


@pytest.mark.parametrize(
    ("problem", "settings"),
    [
        ("sample:cliff", TEXTBOOK_SETTINGS | {"episodes": 30, "step_reward": -0.7}),
        ("sample:diamond", TEXTBOOK_SETTINGS | {"episodes": 1100, "max_steps": 9}),
        (
            "sample:diamond",
            TEXTBOOK_SETTINGS | {"until": "path", "starts": "fixed", "step_budget": 400},
        ),
        ("sample:diamond", TEXTBOOK_SETTINGS | {"episodes": 3, "goal_reward": -100}),
        ("sample:diamond", {}),
        ("sample:diamond", {"until": "policy", "episodes": 30}),
        ("sample:small", {"epsilon": 0.2}),
        ("sample:diamond", TEXTBOOK_SETTINGS | {"episodes": 60, "slip": 0.2}),
        (qmaze.generate(19, 19, seed=3), TEXTBOOK_SETTINGS | {"episodes": 20, "slip": 0.2}),
        ("sample:frozenlake", TEXTBOOK_SETTINGS | {"episodes": 100, "gamma": 1}),
        (
            "sample:4x3",
            TEXTBOOK_SETTINGS | {"until": "path", "starts": "fixed", "step_budget": 1500},
        ),
        (
            "sample:diamond",
            {"algorithm": update_with_sample_average, "episodes": 20, "epsilon": 0.3},
        ),
    ],
    ids=str,
)
def test_batch_trainer_rows_match_unbatched_rows(problem, settings, monkeypatch):
    unbatched = run_test_batch(problem, settings, is_batched=False)
    unbatched_configs = []

    def create_counted_trainer(config, **options):
        unbatched_configs.append(config)
        return create_trainer(config, **options)

    monkeypatch.setattr(batch, "create_trainer", create_counted_trainer)
    assert run_test_batch(problem, settings, is_batched=True) == unbatched
    assert len(set(map(tuple, unbatched[0]))) > 1
    assert len(unbatched_configs) <= (16 if "goal_reward" in settings else 0)


def test_batch_trainer_rule_error_reports_line():
    settings = {
        "algorithm": update_with_sample_average,
        "episodes": 20,
        "epsilon": 0.3,
        "fails_at": 9,
    }
    with pytest.raises(qmaze.InputError, match=r"test_batched.py, line \d+ .agent.q.state, 10"):
        run_test_batch("sample:diamond", settings, is_batched=True)


@pytest.mark.parametrize("slip", [0, 0.05, 0.3, 1])
@pytest.mark.parametrize("gamma", [0.5, 0.9, 0.99, 1])
def test_compiled_checker_agrees_with_exact_check(gamma, slip):
    rng, results = np.random.default_rng(int(100 * gamma + 10 * slip)), set()
    for rows in ("S..H\n.#..\nC..G\n", "S....\n.HH#.\n.....\nG#..G\n", "S.#G\n....\n"):
        task = qmaze.solve(rows, gamma=gamma, slip=slip).task
        solution, checker_class = (
            task.solution,
            StochasticBatchEvaluator if slip else DeterministicBatchEvaluator,
        )
        checker = checker_class(solution, task.mdp.reachable_mask)
        for corrupted_count in (0, 0, 1, 1, 1, 2, 3, 12) * 2:
            q = np.nan_to_num(solution.q).clip(-1e9, 1e9)
            q[rng.integers(len(q), size=corrupted_count), rng.integers(4, size=corrupted_count)] = (
                1e10
            )
            report = optimality.evaluate_optimality(solution, q.argmax(axis=1))
            results.add(result := checker.check_path(q))
            assert result in (OPTIMAL if report.optimal else NOT_OPTIMAL, INCONCLUSIVE)
            checker.allocate_results(1)
            if slip and checker.record_run(q, 0):
                assert checker.to_columns()["moves"] == [report.moves]
                # The linear equations are an independent method for the same metrics.
                exact = solution.evaluate_policy(q.argmax(axis=1), task.mdp.start_mask)
                metrics = np.array([exact.values, exact.goal_probabilities, exact.expected_steps])
                assert checker.metrics[0, 2:] == pytest.approx(
                    metrics[:, task.mdp.start], 1e-6, 1e-9
                )
    assert {OPTIMAL, NOT_OPTIMAL} <= results
