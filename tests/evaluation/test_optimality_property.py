"""Compare the optimality check with its definition, using an independent policy evaluator.

The evaluator builds transitions from the cells, and sums rewards by repeated matrix squaring.
"""

import numpy as np
import pytest

import qmaze
from qmaze.evaluation.optimality import evaluate_optimality, is_optimal
from qmaze.solvers import linear_system
from qmaze.tasks.task import build_task
from tests.helpers.reference import STEPS

FREE, WALL, GOAL, PIT = range(4)


class ReferenceModel:
    """Dense transition probabilities and expected one-step quantities of a stochastic maze."""

    def __init__(self, cells, slip, pit_reward):
        self.cells = [tuple(cell) for cell in np.argwhere(cells == FREE)]
        self.rows = [row * cells.shape[1] + col for row, col in self.cells]
        cell_indices, size = {cell: index for index, cell in enumerate(self.cells)}, len(self.cells)
        self.probabilities = np.zeros((size, 4, size))
        # Per action: reward, absolute reward, goal probability, termination probability, steps.
        self.expectations = np.zeros((size, 4, 5))
        for (index, (row, col)), action in (
            (entry, action_index) for entry in enumerate(self.cells) for action_index in range(4)
        ):
            sides = (2, 3) if action < 2 else (0, 1)
            for move, probability in zip(
                (action, *sides), (1 - slip, slip / 2, slip / 2), strict=True
            ):
                next_cell = row + STEPS[move][0], col + STEPS[move][1]
                inside = 0 <= next_cell[0] < cells.shape[0] and 0 <= next_cell[1] < cells.shape[1]
                kind = cells[next_cell] if inside else WALL
                reward = {GOAL: 100, PIT: pit_reward}.get(kind, -1)
                quantities = reward, abs(reward), kind == GOAL, kind in (GOAL, PIT), 1
                self.expectations[index, action] += probability * np.array(quantities)
                if kind in (FREE, WALL):
                    self.probabilities[
                        index, action, cell_indices[next_cell] if kind == FREE else index
                    ] += probability

    def compute_sums(self, policy, gamma):
        """Return the discounted sums of `expectations` over the first 2**30 steps."""
        state_actions = range(len(policy)), policy
        transitions, total = (
            gamma * self.probabilities[state_actions],
            self.expectations[state_actions],
        )
        for _ in range(30):
            total, transitions = total + transitions @ total, transitions @ transitions
            transitions[transitions < 1e-100] = 0
            if not transitions.any():
                break
        return total

    def compute_optimal_q(self, gamma):
        values = np.zeros(len(self.cells))
        for _ in range(3000):
            q = self.expectations[:, :, 0] + gamma * self.probabilities @ values
            if abs(q.max(axis=1) - values).max() < 1e-13:
                break
            values = q.max(axis=1)
        return q


def perturb_policy(q, rng):
    """Return the greedy policy with some actions replaced by random or second-best ones."""
    ranked = np.argsort(-q, axis=1)
    alternative = ranked[:, 1] if rng.random() < 0.7 else rng.integers(4, size=len(q))
    return np.where(
        rng.random(len(q)) < rng.choice([0, 0.02, 0.05, 0.2]), alternative, ranked[:, 0]
    )


@pytest.mark.parametrize("uses_wavefront", [False, True])
def test_evaluate_optimality_perturbed_policies_match_definition(uses_wavefront, monkeypatch):
    if uses_wavefront:
        monkeypatch.setattr(linear_system, "MAX_DENSE_STATES", 0)
        monkeypatch.setattr(linear_system, "MAX_FACTORIZED_STATES", 0)
    rng = np.random.default_rng(12 + uses_wavefront)
    pass_count = undiscounted_only_failure_count = 0
    for seed in range(12):
        gamma, slip = (0.8, 0.9, 0.99, 1.0)[seed % 4], rng.choice([0.05, 0.2, 0.4])
        maze = qmaze.generate(11, 13, seed=seed, loops=rng.choice([0, 0.1]))
        if seed % 3 == 0:
            maze.cells[(maze.cells == WALL) & (rng.random(maze.cells.shape) < 0.06)] = PIT
        model = ReferenceModel(maze.cells, slip, -100)
        settings = {"gamma": gamma, "slip": slip, "pit_reward": -100}
        solution = build_task(qmaze.load_problem(maze), settings).solution
        q = model.compute_optimal_q(gamma)
        optimal_discounted, optimal_undiscounted = (
            model.compute_sums(q.argmax(axis=1), discount)[0] for discount in (gamma, 1.0)
        )
        assert solution.values[0] == pytest.approx(optimal_discounted[0], abs=1e-7)
        for _ in range(25):
            choices, policy = perturb_policy(q, rng), np.zeros(maze.cells.size, int)
            policy[model.rows] = choices
            discounted, undiscounted = (
                model.compute_sums(choices, discount)[0] for discount in (gamma, 1.0)
            )
            terminates = optimal_undiscounted[3] > 1 - 1e-9
            regrets = [
                (optimal_discounted[0] - discounted[0]) / optimal_discounted[1],
                (optimal_undiscounted[0] - undiscounted[0]) / optimal_undiscounted[1]
                if terminates
                else 0,
                optimal_undiscounted[2] - undiscounted[2],
            ]
            report = evaluate_optimality(solution, policy)
            assert report.optimal == is_optimal(solution, policy)
            if report.optimal:
                assert max(regrets) <= 0.01 + 1e-7
            elif undiscounted[4] < 1e6:
                assert max(regrets) > 0.01 - 1e-7
            if undiscounted[4] < 1e5 and report.expected_moves < np.inf:
                metrics = report.value, report.goal_chance, report.expected_moves
                assert metrics == pytest.approx(
                    (discounted[0], undiscounted[2], undiscounted[4]), rel=1e-6, abs=1e-9
                )
            pass_count += report.optimal
            undiscounted_only_failure_count += max(regrets[0], regrets[2]) <= 0.01 < regrets[1]
    assert pass_count > 60 and undiscounted_only_failure_count > 10
