"""`qmaze.evaluate` and `qmaze evaluate`."""

import sys

import gymnasium
import numpy as np
import pytest
from scipy import stats

import qmaze
from tests.helpers import blackjack

COIN_FLIP = "state,action,next_state,probability,reward\na,go,win,0.5,1\na,go,loss,0.5,-1\n"


def compute_success_probability(policy, step_limit):
    """Return FrozenLake's probability of the goal within `step_limit`, from Gymnasium's table."""
    table, values = gymnasium.make("FrozenLake-v1").unwrapped.P, np.zeros(16)
    for _ in range(step_limit):
        values = [
            sum(
                p * (reward + (not terminated) * values[next_state])
                for p, next_state, reward, terminated in table[s][action]
            )
            for s, action in enumerate(policy)
        ]
    return values[0]


def test_evaluate_frozenlake_optimal_policy_scores_0_740_under_time_limit(cli):
    cli("solve gym:FrozenLake-v1")
    policy = np.load("q.npy").argmax(axis=1)
    assert compute_success_probability(policy, 100) == pytest.approx(0.740, abs=5e-4)
    result = cli("evaluate q.npy --episodes 100000 --seed 1 --json").json
    assert result["mean_return"] == result["success_rate"] == pytest.approx(0.740, abs=0.004)
    assert result["std_return"] == pytest.approx((0.74 * 0.26) ** 0.5, abs=0.003)
    assert (result["episodes"], result["max_steps"]) == (100_000, 100)


def test_evaluate_environment_object_applies_lower_of_two_limits():
    run = qmaze.solve(gymnasium.make("FrozenLake-v1", max_episode_steps=30))
    assert qmaze.evaluate(run, max_steps=500).max_steps == 30
    result = qmaze.evaluate(run, episodes=2000, max_steps=20, seed=1)
    assert result.return_low < compute_success_probability(run.policy, 20) < result.return_high


def test_evaluate_deterministic_maze_returns_path_statistics():
    result = qmaze.evaluate(qmaze.solve("sample:diamond", step_reward=-0.1), episodes=7)
    assert result.mean_return == pytest.approx(99.3) == result.return_low == result.return_high
    assert (result.std_return, result.mean_length, result.success_rate) == (0, 8, 1)


def test_evaluate_two_outcomes_matches_student_interval():
    result = qmaze.evaluate(qmaze.solve(COIN_FLIP), episodes=20, seed=1)
    win_count = round(10 * (result.mean_return + 1))
    returns = [1] * win_count + [-1] * (20 - win_count)
    assert 0 < win_count < 20 and result.std_return == pytest.approx(np.std(returns))
    interval = stats.ttest_1samp(returns, 0).confidence_interval()
    assert (result.return_low, result.return_high) == pytest.approx(interval)


def test_evaluate_reported_seed_repeats_result():
    run = qmaze.solve("sample:diamond", slip=0.3)
    result = qmaze.evaluate(run)
    assert qmaze.evaluate(run, seed=result.seed) == result
    assert qmaze.evaluate(run, seed=1).mean_return != qmaze.evaluate(run, seed=2).mean_return


def test_evaluate_looping_bare_table_is_truncated():
    result = qmaze.evaluate(np.zeros((25, 4)), "sample:diamond", episodes=1)
    assert (result.mean_return, result.success_rate, result.truncated) == (-1000, 0, 1)
    assert result.return_low is result.return_high is None


def test_evaluate_without_goal_has_no_success_rate():
    result = qmaze.evaluate(qmaze.solve("sample:gridworld"), episodes=2, max_steps=50)
    assert (result.success_rate, result.mean_length) == (None, 50)


def test_evaluate_policy_gradient_run_follows_most_probable_action():
    run = qmaze.train("sample:diamond", algorithm="actor-critic", seed=1)
    assert qmaze.evaluate(run, episodes=2).mean_length == run.moves


def test_evaluate_saved_blackjack_run_matches_exact_return(cli):
    cli("train gym:Blackjack-v1 --episodes 500 --eval-episodes 2 --seed 1")
    result = qmaze.evaluate("q.npy", episodes=2000, seed=1)
    assert result.return_low < blackjack.compute_mean_return(np.load("q.npy")) < result.return_high
    assert result.success_rate is None


@pytest.mark.parametrize("class_name", ["BlackjackEnv", "FrozenLakeEnv"])
def test_evaluate_environment_named_only_by_file_runs_no_code(cli, write, class_name):
    entry_point = f"gymnasium.envs.toy_text:{class_name}"
    write("games.py", f"import gymnasium\ngymnasium.register('Game', {entry_point!r})")
    cli("train gym:games:Game --episodes 10 --eval-episodes 2")
    del sys.modules["games"], gymnasium.registry["Game"]
    assert "never runs code" in " ".join(cli("evaluate q.npy --video v.gif").err.split())
    assert "games" not in sys.modules
    assert cli("evaluate q.npy --maze gym:games:Game").code == 0
    del sys.modules["games"], gymnasium.registry["Game"]


def test_train_eval_episodes_with_exact_model_reports_greedy_return(cli):
    command = "train gym:Taxi-v4 --eval-episodes 100 --seed 1"
    result = cli(command, "--json").json
    assert result["optimal"] and result["eval_episodes"] == 100
    assert result["greedy_return_low"] < 7.93 < result["greedy_return_high"]  # the known optimum
    assert "100 evaluation episodes" in " ".join(cli(command).out.split())


def test_evaluate_command_prints_mean_and_standard_deviation(cli):
    cli("solve sample:diamond")
    output = cli("evaluate q.npy").out
    assert "93 +/- 0 (undiscounted" in output and "100% reached a goal" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--episodes 0", "--episodes must be an integer from 1"),
        ("--max-steps 0", "--max-steps must be"),
        ("--seed -1", "--seed must be"),
        ("--video out.mp4", "must end in .gif"),
    ],
)
def test_evaluate_command_invalid_option_exits_with_error(cli, arguments, message):
    cli("solve sample:diamond")
    result = cli("evaluate q.npy", arguments)
    assert result.code == 2 and message in result.err
