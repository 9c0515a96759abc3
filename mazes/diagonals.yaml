# Eight actions. A diagonal move cannot cut a corner. Try --diagonal-cost 1.41421356.
maze: |
  S...
  .#..
  ...G
settings: {gamma: 1, goal_reward: -1, moves: 8}
