"""Every setting, legend entry and key is either used or reported."""

import json
import logging

import numpy as np
import pytest

import qmaze
from qmaze.errors import InputError
from qmaze.plotting.baseline import compute_optimal_baseline, load_sweep_task

# Two moves: one step, and then the goal.
WORLD = "maze: |\n  S.G\nsettings: {gamma: 0.5, slip: 0.2, slip_to: stay}\n"


def test_solve_auto_setting_overrides_world_setting(write, cli):
    write("world.yaml", WORLD)
    write("auto.yaml", "gamma: auto\nslip: auto\nslip_to: auto\n")
    for run in (
        qmaze.solve("world.yaml", gamma="auto", slip="auto", slip_to="auto"),
        qmaze.train("world.yaml", "auto.yaml", seed=1),
    ):
        qmaze.save_run(run, "q.npy")
        for checked_run in (run, qmaze.load_run("q.npy")):
            assert checked_run.verdict.optimal_value == pytest.approx(-1 + 0.9 * 100)
            assert "slip_to" not in checked_run.task.settings
    assert qmaze.resume("q.npy", gamma="auto", episodes=1).task.gamma == 0.9
    assert qmaze.solve("world.yaml", gamma=None).task.gamma == 0.5
    assert "gamma 0.9*" in cli("train world.yaml --gamma auto").out


def test_sweep_auto_gamma_overrides_world_gamma(write):
    sweep = qmaze.sweep(write("world.yaml", WORLD), vary={"gamma": ["auto", 0.7]}, seeds=1, jobs=1)
    assert sorted(summary.settings["gamma"] for summary in sweep.summaries) == [0.7, 0.9]


def test_solve_auto_gamma_uses_mdp_file_gamma():
    problem = {"gamma": 0.5, "start": "a", "transitions": [{"from": "a", "action": 0, "to": "a"}]}
    assert qmaze.solve(problem, gamma="auto", slip="auto").task.gamma == 0.5


def test_path_explicit_world_overrides_saved_settings(write, cli):
    qmaze.save_run(qmaze.solve("S.G\n", gamma=0.9), "q.npy")
    write("world.yaml", "maze: |\n  S.G\nsettings: {gamma: 0.5}\n")
    report = json.loads(cli("path q.npy --maze world.yaml --json").out)
    assert report["optimal_value"] == -1 + 0.5 * 100


@pytest.mark.parametrize("command", ["train", "solve", "trace", "sweep --seeds 1 -j 1 -o out"])
def test_cli_inapplicable_setting_logs_note(command, write, cli):
    write("maze.txt", "S.G\n")
    notes = cli(command, "maze.txt --diagonal-cost 2 --gusts 0.5 --slip 0.1").err
    assert "diagonal_cost is not used" in notes
    assert "gusts is not used" in notes
    assert "slip is" not in notes


def test_solve_unused_goal_reward_logs_note(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("qmaze"), "handlers", [caplog.handler])
    qmaze.solve({"maze": "S.$", "legend": {"$": "goal:5"}}, goal_reward=7)
    assert "goal_reward is not used" in caplog.text


def test_legend_number_wildcard_with_extra_key_raises():
    world = {"maze": "S 0 5", "legend": {"number": {"kind": "exit", "when": "leave"}}}
    with pytest.raises(InputError, match="takes only a kind"):
        qmaze.load_problem(world)


def test_world_change_unmarked_goal_keeps_reward():
    world = {"maze": "S.$", "legend": {"$": "goal:5"}, "changes": [{"step": 9, "maze": "..."}]}
    assert qmaze.solve(world, gamma=1).verdict.optimal_value == -1 + 5


def test_load_problem_legend_with_maze_object_raises():
    with pytest.raises(InputError, match="legend"):
        qmaze.load_problem(qmaze.generate(3, 3, seed=1), legend="#=free")


def test_csv_undefined_next_state_not_done_raises(write):
    write("hops.csv", "state,action,next_state,done\nhall,go,prch,0\nporch,go,out,1\n")
    with pytest.raises(InputError, match=r"line 2: 'prch' has no rows.*Did you mean porch"):
        qmaze.load_problem("hops.csv")


def test_csv_inferred_terminals_are_logged(write, cli):
    write("hops.csv", "state,action,next_state\nhall,go,cellar\nporch,go,out\n")
    assert "'cellar', 'out'" in cli("solve hops.csv --json").err


def test_check_pandas_split_table_passes(write):
    maze = write("maze.txt", "S.G\n")
    table = {"columns": ["right", "left", "up", "down"], "index": [1, 0]}
    write("q.json", json.dumps(table | {"data": [[100, 0, 0, 0], [89, 0, 0, 0]]}))
    assert qmaze.check("q.json", maze).passed
    q = qmaze.solve(maze).q
    write("plain.json", json.dumps({"columns": [0, 1, 2, 3], "data": np.round(q, 9).tolist()}))
    assert qmaze.check("plain.json", maze, require="values", gamma=0.9).passed


def test_sweep_baseline_with_auto_setting_uses_resolved_task(write):
    world = write("world.yaml", "maze: |\n  S.\n  .G\nsettings: {moves: 8}\n")
    sweep = qmaze.sweep(world, moves="auto", episodes=2, seeds=1, jobs=1)
    (summary,) = sweep.summaries
    baseline = compute_optimal_baseline(load_sweep_task(sweep, summary), summary.settings)
    assert baseline.episode_length == 2
