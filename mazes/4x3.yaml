# The world of Russell & Norvig. Terminal rewards are +1 and -1, plus the step reward.
maze: |
  ...G
  .#.H
  S...
settings: {gamma: 1, slip: 0.2, step_reward: -0.04, goal_reward: 0.96, pit_reward: -1.04}
