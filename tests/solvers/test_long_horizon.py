"""Problems whose expected episode length, or 1 / (1 - gamma), is 1e6 steps or more."""

import numpy as np
import pytest

import qmaze
from qmaze.solvers import policy_evaluation

HEADER = "state,action,next_state,probability,reward\n"
OPEN_GRID = "S....\n.....\n.....\n.....\n....G\n"


def write_machine(write, cheap_reward=5e9, step_reward=1, exit_probability=1e-10):
    """Write an MDP with two initial actions to machine.csv, and return the file name.

    The undiscounted return is step_reward / exit_probability for action `sturdy`, and
    cheap_reward for action `cheap`.
    """
    rows = (
        f"new,cheap,worn,1,{cheap_reward}\nnew,sturdy,ok,1,0\nworn,stop,dead,1,0\n"
        f"ok,run,ok,{1 - exit_probability!r},{step_reward}\n"
        f"ok,run,dead,{exit_probability},{step_reward}\n"
    )
    return write("machine.csv", HEADER + rows)


@pytest.mark.parametrize(
    ("cheap_reward", "step_reward", "gamma", "expected"),
    [(5e9, 1, 1, 1e10), (-5e10, -1, 1, -1e10), (-5e9, -1, 1, -5e9), (4e9, 1, 1 - 1e-10, 5e9)],
)
def test_solve_long_horizon_returns_geometric_sum(
    write, cheap_reward, step_reward, gamma, expected
):
    run = qmaze.solve(write_machine(write, cheap_reward, step_reward), gamma=gamma)
    assert run.optimal and run.verdict.value == pytest.approx(expected, rel=1e-6)


def test_solve_tiny_advantage_per_step_is_taken(write):
    rows = "ok,stop,dead,1,9.5e9\nok,run,ok,0.9999999999,1\nok,run,dead,1e-10,1\n"
    run = qmaze.solve(write("m.csv", HEADER + rows), gamma=1)
    assert run.verdict.optimal_value == pytest.approx(1e10)
    assert run.verdict.expected_moves == pytest.approx(1e10)


def test_solve_open_grid_with_step_reward_returns_exact_value(write):
    run = qmaze.solve(write("m.txt", OPEN_GRID), gamma=1, step_reward=0.1, slip=0.1, slip_to="any")
    assert run.optimal and run.verdict.value == pytest.approx(7_235_141_592, rel=1e-9)


def test_check_long_horizon_passes_only_optimal_policy(cli, write):
    table = qmaze.solve(write_machine(write), gamma=1).q.copy()
    for first_row, expected_code in (([0, 1], 0), ([1, 0], 3)):
        table[0, :2] = first_row
        np.save("table.npy", table)
        assert cli("check table.npy --maze machine.csv --gamma 1").code == expected_code


@pytest.mark.parametrize(
    "command",
    ["solve", "train", "sweep -o results", "check table.npy --maze", "path table.npy --maze"],
)
def test_command_unresolvable_horizon_exits_3_without_verdict(cli, write, command):
    np.save("table.npy", qmaze.solve(write_machine(write), gamma=0.5).q)
    result = cli(command, write_machine(write, exit_probability=1e-14), "--gamma 1")
    assert result.code == 3 and "did not converge" in result.err
    assert "optimal" not in result.out


@pytest.mark.parametrize("step_reward", [1, -1])
def test_solve_long_horizon_above_state_limit_exits_3(cli, write, monkeypatch, step_reward):
    monkeypatch.setattr(policy_evaluation, "MAX_ELIMINATION_STATES", 0)
    result = cli("solve", write_machine(write, -5e10, step_reward), "--gamma 1")
    assert result.code == 3 and "did not converge" in result.err


def test_solve_moderate_horizon_above_state_limit_converges(write, monkeypatch):
    monkeypatch.setattr(policy_evaluation, "MAX_ELIMINATION_STATES", 0)
    run = qmaze.solve(write_machine(write, 1, exit_probability=2e-8), gamma=1)
    assert run.verdict.optimal_value == pytest.approx(5e7, rel=1e-7)


def test_evaluate_policy_transient_state_before_costly_cycle_is_negative_infinity():
    # At slip 1 the start moves down with probability 1/2, into a cell whose action always collides.
    solution = qmaze.solve("S..H\n.#..\nC..G\n", gamma=1, slip=1).task.solution
    policy = np.array([2, 1, 2, 2, 1, 2, 1, 1, 0, 0, 0, 1])
    assert solution.evaluate_policy(policy, solution.mdp.start_mask).values[0] == -np.inf
