"""Warm starts: `train --initial-table` and `initial_table=`."""

from pathlib import Path

import numpy as np
import pytest

import qmaze
from qmaze.training.snapshots import replay_training
from tests.helpers.reference import make_mdp_text

# The wall at (0, 1) forces a detour of 6 steps; without it, the path has 2.
DETOUR_MAZE = "S#G\n.#.\n...\n"
SHORTCUT_MAZE = "S.G\n.#.\n...\n"
ONE_GREEDY_STEP = {"steps": 1, "epsilon": 0, "alpha": 1e-12, "q_init": 7}


@pytest.mark.parametrize("algorithm", ["q-learning", "double-q", "dyna-q"])
def test_train_from_converged_table_is_optimal_in_first_episode(algorithm):
    converged = qmaze.train("sample:diamond", seed=1)
    settings = {"algorithm": algorithm, "episodes": 1, "epsilon": 0, "seed": 1}
    run = qmaze.train("sample:diamond", initial_table=converged, **settings)
    assert run.log.steps.tolist() == [8]
    assert run.q == pytest.approx(converged.q)


@pytest.mark.parametrize(
    ("old_maze", "new_maze", "expected_moves"),
    [(DETOUR_MAZE, SHORTCUT_MAZE, 2), (SHORTCUT_MAZE, DETOUR_MAZE, 6)],
)
@pytest.mark.parametrize("is_bare_array", [False, True])
def test_train_from_earlier_maze_finds_new_path(old_maze, new_maze, expected_moves, is_bare_array):
    old_run = qmaze.train(old_maze, seed=1)
    run = qmaze.train(new_maze, initial_table=old_run.q if is_bare_array else old_run, seed=1)
    assert (run.status, run.moves) == ("done", expected_moves)


def test_initial_table_former_wall_gets_q_init_and_new_terminal_gets_zero():
    old_run = qmaze.train(DETOUR_MAZE, seed=1)
    q = qmaze.train("S..\n.#G\n...\n", initial_table=old_run, **ONE_GREEDY_STEP).q
    assert q[[1, 2]].tolist() == [[7] * 4] * 2
    assert q[5].tolist() == [0] * 4
    assert q[6].tolist() == old_run.q[6].tolist()


def test_initial_table_sparse_dict_fills_missing_states_with_q_init():
    q = qmaze.train("S..G\n", initial_table={(0, 0): [1, 2, 3, 4]}, **ONE_GREEDY_STEP).q
    assert q == pytest.approx(np.array([[1, 2, 3, 4], [7] * 4, [7] * 4, [0] * 4]))


def test_initial_table_reordered_mdp_aligns_by_name():
    transitions = [("s0", "a", "s1", 0, 1), ("s0", "b", "end", 1, 1), ("s1", "a", "end", 8, 1)]
    old_run = qmaze.solve(make_mdp_text(transitions, terminal=["end"], gamma=0.5))
    reordered = make_mdp_text(
        [transitions[1], transitions[2], transitions[0]], "s0", ["end"], gamma=0.5
    )
    run = qmaze.train(reordered, initial_table=old_run, **ONE_GREEDY_STEP)
    assert run.task.mdp.action_names == ("b", "a")
    assert run.q == pytest.approx(qmaze.solve(reordered).q)


def test_warm_start_saved_run_resumes_and_replays_without_source_file():
    np.save("initial.npy", np.random.default_rng(1).random((9, 4)))
    settings = {"initial_table": "initial.npy", "seed": 1}
    uninterrupted = qmaze.train(DETOUR_MAZE, episodes=6, **settings)
    qmaze.save_run(qmaze.train(DETOUR_MAZE, episodes=3, **settings), "half.npy")
    Path("initial.npy").unlink()
    resumed = qmaze.resume("half.npy", episodes=3)
    assert resumed.q.tobytes() == uninterrupted.q.tobytes()
    assert len(list(replay_training(resumed, "run", "episodes", [2, 6]))) == 2


def test_initial_table_without_transition_table_is_used():
    pytest.importorskip("gymnasium")
    settings = {"eval_episodes": 2, "seed": 1}
    old_run = qmaze.train("gym:Blackjack-v1", episodes=200, **settings)
    run = qmaze.train("gym:Blackjack-v1", initial_table=old_run, **settings | ONE_GREEDY_STEP)
    assert old_run.q.any() and run.q == pytest.approx(old_run.q, abs=1e-9)


def test_train_command_initial_table_file_is_not_overwritten(cli):
    assert cli("train sample:diamond --seed 1").code == 0
    contents = Path("q.npy").read_bytes()
    result = cli("train sample:diamond --initial-table q.npy --episodes 1 --epsilon 0 --json")
    assert (result.code, result.json["steps"]) == (0, 8)
    assert contents in [path.read_bytes() for path in Path().glob("q*.npy")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sample:diamond --initial-table bare.npy --algorithm dqn", "does not use initial_table"),
        ("sample:diamond --initial-table bare.npy --algorithm reinforce", "q-learning"),
        ("sample:cliff --initial-table bare.npy", "has shape (25, 4)"),
        ("sample:diamond --initial-table infinite.npy", "+inf"),
        ("--resume bare.npy --initial-table bare.npy", "Keep one"),
        ("--resume bare.npy", "--initial-table bare.npy"),
        ("--resume bare.csv", "--initial-table bare.csv"),
    ],
)
def test_train_command_invalid_warm_start_names_cause(cli, arguments, message):
    np.save("bare.npy", np.zeros((25, 4)))
    np.savetxt("bare.csv", np.zeros((25, 4)), delimiter=",")
    np.save("infinite.npy", np.full((25, 4), np.inf))
    result = cli("train", arguments)
    assert result.code == 2 and message in " ".join(result.err.split())
    assert "--maze" not in result.err


def test_initial_table_transposed_maze_or_policy_raises():
    with pytest.raises(qmaze.InputError, match="2x3 maze"):
        qmaze.train("S.\n..\n.G\n", initial_table=qmaze.train("S..\n..G\n"))
    policy_run = qmaze.train(DETOUR_MAZE, algorithm="actor-critic", episodes=1)
    with pytest.raises(qmaze.InputError, match="needs Q-values"):
        qmaze.train(DETOUR_MAZE, initial_table=policy_run)
