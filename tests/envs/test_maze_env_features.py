"""`make_env` with thin walls, pickups, start distributions and stages."""

import pytest

import qmaze

KEY_DOOR_MAZE = "maze: |\n  k.S.D.G\nlegend: {k: {key: red}, D: {door: red}}\n"


def test_env_render_shows_thin_walls_and_pickups():
    drawing = "+--+--+\n|S |G |\n+  +  +\n|     |\n+--+--+\n"
    env = qmaze.make_env(drawing, render_mode="ansi")
    env.reset()
    env.step(1)
    assert env.render() == drawing.replace("|     |", "|@    |")
    env = qmaze.make_env(KEY_DOOR_MAZE, render_mode="ansi")
    env.reset()
    assert [env.step(action)[0] for action in (2, 2, 3)] == [1, 7, 8]
    assert env.render() == ".@S.D.G\n"


def test_env_max_episode_steps_truncates():
    env = qmaze.make_env("S.G\n", max_episode_steps=2)
    env.reset()
    assert [env.step(0)[3] for _ in range(2)] == [False, True]


def test_env_reset_samples_start_distribution():
    env = qmaze.make_env("gym:Taxi-v4")
    starts = {env.reset(seed=seed)[0] for seed in range(60)}
    assert len(starts) > 40 and env.initial_state_distrib[list(starts)] == pytest.approx(1 / 300)


def test_env_stage_changes_between_episodes():
    env = qmaze.make_env({"maze": "S.G", "changes": [{"step": 2, "maze": ["GS."]}]})
    assert env.reset()[0] == 0
    assert [env.step(action)[0] for action in (0, 0, 3, 3)] == [0, 0, 1, 2]
    assert (env.reset()[0], env.step(2)[2]) == (1, True)
