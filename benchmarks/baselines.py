"""Run bettermdptools on qmaze's transition table."""

import contextlib
import io

ALPHA, GAMMA = 0.1, 0.9


class TabularEnv:
    """A minimal environment for bettermdptools, so that stepping adds little overhead."""

    def __init__(self, mdp):
        self.start, self.steps = mdp.start, 0
        self.next_state = mdp.next_state[:, :, 0].tolist()
        self.reward, self.is_nonterminal = (
            mdp.reward[:, :, 0].tolist(),
            mdp.nonterminal_mask.tolist(),
        )

    def reset(self, seed=None):
        self.state = self.start
        return self.state, {}

    def step(self, action):
        reward = self.reward[self.state][action]
        self.state = self.next_state[self.state][action]
        self.steps += 1
        return self.state, reward, not self.is_nonterminal[self.state], False, {}


def run_bettermdptools(mdp, algorithm, epsilon, episodes):
    """Run bettermdptools' `q_learning` or `sarsa`, and return the number of steps."""
    from bettermdptools.algorithms.rl import RL

    environment = TabularEnv(mdp)
    schedules = {
        "init_alpha": ALPHA,
        "min_alpha": ALPHA,
        "init_epsilon": epsilon,
        "min_epsilon": epsilon,
    }
    with contextlib.redirect_stderr(io.StringIO()):
        train = getattr(RL(environment), algorithm.replace("-", "_"))
        train(mdp.state_count, mdp.action_count, gamma=GAMMA, n_episodes=episodes, **schedules)
    return environment.steps
