"""The tabular update rules, exploration policies and their reproducibility."""

from functools import partial

import numpy as np
import pytest

import qmaze
from qmaze.agents.buffers.priority_queue import IndexedPriorityQueue
from qmaze.config.loader import load_overrides
from qmaze.jit import rng
from qmaze.jit.interpreter import interpret_kernel
from qmaze.tasks.task import build_task
from qmaze.training.config_resolver import resolve_config
from qmaze.training.episode_loop import run_episodes
from qmaze.training.factory import create_trainer
from qmaze.training.trainer import Pause
from tests.conftest import ALGORITHMS
from tests.helpers.reference import make_maze_text, make_mdp_text

EACH_ALGORITHM = pytest.mark.parametrize("algorithm", ALGORITHMS)
SPARSE_REWARDS = {"step_reward": 0, "goal_reward": 1}


def build_trainer(source, **settings):
    overrides = load_overrides(None, settings)
    return create_trainer(
        resolve_config(build_task(qmaze.load_problem(source), overrides), overrides)
    )


def apply_updates(algorithm, transitions, initial_rows=(), **settings):
    """Return the Q-table after each (state, action, reward, next state, next action) update."""
    settings = {"alpha": 0.5, "gamma": 0.9, "q_init": 0, "episodes": 1, "seed": 1} | settings
    agent = build_trainer(make_maze_text("S..G"), algorithm=algorithm, **settings).agent
    for state, row in dict(initial_rows).items():
        agent.q[state] = row
    for *transition, next_action in transitions:
        agent.next_action = next_action
        agent.update(*transition, transition[3] == 3)
    return agent.q


def test_random_generator_triples_are_uniform():
    generator = rng.RandomGenerator(1)
    draws = np.array([generator.integers(4) for _ in range(96_000)]).reshape(-1, 3)
    counts = np.bincount(draws @ [16, 4, 1])
    assert ((counts - 500) ** 2 / 500).sum() < 104  # chi-squared, 63 degrees of freedom, p = 0.001


def test_greedy_breaks_ties_uniformly():
    generator = rng.RandomGenerator(1)
    action_counts = np.bincount(
        [qmaze.greedy([0, 0, -1, -1], generator) for _ in range(4000)], minlength=4
    )
    assert action_counts == pytest.approx([2000, 2000, 0, 0], rel=0.06)


def test_softmax_frequencies_match_probabilities():
    agent = build_trainer(make_maze_text("S.G"), exploration="softmax", temperature=2, seed=1).agent
    agent.q[0] = [0, 2 * np.log(3), 2 * np.log(6), -np.inf]
    agent.available = np.isfinite(agent.q)
    action_counts = np.bincount([agent.choose(0) for _ in range(10_000)], minlength=4)
    assert action_counts == pytest.approx([1000, 3000, 6000, 0], rel=0.1)
    assert agent.policy.expected_value(agent, 0) == pytest.approx(0.6 * np.log(3) + 1.2 * np.log(6))


def test_train_sparse_reward_with_ties_finds_goal():
    settings = SPARSE_REWARDS | {"q_init": 0, "epsilon": 0.1, "max_steps": 50, "episodes": 200}
    assert all(
        qmaze.train(make_maze_text("S.......G"), seed=seed, **settings).optimal
        for seed in range(20)
    )


def test_decay_per_episode_stops_at_minimum():
    log = qmaze.train(
        make_maze_text("S..G"), epsilon=1, epsilon_decay=0.99, epsilon_min=0.2, episodes=200
    ).log
    assert log.epsilon[[0, 100, 199]] == pytest.approx([1, 0.366, 0.2], abs=1e-3)
    # One state, one action, reward 8: step sizes 0.5, 0.25, 0.2 give 4, 5, 5.6.
    text = make_mdp_text([("s0", "go", "end", 8, 1)], terminal=["end"])
    run = qmaze.train(text, alpha=0.5, alpha_decay=0.5, alpha_min=0.2, q_init=0, episodes=3)
    assert run.q[0, 0] == pytest.approx(5.6)


def test_q_learning_on_truncation_bootstraps():
    settings = {"goal_reward": -1, "gamma": 0.9, "alpha": 1, "epsilon": 1, "max_steps": 3}
    run = qmaze.train(make_maze_text("S..G"), episodes=5000, seed=1, **settings)
    assert run.q[2] == pytest.approx([-1.9, -1.9, -2.71, -1])
    assert set(run.log.steps) == {3}
    assert (run.log.outcome == "goal").mean() == pytest.approx(
        1 / 64, abs=0.008
    )  # goal on the last step


@pytest.mark.parametrize(
    ("algorithm", "next_value"),
    [("q-learning", 4), ("sarsa", 2), ("expected-sarsa", 0.8 * 4 + 0.2 * 2.5)],
)
def test_one_step_target_matches_manual_calculation(algorithm, next_value):
    q = apply_updates(algorithm, [(0, 3, -1.0, 1, 1)], {1: [1, 2, 3, 4]}, epsilon=0.2)
    assert q[0, 3] == pytest.approx(0.5 * (-1 + 0.9 * next_value))


def test_double_q_evaluates_argmax_with_other_table():
    agent = build_trainer(
        make_maze_text("S..G"), algorithm="double-q", alpha=1, gamma=1, q_init=0
    ).agent
    agent.q1[1], agent.q2[1] = [9, 2, 0, 0], [2, 9, 0, 0]
    agent.update(0, 3, 0.0, 1, False)
    assert sorted([agent.q1[0, 3], agent.q2[0, 3]]) == [0, 2]
    assert agent.q[0, 3] == 1


def test_eligibility_traces_reset_only_in_q_lambda():
    transitions = [(0, 3, 0.0, 1, 3), (1, 3, 0.0, 2, 3), (2, 3, 1.0, 3, -1)]
    assert apply_updates("sarsa-lambda", transitions, lambda_=0.8)[:3, 3] == pytest.approx(
        [0.2592, 0.36, 0.5]
    )
    q_lambda_table = apply_updates("q-lambda", transitions, {2: [0.1, 0, 0, 0]}, lambda_=0.8)
    assert q_lambda_table[:3, 3] == pytest.approx([0.0324, 0.045, 0.5])


def test_prioritized_sweeping_propagates_reward_to_start():
    transitions = [(0, 3, 0.0, 1, -1), (1, 3, 0.0, 2, -1), (2, 3, 1.0, 3, -1)]
    q = apply_updates("prioritized-sweeping", transitions, alpha=1, planning_steps=2)
    assert q[:3, 3] == pytest.approx([0.81, 0.9, 1])


@pytest.mark.parametrize("algorithm", ["dyna-q", "prioritized-sweeping"])
def test_transition_model_stochastic_averages_outcomes(algorithm):
    transitions = [(2, 3, 1.0, 3, -1)] * 30 + [(2, 3, 0.0, 3, -1)] * 10
    q = apply_updates(
        algorithm,
        transitions,
        alpha=0.01 if algorithm == "dyna-q" else 1,
        planning_steps=500,
        slip=0.1,
    )
    assert q[2, 3] == pytest.approx(0.75, abs=0.1)


def test_priority_queue_pops_in_descending_order():
    priorities = np.random.default_rng(1).random((2, 200))
    heap = IndexedPriorityQueue(200)
    for row in priorities:
        for item, priority in enumerate(row):
            heap.push(item, priority)
    assert [heap.pop() for _ in range(200)] == np.argsort(-priorities.max(axis=0)).tolist()


@EACH_ALGORITHM
def test_algorithm_never_selects_unavailable_action(algorithm):
    transitions = [("s0", "a", "s1", -5, 1), ("s1", "b", "end", -2, 1), ("s1", "c", "end", -3, 1)]
    text = make_mdp_text(transitions, terminal=["end"], gamma=1)
    run = qmaze.train(text, algorithm=algorithm, epsilon=0.5, episodes=300, seed=1)
    assert np.isinf(run.q).tolist() == [[False, True, True], [True, False, False], [False] * 3]
    assert -8 <= run.q[0, 0] <= -6.99
    assert set(run.log.steps) == {2}


@pytest.mark.parametrize(
    "settings",
    [{"algorithm": name, "slip": 0.2} for name in ALGORITHMS]
    + [{"algorithm": "expected-sarsa", "exploration": "softmax"}, {"algorithm": "explore-sweep"}],
    ids=str,
)
def test_interpreted_chunked_run_equals_compiled_run(settings):
    settings = settings | {"seed": 5, "episodes": 30}
    compiled, interpreted = (build_trainer("sample:cliff", **settings) for _ in range(2))
    compiled.runner.should_compile = True
    interpreted.runner.loop = partial(interpret_kernel, run_episodes)
    while not interpreted.status:
        interpreted.run_chunk(Pause(steps=interpreted.step_count + 37))
    first, second = compiled.run(), interpreted.build_run()
    assert first.q.tobytes() == second.q.tobytes()
    assert first.log.reward.tolist() == second.log.reward.tolist()
    assert first.cost._replace(train_seconds=0) == second.cost._replace(train_seconds=0)


@pytest.mark.parametrize("algorithm", [*ALGORITHMS, "explore-sweep"])
def test_resume_between_episodes_equals_uninterrupted_run(algorithm):
    settings = {"algorithm": algorithm, "seed": 9, "slip": 0.1 * (algorithm in ALGORITHMS)}
    qmaze.save_run(qmaze.train("sample:4x3", episodes=500, **settings), "half.npy")
    resumed = qmaze.resume("half.npy", episodes=500)
    uninterrupted = qmaze.train("sample:4x3", episodes=1000, **settings)
    assert resumed.q.tobytes() == uninterrupted.q.tobytes()
    assert resumed.log.steps.tolist() == uninterrupted.log.steps.tolist()
    assert resumed.settings == uninterrupted.settings
    assert resumed.cost.first_optimal_step == uninterrupted.cost.first_optimal_step


@pytest.mark.parametrize("algorithm", [*ALGORITHMS, "explore-sweep"])
def test_resume_within_episode_equals_uninterrupted_run(algorithm):
    interrupted = build_trainer("sample:dyna", algorithm=algorithm, seed=4)
    while interrupted.step_count < 101:
        interrupted.run(pause=Pause(steps=101))
    qmaze.save_run(interrupted.build_run(), "q.npy")
    uninterrupted = qmaze.train("sample:dyna", algorithm=algorithm, seed=4)
    resumed = qmaze.resume("q.npy")
    assert resumed.q.tobytes() == uninterrupted.q.tobytes()
    assert resumed.cost.steps == uninterrupted.cost.steps == resumed.log.steps.sum()


def test_train_saved_settings_reproduce_run():
    first = qmaze.train("sample:4x3", "sample:4x3")
    assert qmaze.train("sample:4x3", **first.settings).q.tobytes() == first.q.tobytes()
    other = qmaze.train("sample:4x3", **first.settings | {"seed": first.settings["seed"] + 1})
    assert other.q.tobytes() != first.q.tobytes()
