"""Optimality checks on returns that are tied, nearly tied or unbounded."""

import numpy as np
import pytest

import qmaze
from qmaze.evaluation.optimality import evaluate_optimality, is_optimal
from tests.helpers.reference import make_maze_text, make_mdp_text


def make_tie_mdp_text(transitions, gamma):
    """Parse `state action next reward [probability]; ...`, where `g` is a goal and `pit` a pit."""
    rows = [(*transition.split(), 1)[:5] for transition in transitions.split(";")]
    terminals = {row[2] for row in rows} & {"g", "pit"}
    return make_mdp_text(rows, "s", sorted(terminals), gamma) + "pits: [pit]\n" * (
        "pit" in terminals
    )


@pytest.mark.parametrize(
    ("transitions", "gamma", "expected"),
    [
        ("s a g 8; s b t -1; t a g 10", 0.9, [True, True]),
        ("s a t -2; t a pit -2; s b u -1; u a g -3", 1, [False, True]),
        ("s a t 0; s b t -1e6; t a t 1 0.5; t a t -1 0.5", 1, [True, False]),
        ("s a t 12; s b t 11; t a t -3", 0.8, [True, False]),
        ("s a t -500; s b t 0; t a g 1e12", 1, [False, True]),
        ("s a g -3; s b t -1; t a t -1", 1, [True, False]),
        ("s a t 1; s b t 0; t a s 1; t b s 5", 0, [True, False]),
        ("s a s 1; s b g 10", 0.9, [False, True]),
        ("s a g 1; s b g 0; u a u 1; u b g 0", 1, [True, False]),
    ],
)
def test_evaluate_optimality_first_action_matches_expected(transitions, gamma, expected):
    run = qmaze.solve(make_tie_mdp_text(transitions, gamma))
    solution, results = run.task.solution, []
    assert run.optimal and is_optimal(solution, run.policy, run.task.mdp.reachable_mask)
    for action in (0, 1):
        q = np.where(run.task.mdp.available, 0.0, -np.inf)
        q[0, action] = 1
        results.append(evaluate_optimality(solution, q.argmax(axis=1)).optimal)
    assert results == expected


def test_solve_positive_pit_reward_enters_pit():
    run = qmaze.solve(
        make_maze_text("#GH/.SH"), gamma=1, goal_reward=0, bump_reward=0, pit_reward=1
    )
    assert run.optimal and run.verdict.value == 1


@pytest.mark.parametrize(
    "source",
    [
        make_maze_text(
            "SGC."
        ),  # in the last cell, the cliff's return equals that of never terminating
        make_maze_text("##.G./.#.S./....C/H.#H./..H.."),
        make_tie_mdp_text("s a g -3; s b t -1; t a t -1", 1),
        make_tie_mdp_text("s a t 1; t a t 0", 1),
        make_tie_mdp_text("s a g -1; s b s 0", 1),
        make_tie_mdp_text("s a t -1; t a s -1e6", 0.99),
    ],
    ids=range(6),
)
def test_train_tied_returns_stops_optimal(source):
    run = qmaze.train(source, seed=1)
    assert run.optimal and run.status == "done" and run.cost.steps < 100_000
