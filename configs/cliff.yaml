# For sample:cliff: cliff walking, example 6.6 of Sutton & Barto. Try it with --algorithm sarsa.
episodes: 500
alpha: 0.5
epsilon: 0.1
q_init: 0
gamma: 1
step_reward: -1
goal_reward: -1
cliff_reward: -100
