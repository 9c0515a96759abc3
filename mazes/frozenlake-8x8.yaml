# The map and dynamics of Gymnasium's FrozenLake.
maze: |
  SFFFFFFF
  FFFFFFFF
  FFFHFFFF
  FFFFFHFF
  FFFHFFFF
  FHHFFFHF
  FHFFHFHF
  FFFHFFFG
settings: {gamma: 0.99, slip: 2/3, step_reward: 0, goal_reward: 1, pit_reward: 0}
