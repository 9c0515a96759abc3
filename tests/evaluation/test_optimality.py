"""Edge cases of the optimality check, and the default discount factor."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import qmaze
from qmaze.evaluation.optimality import evaluate_optimality, is_optimal
from qmaze.solvers.greedy import find_tied_actions
from qmaze.solvers.solution import solve_mdp
from tests.helpers.reference import make_maze_text, make_mdp_text

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "verdict"
LONG_PATH_MAZE, RISKY_LAKE = (
    FIXTURE_DIRECTORY / "long-way.txt",
    FIXTURE_DIRECTORY / "risky-lake.txt",
)


@pytest.mark.parametrize("gamma", ["auto", 0.9])
def test_train_long_stochastic_path_has_short_episodes(gamma):
    for seed in (3, 19):
        run = qmaze.train(LONG_PATH_MAZE, slip=0.1, gamma=gamma, seed=seed)
        assert run.optimal and run.verdict.expected_moves == pytest.approx(72, abs=2)


def test_check_delay_hidden_by_discount_fails(cli):
    # Moving up advances only by a slip of probability 0.05: 20 steps instead of 1 / 0.9.
    Path("m.txt").write_text("S" + "." * 79 + "G")
    q = np.tile([0.0, 0, 0, 1], (81, 1))
    q[0, 0] = 2
    np.save("slow.npy", q)
    grade = cli("check slow.npy --maze m.txt --slip 0.1 --gamma 0.9 --json").json
    assert grade["value"] == pytest.approx(grade["optimal_value"], rel=0.001)
    assert not grade["passed"]
    assert grade["optimal_expected_moves"] == pytest.approx(80 / 0.9)
    assert grade["expected_moves"] == pytest.approx(79 / 0.9 + 20)


def test_auto_gamma_risky_lake_reaches_goal(cli):
    result = cli("solve", [RISKY_LAKE], "--slip 1/3 --json")
    assert result.json["goal_chance"] == pytest.approx(0.79, abs=0.01) and not result.err


@pytest.mark.parametrize("seed", range(6))
def test_auto_gamma_low_goal_probability_reaches_goal(seed):
    # On a bridge between pits, crossing in n steps has probability 0.8 ** n.
    length = 4 + 2 * seed
    run = qmaze.solve(
        make_maze_text(f"..{'H' * length}./S.{'.' * length}G/..{'H' * length}."), slip=0.2
    )
    assert run.verdict.goal_chance >= 0.8 ** (length + 1) and run.verdict.expected_moves < 100


def test_auto_gamma_diamond_keeps_default():
    for slip in (0, 0.2):
        assert qmaze.solve("sample:diamond", slip=slip).settings["gamma"] == 0.9


def test_auto_gamma_long_mdp_episode_increases_gamma():
    # `go` terminates after 50 steps on average; `wait` has a smaller cost per step.
    transitions = [("s0", "go", "end", 100, 0.02), ("s0", "go", "s0", -1, 0.98)]
    transitions += [("s0", "wait", "s0", -0.1, 1)]
    run = qmaze.solve(make_mdp_text(transitions, terminal=["end"]))
    assert run.settings["gamma"] == 0.99 and run.verdict.expected_moves == pytest.approx(50)


def test_solve_goal_avoiding_optimum_warns(cli):
    result = cli("solve", [RISKY_LAKE], "--slip 1/3 --gamma 0.9")
    assert (
        "avoiding the goal is optimal" in result.err
        and "0.0131 (exact solution: 0.0131)" in result.out
    )


def test_solve_long_optimal_episode_warns(cli):
    # `go` risks the pit. `wait` always reaches the goal, but after 10,000 steps on average.
    transitions = [("s0", "go", "end", 1, 0.9), ("s0", "go", "pit", -100, 0.1)]
    transitions += [("s0", "wait", "end", 1, 0.0001), ("s0", "wait", "s0", 0, 0.9999)]
    Path("m.yaml").write_text(
        make_mdp_text(transitions, terminal=["end", "pit"], gamma=0.9) + "pits: [pit]"
    )
    assert "the expected episode length is 10,000 steps" in cli("solve m.yaml").err


def test_evaluate_optimality_rare_suboptimal_start_fails():
    transitions = [(state, "good", "end", 1, 0.5) for state in ("s0", "s1")]
    transitions += [(state, "good", "end", 3, 0.5) for state in ("s0", "s1")]
    transitions += [(state, "bad", "end", 1, 1) for state in ("s0", "s1")]
    problem = qmaze.load_problem(make_mdp_text(transitions, terminal=["end"]))
    start_probabilities, policy = np.zeros(3), np.zeros(3, int)
    start_probabilities[[problem.resolve_state("s0"), problem.resolve_state("s1")]] = 0.999, 0.001
    solution = solve_mdp(replace(problem.source, start_distribution=start_probabilities), 0.9)
    assert is_optimal(solution, policy)
    policy[problem.resolve_state("s1")] = 1
    report = evaluate_optimality(solution, policy)
    assert report.value == pytest.approx(1.999) and not report.optimal


def test_check_taxi_single_path_fails(cli):
    solved = qmaze.solve("gym:Taxi-v4")
    single_path_q = np.zeros_like(solved.q)
    single_path_q[solved.verdict.trajectory.states] = solved.q[solved.verdict.trajectory.states]
    np.save("one.npy", single_path_q)
    grade = cli("check one.npy --maze gym:Taxi-v4 --json").json
    assert solved.optimal and grade["moves"] == grade["optimal_moves"]
    assert not grade["passed"] and grade["first_wrong_turn"] and grade["expected_moves"] is None


def test_check_gamma_mismatch_reports_passing_gamma(cli):
    # Reward 1 now or 1.05 one step later: the first is optimal below gamma 0.952.
    transitions = [
        ("s0", "now", "end", 1, 1),
        ("s0", "later", "s1", 0, 1),
        ("s1", "now", "end", 1.05, 1),
    ]
    Path("m.yaml").write_text(make_mdp_text(transitions, terminal=["end"]))
    cli("solve m.yaml --gamma 0.99")
    grade = cli("check q.npy --maze m.yaml --json").json
    assert (grade["passed"], grade["gamma"], grade["passing_gamma"]) == (False, 0.9, 0.99)


def test_optimality_message_partial_policy_names_scope(cli):
    # Forest management: the optimal policy selects `cut` early, so high ages are never visited.
    transitions = [(f"s{age}", "cut", "s0", min(age, 1), 1) for age in range(30)]
    for age in range(30):
        transitions += [
            (f"s{age}", "wait", "s0", 0, 0.1),
            (f"s{age}", "wait", f"s{min(age + 1, 29)}", 0, 0.9),
        ]
    Path("forest.yaml").write_text(make_mdp_text(transitions))
    assert "is optimal from every state" in cli("solve forest.yaml").out
    early_harvest_q = np.tile([0.0, 1], (30, 1))
    early_harvest_q[1] = 1, 0
    np.save("early_harvest.npy", early_harvest_q)
    assert (
        "within 1% of optimal from the start"
        in cli("path early_harvest.npy --maze forest.yaml").out
    )


def test_solve_slip_reports_exact_optimum_and_duration(cli):
    output = cli("solve sample:diamond --slip 0.2").out
    assert "within 1%" not in output and "The policy is optimal from every state" in output
    assert qmaze.solve("sample:diamond", slip=0.2).cost.train_seconds > 0


def test_path_zero_step_reward_reports_shortest_length(cli):
    Path("m.txt").write_text(make_maze_text("S.G/..."))
    zero_cost_flags = "--gamma 1 --step-reward 0 --goal-reward 1"
    np.save("detour.npy", np.eye(4)[[1, 3, 0, 3, 3, 0]])
    result = cli("path detour.npy --maze m.txt", zero_cost_flags)
    assert "do not penalize length" in result.out and "path is optimal" not in result.out
    assert "has 4 moves" in result.out and "same return has 2" in result.out
    assert cli("solve m.txt --json", zero_cost_flags).json["moves"] == 2
    assert "path length is irrelevant" in cli("train m.txt --seed 1", zero_cost_flags).err


def test_is_optimal_nonuniform_rewards_detects_detour():
    text = {"maze": "S~" + "." * 60 + "~" * 20 + "G\n" + "." * 83, "legend": {"~": {"reward": -2}}}
    task = qmaze.solve(text, gamma=0.5).task
    assert task.solution.shortest_paths is None
    detour = task.solution.policy.copy()
    row = task.solution.trajectory.states[55] // 83
    path_state, detour_state = 83 * row + 50, 83 * (1 - row) + 50
    detour[[path_state, detour_state, detour_state + 1]] = 1 - row, 3, row
    assert is_optimal(task.solution, task.solution.policy) and not is_optimal(task.solution, detour)


def test_train_tiny_alpha_error_names_alpha():
    with pytest.raises(qmaze.InputError, match="With alpha 1e-300, an update is too small"):
        qmaze.train("sample:diamond", alpha=1e-300)


def test_find_tied_actions_unavailable_action_is_excluded():
    q = np.array([[1, 1 - 1e-14, 0.9], [-np.inf, 0, 0]])
    assert find_tied_actions(q).tolist() == [[True, True, False], [False, True, True]]
