"""Sutton & Barto's other algorithms, against manual calculations and reference results."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

import qmaze
from qmaze.jit.interpreter import interpret_kernel
from qmaze.training.episode_loop import run_episodes
from qmaze.training.trainer import Pause
from tests.agents.test_defaults import SMALL_SAMPLES
from tests.agents.test_tabular import SPARSE_REWARDS, build_trainer
from tests.conftest import POLICY_GRADIENTS
from tests.helpers.reference import is_shortest, make_maze_text, make_mdp_text

TEXTBOOK_SETTINGS = {"q_init": 0, "epsilon": 0.1}
TRACE_COMMAND = (
    "trace row.txt --step-reward 0 --goal-reward 1 --gamma 0.9 --alpha 0.5 --json --actions"
)
SELF_LOOP = make_mdp_text([("s0", "go", "s0", 1, 1)])


@pytest.fixture
def trace_corridor(cli, write):
    """Return a function that runs `qmaze trace` on a four-cell corridor and returns its JSON."""
    write("row.txt", "S..G\n")
    return lambda actions, flags: cli(TRACE_COMMAND, actions, "--algorithm", flags).json


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("monte-carlo", [0.405, 0.45, 0.5]),
        ("n-step-sarsa --n-steps 1", [0, 0, 0.5]),
        ("n-step-sarsa --n-steps 2", [0, 0.45, 0.5]),
        ("n-step-sarsa --n-steps 9", [0.405, 0.45, 0.5]),
        # Four actions tie, so the greedy policy gives each later action probability 1/4.
        ("tree-backup --n-steps 3", [0.405 / 16, 0.45 / 4, 0.5]),
    ],
)
def test_multi_step_update_matches_manual_calculation(trace_corridor, flags, expected):
    traced = trace_corridor("r,r,r", flags)
    assert [row[3] for row in traced["q"][:3]] == pytest.approx(expected)
    reported_values = {
        item["state"]: item["new"] for step in traced["steps"] for item in step["changes"]
    }
    assert [reported_values[f"0,{col}"] for col in range(3)] == pytest.approx(expected)


def test_monte_carlo_repeated_pair_uses_first_visit(trace_corridor):
    assert trace_corridor("r,l,r,r,r", "monte-carlo")["q"][0][3] == pytest.approx(0.5 * 0.9**4)


def test_monte_carlo_unit_alpha_visits_gives_sample_mean():
    coin_flip = make_mdp_text(
        [("s0", "go", "end", 1, 0.5), ("s0", "go", "end", 0, 0.5)], terminal=["end"]
    )
    run = qmaze.train(
        coin_flip, algorithm="monte-carlo", alpha=1, alpha_visits=1, episodes=99, seed=1
    )
    assert run.q[0, 0] == pytest.approx(run.log.reward.mean())


@pytest.mark.parametrize("algorithm", ["monte-carlo", "n-step-sarsa", "tree-backup"])
def test_multi_step_return_on_truncation_bootstraps(algorithm):
    run = qmaze.train(
        SELF_LOOP, algorithm=algorithm, gamma=0.5, max_steps=2, episodes=300, q_init=0
    )
    assert run.q[0, 0] == pytest.approx(2)


def test_tree_backup_after_nongreedy_action_ignores_reward():
    settings = {"algorithm": "tree-backup", "n_steps": 2, "alpha": 1, "gamma": 1, "q_init": 0}
    agent = build_trainer(make_maze_text("S..G"), episodes=1, **settings).agent
    agent.q[1] = [5, 0, 0, 1]
    agent.update(0, 3, 0.0, 1, False)
    agent.update(1, 3, -70.0, 2, False)
    assert agent.q[0, 3] == 5


@pytest.mark.parametrize("algorithm", ["monte-carlo", "reinforce"])
def test_rollout_buffer_unlimited_max_steps_raises(algorithm):
    with pytest.raises(qmaze.InputError, match="stores whole episodes"):
        qmaze.train("sample:cliff", algorithm=algorithm, max_steps=None, episodes=1)


def test_ucb_selects_unvisited_actions_then_highest_bound():
    agent = build_trainer(make_maze_text("S.G"), exploration="ucb", ucb_c=2, seed=1).agent
    agent.q[0], agent.visits[0] = [9, 0, 0, 0], [1, 0, 1, 0]
    assert {agent.choose(0) for _ in range(40)} == {1, 3}
    # Of 100 visits, a count of 4 has a UCB bonus of 2.146, and a count of 32 has 0.759.
    agent.visits[0] = [32, 4, 32, 32]
    for advantage, expected_action in ((1.38, 1), (1.39, 0)):
        agent.q[0] = [advantage, 0, 0, 0]
        assert agent.choose(0) == expected_action


def test_prioritized_sweeping_error_below_theta_skips_update():
    settings = {"algorithm": "prioritized-sweeping", "alpha": 1, "gamma": 0.5, "theta": 0.3}
    run = qmaze.train(
        make_maze_text("S...G"), episodes=1, seed=1, **settings | SPARSE_REWARDS | {"q_init": 0}
    )
    assert run.q.max(axis=1).tolist() == [0, 0, 0.5, 1, 0]
    assert run.cost.updates == np.count_nonzero(run.q) < run.cost.steps


def test_epsilon_decay_per_step_follows_step_count():
    settings = {"epsilon": 1, "epsilon_decay": 0.99, "decay_per": "step", "max_steps": 10}
    run = qmaze.train(SELF_LOOP, steps=95, gamma=0.5, **settings)
    assert run.log.steps.tolist() == [10] * 9 + [5]
    assert run.log.epsilon == pytest.approx(0.99 ** np.arange(0, 100, 10))


def test_slack_stops_early_with_strict_optimality_report():
    settings = TEXTBOOK_SETTINGS | {
        "algorithm": "dyna-q",
        "alpha": 1,
        "starts": "fixed",
        "slack": 0.2,
    }
    runs = [qmaze.train("sample:dyna", seed=seed, **settings) for seed in range(12)]
    assert {(run.status, run.moves, run.optimal) for run in runs} == {
        ("done", 14, True),
        ("done", 16, False),
    }
    assert all(run.cost.first_optimal_update == run.cost.updates for run in runs)
    for invalid_settings in ({"slip": 0.1}, {"episodes": 5}):
        with pytest.raises(qmaze.InputError, match="slack applies only"):
            qmaze.train("sample:dyna", slack=0.2, **invalid_settings)


def compute_mean_over_seeds(metric, seeds, maze, **settings):
    """Return the mean of `metric(episode_returns)` over `seeds` runs."""
    trainers = [
        build_trainer(maze, seed=seed, **TEXTBOOK_SETTINGS | settings) for seed in range(seeds)
    ]
    for trainer in trainers:
        trainer.runner.should_compile = True
    return np.mean([metric(trainer.run().log.reward) for trainer in trainers])


@pytest.mark.parametrize(
    ("algorithm", "expected_returns"),
    [
        ("sarsa", [-139, -71, -69]),
        ("q-learning", [-151, -80, -74]),
        ("expected-sarsa", [-134, -56, -45]),
    ],
)
def test_cliff_interim_returns_match_reference(algorithm, expected_returns):
    settings = {"algorithm": algorithm, "episodes": 100}
    actual = [
        compute_mean_over_seeds(np.mean, 60, "sample:cliff", alpha=value, **settings)
        for value in (0.1, 0.5, 0.9)
    ]
    assert actual == pytest.approx(expected_returns, rel=0.06)


@pytest.mark.parametrize(
    ("maze", "seeds", "settings", "expected_goals", "tolerance"),
    [
        ("blocking", 100, {"steps": 3000, "planning_steps": 10}, 70, 12),
        ("blocking", 40, {"steps": 3000, "planning_steps": 10, "kappa": 1e-4}, 136, 12),
        ("shortcut", 20, {"steps": 6000, "planning_steps": 50}, 288, 25),
        ("shortcut", 20, {"steps": 6000, "planning_steps": 50, "kappa": 1e-3}, 363, 25),
    ],
)
def test_dyna_nonstationary_mazes_match_reference(maze, seeds, settings, expected_goals, tolerance):
    algorithm = "dyna-q-plus" if "kappa" in settings else "dyna-q"
    actual = compute_mean_over_seeds(
        np.sum, seeds, f"sample:{maze}", algorithm=algorithm, alpha=1, **settings
    )
    assert actual == pytest.approx(expected_goals, abs=tolerance)


@pytest.mark.parametrize(
    ("algorithm", "errors"), [("actor-critic", [0, 0, 0.81]), ("reinforce", [0.81] * 3)]
)
def test_policy_gradient_update_matches_manual_calculation(trace_corridor, algorithm, errors):
    # `errors` are gamma^t * TD error. The logit of the selected action changes by
    # 3/4 * alpha * error, and each other logit by -1/4 * alpha * error.
    traced = trace_corridor("r,r,r", algorithm)
    odds = np.exp(0.5 * np.array(errors))
    assert [row[3] for row in traced["policy"][:3]] == pytest.approx(odds / (odds + 3))
    assert "q" not in traced


@pytest.mark.parametrize(
    "settings",
    [*({"algorithm": value} for value in POLICY_GRADIENTS), {"exploration": "ucb"}],
    ids=str,
)
def test_policy_gradient_and_ucb_solve_small_samples(settings):
    for name in SMALL_SAMPLES:
        run = qmaze.train(f"sample:{name}", seed=1, **settings)
        assert run.status == "done" and run.optimal, name
        assert run.task.mdp.is_stochastic or is_shortest(run.problem.maze, run.path), name


@pytest.mark.parametrize(
    "settings",
    [*({"algorithm": value} for value in POLICY_GRADIENTS), {"exploration": "ucb"}],
    ids=str,
)
def test_interpreted_resumed_run_equals_compiled_run(settings):
    settings = settings | {"seed": 5, "episodes": 30}
    compiled, interrupted = (build_trainer("sample:4x3", **settings) for _ in range(2))
    compiled.runner.should_compile = True
    interrupted.runner.loop = partial(interpret_kernel, run_episodes)
    while interrupted.step_count < 101:
        interrupted.run(pause=Pause(steps=101))
    qmaze.save_run(interrupted.build_run(), "q.npy")
    assert qmaze.resume("q.npy").q.tobytes() == compiled.run().q.tobytes()


@pytest.mark.parametrize("algorithm", POLICY_GRADIENTS)
def test_policy_gradient_unavailable_action_has_zero_probability(algorithm):
    transitions = [("s0", "a", "s1", -5, 1), ("s1", "b", "end", -2, 1), ("s1", "c", "end", -9, 1)]
    run = qmaze.train(
        make_mdp_text(transitions, terminal=["end"]), algorithm=algorithm, episodes=300
    )
    assert run.q[0].tolist() == [1, 0, 0] and run.q[1, 0] == 0
    assert run.q[1, 1] > 0.7 and run.q[1].sum() == pytest.approx(1)


def test_policy_table_used_as_q_values_is_rejected(cli):
    assert cli("train sample:diamond --algorithm actor-critic --seed 1 -o p.npy").code == 0
    run = qmaze.load_run("p.npy")
    assert np.load("p.npy")[run.task.mdp.nonterminal_mask].sum(axis=1) == pytest.approx(1)
    assert "action probabilities" in cli("show p.npy").out
    grade = qmaze.check("p.npy")
    assert grade.passed and grade.max_error is None
    for command in (
        "show p.npy --view values",
        "check p.npy --require values",
        "plot p.npy --kind error -o a.png",
        "plot p.npy --y error -o a.png",
        "train sample:diamond --algorithm reinforce --until values -o other.npy",
        "sweep sample:diamond --algorithm reinforce --episodes 5 --record error -o out",
    ):
        result = cli(command)
        assert result.code in (2, 3) and "Q-values" in " ".join(
            (result.out + result.err).split()
        ), command
    assert cli("plot p.npy -o a.svg").code == 0
    text = Path("a.svg").read_text(encoding="utf-8")
    assert "Probability of the" in text and "max Q" not in text and "Q*" not in text
