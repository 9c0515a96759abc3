"""The optimal policy's expected episode return and length, compared with hand arithmetic."""

import pytest

import qmaze
from qmaze.plotting.baseline import compute_optimal_baseline, load_sweep_task
from tests.helpers.figures import U_MAZE

COIN_TOSS = """
gamma: 0.5
start: a
terminal: [end]
transitions:
  - {from: a, action: toss, to: a, reward: -1, probability: 0.75}
  - {from: a, action: toss, to: end, reward: 8, probability: 0.25}
"""


@pytest.mark.parametrize(
    ("problem", "settings", "episode_return", "episode_length"),
    [
        # Four starts return 97, 98, 99 and 100 in 4, 3, 2 and 1 steps. The fifth has no path.
        (U_MAZE, {"starts": "random", "max_steps": 200}, (394 - 200) / 5, (10 + 200) / 5),
        # Truncated after two steps: -2, -2, 99, 100 and -2.
        (U_MAZE, {"starts": "random", "max_steps": 2}, 193 / 5, 9 / 5),
        (U_MAZE, {"starts": "random", "algorithm": "explore-sweep"}, 97, 4),
        # The expected length is four steps, of which three have reward -1.
        (COIN_TOSS, {"max_steps": None}, 5, 4),
        (COIN_TOSS, {"max_steps": 10_000}, 5, 4),
        (COIN_TOSS, {"max_steps": 10**9}, 5, 4),
        # A step has expected reward 1.25, and a second step has probability 0.75.
        (COIN_TOSS, {"max_steps": 2}, 1.25 * 1.75, 1.75),
        # Half of all steps slip into the boundary.
        ("SG\n", {"slip": 0.5}, 99, 2),
    ],
)
def test_optimal_baseline_matches_hand_values(problem, settings, episode_return, episode_length):
    task = qmaze.solve(problem, **{key: settings[key] for key in settings.keys() & {"slip"}}).task
    baseline = compute_optimal_baseline(task, {"algorithm": "q-learning"} | settings)
    assert baseline[:2] == pytest.approx((episode_return, episode_length))


def test_load_sweep_task_uses_settings_of_sweep_over_world_file(write):
    world = write("world.yaml", "maze: |\n  S.\n  .G\nsettings: {moves: 8}\n")
    sweep = qmaze.sweep(world, moves="auto", episodes=2, seeds=1, jobs=1)
    (summary,) = sweep.summaries
    baseline = compute_optimal_baseline(load_sweep_task(sweep, summary), summary.settings)
    assert baseline.episode_length == 2


def test_load_sweep_task_loads_registered_environment_but_imports_no_module(write, monkeypatch):
    sweep = qmaze.sweep("gym:CliffWalking-v1", episodes=1, seeds=1, jobs=1)
    (summary,) = sweep.summaries
    assert load_sweep_task(sweep, summary).mdp.state_count == 48
    write("named_module.py", "raise SystemExit('imported')")
    monkeypatch.syspath_prepend(".")
    name = "gym:named_module:CliffWalking-v1"
    assert load_sweep_task(sweep._replace(mazes=[name]), summary._replace(maze=name)) is None
