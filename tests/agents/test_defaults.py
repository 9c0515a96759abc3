"""The default settings find an optimal policy, alone or with overrides."""

import numpy as np
import pytest

import qmaze
from tests.conftest import ALGORITHMS
from tests.helpers.reference import compute_distances, is_shortest, make_maze_text

SMALL_SAMPLES = (
    "diamond",
    "cliff",
    "dyna",
    "4x3",
    "frozenlake",
    "frozenlake-8x8",
    "small",
    "loops",
)


@pytest.mark.parametrize("shape", ["perfect", "looped", "open", "one row"])
def test_train_defaults_on_random_mazes_find_shortest_path(shape):
    rng = np.random.default_rng(len(shape))
    options = {"looped": {"loops": 0.1, "style": "branches"}, "open": {"style": "obstacles"}}
    for seed in range(50):
        rows, cols = (101, 101) if seed == 0 else (2 * 50.5 ** rng.random(2)).astype(int)
        maze = qmaze.generate(
            1 if shape == "one row" else rows, cols, seed=seed, **options.get(shape, {})
        )
        run = qmaze.train(maze, seed=seed)
        assert run.settings["algorithm"] == "q-learning"
        assert run.optimal and run.path[0] == (0, 0) and is_shortest(maze, run.path)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_algorithm_defaults_solve_small_samples(algorithm):
    for name in SMALL_SAMPLES:
        run = qmaze.train(f"sample:{name}", algorithm=algorithm, seed=1)
        assert run.status == "done" and is_shortest(run.problem.maze, run.path), name
    assert qmaze.train("sample:4x3", "sample:4x3", algorithm=algorithm, seed=1).optimal


@pytest.mark.parametrize(
    "settings",
    [
        {"alpha": 0.1},
        {"epsilon": 0.9},
        {"q_init": 0},
        {"gamma": 1},
        {"epsilon_decay": 0.99},
        {"starts": "random"},
        {"step_reward": 0, "goal_reward": 1},
        {"alpha": 0.1, "epsilon": 0.9, "q_init": 0},
        {"exploration": "softmax"},
    ],
    ids=str,
)
def test_defaults_with_overrides_find_shortest_path(settings):
    run = qmaze.train("sample:loops", seed=1, **settings)
    assert run.status == "done" and is_shortest(run.problem.maze, run.path)
    assert settings.items() <= run.settings.items()


@pytest.mark.parametrize("name", ["frozenlake", "frozenlake-8x8"])
def test_train_frozenlake_is_within_one_percent(name):
    verdict = qmaze.train(f"sample:{name}", "sample:frozenlake", seed=1).verdict
    assert verdict.optimal and verdict.value >= 0.99 * verdict.optimal_value


def test_train_large_stochastic_maze_is_within_one_percent():
    maze = qmaze.generate(101, 101, seed=3, style="branches", loops=0.1)
    run = qmaze.train(maze, slip=0.2, seed=1)
    assert run.optimal and run.verdict.goal_chance > 0.99


@pytest.mark.parametrize("algorithm", ["q-learning", "explore-sweep"])
def test_until_policy_covers_cells_behind_goal(algorithm):
    problem = qmaze.load_problem(qmaze.generate(15, 15, seed=2), goal=(8, 8))
    q = qmaze.train(problem, algorithm=algorithm, until="policy", seed=1).q.reshape(15, 15, 4)
    goal_distances = compute_distances(problem.maze.cells)
    for (row, col), distance in goal_distances.items():
        row_offset, col_offset = ((-1, 0), (1, 0), (0, -1), (0, 1))[q[row, col].argmax()]
        assert distance == 0 or goal_distances[row + row_offset, col + col_offset] == distance - 1


@pytest.mark.parametrize("gamma", ["auto", 0.9, 1])
def test_default_pit_reward_on_long_path_prefers_goal(gamma):
    run = qmaze.solve(make_maze_text("HS" + "." * 600 + "G"), gamma=gamma)
    assert (run.moves, run.optimal) == (601, True)


def test_defaults_are_independent_of_episode_count():
    short_run, long_run = (
        qmaze.train("sample:small", algorithm="sarsa", episodes=episode_count, seed=1)
        for episode_count in (5, 90)
    )
    assert short_run.settings | {"episodes": 90} == long_run.settings
    assert short_run.settings["epsilon_decay"] < 1


def test_sarsa_constant_epsilon_runs_fixed_length_with_warning(cli):
    result = cli("train sample:cliff --algorithm sarsa --epsilon 0.1 --seed 1 --json")
    assert (result.code, result.json["episodes"]) == (0, 1000)
    assert "keeps exploring" in result.err


@pytest.mark.parametrize(
    ("size", "settings", "algorithm"),
    [
        ((101, 101), {}, "q-learning"),
        ((103, 103), {}, "explore-sweep"),
        ((1, 5000), {}, "explore-sweep"),
        ((103, 103), {"gamma": 1}, "explore-sweep"),
        ((103, 103), {"episodes": 1}, "q-learning"),
        ((103, 103), {"alpha": 1}, "q-learning"),
        ((103, 103), {"algorithm": "q-learning"}, "q-learning"),
    ],
)
def test_choose_algorithm_deterministic_depends_on_size(size, settings, algorithm):
    maze = qmaze.generate(*size, seed=1, style="obstacles", loops=1)
    assert qmaze.train(maze, seed=1, **settings).settings["algorithm"] == algorithm


def test_q_learning_on_huge_maze_logs_warning(caplog, monkeypatch):
    monkeypatch.setattr(
        "logging.Logger.callHandlers", lambda _, record: caplog.records.append(record)
    )
    qmaze.train(qmaze.generate(400, 400, seed=1, style="obstacles"), episodes=1, max_steps=1000)
    assert "infeasible" in caplog.records[0].getMessage()
