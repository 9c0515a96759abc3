# Example 6.6 of Sutton & Barto. Q-learning finds the shortest path, along the cliff, and falls
# off as it explores. SARSA learns a longer, safer path, with a higher training return.
mazes: [sample:cliff]
seeds: 100
vary:
  algorithm: [q-learning, sarsa]

episodes: 500
alpha: 0.5
epsilon: 0.1
q_init: 0
gamma: 1
step_reward: -1
goal_reward: -1
cliff_reward: -100
