# Q-learning with introductory hyperparameters, for small mazes such as sample:diamond.
algorithm: q-learning
episodes: 1000
max_steps: none
starts: fixed
alpha: 0.1
alpha_decay: 1
gamma: 0.9
epsilon: 0.9
epsilon_decay: 1
q_init: 0
step_reward: -1
goal_reward: 100
