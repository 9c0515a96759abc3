"""Tests of `Run.predict` on mazes and Gymnasium spaces."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import qmaze


class MatchingEnv(gymnasium.Env):
    """A one-step episode, with reward 1 if the action equals the observation."""

    def __init__(self, space):
        self.observation_space = self.action_space = space

    def reset(self, *, seed=None, options=None):
        self.observation = self.observation_space.sample()
        return self.observation, {}

    def step(self, action):
        return self.observation, float(np.array_equal(action, self.observation)), True, False, {}


class OffsetTableEnv(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(2, start=5), spaces.Discrete(2, start=1)

    def __init__(self):
        self.P = {
            5: {1: [(1.0, 6, 0, True)], 2: [(1.0, 6, 1, True)]},
            6: {1: [(1.0, 6, 0, True)], 2: [(1.0, 6, 0, True)]},
        }

    def reset(self, *, seed=None, options=None):
        self.s = 5
        return self.s, {}

    def step(self, action):
        _, self.s, reward, terminated = self.P[self.s][action][0]
        return self.s, reward, terminated, False, {}


def test_predict_maze_accepts_index_or_cell():
    run = qmaze.solve("S.\n#G\n")
    assert [run.predict(observation) for observation in (0, np.int64(1), (0, 1))] == [3, 1, 1]


@pytest.mark.parametrize("observation", [4, -1, (0, 2), (-1, 0), 0.5, "a", None])
def test_predict_invalid_observation_raises(observation):
    with pytest.raises(qmaze.InputError, match="not an observation"):
        qmaze.solve("S.\n#G\n").predict(observation)


def test_predict_table_with_offset_spaces_returns_environment_action():
    qmaze.save_run(qmaze.solve(OffsetTableEnv()), "q.npy")
    assert qmaze.load_run("q.npy").predict(5) == 2


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([2, 2], start=[1, 5]),
        spaces.Tuple([spaces.Discrete(2), spaces.Discrete(2, start=3)]),
    ],
)
def test_predict_without_model_returns_action_of_environment_space(space):
    run = qmaze.train(MatchingEnv(space), episodes=300, epsilon=1, seed=1, eval_episodes=2)
    qmaze.save_run(run, "q.npy")
    loaded_run = qmaze.load_run("q.npy")
    for observation in (space.sample() for _ in range(10)):
        assert run.predict(observation) in space
        assert np.array_equal(run.predict(observation), observation)
        assert np.array_equal(loaded_run.predict(observation), observation)
