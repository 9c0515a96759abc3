# Cells with a large negative reward, and stochastic transitions.
maze: |
  S.~.G
  ..~..
  .....
legend:
  "~": {reward: -100}
settings: {gamma: 1, goal_reward: 1, slip: 0.2, slip_to: any}
