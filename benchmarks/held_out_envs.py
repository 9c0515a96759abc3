"""Environments that were not used to choose the defaults. None has a reward threshold.

Each has a hand-written `get_reference_action`, which reads the true state.
"""

from functools import partial

import gymnasium
import numpy as np
from gymnasium import spaces


class HeldOutEnv(gymnasium.Env):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.sample_start()
        return self.get_observation(), {}

    def step(self, action):
        reward, terminated = self.apply_action(action)
        return self.get_observation(), reward, bool(terminated), False, {}


class Reach(HeldOutEnv):
    """A point crosses the unit square to a corner. The third component is constant."""

    action_space = spaces.Discrete(4)
    observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float64)
    MOVES = 0.05 * np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])

    def __init__(self, goal_reward, scale=1.0, offset=0.0):
        self.goal_reward, self.scale, self.offset = goal_reward, np.array(scale), offset

    def sample_start(self):
        return self.np_random.uniform(0, 0.2, 2)

    def get_observation(self):
        return np.append(self.state, 0) * self.scale + self.offset

    def apply_action(self, action):
        self.state = (self.state + self.MOVES[action]).clip(0, 1)
        is_goal = self.state.min() > 0.85
        return self.goal_reward * float(is_goal), is_goal

    def get_reference_action(self):
        return int(self.state.argmin())


class Catch(HeldOutEnv):
    """A paddle moves under a falling ball. The state is paddle x, ball x and ball y, in pixels."""

    action_space = spaces.Discrete(3, start=-1)
    observation_space = spaces.Box(0, 640, (3,), np.float64)

    def sample_start(self):
        return np.array([320, self.np_random.uniform(0, 640), 480])

    def get_observation(self):
        return self.state.copy()

    def apply_action(self, action):
        self.state = (self.state + np.array([32 * action, 0, -24])).clip(0, 640)
        paddle_x, ball_x, ball_y = self.state
        return (0.0 if ball_y else 1e5 * (abs(paddle_x - ball_x) < 48)), not ball_y

    def get_reference_action(self):
        return int(np.clip(round((self.state[1] - self.state[0]) / 32), -1, 1))


class Thermostat(HeldOutEnv):
    """A heater holds a noisy room at 294 K. Costs are about 1e-6; no state is terminal."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(0, 1e4, (1,), np.float32)

    def sample_start(self):
        return self.np_random.uniform(291, 297)

    def get_observation(self):
        return np.float32([self.state])

    def apply_action(self, action):
        self.state += 0.6 * action - 0.03 * (self.state - 284) + self.np_random.normal(0, 0.05)
        return -1e-6 * abs(self.state - 294), False

    def get_reference_action(self):
        return int(self.state < 294)


class KeyCorridor(HeldOutEnv):
    """The key is at the left end of a 1 mm corridor, and the door at the right end."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        {"has_key": spaces.Discrete(2), "position": spaces.Box(0, 1e-3, (1,), np.float64)}
    )

    def sample_start(self):
        return 0, self.np_random.uniform(0.4, 0.6)

    def get_observation(self):
        return {"has_key": self.state[0], "position": np.array([self.state[1] * 1e-3])}

    def apply_action(self, action):
        position = min(max(self.state[1] + (0.05 if action else -0.05), 0), 1)
        self.state = int(self.state[0] or position == 0), position
        is_goal = self.state == (1, 1)
        return 0.01 * is_goal, is_goal

    def get_reference_action(self):
        return self.state[0]


HELD_OUT_ENVS = {
    "Reach, sparse reward": partial(Reach, 1.0),
    "Reach, reward 1e-7, scales 1e-5 and 1e7": partial(Reach, 1e-7, [1e-5, 1e7, 1], 1e4),
    "Catch, reward 1e5, pixels": Catch,
    "Thermostat, costs of 1e-6, kelvins": Thermostat,
    "KeyCorridor, sparse reward, Dict observations": KeyCorridor,
}


def make_held_out_env(name):
    return gymnasium.wrappers.TimeLimit(HELD_OUT_ENVS[name](), 200)
