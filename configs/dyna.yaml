# For sample:dyna: the Dyna maze, example 8.1 of Sutton & Barto. Try --planning-steps 0 and 50.
algorithm: dyna-q
planning_steps: 5
episodes: 50
alpha: 0.1
epsilon: 0.1
q_init: 0
gamma: 0.95
step_reward: 0
goal_reward: 1
