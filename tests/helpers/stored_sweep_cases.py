"""The sweeps in fixtures/v2-sweeps. qmaze 0.2.0 wrote each with `run_case(name, name, 3)`."""

import gymnasium
import numpy as np

import qmaze


class Corridor(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(4), gymnasium.spaces.Discrete(2)

    def __init__(self, step_reward=-1.0):
        self.step_reward = step_reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        self.state = max(self.state + 2 * int(action) - 1, 0)
        return self.state, self.step_reward, self.state == 3, False, {}


def make_rule(step_size=0.5):
    @qmaze.rule
    def fixed_step(agent, state, action, reward, next_state):
        target = reward + agent.gamma * agent.q[next_state].max()
        agent.q[state, action] += step_size * (target - agent.q[state, action])

    return fixed_step


WORLD = {
    "grid": "S.aP\n.k.D\nx..G",
    "legend": {
        "a": {"reward": -2},
        "x": {"kind": "pit", "reward": -3, "when": "leave"},
        "k": {"key": "red"},
        "D": {"door": "red"},
        "P": {"to": [1, 0]},
    },
    "wind": [0, 0, 1, 0],
}
TRANSITIONS = np.array([[[0.5, 0.5], [0, 1]], [[1, 0], [0, 1]]])
REWARDS = np.array([[-1.0, -2.0], [0, 0]])
CASES = {
    "maze": {"problem": "S..#\n.#..\n...G\n", "slip": 0.1},
    "world": {"problem": WORLD},
    "mdp": {"problem": (TRANSITIONS, REWARDS), "gamma": 0.9},
    "gym-table": {"problem": "gym:FrozenLake-v1"},
    "gym-name": {"problem": "gym:Blackjack-v1"},
    "gym-object": {"problem": Corridor()},
    "rule": {"problem": "sample:diamond", "algorithm": make_rule()},
}


def run_case(name, output_directory, seed_count, **overrides):
    settings = CASES[name] | overrides
    problem = settings.pop("problem")
    return qmaze.sweep(
        [problem], output=output_directory, seeds=seed_count, episodes=5, jobs=1, **settings
    )
