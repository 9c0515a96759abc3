"""Value iteration, policy iteration and the faster solvers. Figures are Sutton & Barto's."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import qmaze
from qmaze.maze.cells import CellKind
from qmaze.mdp.model import GOAL, MDP
from qmaze.solvers import linear_system
from qmaze.solvers.solution import solve_mdp
from qmaze.tasks.task import build_task
from qmaze.training.solve import replay_iterations
from tests.helpers.reference import make_maze_text, make_mdp_text

CORNERS = {"problem": make_maze_text("G.../.S../..../...G"), "goal_reward": -1, "gamma": 1}


@pytest.mark.parametrize(
    ("sweeps", "top_row"),
    [
        (0, [0, 0, 0, 0]),
        (2, [0, -1.75, -2, -2]),
        (3, [0, -2.4375, -2.9375, -3]),
        (10, [0, -6.1380, -8.3524, -8.9673]),
        (None, [0, -14, -20, -22]),
    ],
)
def test_policy_evaluation_random_policy_matches_figure_4_1(sweeps, top_row):
    run = qmaze.solve(**CORNERS, policy="random", sweeps=sweeps)
    assert run.values[:4] == pytest.approx(top_row, abs=5e-5)
    assert run.status == "done" and sweeps in (None, len(run.residuals))


def test_policy_evaluation_random_policy_matches_figure_3_2():
    values = qmaze.solve("sample:gridworld", policy="random").values
    assert values[:5] == pytest.approx([3.3090, 8.7893, 4.4276, 5.3224, 1.4922], abs=5e-5)


def test_value_iteration_three_iterations_are_synchronous(cli):
    result = cli("solve sample:berkeley-book --sweeps 3 --json")
    assert result.code == 0 and not result.json["converged"]
    assert result.json["values"][:4] == pytest.approx([0, 0.5184, 0.7848, 1])
    assert result.json["residuals"] == pytest.approx([1, 0.72, 0.5184])


def test_value_iteration_threshold_stops_within_error_bound():
    # V_k = 10 (1 - 0.9 ** k), so the residual of iteration k is 0.9 ** (k - 1).
    run = qmaze.solve(make_mdp_text([("s0", "stay", "s0", 1, 1)]), gamma=0.9, threshold=0.5)
    assert run.residuals == pytest.approx(0.9 ** np.arange(8))
    assert run.solving.error_bound == pytest.approx(10 - run.values[0])


def test_solve_policy_table_returns_policy_values(cli):
    Path("m.txt").write_text("S..G")
    np.save("mine.npy", np.eye(4)[[2, 3, 3, 0]])
    values = cli("solve m.txt --policy mine.npy --gamma 0.9 --json").json["values"]
    assert values == pytest.approx([-10, 89, 100, 0])
    assert cli("solve m.txt --policy mine.npy --gamma 1 --json").json["values"] == [
        None,
        99,
        100,
        0,
    ]
    assert "  -10   89  100    0" in cli("solve m.txt --policy mine.npy --gamma 0.9").out


def test_solve_fixed_iterations_accepts_unbounded_values():
    run = qmaze.solve(make_mdp_text([("s0", "stay", "s0", 1, 1)]), gamma=1, sweeps=4)
    assert run.values.tolist() == [4]


@pytest.mark.parametrize("options", [{"method": "policy"}, {"sweeps": 4, "policy": np.eye(12, 4)}])
def test_load_run_solved_run_keeps_iterations(options):
    run = qmaze.solve("sample:4x3", **options)
    qmaze.save_run(run, "q.npy")
    loaded = qmaze.load_run("q.npy")
    assert loaded.solving.to_dict() == run.solving.to_dict()
    frames = list(replay_iterations(loaded))
    assert len(frames) == len(run.residuals) > 1 and frames[-1].tolist() == run.values.tolist()


@pytest.mark.parametrize(
    "options",
    [{"sweeps": -1}, {"sweeps": 2.5}, {"threshold": 0}, {"method": "policy", "policy": "random"}],
)
def test_solve_invalid_request_raises_input_error(options):
    with pytest.raises(qmaze.InputError):
        qmaze.solve("sample:4x3", **options)


@pytest.mark.parametrize(
    ("win_probability", "start", "value"), [(0.4, 51, 0.403098), (0.55, 10, 0.865569368919)]
)
def test_solve_gamblers_problem_matches_known_values(win_probability, start, value):
    transitions = [
        {
            "from": capital,
            "action": stake,
            "to": next_capital,
            "reward": int(next_capital == 100),
            "probability": probability,
        }
        for capital in range(1, 100)
        for stake in range(1, min(capital, 100 - capital) + 1)
        for next_capital, probability in (
            (capital + stake, win_probability),
            (capital - stake, 1 - win_probability),
        )
    ]
    problem = {
        "start": start,
        "terminal": [0, 100],
        "pits": [0],
        "gamma": 1,
        "transitions": transitions,
    }
    run = qmaze.solve(problem)
    start_value = run.values[run.problem.resolve_state(str(start))]
    assert (
        start_value == pytest.approx(value, abs=1e-12 if win_probability > 0.5 else 1e-6)
        and run.optimal
    )
    stakes = {
        run.task.mdp.action_names[action] for action in run.policy[run.task.mdp.nonterminal_mask]
    }
    assert (stakes == {"1"}) == (win_probability > 0.5)


@pytest.mark.parametrize(
    "settings",
    [
        {"slip": 0.2},
        {"slip": 2 / 3, "gamma": 1},
        {"slip": 0.1, "gamma": 0.9, "step_reward": 0},
        {"slip": 0.3, "bump_reward": 2, "gamma": 0.99},
        {"moves": 8, "diagonal_cost": 2**0.5},
        {"moves": 9, "diagonal_cost": 2**0.5, "gamma": 1},
    ],
)
def test_wavefront_obstacle_maze_matches_policy_iteration(settings, monkeypatch):
    maze = qmaze.generate(21, 25, seed=2, style="obstacles", loops=0.5)
    maze.cells[[3, 9, 15], [7, 12, 4]] = CellKind.PIT, CellKind.CLIFF, CellKind.PIT
    task = build_task(qmaze.load_problem(maze), settings)
    expected, states = task.solution, task.mdp.relevant_mask
    monkeypatch.setattr(linear_system, "MAX_FACTORIZED_STATES", 0)
    actual = solve_mdp(task.mdp, task.gamma)
    assert expected.method == "policy iteration"
    assert actual.method != expected.method or "bump_reward" in settings
    assert actual.values[states] == pytest.approx(expected.values[states], rel=1e-8, abs=1e-9)


@pytest.mark.parametrize(("gamma", "goals"), [(0.99, 0), (1.0, 5)])
def test_solve_mdp_small_diameter_skips_factorization(gamma, goals, monkeypatch):
    rng, shape = np.random.default_rng(0), (400, 3, 4)
    arrays = rng.integers(400, size=shape, dtype=np.uint32), -rng.random(shape)
    arrays[0][400 - goals :], arrays[1][400 - goals :] = (
        np.arange(400 - goals, 400)[:, None, None],
        0,
    )
    kind = np.where(np.arange(400) < 400 - goals, 0, GOAL).astype(np.uint8)
    probabilities = rng.dirichlet(np.ones(4), shape[:2])
    mdp = MDP(*arrays, probabilities, np.ones(shape[:2], bool), kind, 0, ("a", "b", "c"))
    values = np.zeros(400)
    for _ in range(3500):
        values = (
            (probabilities * (mdp.reward + gamma * values[mdp.next_state])).sum(axis=2).max(axis=1)
        )
    monkeypatch.setattr(linear_system.PolicyLinearSystem, "compute_factorization", None)
    assert solve_mdp(replace(mdp), gamma).values == pytest.approx(values, abs=1e-8)
