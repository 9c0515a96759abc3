"""Q-learning as a custom update rule, written with NumPy."""

import numpy as np

import qmaze


@qmaze.rule
def update_q_value(agent, state, action, reward, next_state):
    target = reward + agent.gamma * np.max(agent.q[next_state])
    agent.q[state, action] += agent.alpha * (target - agent.q[state, action])
