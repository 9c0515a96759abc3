# Collecting all the food terminates the episode.
maze: |
  f.Sff
legend:
  f: food
settings: {gamma: 1, goal_reward: -1}
