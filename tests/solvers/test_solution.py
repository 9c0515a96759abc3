"""Exact solutions and optimality reports, compared with pymdptoolbox and brute force."""

import itertools
from pathlib import Path

import mdptoolbox.mdp
import numpy as np
import pytest

import qmaze
from qmaze.evaluation.optimality import evaluate_optimality, is_optimal
from qmaze.maze.model import Maze
from qmaze.mdp import graph
from qmaze.solvers import linear_system
from qmaze.tasks.task import build_task
from tests.helpers.reference import compute_distances, compute_q_star, make_maze_text, make_mdp_text


def make_random_mdp(seed, states, actions, outcomes):
    """Return a random MDP as YAML text, and as dense probability and reward arrays."""
    rng = np.random.default_rng(seed)
    probabilities, rewards = np.zeros((2, actions, states, states))
    transitions = []
    for state, action in itertools.product(range(states), range(actions)):
        targets = rng.choice(states, outcomes, replace=False)
        for target, probability in zip(targets, rng.dirichlet(np.ones(outcomes)), strict=True):
            reward = float(rng.integers(-5, 6))
            probabilities[action, state, target], rewards[action, state, target] = (
                probability,
                reward,
            )
            transitions.append(
                (f"s{state}", f"a{action}", f"s{target}", reward, float(probability))
            )
    return make_mdp_text(transitions), probabilities, rewards


@pytest.mark.parametrize("method", ["value", "policy"])
@pytest.mark.parametrize(("states", "outcomes"), [(6, 1), (12, 3), (160, 2)])
def test_solve_random_mdp_matches_pymdptoolbox(states, outcomes, method):
    for seed in range(8 if states < 100 else 1):
        text, probabilities, rewards = make_random_mdp(seed, states, 3, outcomes)
        reference = mdptoolbox.mdp.PolicyIteration(probabilities, rewards, 0.95)
        reference.run()
        run = qmaze.solve(text, gamma=0.95, method=method)
        values = [run.q[run.problem.resolve_state(f"s{state}")].max() for state in range(states)]
        assert values == pytest.approx(reference.V, abs=1e-7)
        assert run.optimal and run.status == "done"


@pytest.mark.parametrize("outcomes", [1, 2])
def test_evaluate_optimality_all_policies_match_brute_force(outcomes):
    for seed in range(6):
        text, probabilities, rewards = make_random_mdp(seed, 5, 2, outcomes)
        task = build_task(qmaze.load_problem(text), {"gamma": 0.9})
        rows = [task.problem.resolve_state(f"s{state}") for state in range(5)]
        policy_metrics = {}
        for policy in itertools.product(range(2), repeat=5):
            transitions, policy_rewards = probabilities[policy, range(5)], rewards[policy, range(5)]
            occupancy = np.linalg.inv(np.eye(5) - 0.9 * transitions)[0]
            policy_metrics[policy] = (
                occupancy @ (transitions * policy_rewards).sum(axis=1),
                occupancy @ (transitions * abs(policy_rewards)).sum(axis=1),
            )
        optimal, return_scale = max(policy_metrics.values())
        for policy, (value, _) in policy_metrics.items():
            q = np.zeros((5, 2))
            q[rows, policy] = 1
            report = evaluate_optimality(task.solution, q.argmax(axis=1))
            assert (report.value, report.optimal_value) == pytest.approx((value, optimal))
            expected = value >= optimal - (0.01 * return_scale if outcomes > 1 else 1e-9)
            assert report.optimal == is_optimal(task.solution, q.argmax(axis=1)) == expected


def test_shortest_paths_random_rewards_match_value_iteration():
    rng = np.random.default_rng(1)
    for _ in range(120):
        cells = rng.choice(5, (5, 6), p=[0.7, 0.15, 0.03, 0.06, 0.06]).astype(np.uint8)
        cells[0], cells[:, -1], cells[-1, -1] = 0, 0, 2
        options = ([-1, -3, 0], [100, -1.1, 5.1], [-100, 0.3, 20], [-100, -2.3, 0.3], [-1, -5, 0])
        reward_by_event = dict(
            zip(("step", "goal", "pit", "cliff", "bump"), map(rng.choice, options), strict=True)
        )
        gamma = rng.choice([0.5, 0.9])
        settings = {f"{name}_reward": float(value) for name, value in reward_by_event.items()}
        task = build_task(qmaze.load_problem(Maze(cells, (0, 0))), settings | {"gamma": gamma})
        expected_q, states = compute_q_star(cells, gamma, **reward_by_event), task.mdp.relevant_mask
        assert task.solution.q[states] == pytest.approx(expected_q[states], abs=1e-9)
        optimal = expected_q >= expected_q.max(axis=1, keepdims=True) - 1e-10
        assert (task.solution.optimal_actions == optimal)[states].all()


def test_solve_equal_returns_prefers_goal():
    # Two steps and goal reward -1 have the same return as three steps and pit reward 0.
    run = qmaze.solve(make_maze_text("H...S..G"), goal_reward=-1, pit_reward=0)
    assert run.moves == 3
    pit_seeking_q = np.tile([0.0, 0, 1, 0], (8, 1))
    report = evaluate_optimality(run.task.solution, pit_seeking_q.argmax(axis=1))
    assert report.value == pytest.approx(report.optimal_value) and not report.optimal


def test_solve_sparse_solver_matches_dense_solver(monkeypatch):
    maze = qmaze.generate(11, 11, seed=1, loops=0.3)
    dense_run = qmaze.solve(maze, slip=0.2, method="policy")
    monkeypatch.setattr(graph, "MAX_INTERPRETED_STOCHASTIC_EDGES", 0)
    monkeypatch.setattr(linear_system, "MAX_DENSE_STATES", 0)
    sparse_run = qmaze.solve(maze, slip=0.2, method="policy")
    assert sparse_run.q == pytest.approx(dense_run.q)
    goal_distances = sparse_run.task.mdp.goal_distances.reshape(11, 11)
    assert {
        cell: goal_distances[cell] for cell in compute_distances(maze.cells)
    } == compute_distances(maze.cells)


def test_evaluate_optimality_equal_float_returns_detects_detour():
    rows = ["S" + "." * 499 + "G", "." * 501]
    task = build_task(qmaze.load_problem("\n".join(rows)), {"gamma": 0.9})
    q = np.zeros((2, 501, 4))
    q[:, :, 3] = 1
    assert evaluate_optimality(task.solution, q.reshape(-1, 4).argmax(axis=1)).optimal
    q[0, 0, 1] = q[1, 1, 0] = 2
    report = evaluate_optimality(task.solution, q.reshape(-1, 4).argmax(axis=1))
    assert report.value == pytest.approx(report.optimal_value, abs=1e-13)
    assert (report.optimal, report.moves, report.optimal_moves) == (False, 502, 500)


@pytest.mark.parametrize("method", [None, "value", "policy"])
@pytest.mark.parametrize("goal_reward", [1, 0])
def test_solve_all_actions_tied_reaches_goal(method, goal_reward):
    run = qmaze.solve(
        make_maze_text("S.G"), step_reward=0, goal_reward=goal_reward, gamma=1, method=method
    )
    assert run.path == [(0, 0), (0, 1), (0, 2)] and run.optimal
    assert not evaluate_optimality(run.task.solution, np.zeros((3, 4)).argmax(axis=1)).optimal


@pytest.mark.parametrize("method", ["value", "policy"])
def test_solve_undiscounted_disconnected_cell_keeps_zero(method):
    run = qmaze.solve(make_maze_text("S.G#."), gamma=1, method=method)
    assert run.status == "done"
    assert run.q.max(axis=1).tolist() == [99, 100, 0, 0, 0]


def test_solve_iteration_limit_reports_not_converged(cli, monkeypatch):
    monkeypatch.setattr("qmaze.training.solve.MAX_ENTRY_UPDATES", 300)
    result = cli("solve sample:diamond --method value --json")
    assert (result.code, result.json["converged"], result.json["sweeps"]) == (3, False, 3)


def test_value_iteration_corridor_reports_iteration_count(cli):
    # Four iterations propagate the goal reward to the start, and the fifth changes nothing.
    Path("m.txt").write_text("S...G")
    assert "converged after 5 iterations" in cli("solve m.txt --method value").out


@pytest.mark.parametrize(
    ("source", "settings"),
    [
        (make_maze_text("S.G"), {"step_reward": 1}),
        (make_maze_text("S.G"), {"bump_reward": 1, "slip": 0.1}),
        (make_mdp_text([("s0", "a", "s0", -1, 1)]), {}),
    ],
)
def test_unbounded_values_without_episodes_raise_input_error(source, settings):
    for api_function in (qmaze.solve, qmaze.train):
        with pytest.raises(qmaze.InputError, match="unbounded"):
            api_function(source, gamma=1, **settings)
    run = qmaze.train(source, gamma=1, episodes=3, max_steps=20, **settings)
    assert not run.optimal and run.summary()["optimal_value"] is None


def test_solve_zero_reward_self_loop_beats_negative_path():
    run = qmaze.solve(make_maze_text("S..G"), gamma=1, goal_reward=-1, bump_reward=0)
    assert (run.verdict.optimal_value, run.moves, run.optimal) == (0, None, True)


def test_solve_unbounded_cost_state_is_avoided():
    transitions = [("s0", "in", "trap", 5, 1), ("trap", "in", "trap", -1, 1)]
    transitions += [("s0", "out", "end", 1, 0.5), ("s0", "out", "s0", -1, 0.5)]
    text = make_mdp_text(transitions, terminal=["end"], gamma=1)
    for run in (qmaze.solve(text), qmaze.solve(text, method="value"), qmaze.train(text, seed=1)):
        assert run.optimal and run.path == ["s0", "end"] and run.status == "done"
        assert run.verdict.value == pytest.approx(0, abs=1e-9)
