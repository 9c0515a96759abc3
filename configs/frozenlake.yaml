# For sample:frozenlake and sample:frozenlake-8x8, with the maps and dynamics of Gymnasium's FrozenLake.
gamma: 0.99
slip: 2/3
step_reward: 0
goal_reward: 1
pit_reward: 0
